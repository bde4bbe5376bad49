"""The pool that a batch gets its workspaces from. Each environment is built when first wanted."""

import logging
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.runners import RUNNERS
from swe_eval.runner.options import BatchOptions
from swe_eval.runner.sources import Materials, Sources
from swe_eval.sandbox.base import Backend, BaseSandbox
from swe_eval.sandbox.config import SandboxConfig, cache_folder, holding_cache
from swe_eval.sandbox.environment import Environment, ImageBuilder
from swe_eval.sandbox.workspace import Workspace
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task
from swe_eval.util.files import shipped_path

log = logging.getLogger(__name__)

BUILDS_AT_ONCE = 4
TRIAL_PULLS = 3


class MachineLost(InfrastructureError):
    """The station's machine has gone, and another may do the same work."""


class Executor(Protocol):
    isolated: bool
    cpus: int

    def find_bases(self, tasks: Sequence[Task]) -> dict[str, str]: ...
    def require_some_base(self, tasks: Sequence[Task]) -> None: ...
    def workspace(self, task: Task, *, grading: bool) -> AbstractContextManager[Workspace]: ...
    def require_space(self) -> None: ...
    def trim(self, busy: Collection[str], later: Collection[str]) -> None: ...
    def close(self) -> None: ...


def open_executor(sources: Sources, options: BatchOptions, cancel: threading.Event) -> Executor:
    if options.executor == "local":
        return Environments(sources, options, cancel, options.workers + (options.graders or 0))
    if not find_spec("ray"):
        raise InputError("--executor ray needs Ray. Install it: pip install 'swe-eval[ray]'")
    from swe_eval.sandbox.providers.ray import Cluster

    return Cluster(sources, options, cancel)


class Environments:
    """Also the executor of a run that stays on this machine."""

    def __init__(
        self,
        materials: Materials,
        machine: SandboxConfig,
        cancel: threading.Event,
        workers: int = 1,
        builds: int = BUILDS_AT_ONCE,
    ) -> None:
        """Raises InputError if there is no engine, or no bubblewrap."""
        self._materials, self._machine = materials, machine
        self._backend = _open_backend(machine, cancel, workers, materials.private_folders)
        self.isolated, self.cpus = self._backend.isolated, self._backend.cpus
        self._held = ExitStack()
        self._held.enter_context(closing(self._backend))
        self._held.enter_context(holding_cache())
        self._building = threading.Semaphore(builds)
        self._bases: dict[str, str] = {}
        self._checked: set[str] = set()
        self._failures: dict[str, InfrastructureError] = {}  # by base or by environment
        self._locks: dict[str, threading.Lock] = {}

    def close(self) -> None:
        self._held.close()

    def find_bases(self, tasks: Sequence[Task]) -> dict[str, str]:
        """By task id, of those whose base is here already."""
        for name, task in {self._machine.base_name(task): task for task in tasks}.items():
            if name not in self._bases and (base := self._backend.find_base(task)):
                self._bases[name] = base
        found = ((task.id, self._bases.get(self._machine.base_name(task))) for task in tasks)
        return {task_id: base for task_id, base in found if base}

    def require_some_base(self, tasks: Sequence[Task]) -> None:
        """Build Dockerfiles, and refuse a batch for which no image can be had. Pulls can wait."""
        self.find_bases(tasks)
        kinds = {self._machine.base_name(task): task for task in tasks}
        failures: list[InfrastructureError] = []
        for task in kinds.values():
            if self._machine.builds_base(task) or not (self._bases or failures[TRIAL_PULLS - 1 :]):
                try:
                    self._base(task)
                except InfrastructureError as error:
                    failures.append(error)
        if failures and not self._bases and len(failures) == len(kinds):
            raise InputError(failures[0])
        for failure in failures:
            log.warning("%s Its tasks will end in errors, and the others will run.", failure)

    def of(self, task: Task) -> Environment:
        builder = self._recipe(task, self._base(task))
        with self._once(builder.folder.name):
            if not (environment := builder.find()):
                source = None if task.image_tree else self._materials.source(task)
                builder = self._recipe(task, self._base(task, may_be_gone=True))
                if source:
                    builder = replace(builder, lacks=tuple(source.lacks(task)))
                with self._building:
                    environment = builder.build(source, partial(_check_toolchain, task))
        # Setup may have changed a file that a patch needs.
        if not environment.as_committed and task.id not in self._checked:
            with environment.trees() as trees:
                GoldTree.of(task, trees, environment.snapshot)
            self._checked.add(task.id)
        return environment

    @contextmanager
    def workspace(self, task: Task, *, grading: bool) -> Iterator[Workspace]:
        self.require_space()
        with closing(Workspace(self.of(task), self.require_space)) as workspace:
            yield workspace

    def require_space(self) -> None:
        ours = (cache_folder(), Path(tempfile.gettempdir()))
        self._machine.require_space([*ours, *self._backend.disks])

    def trim(self, busy: Collection[str], later: Collection[str]) -> None:
        self._backend.trim(busy, later)

    def _recipe(self, task: Task, base: str) -> ImageBuilder:
        commit = self._materials.commit(task)
        return ImageBuilder(task, commit, self._backend, base, self._machine.time_multiplier)

    def _base(self, task: Task, *, may_be_gone: bool = False) -> str:
        name = self._machine.base_name(task)
        with self._once(name):
            if name not in self._bases or (may_be_gone and not self._machine.builds_base(task)):
                if not (base := self._backend.find_base(task)):
                    with self._building:
                        base = self._backend.fetch_base(task, self._materials.write_context)
                self._bases[name] = base
            return self._bases[name]

    @contextmanager
    def _once(self, key: str) -> Iterator[None]:
        """One worker at a time, and what has failed is not tried again for every attempt."""
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._failures:
                raise copy(self._failures[key])
            try:
                yield
            except InfrastructureError as error:
                self._failures[key] = error
                raise


def _check_toolchain(task: Task, sandbox: BaseSandbox) -> None:
    RUNNERS[task.spec.runner].check_toolchain(sandbox)


def _open_backend(
    machine: SandboxConfig, cancel: threading.Event, workers: int, private: Sequence[Path]
) -> Backend:
    if machine.sandbox == "docker":
        from swe_eval.sandbox.providers.docker import DockerBackend

        return DockerBackend(machine, cancel, workers)
    from swe_eval.sandbox.providers.local import LocalBackend

    hidden = [
        *private,
        Path.home(),
        cache_folder(),
        shipped_path("tasks"),
        shipped_path("trajectories"),
    ]
    return LocalBackend(machine.unsafe, hidden, cancel)
