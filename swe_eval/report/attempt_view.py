"""One attempt, step by step, as the pages, the terminal browser and `replay` show it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from swe_eval.analysis.actions import Activity, activity_of, foremost
from swe_eval.analysis.targeting.verdict import first_steps
from swe_eval.errors import InputError
from swe_eval.grading.grade import Grade
from swe_eval.models.base import TokenCount
from swe_eval.patch.diff import DiffLine, changes_in, parse_diff
from swe_eval.report.findings import Finding, findings_of
from swe_eval.report.terminal import strip_colours
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.results import read_attempt_data, result_of
from swe_eval.store.run_folder import RunFolder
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
    SubAgent,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import calls_with_results, start_of, text_of
from swe_eval.util.formatting import dollars, pluralize
from swe_eval.util.option_names import option

MAX_CHARACTERS = 100_000  # that are shown of one output
MAX_TEST_OUTPUT = 60_000  # characters, from its end
MAX_DIFF_LINES = 3000
MAX_TITLE_LENGTH = 200


@dataclass
class CallView:
    """A tool call as text, with its output."""

    text: str
    output: str = ""
    problem: str = ""  # how it went wrong, if it did


@dataclass
class Step:
    """A reply and what came of it. Step 0 is the prompt, and all before the first reply."""

    number: int
    reply: Reply = field(default_factory=Reply)
    thought: str = ""
    calls: list[CallView] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # from the harness
    context: int = 0  # tokens sent for it; an estimate if the reply has no usage
    activity: Activity = "other"
    findings: list[Finding] = field(default_factory=list)
    contacts: list[str] = field(default_factory=list)  # files of the fix, first named here

    @property
    def title(self) -> str:
        if self.number == 0:
            return "The prompt"
        text = self.calls[0].text if self.calls else self.thought
        return text.strip().partition("\n")[0][:MAX_TITLE_LENGTH]

    def texts(self) -> Iterator[str]:
        """Give each text of the step, for searching."""
        yield from (self.reply.reasoning, self.thought, *self.notes)
        for call in self.calls:
            yield from (call.text, call.output)


class ListedTest(NamedTuple):
    name: str
    status: str
    is_target: bool


@dataclass(frozen=True)
class AttemptView:
    """All that is shown of one attempt."""

    task: TaskRecord
    result: AttemptResult
    steps: list[Step]
    findings: list[Finding]
    contacts: dict[str, int | None]  # the step that first named each file of the fix
    window: int | None  # in tokens
    patch: str | None
    gold_patch: str | None  # None: the task has no gold patch
    grade: Grade | None
    test_output: str

    @property
    def diagnosis_step(self) -> int | None:
        """The step at which it went wrong, if it did."""
        return None if self.findings[0].kind == "resolved" else self.findings[0].step

    @property
    def tests(self) -> list[ListedTest]:
        """The hidden tests, with those that fail first, and then the targets."""
        if not self.grade:
            return []
        targets, failing = set(self.task.fail_to_pass), set(self.grade.failing)
        tests = [
            ListedTest(name, str(status), name in targets)
            for name, status in self.grade.tests.items()
        ]
        return sorted(tests, key=lambda test: (test.name not in failing, not test.is_target))


def read_attempt_view(run: RunFolder, task: TaskRecord, number: int) -> AttemptView:
    """Read an attempt, and mark each step with its activity and findings."""
    attempt = run.attempt(task.id, number)
    data = read_attempt_data(run, task, attempt)
    result = result_of(run, task, attempt)
    steps = read_steps(data.events)
    findings = findings_of(result)
    # Other tools' patches hold scratch files, and to write one is no edit.
    changes = data.grade.changes if data.grade else changes_in(data.patch)
    kept = {*task.fix, *(path for path, change in changes.items() if change != "added")}
    activities, unknown = defaultdict(list), defaultdict(list)
    for action in data.actions:
        activities[action.step].append(activity_of(action, kept))
        if action.unknown_tool:
            unknown[action.step].append(action.unknown_tool)
    contacts = {} if data.has_gaps else first_steps(data)
    for step in steps:
        step.activity = foremost(activities[step.number])
        step.notes += [f"The call to {name} is not understood." for name in unknown[step.number]]
        step.findings = [finding for finding in findings if finding.step == step.number]
        step.contacts = [path for path, first in contacts.items() if first == step.number]
    start = start_of(data.events)
    return AttemptView(
        task=task,
        result=result,
        steps=steps,
        findings=findings,
        contacts=contacts,
        window=(start and start.context_window) or run.config().context_window,
        patch=data.patch.decode(errors="replace") if data.has_patch else None,
        gold_patch=data.gold_patch.decode(errors="replace") or None,
        grade=data.grade,
        test_output=strip_colours(attempt.test_output()[-MAX_TEST_OUTPUT:]),
    )


def check_step(result: AttemptResult, step: int) -> None:
    """Raise if the attempt has no such step."""
    if step > result.steps:
        raise InputError(f"{option('step')}: this attempt has {pluralize(result.steps, 'step')}.")


def read_steps(events: Sequence[Event]) -> list[Step]:
    """Group a trajectory's events into steps, with each call beside its output."""
    steps: list[Step] = []
    context = TokenCount()
    calls = (call for call, _ in calls_with_results(events))
    answered = 0  # calls of the last reply
    for event in events:
        match event:
            case Start():
                prompt = f"{event.system_prompt}\n\n{event.task_prompt}".strip()
                steps.append(Step(0, thought=prompt))
            case Reply():
                sent = event.usage.prompt if event.usage else context.tokens
                waiting = [CallView(format_call(call), problem="no result") for call in event.calls]
                steps.append(Step(event.step, event, _thought_of(event), waiting, context=sent))
                answered = 0
            case ToolResult():
                output = strip_colours(event.output)
                done = CallView(format_call(next(calls)), output, _describe_problem(event))
                if event.call:  # what an agent's class ran stands in place of what the model asked
                    steps[-1].calls[answered:] = [done]
                else:
                    steps[-1].calls[answered : answered + 1] = [done]
                answered += 1
            case _:
                steps[-1].notes += _notes_on(event)
        context.add(event)
    return steps


