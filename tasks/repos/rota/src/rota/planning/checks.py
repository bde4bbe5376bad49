"""Things to put right before a schedule is published."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from itertools import pairwise

from rota.model.shift import Shift
from rota.model.span import Span, merge


def find_gaps(shifts: Iterable[Shift], within: Span) -> list[Span]:
    """The parts of `within` in which nobody is working."""
    gaps = []
    reached = within.start
    for span in merge(filter(None, (shift.span.overlap(within) for shift in shifts))):
        if reached < span.start:
            gaps.append(Span(reached, span.start))
        reached = span.end
    if reached < within.end:
        gaps.append(Span(reached, within.end))
    return gaps


def find_short_rests(
    shifts: Iterable[Shift], minimum: timedelta = timedelta(hours=11)
) -> list[tuple[str, Span]]:
    """Breaks between one person's working days that are shorter than `minimum`."""
    worked = defaultdict(list)
    for shift in shifts:
        worked[shift.person].append(shift.span)
    return [
        (person, Span(before.end, after.start))
        for person, spans in sorted(worked.items())
        for before, after in pairwise(merge(spans))
        if after.start - before.end < minimum and after.start.date() != before.start.date()
    ]
