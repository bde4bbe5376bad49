"""mini-swe-agent's .traj.json, in its formats 1 and 1.1."""

import re
from itertools import takewhile, zip_longest
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in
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

_TEXT_FORMAT, _ACTIONS_FORMAT = "mini-swe-agent-1", "mini-swe-agent-1.1"
# Matching to the end, when a fence is never closed, keeps the search linear.
_FENCED_COMMAND = re.compile(r"```bash[^\S\n]*\n(.*?)(\n```|\Z)", re.DOTALL)
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,18})</returncode>")
_REASONS = {
    "Submitted": StopReason.SUBMITTED,
    "TimeExceeded": StopReason.TIME_LIMIT,
    "RepeatedFormatError": StopReason.FORMAT_ERRORS,
}


def _said(output: Any) -> Any:
    """A Responses API turn is a list of items, of which the messages hold its text."""
    if not isinstance(output, list):
        return output
    items = ((item, item.get("content")) for item in output if isinstance(item, dict))
    return [
        p for item, parts in items for p in (parts if isinstance(parts, list) and parts else [item])
    ]


class _Action(Record):
    command: str


class _MiniMessage(Record):
    role: str | None = None  # absent from Responses API items
    content: Annotated[Content, BeforeValidator(_said)] = Field(
        "", validation_alias=AliasChoices("content", "output")
    )
    actions: Many[_Action] | None = Field(None, validation_alias=AliasPath("extra", "actions"))
    returncode: Integer | None = Field(None, validation_alias=AliasPath("extra", "returncode"))
    interrupt: str | None = Field(None, validation_alias=AliasPath("extra", "interrupt_type"))
    cost: float | None = Field(None, validation_alias=AliasPath("extra", "cost"))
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
    file = validate_fields(_MiniFile, data, place)
    if file.trajectory_format not in (_TEXT_FORMAT, _ACTIONS_FORMAT):
        raise InputError(
            f"{place}: trajectory_format: '{file.trajectory_format[:80]}' is not known. "
            "Upgrade swe-eval."
        )
    info, messages = file.info, [m for m in file.messages if m.role != "exit"]
    if file.trajectory_format == _TEXT_FORMAT and info.exit_status and messages[2:]:
        messages = messages[: -1 if messages[-1].role == "user" else None]  # its submission
    transcript, number = Transcript(root=info.root or None), 0
    while number < len(messages):
        message, number = messages[number], number + 1
        if message.is_reply:
            transcript.reply(message.content, message.reasoning, message.usage, message.cost)
            commands = _commands(message, file.trajectory_format)
            following = messages[number : number + len(commands)]
            results = list(takewhile(lambda later: later.is_result, following))
            number += len(results)
            for command, result in zip_longest(commands, results):
                _add_call(transcript, command, result)
            continue
        if message.interrupt == "FormatError":  # the reply that it answers is not a message
            transcript.reply(message.rejected, message.reasoning, message.usage, message.cost)
        transcript.tell(message.content, system=message.role == "system")
    origin = ImportedFrom(
        tool="mini-swe-agent",
        version=info.mini_version,
        model=info.model,
        cost_usd=info.cost or None,
    )
    patch = info.submission or ""
    if info.exit_status != "Submitted" and not changes_in(patch.encode()):
        patch = ""  # it is an error's text
    ending = _ending(info, transcript.steps)
    return transcript.finish(origin, ending, file.instance_id, patch if ending else None)


def _commands(message: _MiniMessage, format: str) -> list[str]:
    if message.actions is not None or format != _TEXT_FORMAT:
        return [action.command for action in message.actions or ()]
    blocks = [body for body, closed in _FENCED_COMMAND.findall(message.content) if closed]
    return [blocks[0].strip()] if len(blocks) == 1 else []


def _add_call(transcript: Transcript, command: str, result: _MiniMessage | None) -> None:
    output, code = (result.content, result.returncode) if result else ("", None)
    if code is None and (shown := _RETURN_CODE.match(output)):
        code = int(shown[1])
    if code == -1 or (code is None and "timed out and has been killed" in output):
        transcript.call("bash", {"command": command}, output, None, "timed_out")
    else:
        transcript.call("bash", {"command": command}, output, code)


def _ending(info: _MiniInfo, steps: int) -> StopWithDetail | None:
    if not (status := info.exit_status):
        return None
    if status in _REASONS:
        return _REASONS[status], "" if status == "Submitted" else f"It exited with {status}."
    if status != "LimitsExceeded":
        return ending_of_exception(f"{status}: {info.exception_str or info.submission or ''}")
    out_of_steps = steps >= info.step_limit if info.step_limit else not info.cost_limit
    if out_of_steps:
        return StopReason.STEP_LIMIT, f"It exited with LimitsExceeded after {steps} steps."
    return StopReason.COST_LIMIT, f"It exited with LimitsExceeded at ${info.cost or 0:.2f}."
