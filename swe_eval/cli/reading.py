"""The commands that read a stored run."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import swe_eval
from swe_eval.cli import options
from swe_eval.cli.results import parse_rate, passes_gate
from swe_eval.errors import InputError


def report(
    run: options.Run,
    format: Annotated[
        Literal["table", "json"] | None, Option(help="By default table, or json for -o FILE.json.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="In place of stdout.")
    ] = None,
    fail_under: options.FailUnder = None,
) -> None:
    """Show a run's results, even if it is unfinished."""
    from swe_eval.report.table import print_report
    from swe_eval.report.terminal import open_console

    least_rate, results = parse_rate(fail_under), swe_eval.read_report(run)
    try:
        opened = output.open("w", encoding="utf-8") if output else nullcontext(sys.stdout)
    except OSError as error:
        raise InputError(
            f"-o {output}: cannot be written ({error.strerror}). Name another file."
        ) from None
    with opened as file:
        if format == "json" or (not format and output and output.suffix == ".json"):
            file.write(results.model_dump_json(indent=2, ensure_ascii=True) + "\n")
        else:
            print_report(open_console(file), results)
    if not passes_gate(results.summary, least_rate):
        raise Exit(1)


def replay(
    run: options.Run,
    task: Annotated[
        str | None, Argument(metavar="[TASK]", help="A task's id; without one, every task.")
    ] = None,
    attempt: Annotated[int, Option(min=1, metavar="N", help="Which attempt.")] = 1,
    step: Annotated[int | None, Option(min=1, metavar="N", help="Only this step.")] = None,
) -> None:
    """Print an attempt step by step, with its patch and its diagnosis."""
    from swe_eval.report.replay import print_attempt
    from swe_eval.report.terminal import open_console
    from swe_eval.runs.folder import RunFolder

    folder, console = RunFolder.open(run), open_console()
    ids = (
        [task]
        if task
        else [name for name in folder.tasks() if folder.attempt(name, attempt).path.exists()]
    )
    if not ids:
        raise InputError(f"{run}: has no attempt {attempt} yet.")
    if step and len(ids) > 1:
        raise InputError(
            f"--step needs one task. Name it, as in: swe-eval replay {run} {ids[0]} --step {step}"
        )
    for number, task_id in enumerate(ids):
        console.line(2 if number else 0)
        print_attempt(console, folder, task_id, attempt, step)


def analyze(run: options.Run) -> None:
    """Recompute a run's diagnoses from its stored files."""
    swe_eval.analyze(run)
    report(run)
