"""`analyze`: the diagnoses again, with more evidence if that is asked for."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.store.records import TaskRecord
from swe_eval.store.results import work_out_result
from swe_eval.store.run_folder import AttemptFolder, RunFolder
from swe_eval.tasks.load import choose_ids
from swe_eval.util.files import AnyPath, Positive, Settings, validate_fields
from swe_eval.util.parallel import in_parallel
from swe_eval.util.stopping import Halted, StopSignal

log = logging.getLogger(__name__)

_OF_JUDGE = {"api_base", "price", "budget", "profiles"}
_Failed = tuple[TaskRecord, AttemptFolder]


class _AnalyzeOptions(Settings):
    ids: list[str] = []
    workers: PositiveInt = 1
    api_base: str | None = None
    price: str | None = None
    budget: Positive | None = None
    profiles: Path | None = None


def analyze(
    run: AnyPath,
    *,
    execute: bool = False,
    judge: str | None = None,
    tasks: AnyPath | None = None,
    **more: Any,
) -> list[str]:
    """Recompute every diagnosis of a run from its stored files.

    `execute` first tests each failure in sandboxes, and `judge` asks that model about it. Gives
    a message for each attempt of which that could not be done. The other arguments are the
    command's long options, such as ids=["ledger-*"] or sandbox="local".
    """
    given = {
        name: value for name, value in more.items() if value is not None and value is not False
    }
    own = {name: given.pop(name) for name in _AnalyzeOptions.model_fields if name in given}
    options = validate_fields(_AnalyzeOptions, own, "options")
    _require(execute, "--execute", [*given, *["tasks"] * bool(tasks)])
    _require(bool(judge), "--judge MODEL", [name for name in own if name in _OF_JUDGE])
    _require(execute or bool(judge), "--execute or --judge MODEL", ["id"] * bool(options.ids))
    folder, stop_signal, problems = RunFolder.open(run), StopSignal(), list[str]()
    with folder.writing():
        _diagnose_all(folder)
        failed = _failures(folder, options.ids) if execute or judge else []

        def for_each(
            work: Callable[[TaskRecord, AttemptFolder], None], some: list[_Failed]
        ) -> None:
            problems.extend(_gather(folder, work, some, options.workers, stop_signal))

        if judge:  # first, so that a wrong name or key shows before hours of execution
            from swe_eval.models.factory import Adviser
            from swe_eval.runner.judge import give_opinion

            hired = Adviser.hire(
                "--judge", judge, stop_signal, **options.model_dump(include=_OF_JUDGE)
            )
            for_each(partial(give_opinion, hired, folder), failed)
        if unproved := [each for each in failed if execute and _lacks_proof(each[1])]:
            from swe_eval.runner.ablation import Ablation
            from swe_eval.runner.reopen import reopening

            records = {task.id: task for task, _ in unproved}
            with reopening(
                folder, records, tasks, given, stop_signal.cancel, options.workers
            ) as opened:
                provers = {task_id: Ablation(opened, task) for task_id, task in records.items()}
                log.info("Executing %d of the failed attempts again.", len(unproved))
                for_each(lambda task, attempt: provers[task.id].prove(attempt), unproved)
    return problems


def _require(is_given: bool, option: str, dependents: Sequence[str]) -> None:
    if dependents and not is_given:
        raise InputError(f"--{dependents[0].replace('_', '-')} goes with {option}. Add it.")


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
    work: Callable[[TaskRecord, AttemptFolder], None],
    failed: list[_Failed],
    workers: int,
    stop_signal: StopSignal,
) -> list[str]:
    """Each attempt is stored as it is done, so an interrupted command loses none."""

    def one(each: _Failed) -> str | None:
        task, attempt = each
        try:
            work(task, attempt)
        except (InfrastructureError, Halted) as error:
            problem = f"{task.id} #{attempt.number}: {error}"
            if not isinstance(error, Halted):
                log.error("%s", problem)
            return problem
        finally:
            attempt.save_result(work_out_result(run, task, attempt))
        return None

    problems = sorted(filter(None, in_parallel(one, failed, workers, stop_signal.cancel)))
    if stop_signal.reason and (left := sum(stop_signal.reason in problem for problem in problems)):
        log.error("%s %d failed attempts are not judged.", stop_signal.reason, left)
    return problems
