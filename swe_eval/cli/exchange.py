"""The commands that bring other tools' runs in, and hand ours out."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import swe_eval
from swe_eval.cli import groups, options
from swe_eval.cli.report import show_results


@groups.taking(groups.choosing)
def import_run(
    tasks: Annotated[Path, Option("--tasks", metavar="TASKS", help=options.TASKS_HELP)],
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="Trajectories, or folders of them.")
    ] = None,
    outcomes: Annotated[
        Path | None,
        Option(metavar="PATH", help="{id: true}, a CSV, a SWE-bench report, or a folder of logs."),
    ] = None,
    predictions: Annotated[
        Path | None,
        Option(
            "-p", "--predictions", metavar="FILE", help="Patches, in place of the trajectories'."
        ),
    ] = None,
    submitted_only: options.SubmittedOnly = False,
    output: options.RunOutputOption = None,
    model: Annotated[
        str | None,
        Option("-m", "--model", metavar="NAME", help="In place of the name in the files."),
    ] = None,
    redo: options.Redo = False,
    **shared: Any,
) -> None:
    """Diagnose another tool's run, executing nothing.

    It reads mini-swe-agent, SWE-agent, OpenHands and ATIF.

    Example: swe-eval import their-run --tasks verified --outcomes results.json
    """
    given = groups.gathered(locals())
    chosen = groups.chosen_tasks(given)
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
    """Hand a run's patches, trajectories or verdicts to others.

    Example: swe-eval export trajectories/first --format predictions -o preds.jsonl
    """
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.formatting import pluralize

    count = swe_eval.export(run, format, output, attempt=attempt)
    say(open_console(), f"Wrote {pluralize(count, 'attempt')} to {output}.")
