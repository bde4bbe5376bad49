"""Trees of files as git objects on the host, out of reach of the agent and of any git config."""

import os
import re
import shutil
import tarfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from git import Git, GitCommandError

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.util.files import Record
from swe_eval.util.ownership import temporary_folder

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
ABSENT, SYMLINK, SUBMODULE, EXECUTABLE, PLAIN = "000000", "120000", "160000", "100755", "100644"
# What tools leave behind, and nobody means to submit.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "*.egg-info")

_OF_GIT = re.compile("GIT_(?!PYTHON_|SSL_)")  # these two kinds change nothing that we ask of it
_NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "LC_ALL": "C",
}
_CONFIG = f"""[core]
repositoryformatversion = 0
excludesFile = {os.devnull}
attributesFile = {os.devnull}
protectNTFS = false
[user]
name = agent
email = agent@localhost
"""


class PatchError(Exception):
    pass


class Entry(NamedTuple):
    """What a path holds. A mode of ABSENT says that it holds nothing."""

    path: str
    mode: str = ABSENT
    blob: str = "0" * 40


class BugCommit(Record):
    """The bug commit that a set of trees descends from, and how a checkout of it differs."""

    tree: str  # the commit's, with its submodules' files as ordinary files
    converts_files: bool = False  # its .gitattributes have some written otherwise than stored
    submodules: dict[str, str] = {}  # where each one's repository is in a checkout, by its path
    later_pins: dict[str, str] = {}  # the tree of each commit that the task moves a submodule to
    changed_by_setup: bool = False
    replaced_blobs: dict[str, str] = {}  # of the commit's files that setup changed, by path


def removals_first(entries: Iterable[Entry]) -> list[Entry]:
    """Order entries so that a removed file or folder makes way for what replaces it."""
    return sorted(entries, key=lambda entry: entry.mode != ABSENT)


def require_git() -> str:
    """Gives its version. An older one cannot be told to ignore the user's config."""
    version = Git().version_info if shutil.which("git") else ()
    written = ".".join(map(str, version))
    if version < (2, 32):
        raise InputError(f"git is {written or 'not on the PATH'}. Install git 2.32 or later.")
    return written


def run_git(git_dir: Path, *arguments: str, stdin: IO[bytes] | bytes = b"", **env: str) -> bytes:
    with TemporaryFile() as given:
        if isinstance(stdin, bytes):
            given.write(stdin)
            stdin = given
        stdin.seek(0)
        place = {"GIT_DIR": str(git_dir), "GIT_INDEX_FILE": str(git_dir / "index")}
        env = {**_NO_CONFIG, **place, "GIT_NO_REPLACE_OBJECTS": "1", **env}
        # GitPython can only add variables, and the user's would change our patches and commits.
        unset = [f"-u{name}" for name in os.environ if _OF_GIT.match(name) and name not in env]
        output = Git(env.get("GIT_WORK_TREE", git_dir)).execute(
            [*(["env", *unset] if unset else []), "git", *arguments],
            istream=stdin.fileno(),
            stdout_as_string=False,
            strip_newline_in_stdout=False,  # a patch may end in a blank line of context
            start_new_session=True,  # a terminal sends Ctrl-C to the whole group
            env=env,
        )
    return output


def complaint(error: GitCommandError) -> str:
    """git's own words, without GitPython's wrapping."""
    text = error.stderr.strip().removeprefix("stderr: '").removesuffix("'")
    return "; ".join(line.removeprefix("error: ") for line in text.strip().splitlines()[:4])


