"""Running an agent's own class, with each of its calls recorded and limited."""

import inspect
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NoReturn

import orjson

from swe_eval.agents.handles import Model, Sandbox, perform, shared_start
from swe_eval.agents.plugins import Guard, Plugin
from swe_eval.agents.replay import Repeat, Restoration, operations_of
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

_Taped = Reply | ToolResult | Request  # the last, if it overflowed


def check_class(plugin: Plugin, options: Mapping[str, Any]) -> None:
    run = getattr(plugin.value, "run", None)
    try:
        if not inspect.isclass(plugin.value) or inspect.iscoroutinefunction(run) or run is None:
            raise TypeError
        inspect.signature(run).bind(*range(4))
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


class PythonClassAgent:
    """To take an attempt up again, the class starts anew and is given the recorded replies."""

    def __init__(
        self,
        plugin: Plugin,
        options: Mapping[str, Any],
        supervisor: Supervisor,
        restoration: Restoration,
    ) -> None:
        self._plugin, self._options, self._supervisor = plugin, options, supervisor
        self._guard = Guard(plugin.file, supervisor.limits.request_seconds)
        self._tape = deque(_tape(supervisor.events))
        self._restoration, self._is_restoring = restoration, bool(self._tape)
        self._hints: list[tuple[int, str]] = []  # each with its place among the messages
        self._new_hints: list[str] = []
        self._sent: list[Message] = []
        self._offered: list[dict[str, Any]] = []
        self._overflows: list[Stopped] = []

    def run(self) -> None:
        """Until the agent submits. Raises Stopped."""
        plugin, problem = self._plugin, self._supervisor.state.start.task_prompt
        handles = Sandbox(self._operate), Model(self._ask)
        options = orjson.loads(orjson.dumps(self._options))  # attempts share nothing
        try:
            ending = self._guard.run(
                lambda: plugin.value(**options).run(problem, *handles), passing=ContextOverflow
            )
        except ContextOverflow as error:
            raise Stopped(StopReason.CONTEXT_OVERFLOW, str(error)) from None
        if recorded := self._next_on_tape():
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
        with self._guard.serving():
            recorded = self._next_on_tape()
            self._hints += [(len(messages), hint) for hint in self._new_hints]
            self._new_hints.clear()
            if isinstance(recorded, Request):
                raise ContextOverflow("The messages do not fit the model's window.")
            if isinstance(recorded, ToolResult):
                self._went_another_way(recorded, recorded.step)
            for place, hint in reversed(self._hints):
                while place < len(messages) and messages[place]["role"] == "tool":
                    place += 1
                messages.insert(place, {"role": "user", "content": hint})
            return recorded or self._ask_model(messages, tools)

    def _ask_model(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        supervisor, sent = self._supervisor, orjson.dumps(messages)
        supervisor.require_allowance()
        kept = shared_start(self._sent, messages)
        changed = tools if tools != self._offered else None
        supervisor.record(
            Request(step=supervisor.step, kept=kept, messages=messages[kept:], tools=changed)
        )
        self._sent, self._offered = messages, tools
        try:
            tokens = len(sent) // CHARACTERS_PER_TOKEN
            reply = supervisor.ask(lambda: orjson.loads(sent), tools, tokens)
        except Stopped as stopped:
            self._overflows.append(stopped)
            if (
                stopped.reason is StopReason.CONTEXT_OVERFLOW
                and not self._overflows[MAX_OVERFLOWS:]
            ):
                raise ContextOverflow(str(stopped)) from None
            raise
        self._overflows.clear()
        return reply

    def _operate(self, operation: Operation) -> CommandResult:
        supervisor = self._supervisor
        with self._guard.serving():
            if recorded := self._next_on_tape():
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

    def _repeat(self, operation: Operation, recorded: _Taped) -> CommandResult:
        if not (isinstance(recorded, ToolResult) and recorded.call):
            self._went_another_way(recorded, recorded.step - 1)
        [then] = operations_of(recorded.call, recorded)
        if then.command != operation.command:
            self._went_another_way(recorded, recorded.step)
        supervisor = self._supervisor
        result, now = perform(operation, supervisor.shell, supervisor.limits.of_commands())
        self._restoration.add(Repeat(recorded, then, now))
        return result

    def _went_another_way(self, recorded: _Taped, step: int) -> NoReturn:
        reason = f"Given the same replies again, the agent did something else at step {step}."
        self._restoration.diverge(recorded, reason)

    def _next_on_tape(self) -> _Taped | None:
        while self._tape:
            if not isinstance(event := self._tape.popleft(), Fork):
                return event
            self._new_hints += filter(None, [event.hint])
        if self._is_restoring:
            self._is_restoring = False
            self._supervisor.record(self._restoration.finish())
        return None


def _tape(events: Sequence[Event]) -> Iterator[_Taped | Fork]:
    events = [event for event in events if not isinstance(event, ExtraRequest)]
    for event, following in zip_longest(events, events[1:]):
        if isinstance(event, Request):
            yield from [event] if isinstance(following, Request | ToolResult) else []
        elif isinstance(event, Reply):
            yield from [event] if event.finish_reason != NO_CHOICES else []
        elif isinstance(event, ToolResult | Fork):
            yield event
