"""One line of evidence: a measure on tasks that a model may have seen, and on a control."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from statistics import fmean, pvariance
from typing import Literal

from swe_eval.analysis.significance import (
    SIGNIFICANT,
    Difference,
    difference_of_means,
    holm,
    paired_difference,
    tasks_to_find,
    unpaired_difference,
)
from swe_eval.analysis.statistics import Rate, clustered_mean, share_rate
from swe_eval.files import Record

WORTH_FINDING = 0.1

Method = Literal["closed_book", "rename", "distract", "cutoff", "visibility", "control"]
Reading = Literal["higher", "lower", "no_large_gap", "too_few", "no_control"]
Values = Mapping[str, Fraction]  # by task


class Line(Record):
    method: Method
    measure: str
    exposed: Rate | None
    control: Rate | None
    gap: Difference | None  # the first less the second
    tasks_needed: int  # on each side, to find a gap of WORTH_FINDING
    adjusted_p_value: float | None = None  # for the number of lines
    reading: Reading = "no_control"


def line_of(
    method: Method,
    measure: str,
    exposed: Values,
    control: Values,
    repository_of: Callable[[str], str],
) -> Line:
    is_change = measure == "drop"
    rates = [_rate(each, repository_of, is_change=is_change) for each in (exposed, control)]
    gap = None
    if rates[0] and rates[1]:
        gap = (difference_of_means if is_change else unpaired_difference)(rates[1], rates[0])
    # One task at each extreme is added, since a few that agree show no spread.
    extremes = (-1 if is_change else 0, 1)
    spreads = [
        pvariance([*map(float, each.values()), *extremes]) for each in (exposed, control) if each
    ]
    needed = tasks_to_find(WORTH_FINDING, 2 * fmean(spreads or [0.25]))
    return Line(
        method=method,
        measure=measure,
        exposed=rates[0],
        control=rates[1],
        gap=gap,
        tasks_needed=needed,
    )


def _rate(values: Values, repository_of: Callable[[str], str], *, is_change: bool) -> Rate | None:
    """Its interval allows for repositories, where there are enough of them to tell."""
    shares = {task_id: float(value) for task_id, value in values.items()}
    if not (rate := share_rate(list(shares.values())) if not is_change else _change(values)):
        return None
    bounds = (-1 if is_change else 0, 1)
    wider = clustered_mean(shares, repository_of, (rate.low, rate.high), bounds)
    return rate.model_copy(update={"low": wider.low, "high": wider.high}) if wider else rate


def _change(values: Values) -> Rate | None:
    if not values:
        return None
    found = paired_difference(list(values.values()))
    return Rate(value=found.value, low=found.low, high=found.high, tasks=len(values))


def read_together(lines: Sequence[Line]) -> list[Line]:
    """Among a dozen lines, one would often stand out by chance."""
    lines = [line for line in lines if line.exposed or line.control]
    adjusted = iter(holm([line.gap.p_value for line in lines if line.gap]))
    return [_read(line, line.gap, next(adjusted)) if line.gap else line for line in lines]


def _read(line: Line, gap: Difference, p_value: float) -> Line:
    reading: Reading = "no_large_gap" if gap.high < WORTH_FINDING else "too_few"
    if p_value < SIGNIFICANT and not gap.low <= 0 <= gap.high:
        reading = "higher" if gap.value > 0 else "lower"
    return line.model_copy(update={"reading": reading, "adjusted_p_value": p_value})
