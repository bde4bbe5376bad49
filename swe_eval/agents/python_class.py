"""Running an agent's own class, with each of its calls recorded and limited."""

import inspect
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NoReturn

import orjson

from swe_eval.agents.base import Assignment
from swe_eval.agents.handles import Model, Sandbox, common_prefix_length, perform
from swe_eval.agents.plugins import AGENT_GROUP, Guard, Plugin, load_plugin
from swe_eval.agents.replay import Repeat, Restoration, operations_of
from swe_eval.agents.scaffold import FilePosition, Scaffold
from swe_eval.agents.supervisor import Supervisor
from swe_eval.agents.tools import ending_of
from swe_eval.errors import ContextOverflow, InputError, ScaffoldError
from swe_eval.models.base import CHARACTERS_PER_TOKEN, NO_CHOICES, Stopped
from swe_eval.sandbox.base import CommandResult
from swe_eval.trajectory.events import (
    Event,
    ExtraRequest,
    Fork,
    Message,
    Operation,
    Reply,
    Request,
    StopReason,
    ToolCall,
    ToolResult,
)

ENDINGS = ("submitted", "gave_up", "format_errors", "step_limit", "cost_limit", "time_limit")
MAX_OVERFLOWS = 20  # in a row

_Recorded = Reply | ToolResult | Request  # the last, if it overflowed


class ClassAgent:
    """An agent that is a user's class, with the method run(problem, sandbox, model)."""

    can_use_checkpoint = False  # its own state comes back only as its commands run again

    def __init__(self, scaffold: Scaffold, places: Mapping[str, FilePosition]) -> None:
        assert scaffold.agent
        self._plugin = load_plugin(scaffold.agent, AGENT_GROUP, places["agent"])
        self._options = scaffold.agent_options
        _check_class(self._plugin, self._options)
        self.tools: list[dict[str, Any]] = []  # it offers its own with each request
        self.plugins: Mapping[str, Plugin] = {scaffold.agent: self._plugin}

    def solve(self, assignment: Assignment) -> None:
        _ClassRun(self._plugin, self._options, assignment.supervisor, assignment.restoration).run()


def _check_class(plugin: Plugin, options: Mapping[str, Any]) -> None:
    """Raise InputError unless the plug-in is an agent's class that takes these options."""
    run = getattr(plugin.value, "run", None)
    try:
        if not inspect.isclass(plugin.value) or inspect.iscoroutinefunction(run) or run is None:
            raise TypeError
        inspect.signature(run).bind("self", "problem", "sandbox", "model")
    except TypeError:
        raise InputError(
            f"{plugin.place}: {plugin.name} is no agent. An agent is a class with the method "
            "'def run(self, problem, sandbox, model)'; a function goes under 'tools'."
        ) from None
    try:
        inspect.signature(plugin.value).bind(**options)
    except TypeError as error:
        raise InputError(
            f"{plugin.place}: {plugin.name} and agent_options do not match: {error}. "
            f"It takes {inspect.signature(plugin.value)}."
        ) from None


