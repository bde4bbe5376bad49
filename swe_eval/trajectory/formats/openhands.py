"""OpenHands' events, of its own stream (V0) or its SDK (V1), as in a line of its output.jsonl."""

import re
from collections import defaultdict, deque
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.trajectory.events import EDITOR, ImportedFrom, StopReason, ToolCall
from swe_eval.trajectory.formats.transcript import (
    TIMED_OUT_EXIT_CODE,
    ApiUsage,
    Content,
    Integer,
    Recorded,
    StopWithDetail,
    Transcript,
    as_root,
    ending_of_exception,
)
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import Many, Record, validate_fields

_RESPONSE = ("tool_call_metadata", "model_response")
_TOOL_OF_ACTION = {"run": "bash", "read": EDITOR, "write": EDITOR, "edit": EDITOR}
_LOOP_LENGTH = 3  # the shortest repetition that OpenHands takes for being stuck
# The SDK's prompts for benchmarks have no <uploaded_files>.
_NAMED_ROOT = re.compile(r"code repository in the directory (/[\w./-]*[\w-])")
_WORKING_FOLDER = re.compile(r"Your current working directory is: (/[^\n]*)")
_IN_WORKSPACE = re.compile(r"/workspace/([\w.-]*\w)")


def _flatten_pairs(history: Any) -> Any:
    """List the events of a history. The oldest files pair each action with its observation."""
    if not isinstance(history, list):
        return history or []
    return [event for item in history for event in (item if isinstance(item, list) else [item])]


class SavedHistory(Record):
    """The events of one attempt, and what a line of output.jsonl says beside them."""

    instance_id: str | int | None = None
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


class _OutputLine(SavedHistory):
    instance_id: str | int


class _ModelCall(Record):
    id: str | None = None
    arguments: Any = Field(None, validation_alias=AliasPath("function", "arguments"))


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
    model: str | None = Field(None, validation_alias=AliasPath(*_RESPONSE, "model"))
    cost: float | None = Field(None, validation_alias=AliasPath("llm_metrics", "accumulated_cost"))
    call_id: str | None = Field(
        None, validation_alias=AliasPath("tool_call_metadata", "tool_call_id")
    )
    calls: Many[_ModelCall] | None = Field(
        None, validation_alias=AliasPath(*_RESPONSE, "choices", 0, "message", "tool_calls")
    )
    shown: str | None = Field(
        None, validation_alias=AliasPath("extras", "formatted_output_and_error")
    )
    state: str | None = Field(None, validation_alias=AliasPath("extras", "agent_state"))
    reason: str | None = Field(None, validation_alias=AliasPath("extras", "reason"))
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
            AliasPath("observation", "output"),
        ),
    )
    id: Any = None
    summary: Content = ""
    forgotten_event_ids: Many[str] = []
    code: str = ""
    tools: Any = None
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
    return read_history(line.model_copy(update={"patch": line.patch or ""}), place)


def read_history(line: SavedHistory, place: str, *, is_cut_off: bool = False) -> Recorded:
    """Turn OpenHands' events into ours. If `is_cut_off`, its last events are lost."""
    numbered = [(event, f"{place}: history.{n}") for n, event in enumerate(line.history)]
    error, model, cost = line.error, line.model, line.cost
    rejected = 0
    if any("kind" in event for event in line.history):
        events = [validate_fields(_SdkEvent, *item) for item in numbered]
        folder = _first_folder(events)
        root = _find_sdk_root(events, str(line.instance_id or "")) or folder
        transcript = Transcript(root)
        transcript.folder = folder
        _add_sdk_events(transcript, events)
        failures = [f"{e.code}: {e.text}" for e in events if e.kind == "ConversationErrorEvent"]
        if failures and not (error or transcript.has_submitted):
            error = failures[-1]
    else:
        stream = [validate_fields(_StreamEvent, *item) for item in numbered]
        transcript = Transcript()
        if not line.instance_id:  # a benchmark's prompt names the repository
            transcript.root = next((event.folder for event in stream if event.folder), None)
            model = model or next((event.model for event in stream if event.model), None)
            cost = cost or max((event.cost or 0 for event in stream), default=None)
        rejected = _add_stream_events(transcript, stream, line)
        states = [event for event in stream if event.state]
        if states and states[-1].state == "error":
            error = error or states[-1].reason or "Its agent's state is 'error'."
    ending = None if is_cut_off else _ending(transcript, error, rejected)
    usage = line.usage.by_kind() if line.usage else None
    seconds = seconds_spanned(event.get("timestamp") for event in line.history)
    origin = ImportedFrom(
        tool="OpenHands", model=model, cost_usd=cost or None, usage=usage, seconds=seconds
    )
    task_id = None if line.instance_id is None else str(line.instance_id)
    return transcript.finish(origin, ending, task_id, line.patch)


