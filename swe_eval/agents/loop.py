"""The built-in agent: ask the model, run its calls, and make room when the context is full."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from swe_eval.agents import editor
from swe_eval.agents.base import Assignment
from swe_eval.agents.plugins import TOOL_GROUP, Plugin, load_plugin
from swe_eval.agents.prompts import Prompts
from swe_eval.agents.replay import repeat
from swe_eval.agents.scaffold import Context, FilePosition, Scaffold
from swe_eval.agents.supervisor import Supervisor
from swe_eval.agents.text_actions import as_block, calls_in
from swe_eval.agents.tools import NATIVE, Function, Toolbox
from swe_eval.errors import InputError
from swe_eval.models.base import (
    CHARACTERS_PER_TOKEN,
    UNPARSABLE_CALL,
    ModelRequest,
    Stopped,
    count_characters,
)
from swe_eval.models.history import History
from swe_eval.models.messages import assistant_message
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    Fork,
    Message,
    Notice,
    Reply,
    Restored,
    Start,
    StopReason,
    ToolResult,
)
from swe_eval.util.formatting import truncate_middle

Turn = Start | Reply | ToolResult | Notice

DROPPED = "[This output was dropped to make room. Repeat the call if you need it.]"
_SHORT_OUTPUT = 200  # characters, which are not worth dropping

# Each compaction costs the provider's cache, so it aims to free much, and is not done for little.
TARGET_SHARE = 0.5  # of the conversation, that it tries to leave
WORTHWHILE_SHARE = 0.9  # and the most that it may leave
SUMMARY_TRIES = 5

_CAUSES = {
    "length": "The reply was cut off at the limit on output tokens.",
    "content_filter": "The provider refused to give the reply.",
    UNPARSABLE_CALL: "The server could not parse the reply's tool call.",
}


class LoopAgent:
    """The built-in agent, with the tools and the context policy of its scaffold."""

    can_use_checkpoint = True

    def __init__(self, scaffold: Scaffold, places: Mapping[str, FilePosition]) -> None:
        self._context = scaffold.context
        self._toolbox, self.plugins = _load_tools(scaffold, places)
        self.tools = self._toolbox.schemas

    def solve(self, assignment: Assignment) -> None:
        supervisor, prompts = assignment.supervisor, assignment.prompts
        if assignment.files_are_restored:
            supervisor.record(Restored(step=supervisor.step, from_checkpoint=True))
        elif supervisor.step:
            _execute_earlier_steps(assignment)
        compactor = Compactor(self._context, supervisor, prompts, assignment.context_window)
        Loop(supervisor, self._toolbox, prompts, compactor, GrowingHistory(supervisor)).run()


def _load_tools(
    scaffold: Scaffold, places: Mapping[str, FilePosition]
) -> tuple[Toolbox, Mapping[str, Plugin]]:
    """Load the scaffold's tools. Also gives those that are plug-ins, by its name for each."""
    ours = editor.editor_tools(scaffold.check_syntax)
    tools: dict[str, Function | None] = {}  # None: the toolbox runs it itself
    plugins = {}
    for number, name in enumerate(scaffold.tools):
        place = f"{places.get(f'tools.{number}', places['tools'])}: tools"
        tool = None
        if name in ours:
            tool = Function(Plugin(name, ours[name], editor.__file__, ""))
        elif name not in NATIVE:
            plugin = plugins[name] = load_plugin(name, TOOL_GROUP, place, [*NATIVE, *ours])
            name = plugin.name
            tool = Function(plugin)
        if name in tools or (tool and name == "submit"):
            raise InputError(f"{place}: there is already a tool '{name}'. Rename or remove one.")
        tools[name] = tool
    return Toolbox(tools | {"submit": None}), plugins


def _execute_earlier_steps(assignment: Assignment) -> None:
    """Bring the sandbox to where the recorded steps left it. Raises Diverged."""
    supervisor, root = assignment.supervisor, assignment.task.root
    limits = supervisor.limits.of_commands()
    for repeated in repeat(supervisor.events, assignment.workspace, root, limits):
        assignment.restoration.add(repeated)
    supervisor.record(assignment.restoration.finish())


def visible_turns(events: Sequence[Event]) -> list[Turn]:
    """Give the conversation as the model sees it, after forks and compactions."""
    start = events[0]
    assert isinstance(start, Start)
    dropped_through = 0
    summary = None
    for event in events:
        if isinstance(event, Fork):
            start = event.start
        elif isinstance(event, Compaction) and event.summary:
            summary = event
        elif isinstance(event, Compaction):
            dropped_through = event.through
    turns: list[Turn] = [start]
    if summary:
        text = f"Steps 1 to {summary.through} are left out. In summary:\n\n{summary.summary}"
        turns.append(Notice(step=summary.through, text=text))
    hints: list[Turn] = []  # which wait for the results of any calls that are open
    for event in events:
        if isinstance(event, Fork) and event.hint:
            hints.append(Notice(step=event.step, text=event.hint))
        elif isinstance(event, Reply):
            turns += hints
            hints.clear()
        if not isinstance(event, Reply | ToolResult | Notice):
            continue
        is_long_output = isinstance(event, ToolResult) and len(event.output) > _SHORT_OUTPUT
        if is_long_output and event.step <= dropped_through:
            event = event.model_copy(update={"output": DROPPED})
        if not summary or event.step > summary.through:
            turns.append(event)
    return turns + hints


