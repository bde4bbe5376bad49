"""Taking a patch out of one sandbox with no help from its git, and putting a tree into another."""

import os
import posixpath
import re
import shlex
import stat
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import translate
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from git import GitCommandError

from swe_eval.errors import InputError
from swe_eval.patch.applying import SetupConflict, apply_patch
from swe_eval.patch.attributes import as_checked_out, as_committed, is_attributes_file
from swe_eval.patch.diff import changes_in, sections, split_stubs
from swe_eval.patch.git_objects import (
    ABSENT,
    CACHES,
    EXECUTABLE,
    PLAIN,
    SYMLINK,
    Entry,
    GitObjectStore,
    PatchError,
    run_git,
)
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox, LeftOutReason, SandboxBroken
from swe_eval.sandbox.changes import Changes, TreeWatch, compare
from swe_eval.sandbox.scan import FileStamp, in_batches
from swe_eval.util.files import MIB
from swe_eval.util.ownership import temporary_folder

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 4000  # under the kernel's 4,096, to leave room for the tree's own path
MAX_FILE_BYTES = 32 * MIB
MAX_TOTAL_BYTES = 64 * MIB
_CARGO_TAG = "/target/CACHEDIR.TAG"  # by which cargo marks the folder that it builds in
MAX_IGNORED_BYTES = 16 * MIB  # less, since they are mostly build output, and kept for every attempt
_CLUTTER_FOLDER = re.compile("|".join(map(translate, (".git", *CACHES))))


class Capture(NamedTuple):
    """A sandbox's tree as git objects on the host, and the files that were left out of it."""

    tree: str
    left_out: dict[str, LeftOutReason]
    ignored: list[Entry]  # of the new files that were left out as ignored, those that were copied


def capture(
    sandbox: BaseSandbox,
    trees: GitObjectStore,
    tree: str,
    before: Mapping[str, FileStamp],
    *,
    capped: bool,
) -> Capture:
    """Give the sandbox's tree now, given that it was `tree` when the scan `before` was made."""
    sandbox.end_processes()
    changes = compare(before, sandbox.scan())
    copier = _Copier(sandbox, trees, tree, changes, MAX_TOTAL_BYTES if capped else None)
    copier.take_changes(always=())
    return Capture(copier.tree, copier.left_out, [])


def capture_work(
    sandbox: BaseSandbox,
    trees: GitObjectStore,
    tree: str,
    watch: TreeWatch,
    gold_files: Collection[str],
) -> Capture:
    """Capture an agent's work, in which a file that .gitignore covered may be part of the fix.

    Such a file is taken if it is one of the `gold_files`, if the agent staged it, or if the agent
    lifted the rule. The other new ones are copied too, but stay out of the tree.
    """
    sandbox.end_processes()
    changes = watch.changes()
    copier = _Copier(sandbox, trees, tree, changes, MAX_TOTAL_BYTES)
    copier.take_changes(always=gold_files)
    # What setup made is no new file, and may be the test runner itself, as in node_modules.
    ignored = {p for p, why in copier.left_out.items() if why == "ignored"} - changes.were_there
    if not ignored:
        return Capture(copier.tree, copier.left_out, [])
    meant = ignored & _staged(sandbox, trees, ignored)
    if any(posixpath.basename(path) == ".gitignore" for path in trees.statuses(tree, copier.tree)):
        meant |= ignored - trees.find_ignored(trees.entries(copier.tree).values(), sorted(ignored))
    copier.take(meant)
    return Capture(copier.tree, copier.left_out, copier.copy_aside(ignored - meant))


