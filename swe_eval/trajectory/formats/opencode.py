"""The events that `opencode run --format json` prints."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
from pydantic import AliasPath, Field

from swe_eval.trajectory.events import ImportedFrom, StopReason, Usage
from swe_eval.trajectory.formats.conversation import ReplyDraft
from swe_eval.trajectory.formats.log_files import ending_of_error, read_log, require_one_session
from swe_eval.trajectory.formats.transcript import (
    Content,
    Integer,
    Recorded,
    StopWithDetail,
    Transcript,
    as_root,
)
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import Record, validate_logged

TOOL = "opencode"
_TYPES = ("step_start", "step_finish", "text", "reasoning", "tool_use", "error")
_TIMED_OUT = "terminated command after exceeding timeout"
_FOOTER_LENGTH = 300


class _Tokens(Record):
    total: Integer | None = None
    input: Integer = 0
    output: Integer = 0
    reasoning: Integer = 0
    cache_read: Integer = Field(0, validation_alias=AliasPath("cache", "read"))
    cache_write: Integer = Field(0, validation_alias=AliasPath("cache", "write"))

    def by_kind(self) -> Usage | None:
        """Convert to our counts. Only the total shows whether output includes reasoning."""
        usage = Usage(**self.model_dump(exclude={"total"}))
        if self.total == usage.prompt + self.output + self.reasoning:
            usage = usage.model_copy(update={"output": self.output + self.reasoning})
        return usage if usage.prompt or usage.output else None


class _State(Record):
    status: str = ""
    input: Any = None
    output: Content = ""
    error: Content = ""
    title: Content = ""
    exit_code: Integer | None = Field(None, validation_alias=AliasPath("metadata", "exit"))


class _Part(Record):
    message: str | None = Field(None, validation_alias="messageID")
    text: Content = ""
    tool: str = ""
    state: _State = _State()
    reason: str | None = None
    tokens: _Tokens = _Tokens()
    cost: float | None = None


class _Event(Record):
    type: str
    session: str | None = Field(None, validation_alias="sessionID")
    timestamp: Any = None  # in milliseconds
    part: _Part = _Part()
    error_name: Content = Field("", validation_alias=AliasPath("error", "name"))
    error: Content = Field("", validation_alias=AliasPath("error", "data", "message"))


@dataclass
class _Message:
    """A reply of the model, or else something that opencode told it."""

    id: str | None
    is_reply: bool
    events: list[_Event] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(event.part.text for event in self.events if event.type == "text")

    @property
    def has_calls(self) -> bool:
        return any(event.type == "tool_use" for event in self.events)


def is_output(event: dict[str, Any]) -> bool:
    return "sessionID" in event and event["type"] in _TYPES


def read_output(path: Path) -> Recorded:
    """Read the events. They name neither the model nor opencode's version."""
    log = read_log(path)
    lines = (line for line in log.lines if line.data.get("type") in _TYPES)
    events = [validate_logged(_Event, data, place) for place, data in lines]
    require_one_session(path, (event.session for event in events))
    transcript = Transcript(_find_root(events))
    has_prices = any(event.part.cost for event in events)  # it writes 0 for an unknown price
    messages = _group_into_messages(events)
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if not message.is_reply:
            transcript.tell(message.text)
        elif following and not following.is_reply and transcript.steps and not message.has_calls:
            # opencode speaks to the model only to have it go on after it has written a summary.
            summary = ReplyDraft()
            _fill_in(summary, message, has_prices)
            transcript.compact(message.text, summary)
        else:
            _fill_in(transcript.begin_reply(), message, has_prices)
            for event in message.events:
                if event.type == "tool_use":
                    _add_call(transcript, event.part)
    ending = None if log.is_cut_off or not events else _ending_of(events[-1])
    milliseconds = seconds_spanned(e.timestamp for e in events if isinstance(e.timestamp, int))
    origin = ImportedFrom(tool=TOOL, seconds=milliseconds and milliseconds / 1000)
    return transcript.finish(origin, ending, None, None)


def _group_into_messages(events: list[_Event]) -> list[_Message]:
    """Group the events, leaving out a step that failed before the model had said anything."""
    messages: list[_Message] = []
    for event in events:
        if event.type == "error":
            continue
        if event.type == "step_start" or not messages or event.part.message != messages[-1].id:
            messages.append(_Message(event.part.message, is_reply=event.type != "text"))
        if event.type != "step_start":
            messages[-1].events.append(event)
    return [message for message in messages if message.events]


def _fill_in(reply: ReplyDraft, message: _Message, has_prices: bool) -> None:
    reply.texts.append(message.text)
    for event in message.events:
        if event.type == "reasoning":
            reply.thoughts.append(event.part.text)
        elif event.type == "step_finish":
            reply.finish_reason = event.part.reason
            reply.usage = event.part.tokens.by_kind()
            reply.cost_usd = event.part.cost if has_prices else None


def _add_call(transcript: Transcript, part: _Part) -> None:
    state = part.state
    transcript.add_call("", part.tool, orjson.dumps(state.input or {}).decode())
    if state.status == "error":
        transcript.add_result("", state.error, 1)
    elif state.exit_code is None and _TIMED_OUT in state.output[-_FOOTER_LENGTH:]:
        transcript.add_result("", state.output, status="timed_out")
    else:
        transcript.add_result("", state.output, state.exit_code)


def _ending_of(last: _Event) -> StopWithDetail | None:
    if last.type == "error":
        if last.error_name == "MessageAbortedError":
            return None
        return ending_of_error(f"{last.error_name}: {last.error}")
    if last.type != "step_finish" or last.part.reason == "tool-calls":
        return None
    if last.part.reason == "stop":
        return StopReason.SUBMITTED, ""
    if last.part.reason == "length":
        return StopReason.UNKNOWN, "opencode ended after a reply that ran out of tokens."
    return StopReason.UNKNOWN, f"The last reply ended with '{last.part.reason}'."


def _find_root(events: list[_Event]) -> str | None:
    """Work out the repository's root: a file tool's title is its path from there."""
    for event in events:
        state = event.part.state
        path = state.input.get("filePath") if isinstance(state.input, dict) else None
        is_within = isinstance(path, str) and state.title and path.endswith(f"/{state.title}")
        if is_within and (root := as_root(str(path).removesuffix(state.title))):
            return root
    return None
