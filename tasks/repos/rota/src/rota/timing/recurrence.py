"""The days on which a duty comes round."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta


@dataclass(frozen=True)
class Weekly:
    """Some weekdays of every nth week. Weeks begin on Monday, and the first holds `starts`."""

    starts: date
    weekdays: frozenset[int]
    every: int = 1

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError("every_weeks must be at least 1")

    def falls_on(self, day: date) -> bool:
        if day < self.starts or day.weekday() not in self.weekdays:
            return False
        weeks = day.isocalendar().week - self.starts.isocalendar().week
        return weeks % self.every == 0

    def until(self, last: date) -> Iterator[date]:
        for offset in range((last - self.starts).days + 1):
            day = self.starts + timedelta(days=offset)
            if self.falls_on(day):
                yield day
