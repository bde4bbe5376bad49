"""A task's repository at its bug commit, and checkouts of it that hold nothing later."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from git import GitCommandError, Repo
from git.exc import GitError

from swe_eval.errors import InputError
from swe_eval.patch.attributes import (
    as_committed,
    check_out_converted,
    converts_files,
    is_attributes_file,
)
from swe_eval.patch.diff import changes_in, pin_moves, sections
from swe_eval.patch.git_objects import (
    EMPTY_TREE,
    SUBMODULE,
    BugCommit,
    Entry,
    GitObjectStore,
    PatchError,
    copy_objects,
    create_repository,
    describe_git_error,
    open_trees,
    run_git,
)
from swe_eval.patch.paths import storable
from swe_eval.sandbox.mirrors import (
    Submodule,
    SubmoduleFinder,
    cached_repository,
    cannot_fetch,
    fetch_commit,
    read_gitmodules,
    resolve_commit,
)
from swe_eval.sandbox.places import (
    CLONES_VARIABLE,
    is_folder,
    is_known_by_commit,
    list_folders,
    list_urls,
)
from swe_eval.tasks.task import Task
from swe_eval.util.env_file import ENV_FILE, holds_keys
from swe_eval.util.ownership import temporary_folder
from swe_eval.util.redaction import redact

_FIXED_COMMIT = {f"GIT_{who}_DATE": "2000-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")}
_LATER_PINS = "later-pins"  # a folder in a copy's .git, and never in a checkout's


class _Module(NamedTuple):
    name: str
    source: "SourceCommit"


@dataclass(frozen=True)
class SourceCommit:
    """A commit with its submodules, which are looked for when they are first needed."""

    git_dir: Path
    commit: str
    place: str | None = None  # its URL or folder. None: it is a copy, and nothing is fetched
    patches: tuple[bytes, ...] = ()  # the task's, which may move a submodule to another commit
    finder: SubmoduleFinder = field(default_factory=SubmoduleFinder, compare=False)

    @property
    def objects(self) -> Path:
        return self.git_dir / "objects"

    @contextmanager
    def open(self) -> Iterator[tuple[GitObjectStore, str]]:
        """Give its objects, and its tree with the submodules' files in it as ordinary files."""
        sources = [s for top in (self, *self._later_pins.values()) for s in top._with_submodules()]
        with open_trees(*dict.fromkeys(source.objects for source in sources)) as trees:
            tree = self._whole_tree(trees)
            trees.origin = BugCommit(
                tree=tree,
                converts_files=any(source._converts_files(trees) for source in sources),
                submodules=dict(self._git_dirs("", ".git")),
                later_pins={pin: s._whole_tree(trees) for pin, s in self._later_pins.items()},
            )
            yield trees, tree

    def lacks(self, task: Task) -> list[str]:
        """List the submodules' commits that could not be had, the task's later ones included."""
        found = {s.commit for s in self._with_submodules()} | self._later_pins.keys()
        pinned = {pin for source in self._with_submodules() for pin in source._pins.values()}
        return sorted({*pinned, *later_pins_of(task)} - found)

    def find_secrets(self, secrets: Collection[str]) -> str | None:
        """Name a file that has one of `secrets`: any in a checkout, or a .env in its history."""
        with self.open() as (trees, tree):
            if paths := set[str]().union(*trees.find_words(tree, secrets).values()):
                return min(paths)
            # Only the top folder's, since a pattern for all folders takes long in a large history.
            listing = (
                "rev-list",
                "--objects",
                "--full-history",
                "--missing=allow-any",
                self.commit,
                "--",
                ENV_FILE.name,
            )
            found = (line.partition(" ") for line in os.fsdecode(self._git(*listing)).splitlines())
            versions = [Entry(path, blob=blob) for blob, _, path in found if path == ENV_FILE.name]
            text = b"".join(trees.contents(versions)).replace(b"\0", b"")  # which UTF-16 has
        return ENV_FILE.name if any(secret.encode() in text for secret in secrets) else None

    def check_out(
        self, folder: Path, git_dir: Path | None = None, *, same_bytes: bool = False
    ) -> None:
        """Write what `git clone --recurse-submodules` would, but with no remote."""
        git_dir = git_dir or folder / ".git"
        self._copy_history(git_dir, same_bytes)
        if self._converts_files(GitObjectStore(git_dir)):
            check_out_converted(git_dir, folder)
        else:
            run_git(git_dir, "read-tree", "--reset", "-u", "HEAD", GIT_WORK_TREE=str(folder))
        for path, (name, source) in self._submodules.items():
            inner, inner_git = folder / path, git_dir / "modules" / name
            if inner.resolve() != folder.resolve() / path:  # as where file names ignore case
                raise InputError(f"{self.commit}: the submodule {path} lies behind a link.")
            source.check_out(inner, inner_git, same_bytes=same_bytes)
            (inner_git / "HEAD").write_text(f"{source.commit}\n")
            link = os.path.relpath(inner_git, inner)
            (inner / ".git").write_bytes(os.fsencode(f"gitdir: {link}\n"))
            run_git(inner_git, "config", "core.worktree", os.path.relpath(inner, inner_git))
            run_git(git_dir, "config", f"submodule.{name}.active", "true")

    def copy_to(self, git_dir: Path) -> None:
        """Make a repository from which a SourceCommit does the same on any machine."""
        self._copy_history(git_dir)
        for name, source in self._submodules.values():
            source.copy_to(git_dir / "modules" / name)
        for pin, source in self._later_pins.items():
            source.copy_to(git_dir / _LATER_PINS / pin)

    def _copy_history(self, git_dir: Path, same_bytes: bool = False) -> None:
        """Make a new repository of the commit and its ancestors, so no later object is in it."""
        create_repository(git_dir)
        # Tags go by ancestry and never by date. Versions that come from `git describe` need them.
        listing = ("for-each-ref", f"--merged={self.commit}", "--format=%(objectname) %(refname)")
        refs = self._git(*listing, "refs/tags")
        refs += f"{self.commit} refs/heads/main\n".encode()
        tips = b"".join(line.split()[0] + b"\n" for line in refs.splitlines())
        if (shallow := self.git_dir / "shallow").exists():
            roots = self._git("rev-list", "--max-parents=0", self.commit).split()
            if cut := set(roots) & set(shallow.read_bytes().split()):
                (git_dir / "shallow").write_bytes(b"".join(root + b"\n" for root in cut))
        copy_objects(tips, self.objects, git_dir, same_bytes=same_bytes)
        (git_dir / "packed-refs").write_bytes(refs)

    def _git(self, *arguments: str) -> bytes:
        # The repository of a removed submodule still names its work tree, which git would enter.
        return run_git(self.git_dir, *arguments, GIT_WORK_TREE=str(self.git_dir))

    @cached_property
    def _layout(self) -> list[Entry]:
        """The commit's submodules and .gitattributes files."""
        with open_trees(self.objects) as trees:
            listing = os.fsdecode(run_git(trees.git_dir, "ls-tree", "-r", "-z", self.commit))
        entries = []
        for line in listing.split("\0")[:-1]:
            details, _, path = line.partition("\t")
            mode, _kind, object_id = details.split()
            entries.append(Entry(path, mode, object_id))
        return [e for e in entries if e.mode == SUBMODULE or is_attributes_file(e.path)]

    @property
    def _pins(self) -> dict[str, str]:
        return {entry.path: entry.blob for entry in self._layout if entry.mode == SUBMODULE}

    def _converts_files(self, trees: GitObjectStore) -> bool:
        with suppress(ValueError):  # a partial clone lacks the file, which a checkout then reports
            return converts_files(trees, self._layout)
        return False

    @cached_property
    def _submodules(self) -> dict[str, _Module]:
        """The submodules that could be had, by path."""
        if not self._pins:
            return {}
        with open_trees(self.objects) as trees:
            declared = read_gitmodules(trees.git_dir, self.commit)
        found = {path: self._find(path, declared.get(path), c) for path, c in self._pins.items()}
        return {path: _Module(declared[path].name, s) for path, s in found.items() if s}

    @cached_property
    def _later_pins(self) -> dict[str, "SourceCommit"]:
        """The submodules as the task's patches move or add them, by commit."""
        if not self.place:
            return {c.name: SourceCommit(c, c.name) for c in self.git_dir.glob(f"{_LATER_PINS}/*")}
        moves = [(m.path, m.commit) for patch in self.patches for m in pin_moves(patch) if m.commit]
        if not moves:
            return {}
        with open_trees(self.objects) as trees:
            tree = self.commit
            for section in (section for patch in self.patches for section in sections(patch)):
                if ".gitmodules" in changes_in(section):
                    with suppress(PatchError):  # which is reported once the whole patch is applied
                        tree = trees.apply(tree, section)
            declared = read_gitmodules(trees.git_dir, tree)
        found = {commit: self._find(path, declared.get(path), commit) for path, commit in moves}
        return {commit: source for commit, source in found.items() if source}

    def _find(self, path: str, submodule: Submodule | None, commit: str) -> "SourceCommit | None":
        if submodule and submodule.is_skipped:
            return None
        found = self.finder.find(self.git_dir, self.place, path, submodule, commit)
        return SourceCommit(found[0], commit, found[1], finder=self.finder) if found else None

    def _with_submodules(self) -> Iterator["SourceCommit"]:
        yield self
        for module in self._submodules.values():
            yield from module.source._with_submodules()

    def _git_dirs(self, prefix: str, git_dir: str) -> Iterator[tuple[str, str]]:
        """Yield each submodule's path in a checkout, with that of its repository."""
        for path, (name, source) in self._submodules.items():
            yield storable(prefix + path), storable(f"{git_dir}/modules/{name}")
            yield from source._git_dirs(f"{prefix}{path}/", f"{git_dir}/modules/{name}")

    def _whole_tree(self, trees: GitObjectStore) -> str:
        """Give the commit's tree with each submodule's files in it."""
        tree = self.commit
        for path, module in self._submodules.items():
            tree = trees.with_folder(tree, path, module.source._whole_tree(trees))
        return tree


