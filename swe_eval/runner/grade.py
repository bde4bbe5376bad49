"""`grade`: patches that already exist go through the hidden tests."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from swe_eval.errors import InputError
from swe_eval.models.cost import CostTracker
from swe_eval.patch.diff import mend_patch
from swe_eval.runner.backlog import Job
from swe_eval.runner.batch import Work, describe_task, launch
from swe_eval.runner.options import BatchOptions
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.config import SandboxKind
from swe_eval.store.predictions import Prediction, read_predictions
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.results import work_out_result
from swe_eval.store.resume import Conflict, set_aside_if_invalid
from swe_eval.store.run_folder import RunFolder, default_run_path
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.files import AnyPath, expand_path, validate_fields
from swe_eval.util.formatting import join_truncated
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)


def grade(
    tasks: Sequence[Task],
    predictions: AnyPath | None = None,
    *,
    gold: bool = False,
    submitted_only: bool = False,
    output: AnyPath | None = None,
    workers: int = 1,
    sandbox: SandboxKind = "docker",
    image: str | None = None,
    unsafe: bool = False,
    **more: Any,
) -> Path:
    """Grade a predictions file, the patches of a run, or the reference fixes; give the new run.

    A task with no prediction counts as unresolved, unless `submitted_only` leaves it out.
    """
    if gold == (predictions is not None):
        raise InputError("Say what to grade: either -p PREDICTIONS or --gold.")
    require_tasks(tasks)
    more |= {"workers": workers, "graders": workers, "sandbox": sandbox, "image": image}
    options = validate_fields(BatchOptions, more | {"unsafe": unsafe}, "options")
    source = expand_path(predictions) if predictions else None
    if source and output and source.resolve() == expand_path(output).resolve() and options.redo:
        raise InputError("--redo would discard the very patches to be graded. Use a new -o.")
    if source:
        model, patches = _read_matching(source, tasks)
    else:
        model, patches = "gold", [Prediction(task.id, 1, task.gold_patch) for task in tasks]
    folder = RunFolder(expand_path(output) if output else default_run_path(f"grade-{model}"))
    sources = Sources(tasks, options, folder.path)
    origin = RunFolder(source) if source and source.is_dir() else None
    # Patches made with a hint or the tests in view must not pass for ones made without.
    conditions = {"show_tests", "forbid_test_use", "seed", "fork", "scaffold_name"}
    inherited = origin.config().model_dump(include=conditions) if origin else {}
    config = RunConfig(command="grade", model=model, **options.stored(), **inherited)
    counts = {patch.task_id: patch.attempt for patch in patches}
    if origin and origin.config().command != "import":
        counts |= {i: task.attempts for i, task in origin.tasks().items() if not task.set_aside}
    records, origin_tasks = dict[str, TaskRecord](), origin.tasks() if origin else {}
    for task in tasks:
        record = describe_task(task, sources, config, counts.get(task.id, 0))
        if earlier := origin_tasks.get(task.id):
            record = record.model_copy(update={"chosen_as": earlier.chosen_as})
        if task.id not in counts:
            not_submitted = "by_option" if submitted_only else None
            if earlier and earlier.not_submitted == "by_publisher":
                not_submitted = earlier.not_submitted
            missing = {"set_aside": "no_prediction", "not_submitted": not_submitted}
            record = record.model_copy(update=missing)
        records[task.id] = record if gold else set_aside_if_invalid(task, record)
    patches = [patch for patch in patches if not records[patch.task_id].set_aside]

    def store() -> None:
        _store(folder, patches)
        if origin:
            _copy_errors(origin, folder, records, patches)

    by_id, stop_signal = {task.id: task for task in tasks}, StopSignal()
    work = Work(
        config,
        tasks,
        records,
        jobs=[Job(by_id[patch.task_id], patch.attempt) for patch in patches],
        conflicts=lambda: _other_patches(folder, patches),
        store_patches=store,
    )
    launch(folder, work, sources, options, stop_signal, CostTracker(stop_signal))
    for task in tasks if gold else ():
        if (found := folder.attempt(task.id, 1).grade()) and not found.resolved:
            log.warning("%s fails its own fix. 'swe-eval tasks validate' says why.", task.id)
    return folder.path


def _read_matching(path: Path, tasks: Sequence[Task]) -> tuple[str, list[Prediction]]:
    model, patches = read_predictions(path)
    ids = {task.id for task in tasks}
    others = sorted({patch.task_id for patch in patches} - ids)
    if not (matching := [patch for patch in patches if patch.task_id in ids]):
        found = f"It has {join_truncated(others, 5)}." if others else "It has none at all."
        raise InputError(f"{path}: has no patch for these tasks. {found} Check TASKS and -i.")
    if others:
        log.warning(
            "%s: %d ids match no chosen task: %s", path, len(others), join_truncated(others, 10)
        )
    # A benchmark's own harness gets the patch as it is, so that its verdict stays its own.
    own = {task.id for task in tasks if not task.grading.has_own_harness}
    return model, [
        replace(given, patch=mend_patch(given.patch))
        if given.patch and given.task_id in own
        else given
        for given in matching
    ]


def _other_patches(folder: RunFolder, predictions: Sequence[Prediction]) -> list[Conflict]:
    return [
        Conflict(f"it holds another patch for {given.task_id}", [given.task_id])
        for given in predictions
        if (stored := folder.attempt(given.task_id, given.attempt).patch()) is not None
        and not given.is_stored_as(stored)
    ]


def _store(folder: RunFolder, predictions: Sequence[Prediction]) -> None:
    for given in predictions:
        attempt, origin = folder.attempt(given.task_id, given.attempt), given.origin
        attempt.path.mkdir(parents=True, exist_ok=True)
        if origin and origin.trajectory_path.exists():
            write_atomically(attempt.trajectory_path, origin.trajectory_path.read_bytes())
        if given.patch is not None and attempt.patch() is None:
            attempt.save_patch(given.patch, given.left_out(), given.left_out_patch())


def _copy_errors(
    origin: RunFolder,
    folder: RunFolder,
    records: Mapping[str, TaskRecord],
    predictions: Sequence[Prediction],
) -> None:
    """Keep the attempts that ended in error, so that grading a run again cannot raise its rate."""
    gradable = {(given.task_id, given.attempt) for given in predictions}
    for task_id, record in records.items():
        for failed in () if record.set_aside else origin.attempts(task_id):
            copy, error = folder.attempt(task_id, failed.number), failed.error()
            if error and (task_id, failed.number) not in gradable and not copy.grade():
                copy.save_error(f"It left no patch to grade in {origin.path}. {error}")
                if failed.trajectory_path.exists():
                    write_atomically(copy.trajectory_path, failed.trajectory_path.read_bytes())
                copy.save_result(work_out_result(folder, record, copy))
