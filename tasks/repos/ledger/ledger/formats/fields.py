"""Small notations used in CSV cells."""

from collections.abc import Mapping
from datetime import date, datetime

from ledger.core.errors import ParseError

# No slashes: 03/04/2026 means different days in different countries.
_DAY_FORMATS = ("%Y-%m-%d", "%d.%m.%Y")


def parse_day(text: str) -> date:
    for pattern in _DAY_FORMATS:
        try:
            return datetime.strptime(text.strip(), pattern).date()
        except ValueError:
            continue
    raise ParseError(f"{text!r} is not a date")


def parse_weights(text: str) -> dict[str, int] | None:
    """Read `ann:2;bob`. An empty cell gives None, which means everybody."""
    if not text.strip():
        return None
    weights = {}
    for item in text.split(";"):
        name, _, weight = (part.strip() for part in item.partition(":"))
        if not name or (weight and not weight.isdecimal()):
            raise ParseError(f"{item!r} is not a name with an optional weight")
        weights[name] = int(weight or 1)
    return weights


def format_weights(weights: Mapping[str, int]) -> str:
    return ";".join(name if weight == 1 else f"{name}:{weight}" for name, weight in weights.items())
