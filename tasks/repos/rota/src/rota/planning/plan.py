"""Everything a team has agreed, and the shifts that follow from it."""

from dataclasses import dataclass, field
from datetime import date

from rota.model.leave import Leave
from rota.model.shift import Duty, Shift
from rota.planning.overrides import Override, apply_overrides
from rota.planning.turns import take_turns
from rota.timing.holidays import Holidays


@dataclass
class Plan:
    duties: list[Duty] = field(default_factory=list)
    leave: list[Leave] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    holidays: Holidays = field(default_factory=Holidays)

    def shifts(self, first: date, last: date) -> list[Shift]:
        """The shifts that start from `first` to `last`, earliest first."""
        regular = (
            shift
            for duty in self.duties
            for shift in take_turns(duty, last, self.leave, self.holidays)
        )
        actual = apply_overrides(regular, self.overrides)
        wanted = (shift for shift in actual if first <= shift.day <= last)
        return sorted(wanted, key=lambda shift: (shift.span, shift.duty.name))
