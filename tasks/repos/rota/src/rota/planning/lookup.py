"""Questions about a single moment."""

from datetime import datetime, timedelta

from rota.model.shift import Shift
from rota.planning.plan import Plan

# Duties never end, so the search for somebody's next shift has to.
_HORIZON = timedelta(days=366)


def on_call(plan: Plan, moment: datetime) -> dict[str, str]:
    """Who holds each duty that is running at `moment`."""
    day = moment.date()
    return {
        shift.duty.name: shift.person for shift in plan.shifts(day, day) if moment in shift.span
    }


def next_shift(plan: Plan, person: str, after: datetime) -> Shift | None:
    """The first shift of `person` that begins later than `after`, within a year."""
    for shift in plan.shifts(after.date(), after.date() + _HORIZON):
        if shift.person == person and shift.span.start > after:
            return shift
    return None
