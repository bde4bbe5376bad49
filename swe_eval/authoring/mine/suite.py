"""Finding how much of a project's whole suite a task can afford to run."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from swe_eval.util.formatting import join_truncated, pluralize

GROUPS = 8  # into which the files of a run that does not finish are split
SHARE_OF_LIMIT = 0.25  # that one group may take
SEARCH_LIMITS = 3  # the whole search may take this many times the limit
MAX_HANGING = 3  # with more such files, the suite is slow and not stuck


class TooSlow(Exception):
    """The suite takes longer than its limit, and no few files are to blame."""


class Attempted(NamedTuple):
    """How a run of some test files went."""

    is_usable: bool
    timed_out: bool


@dataclass
class SuiteMemory:
    """What earlier candidates showed of the suite, so that later ones do not wait for it again."""

    is_too_slow: bool = False
    hanging: set[str] = field(default_factory=set)


@dataclass
class Coverage:
    """Which tests a task lists."""

    why_not_whole: str = ""  # if it has only the commit's test files
    left_out: list[str] = field(default_factory=list)  # files that hang or cannot be run

    def __str__(self) -> str:
        if self.why_not_whole:
            return f"only the commit's test files, since {self.why_not_whole}"
        if self.left_out:
            count = pluralize(len(self.left_out), "file")
            names = join_truncated(map(repr, sorted(self.left_out)))
            return f"the whole suite but for {count} that would not run ({names})"
        return "the whole suite"


def find_unusable_files(
    files: Sequence[str], attempt: Callable[[Sequence[str], float], Attempted], limit: float
) -> dict[str, bool]:
    """Find the files that keep a run of all `files` from finishing, each with whether it hangs.

    `attempt` runs some files for at most some seconds. Raises TooSlow.
    """
    deadline = time.monotonic() + SEARCH_LIMITS * limit
    unusable: dict[str, bool] = {}
    waiting = _split(files)
    while waiting:
        group = waiting.pop()
        attempted = attempt(group, SHARE_OF_LIMIT * limit)
        if not attempted.is_usable:
            if len(group) > 1:
                waiting += _split(group)
            else:
                unusable[group[0]] = attempted.timed_out
        if sum(unusable.values()) > MAX_HANGING or (waiting and time.monotonic() > deadline):
            raise TooSlow
    return unusable


def _split(files: Sequence[str]) -> list[Sequence[str]]:
    size = max(math.ceil(len(files) / GROUPS), 1)
    return [files[start : start + size] for start in range(0, len(files), size)]
