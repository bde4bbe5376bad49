"""Sandboxes for machines with no engine and no root, as on a cluster: images under Apptainer."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from swe_eval.errors import InfrastructureError
from swe_eval.patch.paths import ROOT
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.caps import reserve_cores
from swe_eval.sandbox.disk import GB, capping_disk
from swe_eval.sandbox.program_files import MOUNT_POINT, ProgramFiles
from swe_eval.sandbox.provider import ImageProvider, ProviderContext, base_name, builds_base
from swe_eval.sandbox.providers import apptainer_store
from swe_eval.sandbox.providers.apptainer_host import Host
from swe_eval.sandbox.providers.apptainer_images import ImageFetcher
from swe_eval.sandbox.providers.apptainer_kept import keep_sandbox
from swe_eval.sandbox.providers.apptainer_sandbox import ApptainerSandbox, Launch, missing_caps
from swe_eval.sandbox.providers.apptainer_store import Archiver, Saved, image_of, read_saved
from swe_eval.tasks.details import UnfitTask
from swe_eval.tasks.task import Spec, Task
from swe_eval.util.option_names import option
from swe_eval.util.ownership import temporary_folder


class ApptainerProvider(ImageProvider):
    """Keeps each environment as archives of what its setup changed in the image."""

    isolated = True

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        self.host = Host.find()
        self._images = ImageFetcher(self.host, context.config, context.cancel)
        self._archiver = Archiver(self.host, context.cancel)
        self.cpus = len(os.sched_getaffinity(0))
        self.missing_caps = missing_caps()

    def find_base(self, task: Task) -> str | None:
        config = self.context.config
        image = None if builds_base(task, config) else self._images.find(base_name(task, config))
        return image.base if image else None

    def fetch_base(self, task: Task, write_context: Callable[[Task, IO[bytes]], None]) -> str:
        config = self.context.config
        name = base_name(task, config)
        if builds_base(task, config):
            raise InfrastructureError(
                f"{name}: Apptainer cannot build a Dockerfile. Name an image in its place, in the "
                f"task or with {option('image')}: one in a registry, or one that was built "
                "elsewhere and brought here with 'docker save -o image.tar'."
            )
        place = option("image") if config.image else f"{task.place}: image"
        return self._images.fetch(name, place).base

    def trim(self, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
        apptainer_store.trim(cap_gb * GB, busy, later)

    def can_run_services(self, *, network: bool) -> bool:
        return not network

    def has(self, folder: Path) -> bool:
        return read_saved(folder) is not None

    @contextmanager
    def build(
        self, folder: Path, base: str, task: Task, layer: Path | None
    ) -> Iterator[BaseSandbox]:
        below = _require_saved(layer) if layer else Saved(image=image_of(base))
        user = below.image.user.partition(":")[0]
        if _keeps_image_defaults(task) and user not in ("", "0", "root"):
            raise UnfitTask(task.id, f"It needs its image's user ({user}) in place of root.")
        network = task.spec.setup_network and not task.image_tree
        with self._prepare(below, layer, task, network) as box:
            with box:
                if not (task.image_tree or layer):  # the image's own tree may hold later commits
                    box.chore(f"rm -rf {ROOT} && mkdir {ROOT}")
                yield box
            self._archiver.save(folder, box.changes, below, layer)

    def start(
        self, folder: Path, task: Task, network: bool, keep: bool
    ) -> AbstractContextManager[BaseSandbox]:
        return self._start(_require_saved(folder), folder, task, network, keep=keep)

    def start_for_grading(
        self, folder: Path, task: Task, network: bool
    ) -> AbstractContextManager[BaseSandbox]:
        return self._start(_require_saved(folder), folder, task, network, is_grading=True)

    @contextmanager
    def start_with_program(
        self, folder: Path, task: Task, network: bool, keep: bool, program: ProgramFiles
    ) -> Iterator[tuple[BaseSandbox, str]]:
        inside = f"{MOUNT_POINT}/{program.name}"
        saved, mounts = _require_saved(folder), {inside: program.path()}
        with self._start(saved, folder, task, network, keep=keep, mounts=mounts) as box:
            yield box, inside

    def start_base(
        self, base: str, task: Task, network: bool
    ) -> AbstractContextManager[BaseSandbox]:
        return self._start(Saved(image=image_of(base)), None, task, network, is_grading=True)

    @contextmanager
    def _start(
        self,
        saved: Saved,
        folder: Path | None,
        task: Task,
        network: bool,
        *,
        keep: bool = False,
        mounts: Mapping[str, Path] | None = None,
        is_grading: bool = False,
    ) -> Iterator[BaseSandbox]:
        with self._prepare(saved, folder, task, network, task.spec, mounts, is_grading) as box:
            with box, capping_disk(box, box.changes, task.spec.disk_mb):
                yield box
            if keep and folder:
                box.kept = keep_sandbox(box, folder, saved)

    @contextmanager
    def _prepare(
        self,
        saved: Saved,
        folder: Path | None,
        task: Task,
        network: bool,
        limits: Spec | None = None,
        mounts: Mapping[str, Path] | None = None,
        is_grading: bool = False,
    ) -> Iterator[ApptainerSandbox]:
        """Launch a sandbox for the caller to enter. Its files stay until the end of this block."""
        workdir = saved.image.workdir if _keeps_image_defaults(task) else "/"
        cpus = limits.cpus if limits and "CPU" not in self.missing_caps else self.cpus
        with (
            self._archiver.unpacked(saved, folder) as layers,
            temporary_folder() as place,
            reserve_cores(cpus) as cores,
        ):
            launch = Launch(
                self.host,
                layers,
                network,
                workdir,
                limits,
                mounts or {},
                is_grading=is_grading,
                cores=cores,
                image_variables=saved.image.variables,
            )
            yield ApptainerSandbox(launch, place, task.root, self.context.cancel)


def _keeps_image_defaults(task: Task) -> bool:
    """Say whether the task is to have its image's user and working directory, as Harbor's are."""
    return bool(task.image_tree and task.image_tree.search)


def _require_saved(folder: Path) -> Saved:
    if not (saved := read_saved(folder)):
        raise InfrastructureError(f"The environment in {folder} has been removed from the cache.")
    return saved
