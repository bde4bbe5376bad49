"""One machine's environments: each is built when it is first wanted, and only once."""

import logging
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.files import shipped
from swe_eval.grading.reference import Reference
from swe_eval.grading.runners import RUNNERS
from swe_eval.runs.machines.sources import Materials
from swe_eval.runs.machines.station import Station
from swe_eval.sandbox.cache import cache_folder, holding_cache
from swe_eval.sandbox.environment import Environment, Recipe
from swe_eval.sandbox.machine import Machine
from swe_eval.sandbox.sandbox import Backend, Sandbox
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

BUILDS_AT_ONCE = 4
TRIAL_PULLS = 3


class Environments:
    """Also the executor of a run that stays on this machine."""

    def __init__(
        self,
        materials: Materials,
        machine: Machine,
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
        recipe = self._recipe(task, self._base(task))
        with self._once(recipe.folder.name):
            if not (environment := recipe.find()):
                source = None if task.benchmark else self._materials.source(task)
                recipe = self._recipe(task, self._base(task, may_be_gone=True))
                if source:
                    recipe = replace(recipe, lacks=tuple(source.lacks(task)))
                with self._building:
                    environment = recipe.build(source, partial(_check_toolchain, task))
        # Setup may have changed a file that a patch needs.
        if not environment.as_committed and task.id not in self._checked:
            with environment.trees() as trees:
                Reference.of(task, trees, environment.snapshot)
            self._checked.add(task.id)
        return environment

    @contextmanager
    def station(self, task: Task, *, grading: bool) -> Iterator[Station]:
        self.require_space()
        with closing(Station(self.of(task), self.require_space)) as station:
            yield station

    def require_space(self) -> None:
        ours = (cache_folder(), Path(tempfile.gettempdir()))
        self._machine.require_space([*ours, *self._backend.disks])

    def trim(self, busy: Collection[str], later: Collection[str]) -> None:
        self._backend.trim(busy, later)

    def _recipe(self, task: Task, base: str) -> Recipe:
        commit = self._materials.commit(task)
        return Recipe(task, commit, self._backend, base, self._machine.time_multiplier)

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


def _check_toolchain(task: Task, sandbox: Sandbox) -> None:
    RUNNERS[task.spec.runner].check_toolchain(sandbox)


def _open_backend(
    machine: Machine, cancel: threading.Event, workers: int, private: Sequence[Path]
) -> Backend:
    if machine.sandbox == "docker":
        from swe_eval.sandbox.docker import DockerBackend

        return DockerBackend(machine, cancel, workers)
    from swe_eval.sandbox.local import LocalBackend

    hidden = [*private, Path.home(), cache_folder(), shipped("tasks"), shipped("trajectories")]
    return LocalBackend(machine.unsafe, hidden, cancel)
