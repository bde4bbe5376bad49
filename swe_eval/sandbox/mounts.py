"""Telling from a sandbox's mounts whether moving a folder of its image copies the files in it.

An overlay does that unless it redirects folders. Elsewhere a move leaves no mark on the files.
"""

import os
import shlex
from pathlib import PurePosixPath

_KERNELS_DEFAULT = "/sys/module/overlay/parameters/redirect_dir"


def mounts_script(root: str) -> str:
    """Write a script that prints the tree's real path, the kernel's default, and the mounts."""
    return (
        f"cd {shlex.quote(root)} && pwd -P || exit 0; "
        f'read -r default <{_KERNELS_DEFAULT}; echo "$default"; cat /proc/self/mounts; true'
    )


def moves_are_copies(output: bytes) -> bool:
    """Read what `mounts_script` printed. Gives False if that does not tell."""
    try:
        root, default, *lines = os.fsdecode(output).splitlines()
        mounts = {place: (kind, options) for _, place, kind, options, *_ in map(str.split, lines)}
        kind, listed = mounts.pop("/")
    except (ValueError, KeyError):
        return False
    if any(overlap(root, place) for place in mounts):
        return False
    if kind != "overlay":
        return kind == "fuse.fuse-overlayfs"
    options = listed.split(",")
    if given := [option for option in options if option.startswith("redirect_dir=")]:
        return given != ["redirect_dir=on"]
    return default == "N" or "userxattr" in options


def overlap(one: str, other: str) -> bool:
    """Say whether either of two folders is or holds the other."""
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)
