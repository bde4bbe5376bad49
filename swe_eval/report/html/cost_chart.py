"""Laying out the chart of resolve rate against cost: its axes, its points and their labels."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from typing import NamedTuple

from swe_eval.report.document import CostPoint
from swe_eval.util.formatting import dollars

MAX_LABEL_LENGTH = 32
MAX_UNNUMBERED = 4  # more points than this are too many to tell apart by colour
LOGARITHMIC_RATIO = 20  # of the highest cost to the lowest, past which the cheap ones would pile up
# In pixels.
LABEL_HEIGHT = 16
POINT_RADIUS = 9
ARROW_LENGTH = 22
SEARCH_STEP = 8
NEEDS_A_LEADER = 16  # a label this far from its point is tied to it by a line
# How much further a label may go, to keep clear of an interval's bar.
CROSSING_PENALTY = 120
FAINT_CROSSING_PENALTY = 30  # where the points are numbered, and the bars are faint

Scale = Callable[[float], float]
Tick = tuple[float, str]


class PixelBox(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "PixelBox") -> bool:
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )

    def nearest_to(self, x: float, y: float) -> tuple[float, float]:
        return min(max(x, self.left), self.right), min(max(y, self.top), self.bottom)


@dataclass
class ChartMark:
    """One run on the chart: its point, the ends of its interval, and its label."""

    x: float
    y: float
    top: float
    bottom: float
    is_exact: bool
    is_lower_bound: bool
    number: str  # in its point and before its label, or empty
    label: str
    description: str
    label_box: PixelBox = PixelBox(0, 0, 0, 0)  # noqa: RUF009 (a tuple, which cannot change)

    @property
    def point_box(self) -> PixelBox:
        right = self.x + (ARROW_LENGTH if self.is_lower_bound else POINT_RADIUS)
        return PixelBox(self.x - POINT_RADIUS, self.y - POINT_RADIUS, right, self.y + POINT_RADIUS)

    @property
    def bar_box(self) -> PixelBox:
        return PixelBox(self.x - 4, self.top, self.x + 4, self.bottom)

    @property
    def leader(self) -> tuple[float, float] | None:
        """The end of the line to its label, if that is too far away to be read as its own."""
        end = self.label_box.nearest_to(self.x, self.y)
        return end if math.dist(end, (self.x, self.y)) > NEEDS_A_LEADER else None

    @property
    def label_anchor(self) -> str:
        """The side of the label that faces the point, which stays put whatever the font's width."""
        if self.label_box.right <= self.x:
            return "end"
        return "start" if self.label_box.left >= self.x else "middle"

    @property
    def label_x(self) -> float:
        left, _, right, _ = self.label_box
        return {"start": left, "middle": (left + right) / 2, "end": right}[self.label_anchor]


@dataclass(frozen=True)
class ChartLayout:
    width: int
    height: int
    area: PixelBox  # inside the axes
    band: PixelBox | None  # the part of that for runs whose cost is unknown
    rate_ticks: list[Tick]
    cost_ticks: list[Tick]
    is_logarithmic: bool
    marks: list[ChartMark]


def lay_out_cost_chart(points: Sequence[CostPoint], width: int) -> ChartLayout:
    """Place the points in a chart `width` pixels wide. Those of unknown cost get a band apart."""
    is_small = width < 500
    height = 280 + len(points) * (24 if is_small else 12)
    area = PixelBox(42, 10, width - 8, height - 42)
    unknown = sum(point.cost_usd is None for point in points)
    band_width = min(50 + 30 * unknown, (area.right - area.left) // 2)
    band = area._replace(left=area.right - band_width) if unknown else None
    costs = [point.cost_usd for point in points if point.cost_usd is not None]
    is_logarithmic = bool(costs) and 0 < LOGARITHMIC_RATIO * min(costs) < max(costs)
    cost_axis = _logarithmic_axis if is_logarithmic else _linear_axis
    right = (band.left if band else area.right) - 24
    x_of, cost_ticks = cost_axis(costs, area.left, right, 4 if is_small else 8)
    y_of, rate_ticks = _rate_axis(points, area)
    places_in_band = (area.right - band_width * (1 - n / (unknown + 1)) for n in count(1))
    numbers = map(str, count(1)) if len(points) > MAX_UNNUMBERED else repeat("")
    marks = [
        ChartMark(
            x=round(next(places_in_band) if point.cost_usd is None else x_of(point.cost_usd), 1),
            y=y_of(point.rate.value),
            top=y_of(point.rate.high),
            bottom=y_of(point.rate.low),
            is_exact=point.cost_usd is not None and not point.is_lower_bound,
            is_lower_bound=point.is_lower_bound,
            number=number,
            label=f"{number} {_shorten_label(point.name)}".lstrip(),
            description=_describe(point),
        )
        for point, number in zip(points, numbers, strict=False)
    ]
    _place_labels(marks, area)
    return ChartLayout(width, height, area, band, rate_ticks, cost_ticks, is_logarithmic, marks)


def _rate_axis(points: Sequence[CostPoint], area: PixelBox) -> tuple[Scale, list[Tick]]:
    low, high = min(p.rate.low for p in points), max(p.rate.high for p in points)
    step = _round_step(max(100 * (high - low) / 6, 1))
    first, last = math.floor(100 * low / step), math.ceil(min(100 * high, 100) / step)
    y_of = _scale(first * step / 100, last * step / 100, area.bottom, area.top)
    return y_of, [(y_of(n * step / 100), f"{n * step:g}%") for n in range(first, last + 1)]


def _linear_axis(
    costs: Sequence[float], left: float, right: float, most_ticks: int
) -> tuple[Scale, list[Tick]]:
    highest = 1.15 * max(costs, default=0) or 1
    step = _round_step(highest / most_ticks)
    last = math.floor(highest / step)
    x_of = _scale(0, highest, left, right)
    return x_of, [(x_of(n * step), _format_tick(n * step, step)) for n in range(last + 1)]


def _logarithmic_axis(
    costs: Sequence[float], left: float, right: float, most_ticks: int
) -> tuple[Scale, list[Tick]]:
    first, last = math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs)))
    x_of_power = _scale(first, last, left, right)
    powers = range(first, last + 1, math.ceil((last - first) / most_ticks))
    ticks = [(x_of_power(power), _format_tick(10**power, 10**power)) for power in powers]
    return lambda cost: x_of_power(math.log10(cost)), ticks


