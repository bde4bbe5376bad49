"""Copying what changed in a sandbox's tree to the host, with no help from git in the sandbox."""

import os
import tarfile
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from swe_eval.files import MIB
from swe_eval.sandbox.sandbox import FileStamp, LeftOutReason, Sandbox, SandboxBroken
from swe_eval.sandbox.trees import CACHES, EXECUTABLE, PLAIN, SYMLINK, Entry, Trees

MAX_FILE_BYTES = 32 * MIB
MAX_TOTAL_BYTES = 64 * MIB


class Capture(NamedTuple):
    tree: str
    left_out: dict[str, LeftOutReason]


def capture(
    sandbox: Sandbox, trees: Trees, tree: str, before: Mapping[str, FileStamp], *, capped: bool
) -> Capture:
    """The sandbox's tree now, given that it was `tree` when the scan `before` was made."""
    sandbox.end_processes()
    now, known = sandbox.scan(), trees.entries(tree)
    touched = [p for p in now if now[p] != before.get(p) and (p in known or not _is_clutter(p))]
    new = [path for path in touched if path not in known]
    # What was there already and is not in the tree, some rule outside the tree ignores.
    ignored = {*trees.ignored(known.values(), new), *(path for path in new if path in before)}

    left_out: dict[str, LeftOutReason] = {}
    wanted, total = set(), 0
    # Edits come before new files and small before large, so that a fix is the last thing dropped.
    for path in sorted(touched, key=lambda path: (path not in known, now[path].size)):
        size = now[path].size
        if path in ignored:
            left_out[path] = "ignored"
        elif capped and (size > MAX_FILE_BYTES or total + size > MAX_TOTAL_BYTES):
            left_out[path] = "too_large"
        else:
            wanted.add(path)
            total += size

    copied = copy_out(sandbox, trees, {path: now[path].size for path in wanted})
    for path in wanted - {entry.path for entry in copied}:
        left_out[path] = "unreadable"
    deleted = [Entry(path) for path in known if path not in now]
    return Capture(trees.edited(tree, deleted + copied) if deleted or copied else tree, left_out)


def copy_out(sandbox: Sandbox, trees: Trees, sizes: Mapping[str, int]) -> list[Entry]:
    if not sizes:
        return []
    with TemporaryFile() as archive:
        sandbox.download(sizes, archive)
        return trees.store(_files(archive, sizes))


def _is_clutter(path: str) -> bool:
    *folders, name = path.split("/")
    return name == ".git" or any(fnmatchcase(f, c) for f in folders for c in (".git", *CACHES))


def _files(archive: IO[bytes], sizes: Mapping[str, int]) -> Iterator[tuple[str, str, bytes]]:
    """The sandbox made this archive, so it is only read, and only for what we asked of it."""
    try:
        with tarfile.open(fileobj=archive, mode="r:", ignore_zeros=True) as tar:
            for member in tar:
                path = member.name.removeprefix("./")
                if path not in sizes or member.size > sizes[path]:
                    continue
                if member.issym():
                    yield path, SYMLINK, os.fsencode(member.linkname)
                elif content := tar.extractfile(member):
                    yield (
                        path,
                        EXECUTABLE if member.mode & 0o100 else PLAIN,
                        content.read(sizes[path]),
                    )
    except (tarfile.TarError, KeyError):
        raise SandboxBroken("The sandbox's tar no longer writes an archive.") from None
