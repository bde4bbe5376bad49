"""Getting a task's base image: found locally, pulled, or built from its Dockerfile."""

import logging
import re
import threading
from contextlib import suppress
from typing import IO

import docker
import tenacity
from docker.auth import resolve_repository_name
from docker.errors import APIError, BuildError, DockerException, ImageNotFound, InvalidRepository
from docker.utils import parse_repository_tag, tar

from swe_eval.errors import Cancelled, InfrastructureError, InputError
from swe_eval.files import read_text
from swe_eval.redaction import redact
from swe_eval.sandbox.engine import ENGINE_ERRORS, explanation, network_mode
from swe_eval.sandbox.image_store import ImageStore
from swe_eval.sandbox.machine import Machine
from swe_eval.tasks.folders import TASK_FILES
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

BASE_IMAGE = "swe-eval-base"  # what `make base-image` builds
PULL_TRIES = 8
_REMEDY = "Pull or load it, or name another with --image (in a checkout, 'make base-image')."
_BUSY = re.compile(r"toomanyrequests|too many requests|(status:?|HTTP) (429|50[234])|EOF$", re.I)


def has_image(client: docker.DockerClient, name: str) -> bool:
    with suppress(APIError):
        return bool(client.images.get(name))
    return False


def mirrored(name: str, mirror: str | None) -> str:
    """The same repository and tag, under the mirror in place of its own registry."""
    if not mirror:
        return name
    registry, path = resolve_repository_name(name)
    official = "library/" * (registry == "docker.io" and "/" not in path)
    return f"{mirror.rstrip('/')}/{official}{path}"


def write_build_context(task: Task, context: IO[bytes]) -> None:
    dockerfile = task.folder / str(task.spec.dockerfile)
    if not dockerfile.is_file():
        raise InputError(f"{task.spec_path}: dockerfile: {dockerfile} is not a file. Correct it.")
    ignore_file = dockerfile.parent / ".dockerignore"
    lines = read_text(ignore_file).splitlines() if ignore_file.exists() else []
    excluded = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    # `COPY . .` must not carry the reference fix or the hidden tests into the image.
    excluded += [f"**/{name}" for name in TASK_FILES]
    tar(dockerfile.parent, excluded, (dockerfile.name, None), context)


class Images:
    def __init__(
        self, client: docker.DockerClient, machine: Machine, cancel: threading.Event
    ) -> None:
        self._client, self._machine, self._cancel = client, machine, cancel
        self._store = ImageStore(client)

    def find(self, name: str) -> str | None:
        """The digest of an image that is here already, and is for the wanted platform."""
        with suppress(APIError, InvalidRepository):
            for known_as in (name, mirrored(name, self._machine.mirror)):
                with suppress(ImageNotFound):
                    image = self._client.images.get(known_as).attrs
                    actual = f"{image['Os']}/{image['Architecture']}/"
                    if f"{self._machine.platform or actual}/".startswith(actual):
                        return str(image["Id"])
        return None

    def pull(self, name: str, place: str) -> str:
        """With the user's registry login, which docker-py reads as the docker command does."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_busy),
            wait=tenacity.wait_exponential(2, max=120) + tenacity.wait_random(0, 1),
            stop=tenacity.stop_after_attempt(PULL_TRIES),
            before_sleep=lambda state: log.warning(
                "The registry is busy; pulling %s again in %.0f s.", name, state.upcoming_sleep
            ),
            sleep=self._sleep,
            reraise=True,
        )
        try:
            remote = mirrored(name, self._machine.mirror)
            new = [n for n in dict.fromkeys((name, remote)) if not has_image(self._client, n)]
            retrying(self._download, remote)
            digest = str(self._client.images.get(remote).id)
            if name in new and "@" not in name:  # so that a run with no --mirror finds it too
                self._client.api.tag(digest, *parse_repository_tag(name))
        except ENGINE_ERRORS as error:
            raise InfrastructureError(
                f"{place}: '{name}' is not here and could not be pulled ({explanation(error)}). "
                f"{_REMEDY}"
            ) from None
        self._store.remember(name, new, digest)
        if self.find(name) is None:
            raise InfrastructureError(
                f"{place}: '{name}' has no build for {self._machine.platform}. Change --platform."
            )
        return digest

    def build(self, task: Task, context: IO[bytes]) -> str:
        dockerfile = task.folder / str(task.spec.dockerfile)
        try:
            image, _ = self._client.images.build(
                fileobj=context,
                custom_context=True,
                dockerfile=dockerfile.name,
                network_mode=network_mode(task.spec.setup_network),
                platform=self._machine.platform,
                forcerm=True,
            )
        except BuildError as error:
            output = "".join(str(line.get("stream", "")) for line in error.build_log)
            problem = redact(f"{error}\n{output[-1500:]}")
            raise InfrastructureError(f"{dockerfile}: did not build: {problem}") from None
        except ENGINE_ERRORS as error:
            problem = explanation(error)
            raise InfrastructureError(f"{dockerfile}: did not build: {problem}") from None
        self._store.remember(str(image.id), [], str(image.id), pulled=False)
        return str(image.id)

    def _download(self, name: str) -> None:
        log.info("Pulling %s", name)
        platform = self._machine.platform
        # A failure after the first byte comes as a line of the stream, under status 200.
        for line in self._client.api.pull(name, platform=platform, stream=True, decode=True):
            self._sleep(0)
            if "error" in line:
                raise DockerException(line["error"])

    def _sleep(self, seconds: float) -> None:
        if self._cancel.wait(seconds):
            raise Cancelled


def _is_busy(error: BaseException) -> bool:
    return bool(_BUSY.search(str(getattr(error, "explanation", None) or error)))
