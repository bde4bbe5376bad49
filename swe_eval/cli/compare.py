"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import swe_eval
from swe_eval.cli.report import FileOutputOption, FormatOption, name_page


def compare(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN_A RUN_B...", help="Runs, reports or outcomes. A is the baseline."),
    ],
    format: FormatOption = None,
    output: FileOutputOption = None,
    unpaired: Annotated[
        bool, Option("--unpaired", help="Use all of each run's tasks, not the shared ones.")
    ] = False,
) -> None:
    """Say whether B did better than A, and what differs. More than two make a leaderboard."""
    name_page(swe_eval.write_comparison(runs, format, output, unpaired=unpaired))