def _thought_of(reply: Reply) -> str:
    """Give a reply's text, without the fenced block that is shown as its call."""
    text = reply.text.strip()
    command = reply.calls[0].command if reply.calls else None
    before, fence, block = text.rpartition("```bash\n")
    is_the_call = command and fence and block.removesuffix("```").strip() == command.strip()
    return before.strip() if is_the_call else text


def _describe_problem(result: ToolResult) -> str:
    if result.refused:
        return "refused"
    if result.status != "ran":
        return result.status.replace("_", " ")
    return f"exit code {result.exit_code}" if result.exit_code else ""


def _notes_on(
    event: SubAgent | Notice | Request | Compaction | ExtraRequest | Fork | Restored | Stop,
) -> list[str]:
    match event:
        case SubAgent():
            return [f"A sub-agent was asked: {event.prompt.strip()}"]
        case Notice():
            return [event.text.strip()]
        case Request():
            told = (m for m in event.messages if m["role"] in ("system", "user"))
            return [f"Sent as {message['role']}: {text_of(message).strip()}" for message in told]
        case Compaction():
            return [f"{describe_compaction(event)}\n{event.summary or ''}".strip()]
        case Fork():
            return [f"Forked here, with the hint: {event.hint}" if event.hint else "Forked here."]
        case ExtraRequest():
            return [describe_extra_request(event)]
        case Restored():
            return [describe_restoring(event)]
        case Stop():
            return [f"Stopped: {event.reason}. {event.detail}".strip()]


def format_call(call: ToolCall) -> str:
    """Write a call as a command after $, as an edit with its - and + lines, or as a function."""
    if call.command is not None:
        return f"$ {call.command.rstrip()}"
    edit = call.edit
    if not edit or (call.name == "view" and edit.command == "view"):
        return f"{call.name}({call.arguments.removeprefix('{}')})"
    words = (
        [call.name, edit.command, edit.path] if call.name == "editor" else [call.name, edit.path]
    )
    if edit.view_range:
        words += map(str, edit.view_range)
    elif edit.insert_line:
        words.append(str(edit.insert_line))
    removed = [f"- {line}" for line in (edit.old_str or "").splitlines()]
    added = [f"+ {line}" for line in (edit.new_str or edit.file_text or "").splitlines()]
    return "\n".join([" ".join(words), *removed, *added])


def describe_compaction(event: Compaction) -> str:
    what = "Summarised" if event.summary else "Dropped the output of"
    sizes = f"about {event.tokens_before:,} tokens are now {event.tokens_after:,}"
    return f"{what} steps 1 to {event.through}: {sizes}."


def describe_extra_request(event: ExtraRequest) -> str:
    what = {
        "failed": "A request failed, and was billed",
        "timed_out": "A request was abandoned, and may have been billed",
        "check": "A short request checked that the provider was answering",
        "given_up": "The retries ran out",
        "side": "The agent's program asked the model something apart from its work",
        "outside": "A command in the agent's shell sent its own request to the model",
    }[event.kind]
    return f"{what}{format_usage(event.reply)}. {event.detail}".strip()


def describe_restoring(event: Restored) -> str:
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


def format_usage(reply: Reply | None) -> str:
    """Write a reply's tokens and cost in brackets, after a space, if they are known."""
    if not (reply and reply.usage):
        return ""
    usage = reply.usage
    cached = f", {usage.cache_read:,} of them cached" if usage.cache_read else ""
    cost = "" if reply.cost_usd is None else f", {dollars(reply.cost_usd)}"
    return f" ({usage.prompt:,} tokens in{cached}, {usage.output:,} out{cost})"


def diff_lines(patch: str) -> list[DiffLine]:
    """List the lines to show of a patch, with each file's header cut down to its path.

    New files come last, since they are often an agent's scratch work.
    """
    parts = parse_diff(patch.encode(errors="replace"))
    lines = [
        DiffLine("file", part.path) if line.kind == "file" else line
        for part in sorted(parts, key=lambda part: part.change == "added")
        for line in part.lines
        if line.kind != "header"
    ]
    if len(lines) > MAX_DIFF_LINES:
        note = f"[{len(lines) - MAX_DIFF_LINES:,} more lines are in the run's folder]"
        lines[MAX_DIFF_LINES:] = [DiffLine("note", note)]
    return lines
