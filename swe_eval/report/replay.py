"""A trajectory as text: event by event as it happens, or a whole attempt with its ending."""

import textwrap
from collections import deque
from dataclasses import dataclass

from rich.console import Console

from swe_eval.report.attempt_view import (
    check_step,
    describe_compaction,
    describe_extra_request,
    describe_restoring,
    format_call,
    format_usage,
)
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
    Operation,
    Reply,
    Request,
    Restored,
    Start,
    Stop,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import text_of
from swe_eval.util.formatting import pluralize

MAX_PATCH_LINES = 400
HEADING_WIDTH = 72
# How much of a long text is printed while an attempt is streamed.
BRIEF_LINES = 16
BRIEF_LINE_LENGTH = 1000


@dataclass
class _PendingCall:
    """A call of the last reply, whose result has not come yet."""

    call: ToolCall
    is_printed: bool


class StepPrinter:
    """Prints a trajectory's events in order, each call just above its result."""

    def __init__(self, *, brief: bool = False) -> None:
        self._brief = brief
        self._last_prompt = ""
        self._pending = deque[_PendingCall]()

    def show(self, console: Console, event: Event) -> None:
        match event:
            case Start():
                _print_heading(console, "prompt")
                self._print_prompt(console, event)
            case Reply():
                self._print_reply(console, event)
            case ToolResult():
                self._print_tool_result(console, event)
            case Notice():
                self._print_indented(console, event.text.strip(), "yellow")
            case Request():
                self._print_request(console, event)
            case Compaction():
                _print_heading(console, f"compaction{format_usage(event.reply)}")
                say(console, describe_compaction(event), "magenta")
                self._print_indented(console, event.summary or "", "dim")
            case Fork():
                _print_heading(console, f"fork after step {event.step}")
                self._print_prompt(console, event.start)
                say(console, f"Hint: {event.hint}" if event.hint else "No hint.", "magenta")
            case ExtraRequest():
                say(console, describe_extra_request(event), "magenta")
            case Restored():
                say(console, describe_restoring(event), "magenta")
            case Stop():
                say(console, f"\nStopped: {event.reason}. {event.detail}".rstrip(), "bold")

    def _print_prompt(self, console: Console, start: Start) -> None:
        prompt = f"{start.system_prompt.strip()}\n\n{start.task_prompt.strip()}".strip()
        if prompt != self._last_prompt:
            say(console, prompt, "dim")
        self._last_prompt = prompt

    def _print_reply(self, console: Console, reply: Reply) -> None:
        _print_heading(console, f"step {reply.step}{format_usage(reply)}")
        for text, style in ((reply.reasoning, "dim italic"), (reply.text, "")):
            if text.strip():
                say(console, self._shorten(text.strip()), style)
        self._pending = deque(_PendingCall(call, reply.calls_are_in_text) for call in reply.calls)
        self._print_next_call(console)

    def _print_tool_result(self, console: Console, result: ToolResult) -> None:
        expected = self._pending[0].call.command if self._pending else None
        if result.call and (expected is None or expected != result.call.command):
            # An agent's class ran this, and the model did not ask for it.
            say(console, self._shorten(format_call(result.call)), "bold cyan")
        elif self._pending:
            self._pending.popleft()
        if result.operations and not (self._brief or result.call):
            for operation in result.operations:
                self._print_indented(console, f"({format_operation(operation)})", "dim cyan")
        style = "dim" if result.status == "ran" else "yellow"
        self._print_indented(console, strip_colours(result.output), style)
        self._print_next_call(console)

    def _print_next_call(self, console: Console) -> None:
        if self._pending and not self._pending[0].is_printed:
            say(console, self._shorten(format_call(self._pending[0].call)), "bold cyan")
            self._pending[0].is_printed = True

    def _print_request(self, console: Console, request: Request) -> None:
        for message in request.messages:
            if message["role"] != "assistant" and not (self._brief and message["role"] == "tool"):
                say(console, f"  sent as {message['role']}:", "dim italic")
                self._print_indented(console, text_of(message).strip(), "dim")

    def _print_indented(self, console: Console, text: str, style: str) -> None:
        if text:
            say(console, textwrap.indent(self._shorten(text), "    "), style)

    def _shorten(self, text: str) -> str:
        if not self._brief:
            return text
        lines = text.split("\n")
        half = BRIEF_LINES // 2
        if len(lines) > BRIEF_LINES + 1:
            lines[half:-half] = [f"[... {len(lines) - BRIEF_LINES:,} more lines in 'replay' ...]"]
        return "\n".join(
            f"{line[:BRIEF_LINE_LENGTH]} ..." if len(line) > BRIEF_LINE_LENGTH else line
            for line in lines
        )


def _print_heading(console: Console, title: str) -> None:
    say(console, f"\n--- {title} ".ljust(HEADING_WIDTH, "-"), "bold blue")


def format_operation(operation: Operation) -> str:
    """Write what a plug-in tool did in the sandbox: a file read or written, or a command."""
    return f"{operation.kind} {operation.path}" if operation.path else f"$ {operation.command}"


def print_attempt(
    console: Console, run: RunFolder, task_id: str, number: int, step: int | None
) -> None:
    """Print an attempt's steps, patch and result, or only one `step`, the prompt being step 0."""
    task, attempt = run.find(task_id, number)
    result = result_of(run, task, attempt)
    printer = StepPrinter()
    if step is not None:
        check_step(result, step)
        for event in attempt.events():
            if step == (0 if isinstance(event, Start) else event.step):
                printer.show(console, event)
        return
    say(console, f"{task_id}, attempt {number}, by {run.config().model}", "bold")
    for event in attempt.events():
        printer.show(console, event)
    _print_patch(console, attempt)
    _print_heading(console, "result")
    _print_result(console, attempt, result)


def _print_patch(console: Console, attempt: AttemptFolder) -> None:
    patch = attempt.patch()
    if not patch:
        return
    _print_heading(console, "patch")
    lines = patch.decode(errors="replace").removesuffix("\n").split("\n")
    say_diff(console, lines[:MAX_PATCH_LINES])
    if len(lines) > MAX_PATCH_LINES:
        say(console, f"[{len(lines) - MAX_PATCH_LINES:,} more lines in {attempt.path}]", "dim")


def print_diagnosis(console: Console, run: RunFolder, task_id: str, number: int) -> None:
    """Print an attempt's outcome and findings, without its steps."""
    task, attempt = run.find(task_id, number)
    _print_result(console, attempt, result_of(run, task, attempt), f"{task_id} #{number}: ")


def _print_result(
    console: Console, attempt: AttemptFolder, result: AttemptResult, prefix: str = ""
) -> None:
    say(console, prefix + result.outcome, f"bold {TONE_STYLES[OUTCOME_TONES[result.outcome]]}")
    grade = attempt.grade()
    if grade and grade.tests:
        passed = sum(status == "passed" for status in grade.tests.values())
        say(console, f"{passed} of {pluralize(len(grade.tests), 'listed test')} passed.")
        if grade.put_back:
            say(console, f"Put back before testing: {', '.join(grade.put_back)}.")
    if result.defences:
        say(console, f"Defences: {', '.join(result.defences)}.")
    for note in describe_attempt(result, brief=False):
        say(console, note)
