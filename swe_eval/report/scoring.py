"""Which attempts count in a run's resolve rate, and how. Every report and comparison asks here.

The rate is over every task that the run was meant to cover. An error or a missing prediction
counts as unresolved, as on a leaderboard. Only what a stopped run never finished stays out.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from swe_eval.runs.stored.records import Outcome, TaskRecord

ScoredOutcome = Outcome | Literal["no_prediction"]

MAY_LACK_OUTCOMES = (
    "was imported by release 0.1, which dropped outcomes that had no trajectory, so its rate is "
    "only a lower bound. Repeat the import with the same -o"
)


class HasOutcome(Protocol):
    @property
    def task_id(self) -> str: ...
    @property
    def attempt(self) -> int: ...
    @property
    def outcome(self) -> Outcome: ...


@dataclass(frozen=True)
class ScoredAttempt:
    task_id: str
    attempt: int
    outcome: ScoredOutcome
    resolved: bool | None  # None: it is not in the resolve rate

    @property
    def is_graded(self) -> bool:
        return self.outcome in ("resolved", "unresolved")


def score_attempts(
    results: Sequence[HasOutcome],
    *,
    without_prediction: Iterable[str],
    not_submitted: Collection[str],
    imported: bool,
) -> list[ScoredAttempt]:
    """Score each result, in order, and then each attempt that has no prediction."""
    # Before any attempt has ended, the missing ones alone would make a rate of 0.
    has_rate = any(result.outcome != "ungraded" for result in results)
    scored = []
    for result in results:
        resolved: bool | None = result.outcome == "resolved"
        # No resume will finish an imported attempt, so one with no verdict is a failure.
        is_unfinished = result.outcome == "ungraded" and not (imported and has_rate)
        if is_unfinished or result.task_id in not_submitted:
            resolved = None
        scored.append(ScoredAttempt(result.task_id, result.attempt, result.outcome, resolved))

    # A missing task fails as often as the others were tried, or pass@k would leave it out.
    tries = min(Counter(result.task_id for result in results).values(), default=1)
    for task_id in without_prediction:
        for number in range(1, tries + 1):
            missing = ScoredAttempt(task_id, number, "no_prediction", False if has_rate else None)
            scored.append(missing)
    return scored


def is_partial(tasks: Mapping[str, TaskRecord], scored: Sequence[ScoredAttempt]) -> bool:
    """Whether the resolve rate leaves out attempts that are unfinished or not started."""
    in_rate = Counter(attempt.task_id for attempt in scored if attempt.resolved is not None)
    return any(in_rate[i] < task.attempts for i, task in tasks.items() if not task.not_submitted)


def tasks_without_prediction(tasks: Mapping[str, TaskRecord]) -> list[str]:
    """List the tasks that the run was meant to cover, and has nothing for."""
    return [
        task_id
        for task_id, task in tasks.items()
        if task.set_aside == "no_prediction" and not task.not_submitted
    ]


def tasks_not_submitted(tasks: Mapping[str, TaskRecord]) -> list[str]:
    """List the chosen tasks that the run was not meant to cover."""
    return [
        task_id
        for task_id, task in tasks.items()
        if task.not_submitted and task.set_aside != "invalid"
    ]


def counted_outcomes(attempts: Iterable[ScoredAttempt]) -> dict[str, list[bool]]:
    """Group the attempts that are in the resolve rate by task."""
    outcomes = defaultdict(list)
    for attempt in attempts:
        if attempt.resolved is not None:
            outcomes[attempt.task_id].append(attempt.resolved)
    return dict(outcomes)


def graded_outcomes(attempts: Iterable[ScoredAttempt]) -> dict[str, list[bool]]:
    """Group the graded attempts by task."""
    return counted_outcomes(attempt for attempt in attempts if attempt.is_graded)


def describe_ungraded(attempts: Iterable[ScoredAttempt]) -> str:
    """Say which attempts count as unresolved without having been graded, if any do."""
    counts = Counter(attempt.outcome for attempt in attempts if attempt.resolved is False)
    reasons: dict[ScoredOutcome, str] = {
        "no_prediction": "with no prediction",
        "error": "ended in error",
        "ungraded": "with no published outcome",
    }
    return ", ".join(f"{counts[key]:,} {reason}" for key, reason in reasons.items() if counts[key])
