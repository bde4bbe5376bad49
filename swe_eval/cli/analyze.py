"""The analyze command."""

from typing import Annotated, Any

from typer import Exit, Option

import swe_eval
from swe_eval.cli import groups, options
from swe_eval.cli.report import report


@groups.taking(groups.executing, groups.provider)
def analyze(
    run: options.Run,
    execute: Annotated[
        bool, Option("--execute", help="Test each failure's diagnosis in sandboxes.")
    ] = False,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="Ask this model for a second opinion on each.")
    ] = None,
    ids: options.Ids = None,
    workers: options.Workers = 1,
    budget: Annotated[
        float | None, Option(metavar="USD", help="What this command may spend on the judge.")
    ] = None,
    **shared: Any,
) -> None:
    """Recompute a run's diagnoses, or gather more evidence.

    Example: swe-eval analyze trajectories/first --execute -j 4
    """
    given = groups.gathered(locals())
    if not execute:
        del given["mirror"]  # which may come from the environment
    problems = swe_eval.analyze(**given)
    report(run)
    raise Exit(1 if problems else 0)
