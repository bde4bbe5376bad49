"""Making a command's flags from groups of options, and the arguments that commands share."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import MISSING, fields
from datetime import date
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from typer import Argument, Option
from typer.core import TyperCommand

import swe_eval
from swe_eval.errors import InputError
from swe_eval.options import CliFlag, OptionGroup, TaskChoice

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task

TASKS_HELP = (
    "Task folders, a file of rows, a benchmark such as verified, or shipped; one or several."
)
Tasks = Annotated[list[Path], Argument(metavar="TASKS...", help=TASKS_HELP)]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Overrides = Annotated[
    list[str] | None,
    Option("-c", "--config", metavar="KEY=VALUE", help="Overrides the scaffold; repeatable."),
]
FailUnder = Annotated[
    str | None, Option(metavar="RATE", help="Exit with 1 under this resolve rate, as 0.8 or 80%.")
]

_ONE_COMMAND_EACH = "Repeat the command for each, with its own -o."
_ONE_PROFILE_EACH = (
    "To give each model its own, put them in profiles, and name those with --profiles."
)
_GIVEN_ONCE = {
    **dict.fromkeys(("model", "scaffold", "judge", "job"), _ONE_COMMAND_EACH),
    **dict.fromkeys(("price", "api_base"), _ONE_PROFILE_EACH),
}
_LOCATE = "swe_eval.locate"  # the key of what says that a wrong option came from a job file


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each parameter of `command` that is an OptionGroup into that group's flags.

    The command is called with the groups. A flag that two groups declare is given to both.
    """
    groups = groups_of(command)
    parameters: dict[str, inspect.Parameter] = {}
    for name, own in inspect.signature(command).parameters.items():
        for each in parameters_of(groups[name]) if name in groups else [_for_typer(own)]:
            parameters.setdefault(each.name, each)
    own_names = inspect.signature(command).parameters.keys() - groups.keys()

    @wraps(command)
    def call(**values: Any) -> None:
        arguments = {name: values[name] for name in own_names}
        for name, group in groups.items():
            arguments[name] = group(**{p.name: values[p.name] for p in parameters_of(group)})
        command(**arguments)

    # typer makes its flags from a function's signature and annotations, so both list the flags.
    vars(call)["__signature__"] = inspect.Signature(list(parameters.values()))
    call.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return call


def groups_of(command: Callable[..., None]) -> dict[str, type[OptionGroup]]:
    """Give the groups that a command takes, by the names of its parameters."""
    return {
        name: parameter.annotation
        for name, parameter in inspect.signature(command).parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, OptionGroup)
    }


def parameters_of(group: type[OptionGroup]) -> list[inspect.Parameter]:
    """Describe the group's flags as parameters that typer understands."""
    return [
        _for_typer(
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None if field.default is MISSING else field.default,
                annotation=field.type,
            )
        )
        for field in fields(group)
        if _flag_in(field.type)
    ]


def _flag_in(annotation: Any) -> CliFlag | None:
    extras = get_args(annotation) if get_origin(annotation) is Annotated else ()
    return next((extra for extra in extras if isinstance(extra, CliFlag)), None)


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    """Replace a parameter's CliFlag, if it has one, with typer's own kind of annotation."""
    parameter = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
    if not (flag := _flag_in(parameter.annotation)):
        return parameter
    kind = get_args(parameter.annotation)[0]
    if kind == date | None:  # which typer does not know, and the group reads from text
        kind = str | None
    names = flag.names or ("--" + parameter.name.replace("_", "-"),)
    if kind == bool | None:  # left to typer, which adds --no-NAME
        names = ()
    option = Option(
        *names, help=flag.help, metavar=flag.metavar, envvar=flag.envvar, min=flag.minimum
    )
    return parameter.replace(annotation=Annotated[kind, option])


def load_chosen(paths: list[Path], choice: TaskChoice) -> list["Task"]:
    """Load the tasks at `paths` that `choice` chooses."""
    return swe_eval.load_tasks(
        paths,
        ids=choice.ids or (),
        ids_file=choice.ids_file,
        filter=choice.filter,
        limit=choice.limit,
        sample=choice.sample,
        seed=choice.seed,
        split=choice.split,
        scripts=choice.scripts,
    )


class OneModelCommand(TyperCommand):
    """A command that refuses a second model, price or address, where the parser keeps the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and (remedy := _GIVEN_ONCE.get(str(option.name))):
                raise InputError(
                    f"{'/'.join(option.opts)} is given {count} times, and takes one value. {remedy}"
                )
        return super().parse_args(ctx, args)


class JobCommand(OneModelCommand):
    """A command that takes the options which it is not given from the file that --job names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, _ = self.make_parser(ctx).parse_args(args=list(args))
        given = {name: value for name, value in values.items() if value not in (None, (), [])}
        if "job" in given and "help" not in given:
            from swe_eval.cli.job_file import JobFile
            from swe_eval.util.files import expand_path

            job = JobFile(expand_path(given["job"]), self)
            args = job.add_to(args, given)
            ctx.meta[_LOCATE] = partial(job.locate, given=given)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise InputError(ctx.meta.get(_LOCATE, str)(str(error))) from None


def parse_overrides(settings: list[str] | None) -> dict[str, Any]:
    """Read each -c KEY=VALUE. A prompt is text, and any other value is YAML."""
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