def later_pins_of(task: Task) -> list[str]:
    """List the commits to which the task's patches move submodules."""
    patches = (task.gold_patch or b"", task.test_patch)
    return [move.commit for patch in patches for move in pin_moves(patch) if move.commit]


def find_source(
    task: Task, finder: SubmoduleFinder | None = None, *, may_fetch: bool = True
) -> SourceCommit:
    """Find the task's repository and bug commit, and fetch them if need be. Raises InputError."""
    commit = task.spec.base_commit
    if not commit:
        return _commit_folder(task, _require_plain_folder(task))
    finder = finder or SubmoduleFinder()
    patches = (task.gold_patch or b"", task.test_patch)
    for clone, found, name in _find_clones(task, commit):
        return SourceCommit(found, name, str(clone), patches, finder)
    problems = [_explain_folder(task, folder)] if (folder := task.repository_folder) else []
    for url in list_urls(task) if may_fetch else ():
        is_own = url == task.spec.repo
        try:
            git_dir = fetch_commit(url, commit) if is_own else finder.fetch(url, commit)
        except GitCommandError as error:
            problems.append(str(cannot_fetch("repo" if is_own else "repo_copies", url, error)))
            continue
        if full := resolve_commit(git_dir, commit):
            return SourceCommit(git_dir, full, url, patches, finder)
        problems.append(_explain_commit(url, commit))
    first = "" if is_known_by_commit(task) else "write base_commit in full, and "
    raise InputError(
        f"{task.place}: {' '.join(problems)} If the repository is somewhere else now, {first}name "
        f"any clone that has this commit: export {CLONES_VARIABLE}=/path/to/clone"
    )


