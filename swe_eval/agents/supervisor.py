"""What stands between any agent and its model: it records each step, and keeps the limits."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from swe_eval.agents.scaffold import Limits
from swe_eval.models.base import NO_CHOICES, ChatModel, ModelRequest, Stopped, TokenCount
from swe_eval.models.history import History
from swe_eval.sandbox.base import CommandResult, Shell
from swe_eval.trajectory.events import (
    MAIN,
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
        self.start = start
        self.step = 0  # the last one, in any conversation
        self.reply = Reply()  # the last one of the main conversation
        self.cost = self.seconds = 0.0
        self.size = TokenCount()
        self.open_calls = deque[ToolCall]()  # calls of the last reply that have no result yet
        self.submitted = self.reminder_is_due = False
        self.next_step_has_failed = False
        self.format_errors = 0  # in a row

    def add(self, event: Event) -> None:
        """Take the next event of the trajectory into account."""
        if isinstance(event, Reply):
            self.step = event.step
            self._pay(event)
        elif isinstance(event, Compaction | ExtraRequest) and event.reply:
            self._pay(event.reply)
        if getattr(event, "conversation", MAIN) != MAIN:
            return
        self.size.add(event)
        match event:
            case Reply():
                self.reply = event
                self.open_calls = deque(event.calls)
                self.next_step_has_failed = False
                if event.finish_reason != NO_CHOICES:  # which is the provider's doing
                    self.format_errors += 1
                    self.reminder_is_due = not event.calls
            case ToolResult():
                call = event.call or self.open_calls.popleft()
                if call.name == "submit" and event.status == "ran":
                    self.submitted = True
                if event.status != "malformed":
                    self.format_errors = 0
                self.seconds += event.seconds
            case Notice():
                self.reminder_is_due = False
            case ExtraRequest(kind="given_up"):
                self.next_step_has_failed = True
            case Fork():
                self.start = event.start
                self.format_errors = 0
                self.next_step_has_failed = False

    def _pay(self, reply: Reply) -> None:
        self.cost += reply.cost_usd or 0
        self.seconds += reply.seconds


class Supervisor:
    """Records an attempt's events, asks its model, and stops it at its limits."""

    def __init__(
        self, log: TrajectoryLog, model: ChatModel, shell: Shell, limits: Limits, window: int | None
    ) -> None:
        self._log = log
        self._model = model
        self.shell = _PauseCountingShell(shell)
        self.limits = limits
        self.window = window
        self.events = log.events
        self.lock = threading.RLock()  # for an agent that asks from several threads
        start = log.events[0]
        assert isinstance(start, Start)
        self.state = AgentState(start)
        for event in log.events:
            self.state.add(event)

    @property
    def step(self) -> int:
        return self.state.step

    def record(self, event: Event) -> None:
        """Append an event to the trajectory, and update the state."""
        # A pause is not the agent's time.
        paused = self.shell.take_paused_seconds()
        if paused and isinstance(event, ToolResult):
            event = event.model_copy(update={"seconds": max(event.seconds - paused, 0)})
        with self.lock:
            self._log.append(event)
            self.state.add(event)

    def replace_start(self, start: Start) -> None:
        """Replace the first event, for an agent whose prompts are known only once it has begun."""
        with self.lock:
            self.state.start = start
            self._log.replace([start, *self.events[1:]])

    def ask(
        self,
        messages: Callable[[], list[Message]],
        tools: list[dict[str, Any]],
        tokens: int,
        read: Callable[[Reply], Reply] = lambda reply: reply,
        history: Callable[[], History] | None = None,
    ) -> Reply:
        """Take a step. `read` finds the calls in a reply. Raises Stopped."""
        self.require_allowance()
        step = self.step + 1
        has_failed = self.state.next_step_has_failed
        request = ModelRequest(self.state.start, step, messages, tools, tokens, has_failed, history)
        reply = read(self.consult(request).model_copy(update={"step": step}))
        self.record(reply)
        return reply

    def consult(self, request: ModelRequest) -> Reply:
        """Ask the model without taking a step. The caller has to record the reply."""
        if self.window and request.tokens > self.window:
            detail = f"About {request.tokens:,} tokens, in a window set to {self.window:,}."
            raise Stopped(StopReason.CONTEXT_OVERFLOW, detail)

        def has_allowance() -> bool:
            return self._has_money() and request.has_allowance()

        return self._model.reply(replace(request, charge=self._charge, has_allowance=has_allowance))

    def _charge(self, request: ExtraRequest) -> None:
        self.record(request.model_copy(update={"step": self.step}))

    def _has_money(self) -> bool:
        return not self.limits.cost_usd or self.state.cost < self.limits.cost_usd

    def timed_shell(self) -> Shell:
        """Give a shell for one tool call, which a plug-in could otherwise make last for ever."""
        return _TimedShell(self)

    def require_allowance(self) -> None:
        """Raise Stopped if the attempt has no money, time or steps left."""
        self.require_money()
        self.require_time()
        self.require_steps()

    def require_money(self) -> None:
        if not self._has_money():
            cost, limit = self.state.cost, self.limits.cost_usd
            raise Stopped(StopReason.COST_LIMIT, f"Spent ${cost:.2f} of ${limit:.2f}.")

    def require_steps(self, unrecorded: int = 0) -> None:
        """Raise Stopped if the attempt has no step left, counting `unrecorded` ones too."""
        if self.step + unrecorded >= self.limits.steps:
            raise Stopped(StopReason.STEP_LIMIT, f"Used all of {self.limits.steps} steps.")

    def require_time(self, unrecorded: float = 0) -> None:
        """Raise Stopped if the attempt's time is up, counting `unrecorded` seconds too."""
        seconds = self.limits.attempt_seconds
        if self.state.seconds + unrecorded >= seconds:
            raise Stopped(StopReason.TIME_LIMIT, f"Used all of {seconds:g} seconds.")


@dataclass
class _PauseCountingShell:
    """Adds up the time for which the sandbox was paused during commands."""

    shell: Shell
    paused_seconds: float = 0

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult:
        result = self.shell.run(command, seconds=seconds, max_output=max_output)
        self.paused_seconds += result.paused_seconds
        return result

    def take_paused_seconds(self) -> float:
        paused = self.paused_seconds
        self.paused_seconds = 0
        return paused


@dataclass
class _TimedShell:
    """Checks the attempt's time limit between the commands of one tool call."""

    supervisor: Supervisor
    began: float = field(default_factory=time.monotonic)

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult:
        taken = time.monotonic() - self.began - self.supervisor.shell.paused_seconds
        if taken > seconds:  # a quick call is not left half done
            self.supervisor.require_time(taken)
        return self.supervisor.shell.run(command, seconds=seconds, max_output=max_output)
