"""The stretches of days that reports cover."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from ledger.core.errors import ParseError

_PERIOD = re.compile(r"(?P<year>\d{4})(-(?P<month>0[1-9]|1[0-2])|-Q(?P<quarter>[1-4]))?")


@dataclass(frozen=True)
class Period:
    """From `first` to `last`, both included."""

    first: date
    last: date

    @classmethod
    def months(cls, year: int, month: int, count: int = 1) -> "Period":
        following = date(year, month + count, 1)
        return cls(date(year, month, 1), following - timedelta(days=1))

    @classmethod
    def parse(cls, text: str) -> "Period":
        """Read `2026`, `2026-03` or `2026-Q1`."""
        match = _PERIOD.fullmatch(text.strip().upper())
        if not match:
            raise ParseError(f"{text!r} is not a year, month or quarter")
        year = int(match["year"])
        if match["month"]:
            return cls.months(year, int(match["month"]))
        if match["quarter"]:
            return cls.months(year, 3 * int(match["quarter"]) - 2, count=3)
        return cls(date(year, 1, 1), date(year, 12, 31))

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"
