"""Finding, pulling or building a task's base image, and removing the images that are ours."""

import hashlib
import logging
import re
import shutil
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import docker
import tenacity
from docker.auth import resolve_repository_name
from docker.errors import (
    APIError,
    BuildError,
    DockerException,
    ImageNotFound,
    InvalidRepository,
    NotFound,
)
from docker.utils import parse_repository_tag, tar

from swe_eval.errors import Cancelled, InfrastructureError, InputError, PullLimited
from swe_eval.options import SandboxConfig
from swe_eval.sandbox.cache import environment_folder
from swe_eval.sandbox.provider import base_name, builds_base_early
from swe_eval.sandbox.providers.docker_engine import ENGINE_ERRORS, explanation, network_mode
from swe_eval.tasks.formats.native import TASK_FILES
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_record
from swe_eval.util.cache import cache_folder
from swe_eval.util.env_file import ENV_FILE, holds_keys
from swe_eval.util.files import FORMAT_VERSION, Record, read_record, read_text
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

log = logging.getLogger(__name__)

BASE_IMAGE = "swe-eval-base"  # what `make base-image` builds
PULL_TRIES = 8

_BUSY = re.compile(r"(status:?|code|HTTP) 50[234]|: 50[234] [A-Z]|EOF$", re.I)
# With containerd's image store, the engine gives the registry's sentence and not its error code.
_LIMITED = re.compile(
    r"toomanyrequests|too many requests|rate limit|(rate|data limit|quota) exceeded"
    r"|(status:?|code:?|HTTP) 429\b",
    re.I,
)
# A failed step quotes the Dockerfile, whatever that says. The quota is the engine's machine's own.
_NOT_THE_REGISTRY = re.compile(r"returned a non-zero code|^ADD failed|disk quota exceeded", re.I)

_FROM = re.compile(r"^FROM +(?:--\S+ +)*(\w[\w./:@-]*)(?: +AS +\S+)? *$", re.I | re.MULTILINE)

ENVIRONMENT_IMAGE = "swe-eval-environment"
CACHE_LABEL = "swe-eval.cache"
BASE_LABEL = "swe-eval.base"


def has_image(client: docker.DockerClient, name: str) -> bool:
    with suppress(APIError):
        return bool(client.images.get(name))
    return False


def mirrored(name: str, mirror: str | None) -> str:
    """Name the same repository and tag under the mirror, in place of its own registry."""
    if not mirror:
        return name
    registry, path = resolve_repository_name(name)
    official = "library/" if registry == "docker.io" and "/" not in path else ""
    return f"{mirror.rstrip('/')}/{official}{path}"


def write_build_context(task: Task, context: IO[bytes]) -> None:
    """Write the archive from which the task's Dockerfile is built, without the task's own files."""
    dockerfile = task.folder / str(task.spec.dockerfile)
    if not dockerfile.is_file():
        raise InputError(f"{task.place}: dockerfile: {dockerfile} is not a file. Correct it.")
    ignore_file = dockerfile.parent / ".dockerignore"
    lines = read_text(ignore_file).splitlines() if ignore_file.exists() else []
    excluded = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    # `COPY . .` must not carry the reference fix or the hidden tests into the image.
    if not task.files_hash:  # Harbor keeps those in other folders, and has no such names
        excluded += [f"**/{name}" for name in (*TASK_FILES, *task.private_files)]
    with_keys = filter(holds_keys, dockerfile.parent.rglob(ENV_FILE.name))
    excluded += [str(path.relative_to(dockerfile.parent)) for path in with_keys]
    tar(dockerfile.parent, excluded, (dockerfile.name, None), context)


