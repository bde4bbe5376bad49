"""A line of OpenHands' output.jsonl, from its own event stream or from its SDK."""

from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.trajectory.events import EDITOR, ImportedFrom, StopReason
from swe_eval.trajectory.formats.transcript import (
    TIMED_OUT_EXIT_CODE,
    ApiUsage,
    Content,
    Integer,
    Recorded,
    StopWithDetail,
    Transcript,
    ending_of_exception,
)
from swe_eval.util.files import Many, Record, validate_fields

_RESPONSE = ("tool_call_metadata", "model_response")
_TOOL_OF_ACTION = {"run": "bash", "read": EDITOR, "write": EDITOR, "edit": EDITOR}
_LOOP_LENGTH = 3  # the shortest repetition that OpenHands takes for being stuck


def _flatten_pairs(history: Any) -> Any:
    """List the events of a history. The oldest files pair each action with its observation."""
    if not isinstance(history, list):
        return history or []
    return [event for item in history for event in (item if isinstance(item, list) else [item])]


class _OutputLine(Record):
    instance_id: str | int
    error: str | None = None
    patch: str | None = Field(None, validation_alias=AliasPath("test_result", "git_patch"))
    history: Annotated[Many[dict[str, Any]], BeforeValidator(_flatten_pairs)]
    model: str | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("metadata", "llm_config", "model"), AliasPath("metadata", "llm", "model")
        ),
    )
    max_characters: int | None = Field(
        None, validation_alias=AliasPath("metadata", "llm_config", "max_message_chars")
    )
    cost: float | None = Field(None, validation_alias=AliasPath("metrics", "accumulated_cost"))
    usage: ApiUsage | None = Field(
        None, validation_alias=AliasPath("metrics", "accumulated_token_usage")
    )


class _StreamEvent(Record):
    id: int | None = None
    source: str | None = None
    action: str | None = None
    args: dict[str, Any] = {}
    observation: str | None = None
    content: Content = ""
    cause: int | None = None
    response_id: str | None = Field(None, validation_alias=AliasPath(*_RESPONSE, "id"))
    usage: ApiUsage | None = Field(None, validation_alias=AliasPath(*_RESPONSE, "usage"))
    exit_code: Integer | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("extras", "metadata", "exit_code"), AliasPath("extras", "exit_code")
        ),
    )
    folder: str | None = Field(
        None, validation_alias=AliasPath("extras", "metadata", "working_dir")
    )


class _SdkEvent(Record):
    kind: str
    source: str | None = None
    text: Content = Field(
        "",
        validation_alias=AliasChoices(
            "system_prompt",
            "thought",
            "error",
            "detail",
            AliasPath("llm_message", "content"),
            AliasPath("observation", "content"),
        ),
    )
    code: str = ""
    reasoning_content: Content = ""
    llm_response_id: str | None = None
    tool_call_id: str | None = None
    tool_name: str = ""
    arguments: str = Field(
        "",
        validation_alias=AliasChoices(
            AliasPath("tool_call", "arguments"), AliasPath("tool_call", "function", "arguments")
        ),
    )
    is_error: bool = Field(False, validation_alias=AliasPath("observation", "is_error"))
    exit_code: Integer | None = Field(None, validation_alias=AliasPath("observation", "exit_code"))
    folder: str | None = Field(
        None, validation_alias=AliasPath("observation", "metadata", "working_dir")
    )


