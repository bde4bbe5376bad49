"""Shifts as a calendar that people can subscribe to."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from rota.export.contentline import escape, serialise
from rota.model.shift import Shift


def to_calendar(shifts: Iterable[Shift], person: str | None = None) -> str:
    """Everybody's shifts, or only those of `person`."""
    properties = [("BEGIN", "VCALENDAR"), ("VERSION", "2.0"), ("PRODID", "-//rota//rota//EN")]
    for shift in shifts:
        if person in (None, shift.person):
            properties.extend(_event(shift))
    properties.append(("END", "VCALENDAR"))
    return serialise(properties)


def _event(shift: Shift) -> Iterator[tuple[str, str]]:
    day = f"{shift.day:%Y%m%d}"
    start, end = f"{shift.span.start:%H%M%S}", f"{shift.span.end:%H%M%S}"
    duty = sha256(shift.duty.name.encode()).hexdigest()[:12]
    yield "BEGIN", "VEVENT"
    # The person is left out of the UID so that a swap updates the event in place.
    yield "UID", f"{day}-{start}-{duty}@rota"
    # Not the time of export, so the same plan always gives the same file.
    yield "DTSTAMP", f"{shift.duty.rule.starts:%Y%m%d}T000000Z"
    yield "DTSTART", f"{day}T{start}"
    yield "DTEND", f"{day}T{end}"
    yield "SUMMARY", escape(f"{shift.duty.name}: {shift.person}")
    if shift.duty.notes:
        yield "DESCRIPTION", escape(shift.duty.notes)
    yield "END", "VEVENT"
