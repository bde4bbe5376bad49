"""Trees of files as git objects on the host, out of reach of the agent and of any git config."""

import hashlib
import os
import re
import shutil
import stat
import subprocess
import tarfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from cachetools import LRUCache
from git import Git, GitCommandError

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.util.files import MIB, Record
from swe_eval.util.ownership import temporary_folder

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
# The modes of a tree's entries.
ABSENT = "000000"
PLAIN = "100644"
EXECUTABLE = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"
# What tools leave behind, and nobody means to submit.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "*.egg-info")

_OLDEST_GIT = (2, 32)  # an older one cannot be told to ignore the user's config
_MAX_ERROR_LINES = 4
_OF_GIT = re.compile("GIT_(?!PYTHON_|SSL_)")  # these two kinds change nothing that we ask of it
_HASH = re.compile("[0-9a-f]{40}")
_NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "LC_ALL": "C",
}
# Otherwise glibc gives zlib's memory back after each file, which takes most of fast-import's time.
_KEEP_HEAP = {"MALLOC_TOP_PAD_": str(8 * MIB)}
_CONFIG = f"""[core]
repositoryformatversion = 0
excludesFile = {os.devnull}
attributesFile = {os.devnull}
protectNTFS = false
[user]
name = agent
email = agent@localhost
"""
# Otherwise git waits for the disk when it stores files, and starts a second git to unpack them.
_THROWAWAY_CONFIG = """[core]
fsync = none
[fastimport]
unpackLimit = 0
"""


class PatchError(Exception):
    """A patch does not apply. The message is git's."""


class Entry(NamedTuple):
    """What a path holds. A mode of ABSENT says that it holds nothing."""

    path: str
    mode: str = ABSENT
    blob: str = "0" * 40


class _Difference(NamedTuple):
    """A path that differs between two trees."""

    entry: Entry  # in the new tree
    status: str  # git's letter


class BugCommit(Record):
    """The bug commit that a set of trees descends from, and how a checkout of it differs."""

    tree: str  # the commit's, with its submodules' files as ordinary files
    converts_files: bool = False  # its .gitattributes have some written otherwise than stored
    submodules: dict[str, str] = {}  # where each one's repository is in a checkout, by its path
    later_pins: dict[str, str] = {}  # the tree of each commit that the task moves a submodule to
    changed_by_setup: bool = False
    replaced_blobs: dict[str, str] = {}  # of the commit's files that setup changed, by path


class _ReadCache:
    """What git has read by hash from some folders of objects, which can never change.

    Each stage of each attempt at a task reads the same trees and files, in a store of its own.
    """

    _MAX_ITEM_BYTES = 4 * MIB
    _KEY_BYTES = 500
    _items: LRUCache[tuple[object, ...], bytes] = LRUCache(
        32 * MIB, getsizeof=lambda content: len(content) + _ReadCache._KEY_BYTES
    )
    _lock = threading.Lock()

    def __init__(self, objects: tuple[Path, ...]) -> None:
        self._objects = objects

    def get(self, *names: str) -> bytes | None:
        with self._lock:
            return self._items.get((self._objects, *names))

    def put(self, content: bytes, *names: str) -> None:
        if len(content) <= self._MAX_ITEM_BYTES and all(map(_HASH.fullmatch, names)):
            with self._lock:
                self._items[self._objects, *names] = content


def removals_first(entries: Iterable[Entry]) -> list[Entry]:
    """Order entries so that a removed file or folder makes way for what replaces it."""
    return sorted(entries, key=lambda entry: entry.mode != ABSENT)


def _blob_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def require_git() -> str:
    """Give git's version, or raise InputError if it is missing or too old."""
    version = Git().version_info if shutil.which("git") else ()
    written = ".".join(map(str, version))
    if version < _OLDEST_GIT:
        raise InputError(f"git is {written or 'not on the PATH'}. Install git 2.32 or later.")
    return written


