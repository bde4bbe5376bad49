"""SWE-agent's .traj, in which every action is one line of shell, also a tool's."""

import re
import shlex
from collections import deque
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AliasPath, BeforeValidator, Field

from swe_eval.trajectory.events import EDITOR, ImportedFrom, StopReason
from swe_eval.trajectory.formats.transcript import (
    Content,
    Recorded,
    StopWithDetail,
    Transcript,
    ending_of_exception,
)
from swe_eval.util.files import Many, Record, load_json, validate_fields

_REASONS = {
    "submitted": StopReason.SUBMITTED,
    "exit_cost": StopReason.COST_LIMIT,
    "exit_context": StopReason.CONTEXT_OVERFLOW,
    "exit_format": StopReason.FORMAT_ERRORS,
    "exit_command_timeout": StopReason.TIME_LIMIT,
    "exit_total_execution_time": StopReason.TIME_LIMIT,
    "exit_api": StopReason.MODEL_ERROR,
    "exit_environment_error": StopReason.SANDBOX_ERROR,
    "exit_forfeit": StopReason.GAVE_UP,
    "exit_command": StopReason.GAVE_UP,
}
# What SWE-agent itself writes as a last response, after the replies that it could not use.
_FORMAT_EXIT = "Exit due to repeated format"
_SEARCHES = (
    "find_file",
    "search_dir",
    "search_file",
    "goto",
    "scroll_up",
    "scroll_down",
    "filemap",
)
_CANCELLED = re.compile(r"' was cancelled because it took more than \d+ seconds")
_LINE_EDIT = re.compile(r"edit (\d{1,18}):(\d{1,18})[^\n]*\n(.*?)\n?end_of_edit\s*", re.DOTALL)


def _parse_embedded_json(value: Any) -> Any:
    """Parse a field that some versions store as JSON within a string. A bad one is empty."""
    if not isinstance(value, str):
        return value or {}
    try:
        return load_json(value)
    except ValueError:
        return {}


class _ShellState(Record):
    working_dir: str | None = None
    open_file: str = ""


class _SweAgentStep(Record):
    action: Content = ""
    observation: Content = ""
    response: Content = ""
    state: Annotated[_ShellState, BeforeValidator(_parse_embedded_json)] = (
        _ShellState()
    )  # after the action


class _SweAgentMessage(Record):
    role: str
    content: Content = ""
    action: str | None = None
    is_demo: bool = False


class _ReplayConfig(Record):
    model: str | None = Field(None, validation_alias=AliasPath("agent", "model", "name"))
    call_limit: int | None = Field(
        None, validation_alias=AliasPath("agent", "model", "per_instance_call_limit")
    )


class _SweAgentInfo(Record):
    exit_status: str | None = None
    submission: str | None = None
    swe_agent_version: str | None = None
    cost: float | None = Field(None, validation_alias=AliasPath("model_stats", "instance_cost"))
    calls: int = Field(0, validation_alias=AliasPath("model_stats", "api_calls"))


class _SweAgentFile(Record):
    trajectory: Many[_SweAgentStep]
    history: Many[_SweAgentMessage] = []
    info: _SweAgentInfo
    replay_config: Annotated[_ReplayConfig, BeforeValidator(_parse_embedded_json)] = _ReplayConfig()


