"""Narrowing a failure to the hunks of the gold patch that an attempt's patch lacks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from tree_sitter import Node

from swe_eval.analysis.proof import MissingHunk
from swe_eval.patch.edits import (
    FileEdits,
    LineEdit,
    apply_edits,
    edits_between,
    show_lines,
)
from swe_eval.patch.git_objects import ABSENT, GitObjectStore, removals_first
from swe_eval.patch.paths import is_source, storable
from swe_eval.tasks.gold import GoldTree
from swe_eval.util.grammars import has_grammar, parse_source

MAX_RUNS = 16  # of the tests, for one attempt
MAX_STORED_LINES, MAX_STORED_LENGTH = 40, 300  # of each side of a hunk, and of each line
_FEW = 4  # hunks, which are left out one by one from the start

_FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration"),
    *("method_definition", "method_declaration"),
    "variable_declarator",  # only if its value is a function
}
_DEFINITIONS = {*_FUNCTIONS, "class_definition", "class_declaration", "type_spec"}


class _GoldHunk(NamedTuple):
    path: str
    edit: LineEdit | None  # None: the whole file, which cannot be taken line by line


class Narrowed(NamedTuple):
    hunks: list[MissingHunk]  # none, if all of them together do not make the tests pass
    needs_each: bool


def find_missing_hunks(
    trees: GitObjectStore,
    start: str,
    reference: GoldTree,
    submitted: str,
    passes: Callable[[str], bool],
) -> Narrowed:
    """Find gold hunks that make the tree `submitted` pass, and of which none can be left out.

    `passes` runs the tests on a tree. A hunk replaces the agent's changes to the same lines, or,
    if no pass can be had that way, all of its changes to the same function.
    """
    fix = edits_between(trees, start, reference.fixed)
    fix = {path: file for path, file in fix.items() if path not in reference.hidden}
    own = edits_between(trees, start, submitted)
    tested = {submitted: False}

    def test(merger: _Merger, hunks: Sequence[_GoldHunk]) -> bool | None:
        """Give None once the test runs are used up."""
        tree = merger.put_in(trees, submitted, hunks)
        if tree not in tested and len(tested) <= MAX_RUNS:
            tested[tree] = passes(tree)
        return tested.get(tree)

    for by_function in (False, True):
        merger = _Merger(fix, own, by_function)
        lacking = list(merger.find_lacking())
        if test(merger, lacking):
            sources = [hunk for hunk in lacking if is_source(hunk.path)]
            kept = sources if test(merger, sources) else lacking
            kept, needs_each = shrink(kept, lambda some: test(merger, some))  # noqa: B023
            return Narrowed(list(map(merger.describe, kept)), needs_each)
    return Narrowed([], needs_each=True)


def shrink(
    hunks: list[_GoldHunk], passes: Callable[[Sequence[_GoldHunk]], bool | None]
) -> tuple[list[_GoldHunk], bool]:
    """Leave out ever smaller groups of hunks while the rest pass. Also say if none more can go.

    The last go first, since an import is needed for as long as the code below it is there.
    """
    kept = hunks
    size = 1 if len(kept) <= _FEW else (len(kept) + 1) // 2
    while True:
        before = len(kept)
        for first in reversed(range(0, len(kept), size)):
            rest = kept[:first] + kept[first + size :]
            if (result := bool(rest) and passes(rest)) is None:
                return kept, False
            if result:
                kept = rest
        if size == 1 and len(kept) == before:
            return kept, True
        size = (min(size, len(kept)) + 1) // 2


class _Merger:
    """Puts hunks of the gold patch into an agent's tree. Both are edits of the same old files."""

    def __init__(
        self, fix: dict[str, FileEdits], own: dict[str, FileEdits], by_function: bool
    ) -> None:
        self._fix, self._own, self._by_function = fix, own, by_function
        self._parse = cache(parse_source)

    def find_lacking(self) -> Iterator[_GoldHunk]:
        for path, gold in self._fix.items():
            own = self._own.get(path)
            if own and own.after == gold.after:
                continue
            sides = [gold, own] if own else [gold]
            if all(side.edits and side.after.mode != ABSENT for side in sides):
                made = set(map(_identity, own.edits if own else ()))
                yield from (_GoldHunk(path, e) for e in gold.edits if _identity(e) not in made)
            else:
                yield _GoldHunk(path, None)

    def put_in(self, trees: GitObjectStore, tree: str, hunks: Collection[_GoldHunk]) -> str:
        entries, files = [], []
        for path in dict.fromkeys(hunk.path for hunk in hunks):
            gold, own = self._fix[path], self._own.get(path)
            chosen = [hunk.edit for hunk in hunks if hunk.path == path and hunk.edit]
            if chosen:
                replaced = {each for edit in chosen for each in self._replaced_by(path, edit)}
                kept = [edit for edit in (own.edits if own else ()) if edit not in replaced]
                files.append((path, gold.after.mode, apply_edits(gold.old, [*kept, *chosen])))
            else:
                entries.append(gold.after)
        return trees.edit(tree, removals_first([*entries, *trees.store(files)])) if hunks else tree

    def _replaced_by(self, path: str, edit: LineEdit) -> list[LineEdit]:
        """List the agent's edits that have to make way for one of the gold patch."""
        gold, own = self._fix[path], self._own.get(path)
        start, end = edit.start, edit.end
        if self._by_function:
            around = self._definitions_at(path, gold.old, start if edit.removed else start - 1)
            if function := next((node for node in around if node.type in _FUNCTIONS), None):
                start = min(start, function.start_point[0])
                end = max(end, function.end_point[0] + 1)
        shared = set(map(_identity, gold.edits))
        others = (each for each in (own.edits if own else ()) if _identity(each) not in shared)
        return [each for each in others if _overlaps(each, start, end)]

    def _definitions_at(self, path: str, content: bytes, row: int) -> list[Node]:
        """List the functions and classes around a row, the outermost first."""
        found = []
        node = self._parse(path, content) if has_grammar(path) else None
        while node:
            value = node.child_by_field_name("value")
            if node.type in _DEFINITIONS and (not value or "function" in value.type):
                found.append(node)
            spanning = (n for n in node.named_children if n.start_point[0] <= row <= n.end_point[0])
            node = next(spanning, None)
        return found

    def describe(self, hunk: _GoldHunk) -> MissingHunk:
        path, edit = hunk
        gold = self._fix[path]
        replaces_own = bool(self._replaced_by(path, edit)) if edit else path in self._own
        if not (edit := edit or next(iter(gold.edits), None)):
            return MissingHunk(path=storable(path), line=1, replaces_own=replaces_own)
        lines = edit.added or edit.removed
        blank = next((number for number, line in enumerate(lines) if line.strip()), 0)
        content, row = (gold.new, edit.new_start) if edit.added else (gold.old, edit.start)
        around = self._definitions_at(path, content, row + blank)
        names = (name.text or b"" for node in around if (name := node.child_by_field_name("name")))
        return MissingHunk(
            path=storable(path),
            line=edit.new_start + 1,
            function=b".".join(names).decode(errors="replace") or None,
            added=_shorten(edit.added),
            removed=_shorten(edit.removed),
            replaces_own=replaces_own,
        )


def _identity(edit: LineEdit) -> LineEdit:
    """Give an edit without its place in the new file, which the edits above it decide."""
    return edit._replace(new_start=0)


def _overlaps(edit: LineEdit, start: int, end: int) -> bool:
    """Tell whether an edit is in a range of old lines. An insertion is, also at either edge."""
    if start == end or not edit.removed:
        return edit.start <= end and start <= edit.end
    return edit.start < end and start < edit.end


def _shorten(lines: Sequence[bytes]) -> list[str]:
    return [line[:MAX_STORED_LENGTH] for line in show_lines(lines[:MAX_STORED_LINES])]
