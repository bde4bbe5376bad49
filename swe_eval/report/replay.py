"""A trajectory as text: event by event as it happens, or a whole attempt with its ending."""

import difflib
import textwrap
from collections import deque
from typing import TYPE_CHECKING

from rich.console import Console

from swe_eval.errors import InputError
from swe_eval.report.findings import describe_attempt
from swe_eval.report.run_document import OUTCOME_TONES
from swe_eval.report.terminal import TONE_STYLES, say, say_diff, strip_colours
from swe_eval.store.records import AttemptResult
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import AttemptFolder, RunFolder
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Notice,
    Reply,
    Request,
    Restored,
    Start,
    Stop,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import text_of
from swe_eval.util.formatting import dollars, pluralize

if TYPE_CHECKING:  # reading a run needs no git and no engine
    from swe_eval.runner.replay import Execution


BRIEF_LINES = 16

MAX_PATCH_LINES = 400
MAX_DIFFERING_LINES = 60


def heading(console: Console, title: str) -> None:
    say(console, f"\n--- {title} ".ljust(72, "-"), "bold blue")


class StepPrinter:
    def __init__(self, *, brief: bool = False) -> None:
        self._brief, self._last_prompt = brief, ""
        self._waiting = deque[tuple[ToolCall, bool]]()  # and whether the reply's text has shown it

    def show(self, console: Console, event: Event) -> None:
        match event:
            case Start():
                heading(console, "prompt")
                self._prompt(console, event)
            case Reply():
                self._reply(console, event)
            case ToolResult():
                self._result(console, event)
            case Notice():
                self._indented(console, event.text.strip(), "yellow")
            case Request():
                self._request(console, event)
            case Compaction():
                heading(console, f"compaction{_spending(event.reply) if event.reply else ''}")
                say(console, compacted(event), "magenta")
                self._indented(console, event.summary or "", "dim")
            case Fork():
                heading(console, f"fork after step {event.step}")
                self._prompt(console, event.start)
                say(console, f"Hint: {event.hint}" if event.hint else "No hint.", "magenta")
            case ExtraRequest():
                say(console, describe_extra_request(event), "magenta")
            case Restored():
                say(console, restored(event), "magenta")
            case Stop():
                say(console, f"\nStopped: {event.reason}. {event.detail}".rstrip(), "bold")

    def _prompt(self, console: Console, start: Start) -> None:
        prompt = f"{start.system_prompt.strip()}\n\n{start.task_prompt.strip()}".strip()
        if prompt != self._last_prompt:
            say(console, prompt, "dim")
        self._last_prompt = prompt

    def _reply(self, console: Console, reply: Reply) -> None:
        heading(console, f"step {reply.step}{_spending(reply)}")
        for text, style in ((reply.reasoning, "dim italic"), (reply.text, "")):
            if text.strip():
                say(console, self._folded(text.strip()), style)
        self._waiting = deque((call, reply.calls_are_in_text) for call in reply.calls)
        self._next_call(console)

    def _result(self, console: Console, result: ToolResult) -> None:
        shown = self._waiting[0][0].command if self._waiting else None
        if result.call and (shown is None or shown != result.call.command):
            say(console, self._folded(call_text(result.call)), "bold cyan")
        elif self._waiting:
            self._waiting.popleft()
        for done in () if self._brief or result.call else result.operations or ():
            what = f"{done.kind} {done.path}" if done.path else f"$ {done.command}"
            self._indented(console, f"({what})", "dim cyan")
        self._indented(
            console, strip_colours(result.output), "yellow" if result.status != "ran" else "dim"
        )
        self._next_call(console)

    def _next_call(self, console: Console) -> None:
        if self._waiting and not self._waiting[0][1]:
            say(console, self._folded(call_text(self._waiting[0][0])), "bold cyan")
            self._waiting[0] = (self._waiting[0][0], True)

    def _request(self, console: Console, request: Request) -> None:
        for message in request.messages:
            if message["role"] != "assistant" and not (self._brief and message["role"] == "tool"):
                say(console, f"  sent as {message['role']}:", "dim italic")
                self._indented(console, text_of(message).strip(), "dim")

    def _indented(self, console: Console, text: str, style: str) -> None:
        if text:
            say(console, textwrap.indent(self._folded(text), "    "), style)

    def _folded(self, text: str) -> str:
        if not self._brief:
            return text
        lines, half = text.split("\n"), BRIEF_LINES // 2
        if len(lines) > BRIEF_LINES + 1:
            lines[half:-half] = [f"[... {len(lines) - BRIEF_LINES:,} more lines in 'replay' ...]"]
        return "\n".join(line[:1000] + " ..." * (len(line) > 1000) for line in lines)


