"""The commands that read a stored run."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, echo

import swe_eval
from swe_eval.cli import options
from swe_eval.cli.results import parse_rate, passes_gate
from swe_eval.errors import InputError

Format = Annotated[
    Literal["table", "json", "csv", "markdown", "html"] | None,
    Option(help="By default table, or as the ending of -o says."),
]
Output = Annotated[
    Path | None,
    Option(
        "-o", "--output", metavar="FILE", help="In place of stdout. For html, a folder will do."
    ),
]


def report(
    run: options.Run,
    format: Format = None,
    output: Output = None,
    summary_only: Annotated[
        bool, Option("--summary-only", help="One small page with no code, tasks or trajectories.")
    ] = False,
    fail_under: options.FailUnder = None,
    cutoff: Annotated[
        str | None, Option(metavar="DATE", help="Split the tasks at the model's training cutoff.")
    ] = None,
    others: Annotated[
        list[Path] | None,
        Option("--with", metavar="RUN", help="The model's probes, twins or controls; repeatable."),
    ] = None,
) -> None:
    """Show a run's results, even if it is unfinished. --cutoff and --with weigh memorization.

    Example: swe-eval report trajectories/first --format html
    """
    from swe_eval.report.report import Report
    from swe_eval.report.writing import read_any, write_read_report

    least_rate, results = parse_rate(fail_under), read_any(run, cutoff, others or ())
    if fail_under and not isinstance(results, Report):
        raise InputError(f"--fail-under: {run} holds probes, which resolve nothing. Leave it out.")
    places, workers = [run, *(others or ())], os.cpu_count() or 1
    _name_page(write_read_report(results, places, format, output, summary_only, workers))
    if isinstance(results, Report) and not passes_gate(results.summary, least_rate):
        raise Exit(1)


def compare(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN_A RUN_B...", help="Runs, reports or outcomes. A is the baseline."),
    ],
    format: Format = None,
    output: Output = None,
    unpaired: Annotated[
        bool, Option("--unpaired", help="Use all of each run's tasks, not the shared ones.")
    ] = False,
) -> None:
    """Say whether B did better than A, and what differs. More than two make a leaderboard."""
    _name_page(swe_eval.write_comparison(runs, format, output, unpaired=unpaired))


def _name_page(path: Path | None) -> None:
    if path and path.suffix.lower() in (".html", ".htm"):
        echo(path)
