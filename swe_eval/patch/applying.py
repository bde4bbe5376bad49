"""Applying a patch that someone made at the bug commit to the tree that setup left."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher

from git import GitCommandError

from swe_eval.patch.attributes import as_checked_out, as_committed
from swe_eval.patch.diff import changes_in, parse_diff, pin_moves
from swe_eval.patch.git_objects import (
    EMPTY_TREE,
    EXECUTABLE,
    PLAIN,
    BugCommit,
    Entry,
    GitObjectStore,
    PatchError,
    removals_first,
    run_git,
)
from swe_eval.patch.paths import storable
from swe_eval.util.ownership import temporary_folder

_Edit = tuple[int, int, tuple[bytes, ...]]  # a range of lines, and what takes its place


class SetupConflict(PatchError):
    """The patch fits the bug commit, and setup changed the same lines."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"setup changed {storable(path)} where this patch does. Have setup leave those lines "
            "alone, or make its change in a commit and use that as base_commit"
        )


def apply_patch(trees: GitObjectStore, tree: str, patch: bytes, *, after: bytes = b"") -> str:
    """Give `tree` with a patch of that tree, or of the bug commit, applied. Raises PatchError.

    `after` is an earlier patch that `tree` has already, and that this one was made on top of.
    """
    origin = trees.origin
    if not origin:
        return trees.apply(tree, patch)
    if not origin.changed_by_setup:
        return _apply_exactly(trees, origin, tree, patch)

    def apply_directly() -> str:
        return _apply_exactly(trees, origin, tree, patch)

    def apply_by_merging() -> str:
        base = _apply_exactly(trees, origin, origin.tree, after)
        return _merge(trees, base, tree, _apply_exactly(trees, origin, base, patch))

    # Applied directly, a hunk whose place setup changed could land on similar lines elsewhere.
    is_of_commit = pin_moves(patch) or _is_from_before_setup(origin, patch)
    errors = []
    ways = [apply_directly, apply_by_merging]
    if is_of_commit:
        ways.reverse()
    for way in ways:
        try:
            return way()
        except SetupConflict:
            raise
        except PatchError as error:
            errors.append(error)
    raise errors[0]


def _is_from_before_setup(origin: BugCommit, patch: bytes) -> bool:
    """Tell whether an `index` line names a file's content as it was until setup changed it."""
    return any(
        origin.replaced_blobs.get(path, "").startswith(part.old_blob)
        for part in parse_diff(patch)
        if part.old_blob
        for path in part.changes
    )


def _apply_exactly(trees: GitObjectStore, origin: BugCommit, tree: str, patch: bytes) -> str:
    """Apply a patch with no fuzz, and move the submodules whose commits it changes."""
    for move in pin_moves(patch):
        if move.commit in origin.later_pins:
            tree = trees.with_folder(tree, move.path, origin.later_pins[move.commit])
        elif move.path not in origin.submodules:
            continue  # the tree has no files of it, so git can apply this
        elif not move.commit:
            tree = trees.with_folder(tree, move.path, EMPTY_TREE)
        patch = patch.replace(move.section, b"")
    try:
        return trees.apply(tree, patch)
    except PatchError:
        if origin.converts_files:
            with suppress(PatchError):
                return _apply_to_checkout(trees, tree, patch)
        raise


def _apply_to_checkout(trees: GitObjectStore, tree: str, patch: bytes) -> str:
    """Apply a patch of the files as they are on disk, such as one from `diff -ru`."""
    named = changes_in(patch)
    files = [entry for path, entry in trees.entries(tree).items() if storable(path) in named]
    patched = trees.apply(trees.edit(tree, as_checked_out(trees, tree, files)), patch)
    return trees.edit(patched, as_committed(trees, tree, patched, trees.changes(tree, patched)))


def _merge(trees: GitObjectStore, base: str, set_up: str, patched: str) -> str:
    """Give the tree with both what setup and what the patch made of `base`."""
    original = trees.entries(base)
    present = trees.entries(set_up)
    merged = []
    for new in trees.changes(base, patched):
        old, ours = (side.get(new.path, Entry(new.path)) for side in (original, present))
        merged.append(new if ours in (old, new) else _merge_file(trees, old, ours, new))
    return trees.edit(set_up, removals_first(merged))


def _merge_file(trees: GitObjectStore, old: Entry, ours: Entry, new: Entry) -> Entry:
    """Merge setup's version of a file, `ours`, with the patch's. Raises SetupConflict."""
    if not {old.mode, ours.mode, new.mode} <= {PLAIN, EXECUTABLE}:
        raise SetupConflict(new.path)
    mode = ours.mode if new.mode == old.mode else new.mode
    if ours.blob in (old.blob, new.blob):
        return Entry(new.path, mode, new.blob)
    if new.blob == old.blob:
        return Entry(new.path, mode, ours.blob)
    versions = dict(zip(("ours", "old", "new"), trees.contents([ours, old, new]), strict=True))
    with temporary_folder() as folder:
        for name, content in versions.items():
            (folder / name).write_bytes(content)
        try:
            files = (str(folder / name) for name in versions)
            merged: bytes | None = run_git(trees.git_dir, "merge-file", "--stdout", *files)
        except GitCommandError:
            merged = _merge_neighbours(**versions)
    if merged is None:
        raise SetupConflict(new.path)
    return trees.store([(new.path, mode, merged)])[0]


def _merge_neighbours(ours: bytes, old: bytes, new: bytes) -> bytes | None:
    """Merge changes to lines that only touch, which git refuses. None if they do overlap."""
    if b"\0" in ours + old + new:
        return None
    lines = old.splitlines(keepends=True)
    if set(lines).isdisjoint(ours.splitlines(keepends=True)):  # setup wrote the file anew
        return None
    merged: list[bytes] = []
    last_start, last_end = -1, 0
    for start, end, replacement in sorted({*_find_edits(lines, ours), *_find_edits(lines, new)}):
        if start < last_end or (start, end) == (last_start, last_end):
            return None
        merged += [*lines[last_end:start], *replacement]
        last_start, last_end = start, end
    merged += lines[last_end:]
    has_joined_lines = any(not line.endswith((b"\n", b"\r")) for line in merged[:-1])
    return None if has_joined_lines else b"".join(merged)


def _find_edits(lines: list[bytes], changed: bytes) -> Iterator[_Edit]:
    """Yield the edits that turn `lines` into `changed`."""
    new = changed.splitlines(keepends=True)
    for kind, start, end, first, last in SequenceMatcher(None, lines, new).get_opcodes():
        if kind != "equal":
            yield start, end, tuple(new[first:last])
