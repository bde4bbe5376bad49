"""One-off changes laid over the regular turns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rota.model.shift import Shift
from rota.model.span import Span


@dataclass(frozen=True)
class Override:
    """`person` takes whatever part of a duty falls within `span`."""

    duty: str
    person: str
    span: Span


def apply_overrides(shifts: Iterable[Shift], overrides: Iterable[Override]) -> list[Shift]:
    """Where two overrides disagree, the one listed later wins."""
    result = list(shifts)
    for override in overrides:
        result = [piece for shift in result for piece in _cut(shift, override)]
    return result


def _cut(shift: Shift, override: Override) -> Iterator[Shift]:
    taken = shift.span.overlap(override.span)
    if taken is None or shift.duty.name != override.duty or shift.person == override.person:
        yield shift
        return
    yield replace(shift, person=override.person, span=taken)
    if shift.span.start < taken.start:
        yield replace(shift, span=Span(shift.span.start, taken.start))
    elif taken.end < shift.span.end:
        yield replace(shift, span=Span(taken.end, shift.span.end))