class _ClassRun:
    """Runs an agent's class on one attempt.

    To take an attempt up again, the class starts anew and is given the recorded replies.
    """

    def __init__(
        self,
        plugin: Plugin,
        options: Mapping[str, Any],
        supervisor: Supervisor,
        restoration: Restoration,
    ) -> None:
        self._plugin = plugin
        self._options = options
        self._supervisor = supervisor
        self._guard = Guard(plugin.file, supervisor.limits.request_seconds)
        self._recorded = deque(_events_to_repeat(supervisor.events))
        self._restoration = restoration
        self._is_restoring = bool(self._recorded)
        self._hints: list[tuple[int, str]] = []  # each with its place among the messages
        self._new_hints: list[str] = []
        self._sent: list[Message] = []
        self._offered: list[dict[str, Any]] = []
        self._overflows: list[Stopped] = []

    def run(self) -> None:
        """Run the class until it submits. Raises Stopped."""
        plugin = self._plugin
        problem = self._supervisor.state.start.task_prompt
        handles = Sandbox(self._operate), Model(self._ask)
        options = orjson.loads(orjson.dumps(self._options))  # attempts share nothing
        try:
            ending = self._guard.run(
                lambda: plugin.value(**options).run(problem, *handles), passing=ContextOverflow
            )
        except ContextOverflow as error:
            raise Stopped(StopReason.CONTEXT_OVERFLOW, str(error)) from None
        if recorded := self._next_recorded():
            reason = "The agent ended sooner when it was given the same replies again."
            self._restoration.diverge(recorded, reason)
        if self._overflows:  # it caught the error, and gave up
            raise self._overflows[-1]
        if ending not in (None, *ENDINGS):
            raise ScaffoldError(
                f"{plugin.place}: {plugin.name}.run returned a {type(ending).__name__}. Leave the "
                f"fix in the sandbox, and return None or one of: {', '.join(ENDINGS)}."
            )
        if ending not in (None, "submitted"):
            raise Stopped(StopReason(ending), f"{plugin.name}.run ended with {ending}.")

    def _ask(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        """Answer the agent's query: from the trajectory while that lasts, and then by the model."""
        with self._guard.serving():
            recorded = self._next_recorded()
            self._hints += [(len(messages), hint) for hint in self._new_hints]
            self._new_hints.clear()
            if isinstance(recorded, Request):
                raise ContextOverflow("The messages do not fit the model's window.")
            if isinstance(recorded, ToolResult):
                self._diverge(recorded, recorded.step)
            for place, hint in reversed(self._hints):
                while place < len(messages) and messages[place]["role"] == "tool":
                    place += 1
                messages.insert(place, {"role": "user", "content": hint})
            return recorded or self._ask_model(messages, tools)

    def _ask_model(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        supervisor = self._supervisor
        sent = orjson.dumps(messages)
        supervisor.require_allowance()
        kept = common_prefix_length(self._sent, messages)
        changed = tools if tools != self._offered else None
        supervisor.record(
            Request(step=supervisor.step, kept=kept, messages=messages[kept:], tools=changed)
        )
        self._sent = messages
        self._offered = tools
        try:
            tokens = len(sent) // CHARACTERS_PER_TOKEN
            reply = supervisor.ask(lambda: orjson.loads(sent), tools, tokens)
        except Stopped as stopped:
            self._overflows.append(stopped)
            is_overflow = stopped.reason is StopReason.CONTEXT_OVERFLOW
            if is_overflow and len(self._overflows) <= MAX_OVERFLOWS:
                raise ContextOverflow(str(stopped)) from None
            raise
        self._overflows.clear()
        return reply

    def _operate(self, operation: Operation) -> CommandResult:
        """Run the agent's command, and record it unless the trajectory has it already."""
        supervisor = self._supervisor
        with self._guard.serving():
            if recorded := self._next_recorded():
                return self._repeat(operation, recorded)
            supervisor.require_time()
            began = time.monotonic()
            result, done = perform(operation, supervisor.shell, supervisor.limits.of_commands())
            is_bash = operation.kind == "run"
            arguments = {"command": operation.command} if is_bash else {"path": operation.path}
            name = "bash" if is_bash else operation.kind
            supervisor.record(
                ToolResult(
                    step=supervisor.step,
                    call_id="",
                    call=ToolCall(id="", name=name, arguments=orjson.dumps(arguments).decode()),
                    output=done.output,
                    operations=None if is_bash else [done],
                    seconds=time.monotonic() - began,
                    **ending_of(result),
                )
            )
            return result

    def _repeat(self, operation: Operation, recorded: _Recorded) -> CommandResult:
        """Run a recorded command again, if it is the one that the agent now gives."""
        if not (isinstance(recorded, ToolResult) and recorded.call):
            self._diverge(recorded, recorded.step - 1)
        [then] = operations_of(recorded.call, recorded)
        if then.command != operation.command:
            self._diverge(recorded, recorded.step)
        supervisor = self._supervisor
        result, now = perform(operation, supervisor.shell, supervisor.limits.of_commands())
        self._restoration.add(Repeat(recorded, then, now))
        return result

    def _diverge(self, recorded: _Recorded, step: int) -> NoReturn:
        reason = f"Given the same replies again, the agent did something else at step {step}."
        self._restoration.diverge(recorded, reason)

    def _next_recorded(self) -> _Recorded | None:
        """Take the next recorded event. After the last, record that the attempt is restored."""
        while self._recorded:
            event = self._recorded.popleft()
            if not isinstance(event, Fork):
                return event
            if event.hint:
                self._new_hints.append(event.hint)
        if self._is_restoring:
            self._is_restoring = False
            self._supervisor.record(self._restoration.finish())
        return None


def _events_to_repeat(events: Sequence[Event]) -> Iterator[_Recorded | Fork]:
    """Yield what the agent was given, in order, and the forks in between."""
    events = [event for event in events if not isinstance(event, ExtraRequest)]
    for event, following in zip_longest(events, events[1:]):
        match event:
            case Request() if isinstance(following, Request | ToolResult):  # it overflowed
                yield event
            case Reply() if event.finish_reason != NO_CHOICES:
                yield event
            case ToolResult() | Fork():
                yield event
