"""Rates, with what they rest on."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, pstdev

from swe_eval.files import Record

Z_95 = 1.959964


class Rate(Record):
    value: float
    low: float
    high: float
    tasks: int
    standard_error: float = 0


class ClusteredMean(Record):
    low: float
    high: float
    standard_error: float
    repositories: int


class PassRates(Record):
    k: int
    pass_at_k: float  # any of k attempts resolves the task
    pass_all_k: float  # all of them do
    tasks: int  # that have k graded attempts


def resolve_rate(outcomes: Mapping[str, Sequence[bool]]) -> Rate | None:
    """The mean over tasks, with Wilson's 95% interval.

    Repeats of a task are not independent, so the sample's size is the number of tasks.
    """
    return share_rate([fmean(resolved) for resolved in outcomes.values() if resolved])


def share_rate(means: Sequence[float]) -> Rate | None:
    """From each task's share."""
    if not means:
        return None
    rate, n = fmean(means), len(means)
    scale = 1 + Z_95**2 / n
    centre = (rate + Z_95**2 / (2 * n)) / scale
    margin = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n * n)) / scale
    low, high = max(centre - margin, 0), min(centre + margin, 1)
    return Rate(
        value=rate, low=low, high=high, tasks=n, standard_error=pstdev(means) / math.sqrt(n)
    )


def clustered_rate(
    rate: Rate | None, shares: Mapping[str, float], repository_of: Callable[[str], str]
) -> ClusteredMean | None:
    return clustered_mean(shares, repository_of, (rate.low, rate.high), (0, 1)) if rate else None


def clustered_mean(
    values: Mapping[str, float],
    repository_of: Callable[[str], str],
    at_least: tuple[float, float],
    within: tuple[float, float],
) -> ClusteredMean | None:
    """A 95% interval that takes repositories, not tasks, as what was drawn at random.

    A few repositories can agree by chance, so it is never narrower than `at_least`.
    """
    mean, residuals = fmean(values.values()), defaultdict[str, float](float)
    for task_id, value in values.items():
        residuals[repository_of(task_id)] += value - mean
    if (groups := len(residuals)) < 3 or "" in residuals:  # with two, it says nothing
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
    """The 97.5th percentile of Student's t, to three figures."""
    if freedom <= 3:
        return (12.706, 4.303, 3.182)[freedom - 1]
    return Z_95 + 2.3723 / freedom + 2.8225 / freedom**2 + 2.556 / freedom**3 + 1.6 / freedom**4


def pass_rates(outcomes: Mapping[str, Sequence[bool]]) -> list[PassRates]:
    """For each k, over the tasks that have that many attempts."""
    counts, rates = [(len(resolved), sum(resolved)) for resolved in outcomes.values()], []
    for k in range(1, max((n for n, _ in counts), default=0) + 1):
        enough = [(n, c) for n, c in counts if n >= k]
        some = fmean(1 - math.comb(n - c, k) / math.comb(n, k) for n, c in enough)
        every = fmean(math.comb(c, k) / math.comb(n, k) for n, c in enough)
        rates.append(PassRates(k=k, pass_at_k=some, pass_all_k=every, tasks=len(enough)))
    return rates
