"""Keeping the host's disks from filling, and capping what a sandbox writes to them.

Docker has quotas on few file systems, so the cap is kept by watching. Measuring a sandbox is slow,
and so is done only when the disk has lost enough room, and now and then for a disk out of sight.
"""

import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from swe_eval.errors import DiskFull, InfrastructureError
from swe_eval.sandbox.base import BaseSandbox, OutOfDisk
from swe_eval.util.files import MIB
from swe_eval.util.option_names import option

GB = 10**9
POLL_SECONDS = 0.2
MEASURE_SECONDS = 15
MARGIN_BYTES = 5000 * MIB  # for what is written while a sandbox is being measured


def require_space(places: Iterable[Path], least_gb: float | None) -> None:
    """Raise DiskFull if one of the disks has less free: by default 1 GB, or 2% of a small disk."""
    for place in places:
        try:
            total, _, free = shutil.disk_usage(place)
        except OSError:  # such as the folder of an engine on another machine
            continue
        least = min(GB, total / 50) if least_gb is None else least_gb * GB
        if free < least:
            raise DiskFull(
                f"The disk of {place} is nearly full: {free / GB:.2f} GB are left. "
                f"Make room ('swe-eval clean --images' may), or lower {option('min_free_disk')}."
            )


class DiskWatch:
    """Ends one sandbox when it has written too much."""

    def __init__(self, sandbox: BaseSandbox, disk: Path, cap_mb: int) -> None:
        """`disk` is a folder on the file system that the sandbox writes to."""
        self._sandbox, self._disk, self._cap_mb = sandbox, disk, cap_mb
        self._free = self._free_at_start = _free_bytes(disk)
        self.limit = cap_mb * MIB
        if self._free is not None:
            self.limit = min(self.limit, max(self._free // 2, self._free - MARGIN_BYTES))
        self._measured = self._lost_since = 0
        self._next_measure = time.monotonic() + MEASURE_SECONDS
        self._lock = threading.Lock()

    def check(self) -> None:
        """End the sandbox if it has written up to its limit."""
        with self._lock:
            free, began = _free_bytes(self._disk), time.monotonic()
            if free is not None and self._free is not None:
                self._lost_since += max(self._free - free, 0)
            self._free = free
            worth_measuring = max((self.limit - self._measured) / 2, self.limit / 50)
            if self._lost_since < worth_measuring and began < self._next_measure:
                return
            self._measured, self._lost_since = self._sandbox.written_bytes(), 0
            self._next_measure = began + max(MEASURE_SECONDS, 20 * (time.monotonic() - began))
            if self._measured >= self.limit:
                self._sandbox.abort(self._error())

    def _error(self) -> InfrastructureError:
        if self._measured >= self._cap_mb * MIB:
            return OutOfDisk(f"The sandbox was ended for writing its cap of {self._cap_mb:,} MB.")
        written, free = self._measured // MIB, (self._free_at_start or 0) // MIB
        return InfrastructureError(
            f"The sandbox wrote {written:,} MB, which is within its cap, but the disk of "
            f"{self._disk} had only {free:,} MB free. Make room on it."
        )


@contextmanager
def capping_disk(sandbox: BaseSandbox, disk: Path, cap_mb: int) -> Iterator[None]:
    """Watch the sandbox during the block: after each command, and while anything runs."""
    watch, is_over = DiskWatch(sandbox, disk, cap_mb), threading.Event()

    def poll() -> None:
        while not is_over.wait(POLL_SECONDS):
            watch.check()

    sandbox.limit_file_size(watch.limit)  # one call can allocate any amount, between two polls
    sandbox.after_command = watch.check
    threading.Thread(target=poll, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _free_bytes(disk: Path) -> int | None:
    with suppress(OSError):  # such as the folder of an engine on another machine
        return shutil.disk_usage(disk).free
    return None
