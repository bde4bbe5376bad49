"""Whose turn it is."""

from collections.abc import Iterator, Sequence
from datetime import date

from rota.model.leave import Leave, is_away
from rota.model.shift import Duty, Shift
from rota.timing.holidays import Holidays


def take_turns(
    duty: Duty, last: date, leave: Sequence[Leave], holidays: Holidays
) -> Iterator[Shift]:
    """Every shift of a duty from its first day to `last`.

    The next in line stands in for someone on leave, and later turns do not move. A shift that
    nobody can take is left out.
    """
    days = (day for day in duty.rule.until(last) if not (duty.skip_holidays and day in holidays))
    for count, day in enumerate(days):
        span = duty.hours.on(day)
        turn = count // duty.turn_length % len(duty.people)
        for person in duty.people[turn:] + duty.people[:turn]:
            if not is_away(leave, person, span):
                yield Shift(duty, person, span)
                break
