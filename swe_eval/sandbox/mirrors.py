"""Repositories that are fetched into the cache."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from git import Git, GitCommandError

from swe_eval.errors import InputError
from swe_eval.redaction import redact
from swe_eval.sandbox.cache import cache_folder
from swe_eval.sandbox.trees import complaint, create_repository, run_git

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def resolve_commit(git_dir: Path, commit: str) -> str | None:
    """Give the full hash of `commit`, if the repository has it."""
    with suppress(GitCommandError):
        verify = ("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
        # The repository of a removed submodule still names its work tree, which git would enter.
        place = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(git_dir.parent)}
        return run_git(git_dir.parent, *verify, stdin=b"", **place).decode().strip()
    return None


def cached_repository(name: str) -> tuple[Path, FileLock]:
    """Give the cache's repository for a URL or a folder, and the lock to hold while fetching."""
    git_dir = cache_folder() / "repositories" / hashlib.sha256(os.fsencode(name)).hexdigest()[:24]
    git_dir.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(git_dir.with_suffix(".lock"))
    with lock:
        if not (git_dir / "info/exclude").exists():
            shutil.rmtree(git_dir, ignore_errors=True)
            create_repository(git_dir)
    return git_dir, lock


def fetch_everything(url: str) -> Path:
    """Fetch every branch and tag into the cache. The URL's own HEAD becomes refs/wanted/HEAD."""
    git_dir, lock = cached_repository(url)
    with lock:
        try:
            _fetch(git_dir, url, *_BRANCHES_AND_TAGS)
        except GitCommandError as error:
            raise cannot_fetch("REPO", url, error) from None
        with suppress(GitCommandError):
            _fetch(git_dir, url, "+HEAD:refs/wanted/HEAD")
    return git_dir


def fetch_commit(url: str, commit: str, *, may_prompt: bool = True) -> Path:
    """Give the cache's copy of `url`, fetched if it lacks `commit`. Raises GitCommandError."""
    git_dir, lock = cached_repository(url)
    with lock:
        if not resolve_commit(git_dir, commit):
            _fetch(git_dir, url, *_BRANCHES_AND_TAGS, may_prompt=may_prompt)
        if not resolve_commit(git_dir, commit):
            with suppress(GitCommandError):  # a commit on no branch, such as a pull request's
                _fetch(git_dir, url, f"+{commit}:refs/wanted/{commit}", may_prompt=may_prompt)
    return git_dir


def cannot_fetch(field: str, url: str, error: GitCommandError) -> InputError:
    return InputError(
        f"{field}: {redact(url)} cannot be fetched ({redact(complaint(error))}). "
        "Check the URL and your access to it."
    )


def _fetch(git_dir: Path, url: str, *refspecs: str, may_prompt: bool = True) -> None:
    """Fetch with the user's own git config, for its credentials. The URL is never written down."""
    fetch = ["git", "fetch", "-q", "--no-write-fetch-head", "--update-head-ok", "--", url]
    Git().execute(
        [*fetch, *refspecs],
        env={"GIT_DIR": str(git_dir), "GIT_TERMINAL_PROMPT": "0"},
        start_new_session=not may_prompt,  # ssh asks its questions on the terminal
    )
