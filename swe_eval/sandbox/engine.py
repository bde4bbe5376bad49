"""The connection to a Docker engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import docker
from docker.errors import DockerException

from swe_eval.errors import DiskFull, InfrastructureError, InputError
from swe_eval.redaction import redact

ENGINE_ERRORS = (DockerException, OSError)  # the errors of requests are OSErrors
API_SECONDS = 600  # saving a large environment is one slow call


def connect(workers: int = 1) -> docker.DockerClient:
    try:
        return docker.from_env(timeout=API_SECONDS, max_pool_size=2 * workers + 8)
    except DockerException as error:
        where = redact(os.environ.get("DOCKER_HOST", "the address of the current Docker context"))
        if "Permission denied" in str(error):
            remedy = "Add your user to the 'docker' group"
        else:
            remedy = "Start it or correct DOCKER_HOST"
        raise InputError(
            f"The Docker engine cannot be reached at {where}. {remedy}, or use --sandbox local."
        ) from None


def network_mode(on: bool) -> str:
    return os.environ.get("SWE_EVAL_DOCKER_NETWORK", "default") if on else "none"


def explanation(error: Exception) -> str:
    """The engine's own words. A full disk is raised instead, since it has to stop the run."""
    reason = redact(str(getattr(error, "explanation", None) or error)).rstrip(".")
    if "no space left on device" in reason.lower():
        raise DiskFull(f"The Docker engine's disk is full ({reason}). Make room on it.")
    return reason


@contextmanager
def engine_call() -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        raise InfrastructureError(f"The Docker engine failed: {explanation(error)}") from None
