"""How this machine is used for sandboxes: the settings, the cache and the free disk space."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import orjson
import platformdirs
from pydantic import Field

from swe_eval.errors import DiskFull
from swe_eval.tasks.task import Task, matching
from swe_eval.util.files import Positive, Settings, expand_path

SandboxKind = Literal["docker", "local"]
Gigabytes = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Platform = Annotated[str, matching(r"\w+/\w+(/\w+)?", "is not a platform. Write it as linux/amd64")]
Mirror = Annotated[
    str,
    matching(
        r"(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+(?=:))(:\d+)?(/[\w.-]+)*/?",
        "is not a registry. Write it as host.example[:port][/prefix], with no https://",
    ),
]

GB = 10**9

RECIPE = 2  # raise it when the same inputs would build something else


class SandboxConfig(Settings):
    sandbox: SandboxKind = "docker"
    image: str | None = None
    unsafe: bool = False
    platform: Platform | None = None
    mirror: Mirror | None = None
    time_multiplier: Positive = 1
    disk_cap: Gigabytes | None = None
    min_free_disk: Gigabytes | None = None

    def builds_base(self, task: Task) -> bool:
        return self.sandbox == "docker" and not (self.image or task.spec.image)

    def base_name(self, task: Task) -> str:
        """Tasks for which it is the same share a base."""
        dockerfile = os.path.normpath(task.folder / str(task.spec.dockerfile))
        return self.image or task.spec.image or dockerfile

    def require_space(self, places: Iterable[Path]) -> None:
        for place in places:
            try:
                total, _, free = shutil.disk_usage(place)
            except OSError:  # such as the folder of an engine on another machine
                continue
            least = self.min_free_disk
            if free < (min(GB, total / 50) if least is None else least * GB):
                raise DiskFull(
                    f"The disk of {place} is nearly full: {free / GB:.2f} GB are left. "
                    "Make room ('swe-eval clean --images' may), or lower --min-free-disk."
                )


def cache_folder() -> Path:
    folder = os.environ.get("SWE_EVAL_CACHE") or platformdirs.user_cache_dir("swe-eval")
    return expand_path(folder).resolve()


def environment_folder(key: str) -> Path:
    return cache_folder() / "environments" / key


def environment_named_by(*inputs: object) -> Path:
    # An image belongs with one cache's snapshot, though several caches may share an engine.
    text = orjson.dumps([RECIPE, str(cache_folder()), *inputs], option=orjson.OPT_SORT_KEYS)
    return environment_folder(hashlib.sha256(text).hexdigest()[:24])


@contextmanager
def holding_cache(*, alone: bool = False) -> Iterator[None]:
    """Runs share the cache. Raises BlockingIOError if it is wanted `alone` while one has it."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache_folder() / "in-use.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield
