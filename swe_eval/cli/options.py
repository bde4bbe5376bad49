"""Arguments and options that several commands share."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from swe_eval.errors import InputError

TASKS_HELP = "Task folders, a file of rows, a benchmark such as verified, or shipped."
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

Ids = Annotated[
    list[str] | None, Option("-i", "--id", metavar="ID_OR_GLOB", help="Only these; repeatable.")
]
Split = Annotated[str | None, Option(metavar="NAME", help="A benchmark's split. By default test.")]
Scripts = Annotated[
    Path | None, Option(metavar="FOLDER", help="SWE-bench Pro's repository, for its run scripts.")
]

Workers = Annotated[int, Option("-j", "--workers", min=1, metavar="N", help="How many at once.")]
SandboxOption = Annotated[Literal["docker", "local"], Option(help="Where commands run.")]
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
MirrorOption = Annotated[
    str | None,
    Option(metavar="HOST[/PATH]", envvar="SWE_EVAL_MIRROR", help="The registry to pull from."),
]

RunOutputOption = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        metavar="RUN",
        help="The run's folder, resumed if it exists. By default, a new one in trajectories/.",
    ),
]
Redo = Annotated[
    bool, Option("--redo", help="Discard and repeat the attempts that a change has outdated.")
]
SubmittedOnly = Annotated[
    bool,
    Option("--submitted-only", help="Leave tasks with nothing submitted out of the resolve rate."),
]
FailUnder = Annotated[
    str | None, Option(metavar="RATE", help="Exit with 1 under this resolve rate, as 0.8 or 80%.")
]
ApiBase = Annotated[
    str | None, Option(metavar="URL", help="The model's endpoint, if not the provider's own.")
]
OutageMinutes = Annotated[
    float, Option(metavar="N", help="How long to wait for a provider that is down.")
]


class OneModelCommand(TyperCommand):
    """A command that refuses a second model or scaffold, where the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and option.name in ("model", "scaffold", "judge"):
                raise InputError(
                    f"{'/'.join(option.opts)} is given {count} times, and takes one value. "
                    "Repeat the command for each, with its own -o."
                )
        return super().parse_args(ctx, args)


def overrides(settings: list[str] | None) -> dict[str, Any]:
    from swe_eval.util.yaml_text import parse_yaml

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
