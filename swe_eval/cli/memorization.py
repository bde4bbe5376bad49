"""The experiments on memorization: `probe` and `tasks disguise`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

import swe_eval
from swe_eval.cli import groups, options
from swe_eval.cli.progress import resumable


@groups.taking(groups.choosing, groups.provider)
def probe(
    tasks: options.Tasks,
    model: Annotated[
        str, Option("-m", "--model", metavar="MODEL", help="A litellm name, or a profile.")
    ],
    control: Annotated[
        Path | None, Option(metavar="TASKS", help="Tasks that it cannot have seen; all are used.")
    ] = None,
    probes: Annotated[
        list[str] | None,
        Option("--probe", metavar="NAME", help="Ask only this probe; repeatable."),
    ] = None,
    output: options.RunOutputOption = None,
    workers: options.Workers = 1,
    budget: Annotated[
        float | None, Option(metavar="USD", help="What it may spend, over all its resumes.")
    ] = None,
    config: Annotated[
        list[str] | None,
        Option("-c", "--config", metavar="KEY=VALUE", help="For the model, as max_tokens=4000."),
    ] = None,
    outage_minutes: options.OutageMinutes = 240,
    **shared: Any,
) -> None:
    """Ask a model what it remembers of each task, closed book.

    Example: swe-eval probe verified -m MODEL --control shop-tasks --budget 20
    """
    given = groups.gathered(locals())
    from swe_eval.report.terminal import open_console, say

    settings = options.overrides(given.pop("config")).items()
    given["parameters"] = {key.removeprefix("model_parameters."): v for key, v in settings}
    given["control"] = swe_eval.load_tasks(control) if control else ()
    with resumable():
        folder = swe_eval.probe(groups.chosen_tasks(given, keep_seed=True), **given)
    swe_eval.write_report(folder)
    say(open_console(), f"\nSaved in {folder}")
    summary = swe_eval.read_probes(folder).summary
    raise Exit(1 if summary.errors or summary.stopped else 0)


@groups.taking(groups.choosing, groups.machine)
def disguise(
    tasks: options.Tasks,
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="TASKS", help="The folder to fill, resumed if it exists."),
    ],
    how: Annotated[
        Literal["rename", "distract"],
        Option(help="Rename Python modules and identifiers, or add an irrelevant sentence."),
    ] = "rename",
    seed: Annotated[
        int, Option(metavar="N", min=0, max=2**32, help="Of the disguise, and of a sample.")
    ] = 0,
    repeats: Annotated[
        int, Option(min=1, metavar="N", help="Runs each way, to validate a twin.")
    ] = 3,
    workers: options.Workers = 2,
    **shared: Any,
) -> None:
    """Write a twin of each task: the same bug, in a new form.

    Example: swe-eval tasks disguise tasks -o twins
    """
    given = groups.gathered(locals())
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.formatting import pluralize

    with resumable():
        results = swe_eval.disguise(groups.chosen_tasks(given, keep_seed=True), **given)
    console = open_console()
    for each in results:
        if each.twin_id:
            renamed = (
                f"{pluralize(each.files, 'file')} and {pluralize(each.identifiers, 'identifier')}"
            )
            what = f"{renamed} renamed" if each.files else "one sentence added"
            say(console, f"{each.twin_id}: valid, with {what}", "green")
        else:
            say(console, f"{each.task_id}: {'dropped' if each.dropped else 'not tried'}", "red")
            say(console, f"  {each.dropped or each.error}")
    made = sum(bool(each.twin_id) for each in results)
    say(console, f"\n{pluralize(made, 'twin')} of {pluralize(len(results), 'task')} in {output}.")
    raise Exit(0 if made and not any(each.error for each in results) else 1)
