"""The replay command: an attempt printed, executed again, or opened in a shell."""

import difflib
import logging
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from swe_eval.cli.flags import Run, with_flags
from swe_eval.errors import InputError
from swe_eval.options import SandboxConfig, TaskLocation
from swe_eval.util.formatting import pluralize

if TYPE_CHECKING:
    from rich.console import Console

    from swe_eval.runner.replay import Execution

log = logging.getLogger(__name__)

MAX_DIFFERING_LINES = 60


@with_flags
def replay(
    *,
    run: Run,
    task: Annotated[
        str | None, Argument(metavar="[TASK]", help="A task's id; without one, every task.")
    ] = None,
    attempt: Annotated[int, Option(min=1, metavar="N", help="Which attempt.")] = 1,
    step: Annotated[
        int | None, Option(min=0, metavar="N", help="Only this step, or execute up to it.")
    ] = None,
    plain: Annotated[bool, Option("--plain", help="Print it, even on a terminal.")] = False,
    why: Annotated[bool, Option("--why", help="Print only its outcome and diagnosis.")] = False,
    execute: Annotated[
        bool, Option("--execute", help="Run its actions again, and show the first that differs.")
    ] = False,
    shell: Annotated[
        bool, Option("--shell", help="Open a shell in the tree as it was after --step.")
    ] = False,
    location: TaskLocation,
    sandboxes: SandboxConfig,
) -> None:
    """Show attempts step by step, or execute one again.

    Example: swe-eval replay trajectories/first ledger-split --shell --step 4
    """
    from swe_eval.report.replay import print_attempt, print_diagnosis, print_notes
    from swe_eval.report.terminal import open_console
    from swe_eval.store.run_folder import RunFolder

    if why and (execute or shell or step is not None):
        raise InputError("--why is about a whole attempt. Leave out --step, --execute and --shell.")
    folder, console = RunFolder.open(run), open_console()
    can_browse = sys.stdin.isatty() and sys.stdout.isatty() and not console.is_dumb_terminal
    if can_browse and not (plain or why or execute or shell) and (task or step is None):
        from swe_eval.report.browser.app import Browser

        browser = Browser(folder, task, attempt, step)
        browser.run()
        raise Exit(browser.return_code or 0)
    begun = (name for name in folder.tasks() if folder.attempt(name, attempt).path.exists())
    if not (ids := [task] if task else list(begun)):
        raise InputError(f"{run}: has no attempt {attempt} yet.")
    if (step is not None or shell) and len(ids) > 1:
        option = "--shell" if shell else "--step"
        raise InputError(f"{option} needs one task. Name it, as in: swe-eval replay {run} {ids[0]}")
    if shell:
        from swe_eval.runner.replay import restoring

        with restoring(folder, ids[0], attempt, step, location, sandboxes) as (
            execution,
            workspace,
        ):
            if execute or execution.differences:
                _print_execution(open_console(sys.stderr), ids[0], execution)
            print_notes(open_console(sys.stderr), folder, ids[0], attempt)
            log.info("This is the tree after step %d. 'exit' discards it.", execution.steps)
            raise Exit(workspace.open_shell(f"[{ids[0]}, step {execution.steps}] \\w\\$ "))
    faithful = True
    for number, task_id in enumerate(ids):
        if execute:
            from swe_eval.runner.replay import execute_attempt

            execution = execute_attempt(run, task_id, attempt, step, location, sandboxes)
            _print_execution(console, task_id, execution)
            print_notes(console, folder, task_id, attempt)
            if execution.differences or execution.same_patch is False:
                faithful = False
        elif why:
            console.line(1 if number else 0)
            print_diagnosis(console, folder, task_id, attempt)
        else:
            console.line(2 if number else 0)
            print_attempt(console, folder, task_id, attempt, step)
    raise Exit(0 if faithful else 1)


def _print_execution(console: "Console", name: str, execution: "Execution") -> None:
    """Say whether the commands gave the same output again, and show the first that did not."""
    from swe_eval.report.replay import format_operation
    from swe_eval.report.terminal import say, say_diff

    done = f"{pluralize(execution.commands, 'command')} of {pluralize(execution.steps, 'step')}"
    if execution.differences:
        first = execution.differences[0]
        say(console, f"{name}: step {first.step} is the first whose output differs.", "bold red")
        say(console, format_operation(first.then).rstrip(), "bold cyan")
        then, now = first.then.output.splitlines(), first.now.output.splitlines()
        lines = list(difflib.unified_diff(then, now, "recorded", "now", lineterm=""))
        say_diff(console, lines[:MAX_DIFFERING_LINES])
        if len(lines) > MAX_DIFFERING_LINES:
            say(console, f"[{len(lines) - MAX_DIFFERING_LINES:,} more lines]", "dim")
        later = sorted({each.step for each in execution.differences} - {first.step})
        others = f" Later steps that differ: {', '.join(map(str, later))}." if later else ""
        say(console, f"Executed {done}.{others}")
    else:
        say(console, f"{name}: {done} gave the same output.", "bold green")
    if count := execution.differ_only_in_times:
        say(
            console, f"Times, seeds, addresses and temporary names were ignored in {count} of them."
        )
    if execution.same_patch is not None:
        say(console, f"The patch {'is the same' if execution.same_patch else 'differs'}.")
