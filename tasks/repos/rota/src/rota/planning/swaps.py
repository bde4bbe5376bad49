"""Two people trading shifts."""

from datetime import timedelta

from rota.model.errors import SwapError
from rota.model.leave import is_away
from rota.model.shift import Shift
from rota.planning.overrides import Override
from rota.planning.plan import Plan


def swap(plan: Plan, one: Shift, other: Shift) -> None:
    """Record the trade as two overrides, or raise and change nothing."""
    if one.person == other.person:
        raise SwapError(f"both shifts belong to {one.person}")
    _check(plan, gives=one, takes=other)
    _check(plan, gives=other, takes=one)
    plan.overrides.append(Override(one.duty.name, other.person, one.span))
    plan.overrides.append(Override(other.duty.name, one.person, other.span))


def _check(plan: Plan, gives: Shift, takes: Shift) -> None:
    person = gives.person
    if is_away(plan.leave, person, takes.span):
        raise SwapError(f"{person} is on leave on {takes.day}")
    nearby = plan.shifts(takes.day - timedelta(days=1), takes.span.end.date())
    if takes not in nearby:
        raise SwapError(f"{takes.person} does not have that shift on {takes.day}")
    for shift in nearby:
        if shift.person == person and shift != gives and shift.span.overlap(takes.span):
            raise SwapError(f"{person} already has {shift.duty.name} on {shift.day}")
