"""Times of day."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from rota.model.span import Span

_HOURS = re.compile(r"(\d{1,2}):(\d\d)\s*-\s*(\d{1,2}):(\d\d)")


@dataclass(frozen=True)
class Hours:
    """When a duty begins and ends. The same time twice means a full 24 hours."""

    start: time
    end: time

    @classmethod
    def parse(cls, text: str) -> "Hours":
        match = _HOURS.fullmatch(text.strip())
        if not match:
            raise ValueError(f"{text!r} should look like 09:00-17:00")
        numbers = [int(group) for group in match.groups()]
        return cls(time(*numbers[:2]), time(*numbers[2:]))

    @property
    def length(self) -> timedelta:
        return self.on(date.min).length

    def on(self, day: date) -> Span:
        end_day = day if self.end > self.start else day + timedelta(days=1)
        return Span(datetime.combine(day, self.start), datetime.combine(end_day, self.end))
