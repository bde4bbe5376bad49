"""Public holidays, as the team lists them."""

from collections.abc import Iterable
from datetime import date

# A leap year, so that 02-29 is accepted as a yearly holiday.
_ANY_YEAR = 2000


class Holidays:
    """Takes `12-25` for every year and `2026-04-06` for one year only."""

    def __init__(self, entries: Iterable[str | date] = ()) -> None:
        self._once: set[date] = set()
        self._yearly: set[tuple[int, int]] = set()
        for entry in entries:
            self.add(str(entry))

    def add(self, entry: str) -> None:
        if entry.count("-") == 1:
            day = date.fromisoformat(f"{_ANY_YEAR}-{entry}")
            self._yearly.add((day.month, day.day))
        else:
            self._once.add(date.fromisoformat(entry))

    def __contains__(self, day: date) -> bool:
        return day in self._once or (day.month, day.day) in self._yearly
