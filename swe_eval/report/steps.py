"""A trajectory's events, grouped into steps and put into words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import Activity
from swe_eval.analysis.gaps import outside_requests
from swe_eval.models.base import CHARACTERS_PER_TOKEN, TokenCount
from swe_eval.report.call_text import format_call
from swe_eval.report.event_text import (
    describe_compaction,
    describe_extra_request,
    describe_request,
    describe_restoring,
    format_usage,
    setting_of,
)
from swe_eval.report.findings import Finding
from swe_eval.report.terminal import strip_colours
from swe_eval.trajectory.conversations import Delegation, SubAgents
from swe_eval.trajectory.events import (
    MAIN,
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
    ToolResult,
)
from swe_eval.trajectory.log import has_foreign_tools, start_of, text_of

MAX_TITLE_LENGTH = 200


class Note(NamedTuple):
    """Something beside a step's reply and calls, such as a notice of the harness."""

    text: str
    title: str = ""
    kind: Literal["notice", "handoff", "compaction"] = "notice"


@dataclass(slots=True)
class CallView:
    """A tool call as text, with its output."""

    text: str
    output: str = ""
    problem: str = ""  # how it went wrong, if it did
    starts: "SubAgentView | None" = None


@dataclass(frozen=True)
class SubAgentView:
    """A sub-agent, and which steps are its own."""

    number: int
    name: str
    depth: int
    request: str
    steps: list[int]

    @property
    def span(self) -> str:
        """Its steps in words. Those of other conversations may lie between them."""
        if len(self.steps) < 2:
            return f"step {self.steps[0]}" if self.steps else "no step"
        first, last = self.steps[0], self.steps[-1]
        if len(self.steps) == last - first + 1:
            return f"steps {first} to {last}"
        return f"{len(self.steps)} steps from {first} to {last}"


@dataclass(slots=True)
class Step:
    """A reply and what came of it. Step 0 is the prompt, and all before the first reply."""

    number: int
    reply: Reply = field(default_factory=Reply)
    thought: str = ""
    calls: list[CallView] = field(default_factory=list)
    context: int = 0  # tokens sent for it; an estimate if the reply has no usage
    sub_agent: SubAgentView | None = None  # None: it is the main agent's
    briefing: list[Note] = field(default_factory=list)  # before a sub-agent's first reply
    notes: list[Note] = field(default_factory=list)
    compacted_after: int | None = None  # the step from which the model no longer saw it whole
    activity: Activity = "other"
    findings: list[Finding] = field(default_factory=list)
    contacts: list[str] = field(default_factory=list)  # files of the fix, first named here

    @property
    def title(self) -> str:
        if self.number == 0:
            return "The prompt"
        text = self.calls[0].text if self.calls else self.thought
        return text.strip().partition("\n")[0][:MAX_TITLE_LENGTH]

    @property
    def is_report(self) -> bool:
        """Whether its text is what a sub-agent tells its parent."""
        return bool(self.sub_agent and self.thought and not self.calls)

    @property
    def has_compaction(self) -> bool:
        return any(note.kind == "compaction" for note in self.notes)


def step_numbers(events: Sequence[Event]) -> list[int]:
    """Give the step under which each event is shown.

    That is the last step of its own conversation, or the first of a sub-agent that has none yet.
    """
    shown_at = {MAIN: 0}  # by conversation
    for event in events:
        if isinstance(event, Reply):
            shown_at.setdefault(event.conversation, event.step)
    outside = (step for step, _ in outside_requests(events))
    numbers = []
    for event in events:
        match event:
            case ToolResult():
                number = event.step
            case Reply():
                number = shown_at[event.conversation] = event.step
            case Start():
                number = 0
            case SubAgent() | Notice() | Compaction():
                number = shown_at.get(event.conversation, event.step)
            case ExtraRequest(kind="outside"):
                number = next(outside)
            case _:
                number = event.step
        numbers.append(number)
    return numbers


def read_steps(events: Sequence[Event]) -> list[Step]:
    """Group a trajectory's events into steps, with each call beside its output."""
    return _StepReader(events).steps if events else []


