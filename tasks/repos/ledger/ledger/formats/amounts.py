"""Sums of money as people and banks write them."""

import re
from decimal import Decimal

from ledger.core.currency import get_currency
from ledger.core.errors import ParseError
from ledger.core.money import Money

_NUMBER = re.compile(r"(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")


def parse_amount(text: str, code: str) -> Money:
    """Read `12.50`, `1,200`, `-$3` or an accountant's `(3.00)`."""
    currency = get_currency(code)
    body = text.strip()
    sign = 1
    if body.startswith("(") and body.endswith(")"):
        sign, body = -1, body[1:-1]
    elif body.startswith("-"):
        sign, body = -1, body[1:]
    body = body.removeprefix(currency.symbol).strip()
    if not _NUMBER.fullmatch(body):
        raise ParseError(f"{text!r} is not an amount")

    minor = Decimal(body.replace(",", "")) * 100
    if minor != minor.to_integral_value():
        raise ParseError(f"{text!r} has too many decimals for {currency.code}")
    return Money(sign * int(minor), currency.code)
