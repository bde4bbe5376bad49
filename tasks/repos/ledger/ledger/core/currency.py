"""The currencies a book can hold."""

from dataclasses import dataclass

from ledger.core.errors import CurrencyError


@dataclass(frozen=True)
class Currency:
    code: str
    decimals: int = 2
    symbol: str = ""

    @property
    def scale(self) -> int:
        """How many minor units make one major unit."""
        return 10**self.decimals


_KNOWN = {
    currency.code: currency
    for currency in (
        Currency("CHF"),
        Currency("EUR", symbol="€"),
        Currency("GBP", symbol="£"),
        Currency("JPY", decimals=0, symbol="¥"),
        Currency("KRW", decimals=0, symbol="₩"),
        Currency("KWD", decimals=3),
        Currency("SEK"),
        Currency("USD", symbol="$"),
    )
}


def get_currency(code: str) -> Currency:
    try:
        return _KNOWN[code.strip().upper()]
    except KeyError:
        raise CurrencyError(f"unknown currency {code!r}") from None
