"""A trajectory as text: event by event as it happens, or a whole attempt with its ending."""

import textwrap
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from rich.console import Console

from swe_eval.report.attempt_view import check_step, describe_grade_origin
from swe_eval.report.call_text import format_call
from swe_eval.report.event_text import (
    describe_compaction,
    describe_extra_request,
    describe_request,
    describe_restoring,
    format_usage,
    setting_of,
)
from swe_eval.report.findings import describe_attempt
from swe_eval.report.notes import NoteView, view_notes
from swe_eval.report.run_document import OUTCOME_TONES
from swe_eval.report.soundness import audit_lines, describe_audit
from swe_eval.report.steps import step_numbers
from swe_eval.report.terminal import TONE_STYLES, say, say_diff, strip_colours
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.conversations import SubAgents
from swe_eval.trajectory.events import (
    MAIN,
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
    SubAgent,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import has_foreign_tools, text_of
from swe_eval.util.formatting import pluralize

MAX_PATCH_LINES = 400
HEADING_WIDTH = 71
MAX_MARGIN = 5  # bars, of which a sub-agent has one more than its parent
# How much of a long text is printed while an attempt is streamed.
BRIEF_LINES = 16
BRIEF_LINE_LENGTH = 1000


@dataclass
class _PendingCall:
    """A call of the last reply, whose result has not come yet."""

    call: ToolCall
    is_printed: bool


class StepPrinter:
    """Prints a trajectory's events in order, each call just above its result.

    A sub-agent's lines stand behind a bar, and a heading marks each change of conversation.
    """

    def __init__(self, *, brief: bool = False) -> None:
        self._brief = brief
        self._last_prompt = ""
        self._has_foreign_tools = False
        self._sub_agents = SubAgents()
        self._pending = defaultdict[str, deque[_PendingCall]](deque)  # by conversation
        self._last_steps: dict[str, int] = {}  # by conversation
        self._conversation = MAIN  # that was printed last
        self._console: Console | None = None

    def show(self, console: Console | None, event: Event) -> None:
        """Print an event. With no `console`, only take note of it for those that follow."""
        self._console = console
        if isinstance(event, ToolResult):
            self._print_tool_result(event)
        self._sub_agents.add(event)
        match event:
            case Start():
                self._print_start(event)
            case SubAgent():
                self._print_sub_agent(event)
            case Reply():
                self._print_reply(event)
            case Notice():
                self._go_back_to(event.conversation)
                if self._has_foreign_tools:  # where it would seem to be more of the last output
                    self._say("  was told:", "dim italic")
                self._print_indented(event.text.strip(), "yellow")
            case Request():
                self._print_request(event)
            case Compaction():
                self._print_heading(event.conversation, "compaction", event.reply)
                said = describe_compaction(event, self._sub_agents, self._has_foreign_tools)
                self._say(said, "magenta")
                self._print_indented(event.summary or "", "dim")
            case Fork():
                self._print_heading(MAIN, f"fork after step {event.step}")
                self._print_prompt(event.start)
                self._say(f"Hint: {event.hint}" if event.hint else "No hint.", "magenta")
            case ExtraRequest() if console:
                say(console, self._shorten(describe_extra_request(event)), "magenta")
            case Restored() if console:
                say(console, describe_restoring(event), "magenta")
            case Stop() if console:
                say(console, f"\nStopped: {event.reason}. {event.detail}".rstrip(), "bold")

    def _print_start(self, start: Start) -> None:
        self._has_foreign_tools = has_foreign_tools([start])
        self._sub_agents = SubAgents()
        self._print_heading(MAIN, "prompt")
        if start.program_version:
            self._say(f"The agent's program: {start.program_version}", "magenta")
        self._print_prompt(start)

    def _print_prompt(self, start: Start) -> None:
        system = start.system_prompt.strip()
        if self._has_foreign_tools:  # whose system prompt fills many screens
            system = self._shorten(system)
        prompt = f"{system}\n\n{start.task_prompt.strip()}".strip()
        if prompt != self._last_prompt:
            self._say(prompt, "dim")
        self._last_prompt = prompt

    def _print_sub_agent(self, opening: SubAgent) -> None:
        delegation = self._sub_agents.by_conversation[opening.conversation]
        self._print_heading(opening.conversation, "prompt")
        if not self._brief and (setting := setting_of(delegation)):
            self._say(setting, "dim")
        self._say(f"{describe_request(delegation, self._sub_agents)}:", "bold green")
        self._print_indented(delegation.request.strip(), "")

    def _print_reply(self, reply: Reply) -> None:
        self._last_steps[reply.conversation] = reply.step
        self._print_heading(reply.conversation, f"step {reply.step}", reply)
        if reply.reasoning.strip():
            self._say(self._shorten(reply.reasoning.strip()), "dim italic")
        if text := reply.text.strip():
            if not reply.calls and (name := self._sub_agents.name_of(reply.conversation)):
                self._say(f"{name.capitalize()} reported:", "bold green")
            self._say(self._shorten(text), "")
        pending = deque(_PendingCall(call, reply.calls_are_in_text) for call in reply.calls)
        self._pending[reply.conversation] = pending
        self._print_next_call(pending)

    def _print_tool_result(self, result: ToolResult) -> None:
        pending = self._pending[result.conversation]
        if self._go_back_to(result.conversation) and pending:
            self._say(format_call(pending[0].call).partition("\n")[0], "bold cyan")
        if (delegation := self._sub_agents.answered_by(result)) and delegation.last_reply:
            self._say(f"From {delegation.name}:", "bold green")
        expected = pending[0].call.command if pending else None
        if result.call and (expected is None or expected != result.call.command):
            # An agent's class ran this, and the model did not ask for it.
            self._say(self._shorten(format_call(result.call)), "bold cyan")
        elif pending:
            pending.popleft()
        if result.operations and not (self._brief or result.call):
            for operation in result.operations:
                self._print_indented(f"({format_operation(operation)})", "dim cyan")
        style = "dim" if result.status == "ran" else "yellow"
        self._print_indented(strip_colours(result.output), style)
        self._print_next_call(pending)

    def _print_next_call(self, pending: deque[_PendingCall]) -> None:
        if pending and not pending[0].is_printed:
            self._say(self._shorten(format_call(pending[0].call)), "bold cyan")
            pending[0].is_printed = True

    def _print_request(self, request: Request) -> None:
        for message in request.messages:
            if message["role"] != "assistant" and not (self._brief and message["role"] == "tool"):
                self._say(f"  sent as {message['role']}:", "dim italic")
                self._print_indented(text_of(message).strip(), "dim")

    def _go_back_to(self, conversation: str) -> bool:
        """Print a heading if another conversation was printed last, and say whether one was."""
        if conversation == self._conversation:
            return False
        step = self._last_steps.get(conversation)
        self._print_heading(conversation, f"step {step}, continued" if step else "prompt")
        return True

    def _print_heading(self, conversation: str, title: str, reply: Reply | None = None) -> None:
        if not self._console:
            return
        self._conversation = conversation
        name = self._sub_agents.name_of(conversation)
        title = f"{name}, {title}" if name else title
        self._console.line()
        self._say(_heading(title + format_usage(reply)), "bold green" if name else "bold blue")

    def _print_indented(self, text: str, style: str) -> None:
        if text:
            self._say(textwrap.indent(self._shorten(text), "    "), style)

    def _say(self, text: str, style: str) -> None:
        if not self._console:
            return
        delegation = self._sub_agents.by_conversation.get(self._conversation)
        margin = "| " * min(delegation.depth, MAX_MARGIN) if delegation else ""
        say(self._console, margin + text.replace("\n", f"\n{margin}"), style)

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
    say(console, f"\n{_heading(title)}", "bold blue")


def _heading(title: str) -> str:
    return f"--- {title} ".ljust(HEADING_WIDTH, "-")


def format_operation(operation: Operation) -> str:
    """Write what a plug-in tool did in the sandbox: a file read or written, or a command."""
    return f"{operation.kind} {operation.path}" if operation.path else f"$ {operation.command}"


def print_attempt(
    console: Console, run: RunFolder, task_id: str, number: int, step: int | None
) -> None:
    """Print an attempt's steps, patch and result, or only one `step`, the prompt being step 0."""
    task, attempt = run.find(task_id, number)
    result = result_of(run, task, attempt)
    printer, events, notes = StepPrinter(), attempt.events(), view_notes(result)
    if step is not None:
        check_step(result, step)
        for event, shown_at in zip(events, step_numbers(events), strict=True):
            printer.show(console if shown_at == step else None, event)
        _print_notes(console, (note for note in notes if note.step == step))
        return
    say(console, f"{task_id}, attempt {number}, by {run.config().model}", "bold")
    last_places = {shown_at: place for place, shown_at in enumerate(step_numbers(events))}
    step_ending_at = {place: shown_at for shown_at, place in last_places.items()}
    for place, event in enumerate(events):
        printer.show(console, event)
        if place in step_ending_at:
            _print_notes(console, (note for note in notes if note.step == step_ending_at[place]))
    _print_patch(console, attempt)
    _print_heading(console, "result")
    _print_result(console, attempt, result)
    _print_audit(console, task)


def print_notes(console: Console, run: RunFolder, task_id: str, number: int) -> None:
    """Print what analysts have said of an attempt, if anything."""
    task, attempt = run.find(task_id, number)
    if attempt.has_notes():
        _print_notes(console, view_notes(result_of(run, task, attempt)))


def _print_notes(console: Console, notes: Iterable[NoteView]) -> None:
    for note in notes:
        say(console, "\n".join(note.lines()), "bold yellow")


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
    _print_audit(console, task)


def _print_audit(console: Console, task: TaskRecord) -> None:
    """Print why a task is not sound, if it is not."""
    if task.audit and task.audit.flaws:
        say(console, f"The task is {task.audit.verdict}. {describe_audit(task.audit)}", "yellow")
        for line in audit_lines(task.audit):
            say(console, f"  {line}")


def _print_result(
    console: Console, attempt: AttemptFolder, result: AttemptResult, prefix: str = ""
) -> None:
    say(console, prefix + result.outcome, f"bold {TONE_STYLES[OUTCOME_TONES[result.outcome]]}")
    grade = attempt.grade()
    if grade and grade.tests:
        passed = sum(status == "passed" for status in grade.tests.values())
        say(console, f"{passed} of {pluralize(len(grade.tests), 'listed test')} passed.")
        if grade.put_back:
            undone = (
                f"the tests in {path}" if reason == "inline_tests" else path
                for path, reason in grade.put_back.items()
            )
            say(console, f"Put back before testing: {', '.join(undone)}.")
    if origin := describe_grade_origin(grade):
        say(console, origin)
    if result.defences:
        say(console, f"Defences: {', '.join(result.defences)}.")
    for note in describe_attempt(result, brief=False):
        say(console, note)
