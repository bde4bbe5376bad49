"""Taking a patch out of one sandbox, and putting a tree into another."""

import os
import shlex
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from swe_eval.errors import InputError
from swe_eval.sandbox.applying import SetupConflict, apply_patch
from swe_eval.sandbox.attributes import as_checked_out, is_attributes_file
from swe_eval.sandbox.capture import capture_work
from swe_eval.sandbox.sandbox import FileStamp, LeftOutReason, Sandbox
from swe_eval.sandbox.trees import ABSENT, SYMLINK, Entry, PatchError, Trees
from swe_eval.tasks.diffs import changes_in, sections, split_stubs
from swe_eval.tasks.paths import storable


class TakenPatch(NamedTuple):
    """An agent's work."""

    patch: bytes
    left_out: dict[str, LeftOutReason]
    left_out_patch: bytes  # adds the ignored files. It can be appended to `patch`

    def matches(self, stored: bytes, left_out: Collection[str]) -> bool:
        """Whether this is the same work as an attempt's patch, which left out `left_out`.

        Grading may have added the ignored files to that patch, and release 0.1 took none of them.
        """
        ours = {part for part in sections(self.patch) if not changes_in(part).keys() & left_out}
        return ours <= set(sections(stored)) <= set(sections(self.patch + self.left_out_patch))


def take_patch(
    sandbox: Sandbox,
    trees: Trees,
    snapshot: str,
    start: str,
    before: Mapping[str, FileStamp],
    gold_patch: bytes = b"",
) -> TakenPatch:
    """Take what changed since the scan `before` of the tree `start`."""
    gold_files = {path for path, change in changes_in(gold_patch).items() if change == "added"}
    tree, left_out, ignored = capture_work(sandbox, trees, start, before, gold_files)
    if start != snapshot:  # tests that we showed are not the agent's work
        tree = trees.edited(snapshot, trees.changes(start, tree))
    return TakenPatch(
        trees.diff(snapshot, tree),
        {storable(path): reason for path, reason in left_out.items()},
        trees.diff(tree, trees.edited(tree, ignored)) if ignored else b"",
    )


def apply_submission(trees: Trees, snapshot: str, patch: bytes) -> str:
    """Give the tree that a patch makes of the snapshot, less its binary stubs. Raises PatchError.

    The patch may be of the snapshot, as our agents' are, or of the bug commit. If it conflicts
    with what setup changed, that is the task's fault and not the patch's, and raises InputError.
    """
    stubs, tree = split_stubs(patch), snapshot
    if stubs.deleted:
        gone = [Entry(path) for path in trees.entries(tree) if storable(path) in stubs.deleted]
        tree = trees.edited(tree, gone)
    try:
        submitted = apply_patch(trees, tree, stubs.rest)
    except SetupConflict as error:
        raise InputError(f"The patch cannot be graded, since {error}.") from None
    _require_installable(trees, snapshot, submitted)
    return submitted


def _require_installable(trees: Trees, present: str, wanted: str) -> None:
    """git accepts names and links that no file system does. That is the patch's fault, not ours."""
    for entry in trees.changes(present, wanted):
        name = os.fsencode(entry.path)
        target = trees.contents([entry])[0] if entry.mode == SYMLINK else name
        longest = max(map(len, name.split(b"/")))
        if longest > 255 or max(len(name), len(target)) > 4000 or not target or b"\0" in target:
            raise PatchError(f"no file system can hold {entry.path[:100]}")


def install(sandbox: Sandbox, trees: Trees, present: str, wanted: str) -> None:
    """Turn the sandbox's tree from `present` into `wanted`. The image needs no git for it."""
    entries = trees.changes(present, wanted)
    if not entries:
        return
    # Everything is removed first, so that nothing is written through an old link.
    paths = shlex.join(f"./{entry.path}" for entry in entries)
    emptied = {PurePosixPath(entry.path).parent for entry in entries if entry.mode == ABSENT}
    folders = shlex.join(str(folder) for folder in emptied)
    sandbox.chore(
        f"cd {shlex.quote(sandbox.root)} || exit; paths=({paths}); "
        'for ((i = 0; i < ${#paths[@]}; i += 100)); do rm -rf "${paths[@]:i:100}"; done; '
        # Python would take a folder that is left empty for a package.
        f'for folder in {folders}; do rmdir -p -- "$folder"; done; true'
    )
    files = [entry for entry in _as_written(trees, wanted, entries) if entry.mode != ABSENT]
    sandbox.upload(trees.archive(files), sandbox.root)


def _as_written(trees: Trees, tree: str, entries: list[Entry]) -> list[Entry]:
    """Give the changed `entries` of `tree` as `git checkout` would write them."""
    changes_rules = any(is_attributes_file(entry.path) for entry in entries)
    if not (trees.origin and (trees.origin.converts_files or changes_rules)):
        return entries
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(trees.written_as_in.get(entry.path, tree), []).append(entry)
    return [e for rules, group in groups.items() for e in as_checked_out(trees, rules, group)]
