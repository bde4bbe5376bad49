"""Patches to grade: from a SWE-bench predictions file, or saved by a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, Field, StringConstraints

from swe_eval.errors import InputError
from swe_eval.patch.diff import split_stubs
from swe_eval.sandbox.base import LeftOutReason
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import Record, read_instances, validate_fields
from swe_eval.util.option_names import option


@dataclass(frozen=True)
class Prediction:
    """The patch of one attempt, and the folder that it is from if a run made it."""

    task_id: str
    attempt: int
    patch: bytes | None  # None: the agent destroyed its sandbox
    origin: AttemptFolder | None = None

    def left_out(self) -> dict[str, LeftOutReason]:
        """List the files that its run left out, and those for which it has only a binary stub."""
        earlier = self.origin.left_out() if self.origin else {}
        return earlier | dict.fromkeys(split_stubs(self.patch or b"").lost, "binary_stub")

    def left_out_patch(self) -> bytes:
        return self.origin.left_out_patch() if self.origin else b""

    def is_stored_as(self, stored: bytes) -> bool:
        """Tell whether `stored` is this patch, to which grading may have added ignored files."""
        return self.patch is not None and stored in (self.patch, self.patch + self.left_out_patch())


_Name = Annotated[str, StringConstraints(strip_whitespace=True)]


class _PredictionRow(Record):
    instance_id: _Name
    # The second names are SWE-bench Pro's.
    model_patch: str | None = Field(validation_alias=AliasChoices("model_patch", "patch"))
    model_name_or_path: _Name | None = Field(
        None, validation_alias=AliasChoices("model_name_or_path", "prefix")
    )


def read_predictions(path: Path) -> tuple[str, list[Prediction]]:
    """Read a predictions file or a run. Give who made the patches, and the patches."""
    if path.is_dir():
        run = RunFolder.open(path)
        attempts = [attempt for task_id in run.tasks() for attempt in run.attempts(task_id)]
        command = run.config().command
        return run.config().model, [
            Prediction(attempt.task_id, attempt.number, attempt.patch(), attempt)
            for attempt in attempts
            if _is_gradable(attempt, command)
        ]
    rows: dict[str, _PredictionRow] = {}
    for place, data in read_instances(path, "prediction"):
        if not isinstance(data, dict):
            raise InputError(
                f"{place}: is no prediction. Give it an instance_id and a model_patch."
            )
        if "model_patch" not in data and data.keys() & {"test_patch", "FAIL_TO_PASS"}:
            raise InputError(
                f"{place}: is a task's row, and no prediction. "
                f"For the fix, use {option('gold', True)}."
            )
        row = validate_fields(_PredictionRow, data, place)
        if rows.setdefault(row.instance_id, row) != row:
            raise InputError(f"{place}: is a second prediction for {row.instance_id}. Keep one.")
    models = sorted({row.model_name_or_path or path.stem for row in rows.values()})
    return ", ".join(models), [
        Prediction(task_id, 1, (row.model_patch or "").encode()) for task_id, row in rows.items()
    ]


def _is_gradable(attempt: AttemptFolder, command: str) -> bool:
    if command == "import":  # its own tool handed it in, however it ended
        return attempt.patch() is not None
    if command == "grade":  # with an error and no patch, it was copied from another run's error
        return attempt.patch() is not None or not attempt.error()
    return attempt.agent_has_finished()
