"""Exchange rates into a book's home currency."""

from collections.abc import Iterator
from datetime import date
from decimal import ROUND_HALF_EVEN, Decimal

from ledger.core.currency import get_currency
from ledger.core.errors import CurrencyError
from ledger.core.money import Money


class RateTable:
    """A rate is the price of one major unit, and holds until a later one replaces it."""

    def __init__(self, home: str) -> None:
        self.home = home
        self._history: dict[str, dict[date, Decimal]] = {}

    def add(self, code: str, since: date, rate: Decimal) -> None:
        if rate <= 0:
            raise CurrencyError(f"a rate must be positive, got {rate}")
        self._history.setdefault(get_currency(code).code, {})[since] = rate

    def lookup(self, code: str, day: date) -> Decimal:
        history = self._history.get(code, {})
        earlier = [since for since in history if since <= day]
        if not earlier:
            raise CurrencyError(f"no {code} rate on or before {day}")
        return history[max(earlier)]

    def convert(self, amount: Money, day: date) -> Money:
        if amount.currency == self.home:
            return amount
        minor = amount.minor * self.lookup(amount.currency, day)
        return Money(int(minor.to_integral_value(ROUND_HALF_EVEN)), self.home)

    def __iter__(self) -> Iterator[tuple[str, date, Decimal]]:
        for code, history in sorted(self._history.items()):
            for since, rate in sorted(history.items()):
                yield code, since, rate
