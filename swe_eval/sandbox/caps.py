"""The caps that a task sets for its sandboxes, and applying them where there is no cgroup."""

import math
import os
import random
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, get_args

# Without "total memory", each process is capped and their sum is not. Without "memory", neither is.
Cap = Literal["CPU", "memory", "total memory", "processes", "disk"]
ALL_CAPS: list[Cap] = ["CPU", "memory", "processes", "disk"]

_reserved: Counter[int] = Counter()  # how many of our sandboxes are pinned to each core
_reserving = threading.Lock()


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


def choose_cores(cpus: float) -> list[int]:
    """Choose the least reserved cores to pin a sandbox to. Gives none if it may use all of ours."""
    if sys.platform != "linux":
        return []
    allowed, count = list(os.sched_getaffinity(0)), math.ceil(cpus)
    random.shuffle(allowed)  # so that other processes on this machine choose differently
    return sorted(allowed, key=lambda core: _reserved[core])[:count] if count < len(allowed) else []


@contextmanager
def reserve_cores(cpus: float) -> Iterator[list[int]]:
    """Choose cores, which our other sandboxes avoid during the block as far as they can."""
    with _reserving:
        cores = choose_cores(cpus)
        _reserved.update(cores)
    try:
        yield cores
    finally:
        with _reserving:
            _reserved.subtract(cores)
