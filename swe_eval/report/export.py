"""`export`: a run's patches, trajectories or verdicts, in the forms that other tools read."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from swe_eval.errors import InputError
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.predictions import read_predictions
from swe_eval.store.records import TaskRecord
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.formats.atif_export import as_atif
from swe_eval.trajectory.log import start_of
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.files import AnyPath, expand_path
from swe_eval.util.formatting import join_truncated
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

# The lists of ids in swebench's report.
_SWEBENCH_LISTS = (
    "submitted",
    "completed",
    "resolved",
    "unresolved",
    "infra_failure",
    "ambiguous_failure",
    "empty_patch",
    "error",
)


def export(
    run: AnyPath,
    format: Literal["predictions", "atif", "swebench-report"],
    output: AnyPath,
    *,
    attempt: int | None = None,
) -> int:
    """Write `run` to `output`, and give the number of attempts written."""
    folder = RunFolder.open(run)
    path = expand_path(output)
    writers = {
        "predictions": _write_predictions,
        "atif": _write_atif,
        "swebench-report": _write_swebench_report,
    }
    if format not in writers:
        raise InputError(f"{option('format', format)}: choose one of {', '.join(writers)}.")
    tasks = folder.tasks()
    chosen = _choose_attempts(folder, tasks, attempt, holds_several=format == "atif")
    if path.resolve().is_relative_to(folder.path.resolve()) and path.exists():
        raise InputError(
            f"{option('output', str(path))}: is a part of the run. Name another place."
        )
    try:
        return writers[format](folder, tasks, chosen, path)
    except OSError as error:
        raise InputError(
            f"{option('output', str(path))}: cannot be written ({error.strerror}). Name another."
        ) from None


def _choose_attempts(
    run: RunFolder, tasks: Mapping[str, TaskRecord], number: int | None, holds_several: bool
) -> list[AttemptFolder]:
    """Pick each task's attempt `number`; without one, all that the format can hold."""
    every = [
        attempt
        for task_id, task in tasks.items()
        if not task.set_aside
        for attempt in run.attempts(task_id)
    ]
    if holds_several and not number:
        chosen = every
    else:
        chosen = [attempt for attempt in every if attempt.number == (number or 1)]
    if not chosen:
        raise InputError(f"{run.path}: has no attempt {number or 1}.")
    if not number and len(chosen) < len(every):
        log.warning(
            "This format holds one attempt a task: the first. %s names another.", option("attempt")
        )
    return chosen


def _write_predictions(
    run: RunFolder, tasks: Mapping[str, TaskRecord], attempts: Sequence[AttemptFolder], path: Path
) -> int:
    if path.suffix not in (".json", ".jsonl"):
        raise InputError(
            f"{option('output', str(path))}: swebench goes by the ending. "
            "End it in .json or .jsonl."
        )
    model, predictions = read_predictions(run.path)
    wanted = set(attempts)
    patches = {p.task_id: p.patch or b"" for p in predictions if p.origin in wanted}
    if not patches:
        raise InputError(
            f"{run.path}: has no finished patch to export. "
            f"Import them with {option('predictions')}."
        )
    _warn_about(
        "Left out, with no finished patch",
        [a.task_id for a in attempts if a.task_id not in patches],
    )
    rows = [
        {
            "instance_id": task_id,
            "model_name_or_path": model,
            "model_patch": _decode_patch(task_id, patch),
        }
        for task_id, patch in patches.items()
    ]
    lines = map(json.dumps, rows) if path.suffix == ".jsonl" else [json.dumps(rows, indent=2)]
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
    return len(rows)


def _write_atif(
    run: RunFolder, tasks: Mapping[str, TaskRecord], attempts: Sequence[AttemptFolder], path: Path
) -> int:
    model, scaffold = run.config().model, run.config().scaffold_name
    lacking = []
    for attempt in attempts:
        events = attempt.events()
        start = start_of(events)
        if not start:
            lacking.append(attempt.task_id)
            continue
        patch = attempt.patch()
        result = result_of(run, tasks[attempt.task_id], attempt)
        verdicts = result.model_dump(include={"outcome", "benchmark_outcome"}, exclude_none=True)
        text = None if patch is None else _decode_patch(attempt.task_id, patch)
        file = path / attempt.task_id / str(attempt.number) / "trajectory.json"
        _write_json(file, as_atif(start, events, model, text, verdicts, scaffold))
    if len(lacking) == len(attempts):
        raise InputError(
            f"{run.path}: has no trajectory. "
            f"For its patches, use {option('format', 'predictions')}."
        )
    _warn_about("Left out, with no trajectory", lacking)
    return len(attempts) - len(lacking)


def _write_swebench_report(
    run: RunFolder, tasks: Mapping[str, TaskRecord], attempts: Sequence[AttemptFolder], path: Path
) -> int:
    ids: dict[str, list[str]] = defaultdict(list)
    for attempt in attempts:
        for name in _swebench_lists_of(attempt):
            ids[name].append(attempt.task_id)
    reasons = dict.fromkeys(ids["ambiguous_failure"], "tests_timed_out")
    incomplete = sorted(tasks.keys() - set(ids["submitted"]))
    _warn_about("Listed as incomplete, with no verdict", incomplete)
    report: dict[str, Any] = {"total_instances": len(tasks)}
    report |= {f"{name}_instances": len(ids[name]) for name in _SWEBENCH_LISTS}
    report |= {f"{name}_ids": sorted(ids[name]) for name in _SWEBENCH_LISTS}
    report |= {"incomplete_ids": incomplete, "failure_reasons": reasons, "schema_version": 2}
    _write_json(path, report)
    return len(ids["submitted"])


def _swebench_lists_of(attempt: AttemptFolder) -> list[str]:
    """Name the lists that swebench would put it in, by the benchmark's own verdict."""
    grade = attempt.grade()
    if not grade:
        return ["submitted", "error", "infra_failure"] if attempt.error() else []
    benchmark_resolved = not grade.resolved if grade.overruled_by else grade.resolved
    if benchmark_resolved:
        return ["submitted", "completed", "resolved"]
    if attempt.patch() == b"" or grade.ending in ("empty_patch", "sandbox_destroyed"):
        return ["submitted", "empty_patch"]
    if grade.ending == "timed_out":
        return ["submitted", "error", "ambiguous_failure"]
    if grade.ending == "does_not_apply":
        return ["submitted", "error"]
    return ["submitted", "completed", "unresolved"]


def _decode_patch(task_id: str, patch: bytes) -> str:
    text = patch.decode(errors="replace")
    if text.encode() != patch:
        log.warning(
            "%s: its patch is not UTF-8, which JSON cannot hold, so it is altered.", task_id
        )
    return text


def _warn_about(problem: str, ids: list[str]) -> None:
    if ids:
        log.warning("%s: %s.", problem, join_truncated(ids, most=10))


def _write_json(path: Path, data: object) -> None:
    # In ASCII, since swebench and Harbor read with the locale's encoding.
    write_atomically(path, f"{json.dumps(data, indent=2)}\n".encode())
