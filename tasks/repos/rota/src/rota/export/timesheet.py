"""Hours per person, for payroll."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from rota.model.shift import Shift


def hours_worked(shifts: Iterable[Shift]) -> dict[str, float]:
    totals: dict[str, timedelta] = defaultdict(timedelta)
    for shift in shifts:
        totals[shift.person] += shift.duty.hours.length
    return {person: total / timedelta(hours=1) for person, total in sorted(totals.items())}


def to_timesheet(shifts: Iterable[Shift]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["person", "hours"])
    for person, hours in hours_worked(shifts).items():
        writer.writerow([person, f"{hours:.2f}"])
    return out.getvalue()
