"""The folder that mined tasks go into, which also remembers what was dropped."""

import hashlib
import shutil
from pathlib import Path

from swe_eval.authoring.mining.drops import PASSING, Dropped, Reason
from swe_eval.authoring.output import task_files
from swe_eval.files import FORMAT_VERSION, Record, read_record, write_record
from swe_eval.tasks.task import Task

LEDGER = "dropped.json"


class _Drop(Record):
    reason: str  # the name of a Reason
    detail: str
    settings: str  # with others, it is tried again


class _Ledger(Record):
    format: int = FORMAT_VERSION
    dropped: dict[str, _Drop] = {}  # by the id that the task would have had


class Collection:
    def __init__(self, folder: Path, conditions: str) -> None:
        """`conditions` are what decides a trial beside the draft itself."""
        self._path, self._conditions = folder / LEDGER, conditions
        self._drops: dict[str, _Drop] = {}
        if self._path.exists():
            remedy = "Delete it, and its candidates are tried again."
            self._drops = dict(read_record(self._path, _Ledger, remedy).dropped)

    def earlier_drop(self, draft: Task) -> Dropped | None:
        drop = self._drops.get(draft.id)
        if drop and drop.settings == self._settings(draft) and drop.reason in Reason.__members__:
            return Dropped(Reason[drop.reason], drop.detail)
        return None

    def remember(self, draft: Task, dropped: Dropped) -> None:
        if dropped.reason not in PASSING:
            settings, why = self._settings(draft), dropped.reason.name
            self._drops[draft.id] = _Drop(reason=why, detail=dropped.detail, settings=settings)
            write_record(self._path, _Ledger(dropped=self._drops))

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
