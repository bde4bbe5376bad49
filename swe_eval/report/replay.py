"""One attempt as text: what the model was told, said, ran and saw, and how it was judged."""

import textwrap
from collections import deque
from collections.abc import Sequence

from rich.console import Console

from swe_eval.errors import InputError
from swe_eval.files import suggestion
from swe_eval.report.table import OUTCOME_STYLES, findings
from swe_eval.report.terminal import counted, say
from swe_eval.runs.folder import RunFolder
from swe_eval.runs.progress import dollars
from swe_eval.runs.results import result_of
from swe_eval.trajectory.events import Event, Notice, Reply, Start, Stop, ToolCall, ToolResult

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
MAX_PATCH_LINES = 400


def print_attempt(
    console: Console, run: RunFolder, task_id: str, number: int, step: int | None
) -> None:
    tasks = run.tasks()
    if task_id not in tasks:
        hint = suggestion(task_id, tasks) or " 'swe-eval report' lists its tasks."
        raise InputError(f"{run.path}: has no task '{task_id}'.{hint}")
    begun = {attempt.number: attempt for attempt in run.attempts(task_id)}
    if number not in begun:
        has = ", ".join(map(str, begun)) or "none yet"
        raise InputError(f"--attempt: {task_id} has no attempt {number}. It has {has}.")
    attempt = begun[number]
    events, result = attempt.events(), result_of(run, tasks[task_id], attempt)
    if step is not None:
        if step > result.steps:
            raise InputError(f"--step: this attempt has {counted(result.steps, 'step')}.")
        _print_events(console, [e for e in events if not isinstance(e, Start) and e.step == step])
        return

    say(console, f"{task_id}, attempt {number}, by {run.config().model}", "bold")
    _print_events(console, events)
    if patch := attempt.patch():
        _heading(console, "patch")
        lines = patch.decode(errors="replace").removesuffix("\n").split("\n")
        for line in lines[:MAX_PATCH_LINES]:
            say(console, line.removesuffix("\r"), _DIFF_STYLES.get(line[:1], ""))
        if len(lines) > MAX_PATCH_LINES:
            say(console, f"[{len(lines) - MAX_PATCH_LINES:,} more lines in {attempt.path}]", "dim")
    _heading(console, "result")
    say(console, result.outcome, f"bold {OUTCOME_STYLES[result.outcome]}")
    if (grade := attempt.grade()) and grade.tests:
        passed = sum(status == "passed" for status in grade.tests.values())
        say(console, f"{passed} of {counted(len(grade.tests), 'listed test')} passed.")
        if grade.put_back:
            say(console, f"Put back before testing: {', '.join(grade.put_back)}.")
    if result.protections is not None:
        say(console, f"Protections: {', '.join(result.protections) or 'none'}.")
    for note in findings(result, brief=False):
        say(console, note)


def _print_events(console: Console, events: Sequence[Event]) -> None:
    waiting: deque[ToolCall] = deque()
    for event in events:
        match event:
            case Start():
                _heading(console, "prompt")
                say(console, f"{event.system_prompt.strip()}\n\n{event.task_prompt.strip()}", "dim")
            case Reply():
                _heading(console, f"step {event.step}{_spending(event)}")
                for text, style in ((event.reasoning, "dim italic"), (event.text, "")):
                    if text.strip():
                        say(console, text.strip(), style)
                waiting = deque(event.calls)
            case ToolResult():
                _print_call(console, waiting.popleft())
                say(
                    console,
                    textwrap.indent(event.output, "    "),
                    "yellow" if event.status != "ran" else "dim",
                )
            case Notice():
                say(console, f"    {event.text.strip()}", "yellow")
            case Stop():
                while waiting:
                    _print_call(console, waiting.popleft())
                say(console, f"\nStopped: {event.reason}. {event.detail}".rstrip(), "bold")
    for call in waiting:  # it was killed, or is still running
        _print_call(console, call)


def _heading(console: Console, title: str) -> None:
    say(console, f"\n--- {title} ".ljust(72, "-"), "bold blue")


def _print_call(console: Console, call: ToolCall) -> None:
    text = f"{call.name}({call.arguments})"
    if call.command is not None:
        text = f"$ {call.command.rstrip()}"
    elif edit := call.edit:
        numbers = edit.view_range or filter(None, [edit.insert_line])
        text = " ".join([call.name, edit.command, edit.path, *map(str, numbers)])
        for sign, lines in (("-", edit.old_str), ("+", edit.new_str or edit.file_text)):
            text += "".join(f"\n{sign} {line}" for line in (lines or "").splitlines())
    say(console, text, "bold cyan")


def _spending(reply: Reply) -> str:
    if not (usage := reply.usage):
        return ""
    given = usage.input + usage.cache_read + usage.cache_write
    cost = "" if reply.cost_usd is None else f", {dollars(reply.cost_usd)}"
    return f" ({given:,} tokens in, {usage.output:,} out{cost})"
