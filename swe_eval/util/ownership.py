"""Marking containers and temporary folders with their process, so that none outlives it."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PID_LABEL = "swe-eval.runner-pid"
MACHINE_LABEL = "swe-eval.runner-machine"
KEPT_LABEL = "swe-eval.kept"

# Adds up what is opened and closed. Its input ends when we do, however that comes about.
# It leaves its parent at once, since Ray kills the children of a worker that it ends.
_REAPER = '{ n=0; while read -r change; do ((n += change)); done; ((n)) && exec "$@"; } <&0 &'
_FORCE_REMOVAL = r'find "$0" -type d ! -perm -700 -exec chmod u+rwx {} \; ; rm -rf "$0"'
_starting = threading.Lock()


@cache
def machine_id() -> str:
    """Name the place in which our process ids mean something: this host and PID namespace."""
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]


def labels() -> dict[str, str]:
    """Give the labels that mark a container as this process's."""
    return {PID_LABEL: str(os.getpid()), MACHINE_LABEL: machine_id()}


def folder_prefix() -> str:
    """Give the start of the names of this machine's temporary folders."""
    return f"swe-eval-{machine_id()}-"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Make a folder that is removed after the block, even if this process is killed."""
    prefix = f"{folder_prefix()}{os.getpid()}-"
    with reaped():
        folder = Path(tempfile.mkdtemp(prefix=prefix)).resolve()
        try:
            folder.chmod(0o700)  # or it may hand down a group that a sandbox's namespace lacks
            yield folder
        finally:
            remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """Remove a folder as far as can be, also where a sandbox has made it deep or closed."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        with suppress(FileNotFoundError):
            subprocess.run(["sh", "-c", _FORCE_REMOVAL, folder], stderr=subprocess.DEVNULL)


def kept_folder() -> Path:
    """Make a folder that stays until `clean`."""
    return Path(tempfile.mkdtemp(prefix=f"{folder_prefix()}kept-"))


@contextmanager
def reaped() -> Iterator[None]:
    """Have another process remove what this one leaves, if this one dies inside the block."""
    _tell_reaper(b"1\n")
    try:
        yield
    finally:
        _tell_reaper(b"-1\n")


def _tell_reaper(change: bytes) -> None:
    with suppress(BrokenPipeError, FileNotFoundError):  # with no bash, it is left to `clean`
        with _starting:
            pipe = _start_reaper(os.getpid()).stdin
        assert pipe
        pipe.write(change)


@cache
def _start_reaper(pid: int) -> subprocess.Popen[bytes]:
    """Start the process that cleans up after `pid`, once for each process."""
    sweep = [sys.executable, "-m", "swe_eval.sandbox.cleanup", str(pid)]
    reaper = subprocess.Popen(
        ["bash", "-c", _REAPER, "swe-eval-reaper", *sweep],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=Path(__file__).parents[2],
        start_new_session=True,  # out of reach of a signal to our whole group
    )
    reaper.wait()
    return reaper
