"""The caps that a task sets for its sandboxes, and applying them where there is no cgroup."""

import math
import os
import random
import re
import sys
from collections.abc import Iterable
from typing import Literal, get_args

# Without "total memory", each process is capped and their sum is not. Without "memory", neither is.
Cap = Literal["CPU", "memory", "total memory", "processes", "disk"]
ALL_CAPS: list[Cap] = ["CPU", "memory", "processes", "disk"]


def merge_missing_caps(*lists: Iterable[Cap]) -> list[Cap]:
    """List the caps that any of several machines lacked, in a fixed order."""
    missing = {cap for caps in lists for cap in caps}
    if "memory" in missing:
        missing.discard("total memory")
    return [cap for cap in get_args(Cap) if cap in missing]


def missing_process_caps(*, in_user_namespace: bool, can_pin: bool) -> list[Cap]:
    """List what cannot be capped here by `ulimit`, and by pinning a sandbox to some cores."""
    if sys.platform != "linux":
        return ["CPU", "memory", "processes"]
    # Root is exempt from the limit on processes, and before Linux 5.14 it counted all of a user's.
    kernel = [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]]
    counts_processes = in_user_namespace and os.getuid() != 0 and kernel >= [5, 14]
    return merge_missing_caps(
        [] if can_pin else ["CPU"], ["total memory"], [] if counts_processes else ["processes"]
    )


def ulimit_commands(memory_mb: int, processes: int, missing: Iterable[Cap]) -> list[str]:
    """Give the shell commands that cap memory, and processes unless that cap is `missing`."""
    commands = [f"ulimit -d {memory_mb * 1024}"]
    return commands if "processes" in missing else [*commands, f"ulimit -u {processes}"]


def choose_cores(cpus: float) -> str | None:
    """Choose cores to pin a sandbox to, as taskset lists them. None if it may use all of ours."""
    if sys.platform != "linux":
        return None
    allowed, count = sorted(os.sched_getaffinity(0)), math.ceil(cpus)
    return ",".join(map(str, random.sample(allowed, count))) if count < len(allowed) else None
