"""The connection to a Docker engine."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException
from docker.tls import TLSConfig

from swe_eval.errors import DiskFull, InfrastructureError, InputError
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

ENGINE_ERRORS = (DockerException, OSError)  # the errors of requests are OSErrors
API_SECONDS = 600  # saving a large environment is one slow call


def connect(workers: int = 1) -> docker.DockerClient:
    """Connect to the engine that the docker command would use. Raises InputError."""
    settings: dict[str, Any] = {"timeout": API_SECONDS, "max_pool_size": 2 * workers + 8}
    where = redact(os.environ.get("DOCKER_HOST", ""))
    try:
        if not where and (context := _context()):
            name, endpoint = context
            where = f"{redact(endpoint['base_url'])} (the Docker context '{name}')"
            return docker.DockerClient(**endpoint, **settings)
        return docker.from_env(use_context=False, **settings)
    except ENGINE_ERRORS as error:
        if "Permission denied" in str(error):
            remedy = "Add your user to the 'docker' group"
        elif re.search("No such file|Connection refused", str(error)):
            remedy = "Start it, correct DOCKER_HOST or the context"
        else:  # such as a certificate, or the package that ssh:// needs
            remedy = f"{explanation(error)}. Mend that"
        raise InputError(
            f"The Docker engine cannot be reached at {where or 'its default socket'}. {remedy}, "
            f"or use {option('sandbox', 'local')} or {option('sandbox', 'apptainer')}."
        ) from None


def _context() -> tuple[str, dict[str, Any]] | None:
    """Give the name and endpoint of the current Docker context, unless it is the default.

    docker-py's own lookup quietly takes another engine if the context or config.json is missing.
    """
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    name = os.environ.get("DOCKER_CONTEXT")
    with suppress(OSError, ValueError):
        name = name or json.loads((folder / "config.json").read_bytes()).get("currentContext")
    if not name or name == "default":
        return None
    id = hashlib.sha256(name.encode()).hexdigest()
    try:
        meta = json.loads((folder / "contexts/meta" / id / "meta.json").read_bytes())
        endpoint = meta["Endpoints"]["docker"]
        host, verify = endpoint["Host"], not endpoint.get("SkipTLSVerify")
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"The Docker context '{name}' cannot be read from {folder}. "
            f"Choose one that 'docker context ls' lists, or use {option('sandbox', 'local')}."
        ) from None
    pem = {path.stem: str(path) for path in folder.glob(f"contexts/tls/{id}/docker/*.pem")}
    login = (pem["cert"], pem["key"]) if pem.keys() >= {"cert", "key"} else None
    is_tls = host.startswith("tcp://") and (pem or not verify)
    tls = TLSConfig(login, pem.get("ca"), verify) if is_tls else False
    return name, {"base_url": host, "tls": tls}


def network_mode(on: bool) -> str:
    return os.environ.get("SWE_EVAL_DOCKER_NETWORK", "default") if on else "none"


def explanation(error: Exception) -> str:
    """Give the engine's own words for an error. Raises DiskFull, which has to stop the run."""
    reason = redact(str(getattr(error, "explanation", None) or error)).rstrip(".")
    if "no space left on device" in reason.lower():
        raise DiskFull(f"The Docker engine's disk is full ({reason}). Make room on it.")
    return reason


@contextmanager
def engine_call() -> Iterator[None]:
    """Turn the engine's errors in the block into InfrastructureError."""
    try:
        yield
    except ENGINE_ERRORS as error:
        raise InfrastructureError(f"The Docker engine failed: {explanation(error)}") from None
