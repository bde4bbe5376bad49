"""Patches to grade: from a SWE-bench predictions file, or saved by a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from swe_eval.errors import InputError
from swe_eval.files import BYTE_ORDER_MARK, MAX_JSON_BYTES, Record, read_bytes, read_json, validated
from swe_eval.runs.attempt import agent_has_finished
from swe_eval.runs.folder import AttemptFolder, RunFolder
from swe_eval.tasks.load import mend_patch


@dataclass(frozen=True)
class Prediction:
    task_id: str
    attempt: int
    patch: bytes | None  # None: the agent destroyed its sandbox
    origin: AttemptFolder | None = None


class _Row(Record):
    instance_id: str
    model_patch: str | None
    model_name_or_path: str | None = None


def read_predictions(path: Path) -> tuple[str, list[Prediction]]:
    """Who made the patches, and the patches."""
    if path.is_dir():
        run = RunFolder.open(path)
        attempts = [attempt for task_id in run.tasks() for attempt in run.attempts(task_id)]
        graded_only = run.config().command == "grade"
        return run.config().model, [
            Prediction(attempt.task_id, attempt.number, attempt.patch(), attempt)
            for attempt in attempts
            if graded_only or agent_has_finished(attempt)
        ]
    rows: dict[str, _Row] = {}
    for place, data in _rows(path):
        if not isinstance(data, dict):
            raise InputError(
                f"{place}: is no prediction. Give it an instance_id and a model_patch."
            )
        row = validated(_Row, data, place)
        if rows.setdefault(row.instance_id, row) != row:
            raise InputError(f"{place}: is a second prediction for {row.instance_id}. Keep one.")
    models = sorted({row.model_name_or_path or path.stem for row in rows.values()})
    return ", ".join(models), [
        Prediction(task_id, 1, mend_patch((row.model_patch or "").encode()))
        for task_id, row in rows.items()
    ]


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() == ".jsonl":
        lines = read_bytes(path, MAX_JSON_BYTES).removeprefix(BYTE_ORDER_MARK).split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield f"{path}, line {number}", orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise InputError(
                    f"{path}, line {number}: not UTF-8 JSON ({error.msg}). "
                    "Put one whole prediction on each line."
                ) from None
        return
    data = read_json(path, "Give a list of {instance_id, model_patch}, or one a line in a .jsonl.")
    rows = list(data.values()) if isinstance(data, dict) and "instance_id" not in data else data
    for number, row in enumerate(rows if isinstance(rows, list) else [rows], 1):
        yield f"{path}, prediction {number}", row