class _Copier:
    """Copies a sandbox's files into a tree while there is room, and notes those left out."""

    def __init__(
        self,
        sandbox: BaseSandbox,
        trees: GitObjectStore,
        tree: str,
        changes: Changes,
        room: int | None,
    ) -> None:
        self._sandbox, self._trees, self._room = sandbox, trees, room
        self._changes, self._sizes = changes, changes.written
        self._start, self._known = tree, trees.entries(tree)
        self._converts = bool(trees.origin and trees.origin.converts_files)
        self.tree = tree
        self.left_out: dict[str, LeftOutReason] = {}

    def take_changes(self, always: Collection[str]) -> None:
        """Take all but caches and ignored new files. No rule keeps out a path in `always`."""
        (written, were_there, present), known = self._changes, self._known
        certain = {path for path in written if path in known or storable(path) in always}
        new = [path for path in written if path not in certain and not is_clutter(path)]
        tags = (path for path in present if f"/{path}".endswith(_CARGO_TAG))
        built = tuple(path.removesuffix("CACHEDIR.TAG") for path in tags)
        new = [path for path in new if not path.startswith(built)]
        # What was there already and is not in the tree, some rule outside the tree ignores.
        ignored = were_there.intersection(new)
        if unknown := [path for path in new if path not in ignored]:
            ignored |= self._trees.find_ignored(known.values(), unknown)
        self.left_out |= dict.fromkeys(self._in_order(ignored), "ignored")
        deleted = [Entry(path) for path in known if path not in present]
        self.take({*certain, *new} - ignored, deleted)

    def take(self, paths: Iterable[str], deleted: Iterable[Entry] = ()) -> None:
        """Copy `paths` into the tree as far as there is room, and remove the `deleted`."""
        sizes = {}
        for path in self._in_order(paths):
            size = self._sizes[path]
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
        sizes = {}
        room = MAX_IGNORED_BYTES
        for path in self._in_order(paths):
            room -= self._sizes[path]
            if room >= 0:
                sizes[path] = self._sizes[path]
        copied = copy_out(self._sandbox, self._trees, sizes)
        return self._trees.changes(self.tree, self._with(copied))

    def _in_order(self, paths: Iterable[str]) -> list[str]:
        """Put edits before new files and small before large, so that a fix is dropped last."""
        return sorted(paths, key=lambda p: (p not in self._known, self._sizes[p], p))

    def _with(self, entries: list[Entry]) -> str:
        """Give the tree with `entries` in it, in the form in which git would store them."""
        if not entries:
            return self.tree
        trees = self._trees
        tree = trees.edit(self.tree, entries)
        if trees.origin and any(is_attributes_file(entry.path) for entry in entries):
            self._converts = True
        if self._converts:
            # Read back from the tree, since git has by now dropped any path that is not safe.
            changed = trees.changes(self.tree, tree)
            tree = trees.edit(tree, as_committed(trees, self._start, tree, changed))
        return tree


def _staged(sandbox: BaseSandbox, trees: GitObjectStore, paths: Iterable[str]) -> set[str]:
    """List what is staged or committed in the sandbox's repositories that hold `paths`."""
    submodules = trees.origin.submodules if trees.origin else {}
    staged: set[str] = set()
    for prefix in trees.by_repository(paths):
        git_dir = submodules.get(prefix.removesuffix("/"), ".git")
        file = shlex.quote(f"{sandbox.root}/{git_dir}/index")
        index = sandbox.chore(f"[ -f {file} ] && head -c {MAX_FILE_BYTES} {file}; true")
        staged.update(prefix + path for path in _paths_in_index(trees, index))
    return staged


def _paths_in_index(trees: GitObjectStore, index: bytes) -> list[str]:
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


def copy_out(sandbox: BaseSandbox, trees: GitObjectStore, sizes: Mapping[str, int]) -> list[Entry]:
    """Copy the files named in `sizes` out of the sandbox, and store them as git objects."""
    if not sizes:
        return []
    with TemporaryFile() as archive:
        sandbox.download(sizes, archive)
        return trees.store(_files(archive, sizes))


def is_clutter(path: str) -> bool:
    """Say whether a path is in a repository's .git or in a tool's cache."""
    *folders, name = path.split("/")
    return name == ".git" or any(map(_CLUTTER_FOLDER.match, folders))


def _files(archive: IO[bytes], sizes: Mapping[str, int]) -> Iterator[tuple[str, str, bytes]]:
    """Yield the path, mode and content of each file that we asked for.

    The sandbox made this archive, so it is only read, and never unpacked.
    """
    try:
        with tarfile.open(fileobj=archive, mode="r:", ignore_zeros=True) as tar:
            for member in tar:
                path = member.name.removeprefix("./")
                if path not in sizes or member.size > sizes[path]:
                    continue
                if member.issym():
                    yield path, SYMLINK, os.fsencode(member.linkname)
                elif content := tar.extractfile(member):
                    mode = EXECUTABLE if member.mode & stat.S_IXUSR else PLAIN
                    yield path, mode, content.read(sizes[path])
    except (tarfile.TarError, KeyError):
        raise SandboxBroken("The sandbox's tar no longer writes an archive.") from None


