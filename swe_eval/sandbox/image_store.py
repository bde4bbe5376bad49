"""The images that are ours to remove: those that we pulled or built, and our environments."""

import hashlib
import logging
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from swe_eval.files import FORMAT_VERSION, Record, read_record, write_record
from swe_eval.sandbox.cache import cache_folder, environment_folder

log = logging.getLogger(__name__)

ENVIRONMENT_IMAGE = "swe-eval-environment"
CACHE_LABEL = "swe-eval.cache"
BASE_LABEL = "swe-eval.base"


class _Fetched(Record):
    format: int = FORMAT_VERSION
    name: str  # as tasks name it
    references: list[str]  # the names that the engine did not have before
    digest: str
    pulled: bool


class ImageStore:
    def __init__(self, client: docker.DockerClient) -> None:
        self._client, self._api = client, client.api

    def remember(
        self, name: str, references: list[str], digest: str, *, pulled: bool = True
    ) -> None:
        record = _Fetched(name=name, references=references, digest=digest, pulled=pulled)
        write_record(_ledger_path(name), record)

    def trim(self, cap: float, busy: Collection[str], later: Collection[str]) -> None:
        """Remove pulled images and their environments until the rest take at most `cap` bytes."""
        sizes = {image["Id"]: image["Size"] for image in self._api.images()}
        pulled = [f for f in _ledger() if f.pulled and f.references and f.digest in sizes]
        environments = self._environments()

        def built_on(fetched: _Fetched) -> list[str]:
            return [k for k, e in environments.items() if _base_of(e) == fetched.digest]

        weights = {
            f.digest: sizes[f.digest]
            + sum(environments[key]["Size"] - sizes[f.digest] for key in built_on(f))
            for f in pulled
        }
        in_use = {f.digest for f in pulled if f.name in busy}
        # Finished ones go first. Of the rest, the newest is the last that will be wanted again.
        for fetched in sorted(pulled, key=lambda f: f.name in later):
            if sum(weights.values()) > cap and fetched.digest not in in_use:
                removed = [self.remove_environment(key) for key in built_on(fetched)]
                if all(removed) and self._remove(fetched):
                    weights.pop(fetched.digest, None)
                    log.info("Removed %s, to stay under --disk-cap.", fetched.name)

    def remove_all(self) -> list[str]:
        """The engine refuses to remove what a container uses, and that is left."""
        # Newest first, since one environment can be the base of another.
        keys = sorted(self._environments().items(), key=lambda item: -item[1]["Created"])
        removed = [f"{ENVIRONMENT_IMAGE}:{key}" for key, _ in keys if self.remove_environment(key)]
        return removed + [fetched.name for fetched in _ledger() if self._remove(fetched)]

    def _environments(self) -> dict[str, dict[str, Any]]:
        """By key. Other caches may share the engine, and their environments are not ours."""
        return {
            key: image
            for image in self._api.images(ENVIRONMENT_IMAGE)
            for name, _, key in (tag.rpartition(":") for tag in image["RepoTags"] or ())
            if name.rpartition("/")[2] == ENVIRONMENT_IMAGE
            if (image["Labels"] or {}).get(CACHE_LABEL) == str(cache_folder())
            or environment_folder(key).exists()
        }

    def remove_environment(self, key: str) -> bool:
        try:
            with suppress(NotFound):
                self._api.remove_image(f"{ENVIRONMENT_IMAGE}:{key}")
        except APIError:
            return False
        shutil.rmtree(environment_folder(key), ignore_errors=True)
        return True

    def _remove(self, fetched: _Fetched) -> bool:
        """By name, so that an image stays if the user has since given it another."""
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
        _ledger_path(fetched.name).unlink(missing_ok=True)
        return removed


def _base_of(environment: dict[str, Any]) -> str | None:
    return (environment["Labels"] or {}).get(BASE_LABEL)


def _ledger_path(name: str) -> Path:
    return cache_folder() / "images" / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.json"


def _ledger() -> list[_Fetched]:
    """Newest first."""
    found = []
    for path in cache_folder().glob("images/*.json"):
        with suppress(FileNotFoundError):  # another run has just removed it
            found.append((path.stat().st_mtime, read_record(path, _Fetched, "Delete it.")))
    return [fetched for _, fetched in sorted(found, key=lambda pair: -pair[0])]
