"""Environments: a base, a checkout and its setup, built once and kept in the cache."""

import hashlib
import logging
import posixpath
import re
import shlex
import shutil
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock
from git import GitCommandError

from swe_eval.errors import InfrastructureError
from swe_eval.patch.attributes import as_checked_out, converts_files
from swe_eval.patch.git_objects import (
    SYMLINK,
    BugCommit,
    GitObjectStore,
    copy_objects,
    create_repository,
    describe_git_error,
    open_trees,
    run_git,
)
from swe_eval.patch.paths import is_inside, storable
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.cache import environment_named_by
from swe_eval.sandbox.capture import capture
from swe_eval.sandbox.changes import list_large_folders
from swe_eval.sandbox.image_tree import adopt, find_root
from swe_eval.sandbox.planted_bug import plant_bug, with_hidden_tests
from swe_eval.sandbox.program_files import ProgramFiles
from swe_eval.sandbox.provider import ImageProvider, SandboxProvider
from swe_eval.sandbox.setup import FIXED, SetupFailed, profile_variables, run_setup
from swe_eval.sandbox.source import SourceCommit, later_pins_of
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import Record
from swe_eval.util.ownership import temporary_folder

log = logging.getLogger(__name__)

_OWN_VERSIONS = {"package.json": 1, "package-lock.json": 2}  # how often each states it


class _Built(Record):
    """What an environment's folder records of its build."""

    snapshot: str
    profile: dict[str, str]
    as_committed: bool = False
    layer: str | None = None
    origin: BugCommit | None = None
    root: str | None = None  # of a tree that had to be searched for


@dataclass(frozen=True)
class Environment:
    """A task's base, checkout and setup, from which any number of sandboxes can start."""

    task: Task
    provider: SandboxProvider
    base: str
    folder: Path
    snapshot: str  # the tree after setup, which every patch is against
    profile: dict[str, str]
    as_committed: bool  # setup is known to have left the tree alone
    layer: str | None  # the name of the one that it is built upon
    origin: BugCommit | None  # None: a benchmark's image brought the tree
    test_seconds: float  # the task's limit, scaled for this machine

    @contextmanager
    def sandbox(self, *, network: bool, keep: bool = False) -> Iterator[BaseSandbox]:
        """Start a fresh sandbox, with the task's variables."""
        with self.provider.start(self.folder, self.task, network, keep) as sandbox:
            sandbox.set_variables(self.profile | FIXED | self.task.spec.env)
            yield sandbox

    @contextmanager
    def grading_sandbox(self, *, network: bool) -> Iterator[BaseSandbox]:
        """Do as `sandbox`, with the capabilities that were granted for grading."""
        with self.provider.start_for_grading(self.folder, self.task, network) as sandbox:
            sandbox.set_variables(self.profile | FIXED | self.task.spec.env)
            yield sandbox

    @contextmanager
    def sandbox_with_program(
        self, program: ProgramFiles, *, network: bool, keep: bool
    ) -> Iterator[tuple[BaseSandbox, str]]:
        """Do as `sandbox`, with an agent's program in it. Also gives the program's path there."""
        program.require_apart_from(self.provider.context.private_folders)
        started = self.provider.start_with_program(self.folder, self.task, network, keep, program)
        with started as (sandbox, path):
            sandbox.set_variables(self.profile | FIXED | self.task.spec.env)
            yield sandbox, path

    def published_sandbox(self, *, network: bool) -> AbstractContextManager[BaseSandbox]:
        """Start a benchmark's own image for grading, with none of our variables."""
        assert isinstance(self.provider, ImageProvider)
        return self.provider.start_base(self.base, self.task, network)

    def trees(self) -> AbstractContextManager[GitObjectStore]:
        """Open the git objects of the snapshot, which are on the host."""
        return open_trees(self.folder / "snapshot/objects", origin=self.origin)

    def remove(self) -> None:
        self.provider.remove(self.folder)


