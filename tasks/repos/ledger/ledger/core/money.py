"""Exact sums of money."""

from dataclasses import dataclass
from decimal import Decimal

from ledger.core.currency import get_currency
from ledger.core.errors import CurrencyError


@dataclass(frozen=True)
class Money:
    minor: int
    currency: str

    @classmethod
    def of(cls, major: str | int | Decimal, code: str) -> "Money":
        currency = get_currency(code)
        minor = Decimal(major) * currency.scale
        if minor != minor.to_integral_value():
            raise CurrencyError(f"{currency.code} has {currency.decimals} decimals, got {major}")
        return cls(int(minor), currency.code)

    @property
    def major(self) -> Decimal:
        return Decimal(self.minor).scaleb(-get_currency(self.currency).decimals)

    def __add__(self, other: "Money") -> "Money":
        if other.currency != self.currency:
            raise CurrencyError(f"cannot combine {self.currency} with {other.currency}")
        return Money(self.minor + other.minor, self.currency)

    def __neg__(self) -> "Money":
        return Money(-self.minor, self.currency)

    def __sub__(self, other: "Money") -> "Money":
        return self + -other

    def __str__(self) -> str:
        return f"{self.major} {self.currency}"
