"""The commands that bring other tools' runs in, and hand ours out."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import swe_eval
from swe_eval.cli import options
from swe_eval.cli.results import show_results


def import_run(
    tasks: Annotated[Path, Option("--tasks", metavar="TASKS", help=options.TASKS_HELP)],
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="Trajectories, or folders of them.")
    ] = None,
    outcomes: Annotated[
        Path | None,
        Option(metavar="PATH", help="{id: true}, a SWE-bench report, or a folder of its logs."),
    ] = None,
    predictions: Annotated[
        Path | None,
        Option(
            "-p", "--predictions", metavar="FILE", help="Patches, in place of the trajectories'."
        ),
    ] = None,
    output: options.Output = None,
    model: Annotated[
        str | None, Option("-m", "--model", metavar="NAME", help="If the files do not say.")
    ] = None,
    ids: options.Ids = None,
    ids_file: options.IdsFile = None,
    filter: options.Filter = None,
    limit: options.Limit = None,
    sample: options.Sample = None,
    seed: options.Seed = 0,
    split: options.Split = None,
    redo: options.Redo = False,
) -> None:
    """Diagnose a run of mini-swe-agent, SWE-agent or OpenHands, or one in ATIF. Nothing is run.

    Example: swe-eval import their-run --tasks verified --outcomes results.json -o runs/theirs
    """
    given = dict(locals())
    chosen = options.chosen_tasks(given)
    raise Exit(show_results(swe_eval.import_run(given.pop("paths") or [], chosen, **given)))


def export(
    run: options.Run,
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
    """Write a run's patches, trajectories or verdicts for other tools.

    Example: swe-eval export runs/first --format predictions -o preds.jsonl
    """
    from swe_eval.report.terminal import counted, open_console, say

    count = swe_eval.export(run, format, output, attempt=attempt)
    say(open_console(), f"Wrote {counted(count, 'attempt')} to {output}.")