@dataclass(frozen=True)
class ImageBuilder:
    """Finds one task's environment in the cache, or builds it."""

    task: Task
    commit: str
    provider: SandboxProvider
    base: str
    time_multiplier: float
    lacks: tuple[str, ...] = ()  # submodules' commits, so that it is built anew once they are had

    @cached_property
    def folder(self) -> Path:
        steps = self.task.spec.model_dump(include={"setup", "setup_network", "env", "runner"})
        if self.task.spec.shared_setup:
            steps |= self.task.spec.model_dump(include={"shared_setup", "shared_files"})
        steps |= self.task.spec.model_dump(include={"workdir"}, exclude_defaults=True)
        if pins := later_pins_of(self.task):  # the snapshot's repository holds their files
            steps["later_pins"] = pins
        if bug := self.task.planted_bug:  # thousands share one base, and each hides its own tests
            patch = hashlib.sha256(bug.patch).hexdigest()
            steps["planted_bug"] = [patch, self.task.spec.repo, self.task.spec.fail_to_pass]
        if self.task.image_tree and (search := self.task.image_tree.search):
            steps["search"] = search
        return environment_named_by(self.base, self.commit, steps, *self.lacks)

    def find(self) -> Environment | None:
        record = self.folder / "environment.json"
        if not (record.exists() and self.provider.has(self.folder)):
            return None
        built = _Built.model_validate_json(record.read_bytes())
        task = with_hidden_tests(self.task, self.folder / "snapshot")
        if built.root and task.image_tree:
            task = replace(task, image_tree=replace(task.image_tree, root=built.root))
        return Environment(
            task=task,
            provider=self.provider,
            base=self.base,
            folder=self.folder,
            test_seconds=self.task.spec.test_seconds * self.time_multiplier,
            **{name: value for name, value in built if name != "root"},
        )

    def build(
        self, source: SourceCommit | None, check: Callable[[BaseSandbox], None]
    ) -> Environment:
        """Check out `source`, run the task's setup, and save the result.

        `check` sees it as the agent will, and raises to keep it out of the cache. With no
        `source`, the base holds the repository, and is taken to be ready.
        """
        task, folder = self.task, self.folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not self.find():  # else, another process was first
                seconds = task.spec.setup_seconds * self.time_multiplier
                layer = None
                if source:
                    _require_workdir(task, source)
                    layer = layer_for(task, source, self.provider, self.base, seconds)
                log.info("%s: building its environment, which is then cached", task.id)
                shutil.rmtree(folder, ignore_errors=True)
                create_repository(folder / "snapshot")
                with self.provider.build(folder, self.base, task, layer) as sandbox:
                    if source:
                        built = _build(task, source, sandbox, folder / "snapshot", seconds)
                        built = built.model_copy(update={"layer": layer and layer.name})
                        sandbox.set_variables(built.profile | FIXED | task.spec.env)
                        check(sandbox)
                    else:
                        built = _take_over(task, sandbox, folder / "snapshot", seconds)
                    with open_trees(folder / "snapshot/objects") as trees:
                        list_large_folders(sandbox, trees.entries(built.snapshot), folder)
                write_record(folder / "environment.json", built)
            if not (environment := self.find()):
                raise InfrastructureError(f"{task.id}: its environment was removed once built.")
        return environment


def _require_workdir(task: Task, source: SourceCommit) -> None:
    """Raise SetupFailed unless the task's workdir is a folder of its commit."""
    workdir = task.spec.workdir
    if workdir == ".":
        return
    with source.open() as (trees, tree):
        if not any(is_inside(path, workdir) for path in trees.entries(tree)):
            problem = f"workdir: the bug commit has no folder '{workdir}'. Give its whole path."
            raise SetupFailed(f"{task.place}: {problem}", problem)


def _build(
    task: Task, source: SourceCommit, sandbox: BaseSandbox, snapshot_dir: Path, seconds: float
) -> _Built:
    _upload_checkout(source, sandbox)
    before = sandbox.scan()
    run_setup(task, "setup", sandbox, seconds)
    with source.open() as (trees, start):
        snapshot = trees.edit(capture(sandbox, trees, start, before, capped=False).tree, [])
        origin = _origin_of(trees, snapshot)
        tips = "".join(f"{t}\n" for t in (snapshot, origin.tree, *origin.later_pins.values()))
        copy_objects(tips.encode(), trees.git_dir / "objects", snapshot_dir)
    profile = profile_variables(sandbox)
    as_committed = not origin.changed_by_setup
    return _Built(snapshot=snapshot, profile=profile, as_committed=as_committed, origin=origin)


def _take_over(task: Task, sandbox: BaseSandbox, snapshot_dir: Path, seconds: float) -> _Built:
    """Do as `_build`, for a tree that the image has set up already."""
    if root := find_root(task, sandbox):
        sandbox.root = root
        sandbox.set_variables({})
    snapshot, profile = adopt(task, sandbox, snapshot_dir, seconds)
    if task.planted_bug:
        snapshot = plant_bug(task, sandbox, snapshot, snapshot_dir, seconds)
    return _Built(snapshot=snapshot, profile=profile, as_committed=True, root=root)


def _origin_of(trees: GitObjectStore, snapshot: str) -> BugCommit:
    """Add what setup changed to what is known of the bug commit."""
    origin = trees.origin
    assert origin
    changed, known = trees.changes(origin.tree, snapshot), trees.entries(origin.tree)
    return BugCommit(
        tree=_tree_of(trees, origin.tree),
        converts_files=origin.converts_files or converts_files(trees, changed),
        submodules=origin.submodules,
        later_pins={pin: _tree_of(trees, tree) for pin, tree in origin.later_pins.items()},
        changed_by_setup=bool(changed),
        replaced_blobs={storable(e.path): known[e.path].blob for e in changed if e.path in known},
    )


def _tree_of(trees: GitObjectStore, commit: str) -> str:
    """Give a commit's tree, which can be copied without its history."""
    return run_git(trees.git_dir, "rev-parse", f"{commit}^{{tree}}").decode().strip()


def _upload_checkout(source: SourceCommit, sandbox: BaseSandbox) -> None:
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
                f"Could not check out {source.commit} ({describe_git_error(error)}). "
                "Use a full clone, not a partial one."
            ) from None
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for path in checkout.iterdir():
                tar.add(path, path.name, filter=neutral)
        sandbox.upload(archive, sandbox.root)


def layer_for(
    task: Task, source: SourceCommit, provider: SandboxProvider, base: str, seconds: float
) -> Path | None:
    """Find or build the layer that holds the task's shared_setup.

    It sees the task's shared_files and nothing else of any commit.
    """
    spec = task.spec
    empty = _empty_layer(task, provider, base) if provider.is_slow_to_build else None
    if not spec.shared_setup:
        return empty
    files = _shared_files(task, source)
    steps = spec.model_dump(include={"shared_setup", "setup_network", "env"})
    steps |= spec.model_dump(include={"workdir"}, exclude_defaults=True)
    digests = {path: _digest(path, content) for path, content in files.items()}
    folder = environment_named_by("layer", base, steps, digests)
    with FileLock(folder.with_suffix(".lock")):
        if not provider.has(folder):
            log.info("%s: running shared_setup, once for all that share it", task.id)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            with provider.build(folder, base, task, empty) as sandbox:
                sandbox.write_files(sandbox.root, files)
                sandbox.chore(f"mkdir -p {shlex.quote(f'{sandbox.root}/{spec.workdir}')}")
                run_setup(task, "shared_setup", sandbox, seconds)
    return folder


def _empty_layer(task: Task, provider: SandboxProvider, base: str) -> Path:
    """Find or build the layer that holds only what the provider itself puts there."""
    folder = environment_named_by("layer", base, [], {})
    with FileLock(folder.with_suffix(".lock")):
        if not provider.has(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            with provider.build(folder, base, task, None):
                pass
    return folder


def _shared_files(task: Task, source: SourceCommit) -> Mapping[str, bytes]:
    with source.open() as (trees, tree):
        known = trees.entries(tree)
        entries = [known[p] for p in task.spec.shared_files if p in known]
        entries = as_checked_out(trees, tree, [e for e in entries if e.mode != SYMLINK])
        return dict(zip((entry.path for entry in entries), trees.contents(entries), strict=True))


def _digest(path: str, content: bytes) -> str:
    """Hash a shared file without the project's own version, which changes no dependency."""
    if count := _OWN_VERSIONS.get(posixpath.basename(path)):
        content = re.sub(rb'"version": *"[^"]*"', b"", content, count=count)
    return hashlib.sha256(content).hexdigest()
