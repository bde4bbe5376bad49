"""What stands between any agent and its model: it records each step, and keeps the limits."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from swe_eval.agents.scaffold import Limits
from swe_eval.models.base import NO_CHOICES, ChatModel, ModelRequest, Stopped, TokenCount
from swe_eval.sandbox.base import CommandResult, Shell
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Message,
    Notice,
    Reply,
    Start,
    StopReason,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import TrajectoryLog


class AgentState:
    """Where an attempt stands. It follows from the events, so an attempt can be taken up again."""

    def __init__(self, start: Start) -> None:
        self.start, self.reply = start, Reply()
        self.cost = self.seconds = 0.0
        self.size = TokenCount()
        self.waiting = deque[ToolCall]()  # calls of the last reply that have no result yet
        self.submitted = self.reminder_is_due = False
        self.next_step_has_failed = False
        self.unusable_replies = 0  # in a row

    def add(self, event: Event) -> None:
        self.size.add(event)
        match event:
            case Reply():
                self.reply, self.waiting = event, deque(event.calls)
                self.next_step_has_failed = False
                if event.finish_reason != NO_CHOICES:  # which is the provider's doing
                    self.unusable_replies += 1
                    self.reminder_is_due = not event.calls
                self._pay(event)
            case ToolResult():
                call = event.call or self.waiting.popleft()
                self.submitted |= call.name == "submit" and event.status == "ran"
                self.unusable_replies *= event.status == "malformed"
                self.seconds += event.seconds
            case Notice():
                self.reminder_is_due = False
            case Compaction(reply=Reply() as reply) | ExtraRequest(reply=Reply() as reply):
                self._pay(reply)
            case ExtraRequest(kind="given_up"):
                self.next_step_has_failed = True
            case Fork():
                self.start, self.unusable_replies = event.start, 0
                self.next_step_has_failed = False

    def _pay(self, reply: Reply) -> None:
        self.cost += reply.cost_usd or 0
        self.seconds += reply.seconds


class Supervisor:
    def __init__(
        self, log: TrajectoryLog, model: ChatModel, shell: Shell, limits: Limits, window: int | None
    ) -> None:
        self._log, self._model, self.shell = log, model, _PauseCountingShell(shell)
        self.limits, self.window, self.events = limits, window, log.events
        start = log.events[0]
        assert isinstance(start, Start)
        self.state = AgentState(start)
        for event in log.events:
            self.state.add(event)

    @property
    def step(self) -> int:
        return self.state.reply.step

    def record(self, event: Event) -> None:
        # A pause is not the agent's time.
        if (paused := self.shell.take_paused_seconds()) and isinstance(event, ToolResult):
            event = event.model_copy(update={"seconds": max(event.seconds - paused, 0)})
        self._log.append(event)
        self.state.add(event)

    def ask(
        self,
        messages: Callable[[], list[Message]],
        tools: list[dict[str, Any]],
        tokens: int,
        read: Callable[[Reply], Reply] = lambda reply: reply,
    ) -> Reply:
        """Take a step. `read` finds the calls in a reply. Raises Stopped."""
        self.require_allowance()
        start, failed = self.state.start, self.state.next_step_has_failed
        reply = self.consult(ModelRequest(start, self.step + 1, messages, tools, tokens, failed))
        self.record(reply := read(reply.model_copy(update={"step": self.step + 1})))
        return reply

    def consult(self, question: ModelRequest) -> Reply:
        """The caller has to record the reply."""
        if self.window and question.tokens > self.window:
            detail = f"About {question.tokens:,} tokens, in a window set to {self.window:,}."
            raise Stopped(StopReason.CONTEXT_OVERFLOW, detail)
        watched = replace(question, charge=self._charge, has_allowance=self._has_money)
        return self._model.reply(watched)

    def _charge(self, request: ExtraRequest) -> None:
        self.record(request.model_copy(update={"step": self.step}))

    def _has_money(self) -> bool:
        return not self.limits.cost_usd or self.state.cost < self.limits.cost_usd

    def timed_shell(self) -> Shell:
        """For one call, which a plug-in could otherwise make last for ever."""
        return _TimedShell(self)

    def require_allowance(self) -> None:
        limits, cost = self.limits, self.state.cost
        if not self._has_money():
            raise Stopped(StopReason.COST_LIMIT, f"Spent ${cost:.2f} of ${limits.cost_usd:.2f}.")
        self.require_time()
        if self.step >= limits.steps:
            raise Stopped(StopReason.STEP_LIMIT, f"Used all of {limits.steps} steps.")

    def require_time(self, unrecorded: float = 0) -> None:
        if self.state.seconds + unrecorded >= (seconds := self.limits.attempt_seconds):
            raise Stopped(StopReason.TIME_LIMIT, f"Used all of {seconds:g} seconds.")


@dataclass
class _PauseCountingShell:
    shell: Shell
    paused_seconds: float = 0

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult:
        result = self.shell.run(command, seconds=seconds, max_output=max_output)
        self.paused_seconds += result.paused_seconds
        return result

    def take_paused_seconds(self) -> float:
        paused, self.paused_seconds = self.paused_seconds, 0
        return paused


@dataclass
class _TimedShell:
    supervisor: Supervisor
    began: float = field(default_factory=time.monotonic)

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult:
        taken = time.monotonic() - self.began - self.supervisor.shell.paused_seconds
        if taken > seconds:  # a quick call is not left half done
            self.supervisor.require_time(taken)
        return self.supervisor.shell.run(command, seconds=seconds, max_output=max_output)
