"""The commands that make a run."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

import swe_eval
from swe_eval.cli import groups, options
from swe_eval.cli.report import parse_rate, show_results
from swe_eval.errors import InputError

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task


@groups.taking(groups.choosing, groups.provider, groups.machine, groups.batch)
def run(
    tasks: options.TasksOfRun = None,
    model: Annotated[
        str | None,
        Option("-m", "--model", metavar="MODEL", help="A litellm name, a profile, or replay:PATH."),
    ] = None,
    output: options.RunOutputOption = None,
    workers: options.Workers = 1,
    attempts: Annotated[
        int, Option("-k", "--attempts", min=1, metavar="N", help="Attempts at each task.")
    ] = 1,
    graders: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Gradings at once. By default -j, or the CPUs if fewer."),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="USD", help="What the run may spend, over all its resumes.")
    ] = None,
    max_context: Annotated[
        int | None, Option(min=1, metavar="TOKENS", help="A window smaller than the model's.")
    ] = None,
    outage_minutes: options.OutageMinutes = 240,
    scaffold: Annotated[
        str | None, Option("-s", "--scaffold", metavar="SCAFFOLD", help=options.SCAFFOLD_HELP)
    ] = None,
    config: options.Config = None,
    from_run: Annotated[
        Path | None, Option("--from", metavar="RUN", help="Take the tasks of an earlier run.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="CATEGORY", help="Only the tasks that failed that way in it; repeatable."),
    ] = None,
    fork: Annotated[
        Path | None, Option(metavar="RUN", help="Go on from its attempts, with its settings.")
    ] = None,
    at: Annotated[
        int | None, Option(min=0, metavar="N", help="The last step to keep. By default, all.")
    ] = None,
    attempt: Annotated[
        int | None, Option(min=1, metavar="N", help="The attempt to fork. By default the first.")
    ] = None,
    hint: Annotated[
        str | None, Option(metavar="TEXT", help="What the model is told at the fork.")
    ] = None,
    stream: Annotated[
        bool | None, Option(help="Show steps as they happen. By default, with one task.")
    ] = None,
    max_steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Steps an attempt may take.")
    ] = None,
    cost_limit: Annotated[
        float | None, Option(metavar="USD", help="What an attempt may spend.")
    ] = None,
    show_tests: Annotated[
        Literal["none", "half", "all"], Option(help="Hidden tests to show.")
    ] = "none",
    forbid_test_use: Annotated[
        bool, Option("--forbid-test-use", help="Tell the agent not to use them.")
    ] = False,
    keep: Annotated[
        bool, Option("--keep", help="Leave each agent's sandbox to look into.")
    ] = False,
    sandbox: options.SandboxOfRun = None,
    **shared: Any,
) -> None:
    """Let an agent attempt tasks, then grade and diagnose them.

    Example: swe-eval run shipped -m MODEL -j 4 --cost-limit 2 -o trajectories/first
    """
    given = groups.gathered(locals())
    least_rate = parse_rate(given.pop("fail_under"))
    limits = {"limits.steps": given.pop("max_steps"), "limits.cost_usd": given.pop("cost_limit")}
    overrides = options.overrides(given.pop("config"))
    overrides |= {key: value for key, value in limits.items() if value is not None}
    chosen = _tasks_to_run(given)
    work = partial(swe_eval.run, chosen, overrides=overrides, **given)
    _finish(work, given["dry_run"], least_rate)


@groups.taking(groups.choosing, groups.machine, groups.batch)
def grade(
    tasks: options.Tasks,
    predictions: Annotated[
        Path | None,
        Option(
            "-p", "--predictions", metavar="PATH", help="A SWE-bench predictions file, or a run."
        ),
    ] = None,
    gold: Annotated[bool, Option("--gold", help="Grade the reference fixes.")] = False,
    submitted_only: options.SubmittedOnly = False,
    output: options.RunOutputOption = None,
    workers: options.Workers = 1,
    **shared: Any,
) -> None:
    """Grade and diagnose patches that already exist.

    Example: swe-eval grade tasks -p preds.jsonl -o trajectories/graded
    """
    given = groups.gathered(locals())
    least_rate = parse_rate(given.pop("fail_under"))
    chosen = groups.chosen_tasks(given, keep_seed=True)
    _finish(partial(swe_eval.grade, chosen, **given), given["dry_run"], least_rate)


def _finish(work: Callable[[], Path], dry_run: bool, least_rate: float | None) -> None:
    with nullcontext() if dry_run else redirect_stdout(sys.stderr):  # Ray prints its own news
        folder = work()
    raise typer.Exit(0 if dry_run else show_results(folder, least_rate))


def _tasks_to_run(given: dict[str, Any]) -> list["Task"]:
    earlier, only, fork = given.pop("from_run"), given.pop("only"), given["fork"]
    if earlier or fork:
        attempt = None if earlier else given["attempt"] or 1
        load = partial(swe_eval.tasks_from, earlier or fork, only=only or (), attempt=attempt)
        return groups.chosen_tasks(given, keep_seed=True, load=load)
    if only:
        raise InputError("--only chooses by how an earlier run ended. Add --from RUN.")
    if not given["tasks"]:
        raise InputError("Name the tasks, as in: swe-eval run TASKS -m MODEL")
    return groups.chosen_tasks(given, keep_seed=True)
