"""The hidden files that stand in for a file while it is written, and removing them.

A process removes its own as it ends. One that is killed cannot, so each file is locked by its
writer: the lock goes with the process, and tells a later one which files are abandoned.
"""

import atexit
import fcntl
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

_PREFIX = ".swe-eval-unfinished-"
_NAME = re.compile(re.escape(_PREFIX) + "[0-9a-f]{16}")

_own: set[Path] = set()
_creating = threading.RLock()  # re-entrant, since a signal's handler may interrupt its holder


@contextmanager
def unfinished_file(folder: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    """Have `create` make a hidden file in `folder`, and remove it unless the block renames it."""
    _remove_abandoned_once(folder)
    path = folder / f"{_PREFIX}{os.urandom(8).hex()}"
    try:
        with _creating:
            _own.add(path)
            create(path)
        yield path
    finally:
        with suppress(OSError):
            path.unlink()
        _own.discard(path)


def mark_in_use(descriptor: int) -> None:
    """Keep other processes from removing this file, for as long as it is open."""
    with suppress(OSError):  # where there are no locks, no file is taken for abandoned either
        fcntl.flock(descriptor, fcntl.LOCK_EX)


@atexit.register
def remove_own() -> None:
    """Remove the unfinished files of this process, which is about to end."""
    _creating.acquire()  # and never released, so that no other thread begins another
    for path in list(_own):
        with suppress(OSError):
            path.unlink()


def remove_abandoned(folder: Path, *, recursive: bool) -> None:
    """Remove the unfinished files that killed processes have left in `folder`."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith("."):
                if recursive and entry.is_dir(follow_symlinks=False):
                    remove_abandoned(Path(entry), recursive=True)
            elif _NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError), Path(entry).open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    Path(entry).unlink()


@lru_cache(maxsize=1024)
def _remove_abandoned_once(folder: Path) -> None:
    """Look through a folder at its first write only, since it may get thousands."""
    remove_abandoned(folder, recursive=False)
