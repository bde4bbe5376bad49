"""Getting a task's base image: found locally, pulled, or built from its Dockerfile."""

import os
from contextlib import suppress
from tempfile import TemporaryFile

import docker
from docker.errors import APIError, BuildError, DockerException, ImageNotFound, NotFound
from docker.utils import tar

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.files import read_text
from swe_eval.redaction import redact
from swe_eval.tasks.load import TASK_FILES
from swe_eval.tasks.task import Task

ENGINE_ERRORS = (DockerException, OSError)  # the errors of requests are OSErrors
BASE_IMAGE = "swe-eval-base"  # what `make base-image` builds
REMEDY = "Pull or load it, or name another with --image ('make base-image' builds one)."


def network_mode(on: bool) -> str:
    return os.environ.get("SWE_EVAL_DOCKER_NETWORK", "default") if on else "none"


def has_image(client: docker.DockerClient, name: str) -> bool:
    with suppress(APIError):
        return bool(client.images.get(name))
    return False


def image_digest(client: docker.DockerClient, task: Task, replacement: str | None) -> str:
    name = replacement or task.spec.image
    if name is None:
        return _build(client, task)
    try:
        with suppress(ImageNotFound):
            return str(client.images.get(name).id)
        return str(client.images.pull(name).id)
    except ENGINE_ERRORS as error:
        reason = redact(str(getattr(error, "explanation", None) or error)).rstrip(".")
        place = "--image" if replacement else f"{task.spec_path}: image"
        message = f"{place}: '{name}' is not here and could not be pulled ({reason}). {REMEDY}"
        # A registry that is down may come back; an image that does not exist will not.
        final = isinstance(error, NotFound) or "invalid reference format" in reason
        raise (InputError if final else InfrastructureError)(message) from None


def _build(client: docker.DockerClient, task: Task) -> str:
    dockerfile = task.folder / str(task.spec.dockerfile)
    if not dockerfile.is_file():
        raise InputError(f"{task.spec_path}: dockerfile: {dockerfile} is not a file. Correct it.")
    ignore_file = dockerfile.parent / ".dockerignore"
    lines = read_text(ignore_file).splitlines() if ignore_file.exists() else []
    excluded = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    # `COPY . .` must not carry the reference fix or the hidden tests into the image.
    excluded += [f"**/{name}" for name in TASK_FILES]
    try:
        with TemporaryFile() as context:
            tar(dockerfile.parent, excluded, (dockerfile.name, None), context)
            image, _ = client.images.build(
                fileobj=context,
                custom_context=True,
                dockerfile=dockerfile.name,
                network_mode=network_mode(task.spec.setup_network),
                forcerm=True,
            )
    except BuildError as error:
        log = "".join(str(line.get("stream", "")) for line in error.build_log)
        problem = redact(f"{error}\n{log[-1500:]}")
        raise InfrastructureError(f"{dockerfile}: did not build: {problem}") from None
    except ENGINE_ERRORS as error:
        raise InfrastructureError(f"{dockerfile}: did not build: {redact(str(error))}") from None
    return str(image.id)
