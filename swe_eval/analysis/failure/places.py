"""Where in a file a patch changes it, and what it defines there."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swe_eval.tasks.diffs import FileDiff

_NAME = r"(?:async |export |default )*(?:def|class|func(?: \([^()]*\))?|function\*?) +(\w+)"
_DEFINITION = re.compile(rf"\s*{_NAME}")
_NEAR_LINES = 20


class Place(NamedTuple):
    line: int  # before the change
    scope: str | None  # a hunk's heading may name a function that has already ended

    def __str__(self) -> str:
        return f"line {self.line}" + (f" (near {self.scope})" if self.scope else "")


def defined_in(lines: Iterable[str]) -> dict[str, str]:
    """The first line of each function or class, by its name."""
    return {found[1]: line.strip() for line in lines if (found := _DEFINITION.match(line))}


def places_of(diff: FileDiff) -> list[Place]:
    """Where each run of changed lines begins, the longest first."""
    runs = sorted(_runs(diff), key=lambda run: -run[0])
    return [place for _, place in runs]


def is_near(one: Place, others: Iterable[Place]) -> bool:
    return any(abs(one.line - other.line) <= _NEAR_LINES for other in others)


def _runs(diff: FileDiff) -> Iterator[tuple[int, Place]]:
    for hunk in diff.hunks:
        line, above, signs = hunk.start, [hunk.heading], "".join(s for s, _ in hunk.lines) + " "
        for number, (sign, text) in enumerate(hunk.lines):
            if sign != " " and signs[number - 1] == " ":
                length = signs.index(" ", number) - number
                first = next((t for _, t in hunk.lines[number:][:length] if t.strip()), text)
                yield length, Place(line, _scope(above, first))
            if sign != "+":
                line += 1
                above.append(text)


def _scope(above: list[str], changed: str) -> str | None:
    depth = len(changed) - len(changed.lstrip())
    for line in reversed(above):
        if line.strip(" \t)]:") and (indent := len(line) - len(line.lstrip())) < depth:
            if found := _DEFINITION.match(line):
                return found[1]
            depth = indent
    return None
