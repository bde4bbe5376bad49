"""Telling which of a run's pages are up to date, without reading the run or the pages.

A file's stamp is its size, its inode and the times of its last change. A record beside the pages
says for each one from which stamps it was made, and which stamps its own files had then. A page
is up to date if both are still the same. Without the record, every page is written again.
"""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import swe_eval
from swe_eval.errors import InputError
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.files import Record, read_record

# File systems keep times this coarsely at worst. A file that changed more recently may change
# again and keep its stamp, so what is made from it is not taken as up to date the next time.
SETTLING_SECONDS = 2

_RECORD_NAME = ".@written.json"  # no task has this id, so no folder of pages has this name
_RUN_DEPTH = 2  # as in attempts/TASK/NUMBER
_PACKAGE_DEPTH = 8

_Stamp = tuple[int, int, int, int]


class Inputs:
    """The stamps of all that a run's pages are made from. Take them before reading the run."""

    def __init__(self, run: RunFolder, index: Path) -> None:
        self._run = run
        self._now = time.time_ns()
        settings = (run.config().model_dump_json(), run.path.resolve().name, index.name)
        self._shared = _digest(_digest_own_code(), *settings)
        self._folders: dict[str, str] = {}
        files = []
        for path in filter(run.stores, sorted(run.path.iterdir())):
            if path.is_dir():
                self._folders |= _stamp_folders(str(path), _RUN_DEPTH, self._now)
            else:
                files.append(_stamp_input(str(path), self._now))
        self.of_run = _digest(self._shared, *files, *self._folders.values())

    def of_attempt(self, task_id: str, number: int) -> str:
        """Give the digest of what an attempt's page is made from, as `of_run` is the overview's."""
        folders = (self._run.task_path(task_id), self._run.attempt(task_id, number).path)
        # One that was made since the stamps were taken gets a stamp that nothing will match.
        stamps = (self._folders.get(str(folder), str(self._now)) for folder in folders)
        return _digest(self._shared, *stamps)


class Written(NamedTuple):
    """What is on record of one page."""

    inputs: str  # their digest
    files: dict[str, str]  # the stamp of each, by its path from the folder of the pages


class _Stored(Record):
    overview: Written | None = None
    attempts: dict[str, Written] = {}  # by the path of each one's page


class PageRecord:
    """What was last written to a folder of pages, as far as the writing came to its end."""

    def __init__(self, pages: Path) -> None:
        self._pages = pages
        self._stored = _Stored()
        with suppress(InputError):  # it is missing or damaged
            self._stored = read_record(pages / _RECORD_NAME, _Stored, "")

    def is_all_current(self, inputs: Inputs) -> bool:
        overview = self._stored.overview
        if not overview or overview.inputs != inputs.of_run:
            return False
        return all(map(self._is_intact, [overview, *self._stored.attempts.values()]))

    def find_current(self, page: str, inputs: str) -> Written | None:
        """Give the record of an attempt's page, if it is made from `inputs` and is untouched."""
        written = self._stored.attempts.get(page)
        is_current = written and written.inputs == inputs and self._is_intact(written)
        return written if is_current else None

    def describe(self, inputs: str, *files: str) -> Written:
        """Take the stamps of `files`, which have just been made from `inputs`."""
        return Written(inputs, {name: str(self._stamp(name)) for name in files})

    def save(self, overview: Written | None, attempts: Mapping[str, Written]) -> None:
        self._stored = _Stored(overview=overview, attempts=dict(attempts))
        write_atomically(self._pages / _RECORD_NAME, self._stored.model_dump_json().encode())

    def _is_intact(self, written: Written) -> bool:
        """Tell whether its files are all there, and unchanged since they were written."""
        for name, recorded in written.files.items():
            stamp = self._stamp(name)
            if not stamp or str(stamp) != recorded:
                return False
        return True

    def _stamp(self, name: str) -> _Stamp | None:
        return _read_stamp(f"{self._pages}/{name}")


@cache  # since a process goes on with the code that it has loaded, even after an upgrade
def _digest_own_code() -> str:
    """Give a digest of our version, code and templates. In a checkout, the version says little."""
    stamps = _stamp_folders(str(Path(swe_eval.__file__).parent), _PACKAGE_DEPTH, time.time_ns())
    sources = (each for folder, each in stamps.items() if not folder.endswith("/__pycache__"))
    return _digest(swe_eval.__version__, *sources)


def _stamp_folders(top: str, depth: int, now: int) -> dict[str, str]:
    """Give the stamps of the files in `top`, and in each folder down to `depth` below it."""
    below, own = dict[str, str](), [top.rpartition("/")[2]]
    for entry in _list_folder(top):
        if not entry.is_dir():
            own.append(_stamp_input(entry.path, now))
        elif depth:
            below |= _stamp_folders(entry.path, depth - 1, now)
    return {top: "/".join(own), **below}


def _stamp_input(path: str, now: int) -> str:
    """Give a file's name and stamp, or if it has not settled, a text that nothing will match."""
    stamp = _read_stamp(path)
    is_settled = stamp and stamp[-1] < now - SETTLING_SECONDS * 10**9
    return f"{path.rpartition('/')[2]} {stamp if is_settled else now}"


def _list_folder(folder: str) -> list[os.DirEntry[str]]:
    """List a folder by name. One that cannot be listed is left for the report to complain of."""
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _read_stamp(path: str) -> _Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path takes longer than the call
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:32]
