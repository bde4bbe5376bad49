"""Groups of options that several commands take. Each is written as a function's signature."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import Option

import swe_eval
from swe_eval.cli import options

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task

_Command = TypeVar("_Command", bound=Callable[..., None])


def taking(*groups: Callable[..., None]) -> Callable[[_Command], _Command]:
    """Gives a command the groups' options, in its `**shared`. One of its own takes precedence."""

    def add(command: _Command) -> _Command:
        parameters: dict[str, inspect.Parameter] = {}
        functions: list[Callable[..., None]] = [command, *groups]
        for function in functions:
            for name, parameter in inspect.signature(function).parameters.items():
                parameters.setdefault(name, parameter)
        del parameters["shared"]
        signature = inspect.Signature(list(parameters.values()))
        vars(command).update(__signature__=signature, groups=groups)
        return command

    return add


def gathered(variables: dict[str, Any]) -> dict[str, Any]:
    """All that a command was given, from its locals()."""
    given = dict(variables)
    return {**given.pop("shared"), **given}


def choosing(
    ids: options.Ids = None,
    ids_file: Annotated[
        Path | None, Option(metavar="FILE", help="Only these ids, one on each line.")
    ] = None,
    filter: Annotated[
        str | None, Option("--filter", metavar="REGEX", help="Only ids that match.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N.")] = None,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="N drawn across repositories.")
    ] = None,
    seed: Annotated[
        int,
        Option(metavar="N", min=0, max=2**32, help="Of the sample, the order and a shown half."),
    ] = 0,
    split: options.Split = None,
    scripts: options.Scripts = None,
) -> None:
    """Choosing tasks"""


def chosen_tasks(
    given: dict[str, Any],
    *,
    keep_seed: bool = False,
    load: Callable[..., list["Task"]] | None = None,
) -> list["Task"]:
    """Takes the options that choose tasks out of a command's `given` ones, and loads the tasks."""
    choice = {name: given.pop(name) for name in inspect.signature(choosing).parameters}
    given |= {"seed": choice["seed"]} if keep_seed else {}
    choice["ids"] = choice["ids"] or ()
    return (load or swe_eval.load_tasks)(given.pop("tasks"), **choice)


def provider(
    profiles: Annotated[
        Path | None, Option(metavar="FILE", help="Model profiles, if not the usual file.")
    ] = None,
    api_base: options.ApiBase = None,
    price: Annotated[
        str | None,
        Option(metavar="IN,OUT", help="Dollars a million tokens, in place of litellm's list."),
    ] = None,
) -> None:
    """Reaching a model"""


def machine(
    sandbox: options.SandboxOption = "docker",
    image: options.Image = None,
    unsafe: options.Unsafe = False,
    platform: Annotated[
        str | None, Option(metavar="OS/ARCH", help="Of images, as in linux/amd64.")
    ] = None,
    mirror: options.MirrorOption = None,
    time_multiplier: Annotated[
        float, Option(metavar="X", help="Lengthens the time limits, for a slow machine.")
    ] = 1,
    min_free_disk: Annotated[
        float | None, Option(metavar="GB", help="Stop when less is free. By default 1.")
    ] = None,
) -> None:
    """Sandboxes"""


def batch(
    disk_cap: Annotated[
        float | None,
        Option(metavar="GB", help="Remove images that swe-eval pulled, past this size."),
    ] = None,
    executor: Annotated[
        Literal["local", "ray"], Option(help="Sandboxes here, or on a Ray cluster.")
    ] = "local",
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The cluster's head, if Ray does not find it.")
    ] = None,
    redo: options.Redo = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would run.")] = False,
    fail_under: options.FailUnder = None,
) -> None:
    """Batches"""


def executing(
    tasks: Annotated[
        Path | None, Option("--tasks", metavar="TASKS", help="Where its tasks are, if they moved.")
    ] = None,
    split: options.Split = None,
    scripts: options.Scripts = None,
    sandbox: options.SandboxOfRun = None,
    image: options.Image = None,
    unsafe: options.Unsafe = False,
    mirror: options.MirrorOption = None,
) -> None:
    """Executing a stored attempt"""
