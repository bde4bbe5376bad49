"""The `tasks` commands."""

from typing import Annotated, Any

import typer

import swe_eval
from swe_eval.cli import groups, memorization, mine, options

_LISTS = ("fail_to_pass", "pass_to_pass")

app = typer.Typer(
    help="Make tasks, look at them, check them and prepare them.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command("list")
@groups.taking(groups.choosing)
def list_tasks(
    tasks: options.Tasks,
    **shared: Any,
) -> None:
    """One line for each task."""
    chosen = groups.chosen_tasks(groups.gathered(locals()))
    from swe_eval.report.document import make_table
    from swe_eval.report.terminal import open_console, print_blocks

    rows = []
    for task in chosen:
        title = task.problem_statement.partition("\n")[0].strip("# *")[:100]
        tests = len(task.spec.fail_to_pass), len(task.spec.pass_to_pass)
        notes = ", ".join(["invalid"] * task.is_invalid + [*task.spec.marks])
        rows.append([task.id, *tests, f"({notes}) {title}" if notes else title])
    print_blocks(open_console(), [make_table(["task", *_LISTS, "problem"], rows, numeric=_LISTS)])


@app.command()
@groups.taking(groups.choosing)
def show(
    tasks: options.Tasks,
    **shared: Any,
) -> None:
    """Each task's settings, problem, fix and hidden tests."""
    chosen = groups.chosen_tasks(groups.gathered(locals()))
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.redaction import redact
    from swe_eval.util.yaml_text import as_yaml

    console = open_console()
    for task in chosen:
        spec = task.spec.model_dump(exclude_unset=True) | {"repo": redact(task.spec.repo)}
        for title, text in (
            ("task.yaml", as_yaml(spec)),
            ("problem_statement.md", task.problem_statement),
            ("gold.patch", task.gold_patch.decode(errors="replace")),
            ("test.patch", task.test_patch.decode(errors="replace")),
        ):
            say(console, f"==> {task.id}/{title}", "bold blue")
            say(console, f"{text.rstrip()}\n")


@app.command()
@groups.taking(groups.choosing, groups.machine)
def validate(
    tasks: options.Tasks,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Runs each way, to find flaky tests.")
    ] = 3,
    workers: options.Workers = 1,
    **shared: Any,
) -> None:
    """Check that the tests tell the reference fix from no fix."""
    given = groups.gathered(locals())
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.formatting import pluralize

    checks = swe_eval.validate(groups.chosen_tasks(given), **given)
    console = open_console()
    for check in checks:
        state = "valid" if check.valid else "not checked" if check.error else "invalid"
        say(console, f"{check.task_id}: {state}", "green" if check.valid else "red")
        for problem in [check.error] if check.error else check.problems:
            say(console, f"  {problem}")
        for warning in check.warnings:
            say(console, f"  warning: {warning}", "yellow")
    valid = sum(check.valid for check in checks)
    say(console, f"\n{valid} of {pluralize(len(checks), 'task')} valid.")
    raise typer.Exit(0 if valid == len(checks) else 1)


@app.command()
@groups.taking(groups.choosing, groups.machine)
def prepare(
    tasks: options.Tasks,
    workers: options.Workers = 4,
    **shared: Any,
) -> None:
    """Pull images and build environments ahead of a run."""
    given = groups.gathered(locals())
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.formatting import pluralize

    failures, console = swe_eval.prepare(groups.chosen_tasks(given), **given), open_console()
    for task_id, failure in failures.items():
        if failure:
            say(console, f"{task_id}: {failure}", "red")
    ready = sum(not failure for failure in failures.values())
    say(console, f"{ready} of {pluralize(len(failures), 'task')} ready.")
    raise typer.Exit(0 if ready == len(failures) else 1)


app.command(cls=options.OneModelCommand)(mine.mine)
app.command()(memorization.disguise)
