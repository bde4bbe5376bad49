"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import swe_eval
from swe_eval.errors import InputError

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task

TASKS_HELP = (
    "Task folders, a file of rows, a Hugging Face id, or verified, lite, multilingual, pro."
)
Tasks = Annotated[Path, Argument(metavar="TASKS", help=TASKS_HELP)]
TasksOfRun = Annotated[
    Path | None, Argument(metavar="TASKS", help=f"{TASKS_HELP} Optional with --from or --fork.")
]
SCAFFOLD_HELP = "A name, a YAML file, or an agent's class as FILE.py:NAME."
Config = Annotated[
    list[str] | None,
    Option("-c", "--config", metavar="KEY=VALUE", help="Overrides the scaffold; repeatable."),
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
MovedTasks = Annotated[
    Path | None, Option("--tasks", metavar="TASKS", help="Where its tasks are, if they moved.")
]

# Which tasks.
Ids = Annotated[
    list[str] | None, Option("-i", "--id", metavar="ID_OR_GLOB", help="Only these; repeatable.")
]
IdsFile = Annotated[Path | None, Option(metavar="FILE", help="Only these ids, one on each line.")]
Filter = Annotated[str | None, Option("--filter", metavar="REGEX", help="Only ids that match.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Only the first N.")]
Sample = Annotated[int | None, Option(min=1, metavar="N", help="N drawn across repositories.")]
Seed = Annotated[
    int, Option(metavar="N", min=0, max=2**32, help="Of the sample, the order and a shown half.")
]
Split = Annotated[str | None, Option(metavar="NAME", help="A benchmark's split. By default test.")]
Scripts = Annotated[
    Path | None, Option(metavar="FOLDER", help="SWE-bench Pro's repository, for its run scripts.")
]

# Where they run.
Workers = Annotated[int, Option("-j", "--workers", min=1, metavar="N", help="How many at once.")]
Sandbox = Annotated[Literal["docker", "local"], Option(help="Where commands run.")]
SandboxOfRun = Annotated[
    Literal["docker", "local"] | None,
    Option(help="Where commands run. By default docker, or as in a run that is restored."),
]
Image = Annotated[
    str | None, Option("--image", metavar="IMAGE", help="Replaces the tasks' base image.")
]
Unsafe = Annotated[
    bool, Option("--unsafe", help="Let 'local' run with no isolation if bubblewrap is missing.")
]
Platform = Annotated[str | None, Option(metavar="OS/ARCH", help="Of images, as in linux/amd64.")]
Mirror = Annotated[
    str | None,
    Option(metavar="HOST[/PATH]", envvar="SWE_EVAL_MIRROR", help="The registry to pull from."),
]
TimeMultiplier = Annotated[
    float, Option(metavar="X", help="Lengthens the time limits, for a slow machine.")
]
MinFreeDisk = Annotated[
    float | None, Option(metavar="GB", help="Stop when less is free. By default 1.")
]

# The batch.
Output = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        metavar="RUN",
        help="The run's folder, resumed if it exists. By default, a new one in trajectories/.",
    ),
]
DiskCap = Annotated[
    float | None, Option(metavar="GB", help="Remove images that swe-eval pulled, past this size.")
]
Executor = Annotated[Literal["local", "ray"], Option(help="Sandboxes here, or on a Ray cluster.")]
RayAddress = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The cluster's head, if Ray does not find it.")
]
Redo = Annotated[
    bool, Option("--redo", help="Set aside and repeat the attempts that a change has outdated.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would run.")]
FailUnder = Annotated[
    str | None, Option(metavar="RATE", help="Exit with 1 under this resolve rate, as 0.8 or 80%.")
]
ApiBase = Annotated[
    str | None, Option(metavar="URL", help="The model's endpoint, if not the provider's own.")
]
Price = Annotated[
    str | None,
    Option(metavar="IN,OUT", help="Dollars a million tokens, in place of litellm's list."),
]
OutageMinutes = Annotated[
    float, Option(metavar="N", help="How long to wait for a provider that is down.")
]
Profiles = Annotated[
    Path | None, Option(metavar="FILE", help="Model profiles, if not the usual file.")
]


def chosen_tasks(
    given: dict[str, Any],
    *,
    keep_seed: bool = False,
    load: Callable[..., list["Task"]] | None = None,
) -> list["Task"]:
    """Takes the options that choose tasks out of a command's `given` ones, and loads the tasks."""
    names = ("filter", "limit", "ids_file", "sample", "split", "scripts")
    choice = {name: given.pop(name, None) for name in names}
    choice["seed"] = given["seed"] if keep_seed else given.pop("seed")
    return (load or swe_eval.load_tasks)(given.pop("tasks"), ids=given.pop("ids") or (), **choice)


def overrides(settings: list[str] | None) -> dict[str, Any]:
    from swe_eval.files import parse_yaml

    values = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(
                f"-c '{setting}': write it as key.path=value, such as limits.steps=50."
            )
        key = key.strip()
        values[key] = value if key.endswith("_prompt") else parse_yaml(value, f"-c {key}")
    return values
