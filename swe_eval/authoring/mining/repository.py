"""The user's repository, read through a throwaway one, so that nothing is added to it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from git import GitCommandError

from swe_eval.errors import InputError
from swe_eval.files import expanded
from swe_eval.redaction import redact
from swe_eval.sandbox.mirrors import fetch_everything, resolve_commit
from swe_eval.sandbox.source import find_git_dir
from swe_eval.sandbox.trees import Trees, complaint, open_trees, require_git, run_git
from swe_eval.tasks.task import is_url


@dataclass(frozen=True)
class Repository:
    place: str  # a folder, or a URL without its credentials
    git_dir: Path
    tip: str
    _reader: Path

    @property
    def name(self) -> str:
        last = re.split(r"[/:]", self.place.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        return re.sub(r"[^A-Za-z0-9._-]+", "-", last).strip(".-")[:100] or "task"

    @property
    def is_shallow(self) -> bool:
        return (self.git_dir / "shallow").exists()

    @property
    def how_to_deepen(self) -> str:
        return f"{self.place}: is a shallow clone. Run 'git fetch --unshallow' in it for the rest."

    def as_seen_from(self, folder: Path) -> str:
        return self.place if is_url(self.place) else os.path.relpath(self.place, folder.resolve())

    def git(self, *arguments: str) -> bytes:
        return run_git(self._reader, *arguments)

    def trees(self) -> Trees:
        """New each time, since one remembers every tree that it has listed."""
        return Trees(self._reader)


@contextmanager
def open_repository(given: str, branch: str) -> Iterator[Repository]:
    require_git()
    if is_url(given):
        place = redact(given) if given.startswith("http") else given
        git_dir = fetch_everything(given)
        branch = "refs/wanted/HEAD" if branch == "HEAD" else branch
    else:
        place = str(folder := expanded(given).resolve())
        if not (found := find_git_dir(folder)):
            raise InputError(f"{given}: is not a git repository. Name its top folder, or a URL.")
        git_dir = found
    # A linked work tree has a HEAD of its own.
    own = Path(place, ".git") if Path(place, ".git").is_file() else git_dir
    if not (tip := resolve_commit(own, branch)):
        raise InputError(f"{place}: has no commit at '{branch}'. Name a branch with --branch.")
    with open_trees(git_dir / "objects") as trees:
        repository = Repository(place, git_dir, tip, trees.git_dir)
        if repository.is_shallow:
            shutil.copy(git_dir / "shallow", trees.git_dir)
        try:
            if _lacks_objects(repository):
                raise InputError(
                    f"{place}: is a partial clone, and lacks old files. Clone it without --filter."
                )
            yield repository
        except GitCommandError as error:
            raise InputError(f"{place}: cannot be read ({complaint(error)}).") from None


def _lacks_objects(repository: Repository) -> bool:
    if not any(repository.git_dir.glob("objects/pack/*.promisor")):
        return False
    return bool(
        repository.git("rev-list", "--objects", "--missing=print", "--quiet", repository.tip)
    )