class TakenPatch(NamedTuple):
    """An agent's work."""

    patch: bytes
    left_out: dict[str, LeftOutReason]
    left_out_patch: bytes  # adds the ignored files. It can be appended to `patch`

    def matches(self, stored: bytes, left_out: Collection[str]) -> bool:
        """Say whether this is the same work as an attempt's patch, which left out `left_out`.

        Grading may have added the ignored files to that patch, and release 0.1 took none of them.
        """
        ours = {part for part in sections(self.patch) if not changes_in(part).keys() & left_out}
        return ours <= set(sections(stored)) <= set(sections(self.patch + self.left_out_patch))


def added_by(patch: bytes | None) -> set[str]:
    """List the files that a patch adds."""
    return {path for path, change in changes_in(patch or b"").items() if change == "added"}


def take_patch(
    sandbox: BaseSandbox,
    trees: GitObjectStore,
    snapshot: str,
    start: str,
    watch: TreeWatch,
    gold_patch: bytes | None = None,
) -> TakenPatch:
    """Take what has changed since the `watch` began, when the tree was `start`."""
    tree, left_out, ignored = capture_work(sandbox, trees, start, watch, added_by(gold_patch))
    if start != snapshot:  # tests that we showed are not the agent's work
        tree = trees.edit(snapshot, trees.changes(start, tree))
    return TakenPatch(
        trees.diff(snapshot, tree),
        {storable(path): reason for path, reason in left_out.items()},
        trees.diff(tree, trees.edit(tree, ignored)) if ignored else b"",
    )


def apply_submission(trees: GitObjectStore, snapshot: str, patch: bytes) -> str:
    """Give the tree that a patch makes of the snapshot, less its binary stubs. Raises PatchError.

    The patch may be of the snapshot, as our agents' are, or of the bug commit. If it conflicts
    with what setup changed, that is the task's fault and not the patch's, and raises InputError.
    """
    stubs = split_stubs(patch)
    tree = snapshot
    if stubs.deleted:
        gone = [Entry(path) for path in trees.entries(tree) if storable(path) in stubs.deleted]
        tree = trees.edit(tree, gone)
    try:
        submitted = apply_patch(trees, tree, stubs.rest)
    except SetupConflict as error:
        raise InputError(f"The patch cannot be graded, since {error}.") from None
    _require_installable(trees, snapshot, submitted)
    return submitted


def _require_installable(trees: GitObjectStore, present: str, wanted: str) -> None:
    """Raise PatchError for a name or a link that git accepts and no file system does."""
    for entry in trees.changes(present, wanted):
        name = os.fsencode(entry.path)
        target = trees.contents([entry])[0] if entry.mode == SYMLINK else name
        longest = max(map(len, name.split(b"/")))
        is_too_long = longest > MAX_NAME_BYTES or max(len(name), len(target)) > MAX_PATH_BYTES
        if is_too_long or not target or b"\0" in target:
            raise PatchError(f"no file system can hold {entry.path[:100]}")


def install(sandbox: BaseSandbox, trees: GitObjectStore, present: str, wanted: str) -> None:
    """Turn the sandbox's tree from `present` into `wanted`. The image needs no git for it."""
    entries = trees.changes(present, wanted)
    if not entries:
        return
    # Everything is removed first, so that nothing is written through an old link.
    remove = in_batches('rm -rf "$@"', (f"./{entry.path}" for entry in entries))
    # Python would take a folder that is left empty for a package.
    emptied = {PurePosixPath(entry.path).parent for entry in entries if entry.mode == ABSENT}
    remove += in_batches('rmdir -p -- "$@"', map(str, emptied))
    sandbox.chore(f"cd {shlex.quote(sandbox.root)} || exit; {remove}true")
    files = [entry for entry in _as_written(trees, wanted, entries) if entry.mode != ABSENT]
    sandbox.upload(trees.archive(files), sandbox.root)


def _as_written(trees: GitObjectStore, tree: str, entries: list[Entry]) -> list[Entry]:
    """Give the changed `entries` of `tree` as `git checkout` would write them."""
    changes_rules = any(is_attributes_file(entry.path) for entry in entries)
    if not (trees.origin and (trees.origin.converts_files or changes_rules)):
        return entries
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(trees.written_as_in.get(entry.path, tree), []).append(entry)
    return [e for rules, group in groups.items() for e in as_checked_out(trees, rules, group)]
