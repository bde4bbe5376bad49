"""The commands that make a run."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

import swe_eval
from swe_eval.cli import options
from swe_eval.errors import InputError


def run(
    tasks: options.Tasks,
    model: Annotated[
        str, Option("-m", "--model", metavar="MODEL", help="Any litellm name, or replay:PATH.")
    ],
    output: options.Output = None,
    workers: options.Workers = 1,
    attempts: Annotated[
        int, Option("-k", "--attempts", min=1, metavar="N", help="Attempts at each task.")
    ] = 1,
    api_base: options.ApiBase = None,
    price: Annotated[
        str | None,
        Option(metavar="IN,OUT", help="Dollars a million tokens, in place of litellm's list."),
    ] = None,
    scaffold: Annotated[
        str, Option("-s", "--scaffold", metavar="SCAFFOLD", help="A name or a YAML file.")
    ] = "default",
    config: Annotated[
        list[str] | None,
        Option("-c", "--config", metavar="KEY=VALUE", help="Overrides the scaffold; repeatable."),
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
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**32, help="Decides which half is shown.")
    ] = 0,
    ids: options.Ids = None,
    filter: options.Filter = None,
    limit: options.Limit = None,
    sandbox: options.Sandbox = "docker",
    image: options.Image = None,
    unsafe: options.Unsafe = False,
) -> None:
    """Let an agent attempt tasks, then grade and diagnose each attempt.

    Example: swe-eval run tasks -m anthropic/claude-sonnet-4-5 -j 4 --cost-limit 2 -o runs/first
    """
    limits = {"limits.steps": max_steps, "limits.cost_usd": cost_limit}
    overrides = dict(map(_override, config or ()))
    overrides |= {key: value for key, value in limits.items() if value is not None}
    folder = swe_eval.run(
        swe_eval.load_tasks(tasks, ids=ids or (), filter=filter, limit=limit),
        model,
        output=output,
        attempts=attempts,
        workers=workers,
        scaffold=scaffold,
        overrides=overrides,
        api_base=api_base,
        price=price,
        sandbox=sandbox,
        image=image,
        unsafe=unsafe,
        show_tests=show_tests,
        forbid_test_use=forbid_test_use,
        seed=seed,
    )
    raise typer.Exit(show_results(folder))


def grade(
    tasks: options.Tasks,
    predictions: Annotated[
        Path | None,
        Option(
            "-p", "--predictions", metavar="PATH", help="A SWE-bench predictions file, or a run."
        ),
    ] = None,
    gold: Annotated[bool, Option("--gold", help="Grade the reference fixes.")] = False,
    output: options.Output = None,
    workers: options.Workers = 1,
    ids: options.Ids = None,
    filter: options.Filter = None,
    limit: options.Limit = None,
    sandbox: options.Sandbox = "docker",
    image: options.Image = None,
    unsafe: options.Unsafe = False,
) -> None:
    """Grade and diagnose patches that already exist.

    Example: swe-eval grade tasks -p preds.jsonl -o runs/graded
    """
    chosen = swe_eval.load_tasks(tasks, ids=ids or (), filter=filter, limit=limit)
    folder = swe_eval.grade(
        chosen,
        predictions,
        gold=gold,
        output=output,
        workers=workers,
        sandbox=sandbox,
        image=image,
        unsafe=unsafe,
    )
    raise typer.Exit(show_results(folder))


def show_results(folder: Path) -> int:
    """Print a finished run's report, and give the exit status."""
    from swe_eval.report.table import print_report
    from swe_eval.report.terminal import open_console, say

    report, console = swe_eval.read_report(folder), open_console()
    print_report(console, report)
    say(console, f"{'Saved in':<11}{folder}")
    return 1 if report.summary.errors else 0


def _override(setting: str) -> tuple[str, Any]:
    from swe_eval.files import parse_yaml

    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"-c '{setting}': write it as key.path=value, such as limits.steps=50.")
    key = key.strip()
    return key, value if key.endswith("_prompt") else parse_yaml(value, f"-c {key}")
