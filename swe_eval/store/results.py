"""An attempt's result, worked out from its stored files alone."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from swe_eval.analysis.answers import current_answers
from swe_eval.grading.grade import Grade
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import AttemptResult, Forked, Outcome, Passes, Reported, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Event, Restored
from swe_eval.trajectory.log import (
    dropped_steps,
    fork_of,
    known_cost,
    origin_of,
    replies,
    stop_of,
    timed_out_requests,
    total_cost,
    total_usage,
)
from swe_eval.trajectory.timing import working_seconds

if TYPE_CHECKING:  # it is slow to import, and a report seldom needs it
    from swe_eval.analysis.attempt_data import AttemptData

MAX_LEFT_OUT = 1000  # in a result, since a report holds all results, and one install adds 100,000


def read_attempt_data(run: RunFolder, task: TaskRecord, attempt: AttemptFolder) -> "AttemptData":
    """Read the stored files of an attempt that the analysis works on."""
    from swe_eval.analysis.attempt_data import AttemptData

    patch = attempt.patch()
    gold_patch, test_patch = run.task_patches(attempt.task_id)
    return AttemptData(
        task,
        attempt.events(),
        attempt.grade(),
        patch or b"",
        gold_patch,
        test_patch,
        attempt.left_out(),
        has_patch=patch is not None,
        is_imported=run.config().command == "import",
        proof=attempt.proof(),
        other_tests=attempt.other_tests(),
        read_test_output=attempt.test_output,
    )


def work_out_result(run: RunFolder, task: TaskRecord, attempt: AttemptFolder) -> AttemptResult:
    """Analyze an attempt's stored files, ignoring any result that is stored with them."""
    from swe_eval.analysis.diagnosis import diagnose  # late: a report seldom needs its rules

    data = read_attempt_data(run, task, attempt)
    events = data.events
    grade = data.grade
    error = attempt.error()
    outcome: Outcome = "error" if error else "ungraded"
    if grade:
        outcome = "resolved" if grade.resolved else "unresolved"
    stop = stop_of(events)
    compared = grade if run.config().show_tests != "none" else None
    unshown = set(task.fail_to_pass) - set(task.shown_targets)
    left_out = sorted(attempt.left_out().items(), key=lambda item: item[1] == "ignored")
    result = AttemptResult(
        task_id=attempt.task_id,
        attempt=attempt.number,
        outcome=outcome,
        stop_reason=stop.reason if stop else None,
        error=error,
        steps=len(replies(events)),
        cost_usd=total_cost(events),
        known_cost_usd=known_cost(events),
        tokens=total_usage(events),
        seconds=working_seconds(events),
        left_out=dict(left_out[:MAX_LEFT_OUT]),
        more_left_out=len(left_out[MAX_LEFT_OUT:]),
        shown_tests=_count_passes(compared, task.shown_targets) if compared else None,
        unshown_tests=_count_passes(compared, unshown) if compared else None,
        benchmark_outcome=_benchmark_outcome(grade) if grade and task.family else None,
        reward=grade.reward if grade else None,
        overruled_by=grade.overruled_by if grade else None,
        defences=grade.defences if grade else None,
        pass_check=grade.pass_check if grade else None,
        grading_network=grade.network if grade else None,
        forked=_describe_fork(events),
        dropped_steps=dropped_steps(events),
        timed_out_requests=timed_out_requests(events),
        model=origin.model if (origin := origin_of(events)) else None,
        opinions=attempt.opinions(),
        answers=current_answers(attempt.answers(), events),
        **dict(diagnose(data)),
    )
    return _add_reported(result, attempt.reported() or Reported(), data)


def _add_reported(result: AttemptResult, reported: Reported, data: "AttemptData") -> AttemptResult:
    """Add an imported attempt's reward, and what is known of it if it has no trajectory."""
    if not data.is_imported:
        return result
    update: dict[str, object] = {"reward": reported.reward}
    if not (result.steps or result.stop_reason):
        cost = reported.cost_usd or result.cost_usd
        update |= {
            "lacks_trajectory": True,
            "stop_reason": reported.stop_reason,
            "cost_usd": cost,
            "known_cost_usd": cost or result.known_cost_usd,
            "tokens": reported.tokens or result.tokens,
        }
    return result.model_copy(update=update)


def _describe_fork(events: Sequence[Event]) -> Forked | None:
    if not (fork := fork_of(events)):
        return None
    checked = (e for e in events if isinstance(e, Restored) and e.dropped_steps is None)
    restored = next(checked, Restored(step=fork.step))
    differences = restored.model_dump(include={"output_differs_at", "exit_code_differs_at"})
    return Forked(step=fork.step, **differences)


def _benchmark_outcome(grade: Grade) -> Literal["resolved", "unresolved"]:
    return "resolved" if grade.benchmark_resolved else "unresolved"


def _count_passes(grade: Grade, tests: Collection[str]) -> Passes:
    passed = 0 if grade.forged else sum(grade.tests.get(test) == "passed" for test in tests)
    return Passes(passed=passed, total=len(tests))


def result_of(run: RunFolder, task: TaskRecord, attempt: AttemptFolder) -> AttemptResult:
    """Give an attempt's stored result, or work one out if it is still going or was killed.

    Notes are added here, since one may be written at any time after the result.
    """
    return _with_notes(attempt.result() or work_out_result(run, task, attempt), attempt)


def results_of(run: RunFolder, tasks: Mapping[str, TaskRecord]) -> list[AttemptResult]:
    """Give `result_of` each attempt at `tasks`. Those not stored are worked out on every core."""
    results = {attempt: attempt.result() for task_id in tasks for attempt in run.attempts(task_id)}
    worked_out = {}
    if lacking := [attempt for attempt, result in results.items() if not result]:
        from swe_eval.util.processes import map_on_every_core  # late: a report seldom needs it

        found = map_on_every_core(lambda a: work_out_result(run, tasks[a.task_id], a), lacking)
        worked_out = dict(zip(lacking, found, strict=True))
    return [_with_notes(result or worked_out[each], each) for each, result in results.items()]


def _with_notes(result: AttemptResult, attempt: AttemptFolder) -> AttemptResult:
    notes = attempt.notes()
    return result.model_copy(update={"notes": notes}) if notes else result