def run_git(git_dir: Path, *arguments: str, stdin: IO[bytes] | bytes = b"", **env: str) -> bytes:
    """Run git with none of the user's config or variables, and give its output."""
    command = ["git", *arguments]
    # The user's variables for git would change our patches and commits.
    inherited = {name: value for name, value in os.environ.items() if not _OF_GIT.match(name)}
    place = {"GIT_DIR": str(git_dir), "GIT_INDEX_FILE": str(git_dir / "index")}
    if not isinstance(stdin, bytes):
        stdin.seek(0)
    folder = env.get("GIT_WORK_TREE", git_dir)
    done = subprocess.run(
        command,
        input=stdin if isinstance(stdin, bytes) else None,
        stdin=None if isinstance(stdin, bytes) else stdin,
        capture_output=True,
        cwd=folder if os.access(folder, os.X_OK) else None,  # git then says what is wrong
        env={**inherited, **_NO_CONFIG, **place, "GIT_NO_REPLACE_OBJECTS": "1", **env},
        start_new_session=True,  # a terminal sends Ctrl-C to the whole group
    )
    if done.returncode:
        raise GitCommandError(command, done.returncode, done.stderr.rstrip(), done.stdout)
    return done.stdout


def describe_git_error(error: GitCommandError) -> str:
    """Give git's own words for an error, without GitPython's wrapping."""
    text = error.stderr.strip().removeprefix("stderr: '").removesuffix("'")
    lines = text.strip().splitlines()[:_MAX_ERROR_LINES]
    return "; ".join(line.removeprefix("error: ") for line in lines)