def create_repository(git_dir: Path) -> None:
    for folder in ("objects/info", "objects/pack", "refs/heads", "info"):
        (git_dir / folder).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    (git_dir / "config").write_text(_CONFIG)
    # Files keep their bytes here. attributes.py converts those that .gitattributes says to.
    (git_dir / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    (git_dir / "info/exclude").write_text("".join(f"{name}/\n" for name in CACHES))


def copy_objects(tips: bytes, objects: Path, git_dir: Path) -> None:
    """Copy what `tips`, one a line, can reach in `objects`, and nothing more."""
    alternates = git_dir / "objects/info/alternates"
    alternates.write_bytes(bytes(objects) + b"\n")
    pack = str(git_dir / "objects/pack/pack")
    run_git(git_dir, "pack-objects", "-q", "--revs", "--delta-base-offset", pack, stdin=tips)
    alternates.unlink()


@contextmanager
def open_trees(*objects: Path, origin: BugCommit | None = None) -> Iterator["GitObjectStore"]:
    """A throwaway repository that can read `objects` and never writes there."""
    with temporary_folder() as git_dir:
        create_repository(git_dir)
        (git_dir / "objects/info/alternates").write_bytes(b"\n".join(map(bytes, objects)) + b"\n")
        try:
            yield GitObjectStore(git_dir, origin)
        except GitCommandError as error:
            raise InfrastructureError(f"git failed on this machine: {complaint(error)}") from None


class GitObjectStore:
    def __init__(
        self, git_dir: Path, origin: BugCommit | None = None, *, index: Path | None = None
    ) -> None:
        self.git_dir = git_dir
        self.origin = origin  # None: files are taken as they are, as from a benchmark's image
        # For some paths, the tree whose .gitattributes say how they are written in any other.
        self.written_as_in: dict[str, str] = {}
        self._index = index or git_dir / "index"
        self._entries: dict[str, dict[str, Entry]] = {}
        self._differences: dict[tuple[str, str], list[tuple[list[str], str]]] = {}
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
        if tree not in self._entries:
            self._entries[tree] = {entry.path: entry for entry in self.changes(EMPTY_TREE, tree)}
        return self._entries[tree]

    def changes(self, old: str, new: str) -> list[Entry]:
        """The entries that turn `old` into `new`."""
        rows = self._difference(old, new)
        return [Entry(path, meta[1], meta[3]) for meta, path in rows if meta[1] != SUBMODULE]

    def statuses(self, old: str, new: str) -> dict[str, str]:
        """git's letter for each path that differs: A, D, M or T."""
        return {path: meta[4] for meta, path in self._difference(old, new)}

    def _difference(self, old: str, new: str) -> list[tuple[list[str], str]]:
        """Each path that differs, after its two modes, two blobs and letter."""
        if old != new and (old, new) not in self._differences:
            fields = os.fsdecode(self._git("diff-tree", "-r", "-z", old, new)).split("\0")
            rows = zip(map(str.split, fields[::2]), fields[1::2], strict=False)
            self._differences[old, new] = list(rows)
        return self._differences.get((old, new), [])

    def _begin_editing(self, tree: str) -> None:
        indexed, self._indexed = self._indexed, None
        if tree != indexed:
            self._git("read-tree", tree)

    def _write_tree(self) -> str:
        self._indexed = self._git("write-tree").decode().strip()
        return self._indexed

    def edited(self, tree: str, entries: Iterable[Entry]) -> str:
        """`tree` with `entries` put in. One that is in the way of a later one is dropped."""
        self._begin_editing(tree)
        lines = "".join(f"{entry.mode} {entry.blob}\t{entry.path}\0" for entry in entries)
        self._git("update-index", "-z", "--index-info", stdin=os.fsencode(lines))
        return self._write_tree()

    def with_folder(self, tree: str, folder: str, content: str) -> str:
        """Give `tree` with the tree `content` in place of whatever is at `folder`."""
        old = [Entry(path) for path in self.entries(tree) if path.startswith(f"{folder}/")]
        rows = self._difference(EMPTY_TREE, content)
        new = [Entry(f"{folder}/{path}", meta[1], meta[3]) for meta, path in rows]
        return self.edited(tree, [Entry(folder), *old, *new])

    def untracked(self, folder: Path) -> list[str]:
        """List a folder's files that are not ignored. A repository in it ends with a slash."""
        listing = ("ls-files", "--others", "--exclude-standard", "-z")
        return os.fsdecode(self._git(*listing, GIT_WORK_TREE=str(folder))).split("\0")[:-1]

    def added(self, folder: Path, paths: Iterable[str]) -> str:
        """Store these files of a folder, and give their tree. The index has to be empty."""
        names = os.fsencode("".join(f"{path}\0" for path in paths))
        self._git("update-index", "--add", "-z", "--stdin", stdin=names, GIT_WORK_TREE=str(folder))
        return self._write_tree()

    def patched(self, tree: str, patch: bytes) -> str:
        """`tree` with all of `patch` applied: exactly, forwards, and with no fuzz."""
        if not patch.strip():
            return tree
        self._begin_editing(tree)
        try:
            self._git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        except GitCommandError as error:
            raise PatchError(complaint(error).partition(" (allow with")[0]) from None
        return self._write_tree()

    def diff(self, old: str, new: str) -> bytes:
        return self._git("diff-tree", "-r", "--patch", "--binary", old, new)

    def has_word(self, tree: str, word: str, *globs: str) -> bool:
        with suppress(GitCommandError):
            return not self._git("grep", "--quiet", "-wF", "-e", word, tree, "--", *globs)
        return False

    def contents(self, entries: Sequence[Entry]) -> list[bytes]:
        if not entries:
            return []
        blobs = "".join(f"{entry.blob}\n" for entry in entries).encode()
        stream = BytesIO(self._git("cat-file", "--batch=%(objectsize)", stdin=blobs))
        return [stream.read(int(stream.readline()) + 1)[:-1] for _ in entries]

    def store(self, files: Iterable[tuple[str, str, bytes]]) -> list[Entry]:
        """Store (path, mode, content) triples."""
        places = []
        with TemporaryFile() as commands:
            for path, mode, content in files:
                places.append((path, mode))
                commands.write(
                    b"blob\nmark :1\ndata %d\n%b\nget-mark :1\n" % (len(content), content)
                )
            blobs = self._git("fast-import", "--quiet", stdin=commands).decode().split()
        return [Entry(*place, blob) for place, blob in zip(places, blobs, strict=True)]

    def archive(self, entries: Sequence[Entry]) -> IO[bytes]:
        archive = BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for entry, content in zip(entries, self.contents(entries), strict=True):
                member = tarfile.TarInfo(entry.path)
                member.mode, member.mtime = int(entry.mode[3:], 8), int(time.time())
                if entry.mode == SYMLINK:
                    member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content)
                else:
                    member.size = len(content)
                tar.addfile(member, BytesIO(content))
        return archive

    def ignored(self, entries: Iterable[Entry], paths: Sequence[str]) -> set[str]:
        """Those of `paths` that the .gitignore files among `entries` cover."""
        rules = [e for e in entries if Path(e.path).name == ".gitignore" and e.mode != SYMLINK]
        found: set[str] = set()
        for prefix, inside in self.by_repository(paths).items():
            found |= self._covered(
                [e for e in rules if self.repository_of(e.path) == prefix], inside
            )
        return found

    def _covered(self, rules: Sequence[Entry], paths: Sequence[str]) -> set[str]:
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
