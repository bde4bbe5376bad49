"""The `run` command."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

import swe_eval
from swe_eval.cli.flags import (
    TASKS_HELP,
    FailUnder,
    Overrides,
    load_chosen,
    parse_overrides,
    with_flags,
)
from swe_eval.cli.progress import showing_progress
from swe_eval.cli.report import parse_rate, show_results
from swe_eval.errors import InputError
from swe_eval.options import (
    BatchOptions,
    ForkOptions,
    ModelOptions,
    RunOptions,
    SandboxConfig,
    TaskChoice,
)
from swe_eval.util.progress import Observer

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task


@with_flags
def run(
    *,
    tasks: Annotated[
        list[Path] | None,
        Argument(metavar="TASKS...", help=f"{TASKS_HELP} Optional with --from or --fork."),
    ] = None,
    options: RunOptions,
    job: Annotated[  # which JobCommand has already turned into the other options
        Path | None,
        Option(metavar="FILE", help="Options from YAML. Those that are given here replace them."),
    ] = None,
    batch: BatchOptions,
    config: Overrides = None,
    max_steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Steps an attempt may take.")
    ] = None,
    cost_limit: Annotated[
        float | None, Option(metavar="USD", help="What an attempt may spend.")
    ] = None,
    from_run: Annotated[
        Path | None, Option("--from", metavar="RUN", help="Take the tasks of an earlier run.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="CATEGORY",
            help="Only its tasks of this category, blame or verdict; repeatable.",
        ),
    ] = None,
    forking: ForkOptions,
    fail_under: FailUnder = None,
    choice: TaskChoice,
    access: ModelOptions,
    sandboxes: SandboxConfig,
) -> None:
    """Let an agent attempt tasks, then grade and diagnose them.

    With several -m or -s, it makes a run for each pair under one budget, and compares them.

    Example: swe-eval run shipped -m MODEL -j 4 --cost-limit 2 -o trajectories/first
    """
    from swe_eval.runner.run import run_agents

    least_rate = parse_rate(fail_under)
    overrides = parse_overrides(config)
    if max_steps is not None:
        overrides["limits.steps"] = max_steps
    if cost_limit is not None:
        overrides["limits.cost_usd"] = cost_limit

    if from_run:
        chosen = _tasks_of_run(from_run, tasks, only, None, choice)
    elif forking.fork:
        chosen = _tasks_of_run(forking.fork, tasks, only, forking.attempt or 1, choice)
    elif only:
        raise InputError("--only chooses by how an earlier run ended. Add --from RUN.")
    elif tasks:
        chosen = load_chosen(tasks, choice)
    else:
        raise InputError("Name the tasks, as in: swe-eval run TASKS -m MODEL")
    work = partial(run_agents, chosen, options, overrides, forking, access, sandboxes, batch)
    finish_batch(work, batch, least_rate)


def finish_batch(
    work: Callable[[Observer], Sequence[Path]], batch: BatchOptions, least_rate: float | None
) -> NoReturn:
    """Do a batch while showing its progress, print its report or its comparison, and exit."""
    # Libraries print news of their own, and stdout is for results.
    only_results = nullcontext() if batch.dry_run else redirect_stdout(sys.stderr)
    with only_results, showing_progress() as observer:
        folders = work(observer)
    if batch.dry_run:
        raise Exit(0)
    if len(folders) == 1:
        raise Exit(show_results(folders[0], least_rate))
    from swe_eval.cli.matrix_results import show_matrix

    raise Exit(show_matrix(folders, least_rate))


def _tasks_of_run(
    run: Path,
    paths: list[Path] | None,
    only: list[str] | None,
    attempt: int | None,
    choice: TaskChoice,
) -> list["Task"]:
    return swe_eval.tasks_from(
        run,
        paths,
        only=only or (),
        attempt=attempt,
        ids=choice.ids or (),
        ids_file=choice.ids_file,
        filter=choice.filter,
        limit=choice.limit,
        sample=choice.sample,
        seed=choice.seed,
        split=choice.split,
        scripts=choice.scripts,
    )
