"""The `export` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import swe_eval
from swe_eval.cli.flags import Run


def export(
    run: Run,
    format: Annotated[
        Literal["predictions", "atif", "swebench-report"], Option(help="What to write.")
    ],
    output: Annotated[
        Path, Option("-o", "--output", metavar="PATH", help="A file; for atif, a folder.")
    ],
    attempt: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Which attempt. By default 1; for atif, every one."),
    ] = None,
) -> None:
    """Hand a run's patches, trajectories or verdicts to others.

    Example: swe-eval export trajectories/first --format predictions -o preds.jsonl
    """
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.formatting import pluralize

    count = swe_eval.export(run, format, output, attempt=attempt)
    say(open_console(), f"Wrote {pluralize(count, 'attempt')} to {output}.")
