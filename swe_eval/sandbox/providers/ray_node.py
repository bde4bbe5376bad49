"""What runs on a cluster's node. It sees no key and no run folder, and calls no model."""

import hashlib
import io
import tarfile
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import ray

from swe_eval.options import SandboxConfig
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.caps import Cap
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.shared_folders import release_idle
from swe_eval.sandbox.source import SourceCommit
from swe_eval.tasks.details import TaskDetails
from swe_eval.tasks.task import Task
from swe_eval.util.option_names import naming_flags
from swe_eval.util.ownership import temporary_folder

Part = Literal["repository", "context"]


class Wanted(Exception):
    """The node has to build, and needs a Part that it was not sent."""


@dataclass(frozen=True)
class NodeSetup:
    """What a node must know of the command that it works for."""

    config: SandboxConfig
    is_command_line: bool  # so that its errors name options as their reader gave them


@dataclass
class Parcel:
    """One task's materials, as they are sent to a node."""

    commit: str = ""
    private_folders: Sequence[Path] = ()
    check: Callable[[Task, BaseSandbox], None] = lambda task, sandbox: None
    find_details: Callable[[Environment], TaskDetails | None] = lambda environment: None
    parts: dict[Part, bytes] = field(default_factory=dict)  # tar archives


class Survey(NamedTuple):
    """What a node says of its sandboxes, and which bases it has."""

    isolated: bool
    missing_caps: list[Cap]
    warning: str
    bases: dict[str, str]  # by task id


class _Unpacked:
    """The Materials in a parcel."""

    def __init__(self, parcel: Parcel, cleanup: ExitStack) -> None:
        self._parcel, self._cleanup = parcel, cleanup
        self.private_folders = parcel.private_folders
        self.check, self.find_details = parcel.check, parcel.find_details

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
    """Hash this installation's code, which decides verdicts."""
    package = Path(__file__).parents[2]
    code_suffixes = (".py", ".sh", ".cjs", ".pl")
    files = sorted(path for path in package.rglob("*") if path.suffix in code_suffixes)
    code = (path.read_bytes() for path in files if "shipped" not in path.relative_to(package).parts)
    return hashlib.sha256(b"\0".join(code)).hexdigest()


def survey(setup: NodeSetup, tasks: Sequence[Task]) -> Survey:
    with ExitStack() as cleanup:
        pool = _environments(setup, Parcel(), cleanup)
        return Survey(pool.isolated, pool.missing_caps, pool.warning, pool.find_bases(tasks))


def trim(setup: NodeSetup, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
    with ExitStack() as cleanup:
        _environments(setup, Parcel(), cleanup).trim(cap_gb, busy, later)


class WorkspaceHost:
    """An actor that holds one workspace. When Ray ends it, its sandbox goes too."""

    def __init__(self) -> None:
        self._held = ExitStack()

    def open(self, setup: NodeSetup, task: Task, parcel: Parcel) -> None:
        with ExitStack() as cleanup:
            environments = _environments(setup, parcel, cleanup)
            self._workspace = cleanup.enter_context(environments.workspace(task, grading=False))
            self._held = cleanup.pop_all()

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return getattr(self._workspace, method)(*arguments, **options)

    def address(self) -> str:
        return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._held.close()
        release_idle()  # since the job may end before the reaper of a killed actor has done it


def _environments(setup: NodeSetup, parcel: Parcel, cleanup: ExitStack) -> Environments:
    cleanup.enter_context(naming_flags(setup.is_command_line))
    environments = Environments(
        _Unpacked(parcel, cleanup), setup.config, threading.Event(), waits_for_pulls=False
    )
    return cleanup.enter_context(closing(environments))
