"""The difference between two trees as runs of changed lines, which can be applied one by one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import groupby
from typing import NamedTuple

from swe_eval.patch.diff import Hunk, read_diff
from swe_eval.patch.git_objects import (
    ABSENT,
    EXECUTABLE,
    PLAIN,
    Entry,
    GitObjectStore,
    removals_first,
)
from swe_eval.patch.paths import storable


class LineEdit(NamedTuple):
    """A run of changed lines, with no context. Lines are counted from 0, and keep their ends."""

    start: int  # in the old file
    removed: tuple[bytes, ...]
    added: tuple[bytes, ...]
    new_start: int

    @property
    def end(self) -> int:
        return self.start + len(self.removed)

    @property
    def new_rows(self) -> range:
        return range(self.new_start, self.new_start + len(self.added))


@dataclass(frozen=True)
class FileEdits:
    """How one file differs between two trees. A file that is absent has no content."""

    before: Entry
    after: Entry
    old: bytes
    new: bytes
    edits: list[LineEdit]  # none for a link, a binary or empty file, or a change of mode alone

    @property
    def path(self) -> str:
        return self.after.path


def split_lines(content: bytes) -> list[bytes]:
    """Split a file as git and tree-sitter do, at LF alone."""
    return BytesIO(content).readlines()


def show_lines(lines: Iterable[bytes]) -> list[str]:
    """Give lines as text, without their ends."""
    return [line.decode(errors="replace").rstrip("\r\n") for line in lines]


def edits_between(trees: GitObjectStore, old: str, new: str) -> dict[str, FileEdits]:
    """Give the edits of each file that differs between two trees, by its path."""
    known = trees.entries(old)
    pairs = [(known.get(each.path, Entry(each.path)), each) for each in trees.changes(old, new)]
    present = [entry for pair in pairs for entry in pair if entry.mode != ABSENT]
    contents = dict(zip(present, trees.contents(present), strict=True))
    diffs = read_diff(trees.diff(old, new))
    files = {}
    for before, after in pairs:
        was, now = contents.get(before, b""), contents.get(after, b"")
        diff = diffs.get(storable(after.path))
        edits = []
        if diff and {before.mode, after.mode} <= {ABSENT, PLAIN, EXECUTABLE}:
            edits = list(_read_edits(diff.hunks, split_lines(was), split_lines(now)))
        files[after.path] = FileEdits(before, after, was, now, edits)
    return files


def _read_edits(hunks: Sequence[Hunk], old: list[bytes], new: list[bytes]) -> Iterator[LineEdit]:
    """Cut git's hunks at their context. The lines come from the files, to keep their bytes."""
    growth = 0
    for hunk in hunks:
        row = max(hunk.start - 1, 0)
        for is_context, lines in groupby(hunk.lines, key=lambda line: line[0] == " "):
            signs = [sign for sign, _ in lines]
            if is_context:
                row += len(signs)
                continue
            removed, added, new_row = signs.count("-"), signs.count("+"), row + growth
            yield LineEdit(
                row, tuple(old[row : row + removed]), tuple(new[new_row : new_row + added]), new_row
            )
            row += removed
            growth += added - removed


def apply_edits(old: bytes, edits: Iterable[LineEdit]) -> bytes:
    """Make edits of `old` that do not overlap."""
    lines = split_lines(old)
    result: list[bytes] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        result += [*lines[done : edit.start], *edit.added]
        done = edit.end
    result += lines[done:]
    # What was a file's last line may have no end, and now be followed by another's edit.
    ended = (line if line.endswith(b"\n") else line + b"\n" for line in result[:-1])
    return b"".join([*ended, *result[-1:]])


def with_contents(trees: GitObjectStore, tree: str, files: dict[str, bytes | None]) -> str:
    """Give `tree` with these contents at these paths. None removes a file."""
    known = trees.entries(tree)
    written = [
        (path, known[path].mode if path in known else PLAIN, content)
        for path, content in files.items()
        if content is not None
    ]
    removed = [Entry(path) for path, content in files.items() if content is None]
    return trees.edit(tree, removals_first([*removed, *trees.store(written)]))
