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
    flaky: set[str] = field(default_factory=set)  # test functions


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

    `attempt` runs some files for at most some seconds. Gives none if the run ends at once whichever
    files it has. Raises TooSlow.
    """
    deadline = time.monotonic() + SEARCH_LIMITS * limit
    unusable: dict[str, bool] = {}
    groups = _split(files)
    while groups:
        failed: list[tuple[Sequence[str], bool]] = []
        for group in groups:
            attempted = attempt(group, SHARE_OF_LIMIT * limit)
            if not attempted.is_usable:
                failed.append((group, attempted.timed_out))
            hanging = sum(unusable.values()) + sum(hangs for _, hangs in failed)
            if hanging > MAX_HANGING or time.monotonic() > deadline:
                raise TooSlow
        if len(files) > GROUPS and sum(len(group) for group, _ in failed) == len(files):
            break
        unusable |= {group[0]: hangs for group, hangs in failed if len(group) == 1}
        groups = [part for group, _ in failed if len(group) > 1 for part in _split(group)]
    return unusable


def _split(files: Sequence[str]) -> list[Sequence[str]]:
    size = max(math.ceil(len(files) / GROUPS), 1)
    return [files[start : start + size] for start in range(0, len(files), size)]
