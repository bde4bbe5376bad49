"""What runs on a cluster's node. It sees no key and no run folder, and calls no model."""

import hashlib
import io
import tarfile
import threading
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import ray

from swe_eval.sandbox.config import SandboxConfig
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.source import SourceCommit
from swe_eval.tasks.task import Task
from swe_eval.util.ownership import temporary_folder

Part = Literal["repository", "context"]


class Wanted(Exception):
    """The node has to build, and needs a Part that it was not sent."""


@dataclass
class Parcel:
    commit: str
    private_folders: Sequence[Path]
    parts: dict[Part, bytes] = field(default_factory=dict)  # tar archives


class _Unpacked:
    def __init__(self, parcel: Parcel, cleanup: ExitStack) -> None:
        self._parcel, self._cleanup = parcel, cleanup
        self.private_folders = parcel.private_folders

    def commit(self, task: Task) -> str:
        return self._parcel.commit

    def source(self, task: Task) -> SourceCommit:
        archive = io.BytesIO(self._part("repository"))
        git_dir = self._cleanup.enter_context(temporary_folder())
        with tarfile.open(fileobj=archive) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
            tar.extractall(git_dir)
        return SourceCommit(git_dir, self._parcel.commit)

    def write_context(self, task: Task, context: IO[bytes]) -> None:
        context.write(self._part("context"))

    def _part(self, name: Part) -> bytes:
        if name not in self._parcel.parts:
            raise Wanted(name)
        return self._parcel.parts[name]


def fingerprint() -> str:
    """Of this installation's code, which decides verdicts."""
    package = Path(__file__).parents[2]
    files = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".sh", ".cjs"))
    code = (path.read_bytes() for path in files if "shipped" not in path.relative_to(package).parts)
    return hashlib.sha256(b"\0".join(code)).hexdigest()


def survey(machine: SandboxConfig, tasks: Sequence[Task]) -> tuple[bool, dict[str, str]]:
    """Whether its sandboxes are isolated, and the bases that it has."""
    with ExitStack() as cleanup:
        environments = _environments(machine, Parcel("", []), cleanup)
        return environments.isolated, environments.find_bases(tasks)


def trim(machine: SandboxConfig, busy: Collection[str], later: Collection[str]) -> None:
    with ExitStack() as cleanup:
        _environments(machine, Parcel("", []), cleanup).trim(busy, later)


class WorkspaceHost:
    """An actor that holds one station. When Ray ends it, its sandbox goes too."""

    def __init__(self) -> None:
        self._held = ExitStack()

    def open(self, machine: SandboxConfig, task: Task, parcel: Parcel) -> None:
        with ExitStack() as cleanup:
            environments = _environments(machine, parcel, cleanup)
            self._workspace = cleanup.enter_context(environments.workspace(task, grading=False))
            self._held = cleanup.pop_all()

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return getattr(self._workspace, method)(*arguments, **options)

    def address(self) -> str:
        return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._held.close()


def _environments(machine: SandboxConfig, parcel: Parcel, cleanup: ExitStack) -> Environments:
    environments = Environments(_Unpacked(parcel, cleanup), machine, threading.Event())
    return cleanup.enter_context(closing(environments))
