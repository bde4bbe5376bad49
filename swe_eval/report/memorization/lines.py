"""A line of evidence on memorization, and how it is read.

Each sets one measure on tasks that a model may have seen against the same on a control.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from statistics import fmean, pvariance
from typing import Literal

from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    Difference,
    Rate,
    clustered_mean,
    difference_of_means,
    holm,
    paired_difference,
    share_rate,
    tasks_to_find,
    unpaired_difference,
)
from swe_eval.util.files import Record

WORTH_FINDING = 0.1  # a gap between two rates

Method = Literal["closed_book", "rename", "distract", "cutoff", "visibility", "control"]
Reading = Literal["higher", "lower", "no_large_gap", "too_few", "no_control"]
Values = Mapping[str, Fraction]  # by task

_WIDEST_VARIANCE = 0.25  # of a share


class EvidenceLine(Record):
    """One measure, on tasks that the model may have seen and on the control."""

    method: Method
    measure: str
    exposed: Rate | None
    control: Rate | None
    gap: Difference | None  # the first less the second
    tasks_needed: int  # on each side, to find a gap of WORTH_FINDING
    adjusted_p_value: float | None = None  # for the number of lines
    reading: Reading = "no_control"


def make_line(
    method: Method,
    measure: str,
    exposed: Values,
    control: Values,
    repository_of: Callable[[str], str],
) -> EvidenceLine:
    """Set the values on exposed tasks against the control's. `read_together` reads the gap."""
    is_drop = measure == "drop"
    exposed_rate = _rate_of(exposed, repository_of, is_drop)
    control_rate = _rate_of(control, repository_of, is_drop)
    gap = None
    if exposed_rate and control_rate:
        difference = difference_of_means if is_drop else unpaired_difference
        gap = difference(control_rate, exposed_rate)
    # One task at each extreme is added, since a few that agree show no spread.
    variances = [
        pvariance([*map(float, side.values()), *_bounds(is_drop)])
        for side in (exposed, control)
        if side
    ]
    return EvidenceLine(
        method=method,
        measure=measure,
        exposed=exposed_rate,
        control=control_rate,
        gap=gap,
        tasks_needed=tasks_to_find(WORTH_FINDING, 2 * fmean(variances or [_WIDEST_VARIANCE])),
    )


def _bounds(is_drop: bool) -> tuple[int, int]:
    """Give the range of one task's value: a drop is a difference of shares."""
    return (-1, 1) if is_drop else (0, 1)


def _rate_of(values: Values, repository_of: Callable[[str], str], is_drop: bool) -> Rate | None:
    """Give the mean, with an interval that allows for repositories if there are enough to tell."""
    floats = {task_id: float(value) for task_id, value in values.items()}
    rate = _mean_drop(values) if is_drop else share_rate(list(floats.values()))
    if not rate:
        return None
    wider = clustered_mean(floats, repository_of, (rate.low, rate.high), _bounds(is_drop))
    return rate.model_copy(update={"low": wider.low, "high": wider.high}) if wider else rate


def _mean_drop(values: Values) -> Rate | None:
    if not values:
        return None
    drop = paired_difference(list(values.values()))
    return Rate(value=drop.value, low=drop.low, high=drop.high, tasks=len(values))


def read_together(lines: Sequence[EvidenceLine]) -> list[EvidenceLine]:
    """Give each line its reading, allowing for their number, and drop the empty ones.

    Among a dozen lines, one would often stand out by chance.
    """
    lines = [line for line in lines if line.exposed or line.control]
    adjusted = iter(holm([line.gap.p_value for line in lines if line.gap]))
    return [_with_reading(line, line.gap, next(adjusted)) if line.gap else line for line in lines]


def _with_reading(line: EvidenceLine, gap: Difference, p_value: float) -> EvidenceLine:
    reading: Reading = "no_large_gap" if gap.high < WORTH_FINDING else "too_few"
    if p_value < SIGNIFICANT and not gap.low <= 0 <= gap.high:
        reading = "higher" if gap.value > 0 else "lower"
    return line.model_copy(update={"reading": reading, "adjusted_p_value": p_value})