def _scale(first: float, last: float, start: float, end: float) -> Scale:
    """Map the values from `first` to `last` onto the pixels from `start` to `end`."""
    return lambda value: round(start + (end - start) * (value - first) / (last - first), 1)


def _round_step(least: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _format_tick(cost: float, step: float) -> str:
    decimals = 0 if step >= 1 or not cost else max(2, -math.floor(math.log10(step)))
    return f"${cost:,.{decimals}f}"


def _describe(point: CostPoint) -> str:
    rate = point.rate
    cost = f"{'at least ' if point.is_lower_bound else ''}{dollars(point.cost_usd)} per attempt"
    return (
        f"{point.name}: {rate.value:.1%} ({rate.low:.1%} to {rate.high:.1%}), "
        f"{'cost unknown' if point.cost_usd is None else cost}"
    )


def _shorten_label(name: str) -> str:
    """Cut the middle out of a long name, since names mostly differ at one end."""
    if len(name) <= MAX_LABEL_LENGTH:
        return name
    kept = MAX_LABEL_LENGTH // 2
    return f"{name[: kept - 1]}\N{HORIZONTAL ELLIPSIS}{name[-kept:]}"


def _estimate_width(text: str) -> int:
    """Estimate the width of 12-pixel text in the widest of the usual system fonts."""

    def width_of(character: str) -> float:
        if character in "mwMW@%\N{HORIZONTAL ELLIPSIS}":
            return 12
        if unicodedata.east_asian_width(character) in "WF":
            return 13
        if character in "fijlrt.,-() ":
            return 4.8
        return 9.5 if character.isupper() else 7.7

    return math.ceil(sum(map(width_of, text)))


def _place_labels(marks: Sequence[ChartMark], area: PixelBox) -> None:
    """Give each label the nearest place that covers no point, no other label and no leader."""
    taken = [mark.point_box for mark in marks]
    bars = [mark.bar_box for mark in marks]
    for mark in marks:
        places = sorted(_places_for_label(mark, area))
        best, least_penalty = places[0][1], math.inf
        per_crossing = FAINT_CROSSING_PENALTY if mark.number else CROSSING_PENALTY
        for distance, box in places:
            if distance >= least_penalty:
                break
            if any(map(box.overlaps, taken)):
                continue
            crossings = sum(map(box.overlaps, bars))
            others = [each for each in taken if each != mark.point_box]
            crossings += sum(any(map(dot.overlaps, others)) for dot in _trace_leader(mark, box))
            if (penalty := distance + per_crossing * crossings) < least_penalty:
                best, least_penalty = box, penalty
        mark.label_box = best
        taken.append(best)
        bars += _trace_leader(mark, best)


def _places_for_label(mark: ChartMark, area: PixelBox) -> Iterator[tuple[float, PixelBox]]:
    """List the places in the chart where a label fits, each after how far it is from its point."""
    room = area.right - area.left - 4
    width = min(_estimate_width(mark.label), room)
    beside = (mark.point_box.right + 2, mark.point_box.left - 2 - width)
    across = range(int(area.left) + 2, int(area.right - width), 3 * SEARCH_STEP)
    level = mark.y - LABEL_HEIGHT / 2
    for left in (*beside, *across):
        if not area.left <= left <= area.right - width:
            continue
        first = level - (level - area.top) // SEARCH_STEP * SEARCH_STEP
        for row in range(int((area.bottom - LABEL_HEIGHT - first) // SEARCH_STEP) + 1):
            top = round(first + row * SEARCH_STEP, 1)
            box = PixelBox(round(left, 1), top, round(left + width, 1), top + LABEL_HEIGHT)
            distance = math.dist(box.nearest_to(mark.x, mark.y), (mark.x, mark.y))
            # Level with its point and to the right of it is where a reader looks first.
            yield distance + abs(top - level) / 4 + (left < mark.x), box


def _trace_leader(mark: ChartMark, label: PixelBox) -> list[PixelBox]:
    """List dots along the line from a point to a place for its label."""
    end_x, end_y = label.nearest_to(mark.x, mark.y)
    dots = int(math.dist((end_x, end_y), (mark.x, mark.y)) // SEARCH_STEP)
    shares = (dot / dots for dot in range(1, dots))
    centres = ((mark.x + (end_x - mark.x) * s, mark.y + (end_y - mark.y) * s) for s in shares)
    return [PixelBox(x - 1, y - 1, x + 1, y + 1) for x, y in centres]
