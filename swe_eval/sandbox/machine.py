"""How the machine that holds the sandboxes is to be used, and whether its disk has room."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from swe_eval.errors import DiskFull
from swe_eval.files import Positive, Settings
from swe_eval.tasks.task import Task, matching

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


class Machine(Settings):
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
