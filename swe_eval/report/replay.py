"""One attempt as text: what the model was told, said, ran and saw, and how it was judged."""

import difflib
from typing import TYPE_CHECKING

from rich.console import Console

from swe_eval.errors import InputError
from swe_eval.report.steps import StepPrinter, heading
from swe_eval.report.table import OUTCOME_STYLES, findings
from swe_eval.report.terminal import say, say_diff
from swe_eval.runs.stored.folder import AttemptFolder, RunFolder
from swe_eval.runs.stored.records import AttemptResult
from swe_eval.runs.stored.results import result_of
from swe_eval.trajectory.events import Start
from swe_eval.wording import counted

if TYPE_CHECKING:  # reading a run needs no git and no engine
    from swe_eval.runs.revisiting.executing import Execution

MAX_PATCH_LINES = 400
MAX_DIFFERING_LINES = 60


def print_attempt(
    console: Console, run: RunFolder, task_id: str, number: int, step: int | None
) -> None:
    task, attempt = run.find(task_id, number)
    events, result = attempt.events(), result_of(run, task, attempt)
    if step is not None and step > result.steps:
        raise InputError(f"--step: this attempt has {counted(result.steps, 'step')}.")
    if step is None:
        say(console, f"{task_id}, attempt {number}, by {run.config().model}", "bold")
    printer = StepPrinter()
    for event in events:
        if step in (None, 0 if isinstance(event, Start) else event.step):
            printer.show(console, event)
    if step is not None:
        return
    if patch := attempt.patch():
        heading(console, "patch")
        lines = patch.decode(errors="replace").removesuffix("\n").split("\n")
        say_diff(console, lines[:MAX_PATCH_LINES])
        if len(lines) > MAX_PATCH_LINES:
            say(console, f"[{len(lines) - MAX_PATCH_LINES:,} more lines in {attempt.path}]", "dim")
    heading(console, "result")
    _print_result(console, attempt, result, "")


def print_diagnosis(console: Console, run: RunFolder, task_id: str, number: int) -> None:
    task, attempt = run.find(task_id, number)
    _print_result(console, attempt, result_of(run, task, attempt), f"{task_id} #{number}: ")


def _print_result(
    console: Console, attempt: AttemptFolder, result: AttemptResult, lead: str
) -> None:
    say(console, lead + result.outcome, f"bold {OUTCOME_STYLES[result.outcome]}")
    if (grade := attempt.grade()) and grade.tests:
        passed = sum(status == "passed" for status in grade.tests.values())
        say(console, f"{passed} of {counted(len(grade.tests), 'listed test')} passed.")
        if grade.put_back:
            say(console, f"Put back before testing: {', '.join(grade.put_back)}.")
    if result.defences:
        say(console, f"Defences: {', '.join(result.defences)}.")
    for note in findings(result, brief=False):
        say(console, note)


def print_execution(console: Console, name: str, execution: "Execution") -> None:
    done = f"{counted(execution.commands, 'command')} of {counted(execution.steps, 'step')}"
    if differences := execution.differences:
        first = differences[0]
        say(console, f"{name}: step {first.step} is the first whose output differs.", "bold red")
        what = (
            f"{first.then.kind} {first.then.path}" if first.then.path else f"$ {first.then.command}"
        )
        say(console, what.rstrip(), "bold cyan")
        then, now = first.then.output.splitlines(), first.now.output.splitlines()
        lines = list(difflib.unified_diff(then, now, "recorded", "now", lineterm=""))
        say_diff(console, lines[:MAX_DIFFERING_LINES])
        if len(lines) > MAX_DIFFERING_LINES:
            say(console, f"[{len(lines) - MAX_DIFFERING_LINES:,} more lines]", "dim")
        later = sorted({each.step for each in differences} - {first.step})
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