class Images:
    """Finds, pulls and builds base images."""

    def __init__(
        self, client: docker.DockerClient, config: SandboxConfig, cancel: threading.Event
    ) -> None:
        self._client, self._config, self._cancel = client, config, cancel
        self._store = ImageStore(client)

    def find(self, name: str) -> str | None:
        """Give the digest of an image that is here already, and is for the wanted platform."""
        with suppress(APIError, InvalidRepository):
            for known_as in (name, mirrored(name, self._config.mirror)):
                with suppress(ImageNotFound):
                    image = self._client.images.get(known_as).attrs
                    actual = f"{image['Os']}/{image['Architecture']}/"
                    if f"{self._config.platform or actual}/".startswith(actual):
                        return str(image["Id"])
        return None

    def pull(self, name: str, place: str) -> str:
        """Pull an image with the user's registry login, and give its digest.

        It waits a few minutes for a registry that is busy, and raises PullLimited for one that
        allows no more pulls. `place` says where the name was given.
        """
        try:
            remote = mirrored(name, self._config.mirror)
            new = [n for n in dict.fromkeys((name, remote)) if not has_image(self._client, n)]
            retrying_while_busy(name, self._cancel)(self._download, remote)
            digest = str(self._client.images.get(remote).id)
            if name in new and "@" not in name:  # so that a run with no --mirror finds it too
                self._client.api.tag(digest, *parse_repository_tag(name))
        except ENGINE_ERRORS as error:
            if is_pull_limit(error):
                raise PullLimited(
                    f"The registry allows no more pulls for now ({explanation(error):.300}). "
                    f"'docker login' raises Docker Hub's limit, and {option('mirror')} pulls from "
                    "another registry."
                ) from None
            raise InfrastructureError(
                f"{place}: '{name}' is not here and could not be pulled ({explanation(error)}). "
                f"Pull or load it, or name another with {option('image')} "
                "(in a checkout, 'make base-image')."
            ) from None
        self._store.remember(name, new, digest)
        if self.find(name) is None:
            raise InfrastructureError(
                f"{place}: '{name}' has no build for {self._config.platform}. "
                f"Change {option('platform')}."
            )
        return digest

    def build(self, task: Task, context: IO[bytes]) -> str:
        """Build the task's Dockerfile, and give the image's digest."""
        dockerfile = task.folder / str(task.spec.dockerfile)
        is_own = not builds_base_early(task, self._config)
        parents = _FROM.findall(read_text(dockerfile)) if is_own and dockerfile.exists() else []
        lacking = [name for name in parents if not has_image(self._client, name)]
        try:
            image, _ = self._client.images.build(
                fileobj=context,
                custom_context=True,
                dockerfile=dockerfile.name,
                network_mode=network_mode(task.spec.setup_network),
                platform=self._config.platform,
                forcerm=True,
            )
        except ENGINE_ERRORS as error:
            problem = explanation(error)
            if is_pull_limit(error):
                raise PullLimited(
                    f"{dockerfile}: the registry allows no more pulls for now ({problem:.300}). "
                    "'docker login' raises Docker Hub's limit."
                ) from None
            if isinstance(error, BuildError):
                output = "".join(str(line.get("stream", "")) for line in error.build_log)
                problem = redact(f"{error}\n{output[-1500:]}")
            raise InfrastructureError(f"{dockerfile}: did not build: {problem}") from None
        digest = str(image.id)
        name = base_name(task, self._config) if is_own else digest
        self._store.remember(name, lacking, digest, pulled=False)
        return digest

    def _download(self, name: str) -> None:
        log.info("Pulling %s", name)
        platform = self._config.platform
        # A failure after the first byte comes as a line of the stream, under status 200.
        for line in self._client.api.pull(name, platform=platform, stream=True, decode=True):
            _sleep(self._cancel, 0)
            if "error" in line:
                raise DockerException(line["error"])


def retrying_while_busy(name: str, cancel: threading.Event) -> tenacity.Retrying:
    """Give a caller that repeats a pull of `name` for a few minutes, while its registry is busy."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_busy),
        wait=tenacity.wait_exponential(2, max=120) + tenacity.wait_random(0, 1),
        stop=tenacity.stop_after_attempt(PULL_TRIES),
        before_sleep=lambda state: log.warning(
            "The registry is busy; pulling %s again in %.0f s.", name, state.upcoming_sleep
        ),
        sleep=partial(_sleep, cancel),
        reraise=True,
    )


def _sleep(cancel: threading.Event, seconds: float) -> None:
    if cancel.wait(seconds):
        raise Cancelled


def is_pull_limit(error: BaseException) -> bool:
    """Say whether a pull, or the FROM line of a build, was refused for a registry's limit."""
    words = _words_of(error)
    if _NOT_THE_REGISTRY.search(words):
        return False
    return getattr(error, "status_code", None) == 429 or bool(_LIMITED.search(words))


def _is_busy(error: BaseException) -> bool:
    return bool(_BUSY.search(_words_of(error))) and not is_pull_limit(error)


def _words_of(error: BaseException) -> str:
    return str(getattr(error, "explanation", None) or error)


class _Fetched(Record):
    """The cache's record of an image that we pulled or built."""

    format: int = FORMAT_VERSION
    name: str  # as tasks name it
    references: list[str]  # the names that the engine did not have before
    digest: str
    pulled: bool

    @property
    def can_be_trimmed(self) -> bool:
        """Whether it was pulled, or built for one task alone, which has named it."""
        return bool(self.references) if self.pulled else self.name != self.digest