def list_repository_folders(task: Task) -> list[Path]:
    """List the folders in which a task's code may be, and so its fix, whichever one is used."""
    if not task.spec.base_commit:
        return [task.repository_folder] if task.repository_folder else []
    return [folder for folder, _, _ in _find_clones(task, task.spec.base_commit)]


def _find_clones(task: Task, commit: str) -> Iterator[tuple[Path, Path, str]]:
    """Yield each clone on this machine that has `commit`, its .git, and the commit's full hash."""
    for folder in list_folders(task):
        git_dir = find_git_dir(folder)
        full_hash = resolve_commit(git_dir, commit) if git_dir else None
        if git_dir and full_hash:
            yield folder, git_dir, full_hash


def _require_plain_folder(task: Task) -> Path:
    """Give the folder of a task that names no commit. Raises InputError."""
    folder = task.repository_folder
    if folder and not is_folder(folder):
        raise InputError(
            f"{task.place}: repo: {folder} is not a folder. "
            "Give a git URL, or a path relative to task.yaml."
        )
    if not folder or find_git_dir(folder):
        raise InputError(f"{task.place}: base_commit: is missing. Name the commit with the bug.")
    return folder


def _explain_folder(task: Task, folder: Path) -> str:
    """Say why the folder in `repo` does not give the task's commit."""
    if not is_folder(folder):
        return f"repo: {folder} is not a folder."
    if find_git_dir(folder):
        return _explain_commit(task.spec.repo, str(task.spec.base_commit))
    return (
        f"base_commit: {folder} is not a git repository. Remove base_commit, or name the "
        "repository's top folder, and any folder below it as workdir."
    )


