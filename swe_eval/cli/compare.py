"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import swe_eval
from swe_eval.cli.report import FileOutputOption, FormatOption, name_page


def compare(
    runs: Annotated[
        list[Path],
        Argument(
            metavar="RUN...",
            help="Runs, saved reports or files of outcomes, or a folder that holds runs.",
        ),
    ],
    format: FormatOption = None,
    output: FileOutputOption = None,
    unpaired: Annotated[
        bool, Option("--unpaired", help="Use all of each run's tasks, not the shared ones.")
    ] = False,
    summary_only: Annotated[
        bool, Option("--summary-only", help="One small page with no tasks, prompts or paths.")
    ] = False,
) -> None:
    """Say which set-up resolves more, at what cost, and what differs. More than two are ranked.

    Example: swe-eval compare trajectories/before trajectories/after -o comparison.html
    """
    page = swe_eval.write_comparison(
        runs, format, output, unpaired=unpaired, summary_only=summary_only
    )
    name_page(page)
