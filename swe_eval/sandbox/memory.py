"""Capping a sandbox's memory where it has no cgroup, and noticing when the whole job runs out.

The cap is kept by watching. `ulimit -d` would count memory that is reserved and never used, such
as each thread's stack, and so fail tests that pass in Docker.
"""

import os
import re
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from swe_eval.util.files import MIB

# The nearer a sandbox is to its cap, the sooner it is measured again.
FASTEST_GROWTH = 4000 * MIB  # in a second
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.1, 1.0
SHELLS_BYTES = 16 * MIB  # more than the channel's own processes use, which a kill must not hit

# Mapped files are not counted, since the kernel can drop their pages.
_QUICK_MEASURE = "status", re.compile(rb"(?m)^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB")
# This one splits a page among the processes that share it, as they do after a fork.
_EXACT_MEASURE = "smaps_rollup", re.compile(rb"(?m)^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+) kB")


class MemoryWatch:
    """Kills a sandbox's largest process while all of them together use more than the cap."""

    def __init__(self, wrapper_pid: int, cap_mb: int, end_sandbox: Callable[[], None]) -> None:
        """Begin to watch a sandbox that has started.

        The child of `wrapper_pid` is the sandbox's first process, which is never killed.
        `end_sandbox` is called if the files in /dev/shm fill the cap, since no kill frees those.
        """
        self._end_sandbox = end_sandbox
        self._wrapper_pid, self._cap = wrapper_pid, cap_mb * MIB
        self._kills = self._reported_kills = 0
        self._is_over = threading.Event()
        threading.Thread(target=self._poll, daemon=True).start()

    def stop(self) -> None:
        self._is_over.set()

    def has_newly_killed(self) -> bool:
        """Say whether it has killed a process since this was last asked."""
        earlier, self._reported_kills = self._reported_kills, self._kills
        return self._reported_kills > earlier

    def _poll(self) -> None:
        seconds = MIN_POLL_SECONDS
        while not self._is_over.wait(seconds):
            used = sum(map(self._check, children_of(self._wrapper_pid)))
            until_full = (self._cap - used) / FASTEST_GROWTH
            seconds = min(max(until_full, MIN_POLL_SECONDS), MAX_POLL_SECONDS)

    def _check(self, first_pid: int) -> int:
        """Kill a process if the sandbox is over its cap. Gives the bytes that were in use."""
        pids, in_files = _descendants_of(first_pid), _measure_shared_memory_files(first_pid)
        used = {pid: _measure(pid, *_QUICK_MEASURE) for pid in pids}
        if in_files + sum(used.values()) > self._cap:
            used = {
                pid: _measure(pid, *_EXACT_MEASURE) or _measure(pid, *_QUICK_MEASURE)
                for pid in pids
            }
        total = in_files + sum(used.values())
        if total > self._cap and in_files > self._cap - SHELLS_BYTES:
            self._end_sandbox()
        elif total > self._cap and used:
            self._kills += 1  # first, since the command may end at once
            with suppress(ProcessLookupError):
                os.kill(max(used, key=lambda pid: used[pid]), signal.SIGKILL)
        return total


class KernelKills:
    """Notices when the kernel kills a process of this job because the job or machine is full."""

    def __init__(self) -> None:
        self._count = count_kernel_kills()

    def has_newly_killed(self) -> bool:
        """Say whether it has done so since this was last asked."""
        earlier, self._count = self._count, count_kernel_kills()
        return self._count > earlier


def can_watch_memory() -> bool:
    """Say whether this kernel lists each process's children."""
    return Path("/proc/thread-self/children").exists()


def children_of(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):  # it has just ended
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, _read(thread / "children").split())
    return children


def count_kernel_kills(root: Path = Path("/")) -> int:
    """Count the processes that the kernel has killed for memory in our cgroup.

    Where no cgroup accounts for our memory, those of the whole machine are counted.
    """
    for path in (*_cgroup_counters(root), root / "proc/vmstat"):
        if counted := re.search(rb"(?m)^oom_kill (\d+)", _read(path)):
            return int(counted[1])
    return 0


def _cgroup_counters(root: Path) -> Iterator[Path]:
    """List the files that may hold the count, from our own cgroup up, in versions 1 and 2."""
    for line in os.fsdecode(_read(root / "proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        ours = Path(name.lstrip("/"))
        for group in (ours, *ours.parents):
            if "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / group / "memory.oom_control"
            elif not controllers:
                yield root / "sys/fs/cgroup" / group / "memory.events"


def _descendants_of(pid: int) -> list[int]:
    found, waiting = [], children_of(pid)
    while waiting:
        found.append(waiting.pop())
        waiting += children_of(found[-1])
    return found


def _measure(pid: int, file: str, fields: re.Pattern[bytes]) -> int:
    return sum(map(int, fields.findall(_read(Path(f"/proc/{pid}/{file}"))))) * 1024


def _measure_shared_memory_files(pid: int) -> int:
    with suppress(OSError):
        return shutil.disk_usage(f"/proc/{pid}/root/dev/shm").used
    return 0


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""
