"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Tasks = Annotated[Path, Argument(metavar="TASKS", help="A task folder, or a folder of them.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Ids = Annotated[
    list[str] | None, Option("-i", "--id", metavar="ID_OR_GLOB", help="Only these; repeatable.")
]
Filter = Annotated[str | None, Option("--filter", metavar="REGEX", help="Only ids that match.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Only the first N.")]
Output = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        metavar="RUN",
        help="The run's folder, resumed if it exists. By default, a new one in trajectories/.",
    ),
]
Workers = Annotated[int, Option("-j", "--workers", min=1, metavar="N", help="How many at once.")]
ApiBase = Annotated[
    str | None, Option(metavar="URL", help="The model's endpoint, if not the provider's own.")
]
Sandbox = Annotated[Literal["docker", "local"], Option(help="Where commands run.")]
Image = Annotated[
    str | None, Option("--image", metavar="IMAGE", help="Replaces the tasks' base image.")
]
Unsafe = Annotated[
    bool, Option("--unsafe", help="Let 'local' run with no isolation if bubblewrap is missing.")
]