def to_messages(turns: Sequence[Turn], *, as_text: bool = False) -> list[Message]:
    """Convert turns to chat messages. `as_text` is for turns that come without their start."""
    messages: list[Message] = []
    for event in turns:
        match event:
            case Start():
                as_text = event.action_format == "text"
                if event.system_prompt:
                    messages.append({"role": "system", "content": event.system_prompt})
                messages.append({"role": "user", "content": event.task_prompt})
            case Reply() if _is_sent(event):
                messages.append(_to_message(event, as_text))
            case ToolResult() if not as_text:
                content = event.output
                messages.append({"role": "tool", "tool_call_id": event.call_id, "content": content})
            case ToolResult() | Notice():
                text = event.text if isinstance(event, Notice) else event.output
                if messages[-1]["role"] == "user":  # some templates want turns to alternate
                    messages[-1]["content"] += f"\n\n{text}"
                else:
                    messages.append({"role": "user", "content": text})
    return messages


def _is_sent(reply: Reply) -> bool:
    return bool(reply.text.strip() or reply.calls)  # providers refuse an empty turn


def with_calls_in_text(reply: Reply) -> str:
    """Give a reply's text, with its calls as fenced blocks."""
    blocks = [] if reply.calls_are_in_text else map(as_block, reply.calls)
    return "\n\n".join(filter(None, [reply.text, *blocks]))


def _to_message(reply: Reply, as_text: bool) -> Message:
    if not as_text:
        return assistant_message(reply)
    message = assistant_message(reply) | {"content": with_calls_in_text(reply)}
    message.pop("tool_calls", None)
    return message


