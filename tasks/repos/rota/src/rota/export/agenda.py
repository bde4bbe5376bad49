"""Shifts as plain text, day by day."""

from collections.abc import Iterable
from itertools import groupby

from rota.model.shift import Shift
from rota.model.span import Span
from rota.timing.weekdays import label


def to_agenda(shifts: Iterable[Shift]) -> str:
    ordered = sorted(shifts, key=lambda shift: shift.span)
    if not ordered:
        return "No shifts"
    width = max(len(shift.duty.name) for shift in ordered)
    lines = []
    for day, group in groupby(ordered, key=lambda shift: shift.day):
        lines.append(label(day))
        for shift in group:
            lines.append(f"  {_times(shift.span):<13}  {shift.duty.name:<{width}}  {shift.person}")
    return "\n".join(lines)


def _times(span: Span) -> str:
    marker = "+1" if span.end.date() > span.start.date() else ""
    return f"{span.start:%H:%M}-{span.end:%H:%M}{marker}"
