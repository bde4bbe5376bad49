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


def compare(
    run_a: Annotated[Path, Argument(metavar="RUN_A", help="The baseline's folder.")],
    run_b: Annotated[Path, Argument(metavar="RUN_B", help="The folder of the run to judge.")],
    format: Annotated[Literal["table", "json"], Option(help="How to print it.")] = "table",
) -> None:
    """Say whether B did better than A on the tasks that they share, and what differs."""
    from swe_eval.report.compare_table import print_comparison
    from swe_eval.report.terminal import open_console

    comparison = swe_eval.compare(run_a, run_b)
    if format == "json":
        print(comparison.model_dump_json(indent=2, ensure_ascii=True))
    else:
        print_comparison(open_console(), comparison)


def analyze(run: options.Run) -> None:
    """Recompute a run's diagnoses from its stored files."""
    swe_eval.analyze(run)
    report(run)
