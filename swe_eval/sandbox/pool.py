"""The pool that a batch gets its workspaces from. Each environment is built when first wanted."""

import logging
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO, Protocol

from swe_eval.errors import InfrastructureError, InputError, PullLimited
from swe_eval.options import SandboxConfig
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.cache import holding_cache
from swe_eval.sandbox.caps import Cap
from swe_eval.sandbox.disk import require_space
from swe_eval.sandbox.environment import Environment, ImageBuilder
from swe_eval.sandbox.provider import (
    PROVIDERS,
    ImageProvider,
    ProviderContext,
    base_name,
    builds_base,
    builds_base_early,
    require_registry,
)
from swe_eval.sandbox.pull_limit import PullLimit, registry_of
from swe_eval.sandbox.services import require_own_loopback
from swe_eval.sandbox.source import SourceCommit
from swe_eval.sandbox.workspace import Workspace
from swe_eval.tasks.details import (
    TaskDetails,
    UnfitTask,
    details_of,
    remember_details,
    with_details,
)
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task
from swe_eval.util.cache import cache_folder
from swe_eval.util.files import shipped_path
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

BUILDS_AT_ONCE = 4
TRIAL_PULLS = 3


class MachineLost(InfrastructureError):
    """The workspace's machine has gone, and another may do the same work."""


class Materials(Protocol):
    """What environments are built from. A cluster's node has to send for them."""

    private_folders: Sequence[Path]  # which no sandbox may see

    @property
    def check(self) -> Callable[[Task, BaseSandbox], None]:
        """What raises to keep a new environment out of the cache. It may be sent to a node."""

    @property
    def find_details(self) -> Callable[[Environment], TaskDetails | None]:
        """What runs a task that has scripts in place of patches. It too may be sent."""

    def commit(self, task: Task) -> str:
        """Give the task's bug commit."""

    def source(self, task: Task) -> SourceCommit:
        """Give the repository that has that commit."""

    def write_context(self, task: Task, context: IO[bytes]) -> None:
        """Write the tar archive from which the task's Dockerfile is built."""