def call_text(call: ToolCall) -> str:
    if call.command is not None:
        return f"$ {call.command.rstrip()}"
    if not (edit := call.edit) or (edit.command == call.name == "view"):
        return f"{call.name}({call.arguments.removeprefix('{}')})"
    numbers = edit.view_range or filter(None, [edit.insert_line])
    words = [call.name, *[edit.command] * (call.name == "editor"), edit.path, *map(str, numbers)]
    text = " ".join(words)
    for sign, lines in (("-", edit.old_str), ("+", edit.new_str or edit.file_text)):
        text += "".join(f"\n{sign} {line}" for line in (lines or "").splitlines())
    return text


def compacted(event: Compaction) -> str:
    what = "Summarised" if event.summary else "Dropped the output of"
    sizes = f"about {event.tokens_before:,} tokens are now {event.tokens_after:,}"
    return f"{what} steps 1 to {event.through}: {sizes}."


def describe_extra_request(event: ExtraRequest) -> str:
    what = {
        "failed": "A request failed, and was billed",
        "timed_out": "A request was abandoned, and may have been billed",
        "check": "A short request checked that the provider was answering",
        "given_up": "The retries ran out",
    }[event.kind]
    return f"{what}{_spending(event.reply) if event.reply else ''}. {event.detail}".strip()


def restored(event: Restored) -> str:
    if event.dropped_steps is not None:
        dropped = pluralize(event.dropped_steps, "later step")
        return f"Cut back to here on resume, and {dropped} dropped. {event.detail}"
    text = f"Restored {pluralize(event.step, 'step')} in a fresh sandbox"
    if event.from_checkpoint:
        return f"{text}, from the files that were saved when the run stopped."
    if event.exit_code_differs_at is not None:
        return (
            f"{text}. Step {event.exit_code_differs_at} ended differently, so the tree may differ."
        )
    if event.output_differs_at is not None:
        return f"{text}. Step {event.output_differs_at} printed something else this time."
    return f"{text}, with the same results."


def _spending(reply: Reply) -> str:
    if not (usage := reply.usage):
        return ""
    given = usage.prompt
    cached = f", {usage.cache_read:,} of them cached" if usage.cache_read else ""
    cost = "" if reply.cost_usd is None else f", {dollars(reply.cost_usd)}"
    return f" ({given:,} tokens in{cached}, {usage.output:,} out{cost})"


def print_attempt(
    console: Console, run: RunFolder, task_id: str, number: int, step: int | None
) -> None:
    task, attempt = run.find(task_id, number)
    events, result = attempt.events(), result_of(run, task, attempt)
    if step is not None and step > result.steps:
        raise InputError(f"--step: this attempt has {pluralize(result.steps, 'step')}.")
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
    say(console, lead + result.outcome, f"bold {TONE_STYLES[OUTCOME_TONES[result.outcome]]}")
    if (grade := attempt.grade()) and grade.tests:
        passed = sum(status == "passed" for status in grade.tests.values())
        say(console, f"{passed} of {pluralize(len(grade.tests), 'listed test')} passed.")
        if grade.put_back:
            say(console, f"Put back before testing: {', '.join(grade.put_back)}.")
    if result.defences:
        say(console, f"Defences: {', '.join(result.defences)}.")
    for note in describe_attempt(result, brief=False):
        say(console, note)


def print_execution(console: Console, name: str, execution: "Execution") -> None:
    done = f"{pluralize(execution.commands, 'command')} of {pluralize(execution.steps, 'step')}"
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
