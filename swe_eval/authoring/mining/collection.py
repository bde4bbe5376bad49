"""The folder that mined tasks go into, which also remembers what was dropped."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from swe_eval.authoring.mining.drops import PASSING, Dropped, Reason
from swe_eval.errors import InputError
from swe_eval.files import FORMAT_VERSION, Record, read_record, write_record
from swe_eval.tasks.folders import TASK_FILES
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


@contextmanager
def open_collection(folder: Path, conditions: str) -> Iterator[Collection]:
    if folder.is_file() or (folder / TASK_FILES[0]).exists():
        raise InputError(f"{folder}: is a file or one task. Give -o a folder to put tasks in.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / ".mining.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: is being mined into. Wait, or give another -o.") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}). Change -o.") from None
    with held:
        yield Collection(folder, conditions)


def write_task(task: Task, note: str) -> None:
    """The folder appears whole or not at all."""
    spec = task.spec.model_dump(exclude_defaults=True)
    settings = yaml.safe_dump({"format": FORMAT_VERSION} | spec, sort_keys=False, width=10**6)
    texts = (f"# {note}\n{settings}", f"{task.problem_statement}\n")
    unfinished = task.folder.with_name(f".{task.id}")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    contents = (*map(str.encode, texts), task.gold_patch, task.test_patch)
    for name, content in zip(TASK_FILES, contents, strict=True):
        (unfinished / name).write_bytes(content)
    unfinished.rename(task.folder)
