"""Environments: a base, a checkout and its setup, built once and kept in the cache."""

import logging
import shutil
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock
from git import GitCommandError

from swe_eval.errors import InfrastructureError
from swe_eval.files import Record, write_record
from swe_eval.sandbox.adoption import adopt
from swe_eval.sandbox.attributes import converts_files
from swe_eval.sandbox.cache import environment_named_by
from swe_eval.sandbox.capture import capture
from swe_eval.sandbox.layers import layer_for
from swe_eval.sandbox.owner import temporary_folder
from swe_eval.sandbox.sandbox import Backend, Sandbox
from swe_eval.sandbox.setup import run_setup
from swe_eval.sandbox.source import Source, later_pins_of
from swe_eval.sandbox.trees import (
    Origin,
    Trees,
    complaint,
    copy_objects,
    create_repository,
    open_trees,
    run_git,
)
from swe_eval.sandbox.variables import FIXED, profile_variables
from swe_eval.tasks.paths import storable
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


class _Built(Record):
    snapshot: str
    profile: dict[str, str]
    as_committed: bool = False
    layer: str | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class Environment:
    task: Task
    backend: Backend
    base: str
    folder: Path
    snapshot: str  # the tree after setup, which every patch is against
    profile: dict[str, str]
    as_committed: bool  # setup is known to have left the tree alone
    layer: str | None  # the name of the one that it is built upon
    origin: Origin | None  # None: a benchmark's image brought the tree
    time_multiplier: float

    @contextmanager
    def sandbox(self, *, network: bool, keep: bool = False) -> Iterator[Sandbox]:
        with self.backend.start(self.folder, self.task, network, keep) as sandbox:
            sandbox.set_variables(self.profile | FIXED | self.task.spec.env)
            yield sandbox

    def published_sandbox(self, *, network: bool) -> AbstractContextManager[Sandbox]:
        """Of a benchmark's own image, with none of our variables."""
        return self.backend.start_base(self.base, self.task, network)

    def trees(self) -> AbstractContextManager[Trees]:
        return open_trees(self.folder / "snapshot/objects", origin=self.origin)


@dataclass(frozen=True)
class Recipe:
    task: Task
    commit: str
    backend: Backend
    base: str
    time_multiplier: float
    lacks: tuple[str, ...] = ()  # submodules' commits, so that it is built anew once they are had

    @cached_property
    def folder(self) -> Path:
        steps = self.task.spec.model_dump(include={"setup", "setup_network", "env", "runner"})
        if self.task.spec.shared_setup:
            steps |= self.task.spec.model_dump(include={"shared_setup", "shared_files"})
        if pins := later_pins_of(self.task):  # the snapshot's repository holds their files
            steps["later_pins"] = pins
        return environment_named_by(self.base, self.commit, steps, *self.lacks)

    def find(self) -> Environment | None:
        record = self.folder / "environment.json"
        if not (record.exists() and self.backend.has(self.folder)):
            return None
        built = _Built.model_validate_json(record.read_bytes())
        where = (self.task, self.backend, self.base, self.folder)
        return Environment(*where, **dict(built), time_multiplier=self.time_multiplier)

    def build(self, source: Source | None, check: Callable[[Sandbox], None]) -> Environment:
        """With no `source`, the base holds the repository, and is taken to be ready.

        `check` sees any other as the agent will, and raises to keep it out of the cache.
        """
        task, folder = self.task, self.folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not self.find():  # else, another process was first
                seconds = task.spec.setup_seconds * self.time_multiplier
                layer = None
                if source:
                    layer = layer_for(task, source, self.backend, self.base, seconds)
                log.info("%s: building its environment, which is then cached", task.id)
                shutil.rmtree(folder, ignore_errors=True)
                create_repository(folder / "snapshot")
                with self.backend.build(folder, self.base, task, layer) as sandbox:
                    if source:
                        built = _build(task, source, sandbox, folder / "snapshot", seconds)
                        built = built.model_copy(update={"layer": layer and layer.name})
                        sandbox.set_variables(built.profile | FIXED | task.spec.env)
                        check(sandbox)
                    else:
                        snapshot, profile = adopt(task, sandbox, folder / "snapshot", seconds)
                        built = _Built(snapshot=snapshot, profile=profile, as_committed=True)
                write_record(folder / "environment.json", built)
            if not (environment := self.find()):
                raise InfrastructureError(f"{task.id}: its environment was removed once built.")
        return environment


def _build(
    task: Task, source: Source, sandbox: Sandbox, snapshot_dir: Path, seconds: float
) -> _Built:
    _upload_checkout(source, sandbox)
    before = sandbox.scan()
    run_setup(task, "setup", sandbox, seconds)
    with source.open() as (trees, start):
        snapshot = trees.edited(capture(sandbox, trees, start, before, capped=False).tree, [])
        origin = _origin_of(trees, snapshot)
        tips = "".join(f"{t}\n" for t in (snapshot, origin.tree, *origin.later_pins.values()))
        copy_objects(tips.encode(), trees.git_dir / "objects", snapshot_dir)
    profile = profile_variables(sandbox)
    as_committed = not origin.changed_by_setup
    return _Built(snapshot=snapshot, profile=profile, as_committed=as_committed, origin=origin)


def _origin_of(trees: Trees, snapshot: str) -> Origin:
    """Add what setup changed to what is known of the bug commit."""
    origin = trees.origin
    assert origin
    changed, known = trees.changes(origin.tree, snapshot), trees.entries(origin.tree)
    return Origin(
        tree=_tree_of(trees, origin.tree),
        converts_files=origin.converts_files or converts_files(trees, changed),
        submodules=origin.submodules,
        later_pins={pin: _tree_of(trees, tree) for pin, tree in origin.later_pins.items()},
        changed_by_setup=bool(changed),
        replaced_blobs={storable(e.path): known[e.path].blob for e in changed if e.path in known},
    )


def _tree_of(trees: Trees, commit: str) -> str:
    """Give a commit's tree, which can be copied without its history."""
    return run_git(trees.git_dir, "rev-parse", f"{commit}^{{tree}}").decode().strip()


def _upload_checkout(source: Source, sandbox: Sandbox) -> None:
    # Python trusts bytecode whose source has the same size and second, so age the sources.
    written = int(time.time()) - 60

    def neutral(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", written
        return member

    with temporary_folder() as checkout, TemporaryFile() as archive:
        try:
            source.check_out(checkout)
        except GitCommandError as error:
            raise InfrastructureError(
                f"Could not check out {source.commit} ({complaint(error)}). "
                "Use a full clone, not a partial one."
            ) from None
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for path in checkout.iterdir():
                tar.add(path, path.name, filter=neutral)
        sandbox.upload(archive, sandbox.root)
