"""What can happen in an attempt. The conversation is rebuilt from these events alone."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field, ValidationError

from swe_eval.files import FORMAT_VERSION, Record
from swe_eval.tasks.paths import ROOT

EDITOR = "editor"  # what other tools' file editors are called once imported


class StopReason(StrEnum):
    """Why the agent stopped, apart from whether its patch works."""

    SUBMITTED = "submitted"
    CONTEXT_OVERFLOW = "context_overflow"
    FORMAT_ERRORS = "format_errors"
    STEP_LIMIT = "step_limit"
    COST_LIMIT = "cost_limit"
    TIME_LIMIT = "time_limit"
    REPLAY_EXHAUSTED = "replay_exhausted"
    SANDBOX_DESTROYED = "sandbox_destroyed"
    OUT_OF_MEMORY = "out_of_memory"
    SANDBOX_ERROR = "sandbox_error"
    MODEL_ERROR = "model_error"
    PROVIDER_REJECTED = "provider_rejected"
    RUN_STOPPED = "run_stopped"
    # Only in other tools' runs.
    GAVE_UP = "gave_up"
    STUCK = "stuck"
    AGENT_ERROR = "agent_error"
    UNKNOWN = "unknown"


class Usage(Record):
    """Tokens by kind. No token is in two of the first four; reasoning is part of output."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0


class Edit(Record):
    """The arguments of a call to the editor."""

    command: Literal["view", "create", "str_replace", "insert", "undo_edit"]
    path: str
    view_range: list[int] | None = None
    file_text: str | None = None
    old_str: str | None = None
    new_str: str | None = None
    insert_line: int | None = None  # the last line to keep before new_str; None is the end
    resume_line: int | None = None  # the first line to keep after it, if it replaces some


class ToolCall(Record):
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON
    folder: str | None = None  # where it ran, if its tool kept one shell and that had moved

    def parsed_arguments(self) -> dict[str, Any] | None:
        try:
            parsed = orjson.loads(self.arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            return None
        return parsed if isinstance(parsed, dict) else None

    @property
    def command(self) -> str | None:
        """The shell source of a well-formed call to bash."""
        command = (self.parsed_arguments() or {}).get("command") if self.name == "bash" else None
        return command if isinstance(command, str) else None

    @property
    def edit(self) -> Edit | None:
        try:
            return Edit.model_validate_json(self.arguments) if self.name == EDITOR else None
        except ValidationError:
            return None


class Origin(Record):
    """The tool that recorded an imported trajectory, and the totals that it gave."""

    tool: str
    version: str | None = None
    model: str | None = None
    cost_usd: float | None = None
    usage: Usage | None = None


class Start(Record):
    type: Literal["start"] = "start"
    format: int = FORMAT_VERSION
    task_id: str
    attempt: int
    system_prompt: str
    task_prompt: str
    tools: list[dict[str, Any]]
    root: str = ROOT  # of the repository, as the agent saw it
    origin: Origin | None = None


class Reply(Record):
    """One answer of the model, which begins a step."""

    type: Literal["reply"] = "reply"
    step: int = 0
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = []
    raw: dict[str, Any] | None = None  # a live model's message, to be sent back as it came
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    seconds: float = 0


class ToolResult(Record):
    type: Literal["tool_result"] = "tool_result"
    step: int
    call_id: str
    status: Literal["ran", "timed_out", "malformed", "skipped"]
    output: str  # exactly what the model saw
    exit_code: int | None = None
    out_of_memory: bool = False
    seconds: float = 0


class Notice(Record):
    """What the harness told the model apart from results, as after a reply with no call."""

    type: Literal["notice"] = "notice"
    step: int
    text: str


class Stop(Record):
    type: Literal["stop"] = "stop"
    step: int  # the last one, or 0
    reason: StopReason
    detail: str = ""


Event = Annotated[Start | Reply | ToolResult | Notice | Stop, Field(discriminator="type")]


def replies(events: Sequence[Event]) -> list[Reply]:
    return [event for event in events if isinstance(event, Reply)]


def start_of(events: Sequence[Event]) -> Start | None:
    return events[0] if events and isinstance(events[0], Start) else None


def origin_of(events: Sequence[Event]) -> Origin | None:
    return start.origin if (start := start_of(events)) else None


def stop_of(events: Sequence[Event]) -> Stop | None:
    return events[-1] if events and isinstance(events[-1], Stop) else None


def calls_with_results(events: Sequence[Event]) -> list[tuple[ToolCall, ToolResult]]:
    """Paired by position, since some servers give every call the same id."""
    calls = [call for reply in replies(events) for call in reply.calls]
    return list(zip(calls, (e for e in events if isinstance(e, ToolResult)), strict=False))


def total_cost(events: Sequence[Event]) -> float | None:
    """None unless the price of every step is known, or another tool gave the total."""
    if (origin := origin_of(events)) and origin.cost_usd:
        return origin.cost_usd
    costs = [reply.cost_usd for reply in replies(events)]
    return sum(c or 0 for c in costs) if costs and None not in costs else None


def total_usage(events: Sequence[Event]) -> Usage | None:
    if (origin := origin_of(events)) and origin.usage:
        return origin.usage
    usages = [reply.usage for reply in replies(events) if reply.usage]
    totals = {kind: sum(getattr(u, kind) for u in usages) for kind in Usage.model_fields}
    return Usage(**totals) if usages else None
