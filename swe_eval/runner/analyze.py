"""`analyze`: the diagnoses again, with more evidence if that is asked for."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING

from swe_eval.analysis.proof import OtherTests
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.options import (
    AnalyzeOptions,
    ModelOptions,
    SandboxConfig,
    TaskLocation,
    require_option,
)
from swe_eval.runner.refresh_audits import refresh_audits
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.store.results import work_out_result
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import choose_ids
from swe_eval.util.files import AnyPath
from swe_eval.util.option_names import option
from swe_eval.util.parallel import in_parallel
from swe_eval.util.processes import map_on_every_core
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import Halted, StopSignal

if TYPE_CHECKING:  # git is slow to import, and only --execute needs it
    from swe_eval.runner.reopen import Reopened

log = logging.getLogger(__name__)

_Attempt = tuple[TaskRecord, AttemptFolder]


def analyze_run(
    run: AnyPath,
    options: AnalyzeOptions,
    location: TaskLocation,
    access: ModelOptions,
    sandboxes: SandboxConfig,
    observer: Observer,
) -> list[str]:
    """Recompute every diagnosis of a run, and gather the evidence that `options` ask for.

    Gives a message for each attempt that could not be executed or judged, and for questions that
    were left unanswered.
    """
    execute, judge = option("execute", True), option("judge", "MODEL")
    wants_opinions = options.judge and not options.ask
    wants_evidence = options.execute or wants_opinions
    require_option(options.execute, execute, [*sandboxes.given(), *location.given()])
    require_option(options.judge, judge, ["ask"] if options.ask else access.given())
    chosen = ["ids"] if options.ids else []
    require_option(options.execute or options.judge, f"{execute} or {judge}", chosen)

    folder = RunFolder.open(run)
    stop_signal = StopSignal()
    gather = partial(_gather, folder, options.workers, stop_signal, observer)
    problems = []
    with folder.writing():
        if options.drop_questions:
            from swe_eval.runner.ask import drop_questions

            drop_questions(folder, options.drop_questions)
        if not options.has_only_questions:  # which need no diagnosis, and are asked many times
            refresh_audits(folder, options.others or [])
            _diagnose_all(folder)
        failed, passed = _graded(folder, options.ids or []) if wants_evidence else ([], [])
        if wants_evidence and not (failed or (options.execute and passed)):
            log.info("No attempt is unresolved, so there is nothing to look into.")
        if options.judge:  # first, so that a wrong name or key shows before hours of execution
            from swe_eval.models.factory import create_one_shot_model
            from swe_eval.runner.ask import ask_questions
            from swe_eval.runner.judge import give_opinion

            model = create_one_shot_model(options.judge, access, stop_signal, given_as="judge")
            if options.ask:
                problems += ask_questions(
                    folder, model, options, access.budget, stop_signal, observer
                )
            else:
                problems += gather(partial(give_opinion, model, folder), failed)
        if options.execute:
            from swe_eval.runner.ablation import Ablation
            from swe_eval.runner.other_tests import OtherTestsCheck
            from swe_eval.runner.reopen import reopening

            def reopen(attempts: list[_Attempt]) -> "AbstractContextManager[Reopened]":
                records = {task.id: task for task, _ in attempts}
                cancel = stop_signal.cancel
                return reopening(folder, records, location, sandboxes, cancel, options.workers)

            if unproved := [each for each in failed if _lacks_proof(each[1])]:
                with reopen(unproved) as opened:
                    ablations = {task.id: Ablation(opened, task) for task, _ in unproved}
                    log.info("Executing %d of the failed attempts again.", len(unproved))
                    problems += gather(lambda task, each: ablations[task.id].prove(each), unproved)
            if unchecked := _needing_other_tests(folder, passed, location):
                with reopen(unchecked) as opened:
                    checks = {task.id: OtherTestsCheck(opened, task) for task, _ in unchecked}
                    log.info("Running the other tests on %d of the successes.", len(unchecked))
                    problems += gather(lambda task, each: checks[task.id].check(each), unchecked)
    return problems


def _diagnose_all(run: RunFolder) -> None:
    tasks = run.tasks()

    def diagnose(attempt: AttemptFolder) -> None:
        result = work_out_result(run, tasks[attempt.task_id], attempt)
        if result.steps < _stored_steps(attempt):
            raise InputError(
                f"{attempt.trajectory_path}: has lost steps since it was analysed. "
                "Restore it from a copy, or delete the result.json beside it."
            )
        attempt.save_result(result)

    map_on_every_core(diagnose, [attempt for task_id in tasks for attempt in run.attempts(task_id)])


def _stored_steps(attempt: AttemptFolder) -> int:
    with suppress(InputError):  # a damaged result is one that analysis is there to replace
        if result := attempt.result():
            return result.steps
    return 0


def _graded(run: RunFolder, ids: list[str]) -> tuple[list[_Attempt], list[_Attempt]]:
    """List the unresolved attempts and the resolved ones, at the tasks that `ids` choose."""
    tasks = run.tasks()
    failed: list[_Attempt] = []
    passed: list[_Attempt] = []
    for task_id in choose_ids(tasks, ids, f"of {run.path}"):
        for attempt in run.attempts(task_id):
            if grade := attempt.grade():
                (passed if grade.resolved else failed).append((tasks[task_id], attempt))
    return failed, passed


def _needing_other_tests(
    run: RunFolder, passed: list[_Attempt], location: TaskLocation
) -> list[_Attempt]:
    """List the successes on which the other tests are still to run. Settle those that take none."""
    from swe_eval.grading.grader import require_gradable
    from swe_eval.runner.other_tests import not_compared, settle_without_running
    from swe_eval.runner.stored_tasks import tasks_from

    def settle(task: TaskRecord, attempt: AttemptFolder, found: OtherTests) -> None:
        attempt.save_other_tests(found)
        attempt.save_result(work_out_result(run, task, attempt))

    waiting = []
    for task, attempt in passed:
        if (earlier := attempt.other_tests()) and not earlier.doubt:
            continue
        if found := settle_without_running(task, attempt, run.task_patches(task.id)[0]):
            settle(task, attempt, found)
        else:
            waiting.append((task, attempt))
    if not waiting:
        return []
    ids = list({task.id: None for task, _ in waiting})
    refusals = {}
    for each in tasks_from(
        run.path, location.tasks, ids=ids, split=location.split, scripts=location.scripts
    ):
        try:
            require_gradable(each)
        except InputError as error:  # such as a benchmark's row that serves only for importing
            refusals[each.id] = str(error)
    for task, attempt in waiting:
        if task.id in refusals:
            settle(task, attempt, not_compared(task.base or "", refusals[task.id]))
    if refusals:
        log.warning("The other tests cannot be run on successes. %s", next(iter(refusals.values())))
    return [(task, attempt) for task, attempt in waiting if task.id not in refusals]


def _lacks_proof(attempt: AttemptFolder) -> bool:
    if attempt.patch() is None:
        log.warning("%s #%d has no patch to execute.", attempt.task_id, attempt.number)
        return False
    proof = attempt.proof()
    if not proof or proof.doubt or proof.predates_hunks:
        return True
    return proof.steps != _stored_steps(attempt)


def _gather(
    run: RunFolder,
    workers: int,
    stop_signal: StopSignal,
    observer: Observer,
    work: Callable[[TaskRecord, AttemptFolder], str],
    attempts: list[_Attempt],
) -> list[str]:
    """Do `work`, which says what it found, on each attempt. Gives what went wrong.

    Each attempt is stored as it is done, so an interrupted command loses none.
    """

    def work_on(each: _Attempt) -> tuple[str, str | Exception]:
        task, attempt = each
        name = f"{task.id} #{attempt.number}"
        try:
            return name, work(task, attempt)
        except (InfrastructureError, Halted) as error:
            return name, error
        finally:
            attempt.save_result(work_out_result(run, task, attempt))

    problems, halted = [], 0
    counter = ProgressCounter(observer, len(attempts))
    for name, outcome in in_parallel(work_on, attempts, workers, stop_signal):
        if isinstance(outcome, str):
            counter.advance(f"{name}: {outcome}")
            continue
        problems.append(f"{name}: {outcome}")
        if isinstance(outcome, Halted):
            halted += 1
        else:
            log.error("%s", problems[-1])
            counter.advance("")
    if halted:
        log.error("%s %d failed attempts are not judged.", stop_signal.reason, halted)
    return sorted(problems)
