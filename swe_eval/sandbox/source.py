"""A task's repository at its bug commit, and checkouts of it that hold nothing later."""

import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from git import Git, GitCommandError, Repo
from git.exc import GitError

from swe_eval.errors import InputError
from swe_eval.redaction import redact
from swe_eval.sandbox.cache import cache_folder
from swe_eval.sandbox.owner import temporary_folder
from swe_eval.sandbox.trees import complaint, copy_objects, create_repository, run_git
from swe_eval.tasks.task import Task

_FIXED_COMMIT = {f"GIT_{who}_DATE": "2000-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")}


@dataclass(frozen=True)
class Source:
    git_dir: Path
    commit: str

    @property
    def objects(self) -> Path:
        return self.git_dir / "objects"

    def check_out(self, folder: Path) -> None:
        self.copy_to(folder / ".git")
        run_git(folder / ".git", "read-tree", "--reset", "-u", "HEAD", GIT_WORK_TREE=str(folder))

    def copy_to(self, git_dir: Path) -> None:
        """Make a new repository of the commit and its ancestors, so no later object is in it."""
        create_repository(git_dir)
        # Tags go by ancestry and never by date. Versions that come from `git describe` need them.
        listing = ("for-each-ref", f"--merged={self.commit}", "--format=%(objectname) %(refname)")
        refs = run_git(self.git_dir, *listing, "refs/tags")
        refs += f"{self.commit} refs/heads/main\n".encode()
        tips = b"".join(line.split()[0] + b"\n" for line in refs.splitlines())
        if (shallow := self.git_dir / "shallow").exists():
            roots = run_git(self.git_dir, "rev-list", "--max-parents=0", self.commit).split()
            if cut := set(roots) & set(shallow.read_bytes().split()):
                (git_dir / "shallow").write_bytes(b"".join(root + b"\n" for root in cut))
        copy_objects(tips, self.objects, git_dir)
        (git_dir / "packed-refs").write_bytes(refs)


def find_source(task: Task) -> Source:
    folder, commit = task.repository_folder, task.spec.base_commit
    if folder and not folder.is_dir():
        raise InputError(
            f"{task.spec_path}: repo: {folder} is not a folder. "
            "Give a git URL, or a path relative to task.yaml."
        )
    git_dir = find_git_dir(folder) if folder else None
    if folder and not git_dir:
        if commit:
            raise InputError(
                f"{task.spec_path}: base_commit: {folder} is not a git repository. "
                "Remove base_commit, or name the repository's top folder."
            )
        return _commit_folder(task, folder)
    if not commit:
        raise InputError(
            f"{task.spec_path}: base_commit: is missing. Name the commit with the bug."
        )
    git_dir = git_dir or _mirror(task, commit)
    if not (full := resolve_commit(git_dir, commit)):
        raise InputError(
            f"{task.spec_path}: base_commit: {redact(task.spec.repo)} has no commit {commit}. "
            "Check the hash, or fetch the branch that holds it."
        )
    return Source(git_dir, full)


def find_git_dir(folder: Path) -> Path | None:
    with suppress(GitError), Repo(folder, expand_vars=False) as repo:
        if repo.config_reader("repository").get_value("extensions", "objectformat", "") == "sha256":
            raise InputError(f"{folder}: is a SHA-256 repository. swe-eval reads only SHA-1 ones.")
        return Path(repo.common_dir).resolve()
    return None


def resolve_commit(git_dir: Path, commit: str) -> str | None:
    with suppress(GitCommandError):
        verify = ("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
        return run_git(git_dir.parent, *verify, GIT_DIR=str(git_dir)).decode().strip()
    return None


def _cached_repository(name: str) -> tuple[Path, FileLock]:
    git_dir = cache_folder() / "repositories" / hashlib.sha256(os.fsencode(name)).hexdigest()[:24]
    git_dir.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(git_dir.with_suffix(".lock"))
    with lock:
        if not (git_dir / "info/exclude").exists():
            shutil.rmtree(git_dir, ignore_errors=True)
            create_repository(git_dir)
    return git_dir, lock


def fetch_everything(url: str) -> Path:
    """Into the cache. The URL's own HEAD becomes refs/wanted/HEAD."""
    git_dir, lock = _cached_repository(url)
    with lock:
        _fetch_branches(git_dir, url, "REPO")
        with suppress(GitCommandError):
            _fetch(git_dir, url, "+HEAD:refs/wanted/HEAD")
    return git_dir


def _fetch_branches(git_dir: Path, url: str, place: str) -> None:
    try:
        _fetch(git_dir, url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    except GitCommandError as error:
        raise InputError(
            f"{place}: {redact(url)} cannot be fetched ({redact(complaint(error))}). "
            "Check the URL and your access to it."
        ) from None


def _fetch(git_dir: Path, url: str, *refspecs: str) -> None:
    """With the user's own git config, for its credentials. The URL is never written down."""
    fetch = ["git", "fetch", "-q", "--no-write-fetch-head", "--update-head-ok", "--", url]
    Git().execute([*fetch, *refspecs], env={"GIT_DIR": str(git_dir), "GIT_TERMINAL_PROMPT": "0"})


def _mirror(task: Task, commit: str) -> Path:
    url = task.spec.repo
    git_dir, lock = _cached_repository(url)
    with lock:
        if not resolve_commit(git_dir, commit):
            _fetch_branches(git_dir, url, f"{task.spec_path}: repo")
        if not resolve_commit(git_dir, commit):
            with suppress(GitCommandError):  # a commit on no branch, such as a pull request's
                _fetch(git_dir, url, f"+{commit}:refs/wanted/{commit}")
    return git_dir


def _commit_folder(task: Task, folder: Path) -> Source:
    """The same content always gives the same commit, so the commit identifies the environment."""
    if task.folder.resolve().is_relative_to(folder):
        raise InputError(
            f"{task.spec_path}: repo: {folder} holds this task, so the agent would see the "
            "reference fix. Move the task out of it."
        )
    git_dir, _ = _cached_repository(str(folder))
    with temporary_folder() as scratch:  # in the cache, a killed git would leave the index locked
        index = str(scratch / "index")
        try:
            run_git(git_dir, "add", "--all", GIT_WORK_TREE=str(folder), GIT_INDEX_FILE=index)
            tree = run_git(git_dir, "write-tree", GIT_INDEX_FILE=index).decode().strip()
            return Source(git_dir, commit_tree(git_dir, tree))
        except GitCommandError as error:
            problem = complaint(error)
            raise InputError(f"{task.spec_path}: repo: cannot be read ({problem}).") from None


def commit_tree(git_dir: Path, tree: str) -> str:
    made = run_git(git_dir, "commit-tree", tree, stdin=b"Initial commit\n", **_FIXED_COMMIT)
    return made.decode().strip()
