"""`clean`: removing what is ours and not in use."""

import logging
import shutil
from contextlib import ExitStack, closing

import docker

from swe_eval.errors import InputError
from swe_eval.files import Record
from swe_eval.sandbox.cache import cache_folder, holding_cache
from swe_eval.sandbox.engine import connect, engine_call
from swe_eval.sandbox.image_store import ImageStore
from swe_eval.sandbox.leftovers import KEPT, is_gone, remove_containers, remove_folders

log = logging.getLogger(__name__)


class Removed(Record):
    containers: list[str]
    folders: list[str]
    images: list[str]


def clean(*, images: bool = False) -> Removed:
    """Remove kept sandboxes, and those of runners that are gone.

    With `images`, also the cached environments and the images that swe-eval pulled or built.
    """

    def abandoned(owner: str) -> bool:
        return owner == KEPT or is_gone(owner)

    with ExitStack() as stack:
        try:
            client = stack.enter_context(closing(connect()))
        except InputError:
            log.warning("No Docker engine answers, so containers and images are left.")
            client = None
        with engine_call():
            containers = remove_containers(client, abandoned) if client else []
            cached_images, cached_folders = _empty_cache(client) if images else ([], [])
    folders = remove_folders(abandoned) + cached_folders
    return Removed(containers=containers, folders=folders, images=cached_images)


def _empty_cache(client: docker.DockerClient | None) -> tuple[list[str], list[str]]:
    try:
        with holding_cache(alone=True):
            images = ImageStore(client).remove_all() if client else []
            local = [path.parent for path in cache_folder().glob("environments/*/built-at")]
            for folder in local:
                (folder / "built-at").unlink()  # first, so that a half of it is never used
                shutil.rmtree(folder, ignore_errors=True)
            return images, [str(folder) for folder in local]
    except BlockingIOError:
        log.warning("A run is using the cache, so images and environments are left.")
        return [], []
