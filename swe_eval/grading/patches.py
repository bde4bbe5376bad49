"""Taking a patch out of one sandbox, and putting a tree into another."""

import os
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath

from swe_eval.sandbox.capture import capture
from swe_eval.sandbox.sandbox import FileStamp, LeftOutReason, Sandbox
from swe_eval.sandbox.trees import ABSENT, SYMLINK, PatchError, Trees
from swe_eval.tasks.paths import storable


def take_patch(
    sandbox: Sandbox, trees: Trees, snapshot: str, start: str, before: Mapping[str, FileStamp]
) -> tuple[bytes, dict[str, LeftOutReason]]:
    """What changed since the scan `before` of the tree `start`, and the files left out."""
    tree, left_out = capture(sandbox, trees, start, before, capped=True)
    if start != snapshot:  # tests that we showed are not the agent's work
        tree = trees.edited(snapshot, trees.changes(start, tree))
    patch = trees.diff(snapshot, tree)
    return patch, {storable(path): reason for path, reason in left_out.items()}


def apply_submission(trees: Trees, snapshot: str, patch: bytes) -> str:
    """Give the tree that an agent's patch makes of the snapshot. Raises PatchError."""
    submitted = trees.patched(snapshot, patch)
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
    sandbox.upload(trees.archive([e for e in entries if e.mode != ABSENT]), sandbox.root)