class WorkspacePool(Protocol):
    """The machine or machines that a batch's sandboxes run on."""

    isolated: bool
    missing_caps: list[Cap]
    cpus: int

    def workspace(self, task: Task, *, grading: bool) -> AbstractContextManager[Workspace]:
        """Open a workspace for the task, and build its environment first if need be.

        Raises PullLimited if the task's image cannot be had for now.
        """

    def find_bases(self, tasks: Sequence[Task]) -> dict[str, str]:
        """Identify the bases that are here already, by task id."""

    def require_some_base(self, tasks: Sequence[Task]) -> None:
        """Raise InputError if none of the tasks can get its base."""

    def has_one_base(self, task: Task) -> bool:
        """Say whether all of the task's workspaces should have the very same base."""

    def require_space(self) -> None:
        """Raise DiskFull if a disk that sandboxes write to is nearly full."""

    def trim(self, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
        """Remove fetched images down to the cap. `busy` and `later` are names of bases."""

    def close(self) -> None: ...


@cache
def warn_once(message: str) -> None:
    log.warning("%s", message)


class Environments:
    """This machine's pool: the tasks' environments, each found or built when first wanted."""

    def __init__(
        self,
        materials: Materials,
        config: SandboxConfig,
        cancel: threading.Event,
        workers: int = 1,
        builds: int = BUILDS_AT_ONCE,
        *,
        waits_for_pulls: bool = True,
    ) -> None:
        """Raises InputError if the provider cannot work here.

        A registry's limit on pulls is waited out, unless the caller has other work to turn to and
        so wants PullLimited at once.
        """
        require_registry(config.mirror)
        provider_class = PROVIDERS.load(config.provider)
        if config.capabilities and not provider_class.grants_capabilities:
            raise InputError(
                f"{option('grading_capabilities')}: the sandbox '{config.provider}' cannot grant "
                f"one. Use {option('sandbox', 'docker')}."
            )
        self._cancel, self._waits_for_pulls = cancel, waits_for_pulls
        self._pull_limits: dict[str, PullLimit] = {}  # by registry
        self._materials, self._config = materials, config
        private = [
            *materials.private_folders,
            Path.home(),
            cache_folder(),
            shipped_path("tasks"),
            shipped_path("trajectories"),
        ]
        context = ProviderContext(config, cancel, workers, private)
        self._provider = provider_class(context)
        self.warning = self._provider.warning
        if self.warning:
            warn_once(self.warning)
        self.isolated, self.cpus = self._provider.isolated, self._provider.cpus
        self.missing_caps = self._provider.missing_caps
        self._held = ExitStack()
        self._held.enter_context(closing(self._provider))
        self._held.enter_context(holding_cache())
        self._building = threading.Semaphore(builds)
        self._bases: dict[str, str] = {}
        self._checked: set[str] = set()
        self._failures: dict[str, InfrastructureError] = {}  # by base or by environment
        self._locks: dict[str, threading.Lock] = {}

    def close(self) -> None:
        self._held.close()

    def find_bases(self, tasks: Sequence[Task]) -> dict[str, str]:
        for name, task in self._one_for_each_base(tasks).items():
            if name not in self._bases and (base := self._provider.find_base(task)):
                self._bases[name] = base
        names = {task.id: base_name(task, self._config) for task in tasks}
        return {id: self._bases[name] for id, name in names.items() if name in self._bases}

    def ready_first(self, tasks: Sequence[Task]) -> list[Task]:
        """Put the tasks whose bases are here first, so that no wait for a pull holds them up."""
        here = self.find_bases(tasks)
        return sorted(tasks, key=lambda task: task.id not in here)

    def has_one_base(self, task: Task) -> bool:
        # One that is built in its turn may be removed and built again, with another digest.
        return builds_base(task, self._config) == builds_base_early(task, self._config)

    def require_some_base(self, tasks: Sequence[Task]) -> None:
        """Build Dockerfiles, and refuse a batch for which no image can be had. Pulls can wait."""
        tasks = [task for task in tasks if not task.refusal]
        self.find_bases(tasks)
        kinds = self._one_for_each_base(tasks)
        failures: list[InfrastructureError] = []
        refusals = 0
        for task in kinds.values():
            needs_trial_pull = not self._bases and len(failures) + refusals < TRIAL_PULLS
            if builds_base_early(task, self._config) or needs_trial_pull:
                waits = self._waits_for_pulls and not self._bases
                try:
                    self._base(task, waits=waits)
                except PullLimited:
                    if waits:
                        raise
                    refusals += 1  # its tasks will wait, when their turn comes
                except InfrastructureError as error:
                    failures.append(error)
        if failures and not self._bases and len(failures) == len(kinds):
            raise InputError(failures[0])
        for failure in failures:
            log.warning("%s Its tasks will end in errors, and the others will run.", failure)

    def of(self, task: Task) -> Environment:
        """Give the task's environment. Raises InfrastructureError if it cannot be built."""
        require_own_loopback(task, self._provider)
        if task.refusal:
            raise UnfitTask(task.id, task.refusal)
        builder = self._builder(task, self._base(task, waits=self._waits_for_pulls))
        with self._once(builder.folder.name):
            if not (environment := builder.find()):
                source = None if task.image_tree else self._materials.source(task)
                base = self._base(task, waits=self._waits_for_pulls, may_be_gone=True)
                builder = self._builder(task, base)
                if source:
                    builder = replace(builder, lacks=tuple(source.lacks(task)))
                with self._building:
                    environment = builder.build(source, partial(self._materials.check, task))
        # Setup may have changed a file that a patch needs.
        if not environment.as_committed and task.id not in self._checked:
            with environment.trees() as trees:
                GoldTree.of(task, trees, environment.snapshot)
            self._checked.add(task.id)
        return self._add_details(environment) if task.has_details_to_find else environment

    def _add_details(self, environment: Environment) -> Environment:
        """Put what running the task shows in place of what was guessed of it."""
        task = environment.task
        with self._once(f"details of {task.id}"):
            # If its grader has none to find, building the environment has found them.
            task = with_details(task, self._materials.find_details(environment) or details_of(task))
            remember_details(task)
        return replace(environment, task=task)

    @contextmanager
    def workspace(self, task: Task, *, grading: bool) -> Iterator[Workspace]:
        self.require_space()
        with closing(Workspace(self.of(task), self.require_space)) as workspace:
            yield workspace

    def require_space(self) -> None:
        ours = (cache_folder(), Path(tempfile.gettempdir()))
        require_space([*ours, *self._provider.disks], self._config.min_free_disk)

    def trim(self, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
        if isinstance(self._provider, ImageProvider):
            self._provider.trim(cap_gb, busy, later)

    def _one_for_each_base(self, tasks: Sequence[Task]) -> dict[str, Task]:
        return {base_name(task, self._config): task for task in tasks}

    def _builder(self, task: Task, base: str) -> ImageBuilder:
        commit = self._materials.commit(task)
        return ImageBuilder(task, commit, self._provider, base, self._config.slowdown)

    def _base(self, task: Task, *, waits: bool, may_be_gone: bool = False) -> str:
        """Find or fetch the task's base. One that `may_be_gone` is looked for again."""
        name = base_name(task, self._config)
        with self._once(name):
            if name not in self._bases or (
                may_be_gone and not builds_base_early(task, self._config)
            ):
                fetch = self._wait_for_base if waits else self._fetch_base
                self._bases[name] = self._provider.find_base(task) or fetch(task)
            return self._bases[name]

    def _wait_for_base(self, task: Task) -> str:
        new = PullLimit(self._config.pull_wait_minutes)
        limit = self._pull_limits.setdefault(registry_of(task, self._config), new)
        # The user may load the image meanwhile.
        return limit.wait_out(
            lambda: self._provider.find_base(task) or self._fetch_base(task), self._cancel
        )

    def _fetch_base(self, task: Task) -> str:
        assert isinstance(self._provider, ImageProvider)
        with self._building:
            return self._provider.fetch_base(task, self._materials.write_context)

    @contextmanager
    def _once(self, key: str) -> Iterator[None]:
        """Let one worker in at a time, and raise an earlier failure in place of trying again."""
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._failures:
                raise copy(self._failures[key])
            try:
                yield
            except InfrastructureError as error:
                self._failures[key] = error
                raise
