"""Writing files so that a kill leaves either the old content or the new, and no temporary file.

A process removes its own as it ends. One that is killed cannot, so each file is locked by its
writer: the lock goes with the process, and tells a later one which files are abandoned.
"""

import atexit
import errno
import fcntl
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from swe_eval.errors import InputError
from swe_eval.util.option_names import option

if TYPE_CHECKING:  # every command imports this file, and --help has no use for pydantic
    from swe_eval.util.files import Record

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


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Create and lock an output folder, or raise InputError if another process has it."""
    from filelock import FileLock, Timeout  # slow to import, and reading needs no lock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another swe-eval is writing to it. Let it finish.") from None
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written ({error.strerror}). Change {option('output')}."
        ) from None
    with lock:
        yield


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that appears whole or not at all, however the process ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if hasattr(os, "O_TMPFILE"):
        # Some file systems, such as NFS, cannot do it. Any other trouble comes up again below.
        with suppress(OSError):
            return _write_unnamed(path, content)
    return _write_hidden(path, content)


def _write_unnamed(path: Path, content: bytes) -> None:
    """Write a file that has no name until it is whole, so that a kill leaves nothing of it."""
    with os.fdopen(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as file:
        file.write(content)
        file.flush()
        # Only with a src_dir_fd, which an absolute path ignores, does Python follow this link.
        link = partial(os.link, f"/proc/self/fd/{file.fileno()}", src_dir_fd=file.fileno())
        try:
            link(path)
        except FileExistsError:  # only a rename can replace a file, and that needs a name
            mark_in_use(file.fileno())
            with unfinished_file(path.parent, link) as hidden:
                hidden.replace(path)


def _write_hidden(path: Path, content: bytes) -> None:
    """Write a hidden file, and rename it once it is whole."""
    with ExitStack() as stack:

        def create(hidden: Path) -> None:
            mark_in_use(stack.enter_context(hidden.open("xb")).fileno())
            if not hidden.exists():  # another process took it for abandoned, just before the mark
                create(hidden)

        with unfinished_file(path.parent, create) as hidden:
            hidden.write_bytes(content)
            hidden.replace(path)


def move_atomically(source: Path, path: Path) -> None:
    """Move a file so that it appears whole or not at all, even on another file system."""
    try:
        source.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        write_atomically(path, source.read_bytes())
        source.unlink()


def write_record(path: Path, record: "Record") -> None:
    """Write a record as indented JSON, atomically."""
    write_atomically(path, record.model_dump_json(indent=2).encode() + b"\n")
