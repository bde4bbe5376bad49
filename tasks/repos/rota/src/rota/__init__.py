"""On-call and shift schedules from one TOML file."""

from rota.config import parse_plan
from rota.export.agenda import to_agenda
from rota.export.ical import to_calendar
from rota.export.timesheet import hours_worked
from rota.model.errors import RotaError
from rota.planning.checks import find_gaps, find_short_rests
from rota.planning.lookup import next_shift, on_call
from rota.planning.swaps import swap

__all__ = [
    "RotaError",
    "find_gaps",
    "find_short_rests",
    "hours_worked",
    "next_shift",
    "on_call",
    "parse_plan",
    "swap",
    "to_agenda",
    "to_calendar",
]
