"""Temporary folders that one user's processes share, such as an image that was unpacked.

Each user of a folder holds a shared lock on it. The last one to let go removes it, and so does
that one's reaper after a kill.
"""

import atexit
import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from swe_eval.errors import InfrastructureError
from swe_eval.util.ownership import folder_prefix, reaped, remove_tree

SHARED = "shared"  # in a folder's name, in place of its owner's process id
MAX_IDLE = 6  # that a process holds on to, since an agent's sandbox is soon followed by a grader's

_idle: dict[Path, ExitStack] = {}  # the one that was used last comes last
_changing_idle = threading.Lock()


@contextmanager
def shared_folder(parent: Path, key: str, make: Callable[[Path], object]) -> Iterator[Path]:
    """Give the folder for `key` during the block. `make` creates it if no process has it."""
    outer = parent / f"{folder_prefix()}{SHARED}-{os.getuid()}-{key}"
    with ExitStack() as hold:
        hold.enter_context(reaped())
        hold.callback(remove_if_unused, outer)
        hold.callback(os.close, _open_locked(outer))
        with FileLock(outer / "lock"):
            if not (outer / "whole").exists():
                remove_tree(outer / "partial")
                make(outer / "partial")
                (outer / "partial").rename(outer / "whole")
        try:
            yield outer / "whole"
        finally:
            _hold_for_a_while(outer, hold.pop_all())


def remove_if_unused(folder: Path) -> None:
    """Remove a folder of this user's, unless a process holds a lock on it."""
    with suppress(OSError), ExitStack() as stack:
        descriptor = _open_folder(folder)
        stack.callback(os.close, descriptor)
        if _try_to_lock(descriptor) and os.path.samestat(os.fstat(descriptor), folder.lstat()):
            with suppress(OSError):  # first, so that what a kill leaves is never taken for whole
                (folder / "whole").rename(folder / "partial")
            remove_tree(folder)


@atexit.register
def release_idle() -> None:
    """Let go of the folders that this process is not using."""
    with _changing_idle:
        holds = list(_idle.values())
        _idle.clear()
    for hold in holds:
        hold.close()


def _hold_for_a_while(outer: Path, hold: ExitStack) -> None:
    with _changing_idle:
        surplus = [_idle.pop(outer)] if outer in _idle else []
        _idle[outer] = hold
        surplus += [_idle.pop(oldest) for oldest in list(_idle)[:-MAX_IDLE]]
    for each in surplus:
        each.close()


def _open_locked(outer: Path) -> int:
    """Make or open the folder, and give a descriptor that holds a shared lock on it."""
    remove_if_unused(outer)  # left by a crash, and the system may have thinned it out since
    while True:
        with suppress(FileExistsError):
            outer.mkdir(mode=0o700)
        with suppress(FileNotFoundError), ExitStack() as stack:  # its last user may remove it
            if outer.lstat().st_uid != os.getuid():
                raise InfrastructureError(f"{outer}: belongs to another user. Change TMPDIR.")
            descriptor = _open_folder(outer)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            held = os.fstat(descriptor)
            if held.st_uid == os.getuid() and os.path.samestat(held, outer.lstat()):
                os.fchmod(descriptor, 0o700)  # so that it hands down no group
                stack.pop_all()
                return descriptor


def _try_to_lock(descriptor: int) -> bool:
    """Give False if another has the lock. On NFS nobody can have that of a folder."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _open_folder(folder: Path) -> int:
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
