"""`grade`: patches that already exist go through the hidden tests."""

import logging
import os
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.runs.attempt import grade_attempt
from swe_eval.runs.batch import complete, describe_task, register, set_aside_if_invalid
from swe_eval.runs.environments import Environments
from swe_eval.runs.folder import RunFolder, default_run_path
from swe_eval.runs.predictions import Prediction, read_predictions
from swe_eval.runs.records import RunConfig, TaskRecord
from swe_eval.sandbox.sandbox import SandboxKind
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


def grade(
    tasks: Sequence[Task],
    predictions: str | os.PathLike[str] | None = None,
    *,
    gold: bool = False,
    output: str | os.PathLike[str] | None = None,
    workers: int = 1,
    sandbox: SandboxKind = "docker",
    image: str | None = None,
    unsafe: bool = False,
) -> Path:
    """Grade a predictions file, the patches of a run, or the reference fixes; give the new run."""
    if gold == (predictions is not None):
        raise InputError("Say what to grade: either -p PREDICTIONS or --gold.")
    require_tasks(tasks)
    source = Path(predictions).expanduser() if predictions else None
    if source:
        model, patches = _read_matching(source, tasks)
    else:
        model, patches = "gold", [Prediction(task.id, 1, task.gold_patch) for task in tasks]
    folder = RunFolder(Path(output).expanduser() if output else default_run_path(f"grade-{model}"))
    environments = Environments(
        tasks,
        sandbox,
        image=image,
        unsafe=unsafe,
        workers=workers,
        cancel=threading.Event(),
        hidden=[folder.path],
    )
    origin = RunFolder(source) if source and source.is_dir() else None
    config = RunConfig(
        command="grade",
        model=model,
        sandbox=sandbox,
        isolated=environments.backend.isolated,
        image=image if sandbox == "docker" else None,
        # Patches made with the tests in view must not pass for ones made without.
        **(
            origin.config().model_dump(include={"show_tests", "forbid_test_use", "seed"})
            if origin
            else {}
        ),
    )
    counts = {patch.task_id: patch.attempt for patch in patches}
    counts |= {task_id: task.attempts for task_id, task in origin.tasks().items()} if origin else {}
    records: dict[str, TaskRecord] = {}
    for task in tasks:
        record = describe_task(task, environments, config, counts.get(task.id, 0))
        if task.id not in counts:
            record = record.model_copy(update={"set_aside": "no_prediction"})
        records[task.id] = record if gold else set_aside_if_invalid(task, record)
    patches = [patch for patch in patches if not records[patch.task_id].set_aside]

    with folder.writing():
        _refuse_other_patches(folder, patches)
        register(folder, config, tasks, records)
        log.info("Writing to %s", folder.path)
        for patch in patches:
            _store(folder, patch)
        by_id = {task.id: task for task in tasks}
        planned = [(by_id[patch.task_id], patch.attempt) for patch in patches]
        complete(folder, planned, environments, grade_attempt, workers)
    for task in tasks if gold else ():
        if (found := folder.attempt(task.id, 1).grade()) and not found.resolved:
            log.warning("%s fails its own fix. 'swe-eval tasks validate' says why.", task.id)
    return folder.path


def _read_matching(path: Path, tasks: Sequence[Task]) -> tuple[str, list[Prediction]]:
    model, patches = read_predictions(path)
    ids = {task.id for task in tasks}
    others = sorted({patch.task_id for patch in patches} - ids)
    if not (matching := [patch for patch in patches if patch.task_id in ids]):
        found = f"It has {', '.join(others[:5])}." if others else "It has none at all."
        raise InputError(f"{path}: has no patch for these tasks. {found} Check TASKS and -i.")
    if others:
        log.warning(
            "%s: %d ids match no chosen task: %s", path, len(others), ", ".join(others[:10])
        )
    return model, matching


def _refuse_other_patches(folder: RunFolder, patches: Sequence[Prediction]) -> None:
    for patch in patches:
        if folder.attempt(patch.task_id, patch.attempt).patch() not in (None, patch.patch):
            raise InputError(
                f"{folder.path}: holds another patch for {patch.task_id}. Use a new -o."
            )


def _store(folder: RunFolder, prediction: Prediction) -> None:
    attempt, origin = folder.attempt(prediction.task_id, prediction.attempt), prediction.origin
    attempt.path.mkdir(parents=True, exist_ok=True)
    if (
        origin
        and origin.trajectory_path.exists()
        and origin.path.resolve() != attempt.path.resolve()
    ):
        shutil.copyfile(origin.trajectory_path, attempt.trajectory_path)
    if prediction.patch is not None:
        attempt.save_patch(prediction.patch, origin.left_out() if origin else {})
