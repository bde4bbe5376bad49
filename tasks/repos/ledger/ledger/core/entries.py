"""The two things a book records."""

from dataclasses import dataclass
from datetime import date

from ledger.core.errors import LedgerError
from ledger.core.money import Money


@dataclass(frozen=True)
class Expense:
    """Something one member paid for on behalf of several. A refund has a negative amount."""

    day: date
    payer: str
    amount: Money
    description: str
    weights: dict[str, int]
    category: str = ""

    def __post_init__(self) -> None:
        if any(weight < 0 for weight in self.weights.values()):
            raise LedgerError("weights cannot be negative")
        if not any(self.weights.values()):
            raise LedgerError("somebody has to share the expense")


@dataclass(frozen=True)
class Repayment:
    """Money handed from one member to another."""

    day: date
    sender: str
    receiver: str
    amount: Money

    def __post_init__(self) -> None:
        if self.sender == self.receiver:
            raise LedgerError("a repayment needs two different members")
        if self.amount.minor <= 0:
            raise LedgerError("a repayment must be positive")
