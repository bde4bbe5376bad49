"""The folder that mined tasks go into, and why the other commits gave none."""

import hashlib
import shutil
from enum import StrEnum
from pathlib import Path

from swe_eval.tasks.formats.native import task_files
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import FORMAT_VERSION, Record, read_record

LEDGER = "dropped.json"


class Reason(StrEnum):
    # By its diff.
    NO_TESTS = "changes no test"
    NO_SOURCE = "changes no source"
    IN_MERGE = "is part of a merge that is a candidate"
    UPDATE = "merges a long-lived branch"
    TOO_LARGE = "is over --max-files or --max-lines"
    TOO_SMALL = "is under --min-lines"
    SUBMODULE = "changes a submodule"
    DUPLICATE = "repeats another commit's fix"
    REVERT = "reverts or reapplies a commit"
    ROOT = "has no parent"
    NO_RUNNER = "has no tests for a known runner"
    # By trial.
    SETUP = "setup fails"
    UNFINISHED = "the tests do not run to their end"
    NONE_PASS = "no test passes with the fix"
    NO_TARGET = "no test goes from failing to passing"
    HANGS = "the tests hang without the fix"
    FLAKY = "every target test is flaky"
    TRIPS = "the fix looks like a forgery"
    LEAKED = "the image holds a copy of the fix"
    MARKED = "the statement is marked"
    ERROR = "could not be tried"


# What may work the next time with no option changed, and so is not remembered.
PASSING = (Reason.SETUP, Reason.MARKED, Reason.ERROR)
REMEDIES = {
    Reason.NO_RUNNER: "Give --runner, or a --test-command that writes JUnit XML.",
    Reason.SETUP: "Give a --setup that works at these commits, or another --image.",
    Reason.NONE_PASS: "They may need an older --image, or more in --setup.",
    Reason.UNFINISHED: "They may need an older --image, more in --setup, or more --test-seconds.",
    Reason.LEAKED: "Remove that copy with --shared-setup, if nothing needs it.",
    Reason.ERROR: "Repeat the command to try them again.",
}


class Dropped(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{reason} ({detail})" if detail else str(reason))
        self.reason, self.detail = reason, detail


class _Drop(Record):
    reason: str  # the name of a Reason
    detail: str
    settings: str  # with others, it is tried again


class _DroppedCommits(Record):
    format: int = FORMAT_VERSION
    dropped: dict[str, _Drop] = {}  # by the id that the task would have had


class Collection:
    def __init__(self, folder: Path, conditions: str) -> None:
        """`conditions` are what decides a trial beside the draft itself."""
        self._path, self._conditions = folder / LEDGER, conditions
        self._drops: dict[str, _Drop] = {}
        if self._path.exists():
            remedy = "Delete it, and its candidates are tried again."
            self._drops = dict(read_record(self._path, _DroppedCommits, remedy).dropped)

    def earlier_drop(self, draft: Task) -> Dropped | None:
        drop = self._drops.get(draft.id)
        if drop and drop.settings == self._settings(draft) and drop.reason in Reason.__members__:
            return Dropped(Reason[drop.reason], drop.detail)
        return None

    def remember(self, draft: Task, dropped: Dropped) -> None:
        if dropped.reason not in PASSING:
            settings, why = self._settings(draft), dropped.reason.name
            self._drops[draft.id] = _Drop(reason=why, detail=dropped.detail, settings=settings)
            write_record(self._path, _DroppedCommits(dropped=self._drops))

    def _settings(self, draft: Task) -> str:
        spec = draft.spec.model_dump_json(exclude={"repo", "visibility"}, exclude_defaults=True)
        return hashlib.sha256(f"{self._conditions} {spec}".encode()).hexdigest()[:16]


def write_task(task: Task, note: str) -> None:
    """The folder appears whole or not at all."""
    unfinished = task.folder.with_name(f".{task.id}")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    texts = (task.problem_statement, task.gold_patch, task.test_patch)
    for name, content in task_files(
        note, task.spec.model_dump(exclude_defaults=True), *texts
    ).items():
        (unfinished / name).write_bytes(content)
    unfinished.rename(task.folder)
