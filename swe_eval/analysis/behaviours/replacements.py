"""Replacements of one text by another, and whether a later one takes an earlier one back."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from swe_eval.analysis.actions import Action, edits_in_place
from swe_eval.analysis.shell import Command

_MAX_SED_LENGTH = 1000
_SUBSTITUTION = re.compile(r"[\d,]*s([/|#@])((?:\\.|(?!\1)[^\\])+)\1((?:\\.|(?!\1)[^\\])*)\1g?")
_Lines = frozenset[tuple[str, int]]  # each with how often it occurs


class Replacement(NamedTuple):
    path: str
    old: str
    new: str


def replacements_in(action: Action) -> Iterator[Replacement]:
    """Find what an editor, Codex's kind of patch or a plain `sed -i s/old/new/` replaced."""
    for edit, command in zip(action.edits, action.commands, strict=False):
        if edit.command == "str_replace":
            yield Replacement(command.resolve(edit.path), edit.old_str or "", edit.new_str or "")
    for command in () if action.edits else action.commands:
        if command.program in ("apply_patch", "applypatch"):
            yield from _chunks_of_patch(command)
        elif edits_in_place(command) and len(command.operands) == 2:
            script, path = command.operands
            if len(script) < _MAX_SED_LENGTH and (found := _SUBSTITUTION.fullmatch(script)):
                old, new = (text.replace("\\", "") for text in (found[2], found[3]))
                yield Replacement(command.resolve(path), old, new)


def _chunks_of_patch(command: Command) -> Iterator[Replacement]:
    text = "\n".join([command.input, *command.operands])
    for section in text.split("\n*** "):
        header, _, body = section.partition("\n")
        if not header.startswith("Update File: "):
            continue
        path = command.resolve(header.removeprefix("Update File: ").strip())
        for chunk in f"\n{body}".split("\n@@"):
            lines = chunk.split("\n")[1:]
            old = "\n".join(line[1:] for line in lines if not line.startswith("+"))
            new = "\n".join(line[1:] for line in lines if not line.startswith("-"))
            yield Replacement(path, old, new)


class StandingReplacements:
    """The replacements that have not been taken back, by the lines that each removed and added."""

    def __init__(self) -> None:
        self._contexts: dict[str, dict[tuple[_Lines, _Lines], set[str]]] = {}

    def add(self, replacement: Replacement) -> bool:
        """Note a replacement, and tell whether it is the inverse of one that stands."""
        old, new = _count_lines(replacement.old), _count_lines(replacement.new)
        removed, added = frozenset((old - new).items()), frozenset((new - old).items())
        if not (removed or added):
            return False
        context = set(old & new)
        standing = self._contexts.setdefault(replacement.path, {})
        earlier = standing.get((added, removed))
        # Lines that are deleted in one place and inserted in another have only been moved.
        if earlier is not None and ((removed and added) or earlier & context):
            del standing[added, removed]
            return True
        standing[removed, added] = context
        return False

    def forget(self, path: str) -> None:
        self._contexts.pop(path, None)


def _count_lines(text: str) -> Counter[str]:
    return Counter(line.rstrip() for line in text.splitlines() if line.strip())
