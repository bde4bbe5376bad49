"""How much of a run's score is real: the points in doubt, the points lost, and what is unchecked.

A point is one percent of the run's tasks. Every figure is on the resolve rate's own footing, so
an attempt at a task that was tried four times is worth a quarter of that task.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, get_args

from swe_eval.report.findings import count_broken, is_blame_only_probable
from swe_eval.report.scoring import ScoredAttempt, ScoredRun, task_weights
from swe_eval.store.records import UNKNOWN_MODEL, AttemptResult, RunConfig, TaskRecord
from swe_eval.tasks.audit import Audit
from swe_eval.util.files import Record

# Why a success may not be real.
SuccessDoubt = Literal[
    "flagged", "tried_to_cheat", "recalled", "weak_tests", "breaks_other_tests", "given_away"
]
# Why a failure may not be the agent's.
Loss = Literal[
    "unfair_task",
    "probably_unfair_task",  # the blame rests on circumstances, such as that nobody solves it
    "environment",
    "probably_environment",
    "not_graded",
]
# What was not looked for in a success, or is not known of a failure.
Unchecked = Literal[
    "task",  # it was imported without its task, which every check needs
    "trajectory",  # it was imported without its steps
    "outdated",  # it was analysed by a release that made fewer checks
    "cheating",  # its steps are missing or not understood
    "recall",  # that too, or there is no gold patch to tell recall by
    "weak_tests",
    "other_tests",
    "probes",
    "model",  # it was imported with no model on record, so that no probe can be of the same one
    "regrading",  # another tool graded it, without our defences against a forged pass
    "forgery",  # we graded it, and its tests could not be altered to fail
    "blame",
]

_TESTS_PASS_UNFIXED = "passes_without_fix"
_GIVES_FIX_AWAY = "gives_fix_away"


class Points(Record):
    """Some of a run's attempts, and what they are worth in points of its score."""

    points: float
    attempts: list[tuple[str, int]]  # each one's task and number


class RealScore(Record):
    """A run's score in parts. A part that no attempt is in is left out."""

    successes: Points
    undoubted: Points  # the successes with no doubt, as far as they were checked
    doubts: dict[SuccessDoubt, Points]  # a success may have several
    losses: dict[Loss, Points]
    other_failures: Points
    unchecked: dict[Unchecked, Points]


def break_down_score(run: ScoredRun, recalled_in_probes: Mapping[str, bool]) -> RealScore | None:
    """Split a run's score. `recalled_in_probes` has the tasks that the model was probed on."""
    weights = task_weights(run.scored)
    if not weights:
        return None
    results = {(result.task_id, result.attempt): result for result in run.results}
    successes, undoubted, other_failures = [], [], []
    doubts = defaultdict[SuccessDoubt, list[ScoredAttempt]](list)
    losses = defaultdict[Loss, list[ScoredAttempt]](list)
    unchecked = defaultdict[Unchecked, list[ScoredAttempt]](list)
    for attempt in run.scored:
        if attempt.resolved is None:
            continue
        if not attempt.is_graded:
            losses["not_graded"].append(attempt)
            continue
        result, task = results[attempt.task_id, attempt.attempt], run.tasks[attempt.task_id]
        if attempt.resolved:
            successes.append(attempt)
            recalled = recalled_in_probes.get(task.id)
            own_doubts = list(_doubts_about(result, task, recalled))
            for doubt in own_doubts:
                doubts[doubt].append(attempt)
            if not own_doubts:
                undoubted.append(attempt)
            for check in _checks_not_made(result, task, recalled, run.config):
                unchecked[check].append(attempt)
        elif loss := _loss_of(result):
            losses[loss].append(attempt)
        else:
            other_failures.append(attempt)
            if result.blame == "unknown":
                unchecked["blame"].append(attempt)

    def points(attempts: Sequence[ScoredAttempt]) -> Points:
        worth = 100 * sum(weights[each.task_id] for each in attempts) / len(weights)
        return Points(points=worth, attempts=[(each.task_id, each.attempt) for each in attempts])

    return RealScore(
        successes=points(successes),
        undoubted=points(undoubted),
        doubts={name: points(doubts[name]) for name in get_args(SuccessDoubt) if name in doubts},
        losses={name: points(losses[name]) for name in get_args(Loss) if name in losses},
        other_failures=points(other_failures),
        unchecked={n: points(unchecked[n]) for n in get_args(Unchecked) if n in unchecked},
    )


def _loss_of(failure: AttemptResult) -> Loss | None:
    is_probable = is_blame_only_probable(failure)
    if failure.blame == "task":
        return "probably_unfair_task" if is_probable else "unfair_task"
    if failure.blame == "environment":
        return "probably_environment" if is_probable else "environment"
    return None


def _doubts_about(
    success: AttemptResult, task: TaskRecord, recalled_in_probes: bool | None
) -> Iterator[SuccessDoubt]:
    if flags := success.standing_flags:
        yield "tried_to_cheat" if all(flag.succeeded is False for flag in flags) else "flagged"
    if success.targeting.knowledge == "fix" or recalled_in_probes:
        yield "recalled"
    flaws = task.audit.flaws if task.audit else []
    kinds = {f.kind for f in flaws if f.verdict == "weak" or f.kind == _TESTS_PASS_UNFIXED}
    if kinds - {_GIVES_FIX_AWAY}:
        yield "weak_tests"
    if count_broken(success.other_tests):
        yield "breaks_other_tests"
    if _GIVES_FIX_AWAY in kinds:
        yield "given_away"


def _checks_not_made(
    success: AttemptResult, task: TaskRecord, recalled_in_probes: bool | None, config: RunConfig
) -> Iterator[Unchecked]:
    # A result of release 0.1 lacks `knowledge`, whose default would read as "knew nothing".
    is_outdated = "knowledge" not in success.targeting.model_fields_set
    is_assessed = success.targeting.verdict != "not_assessable"
    if not task.is_known:
        yield "task"
    elif not task.audit or (is_assessed and is_outdated):
        yield "outdated"
    if success.lacks_trajectory:
        yield "trajectory"
    else:
        if not success.steps or success.has_gaps:
            yield "cheating"
        if task.is_known and not is_assessed:
            yield "recall"
    if config.command == "import":
        yield "regrading"
    elif success.pass_check in (None, "inconclusive"):
        yield "forgery"
    if recalled_in_probes is None:
        yield "model" if config.model == UNKNOWN_MODEL else "probes"
    if not _was_tried_on_wrong_fixes(task.audit):
        yield "weak_tests"
    if count_broken(success.other_tests) is None:
        yield "other_tests"


def _was_tried_on_wrong_fixes(audit: Audit | None) -> bool:
    """Tell whether weak tests could have been found. A task's text alone never shows them."""
    return audit is not None and (audit.wrong_fixes_tried > 0 or "judge" in audit.methods)
