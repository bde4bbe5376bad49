"""`grade`: patches that already exist go through the hidden tests."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.models.cost import Budget, CostTracker
from swe_eval.options import BatchOptions, GradeOptions, SandboxConfig
from swe_eval.patch.diff import mend_patch
from swe_eval.runner.backlog import Job
from swe_eval.runner.batch import describe_task, run_batch, stored_sandbox_fields
from swe_eval.runner.planned import Batch, PlannedRun
from swe_eval.runner.sources import Sources
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.predictions import Prediction, read_predictions
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.results import work_out_result
from swe_eval.store.resume import Conflict, set_aside_if_invalid
from swe_eval.store.run_folder import RunFolder, default_run_path
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.files import expand_path
from swe_eval.util.formatting import join_truncated
from swe_eval.util.option_names import option
from swe_eval.util.progress import Observer
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)


def grade_patches(
    tasks: Sequence[Task],
    options: GradeOptions,
    sandboxes: SandboxConfig,
    batch: BatchOptions,
    observer: Observer,
) -> Path:
    """Grade a predictions file, the patches of a run, or the reference fixes; give the new run."""
    require_tasks(tasks)
    gold = options.gold
    source = expand_path(options.predictions) if options.predictions else None
    output = expand_path(batch.output) if batch.output else None
    if source and output and source.resolve() == output.resolve() and batch.redo:
        raise InputError(
            f"{option('redo', True)} would discard the very patches to be graded. "
            f"Use a new {option('output')}."
        )
    if source:
        model, patches = _read_matching(source, tasks)
    else:
        model = "gold"
        patches = [Prediction(task.id, 1, _gold_patch_of(task)) for task in tasks]
    folder = RunFolder(output or default_run_path(f"grade-{model}"))
    sources = Sources(tasks, sandboxes, folder.path)
    origin = RunFolder(source) if source and source.is_dir() else None
    # Patches made with a hint or the tests in view must not pass for ones made without.
    conditions = {"show_tests", "forbid_test_use", "seed", "fork", "scaffold_name"}
    inherited = origin.config().model_dump(include=conditions) if origin else {}
    config = RunConfig(
        command="grade", model=model, **stored_sandbox_fields(sandboxes), **inherited
    )
    attempts = _count_attempts(patches, origin)
    origin_tasks = origin.tasks() if origin else {}
    records: dict[str, TaskRecord] = {}
    for task in tasks:
        record = describe_task(task, sources, config, attempts.get(task.id, 0))
        earlier = origin_tasks.get(task.id)
        if earlier:
            record = record.model_copy(update={"chosen_as": earlier.chosen_as})
        if task.id not in attempts:
            record = _set_aside_unsubmitted(record, earlier, options.submitted_only)
        is_tried = gold and not task.refusal
        records[task.id] = record if is_tried else set_aside_if_invalid(task, record)
    patches = [patch for patch in patches if not records[patch.task_id].set_aside]

    def store() -> None:
        _store(folder, patches)
        if origin:
            _copy_errors(origin, folder, records, patches)

    by_id = {task.id: task for task in tasks}
    stop_signal = StopSignal()
    budget = Budget(stop_signal)
    run = PlannedRun(
        folder=folder,
        config=config,
        records=records,
        stop_signal=stop_signal,
        costs=CostTracker(stop_signal, budget, is_free=True),
        grades_gold=gold,
        find_conflicts=lambda: _other_patches(folder, patches),
        store_patches=store,
        comes_back=lambda stored: any(_is_same_attempt(stored, each) for each in patches),
    )
    run_batch(
        Batch(
            runs=[run],
            tasks=tasks,
            jobs=[Job(by_id[patch.task_id], patch.attempt) for patch in patches],
            sources=sources,
            options=batch,
            sandboxes=sandboxes,
            graders=batch.workers,
            stop_signal=stop_signal,
            budget=budget,
            observer=observer,
        )
    )
    if gold:
        for task in tasks:
            if (found := folder.attempt(task.id, 1).grade()) and not found.resolved:
                log.warning("%s fails its own fix. 'swe-eval tasks validate' says why.", task.id)
    return folder.path


def _gold_patch_of(task: Task) -> bytes | None:
    """Give a task's gold patch, or None if running its solution is still to give that."""
    return None if task.files_hash else task.require_gold_patch(option("gold", True))


def _count_attempts(patches: Sequence[Prediction], origin: RunFolder | None) -> dict[str, int]:
    """Say how many attempts each task that was submitted is meant to have.

    Of one of our own runs, that is as many as it was asked for, also if some left no patch.
    """
    counts = {patch.task_id: patch.attempt for patch in patches}
    if origin and origin.config().command != "import":
        counts |= {i: task.attempts for i, task in origin.tasks().items() if not task.set_aside}
    return counts


def _set_aside_unsubmitted(
    record: TaskRecord, earlier: TaskRecord | None, submitted_only: bool
) -> TaskRecord:
    """Mark a task that has no patch. It counts as unresolved, unless it was left out on purpose."""
    not_submitted = "by_option" if submitted_only else None
    if earlier and earlier.not_submitted == "by_publisher":
        not_submitted = earlier.not_submitted
    return record.model_copy(update={"set_aside": "no_prediction", "not_submitted": not_submitted})


def _read_matching(path: Path, tasks: Sequence[Task]) -> tuple[str, list[Prediction]]:
    """Read the predictions for these tasks. Gives their model's name too."""
    model, patches = read_predictions(path)
    ids = {task.id for task in tasks}
    others = sorted({patch.task_id for patch in patches} - ids)
    if not (matching := [patch for patch in patches if patch.task_id in ids]):
        found = f"It has {join_truncated(others, 5)}." if others else "It has none at all."
        raise InputError(
            f"{path}: has no patch for these tasks. {found} Check TASKS and {option('ids')}."
        )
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
    """Find the attempts for which the folder already holds a different patch."""
    return [
        Conflict(f"it holds another patch for {given.task_id}", [given.task_id])
        for given in predictions
        if given.patch is not None or given.origin
        if (stored := folder.attempt(given.task_id, given.attempt).patch()) is not None
        and not given.is_stored_as(stored)
    ]


def _is_same_attempt(stored: AttemptFolder, given: Prediction) -> bool:
    """Tell whether a stored attempt is the one that is to be graded, in its patch and its steps."""
    if (stored.task_id, stored.number) != (given.task_id, given.attempt):
        return False
    patch = stored.patch()
    has_same_patch = given.patch is None if patch is None else given.is_stored_as(patch)
    return has_same_patch and stored.events() == (given.origin.events() if given.origin else [])


def _store(folder: RunFolder, predictions: Sequence[Prediction]) -> None:
    for given in predictions:
        attempt, origin = folder.attempt(given.task_id, given.attempt), given.origin
        attempt.path.mkdir(parents=True, exist_ok=True)
        if origin and origin.trajectory_path.exists():
            write_atomically(attempt.trajectory_path, origin.trajectory_path.read_bytes())
        if given.patch is not None and attempt.patch() is None:
            attempt.save_patch(given.patch, given.left_out(), given.left_out_patch())
        if origin:
            attempt.copy_annotations_from(origin)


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
                copy.copy_annotations_from(failed)
                copy.save_result(work_out_result(folder, record, copy))
