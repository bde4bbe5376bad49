"""Taking a patch out of one sandbox, and putting a tree into another."""

import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath

from swe_eval.sandbox.capture import LeftOutReason, capture
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import FileStamp, Sandbox
from swe_eval.sandbox.trees import ABSENT, Trees
from swe_eval.tasks.paths import storable


def take_patch(
    environment: Environment, sandbox: Sandbox, before: Mapping[str, FileStamp]
) -> tuple[bytes, dict[str, LeftOutReason]]:
    """What changed since the scan `before`, and the files that the patch leaves out."""
    with environment.trees() as trees:
        tree, left_out = capture(sandbox, trees, environment.snapshot, before, capped=True)
        patch = trees.diff(environment.snapshot, tree)
    return patch, {storable(path): reason for path, reason in left_out.items()}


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
