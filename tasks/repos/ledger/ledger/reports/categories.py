"""What the money went on."""

from collections import Counter

from ledger.core.book import Book
from ledger.core.money import Money
from ledger.reports.periods import Period
from ledger.sharing.allocation import shares_of

UNCATEGORISED = "other"


def spending_by_category(book: Book, period: Period, member: str | None = None) -> dict[str, Money]:
    """The group's spending, or one member's part of it, largest category first."""
    if member is not None:
        member = book.members.resolve(member)
    totals: Counter[str] = Counter()
    for expense in book.expenses:
        if expense.day not in period:
            continue
        if member is None:
            amount = book.in_home_currency(expense.amount, expense.day)
        else:
            amount = shares_of(book, expense).get(member)
        if amount is not None:
            totals[expense.category.casefold() or UNCATEGORISED] += amount.minor
    return {name: Money(minor, book.currency) for name, minor in totals.most_common()}