class ImageStore:
    """The images that are ours to remove: fetched bases, and environments."""

    def __init__(self, client: docker.DockerClient) -> None:
        self._client, self._api = client, client.api

    def remember(
        self, name: str, references: list[str], digest: str, *, pulled: bool = True
    ) -> None:
        record = _Fetched(name=name, references=references, digest=digest, pulled=pulled)
        write_record(_ledger_path(name), record)

    def trim(self, cap: float, busy: Collection[str], later: Collection[str]) -> None:
        """Remove fetched images and their environments until the rest take at most `cap` bytes."""
        # A base that was built has no name, and so is listed only among all.
        sizes = {image["Id"]: image["Size"] for image in self._api.images(all=True)}
        pulled = [f for f in _ledger() if f.can_be_trimmed and f.digest in sizes]
        environments = self._environments()

        def built_on(fetched: _Fetched) -> list[str]:
            return [k for k, e in environments.items() if _base_of(e) == fetched.digest]

        # In containerd's store a base's size includes its other platforms, so it may be the larger.
        weights = {
            f.digest: sizes[f.digest]
            + sum(max(environments[key]["Size"] - sizes[f.digest], 0) for key in built_on(f))
            for f in pulled
        }
        in_use = {f.digest for f in pulled if f.name in busy}
        # Finished ones go first. Of the rest, the newest is the last that will be wanted again.
        for fetched in sorted(pulled, key=lambda f: f.name in later):
            if sum(weights.values()) > cap and fetched.digest not in in_use:
                removed = [self.remove_environment(key) for key in built_on(fetched)]
                if all(removed) and self._remove(fetched):
                    weights.pop(fetched.digest, None)
                    log.info("Removed %s, to stay under %s.", fetched.name, option("disk_cap"))

    def remove_all(self) -> list[str]:
        """Remove all that no container uses, and give their names."""
        # Newest first, since one environment can be the base of another.
        keys = sorted(self._environments().items(), key=lambda item: -item[1]["Created"])
        removed = [f"{ENVIRONMENT_IMAGE}:{key}" for key, _ in keys if self.remove_environment(key)]
        return removed + [fetched.name for fetched in _ledger() if self._remove(fetched)]

    def _environments(self) -> dict[str, dict[str, Any]]:
        """Give this cache's environments by key. Other caches may share the engine."""
        return {
            key: image
            for image in self._api.images(ENVIRONMENT_IMAGE)
            for name, _, key in (tag.rpartition(":") for tag in image["RepoTags"] or ())
            if name.rpartition("/")[2] == ENVIRONMENT_IMAGE
            if (image["Labels"] or {}).get(CACHE_LABEL) == str(cache_folder())
            or environment_folder(key).exists()
        }

    def remove_environment(self, key: str) -> bool:
        """Remove an environment's image and folder. Gives False if the engine refuses."""
        try:
            with suppress(NotFound):
                self._api.remove_image(f"{ENVIRONMENT_IMAGE}:{key}")
        except APIError:
            return False
        shutil.rmtree(environment_folder(key), ignore_errors=True)
        return True

    def _remove(self, fetched: _Fetched) -> bool:
        """Remove a fetched image by our names for it, so that it stays if it has another."""
        removed = False
        try:
            for reference in fetched.references if fetched.pulled else [fetched.digest]:
                with suppress(NotFound):
                    image = self._client.images.get(reference)
                    if image.id == fetched.digest and (fetched.pulled or not image.tags):
                        self._api.remove_image(reference)
                        removed = True
        except APIError:
            return False
        if fetched.can_be_trimmed and not fetched.pulled:
            removed = True  # if not just now, then with its last environment
            for parent in fetched.references:
                with suppress(APIError):  # another image may be built on it too
                    self._api.remove_image(parent)
        _ledger_path(fetched.name).unlink(missing_ok=True)
        return removed


def _base_of(environment: dict[str, Any]) -> str | None:
    return (environment["Labels"] or {}).get(BASE_LABEL)


def _ledger_path(name: str) -> Path:
    return cache_folder() / "images" / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.json"


def _ledger() -> list[_Fetched]:
    """List the records of fetched images, newest first."""
    found = []
    for path in cache_folder().glob("images/*.json"):
        with suppress(FileNotFoundError):  # another run has just removed it
            found.append((path.stat().st_mtime, read_record(path, _Fetched, "Delete it.")))
    return [fetched for _, fetched in sorted(found, key=lambda pair: -pair[0])]
