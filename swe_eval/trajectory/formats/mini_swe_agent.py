"""mini-swe-agent's .traj.json, in its formats 1 and 1.1."""

import re
from collections import deque
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in
from swe_eval.trajectory.events import ImportedFrom, StopReason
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
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import Many, Record, validate_fields

_TEXT_FORMAT = "mini-swe-agent-1"
_ACTIONS_FORMAT = "mini-swe-agent-1.1"
# Matching to the end, when a fence is never closed, keeps the search linear.
_FENCED_COMMAND = re.compile(r"```bash[^\S\n]*\n(.*?)(\n```|\Z)", re.DOTALL)
RETURN_CODE = re.compile(r"<returncode>(-?\d{1,18})</returncode>")
_REASONS = {
    "Submitted": StopReason.SUBMITTED,
    "TimeExceeded": StopReason.TIME_LIMIT,
    "RepeatedFormatError": StopReason.FORMAT_ERRORS,
}


def _content_parts(output: Any) -> Any:
    """List the parts of a Responses API turn, which is a list of items that hold them."""
    if not isinstance(output, list):
        return output
    parts: list[Any] = []
    for item in output:
        if isinstance(item, dict):
            content = item.get("content")
            parts += content if content and isinstance(content, list) else [item]
    return parts


class _MiniAction(Record):
    command: str


class _MiniMessage(Record):
    role: str | None = None  # absent from Responses API items
    content: Annotated[Content, BeforeValidator(_content_parts)] = Field(
        "", validation_alias=AliasChoices("content", "output")
    )
    actions: Many[_MiniAction] | None = Field(None, validation_alias=AliasPath("extra", "actions"))
    returncode: Integer | None = Field(None, validation_alias=AliasPath("extra", "returncode"))
    interrupt: str | None = Field(None, validation_alias=AliasPath("extra", "interrupt_type"))
    cost: float | None = Field(None, validation_alias=AliasPath("extra", "cost"))
    timestamp: Any = Field(
        None, validation_alias=AliasChoices("timestamp", AliasPath("extra", "timestamp"))
    )
    created: Any = Field(None, validation_alias=AliasPath("extra", "response", "created"))
    usage: ApiUsage | None = Field(
        None, validation_alias=AliasChoices(AliasPath("extra", "response", "usage"), "usage")
    )
    reasoning: Content = Field(
        "",
        validation_alias=AliasChoices(
            "reasoning_content",
            AliasPath("extra", "response", "choices", 0, "message", "reasoning"),
        ),
    )
    rejected: Content = Field(
        "",
        validation_alias=AliasChoices(
            AliasPath("extra", "model_response"),
            AliasPath("extra", "response", "choices", 0, "message", "content"),
        ),
    )

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" or self.actions is not None

    @property
    def is_result(self) -> bool:
        return not (self.is_reply or self.interrupt or self.role == "exit")


class _MiniInfo(Record):
    exit_status: str | None = None
    submission: str | None = None
    mini_version: str | None = None
    exception_str: str | None = None
    cost: float | None = Field(None, validation_alias=AliasPath("model_stats", "instance_cost"))
    model: str | None = Field(None, validation_alias=AliasPath("config", "model", "model_name"))
    root: str | None = Field(None, validation_alias=AliasPath("config", "environment", "cwd"))
    step_limit: int | None = Field(
        None, validation_alias=AliasPath("config", "agent", "step_limit")
    )
    cost_limit: float | None = Field(
        None, validation_alias=AliasPath("config", "agent", "cost_limit")
    )


class _MiniFile(Record):
    trajectory_format: str = _TEXT_FORMAT  # the oldest files have no marker
    instance_id: str | None = None
    messages: Many[_MiniMessage]
    info: _MiniInfo


def read_mini_swe_agent(data: Any, place: str) -> Recorded:
    """Read the JSON of a .traj.json. `place` names it in errors."""
    file = validate_fields(_MiniFile, data, place)
    if file.trajectory_format not in (_TEXT_FORMAT, _ACTIONS_FORMAT):
        raise InputError(
            f"{place}: trajectory_format: '{file.trajectory_format[:80]}' is not known. "
            "Upgrade swe-eval."
        )
    info = file.info
    messages = deque(message for message in file.messages if message.role != "exit")
    ends_with_user = len(messages) > 2 and messages[-1].role == "user"  # after the two prompts
    if file.trajectory_format == _TEXT_FORMAT and info.exit_status and ends_with_user:
        messages.pop()  # its submission
    transcript = Transcript(root=info.root or None)
    while messages:
        message = messages.popleft()
        if message.is_reply:
            transcript.reply(message.content, message.reasoning, message.usage, message.cost)
            for command in _commands(message, file.trajectory_format):
                is_answered = messages and messages[0].is_result
                _add_call(transcript, command, messages.popleft() if is_answered else None)
            continue
        if message.interrupt == "FormatError":  # the reply that it answers is not a message
            transcript.reply(message.rejected, message.reasoning, message.usage, message.cost)
        transcript.tell(message.content, system=message.role == "system")
    origin = ImportedFrom(
        tool="mini-swe-agent",
        version=info.mini_version,
        model=info.model,
        cost_usd=info.cost or None,
        # Older releases keep no times of their own, but do keep the provider's of each reply.
        seconds=seconds_spanned(message.timestamp for message in file.messages)
        or seconds_spanned(message.created for message in file.messages),
    )
    patch = info.submission or ""
    if info.exit_status != "Submitted" and not changes_in(patch.encode()):
        patch = ""  # it is an error's text
    ending = _ending(info, transcript.steps)
    return transcript.finish(origin, ending, file.instance_id, patch if ending else None)


def _commands(message: _MiniMessage, format: str) -> list[str]:
    """List the commands that mini-swe-agent took from a reply."""
    if message.actions is not None or format != _TEXT_FORMAT:
        return [action.command for action in message.actions or ()]
    blocks = [body for body, closed in _FENCED_COMMAND.findall(message.content) if closed]
    return [blocks[0].strip()] if len(blocks) == 1 else []


def _add_call(transcript: Transcript, command: str, result: _MiniMessage | None) -> None:
    output = result.content if result else ""
    code = result.returncode if result else None
    if code is None:  # the text format has it only in the output
        if shown := RETURN_CODE.match(output):
            code = int(shown[1])
        elif "timed out and has been killed" in output:
            code = TIMED_OUT_EXIT_CODE
    transcript.executed_call("bash", {"command": command}, output, code)


def _ending(info: _MiniInfo, steps: int) -> StopWithDetail | None:
    status = info.exit_status
    if not status:
        return None
    if status in _REASONS:
        return _REASONS[status], "" if status == "Submitted" else f"It exited with {status}."
    if status != "LimitsExceeded":
        return ending_of_exception(f"{status}: {info.exception_str or info.submission or ''}")
    out_of_steps = steps >= info.step_limit if info.step_limit else not info.cost_limit
    if out_of_steps:
        return StopReason.STEP_LIMIT, f"It exited with LimitsExceeded after {steps} steps."
    return StopReason.COST_LIMIT, f"It exited with LimitsExceeded at ${info.cost or 0:.2f}."
