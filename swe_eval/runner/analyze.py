"""`analyze`: the diagnoses again, with more evidence if that is asked for."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.options import (
    AnalyzeOptions,
    ModelOptions,
    SandboxConfig,
    TaskLocation,
    require_option,
)
from swe_eval.runner.audits import refresh_audits
from swe_eval.store.records import TaskRecord
from swe_eval.store.results import work_out_result
from swe_eval.store.run_folder import AttemptFolder, RunFolder
from swe_eval.tasks.load import choose_ids
from swe_eval.util.files import AnyPath
from swe_eval.util.option_names import option
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import Halted, StopSignal

log = logging.getLogger(__name__)

_Failed = tuple[TaskRecord, AttemptFolder]


def analyze_run(
    run: AnyPath,
    options: AnalyzeOptions,
    location: TaskLocation,
    access: ModelOptions,
    sandboxes: SandboxConfig,
    observer: Observer,
) -> list[str]:
    """Recompute every diagnosis of a run, and gather the evidence that `options` ask for.

    Gives a message for each attempt that could not be executed or judged.
    """
    execute, judge = option("execute", True), option("judge", "MODEL")
    wants_evidence = options.execute or options.judge
    require_option(options.execute, execute, [*sandboxes.given(), *location.given()])
    require_option(options.judge, judge, access.given())
    require_option(wants_evidence, f"{execute} or {judge}", ["ids"] if options.ids else [])

    folder = RunFolder.open(run)
    stop_signal = StopSignal()
    gather = partial(_gather, folder, options.workers, stop_signal, observer)
    problems = []
    with folder.writing():
        refresh_audits(folder, options.others or [])
        _diagnose_all(folder)
        failed = _failures(folder, options.ids or []) if wants_evidence else []
        if options.judge:  # first, so that a wrong name or key shows before hours of execution
            from swe_eval.models.factory import create_one_shot_model
            from swe_eval.runner.judge import give_opinion

            model = create_one_shot_model(options.judge, access, stop_signal, given_as="judge")
            problems += gather(partial(give_opinion, model, folder), failed)
        unproved = [each for each in failed if options.execute and _lacks_proof(each[1])]
        if unproved:
            from swe_eval.runner.ablation import Ablation
            from swe_eval.runner.reopen import reopening

            records = {task.id: task for task, _ in unproved}
            cancel = stop_signal.cancel
            with reopening(folder, records, location, sandboxes, cancel, options.workers) as opened:
                ablations = {task_id: Ablation(opened, task) for task_id, task in records.items()}
                log.info("Executing %d of the failed attempts again.", len(unproved))
                problems += gather(lambda task, each: ablations[task.id].prove(each), unproved)
    return problems


def _diagnose_all(run: RunFolder) -> None:
    for task_id, task in run.tasks().items():
        for attempt in run.attempts(task_id):
            result = work_out_result(run, task, attempt)
            if result.steps < _stored_steps(attempt):
                raise InputError(
                    f"{attempt.trajectory_path}: has lost steps since it was analysed. "
                    "Restore it from a copy, or delete the result.json beside it."
                )
            attempt.save_result(result)


def _stored_steps(attempt: AttemptFolder) -> int:
    with suppress(InputError):  # a damaged result is one that analysis is there to replace
        if result := attempt.result():
            return result.steps
    return 0


def _failures(run: RunFolder, ids: list[str]) -> list[_Failed]:
    """List the graded attempts that are unresolved, at the tasks that `ids` choose."""
    tasks = run.tasks()
    chosen = choose_ids(tasks, ids, f"of {run.path}")
    attempts = [(tasks[i], each) for i in chosen for each in run.attempts(i)]
    failed = [(task, a) for task, a in attempts if (grade := a.grade()) and not grade.resolved]
    if not failed:
        log.info("No attempt is unresolved, so there is nothing to look into.")
    return failed


def _lacks_proof(attempt: AttemptFolder) -> bool:
    if attempt.patch() is None:
        log.warning("%s #%d has no patch to execute.", attempt.task_id, attempt.number)
        return False
    proof = attempt.proof()
    return not proof or bool(proof.doubt) or proof.steps != _stored_steps(attempt)


def _gather(
    run: RunFolder,
    workers: int,
    stop_signal: StopSignal,
    observer: Observer,
    work: Callable[[TaskRecord, AttemptFolder], str],
    failed: list[_Failed],
) -> list[str]:
    """Do `work`, which says what it found, on each failed attempt. Gives what went wrong.

    Each attempt is stored as it is done, so an interrupted command loses none.
    """

    def work_on(each: _Failed) -> tuple[str, str | Exception]:
        task, attempt = each
        name = f"{task.id} #{attempt.number}"
        try:
            return name, work(task, attempt)
        except (InfrastructureError, Halted) as error:
            return name, error
        finally:
            attempt.save_result(work_out_result(run, task, attempt))

    problems, halted = [], 0
    counter = ProgressCounter(observer, len(failed))
    for name, outcome in in_parallel(work_on, failed, workers, stop_signal):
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
