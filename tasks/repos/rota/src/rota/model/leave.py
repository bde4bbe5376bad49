"""Days on which people cannot be scheduled."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from rota.model.span import Span


@dataclass(frozen=True)
class Leave:
    """Whole days off, `first` and `last` included."""

    person: str
    first: date
    last: date

    def __post_init__(self) -> None:
        if self.last < self.first:
            raise ValueError(f"leave ends on {self.last}, before it begins")

    @property
    def span(self) -> Span:
        back = self.last + timedelta(days=1)
        return Span(datetime.combine(self.first, time.min), datetime.combine(back, time.min))


def is_away(leave: Iterable[Leave], person: str, span: Span) -> bool:
    return any(item.person == person and item.span.overlap(span) for item in leave)
