"""A group's members, entries and exchange rates."""

from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal

from ledger.core.currency import get_currency
from ledger.core.entries import Expense, Repayment
from ledger.core.members import Members
from ledger.core.money import Money
from ledger.core.rates import RateTable


class Book:
    def __init__(self, currency: str, members: Iterable[str]) -> None:
        self.currency = get_currency(currency).code
        self.members = Members(members)
        self.rates = RateTable(self.currency)
        self.expenses: list[Expense] = []
        self.repayments: list[Repayment] = []

    def set_rate(self, code: str, since: date, rate: str | Decimal) -> None:
        """Say what one unit of `code` costs in the home currency from `since` on."""
        self.rates.add(code, since, Decimal(rate))

    def in_home_currency(self, amount: Money, day: date) -> Money:
        return self.rates.convert(amount, day)

    def spend(
        self,
        day: date,
        payer: str,
        amount: Money,
        description: str,
        weights: Mapping[str, int] | None = None,
        category: str = "",
    ) -> Expense:
        if weights is None:
            weights = dict.fromkeys(self.members, 1)
        shared = {self.members.resolve(name): weight for name, weight in weights.items()}
        expense = Expense(day, self.members.resolve(payer), amount, description, shared, category)
        self.expenses.append(expense)
        return expense

    def repay(self, day: date, sender: str, receiver: str, amount: Money) -> Repayment:
        sender, receiver = self.members.resolve(sender), self.members.resolve(receiver)
        repayment = Repayment(day, sender, receiver, amount)
        self.repayments.append(repayment)
        return repayment