def read_swe_agent(data: Any, place: str) -> Recorded:
    """Read the JSON of a .traj. `place` names it in errors."""
    file = validate_fields(_SweAgentFile, data, place)
    history = [message for message in file.history if not message.is_demo]
    transcript = Transcript(root=file.trajectory[0].state.working_dir if file.trajectory else None)
    for message in history:
        if message.role == "assistant":
            break
        transcript.tell(message.content, system=message.role == "system")
    # The history has each output as the model saw it, and lacks the turns that were asked again.
    turns = deque(
        ((message.action or "").strip(), answer.content)
        for message, answer in pairwise(history)
        if message.role == "assistant"
    )
    for step in file.trajectory:
        if step.response.startswith(_FORMAT_EXIT) and not step.action.strip():
            continue
        output = step.observation
        rejected = False
        if turns:
            action, shown = turns[0]
            rejected = action != step.action.strip()
            if not rejected:
                output = shown
                turns.popleft()
        transcript.reply(step.response)
        if step.action.strip():
            name, arguments = action_as_call(step.action.strip(), step.state.open_file)
            if _CANCELLED.search(output):
                transcript.call(name, arguments, output, status="timed_out")
            else:
                transcript.call(name, arguments, output, status="malformed" if rejected else "ran")
        transcript.folder = step.state.working_dir or transcript.folder
    info = file.info
    origin = ImportedFrom(
        tool="SWE-agent",
        version=info.swe_agent_version,
        model=file.replay_config.model,
        cost_usd=info.cost or None,
    )
    ending = _ending(file)
    patch = info.submission or None
    if ending and not patch:  # only a run that broke off leaves its patch unknown
        patch = ""
    return transcript.finish(origin, ending, None, patch)


def action_as_call(action: str, open_file: str) -> tuple[str, dict[str, Any]]:
    """Tell from a line of shell which tool it calls, and with what arguments."""
    program = action.split(maxsplit=1)[0]
    if program in ("submit", "exit_forfeit", *_SEARCHES):
        rest = action.removeprefix(program).strip()
        return program, ({"arguments": rest} if rest else {})
    if lines := _LINE_EDIT.fullmatch(action):
        around = {"insert_line": int(lines[1]) - 1, "resume_line": int(lines[2]) + 1}
        return EDITOR, {"command": "insert", "path": open_file, "new_str": lines[3], **around}
    words = []
    if program in ("str_replace_editor", "open", "create", "insert", "edit"):
        with suppress(ValueError):
            words = shlex.split(action)
    match words:
        case ["str_replace_editor", command, path, *options]:
            return EDITOR, {"command": command, "path": path, **_parse_options(options)}
        case ["open", path, *_]:
            return EDITOR, {"command": "view", "path": path}
        case ["create", path]:
            return EDITOR, {"command": "create", "path": path, "file_text": ""}
        case ["insert", text, *line]:
            where = {"path": open_file, "insert_line": line[0] if line else None}
            return EDITOR, {"command": "insert", "new_str": text, **where}
        case ["edit", old, new, *_]:
            change = {"old_str": old, "new_str": new}
            return EDITOR, {"command": "str_replace", "path": open_file, **change}
    return "bash", {"command": action}


def _parse_options(words: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    remaining = iter(words)
    for word in remaining:
        value = next(remaining, "")
        options[word.removeprefix("--")] = (
            [value, next(remaining, "-1")] if word == "--view_range" else value
        )
    return options


def _ending(file: _SweAgentFile) -> StopWithDetail | None:
    info = file.info
    limit = file.replay_config.call_limit
    if not info.exit_status or info.exit_status == "early_exit":
        return None
    status = _without_salvage(info.exit_status)
    if status == "exit_cost" and limit and info.calls >= limit:
        return StopReason.STEP_LIMIT, f"It exited with exit_cost, at its limit of {limit} calls."
    return ending_of_status(status) or ending_of_exception(
        f"{status}: {file.trajectory[-1].response if file.trajectory else ''}"
    )


def ending_of_status(exit_status: str) -> StopWithDetail | None:
    """Give the stop reason that one of SWE-agent's exit statuses stands for."""
    status = _without_salvage(exit_status)
    if status not in _REASONS:
        return None
    return _REASONS[status], "" if status == "submitted" else f"It exited with {status}."


def _without_salvage(exit_status: str) -> str:
    # "submitted (exit_cost)" says that a patch was salvaged.
    return exit_status.removeprefix("submitted (").removesuffix(")")
