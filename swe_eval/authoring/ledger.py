"""How mining and disguising resume: a task's folder is whole or absent, and a ledger has the rest.

A folder that is there was validated, so it is kept. The ledger says why each other task that was
tried has none.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import FORMAT_VERSION, Record, read_record

_Why = TypeVar("_Why")


class _LedgerFile(Record, Generic[_Why]):
    format: int = FORMAT_VERSION
    dropped: dict[str, _Why] = {}  # by the id that the task would have had


class Ledger(Generic[_Why]):
    """Why each task that was tried was dropped. Every change is written to its file at once."""

    def __init__(self, path: Path, why: type[_Why]) -> None:
        """Read the file at `path`, if there is one. Its entries are of the type `why`."""
        self._path = path
        self._file = _LedgerFile[why]  # type: ignore[valid-type]
        self._dropped: dict[str, _Why] = {}
        if path.exists():
            remedy = "Delete it, and what it lists is tried again."
            self._dropped.update(read_record(path, self._file, remedy).dropped)

    def find(self, task_id: str) -> _Why | None:
        """Give the reason for which a task was dropped, if it was."""
        return self._dropped.get(task_id)

    def record(self, task_id: str, why: _Why | None) -> None:
        """Store why a task was dropped or, with None, that it no longer is."""
        if why is None:
            self._dropped.pop(task_id, None)
        else:
            self._dropped[task_id] = why
        write_record(self._path, self._file(dropped=self._dropped))


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Give an empty, hidden place in which to build `folder`, before it is renamed into view.

    Whatever is left there is removed afterwards, as is what a killed command left before.
    """
    hidden = folder.with_name(f".{folder.name}")
    shutil.rmtree(hidden, ignore_errors=True)
    hidden.mkdir()
    try:
        yield hidden
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
