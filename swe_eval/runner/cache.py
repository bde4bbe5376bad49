"""`tasks prepare` and `clean`: filling the cache ahead of a run, and emptying it."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing

import docker

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.options import PrepareOptions, SandboxConfig
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.cache import holding_cache
from swe_eval.sandbox.cleanup import KEPT, is_gone, remove_containers, remove_folders
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.providers import apptainer_store
from swe_eval.sandbox.providers.docker_engine import connect, engine_call
from swe_eval.sandbox.providers.docker_images import ImageStore
from swe_eval.sandbox.providers.docker_volumes import remove_programs
from swe_eval.sandbox.shared_folders import release_idle
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.cache import cache_folder
from swe_eval.util.files import Record
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)


def prepare_tasks(
    tasks: Sequence[Task], options: PrepareOptions, sandboxes: SandboxConfig, observer: Observer
) -> dict[str, str | None]:
    """Make each task's environment ready. Gives, by id, None or why that failed."""
    require_tasks(tasks)
    stop_signal, workers = StopSignal(), options.workers
    sources = Sources(tasks, sandboxes)
    environments = Environments(sources, sandboxes, stop_signal.cancel, workers, builds=workers)

    def build(task: Task) -> tuple[str, str | None]:
        try:
            environments.require_space()
            environments.of(task)
        except (InfrastructureError, InputError) as error:
            return task.id, str(error)
        return task.id, None

    failures = {}
    counter = ProgressCounter(observer, len(tasks))
    with closing(environments):
        for task_id, failure in in_parallel(
            build, environments.ready_first(tasks), workers, stop_signal
        ):
            counter.advance(f"{task_id} {'failed' if failure else 'is ready'}")
            failures[task_id] = failure
    return {task.id: failures[task.id] for task in tasks}


class Removed(Record):
    """What `clean` has removed."""

    containers: list[str] = []
    folders: list[str] = []
    images: list[str] = []
    volumes: list[str] = []  # that held agents' programs


def clean(*, images: bool = False) -> Removed:
    """Remove kept sandboxes, and those of runners that are gone.

    With `images`, also the cached environments, the images that swe-eval pulled or built, and its
    copies of agents' programs.
    """

    def abandoned(owner: str) -> bool:
        return owner == KEPT or is_gone(owner)

    with ExitStack() as stack:
        try:
            client = stack.enter_context(closing(connect()))
        except InputError:
            log.warning("No Docker engine answers, so any containers and images in it are left.")
            client = None
        with engine_call():
            containers = remove_containers(client, abandoned) if client else []
            cached = _empty_cache(client) if images else Removed()
    release_idle()
    folders = remove_folders(abandoned) + cached.folders
    return cached.model_copy(update={"containers": containers, "folders": folders})


def _empty_cache(client: docker.DockerClient | None) -> Removed:
    try:
        with holding_cache(alone=True):
            images = ImageStore(client).remove_all() if client else []
            volumes = remove_programs(client) if client else []
            local = [path.parent for path in cache_folder().glob("environments/*/built-at")]
            for folder in local:
                (folder / "built-at").unlink()  # first, so that a half of it is never used
                shutil.rmtree(folder, ignore_errors=True)
            converted, layered = apptainer_store.remove_all()
            folders = [*map(str, local), *layered]
            return Removed(folders=folders, images=images + converted, volumes=volumes)
    except BlockingIOError:
        log.warning("A run is using the cache, so images and environments are left.")
        return Removed()