def _explain_commit(place: str, commit: str) -> str:
    return (
        f"base_commit: {redact(place)} has no commit {commit}. "
        "Check the hash, or fetch the branch that holds it."
    )


def find_git_dir(folder: Path) -> Path | None:
    """Give the .git of the repository whose top folder this is, if it is one."""
    with suppress(GitError), Repo(folder, expand_vars=False) as repo:
        if repo.config_reader("repository").get_value("extensions", "objectformat", "") == "sha256":
            raise InputError(f"{folder}: is a SHA-256 repository. swe-eval reads only SHA-1 ones.")
        return Path(repo.common_dir).resolve()
    return None


def _commit_folder(task: Task, folder: Path) -> SourceCommit:
    """Make a commit of a plain folder, in the cache.

    The same content always gives the same commit, so the commit identifies the environment.
    """
    if task.folder.resolve().is_relative_to(folder):
        raise InputError(
            f"{task.place}: repo: {folder} holds this task, so the agent would see the "
            "reference fix. Move the task out of it."
        )
    git_dir, _ = cached_repository(str(folder))
    with temporary_folder() as scratch:  # in the cache, a killed git would leave the index locked
        try:
            trees = GitObjectStore(git_dir, index=scratch / "index")
            paths = list(_files_in(trees, folder))
            tree = trees.add_files(folder, paths)
            if any(map(is_attributes_file, paths)):
                files = list(trees.entries(tree).values())
                tree = trees.edit(tree, as_committed(trees, EMPTY_TREE, tree, files))
            return SourceCommit(git_dir, commit_tree(git_dir, tree))
        except GitCommandError as error:
            problem = describe_git_error(error)
            raise InputError(f"{task.place}: repo: cannot be read ({problem}).") from None


def _files_in(trees: GitObjectStore, folder: Path) -> Iterator[str]:
    """Yield the files that git does not ignore, also those of repositories inside the folder."""
    for path in trees.list_untracked(folder):
        if path.endswith("/"):
            yield from (path + inner for inner in _files_in(trees, folder / path))
        elif not holds_keys(folder / path):
            yield path


def commit_tree(git_dir: Path, tree: str) -> str:
    """Commit `tree` with no parent and a fixed date, so that it always gets the same hash."""
    made = run_git(git_dir, "commit-tree", tree, stdin=b"Initial commit\n", **_FIXED_COMMIT)
    return made.decode().strip()
