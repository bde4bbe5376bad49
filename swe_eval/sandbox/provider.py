"""What a sandbox provider must do, and the table of providers."""

import os
import re
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from swe_eval.errors import InputError
from swe_eval.options import SandboxConfig, locate_image
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.caps import ALL_CAPS
from swe_eval.sandbox.program_files import ProgramFiles
from swe_eval.tasks.task import Task
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact
from swe_eval.util.registry import Registry

_REGISTRY = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+(?=:))(:\d+)?(/[\w.-]+)*/?")

PROVIDERS: Registry[type["SandboxProvider"]] = Registry(
    "sandbox provider",
    "swe_eval.sandboxes",
    {
        "docker": "swe_eval.sandbox.providers.docker:DockerProvider",
        "apptainer": "swe_eval.sandbox.providers.apptainer:ApptainerProvider",
        "local": "swe_eval.sandbox.providers.local:LocalProvider",
    },
)


@dataclass(frozen=True)
class ProviderContext:
    """What a provider is made with."""

    config: SandboxConfig
    cancel: threading.Event  # set when every command has to end
    workers: int = 1  # how many sandboxes may be open at once
    private_folders: Sequence[Path] = ()  # of this machine, which no sandbox may see


class SandboxProvider(ABC):
    """Builds environments, and starts sandboxes from them. Several threads use it at once.

    Each environment has a `folder` in the cache, which names it and may hold its files. The
    constructor raises InputError if this machine lacks what the provider needs.
    """

    isolated = False  # whether a sandbox is kept from the host's files and from the network
    is_slow_to_build = False  # so that even an empty layer is worth keeping
    grants_capabilities = False  # whether it gives grading sandboxes `config.capabilities`

    def __init__(self, context: ProviderContext) -> None:
        self.context = context
        self.cpus = os.cpu_count() or 1
        self.disks: list[Path] = []  # where it writes, beside the cache and the temporary folder
        self.missing_caps = ALL_CAPS  # those of a task that it cannot apply, which a run records
        self.warning = ""  # what its sandboxes lack on this machine, which the user is told once

    @abstractmethod
    def find_base(self, task: Task) -> str | None:
        """Identify what the task's environment is built on: an image's digest, or a Python.

        When this changes, environments are built anew. Only an ImageProvider may give None.
        """

    @abstractmethod
    def build(
        self, folder: Path, base: str, task: Task, layer: Path | None
    ) -> AbstractContextManager[BaseSandbox]:
        """Open a sandbox for the task's setup, and save it if the block completes.

        It starts as a copy of `layer`, the folder of an earlier build. With no layer its tree is
        empty, unless the task's image brings one.
        """

    @abstractmethod
    def has(self, folder: Path) -> bool:
        """Say whether a build of `folder` was saved, and is still there."""

    @abstractmethod
    def start(
        self, folder: Path, task: Task, network: bool, keep: bool
    ) -> AbstractContextManager[BaseSandbox]:
        """Open a fresh copy of what `build` saved, with the task's limits.

        With `keep`, the copy should outlast the block, and its `kept` say how to look into it.
        Files that are kept in a `util.ownership.kept_folder()` go with 'swe-eval clean'.
        """

    def start_for_grading(
        self, folder: Path, task: Task, network: bool
    ) -> AbstractContextManager[BaseSandbox]:
        """Do as `start`, for tests. No agent works here, so it has what the user has granted."""
        return self.start(folder, task, network, False)

    @contextmanager
    def start_with_program(
        self, folder: Path, task: Task, network: bool, keep: bool, program: ProgramFiles
    ) -> Iterator[tuple[BaseSandbox, str]]:
        """Do as `start`, with an agent's program in the sandbox. Also gives the program's path.

        This copies it each time. A provider that can mount files should do that instead.
        """
        with self.start(folder, task, network, keep) as sandbox:
            place = f"{sandbox.scratch}/swe-eval-program"
            with TemporaryFile() as archive:
                program.write_archive(archive)
                sandbox.upload(archive, place)
            yield sandbox, f"{place}/{program.name}"

    def can_run_services(self, *, network: bool) -> bool:
        """Say whether a sandbox has a loopback of its own, and its bash is process 1."""
        return False

    def remove(self, folder: Path) -> None:
        """Delete what `build` saved."""
        shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:  # noqa: B027 - most providers hold nothing open
        """Let go of what the provider holds open."""


class ImageProvider(SandboxProvider):
    """A provider whose bases are container images. Only these can run a benchmark's tasks."""

    @abstractmethod
    def fetch_base(self, task: Task, write_context: Callable[[Task, IO[bytes]], None]) -> str:
        """Pull or build a base that `find_base` did not find.

        Raises PullLimited at once if a registry allows no more pulls for now.
        """

    @abstractmethod
    def start_base(
        self, base: str, task: Task, network: bool
    ) -> AbstractContextManager[BaseSandbox]:
        """Open a benchmark's image as it was published, history and all, for grading."""

    @abstractmethod
    def trim(self, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
        """Remove fetched images down to the cap: none that is `busy`, and `later` ones last."""


def uses_images(config: SandboxConfig) -> bool:
    """Say whether the chosen provider runs images. Raises InputError if there is no such one."""
    return issubclass(PROVIDERS.load(config.provider), ImageProvider)


def require_usable_for(task: Task, config: SandboxConfig) -> None:
    """Refuse a task whose tree is in its image, if the provider runs no images."""
    if task.image_tree and not uses_images(config):
        raise InputError(
            f"{task.id}: runs in its official image, which needs {option('sandbox', 'docker')} "
            f"or {option('sandbox', 'apptainer')}."
        )


def require_registry(mirror: str | None) -> None:
    """Refuse a mirror that is not a registry's name."""
    if mirror is not None and not _REGISTRY.fullmatch(mirror):
        raise InputError(
            f"{option('mirror')}: {redact(mirror)[:80]!r} is not a registry. "
            "Write it as host.example[:port][/prefix], with no https://."
        )


def builds_base(task: Task, config: SandboxConfig) -> bool:
    """Say whether the task's base is built here from a Dockerfile, and not pulled."""
    return uses_images(config) and not (config.image or task.spec.image)


def builds_base_early(task: Task, config: SandboxConfig) -> bool:
    """Say whether the base is built before a batch begins, to see if its Dockerfile has changed.

    A task whose hash covers its Dockerfile is built in its turn, since each has one of its own.
    """
    return builds_base(task, config) and not task.files_hash


def base_name(task: Task, config: SandboxConfig) -> str:
    """Name the task's base. Tasks with the same name share one."""
    if name := config.image or task.spec.image:
        return locate_image(name, task.folder)
    return os.path.normpath(task.folder / str(task.spec.dockerfile))
