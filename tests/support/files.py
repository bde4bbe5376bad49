"""Trees of files, and patches between them, made with the real git."""

import os
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

PROJECT = Path(__file__).parents[2]
RELEASED = PROJECT / "tests/released"


class Link(NamedTuple):
    target: str


class Executable(NamedTuple):
    content: bytes


def write_tree(folder, files):
    """None removes a file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in sorted(files.items(), key=lambda item: item[1] is not None):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif isinstance(content, Executable):
            path.write_bytes(content.content)
            path.chmod(0o755)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def git(folder, *arguments, **variables):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **variables}
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True).stdout


def commit(folder, files, message="Change", **variables):
    write_tree(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "-b", "main")
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--allow-empty", "-m", message, **variables)
    return git(folder, "rev-parse", "HEAD").decode().strip()


def diff(files, changes):
    return _cached_diff(tuple(files.items()), tuple(changes.items()))


@cache  # most tasks have the same two patches
def _cached_diff(files, changes):
    with TemporaryDirectory() as name:
        git(name, "init", "--template=")
        git(write_tree(Path(name), dict(files)), "add", "--all", "--force")
        before = git(name, "write-tree").decode().strip()
        git(write_tree(Path(name), dict(changes)), "add", "--all", "--force")
        return git(name, "diff", "--binary", "--cached", before)
