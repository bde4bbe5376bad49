"""One member's account over a period."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from ledger.core.book import Book
from ledger.core.money import Money
from ledger.reports.periods import Period
from ledger.sharing.allocation import shares_of


@dataclass(frozen=True)
class Line:
    day: date
    text: str
    change: Money


@dataclass(frozen=True)
class Statement:
    member: str
    period: Period
    opening: Money
    lines: list[Line]

    @property
    def closing(self) -> Money:
        return sum((line.change for line in self.lines), self.opening)


def build_statement(book: Book, member: str, period: Period) -> Statement:
    member = book.members.resolve(member)
    lines = sorted(_lines(book, member), key=lambda line: line.day)
    earlier = (line.change for line in lines if line.day < period.first)
    opening = sum(earlier, Money(0, book.currency))
    return Statement(member, period, opening, [line for line in lines if line.day in period])


def _lines(book: Book, member: str) -> Iterator[Line]:
    for expense in book.expenses:
        change = -shares_of(book, expense).get(member, Money(0, book.currency))
        if expense.payer == member:
            change += book.in_home_currency(expense.amount, expense.day)
        if change.minor:
            yield Line(expense.day, expense.description, change)
    for repayment in book.repayments:
        amount = book.in_home_currency(repayment.amount, repayment.day)
        if repayment.sender == member:
            yield Line(repayment.day, f"Paid {repayment.receiver}", amount)
        elif repayment.receiver == member:
            yield Line(repayment.day, f"Received from {repayment.sender}", -amount)
