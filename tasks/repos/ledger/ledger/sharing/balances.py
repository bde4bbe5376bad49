"""Where every member stands."""

from datetime import date

from ledger.core.book import Book
from ledger.core.money import Money
from ledger.sharing.allocation import shares_of


def net_positions(book: Book, until: date = date.max) -> dict[str, Money]:
    """What each member is owed (positive) or owes (negative) at the end of `until`."""
    totals = dict.fromkeys(book.members, 0)

    for expense in book.expenses:
        if expense.day > until:
            continue
        totals[expense.payer] += book.in_home_currency(expense.amount, expense.day).minor
        for name, share in shares_of(book, expense).items():
            totals[name] -= share.minor

    for repayment in book.repayments:
        if repayment.day > until:
            continue
        totals[repayment.sender] += repayment.amount.minor
        totals[repayment.receiver] -= repayment.amount.minor

    return {name: Money(minor, book.currency) for name, minor in totals.items()}
