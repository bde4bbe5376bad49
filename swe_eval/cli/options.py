"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

_CHOICE, _SANDBOX = "Choosing tasks", "Sandbox"

Tasks = Annotated[Path, Argument(metavar="TASKS", help="A task folder, or a folder of them.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Ids = Annotated[
    list[str] | None,
    Option(
        "-i", "--id", metavar="ID_OR_GLOB", help="Only these; repeatable.", rich_help_panel=_CHOICE
    ),
]
Filter = Annotated[
    str | None,
    Option("--filter", metavar="REGEX", help="Only ids that match.", rich_help_panel=_CHOICE),
]
Limit = Annotated[
    int | None, Option(min=1, metavar="N", help="Only the first N.", rich_help_panel=_CHOICE)
]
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
Sandbox = Annotated[
    Literal["docker", "local"], Option(help="Where commands run.", rich_help_panel=_SANDBOX)
]
Image = Annotated[
    str | None,
    Option(
        "--image", metavar="IMAGE", help="Replaces the tasks' base image.", rich_help_panel=_SANDBOX
    ),
]
Unsafe = Annotated[
    bool,
    Option(
        "--unsafe",
        help="Let 'local' run with no isolation if bubblewrap is missing.",
        rich_help_panel=_SANDBOX,
    ),
]
