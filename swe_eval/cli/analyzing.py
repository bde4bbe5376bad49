"""The analyze command."""

from typing import Annotated

from typer import Exit, Option

import swe_eval
from swe_eval.cli import options
from swe_eval.cli.reading import report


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
    tasks: options.MovedTasks = None,
    split: options.Split = None,
    scripts: options.Scripts = None,
    sandbox: options.SandboxOfRun = None,
    image: options.Image = None,
    unsafe: options.Unsafe = False,
    mirror: options.Mirror = None,
    api_base: options.ApiBase = None,
    price: options.Price = None,
    budget: Annotated[
        float | None, Option(metavar="USD", help="What this command may spend on the judge.")
    ] = None,
    profiles: options.Profiles = None,
) -> None:
    """Recompute a run's diagnoses from its stored files, or gather more evidence for them.

    Example: swe-eval analyze runs/first --execute -j 4
    """
    given = dict(locals())
    if not execute:
        del given["mirror"]  # which may come from the environment
    problems = swe_eval.analyze(**given)
    report(run)
    raise Exit(1 if problems else 0)
