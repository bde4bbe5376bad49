"""The `tasks mine` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

import swe_eval
from swe_eval.cli import groups, options
from swe_eval.cli.progress import resumable
from swe_eval.errors import InputError

if TYPE_CHECKING:
    from swe_eval.authoring.mine.mine import Mined


def _option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


@groups.taking(groups.provider, groups.machine)
def mine(
    repo: Annotated[str, Argument(metavar="REPO", help="A git repository, or its URL.")],
    output: Annotated[
        Path | None, _option("TASKS", "The folder to fill, resumed if it exists.", "-o", "--output")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the candidates.")] = False,
    limit: Annotated[int | None, _option("N", "Stop at N tasks, newest first.")] = None,
    since: Annotated[str | None, _option("YYYY-MM-DD", "Only fixes written since.")] = None,
    branch: Annotated[str | None, _option("NAME", "Where to start. By default HEAD.")] = None,
    max_files: Annotated[int | None, _option("N", "Of the fix's code. By default 10.")] = None,
    min_lines: Annotated[int | None, _option("N", "Added and removed in those files.")] = None,
    max_lines: Annotated[int | None, _option("N", "The same. By default 300.")] = None,
    image: Annotated[str | None, _option("IMAGE", "Replaces the proposed one.", "--image")] = None,
    setup: Annotated[
        list[str] | None, _option("COMMAND", "Replaces the proposed setup; repeatable.")
    ] = None,
    shared_setup: Annotated[
        list[str] | None, _option("COMMAND", "Runs first, once for many commits; repeatable.")
    ] = None,
    env: Annotated[list[str] | None, _option("NAME=VALUE", "For setup, agent and tests.")] = None,
    runner: Annotated[
        Literal["pytest", "go", "jest", "node", "junit"] | None,
        Option(help="Replaces the proposed one."),
    ] = None,
    test_command: Annotated[
        str | None, _option("COMMAND", 'Runs the files "$@", and writes to "$JUNIT_XML".')
    ] = None,
    test_results: Annotated[str | None, _option("GLOB", "Where else it writes its XML.")] = None,
    all_tests: Annotated[
        bool, Option("--all-tests", help="Run every test file, not only the changed ones.")
    ] = False,
    test_seconds: Annotated[float | None, _option("N", "For one run. By default 900.")] = None,
    repeats: Annotated[int, Option(min=2, metavar="N", help="Runs each way.")] = 3,
    issues: Annotated[Path | None, _option("FILE", "Exported issues, for the statements.")] = None,
    model: Annotated[
        str | None, _option("MODEL", "Writes the statements from the symptoms.", "-m", "--model")
    ] = None,
    budget: Annotated[float | None, _option("USD", "What the model may cost.")] = None,
    unmarked: Annotated[
        bool, Option("--unmarked", help="Drop tasks whose statement says too much or too little.")
    ] = False,
    visibility: Annotated[
        Literal["public", "private"], Option(help="Whether anyone can read the repository.")
    ] = "private",
    workers: options.Workers = 2,
    **shared: Any,
) -> None:
    """Make validated tasks from a repository's history.

    Example: swe-eval tasks mine ~/code/shop -o shop-tasks --since 2026-01-01 --limit 20
    """
    given = groups.gathered(locals())
    if wrong := [setting for setting in env or () if "=" not in setting]:
        raise InputError(f"--env '{wrong[0]}': write it as NAME=VALUE.")
    given["env"] = dict(setting.split("=", 1) for setting in env or ())
    with resumable():
        mined = swe_eval.mine(**given)
    _show(mined, None if dry_run else output)
    raise Exit(0 if dry_run or (mined.tasks and not mined.errors and not mined.stopped) else 1)


def _show(mined: "Mined", output: Path | None) -> None:
    from swe_eval.report.document import make_table
    from swe_eval.report.terminal import open_console, print_blocks, say, strip_colours
    from swe_eval.tasks.formats.native import task_folders
    from swe_eval.util.files import expand_path
    from swe_eval.util.formatting import dollars, format_counts, pluralize

    console = open_console()
    if mined.candidates:
        headers = ["task", "written", "files", "lines", "runner", "message"]
        rows = (
            [c.id, c.created_at, c.files, c.lines, c.runner, c.title[:80]] for c in mined.candidates
        )
        print_blocks(console, [make_table(headers, rows, numeric=("files", "lines"))])
    tried = len(mined.candidates) + len(mined.tasks) + sum(each.count for each in mined.dropped)
    say(
        console,
        f"\n{pluralize(tried, 'candidate')} in {pluralize(mined.commits, 'commit')}.",
        "bold",
    )
    for title, counts in (("Passed over", mined.passed_over), ("Dropped", mined.dropped)):
        if counts:
            say(console, f"{title}:")
        for each in counts:
            say(console, f"{each.count:>7,}  {each.reason}")
            for line in (*strip_colours(each.example).splitlines(), each.remedy):
                if line.strip():
                    say(console, f"           {line}", "dim")
    if not output:
        return
    held = len(task_folders(expand_path(output)))
    say(console, f"\n{pluralize(held, 'task')} in {output}.", "bold")
    if mined.marks:
        command = shlex.join(["swe-eval", "tasks", "list", str(output)])
        say(
            console,
            f"Statements to look over: {format_counts(mined.marks)}. See: {command}",
            "yellow",
        )
    if mined.cost_usd is not None:
        say(console, f"The model cost {dollars(mined.cost_usd)}.")
    if mined.stopped:
        say(console, f"Stopped early. {mined.stopped}", "red")