class _StepReader:
    """Makes a step of each reply, and then gives each other event to its step."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._has_foreign_tools = has_foreign_tools(events)
        start = start_of(events)
        self._is_program = start is not None and start.action_format == "program"
        self._sub_agents = SubAgents(events)
        self._by_number = {0: Step(0)}
        self._uncompacted = defaultdict[str, list[Step]](list)  # by conversation
        self._answered = defaultdict[int, int](int)  # calls, by step
        self._own_steps = defaultdict[str, list[int]](list)  # by conversation
        self._views = {
            conversation: SubAgentView(
                d.number, d.name, d.depth, d.request, self._own_steps[conversation]
            )
            for conversation, d in self._sub_agents.by_conversation.items()
        }
        for reply, context in _replies_with_context(events):
            self._add_reply(reply, context)
        self.steps = list(self._by_number.values())
        for event, number in zip(events, step_numbers(events), strict=True):
            self._add(event, self._by_number.get(number, self.steps[-1]))
        for delegation in self._sub_agents.by_conversation.values():
            self._link(delegation)

    def _add_reply(self, reply: Reply, context: int) -> None:
        calls = [CallView(format_call(call), problem="no result") for call in reply.calls]
        sub_agent = self._views.get(reply.conversation)
        step = Step(reply.step, reply, _thought_of(reply), calls, context, sub_agent)
        self._by_number[reply.step] = step
        self._own_steps[reply.conversation].append(reply.step)

    def _add(self, event: Event, step: Step) -> None:
        match event:
            case Start():
                step.thought = f"{event.system_prompt}\n\n{event.task_prompt}".strip()
            case Reply():
                self._uncompacted[event.conversation].append(step)
            case ToolResult():
                self._add_result(event, step)
            case SubAgent():
                self._add_briefing(event, step)
            case Compaction():
                self._add_compaction(event, step)
            case Notice() if step.number > event.step:
                step.briefing.append(Note(event.text.strip()))
            case _:
                step.notes += map(Note, _notes_on(event))

    def _add_result(self, result: ToolResult, step: Step) -> None:
        position = self._answered[step.number]
        self._answered[step.number] += 1
        output, problem = strip_colours(result.output), _describe_problem(result)
        if self._is_program and result.exit_code == 1:  # which only stands for an error
            problem = "failed"
        if result.call:  # what an agent's class ran stands in place of what the model asked
            step.calls[position:] = [CallView(format_call(result.call), output, problem)]
        elif position < len(step.calls):
            step.calls[position].output, step.calls[position].problem = output, problem

    def _add_briefing(self, opening: SubAgent, step: Step) -> None:
        delegation = self._sub_agents.by_conversation[opening.conversation]
        notes = step.briefing if step.number > opening.step else step.notes
        title = describe_request(delegation, self._sub_agents)
        notes.append(Note(delegation.request.strip(), title, "handoff"))
        if setting := setting_of(delegation):
            notes.append(Note(setting, "It was also told"))

    def _add_compaction(self, compaction: Compaction, step: Step) -> None:
        waiting = self._uncompacted[compaction.conversation]
        for earlier in waiting:
            if earlier.number <= compaction.through:
                earlier.compacted_after = step.number
        waiting[:] = [earlier for earlier in waiting if earlier.compacted_after is None]
        said = describe_compaction(compaction, self._sub_agents, self._has_foreign_tools)
        title = f"Compaction{format_usage(compaction.reply)}. {said}"
        step.notes.append(Note(compaction.summary or "", title, "compaction"))

    def _link(self, delegation: Delegation) -> None:
        """Mark the call that started a sub-agent, and end its steps with its report."""
        if place := delegation.call:
            for call in self._by_number[place.step].calls[place.position : place.position + 1]:
                call.starts = self._views[delegation.opening.conversation]
        if delegation.last_reply and not delegation.has_closing_reply:
            what = "reported" if delegation.report else "has no report on record."
            note = Note(delegation.report, f"{delegation.name.capitalize()} {what}", "handoff")
            self._by_number[delegation.last_reply.step].notes.append(note)


def _replies_with_context(events: Sequence[Event]) -> Iterator[tuple[Reply, int]]:
    """Give each reply with the tokens that were sent for it, counting each conversation apart."""
    counts = defaultdict[str, TokenCount](TokenCount)
    prompts = defaultdict[str, int](int)  # tokens of the prompt that each conversation began with
    for event in events:
        conversation = getattr(event, "conversation", MAIN)
        count = counts[conversation]
        match event:
            case Start():
                prompts[MAIN] = len(event.system_prompt + event.task_prompt) // CHARACTERS_PER_TOKEN
            case SubAgent():
                tokens = len(event.system_prompt + event.prompt) // CHARACTERS_PER_TOKEN
                prompts[conversation] = tokens
                inherited = counts[event.parent].tokens if event.inherits_history else 0
                count.restart(estimated=tokens + inherited)
            case Reply():
                yield event, event.usage.prompt if event.usage else count.tokens
        count.add(event)
        if isinstance(event, Compaction) and not event.tokens_after:
            summary = len(event.summary or "") // CHARACTERS_PER_TOKEN
            count.restart(estimated=prompts[conversation] + summary)


def _thought_of(reply: Reply) -> str:
    """Give a reply's text, without the fenced block that is shown as its call."""
    text = reply.text.strip()
    before, fence, block = text.rpartition("```bash\n")
    command = reply.calls[0].command if fence and reply.calls else None
    is_the_call = command and block.removesuffix("```").strip() == command.strip()
    return before.strip() if is_the_call else text


def _describe_problem(result: ToolResult) -> str:
    if result.refused:
        return "refused"
    if result.status != "ran":
        return result.status.replace("_", " ")
    return f"exit code {result.exit_code}" if result.exit_code else ""


def _notes_on(event: Notice | Request | ExtraRequest | Fork | Restored | Stop) -> list[str]:
    match event:
        case Notice():
            return [event.text.strip()]
        case Request():
            told = (m for m in event.messages if m["role"] in ("system", "user"))
            return [f"Sent as {message['role']}: {text_of(message).strip()}" for message in told]
        case Fork():
            return [f"Forked here, with the hint: {event.hint}" if event.hint else "Forked here."]
        case ExtraRequest():
            return [describe_extra_request(event)]
        case Restored():
            return [describe_restoring(event)]
        case Stop():
            return [f"Stopped: {event.reason}. {event.detail}".strip()]