def _ending(transcript: Transcript, error: str | None, rejected: int) -> StopWithDetail:
    if error:
        ending = ending_of_exception(error)
        if ending[0] is StopReason.STUCK and rejected >= _LOOP_LENGTH:
            detail = f"{rejected} replies in a row had no usable call. {error}"
            return StopReason.FORMAT_ERRORS, detail
        return ending
    if transcript.has_submitted:
        return StopReason.SUBMITTED, ""
    return StopReason.UNKNOWN, "It ended without finishing, and gave no reason."


def root_in_prompt(prompt: str) -> str | None:
    """Give the folder that a prompt of OpenHands' benchmarks says the repository is in."""
    named = _NAMED_ROOT.search(prompt)
    return named[1] if named else None


def _find_sdk_root(events: list[_SdkEvent], task_id: str) -> str | None:
    """Find the repository of the SDK's benchmarks, which copy it to /workspace/REPO."""
    prompts = (e.text for e in events if e.kind == "MessageEvent" and e.source != "agent")
    if named := root_in_prompt(next(prompts, "")):
        return named
    for event in events:
        for name in _IN_WORKSPACE.findall(event.arguments):
            if f"__{name}-" in task_id:
                return f"/workspace/{name}"
    return None


def _first_folder(events: list[_SdkEvent]) -> str | None:
    """Give the folder that the shell started in, which in a benchmark is above the repository."""
    tools = (t for e in events if isinstance(e.tools, list) for t in e.tools if isinstance(t, dict))
    started = (_WORKING_FOLDER.search(str(tool.get("description"))) for tool in tools)
    return next((as_root(found[1]) for found in started if found), None)


def _add_stream_events(
    transcript: Transcript, events: list[_StreamEvent], line: SavedHistory
) -> int:
    """Add the events, and count the replies in a row at the end that had no usable call."""
    results: dict[int | None, _StreamEvent] = {
        e.cause: e for e in events if e.observation and e.cause is not None
    }
    response = None  # the id of the last reply, which may have made several calls
    rejected = 0
    steps: dict[str, int] = {}  # so far, at each event's id
    for event in events:
        steps[str(event.id)] = transcript.steps
        said = str(event.args.get("content") or "")
        if event.action == "condensation" and event.args.get("summary"):
            last = steps.get(str(event.args.get("forgotten_events_end_id")), transcript.steps)
            transcript.compact(str(event.args["summary"]), first_kept=last + 1)
        elif event.action == "system" or (event.action == "message" and event.source != "agent"):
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
    if "translated_ipython_code" in arguments:  # older releases keep the call only as it was made
        made = (call.arguments for call in event.calls or () if call.id == event.call_id)
        arguments = (
            ToolCall(id="", name="", arguments=str(next(made, ""))).parsed_arguments() or arguments
        )
        output = result.shown or output
    if limit and 0 < limit < len(output):  # as it was cut for the model
        output = f"{output[: limit // 2]}\n[... cut ...]\n{output[-(limit // 2) :]}"
    code = result.exit_code
    if result.observation == "error" and code != TIMED_OUT_EXIT_CODE:
        code = 1
    transcript.executed_call(name, arguments, output, code)
    transcript.folder = result.folder or transcript.folder


def _add_sdk_events(transcript: Transcript, events: list[_SdkEvent]) -> None:
    answers = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
    results = defaultdict[str | None, deque[_SdkEvent]](deque)  # some servers repeat their ids
    for event in events:
        if event.kind in answers:
            results[event.tool_call_id].append(event)
    response = None
    steps: dict[str, int] = {}  # by the ids of their events
    for event in events:
        if event.kind == "Condensation" and event.summary:
            last = max((steps.get(each, 0) for each in event.forgotten_event_ids), default=0)
            transcript.compact(event.summary, first_kept=last + 1)
        elif event.kind == "SystemPromptEvent":
            transcript.tell(event.text, system=True)
        elif event.kind == "MessageEvent" and event.source != "agent":
            transcript.tell(event.text)
        elif event.kind in ("MessageEvent", "ActionEvent"):
            if not event.llm_response_id or event.llm_response_id != response:
                transcript.reply(event.text, event.reasoning_content)
            response = event.llm_response_id
            steps[str(event.id)] = transcript.steps
        if event.kind == "ActionEvent":
            own = results[event.tool_call_id]
            result = own.popleft() if own else _SdkEvent(kind="ObservationEvent")
            code = 1 if result.is_error and result.exit_code is None else result.exit_code
            if result.kind == "ObservationEvent":
                transcript.executed_call(event.tool_name, event.arguments, result.text, code)
            else:
                transcript.call(event.tool_name, event.arguments, result.text, status="malformed")
            transcript.folder = result.folder or transcript.folder
