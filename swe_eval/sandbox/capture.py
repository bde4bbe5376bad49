"""Copying what changed in a sandbox's tree to the host, with no help from git in the sandbox."""

import os
import posixpath
import shlex
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from git import GitCommandError

from swe_eval.files import MIB
from swe_eval.sandbox.attributes import as_committed, is_attributes_file
from swe_eval.sandbox.owner import temporary_folder
from swe_eval.sandbox.sandbox import FileStamp, LeftOutReason, Sandbox, SandboxBroken
from swe_eval.sandbox.trees import CACHES, EXECUTABLE, PLAIN, SYMLINK, Entry, Trees, run_git
from swe_eval.tasks.paths import storable

MAX_FILE_BYTES = 32 * MIB
MAX_TOTAL_BYTES = 64 * MIB
MAX_IGNORED_BYTES = 16 * MIB  # less, since they are mostly build output, and kept for every attempt


class Capture(NamedTuple):
    tree: str
    left_out: dict[str, LeftOutReason]
    ignored: list[Entry]  # of the new files that were left out as ignored, those that were copied


def capture(
    sandbox: Sandbox, trees: Trees, tree: str, before: Mapping[str, FileStamp], *, capped: bool
) -> Capture:
    """Give the sandbox's tree now, given that it was `tree` when the scan `before` was made."""
    copier = _Copier(sandbox, trees, tree, before, MAX_TOTAL_BYTES if capped else None)
    copier.take_changes(always=())
    return Capture(copier.tree, copier.left_out, [])


def capture_work(
    sandbox: Sandbox,
    trees: Trees,
    tree: str,
    before: Mapping[str, FileStamp],
    gold_files: Collection[str],
) -> Capture:
    """Capture an agent's work, in which a file that .gitignore covered may be part of the fix.

    Such a file is taken if it is one of the `gold_files`, if the agent staged it, or if the agent
    lifted the rule. The other new ones are copied too, but stay out of the tree.
    """
    copier = _Copier(sandbox, trees, tree, before, MAX_TOTAL_BYTES)
    copier.take_changes(always=gold_files)
    # What setup made is no new file, and may be the test runner itself, as in node_modules.
    ignored = {p for p, why in copier.left_out.items() if why == "ignored" and p not in before}
    if not ignored:
        return Capture(copier.tree, copier.left_out, [])
    meant = ignored & _staged(sandbox, trees, ignored)
    if any(posixpath.basename(path) == ".gitignore" for path in trees.statuses(tree, copier.tree)):
        meant |= ignored - trees.ignored(trees.entries(copier.tree).values(), sorted(ignored))
    copier.take(meant)
    return Capture(copier.tree, copier.left_out, copier.copy_aside(ignored - meant))


class _Copier:
    """Copies a sandbox's files into a tree while there is room, and notes those left out."""

    def __init__(
        self,
        sandbox: Sandbox,
        trees: Trees,
        tree: str,
        before: Mapping[str, FileStamp],
        room: int | None,
    ) -> None:
        sandbox.end_processes()
        self._sandbox, self._trees, self._room = sandbox, trees, room
        self._before, self._now = before, sandbox.scan()
        self._start, self._known = tree, trees.entries(tree)
        self._converts = bool(trees.origin and trees.origin.converts_files)
        self.tree = tree
        self.left_out: dict[str, LeftOutReason] = {}

    def take_changes(self, always: Collection[str]) -> None:
        """Take all but caches and ignored new files. No rule keeps out a path in `always`."""
        now, before, known = self._now, self._before, self._known
        touched = [path for path in now if now[path] != before.get(path)]
        certain = {path for path in touched if path in known or storable(path) in always}
        new = [path for path in touched if path not in certain and not _is_clutter(path)]
        # What was there already and is not in the tree, some rule outside the tree ignores.
        ignored = {*self._trees.ignored(known.values(), new), *(p for p in new if p in before)}
        self.left_out |= dict.fromkeys(self._in_order(ignored), "ignored")
        self.take({*certain, *new} - ignored, [Entry(path) for path in known if path not in now])

    def take(self, paths: Iterable[str], deleted: Iterable[Entry] = ()) -> None:
        sizes = {}
        for path in self._in_order(paths):
            size = self._now[path].size
            if self._room is not None:
                if size > min(MAX_FILE_BYTES, self._room):
                    self.left_out[path] = "too_large"
                    continue
                self._room -= size
            sizes[path] = size
            self.left_out[path] = "unreadable"  # until it has arrived
        copied = copy_out(self._sandbox, self._trees, sizes)
        for entry in copied:
            self.left_out.pop(entry.path, None)
        self.tree = self._with([*deleted, *copied])

    def copy_aside(self, paths: Iterable[str]) -> list[Entry]:
        """Copy as many of these files as fit, and leave the tree as it is."""
        sizes, room = {}, MAX_IGNORED_BYTES
        for path in self._in_order(paths):
            if (room := room - self._now[path].size) >= 0:
                sizes[path] = self._now[path].size
        copied = copy_out(self._sandbox, self._trees, sizes)
        return self._trees.changes(self.tree, self._with(copied))

    def _in_order(self, paths: Iterable[str]) -> list[str]:
        """Put edits before new files and small before large, so that a fix is dropped last."""
        return sorted(paths, key=lambda p: (p not in self._known, self._now[p].size, p))

    def _with(self, entries: list[Entry]) -> str:
        """Give the tree with `entries` in it, in the form in which git would store them."""
        if not entries:
            return self.tree
        trees, tree = self._trees, self._trees.edited(self.tree, entries)
        if trees.origin and any(is_attributes_file(entry.path) for entry in entries):
            self._converts = True
        if self._converts:
            # Read back from the tree, since git has by now dropped any path that is not safe.
            changed = trees.changes(self.tree, tree)
            tree = trees.edited(tree, as_committed(trees, self._start, tree, changed))
        return tree


def _staged(sandbox: Sandbox, trees: Trees, paths: Iterable[str]) -> set[str]:
    """List what is staged or committed in the sandbox's repositories that hold `paths`."""
    submodules = trees.origin.submodules if trees.origin else {}
    staged: set[str] = set()
    for prefix in trees.by_repository(paths):
        file = shlex.quote(f"{sandbox.root}/{submodules.get(prefix[:-1], '.git')}/index")
        index = sandbox.chore(f"[ -f {file} ] && head -c {MAX_FILE_BYTES} {file}; true")
        staged.update(prefix + path for path in _paths_in_index(trees, index))
    return staged


def _paths_in_index(trees: Trees, index: bytes) -> list[str]:
    """Read an index that the agent may have written. One that git cannot read lists nothing."""
    version, count = int.from_bytes(index[4:8]), int.from_bytes(index[8:12])
    # In version 4 each path builds on the one before, so a small file could fill our memory.
    if not index or (version == 4 and count * len(index) > 1024 * MIB):
        return []
    with temporary_folder() as folder:
        (folder / "index").write_bytes(index)
        try:
            listing = run_git(trees.git_dir, "ls-files", "-z", GIT_INDEX_FILE=str(folder / "index"))
        except GitCommandError:
            return []
    return os.fsdecode(listing).split("\0")[:-1]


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
