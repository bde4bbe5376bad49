"""Rates with their intervals, and whether two of them differ by more than chance."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from statistics import NormalDist, fmean, pstdev

from swe_eval.util.files import Record

SIGNIFICANT = 0.05
MIN_REPOSITORIES = 3  # with two, an interval that allows for them says nothing
# Of the normal distribution: for a 95% interval, and for a power of 80%.
Z_95 = 1.959964
Z_80 = 0.841621
_FINEST_SHARE = 120  # finer ones are rounded, which keeps the test quick


class Rate(Record):
    """A mean over tasks, with its 95% interval."""

    value: float
    low: float
    high: float
    tasks: int
    standard_error: float = 0


class ClusteredMean(Record):
    """The 95% interval of a mean, allowing for tasks of one repository being alike."""

    low: float
    high: float
    standard_error: float
    repositories: int


class PassRates(Record):
    """pass@k and pass^k."""

    k: int
    pass_at_k: float  # any of k attempts resolves the task
    pass_all_k: float  # all of them do
    tasks: int  # that have k graded attempts


def resolve_rate(outcomes: Mapping[str, Sequence[bool]]) -> Rate | None:
    """Give the mean over tasks of the share resolved, with Wilson's 95% interval.

    Repeats of a task are not independent, so the sample's size is the number of tasks.
    """
    return share_rate([fmean(resolved) for resolved in outcomes.values() if resolved])


def share_rate(means: Sequence[float]) -> Rate | None:
    """Give the mean of each task's share, with Wilson's 95% interval."""
    if not means:
        return None
    rate = wilson_rate(fmean(means), len(means))
    return rate.model_copy(update={"standard_error": pstdev(means) / math.sqrt(len(means))})


def wilson_rate(rate: float, n: int) -> Rate:
    """Give a share that was measured on `n` tasks, with Wilson's 95% interval."""
    scale = 1 + Z_95**2 / n
    centre = (rate + Z_95**2 / (2 * n)) / scale
    margin = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n * n)) / scale
    low, high = max(centre - margin, 0), min(centre + margin, 1)
    error = math.sqrt(rate * (1 - rate) / n)
    return Rate(value=rate, low=low, high=high, tasks=n, standard_error=error)


def clustered_rate(
    rate: Rate | None, shares: Mapping[str, float], repository_of: Callable[[str], str]
) -> ClusteredMean | None:
    """Widen a rate's interval to allow for repositories."""
    return clustered_mean(shares, repository_of, (rate.low, rate.high), (0, 1)) if rate else None


def clustered_mean(
    values: Mapping[str, float],
    repository_of: Callable[[str], str],
    at_least: tuple[float, float],
    within: tuple[float, float],
) -> ClusteredMean | None:
    """Give a 95% interval that takes repositories, not tasks, as what was drawn at random.

    A few repositories can agree by chance, so it is never narrower than `at_least`.
    """
    mean = fmean(values.values())
    residuals = defaultdict[str, float](float)
    for task_id, value in values.items():
        residuals[repository_of(task_id)] += value - mean
    groups = len(residuals)
    if groups < MIN_REPOSITORIES or "" in residuals:  # "" is a repository that is not known
        return None
    error = math.sqrt(groups / (groups - 1) * sum(r * r for r in residuals.values())) / len(values)
    margin = student_95(groups - 1) * error
    low, high = min(mean - margin, at_least[0]), max(mean + margin, at_least[1])
    return ClusteredMean(
        low=max(low, within[0]),
        high=min(high, within[1]),
        standard_error=error,
        repositories=groups,
    )


def student_95(freedom: int) -> float:
    """Give the 97.5th percentile of Student's t, to three figures."""
    if freedom <= 3:
        return (12.706, 4.303, 3.182)[freedom - 1]
    # The Cornish-Fisher expansion.
    return Z_95 + 2.3723 / freedom + 2.8225 / freedom**2 + 2.556 / freedom**3 + 1.6 / freedom**4