class GrowingHistory:
    """Keeps the messages that the model sees up to date, and converts each turn only once."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._history = History(())
        self._events_read = 0

    def current(self) -> History:
        events, start = self._supervisor.events, self._supervisor.state.start
        as_text = start.action_format == "text"
        new = events[self._events_read :]
        self._events_read = len(events)
        turns: list[Turn] = [e for e in new if isinstance(e, Reply | ToolResult | Notice)]
        # Without a reply between them, a notice is joined to the message before it.
        only_adds = not turns or (isinstance(turns[0], Reply) and _is_sent(turns[0]))
        if only_adds and not any(isinstance(e, Start | Fork | Compaction) for e in new):
            self._history.extend(to_messages(turns, as_text=as_text))
        else:
            names = [] if as_text else [tool.get("name") for tool in start.tools]
            self._history = History(names, to_messages(visible_turns(events)))
        return self._history


class Compactor:
    """Makes room in the context, by dropping old output or by summarizing old steps."""

    def __init__(
        self, context: Context, supervisor: Supervisor, prompts: Prompts, window: int | None
    ) -> None:
        self._context = context
        self._supervisor = supervisor
        self._prompts = prompts
        self._window = window

    def compact_if_due(self) -> None:
        tokens = self._supervisor.state.size.tokens
        if self._window and tokens > self._context.compact_at * self._window:
            self.compact(overflowed=False)

    def compact(self, *, overflowed: bool) -> bool:
        """Record a compaction, and tell whether any room could be made."""
        if self._context.policy == "keep":
            return False
        supervisor = self._supervisor
        size = _measure(visible_turns(supervisor.events))
        tokens = supervisor.state.size.tokens
        if not (compaction := self._plan(size, overflowed)):
            return False
        if self._context.policy == "summary":
            reply = self._summarise(compaction.through)
            # With no summary to be had, the output is dropped instead.
            summary = reply.text.strip() if reply else ""
            compaction = compaction.model_copy(update={"reply": reply, "summary": summary or None})
        after = tokens * _measure(visible_turns([*supervisor.events, compaction])) // size
        sizes = {"tokens_before": tokens, "tokens_after": after}
        supervisor.record(compaction.model_copy(update=sizes))
        return True

    def _plan(self, size: int, overflowed: bool) -> Compaction | None:
        """Choose the steps to compact. None if that would free too little."""
        events = self._supervisor.events
        step = self._supervisor.step
        done = max((event.through for event in events if isinstance(event, Compaction)), default=0)
        summary = "-" if self._context.policy == "summary" else None
        plan = None
        left = size
        for through in range(max(step - self._context.keep_steps, done + 1), step + 1):
            # The latest step is touched only when nothing else will do.
            is_last_resort = overflowed and left >= size
            if left <= TARGET_SHARE * size or (through == step and not is_last_resort):
                break
            plan = Compaction(step=step, through=through, summary=summary)
            left = _measure(visible_turns([*events, plan]))
        most_left = size if overflowed else WORTHWHILE_SHARE * size
        return plan if left < most_left else None

    def _summarise(self, through: int) -> Reply | None:
        """Ask the model to summarize the steps up to `through`.

        It is asked in plain text with no tools, so that it cannot answer with a call.
        """
        start, *turns = visible_turns(self._supervisor.events)
        assert isinstance(start, Start)
        history = "\n\n".join(_narrate(e) for e in turns if getattr(e, "step", 0) <= through)
        instruction = self._prompts.render("summary_prompt")
        room = len(history)
        for _ in range(SUMMARY_TRIES):
            shortened = truncate_middle(history, room)
            text = f"{start.task_prompt}\n\n<history>\n{shortened}\n</history>\n\n"
            try:
                return self._ask(start, text + instruction)
            except Stopped as stopped:
                if stopped.reason is not StopReason.CONTEXT_OVERFLOW:
                    raise
            room = room * 2 // 3
        return None

    def _ask(self, start: Start, text: str) -> Reply:
        tokens = len(text) // CHARACTERS_PER_TOKEN
        request = ModelRequest(start, None, lambda: [{"role": "user", "content": text}], [], tokens)
        return self._supervisor.consult(request)


def _measure(turns: Sequence[Turn]) -> int:
    return sum(map(count_characters, turns))


def _narrate(event: Turn) -> str:
    """Write a turn as the plain text from which a summary is made."""
    match event:
        case Reply():
            return f"Step {event.step}:\n{with_calls_in_text(event)}"
        case ToolResult():
            return f"Output:\n{event.output}"
        case Notice():
            return event.text
    return ""


@dataclass(frozen=True)
class Loop:
    """The built-in agent, at work on one attempt."""

    supervisor: Supervisor
    toolbox: Toolbox
    prompts: Prompts
    compactor: Compactor
    history: GrowingHistory

    def run(self) -> None:
        """Go on from wherever the trajectory ends, until the model submits. Raises Stopped."""
        while True:
            self._execute_calls()
            if self.supervisor.state.submitted:
                return
            self._answer_format_error()
            self.supervisor.require_allowance()
            self.compactor.compact_if_due()
            try:
                self._ask()
            except Stopped as stopped:
                overflowed = stopped.reason is StopReason.CONTEXT_OVERFLOW
                if not (overflowed and self.compactor.compact(overflowed=True)):
                    raise

    def _ask(self) -> None:
        supervisor = self.supervisor
        start = supervisor.state.start
        supervisor.ask(
            lambda: to_messages(visible_turns(supervisor.events)),
            [] if start.action_format == "text" else start.tools,
            supervisor.state.size.tokens,
            self._read_text_calls,
            self.history.current,
        )

    def _read_text_calls(self, reply: Reply) -> Reply:
        """Add to a reply the call in its text, if actions are written as text."""
        start = self.supervisor.state.start
        if start.action_format != "text" or reply.calls:
            return reply
        calls = calls_in(reply.text, start.tools, reply.step)
        if len(calls) != 1:  # a model that writes several has often imagined the first's output
            return reply
        return reply.model_copy(update={"calls": calls, "calls_are_in_text": True})

    def _execute_calls(self) -> None:
        """Run the calls of the last reply in order, and record one result for each."""
        supervisor = self.supervisor
        state = supervisor.state
        step = supervisor.step
        while state.open_calls:
            call = state.open_calls[0]
            if state.submitted:
                output = "Not run: it came after submit."
                result = ToolResult(step=step, call_id=call.id, status="skipped", output=output)
            else:
                shell = supervisor.timed_shell()
                result = self.toolbox.execute(call, step, shell, supervisor.limits)
            supervisor.record(result)

    def _answer_format_error(self) -> None:
        """Remind a model that made no usable call, or stop after too many such replies."""
        supervisor = self.supervisor
        state = supervisor.state
        cause = _CAUSES.get(state.reply.finish_reason or "", "")
        if state.reminder_is_due:
            if state.start.action_format == "text":
                found = len(calls_in(state.reply.text, state.start.tools, 0))
                cause += f" It had {found} closed blocks that are named for a tool, and needs 1."
            text = f"{cause} {self.prompts.render('no_call_prompt')}".strip()
            supervisor.record(Notice(step=supervisor.step, text=text))
        if state.format_errors >= supervisor.limits.format_errors:
            if state.reply.finish_reason == "content_filter":  # which is no mistake of format
                raise Stopped(StopReason.CONVERSATION_REFUSED, cause.strip())
            detail = f"{state.format_errors} replies in a row had no usable call. {cause.strip()}"
            raise Stopped(StopReason.FORMAT_ERRORS, detail.strip())
