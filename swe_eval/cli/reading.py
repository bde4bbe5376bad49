"""The commands that read a stored run."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, echo

import swe_eval
from swe_eval.cli import options
from swe_eval.cli.results import parse_rate, passes_gate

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
) -> None:
    """Show a run's results, even if it is unfinished.

    Example: swe-eval report runs/first --format html
    """
    from swe_eval.report.writing import write_read_report

    least_rate, results = parse_rate(fail_under), swe_eval.read_report(run)
    _name_page(write_read_report(results, run, format, output, summary_only, os.cpu_count() or 1))
    if not passes_gate(results.summary, least_rate):
        raise Exit(1)


def compare(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN_A RUN_B...", help="Runs, or files of outcomes. A is the baseline."),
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
