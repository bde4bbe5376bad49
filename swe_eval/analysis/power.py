"""How many tasks a paired comparison needs, to tell a gap of some size from chance."""

import math
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist

from swe_eval.analysis.statistics import SIGNIFICANT, Z_80
from swe_eval.util.files import Record

# Gaps to plan for when none was seen. The first that would take more tasks is used.
ASSUMED_GAPS = (0.05, 0.03, 0.02, 0.01)


class TasksToSettle(Record):
    """The tasks with which a comparison would find a gap four times in five."""

    tasks: int  # in all
    more_tasks: int
    gap: float  # that is taken to be the true one
    gap_was_observed: bool
    disagreement: float  # the mean square of a task's change: with one attempt, the share flipped
    step: float  # of which each task's change is a multiple: 1 with one attempt
    pairs: int  # of runs, for which the test is adjusted


def paired_tasks_to_find(gap: float, disagreement: float, step: float = 1, pairs: int = 1) -> int:
    """Count the tasks with which the paired test finds a true `gap` four times in five.

    `disagreement` is the mean square of a task's change, and `step` the smallest change there can
    be. This is the normal approximation to the sum of the changes, which has to pass its critical
    value by one more step since the exact test is discrete.
    """
    critical = NormalDist().inv_cdf(1 - SIGNIFICANT / pairs / 2)
    spread = critical * math.sqrt(disagreement) + Z_80 * math.sqrt(max(disagreement - gap**2, 0))
    # Solves tasks * gap = spread * sqrt(tasks) + step, a quadratic in sqrt(tasks).
    root = (spread + math.sqrt(spread**2 + 4 * gap * step)) / (2 * gap)
    return math.ceil(root**2)


def count_tasks_to_settle(changes: Sequence[Fraction], pairs: int = 1) -> TasksToSettle:
    """Plan a larger comparison from each task's change in one that could not tell.

    No number of tasks shows that a gap is zero, so where none was seen a small one is assumed.
    """
    tasks = len(changes)
    observed = abs(float(sum(changes))) / tasks
    squares = float(sum(change**2 for change in changes))
    step = 1 / math.lcm(*(change.denominator for change in changes))
    for gap in [observed] if observed else ASSUMED_GAPS:
        # As in the interval, a task gained and one lost keep a few that agree from looking certain.
        disagreement = squares / tasks if observed else max((squares + 2) / (tasks + 2), gap * step)
        needed = paired_tasks_to_find(gap, disagreement, step, pairs)
        if needed > tasks:
            break
    more = _round_up(max(needed - tasks, 1))
    return TasksToSettle(
        tasks=tasks + more,
        more_tasks=more,
        gap=gap,
        gap_was_observed=bool(observed),
        disagreement=disagreement,
        step=step,
        pairs=pairs,
    )


def _round_up(number: int) -> int:
    """Round up to two significant figures, which is more than such an estimate is good for."""
    unit: int = 10 ** max(len(str(number)) - 2, 0)
    return math.ceil(number / unit) * unit
