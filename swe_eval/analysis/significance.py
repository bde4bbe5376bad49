"""Whether two rates differ by more than chance."""

import math
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist, fmean

from swe_eval.analysis.statistics import Z_95, Rate
from swe_eval.files import Record

SIGNIFICANT = 0.05
Z_80 = 0.841621
_FINEST_SHARE = 120  # finer ones are rounded, which keeps the test quick


class Difference(Record):
    value: float
    low: float
    high: float
    p_value: float


def paired_difference(changes: Sequence[Fraction]) -> Difference:
    """From each task's change in the share of its attempts that were resolved.

    The 95% interval is the normal one after adding a task that was gained and one that was lost,
    so that a few tasks which all agree do not look like certainty.
    """
    value, n = fmean(changes), len(changes) + 2
    mean, square = float(sum(changes)) / n, (float(sum(c * c for c in changes)) + 2) / n
    margin = Z_95 * math.sqrt((square - mean**2) / n)
    low, high = max(min(mean - margin, value), -1), min(max(mean + margin, value), 1)
    return Difference(value=value, low=low, high=high, p_value=_sign_flip_test(changes))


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


def unpaired_difference(a: Rate, b: Rate) -> Difference:
    """B less A. The interval is Newcombe's, from the two of Wilson, and the test is Fisher's."""
    p_value = _fisher(round(a.value * a.tasks), a.tasks, round(b.value * b.tasks), b.tasks)
    return _combined(a, b, p_value)


def difference_of_means(a: Rate, b: Rate) -> Difference:
    """B less A, where each is a mean that need not be a share. The test is the normal one."""
    error = math.hypot(a.high - a.low, b.high - b.low) / (2 * Z_95)
    return _combined(a, b, 2 * NormalDist().cdf(-abs(b.value - a.value) / error))


def _combined(a: Rate, b: Rate, p_value: float) -> Difference:
    value = b.value - a.value
    return Difference(
        value=value,
        low=value - math.hypot(b.value - b.low, a.high - a.value),
        high=value + math.hypot(b.high - b.value, a.value - a.low),
        p_value=p_value,
    )


def tasks_to_find(gap: float, variance: float) -> int:
    """On each side, for four chances in five. `variance` is the sum of the two sides'."""
    return math.ceil((Z_95 + Z_80) ** 2 * max(variance, gap * (1 - gap)) / gap**2)


def _fisher(resolved_a: int, tasks_a: int, resolved_b: int, tasks_b: int) -> float:
    resolved = resolved_a + resolved_b
    ways = {
        in_a: math.comb(tasks_a, in_a) * math.comb(tasks_b, resolved - in_a)
        for in_a in range(max(resolved - tasks_b, 0), min(resolved, tasks_a) + 1)
    }
    return sum(count for count in ways.values() if count <= ways[resolved_a]) / sum(ways.values())


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted, so that the chance of any false finding among them all is what each one says."""
    adjusted, highest = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = highest = min(max(highest, (len(p_values) - rank) * p_values[place]), 1)
    return adjusted