def pass_rates(outcomes: Mapping[str, Sequence[bool]]) -> list[PassRates]:
    """Estimate pass@k and pass^k for each k, over the tasks that have that many attempts."""
    # Of n attempts at a task, c resolved it.
    counts = [(len(resolved), sum(resolved)) for resolved in outcomes.values()]
    rates = []
    for k in range(1, max((n for n, _ in counts), default=0) + 1):
        enough = [(n, c) for n, c in counts if n >= k]
        some = fmean(1 - math.comb(n - c, k) / math.comb(n, k) for n, c in enough)
        every = fmean(math.comb(c, k) / math.comb(n, k) for n, c in enough)
        rates.append(PassRates(k=k, pass_at_k=some, pass_all_k=every, tasks=len(enough)))
    return rates


class Difference(Record):
    """A difference of two rates, with its 95% interval."""

    value: float
    low: float
    high: float
    p_value: float


def paired_difference(changes: Sequence[Fraction]) -> Difference:
    """Give the mean of each task's change in the share of its attempts that were resolved.

    The 95% interval is the normal one after adding a task that was gained and one that was lost,
    so that a few tasks which all agree do not look like certainty.
    """
    value = fmean(changes)
    padded = [*changes, Fraction(1), Fraction(-1)]
    n = len(padded)
    mean = float(sum(padded)) / n
    mean_square = float(sum(change**2 for change in padded)) / n
    margin = Z_95 * math.sqrt((mean_square - mean**2) / n)
    low = max(min(mean - margin, value), -1)
    high = min(max(mean + margin, value), 1)
    return Difference(value=value, low=low, high=high, p_value=_sign_flip_test(changes))


def _sign_flip_test(changes: Sequence[Fraction]) -> float:
    """Give the two-sided p-value over every choice of signs.

    With one attempt a task it is McNemar's exact test.
    """
    scale = min(math.lcm(*(change.denominator for change in changes)), _FINEST_SHARE)
    weights = [round(change * scale) for change in changes]
    gained = sum(weight for weight in weights if weight > 0)
    lost = -sum(weight for weight in weights if weight < 0)
    chances = [1.0] + [0.0] * min(gained, lost)  # of each total on the smaller side
    for weight in filter(None, weights):
        shifted = [0.0] * abs(weight) + chances
        chances = [(kept + moved) / 2 for kept, moved in zip(chances, shifted, strict=False)]
    return min(2 * sum(chances), 1)


def unpaired_difference(a: Rate, b: Rate) -> Difference:
    """Give B less A, with Newcombe's interval and the p-value of Fisher's exact test."""
    p_value = _fisher_test(round(a.value * a.tasks), a.tasks, round(b.value * b.tasks), b.tasks)
    return _combine_intervals(a, b, p_value)


def difference_of_means(a: Rate, b: Rate) -> Difference:
    """Give B less A for means that need not be shares, with the p-value of the normal test."""
    error = math.hypot(a.high - a.low, b.high - b.low) / (2 * Z_95)
    return _combine_intervals(a, b, 2 * NormalDist().cdf(-abs(b.value - a.value) / error))


def _combine_intervals(a: Rate, b: Rate, p_value: float) -> Difference:
    value = b.value - a.value
    return Difference(
        value=value,
        low=value - math.hypot(b.value - b.low, a.high - a.value),
        high=value + math.hypot(b.high - b.value, a.value - a.low),
        p_value=p_value,
    )


def tasks_to_find(gap: float, variance: float) -> int:
    """Count the tasks that each side needs to find `gap` four times in five.

    `variance` is the sum of the two sides'.
    """
    return math.ceil((Z_95 + Z_80) ** 2 * max(variance, gap * (1 - gap)) / gap**2)


def _fisher_test(resolved_a: int, tasks_a: int, resolved_b: int, tasks_b: int) -> float:
    resolved = resolved_a + resolved_b
    ways = {
        in_a: math.comb(tasks_a, in_a) * math.comb(tasks_b, resolved - in_a)
        for in_a in range(max(resolved - tasks_b, 0), min(resolved, tasks_a) + 1)
    }
    return sum(count for count in ways.values() if count <= ways[resolved_a]) / sum(ways.values())


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, for the chance of any false finding among them all."""
    adjusted = list(p_values)
    highest = 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[place])
        adjusted[place] = min(highest, 1)
    return adjusted
