"""The `tasks` commands."""

from typing import Annotated

import typer

import swe_eval
from swe_eval.cli import options

app = typer.Typer(help="Look at tasks, and check them.", no_args_is_help=True)


@app.command("list")
def list_tasks(
    tasks: options.Tasks,
    ids: options.Ids = None,
    filter: options.Filter = None,
    limit: options.Limit = None,
) -> None:
    """One line for each task."""
    from swe_eval.report.terminal import new_table, open_console, styled

    table = new_table("task", "targets", "others", "problem", numeric=("targets", "others"))
    for task in swe_eval.load_tasks(tasks, ids=ids or (), filter=filter, limit=limit):
        title = task.problem_statement.partition("\n")[0].strip("# *")[:100]
        tests = len(task.spec.fail_to_pass), len(task.spec.pass_to_pass)
        table.add_row(*map(styled, (task.id, *tests, "(invalid) " * task.is_invalid + title)))
    open_console().print(table)


@app.command()
def show(
    tasks: options.Tasks,
    ids: options.Ids = None,
    filter: options.Filter = None,
    limit: options.Limit = None,
) -> None:
    """Each task's settings, problem statement, reference fix and hidden tests."""
    import yaml

    from swe_eval.redaction import redact
    from swe_eval.report.terminal import open_console, say

    console = open_console()
    for task in swe_eval.load_tasks(tasks, ids=ids or (), filter=filter, limit=limit):
        spec = task.spec.model_dump(exclude_unset=True) | {"repo": redact(task.spec.repo)}
        for title, text in (
            ("task.yaml", yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, width=1000)),
            ("problem_statement.md", task.problem_statement),
            ("gold.patch", task.gold_patch.decode(errors="replace")),
            ("test.patch", task.test_patch.decode(errors="replace")),
        ):
            say(console, f"==> {task.id}/{title}", "bold blue")
            say(console, f"{text.rstrip()}\n")


@app.command()
def validate(
    tasks: options.Tasks,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Runs each way, to find flaky tests.")
    ] = 3,
    workers: options.Workers = 1,
    ids: options.Ids = None,
    filter: options.Filter = None,
    limit: options.Limit = None,
    sandbox: options.Sandbox = "docker",
    image: options.Image = None,
    unsafe: options.Unsafe = False,
) -> None:
    """Check that the target tests fail before the reference fix, and all tests pass after."""
    from swe_eval.report.terminal import counted, open_console, say

    chosen = swe_eval.load_tasks(tasks, ids=ids or (), filter=filter, limit=limit)
    checks = swe_eval.validate(
        chosen, repeats=repeats, workers=workers, sandbox=sandbox, image=image, unsafe=unsafe
    )
    console = open_console()
    for check in checks:
        state = "valid" if check.valid else "not checked" if check.error else "invalid"
        say(console, f"{check.task_id}: {state}", "green" if check.valid else "red")
        for problem in [check.error] if check.error else check.problems:
            say(console, f"  {problem}")
        for warning in check.warnings:
            say(console, f"  warning: {warning}", "yellow")
    valid = sum(check.valid for check in checks)
    say(console, f"\n{valid} of {counted(len(checks), 'task')} valid.")
    raise typer.Exit(0 if valid == len(checks) else 1)
