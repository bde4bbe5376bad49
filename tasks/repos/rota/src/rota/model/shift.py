"""Duties, and the shifts they give rise to."""

from dataclasses import dataclass
from datetime import date

from rota.model.span import Span
from rota.timing.clock import Hours
from rota.timing.recurrence import Weekly


@dataclass(frozen=True)
class Duty:
    """A job that comes round regularly and is taken in turns."""

    name: str
    hours: Hours
    rule: Weekly
    people: tuple[str, ...]
    turn_length: int = 1
    skip_holidays: bool = False
    notes: str = ""

    def __post_init__(self) -> None:
        if not self.people:
            raise ValueError("a duty needs at least one person")
        if self.turn_length < 1:
            raise ValueError("turn_length must be at least 1")


@dataclass(frozen=True)
class Shift:
    """One person on one duty for an unbroken stretch."""

    duty: Duty
    person: str
    span: Span

    @property
    def day(self) -> date:
        return self.span.start.date()
