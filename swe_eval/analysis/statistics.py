"""Rates, with what they rest on."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from swe_eval.files import Record

_Z_95 = 1.959964


class Rate(Record):
    value: float
    low: float
    high: float
    tasks: int


def resolve_rate(outcomes: Mapping[str, Sequence[bool]]) -> Rate | None:
    """The mean over tasks, with Wilson's 95% interval.

    Repeats of a task are not independent, so the sample's size is the number of tasks.
    """
    means = [fmean(resolved) for resolved in outcomes.values() if resolved]
    if not means:
        return None
    rate, n = fmean(means), len(means)
    scale = 1 + _Z_95**2 / n
    centre = (rate + _Z_95**2 / (2 * n)) / scale
    margin = _Z_95 * math.sqrt(rate * (1 - rate) / n + _Z_95**2 / (4 * n * n)) / scale
    return Rate(value=rate, low=max(centre - margin, 0), high=min(centre + margin, 1), tasks=n)
