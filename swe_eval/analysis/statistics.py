"""Rates, with what they rest on."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from statistics import fmean

from swe_eval.files import Record

_Z_95 = 1.959964
_FINEST_SHARE = 120  # finer ones are rounded, which keeps the test quick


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


class PairedDifference(Record):
    value: float
    low: float
    high: float
    p_value: float


def paired_difference(changes: Sequence[Fraction]) -> PairedDifference:
    """From each task's change in the share of its attempts that were resolved.

    The 95% interval is the normal one after adding a task that was gained and one that was lost,
    so that a few tasks which all agree do not look like certainty.
    """
    value, n = fmean(changes), len(changes) + 2
    mean, square = float(sum(changes)) / n, (float(sum(c * c for c in changes)) + 2) / n
    margin = _Z_95 * math.sqrt((square - mean**2) / n)
    low, high = max(min(mean - margin, value), -1), min(max(mean + margin, value), 1)
    return PairedDifference(value=value, low=low, high=high, p_value=_sign_flip_test(changes))


def _sign_flip_test(changes: Sequence[Fraction]) -> float:
    """Two-sided, over every choice of signs. With one attempt a task it is McNemar's exact test."""
    scale = min(math.lcm(*(change.denominator for change in changes)), _FINEST_SHARE)
    weights = [weight for change in changes if (weight := round(change * scale))]
    gained, lost = sum(w for w in weights if w > 0), -sum(w for w in weights if w < 0)
    chances = [1.0] + [0.0] * min(gained, lost)  # of each total on the smaller side
    for weight in weights:
        shifted = [0.0] * abs(weight) + chances
        chances = [(kept + moved) / 2 for kept, moved in zip(chances, shifted, strict=False)]
    return min(2 * sum(chances), 1)
