"""A line of OpenHands' output.jsonl, from its own event stream or from its SDK."""

from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.trajectory.events import ImportedFrom, StopReason
from swe_eval.trajectory.formats.transcript import (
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
_LOOP_LENGTH = 3  # the shortest repetition that OpenHands takes for being stuck


def _unpaired(history: Any) -> Any:
    """The oldest files hold pairs of an action and its observation."""
    if not isinstance(history, list):
        return history or []
    return [event for item in history for event in (item if isinstance(item, list) else [item])]


class _Line(Record):
    instance_id: str | int
    error: str | None = None
    patch: str | None = Field(None, validation_alias=AliasPath("test_result", "git_patch"))
    history: Annotated[Many[dict[str, Any]], BeforeValidator(_unpaired)]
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


class _Event(Record):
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
    line, transcript = validate_fields(_Line, data, place), Transcript()
    numbered = [(event, f"{place}: history.{n}") for n, event in enumerate(line.history)]
    error, rejected = line.error, 0
    if any("kind" in event for event in line.history):
        events = [validate_fields(_SdkEvent, *item) for item in numbered]
        _add_sdk_events(transcript, events)
        failures = [f"{e.code}: {e.text}" for e in events if e.kind == "ConversationErrorEvent"]
        error = error or (failures[-1] if failures and not transcript.has_submitted else None)
    else:
        rejected = _add_events(
            transcript, [validate_fields(_Event, *item) for item in numbered], line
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


def _add_events(transcript: Transcript, events: list[_Event], line: _Line) -> int:
    """Gives how many replies in a row had no usable call, at the end."""
    results: dict[int | None, _Event] = {
        e.cause: e for e in events if e.observation and e.cause is not None
    }
    response, rejected = None, 0
    for event in events:
        said = str(event.args.get("content") or "")
        if event.action == "system" or (event.action == "message" and event.source != "agent"):
            transcript.tell(said, system=event.action == "system")
        elif event.observation == "error" and event.cause is None:  # the reply itself is not kept
            transcript.reply("")
            transcript.tell(event.content)
            response, rejected = None, rejected + 1
        elif event.source == "agent" and event.action not in (None, "null", "condensation"):
            if not event.response_id or event.response_id != response:
                thought = said if event.action == "message" else event.args.get("thought")
                transcript.reply(str(thought or ""), usage=event.usage)
            response, rejected = event.response_id, rejected + 1 if event.action == "message" else 0
            if event.action != "message":
                _add_call(transcript, event, results.get(event.id) or _Event(), line.max_characters)
    return rejected


def _add_call(transcript: Transcript, event: _Event, result: _Event, limit: int | None) -> None:
    name, arguments = str(event.action), {k: v for k, v in event.args.items() if k != "thought"}
    if name == "run":
        name = "bash"
    elif name == "read":
        name, arguments = "editor", arguments | {"command": "view"}
    elif name == "write":
        name, arguments = "editor", arguments | {"command": "create"}
        arguments["file_text"] = arguments.get("content")
    elif name == "edit":
        name = "editor"
    output, code = result.content, result.exit_code
    if limit and 0 < limit < len(output):  # as it was cut for the model
        output = f"{output[: limit // 2]}\n[... cut ...]\n{output[-(limit // 2) :]}"
    if code == -1:
        transcript.call(name, arguments, output, None, "timed_out")
    else:
        transcript.call(name, arguments, output, 1 if result.observation == "error" else code)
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
            result = results.get(event.tool_call_id) or _SdkEvent(kind=answers[0])
            code = 1 if result.is_error and result.exit_code is None else result.exit_code
            call = (event.tool_name, event.arguments, result.text)
            if result.kind != answers[0]:
                transcript.call(*call, None, "malformed")
            else:
                transcript.call(*call, *((None, "timed_out") if code == -1 else (code, "ran")))
            transcript.folder = result.folder or transcript.folder