def read_openhands(data: Any, place: str) -> Recorded:
    """Read one line of output.jsonl. `place` names it in errors."""
    line = validate_fields(_OutputLine, data, place)
    transcript = Transcript()
    numbered = [(event, f"{place}: history.{n}") for n, event in enumerate(line.history)]
    error = line.error
    rejected = 0
    if any("kind" in event for event in line.history):
        events = [validate_fields(_SdkEvent, *item) for item in numbered]
        _add_sdk_events(transcript, events)
        failures = [f"{e.code}: {e.text}" for e in events if e.kind == "ConversationErrorEvent"]
        if failures and not (error or transcript.has_submitted):
            error = failures[-1]
    else:
        rejected = _add_stream_events(
            transcript, [validate_fields(_StreamEvent, *item) for item in numbered], line
        )
    ending: StopWithDetail = (StopReason.UNKNOWN, "It ended without finishing, and gave no reason.")
    if error:
        ending = ending_of_exception(error)
        if ending[0] is StopReason.STUCK and rejected >= _LOOP_LENGTH:
            ending = (
                StopReason.FORMAT_ERRORS,
                f"{rejected} replies in a row had no usable call. {error}",
            )
    elif transcript.has_submitted:
        ending = (StopReason.SUBMITTED, "")
    usage = line.usage.by_kind() if line.usage else None
    origin = ImportedFrom(
        tool="OpenHands", model=line.model, cost_usd=line.cost or None, usage=usage
    )
    return transcript.finish(origin, ending, str(line.instance_id), line.patch or "")


def _add_stream_events(
    transcript: Transcript, events: list[_StreamEvent], line: _OutputLine
) -> int:
    """Add the events, and count the replies in a row at the end that had no usable call."""
    results: dict[int | None, _StreamEvent] = {
        e.cause: e for e in events if e.observation and e.cause is not None
    }
    response = None  # the id of the last reply, which may have made several calls
    rejected = 0
    for event in events:
        said = str(event.args.get("content") or "")
        if event.action == "system" or (event.action == "message" and event.source != "agent"):
            transcript.tell(said, system=event.action == "system")
        elif event.observation == "error" and event.cause is None:  # the reply itself is not kept
            transcript.reply("")
            transcript.tell(event.content)
            response = None
            rejected += 1
        elif event.source == "agent" and event.action not in (None, "null", "condensation"):
            if not event.response_id or event.response_id != response:
                thought = said if event.action == "message" else event.args.get("thought")
                transcript.reply(str(thought or ""), usage=event.usage)
            response = event.response_id
            if event.action == "message":
                rejected += 1
            else:
                rejected = 0
                _add_call(
                    transcript, event, results.get(event.id) or _StreamEvent(), line.max_characters
                )
    return rejected


def _add_call(
    transcript: Transcript, event: _StreamEvent, result: _StreamEvent, limit: int | None
) -> None:
    action = str(event.action)
    name = _TOOL_OF_ACTION.get(action, action)
    arguments = {key: value for key, value in event.args.items() if key != "thought"}
    if action == "read":
        arguments["command"] = "view"
    elif action == "write":
        arguments |= {"command": "create", "file_text": arguments.get("content")}
    output = result.content
    if limit and 0 < limit < len(output):  # as it was cut for the model
        output = f"{output[: limit // 2]}\n[... cut ...]\n{output[-(limit // 2) :]}"
    code = result.exit_code
    if result.observation == "error" and code != TIMED_OUT_EXIT_CODE:
        code = 1
    transcript.executed_call(name, arguments, output, code)
    transcript.folder = result.folder or transcript.folder


def _add_sdk_events(transcript: Transcript, events: list[_SdkEvent]) -> None:
    answers = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
    results = {event.tool_call_id: event for event in events if event.kind in answers}
    response = None
    for event in events:
        if event.kind == "SystemPromptEvent":
            transcript.tell(event.text, system=True)
        elif event.kind == "MessageEvent" and event.source != "agent":
            transcript.tell(event.text)
        elif event.kind in ("MessageEvent", "ActionEvent"):
            if not event.llm_response_id or event.llm_response_id != response:
                transcript.reply(event.text, event.reasoning_content)
            response = event.llm_response_id
        if event.kind == "ActionEvent":
            result = results.get(event.tool_call_id) or _SdkEvent(kind="ObservationEvent")
            code = 1 if result.is_error and result.exit_code is None else result.exit_code
            if result.kind == "ObservationEvent":
                transcript.executed_call(event.tool_name, event.arguments, result.text, code)
            else:
                transcript.call(event.tool_name, event.arguments, result.text, status="malformed")
            transcript.folder = result.folder or transcript.folder