def create_repository(git_dir: Path) -> None:
    """Write an empty repository that converts no file and reads no outside config."""
    for folder in ("objects/info", "objects/pack", "refs/heads", "info"):
        (git_dir / folder).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    (git_dir / "config").write_text(_CONFIG)
    # Files keep their bytes here. attributes.py converts those that .gitattributes says to.
    (git_dir / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    (git_dir / "info/exclude").write_text("".join(f"{name}/\n" for name in CACHES))


def copy_objects(tips: bytes, objects: Path, git_dir: Path, *, same_bytes: bool = False) -> None:
    """Copy what `tips`, one a line, can reach in `objects`, and nothing more.

    With `same_bytes` the pack is the same each time, which takes longer, on one thread.
    """
    alternates = git_dir / "objects/info/alternates"
    alternates.write_bytes(bytes(objects) + b"\n")
    pack = str(git_dir / "objects/pack/pack")
    options = ("-q", "--revs", "--delta-base-offset", *(["--threads=1"] if same_bytes else []))
    run_git(git_dir, "pack-objects", *options, pack, stdin=tips)
    alternates.unlink()


@contextmanager
def open_trees(*objects: Path, origin: BugCommit | None = None) -> Iterator["GitObjectStore"]:
    """Open a throwaway repository that can read `objects` and never writes there."""
    with temporary_folder() as git_dir:
        create_repository(git_dir)
        (git_dir / "config").write_text(_CONFIG + _THROWAWAY_CONFIG)
        (git_dir / "objects/info/alternates").write_bytes(b"\n".join(map(bytes, objects)) + b"\n")
        try:
            yield GitObjectStore(git_dir, origin, borrowed=objects)
        except GitCommandError as error:
            raise InfrastructureError(
                f"git failed on this machine: {describe_git_error(error)}"
            ) from None


class GitObjectStore:
    """Reads, compares and edits trees, each named by its hash, with no working tree."""

    def __init__(
        self,
        git_dir: Path,
        origin: BugCommit | None = None,
        *,
        index: Path | None = None,
        borrowed: tuple[Path, ...] = (),
    ) -> None:
        """`borrowed` are the folders of objects that `git_dir` reads beside its own."""
        self.git_dir = git_dir
        self.origin = origin  # None: files are taken as they are, as from a benchmark's image
        # For some paths, the tree whose .gitattributes say how they are written in any other.
        self.written_as_in: dict[str, str] = {}
        self._index = index or git_dir / "index"
        self._entries: dict[str, dict[str, Entry]] = {}
        self._differences: dict[tuple[str, str], list[_Difference]] = {}
        self._made_from: dict[str, str] = {}  # for an edited tree, the one that the edits began at
        self._edited: dict[tuple[str, str], str] = {}
        self._read = _ReadCache(borrowed or (git_dir,))
        self._indexed: str | None = None  # the tree that the index is known to hold

    def _git(self, *arguments: str, stdin: IO[bytes] | bytes = b"", **env: str) -> bytes:
        env = {"GIT_INDEX_FILE": str(self._index), **env}
        return run_git(self.git_dir, *arguments, stdin=stdin, **env)

    def repository_of(self, path: str) -> str:
        """Give the innermost submodule that holds `path`, as a prefix, or "" if none does."""
        prefixes = (f"{folder}/" for folder in (self.origin.submodules if self.origin else ()))
        return max(filter(path.startswith, prefixes), key=len, default="")

    def by_repository(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Group `paths` by submodule, since .gitignore and .gitattributes do not reach into one."""
        groups: dict[str, list[str]] = {}
        for path in paths:
            groups.setdefault(self.repository_of(path), []).append(path)
        return groups

    def entries(self, tree: str) -> Mapping[str, Entry]:
        """Give every file of a tree, by its path."""
        if tree not in self._entries:
            self._entries[tree] = self._list_entries(tree)
        return self._entries[tree]

    def _list_entries(self, tree: str) -> dict[str, Entry]:
        original = self._made_from.get(tree, tree)
        if original == tree:
            return {entry.path: entry for entry in self.changes(EMPTY_TREE, tree)}
        # A large tree takes long to list, and an edited one differs from it in a few files.
        entries = dict(self.entries(original))
        has_new_paths = False
        for entry, _ in self._compare(original, tree):
            if entry.mode in (ABSENT, SUBMODULE):
                entries.pop(entry.path, None)
            else:
                has_new_paths |= entry.path not in entries
                entries[entry.path] = entry
        in_git_order = sorted(entries, key=os.fsencode) if has_new_paths else entries
        return {path: entries[path] for path in in_git_order}

    def changes(self, old: str, new: str) -> list[Entry]:
        """List the entries that turn `old` into `new`."""
        return [entry for entry, _ in self._compare(old, new) if entry.mode != SUBMODULE]

    def statuses(self, old: str, new: str) -> dict[str, str]:
        """Give git's letter for each path that differs: A, D, M or T."""
        return {entry.path: status for entry, status in self._compare(old, new)}

    def _compare(self, old: str, new: str) -> list[_Difference]:
        if old == new:
            return []
        if (old, new) not in self._differences:
            if (listing := self._read.get(old, new)) is None:
                listing = self._git("diff-tree", "-r", "-z", old, new)
                self._read.put(listing, old, new)
            fields = os.fsdecode(listing).split("\0")
            differences = []
            for details, path in zip(fields[::2], fields[1::2], strict=False):
                _old_mode, mode, _old_blob, blob, status = details.split()
                differences.append(_Difference(Entry(path, mode, blob), status))
            self._differences[old, new] = differences
        return self._differences[old, new]

    def _begin_editing(self, tree: str) -> None:
        indexed = self._indexed
        self._indexed = None  # until the edit has succeeded
        if tree != indexed:
            self._git("read-tree", tree)

    def _write_tree(self, edited: str = EMPTY_TREE) -> str:
        """Store the index as a tree, which was made by editing the tree `edited`."""
        self._indexed = self._git("write-tree").decode().strip()
        self._made_from.setdefault(self._indexed, self._made_from.setdefault(edited, edited))
        return self._indexed

    def edit(self, tree: str, entries: Iterable[Entry]) -> str:
        """Give `tree` with `entries` put in. One that is in the way of a later one is dropped."""
        lines = "".join(f"{entry.mode} {entry.blob}\t{entry.path}\0" for entry in entries)
        if (tree, lines) not in self._edited:
            self._begin_editing(tree)
            self._git("update-index", "-z", "--index-info", stdin=os.fsencode(lines))
            self._edited[tree, lines] = self._write_tree(tree)
        return self._edited[tree, lines]

    def with_folder(self, tree: str, folder: str, content: str) -> str:
        """Give `tree` with the tree `content` in place of whatever is at `folder`."""
        old = [Entry(path) for path in self.entries(tree) if path.startswith(f"{folder}/")]
        added = (entry for entry, _ in self._compare(EMPTY_TREE, content))
        new = [entry._replace(path=f"{folder}/{entry.path}") for entry in added]
        return self.edit(tree, [Entry(folder), *old, *new])

    def list_untracked(self, folder: Path) -> list[str]:
        """List a folder's files that are not ignored. A repository in it ends with a slash."""
        listing = ("ls-files", "--others", "--exclude-standard", "-z")
        return os.fsdecode(self._git(*listing, GIT_WORK_TREE=str(folder))).split("\0")[:-1]

    def add_files(self, folder: Path, paths: Iterable[str]) -> str:
        """Store these files of a folder, and give their tree. The index has to be empty."""
        names = os.fsencode("".join(f"{path}\0" for path in paths))
        self._git("update-index", "--add", "-z", "--stdin", stdin=names, GIT_WORK_TREE=str(folder))
        return self._write_tree()

    def apply(self, tree: str, patch: bytes) -> str:
        """Give `tree` with all of `patch` applied, with no fuzz. Raises PatchError."""
        if not patch.strip():
            return tree
        self._begin_editing(tree)
        try:
            self._git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        except GitCommandError as error:
            raise PatchError(describe_git_error(error).partition(" (allow with")[0]) from None
        return self._write_tree(tree)

    def diff(self, old: str, new: str) -> bytes:
        """Write the patch from `old` to `new`, with its binary files."""
        return self._git("diff-tree", "-r", "--patch", "--binary", old, new)

    def find_words(self, tree: str, words: Iterable[str]) -> dict[str, set[str]]:
        """Give the text files of `tree` that have each word or phrase, in one call of git."""
        found: dict[str, set[str]] = {word: set() for word in words}
        searched = [word for word in found if word.strip() and word.isprintable()]
        if not searched:
            return found
        try:
            patterns = "\n".join(searched).encode()
            output = self._git("grep", "-zIwF", "-f", "-", tree, stdin=patterns)
        except GitCommandError as error:
            if error.status != 1:  # 1 says that none is there
                raise
            return found
        alone = {word: re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in searched}
        for record in os.fsdecode(output).split("\n"):
            path, _, line = record.removeprefix(f"{tree}:").partition("\0")
            for word in searched:
                if word in line and alone[word].search(line):
                    found[word].add(path)
        return found

    def contents(self, entries: Sequence[Entry]) -> list[bytes]:
        """Read the content of each entry, in one call of git at most."""
        cached = {entry.blob: self._read.get(entry.blob) for entry in entries}
        contents = {blob: content for blob, content in cached.items() if content is not None}
        if lacking := [blob for blob in cached if blob not in contents]:
            asked = "".join(f"{blob}\n" for blob in lacking).encode()
            stream = BytesIO(self._git("cat-file", "--batch=%(objectsize)", stdin=asked))
            for blob in lacking:
                contents[blob] = stream.read(int(stream.readline()))
                stream.read(1)  # the line break after each blob
                self._read.put(contents[blob], blob)
        return [contents[entry.blob] for entry in entries]

    def store(self, files: Iterable[tuple[str, str, bytes]]) -> list[Entry]:
        """Store (path, mode, content) triples as blobs, and give their entries."""
        places = []
        with TemporaryFile() as commands:
            for path, mode, content in files:
                places.append((path, mode))
                self._read.put(content, _blob_hash(content))  # it is often read back at once
                commands.write(
                    b"blob\nmark :1\ndata %d\n%b\nget-mark :1\n" % (len(content), content)
                )
            blobs = (
                self._git("fast-import", "--quiet", stdin=commands, **_KEEP_HEAP).decode().split()
            )
        return [Entry(*place, blob) for place, blob in zip(places, blobs, strict=True)]

    def archive(self, entries: Sequence[Entry]) -> IO[bytes]:
        """Pack entries into a tar archive in memory."""
        archive = BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for entry, content in zip(entries, self.contents(entries), strict=True):
                member = tarfile.TarInfo(entry.path)
                member.mode = stat.S_IMODE(int(entry.mode, 8))
                member.mtime = int(time.time())
                if entry.mode == SYMLINK:
                    member.type = tarfile.SYMTYPE
                    member.linkname = os.fsdecode(content)
                else:
                    member.size = len(content)
                tar.addfile(member, BytesIO(content))
        return archive

    def find_ignored(self, entries: Iterable[Entry], paths: Sequence[str]) -> set[str]:
        """Find those of `paths` that the .gitignore files among `entries` cover."""
        rules = [e for e in entries if Path(e.path).name == ".gitignore" and e.mode != SYMLINK]
        found: set[str] = set()
        for prefix, inside in self.by_repository(paths).items():
            own_rules = [rule for rule in rules if self.repository_of(rule.path) == prefix]
            found |= self._check_ignore(own_rules, inside)
        return found

    def _check_ignore(self, rules: Sequence[Entry], paths: Sequence[str]) -> set[str]:
        with temporary_folder() as folder:
            for entry, content in zip(rules, self.contents(rules), strict=True):
                Path(folder, entry.path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, entry.path).write_bytes(content)
            asked = os.fsencode("".join(f"./{path}\0" for path in paths))
            try:
                check = ("check-ignore", "--no-index", "-z", "--stdin")
                found = self._git(*check, stdin=asked, GIT_WORK_TREE=str(folder))
            except GitCommandError as error:
                if error.status != 1:  # 1 says that none is ignored
                    raise
                return set()
        return {path.removeprefix("./") for path in os.fsdecode(found).split("\0")[:-1]}
