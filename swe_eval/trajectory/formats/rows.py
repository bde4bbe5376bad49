"""A row of a training set: a conversation, with whichever of its task, patch and outcome it has."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from posixpath import basename, commonprefix
from typing import Any, TypeVar

from swe_eval.patch.diff import mend_patch, read_diff
from swe_eval.trajectory.events import ImportedFrom, StopReason
from swe_eval.trajectory.formats.chat import TOOL, ending_of, transcribe
from swe_eval.trajectory.formats.found import Found, OwnScore, stem_of
from swe_eval.trajectory.formats.messages import ChatMessage, parse_if_text, read_messages
from swe_eval.trajectory.formats.swe_agent import ending_of_status
from swe_eval.trajectory.formats.transcript import ApiUsage, StopWithDetail, Transcript
from swe_eval.util.files import validate_fields

# Where rows keep each thing, as dotted keys, the most trusted first.
_MESSAGES = ("messages", "trajectory", "conversations", "conversation")
_REQUEST = "responses_create_params"
CONVERSATION_KEYS = (*_MESSAGES, _REQUEST)
_TASK_IDS = ("instance_id", "task_id", "metadata.instance_id", f"{_REQUEST}.metadata.instance_id")
_MODELS = ("model", "model_name", "model_name_or_path", "response.model")
_PATCHES = (
    "model_patch",
    "generated_patch",
    "output_patch",
    "git_patch",
    "test_result.git_patch",
    "metadata.model_patch",
)
_VERDICTS = ("resolved", "test_result.report.resolved")
_TEST_OUTPUTS = ("test_result.test_output", "eval_logs")

_FOREIGN_PATCH = (
    "the row's `patch` changes lines that its conversation never wrote. It may be the gold patch "
    "or another task's, and is not used"
)
_MAX_LINES_COMPARED = 200
_START_LENGTH = 100  # of a string, in which a list of messages shows itself
_Value = TypeVar("_Value")


def is_row(data: Any) -> bool:
    """Tell whether a JSON value is an object with a conversation in it."""
    if not isinstance(data, dict):
        return False
    has_items = _REQUEST in data and "response" in data
    return has_items or any(_are_messages(data.get(key)) for key in _MESSAGES)


def _are_messages(value: Any) -> bool:
    match value:
        case [{"role": _} | {"from": _, "value": _}, *_]:
            return True
        case str():
            return "".join(value[:_START_LENGTH].split()).startswith("[{") and '"role"' in value
    return False


def read_row(row: dict[str, Any], place: str, path: Path, number: int | None) -> Found:
    """Read a conversation. `number` is its position, if it is one of the rows of a file."""
    messages = _messages_of(row, place)
    # Some harnesses keep an empty reply in place of the steps that they could not record.
    has_steps = any(m.role == "assistant" and (m.text or m.calls) for m in messages)
    transcript = transcribe([m for m in messages if has_steps or m.role != "assistant"])
    patch, doubt = _patch_of(row, messages)
    usage = _pick(row, ["response.usage"], dict)
    origin = ImportedFrom(
        tool=_pick(row, ["agent_ref.name"], str) or TOOL,
        model=_pick(row, _MODELS, str),
        usage=validate_fields(ApiUsage, usage, place).by_kind() if usage else None,
    )
    ending = _ending(row, transcript, messages) if has_steps else None
    task_id = _pick(row, _TASK_IDS, str) or _pick(row, _TASK_IDS, int)
    recorded = transcript.finish(origin, ending, None if task_id is None else str(task_id), patch)
    found = Found(path, place, recorded, _score_of(row), doubt=doubt)
    if number is None:
        return found
    name = _pick(row, ["id"], str) or f"{stem_of(path)}-{number}"
    return replace(found, row=str(number), other_names=(name,))


def _pick(row: dict[str, Any], keys: Sequence[str], kind: type[_Value]) -> _Value | None:
    """Give the first value of a kind under the dotted `keys`. Sets use a name for many things."""
    for key in keys:
        value: Any = row
        for part in key.split("."):
            value = _as_object(value).get(part)
        if isinstance(value, kind):
            return value
    return None


def _as_object(value: Any) -> dict[str, Any]:
    try:
        value = parse_if_text(value)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _messages_of(row: dict[str, Any], place: str) -> list[ChatMessage]:
    items = next((row[key] for key in _MESSAGES if _are_messages(row.get(key))), None)
    if items is not None:
        messages = read_messages(items, place)
        if system := row.get("system"):  # as Anthropic's API has it
            return read_messages([{"role": "system", "content": system}], place) + messages
        return messages
    given = _pick(row, [f"{_REQUEST}.input"], list) or []
    # An agent that makes its own prompt was at least told the problem.
    told = [f"{_REQUEST}.input", f"{_REQUEST}.metadata.problem_statement"]
    prompts = {
        "system": _pick(row, [f"{_REQUEST}.instructions"], str),
        "user": None if given else _pick(row, told, str),
    }
    items = [{"role": role, "content": text} for role, text in prompts.items() if text]
    return read_messages([*items, *given, *(_pick(row, ["response.output"], list) or [])], place)


def _patch_of(row: dict[str, Any], messages: list[ChatMessage]) -> tuple[str | None, str | None]:
    """Give the agent's patch if the row has it, or else any reason to doubt the one that it has."""
    patch = _pick(row, _PATCHES, str)
    if patch is not None:
        # One that was read from a terminal has CRLF even in git's own lines.
        return (mend_patch(patch.encode()).decode() if "\r\n" in patch else patch), None
    if row.get("patch_exists") is False:
        return "", None
    # A task's row has its gold patch under this name, and SWE-smith's rows have other rows'.
    patch = _pick(row, ["patch"], str)
    if not patch or "test_patch" in row:
        return None, None
    return (patch, None) if _was_written_in(patch, messages) else (None, _FOREIGN_PATCH)


def _was_written_in(patch: str, messages: list[ChatMessage]) -> bool:
    """Tell whether the model's replies have most of the lines that a patch adds, or removes."""
    diffs = read_diff(patch.encode())
    added = _some_letters(line for diff in diffs.values() for line in diff.added)
    removed = _some_letters(line for diff in diffs.values() for line in diff.removed)
    # An edit need not repeat the start of a line that it leaves as it was.
    lines = [
        min((new.removeprefix(commonprefix([new, old])) or new for old in ["", *removed]), key=len)
        for new in added
    ] or removed
    replies = (message for message in messages if message.role == "assistant")
    said = _letters(" ".join(f"{reply.text} {reply.calls}" for reply in replies))
    is_named = any(_letters(basename(path)) in said for path in diffs)
    return is_named and sum(line in said for line in lines) > len(lines) / 2


def _some_letters(lines: Iterable[str]) -> list[str]:
    return list(islice(filter(None, map(_letters, lines)), _MAX_LINES_COMPARED))


def _letters(text: str) -> str:
    """Keep what is the same however a text was quoted or indented."""
    return "".join(filter(str.isalnum, text))


def _score_of(row: dict[str, Any]) -> OwnScore | None:
    test_output = _pick(row, _TEST_OUTPUTS, str) or ""
    verdict = _pick(row, _VERDICTS, int)
    if verdict is None:
        verdict = _pick(row, ["target"], bool)  # other sets have an answer under this name
    if verdict in (0, 1):
        return OwnScore(bool(verdict), test_output=test_output)
    reward = row.get("reward")
    if isinstance(reward, int | float) and math.isfinite(reward) and 0 <= reward <= 1:
        return OwnScore.of_reward(float(reward), test_output)
    return None


def _ending(
    row: dict[str, Any], transcript: Transcript, messages: list[ChatMessage]
) -> StopWithDetail:
    if row.get("agent_timed_out") is True:
        return StopReason.TIME_LIMIT, "Its row says that the agent timed out."
    status = _pick(row, ["exit_status"], str)
    if status and (ending := ending_of_status(status)):
        return ending
    # The agents behind the Responses API have no tool to submit with, and end by calling none.
    if _REQUEST in row and messages[-1].role == "assistant" and not messages[-1].calls:
        return StopReason.SUBMITTED, ""
    return ending_of(transcript, messages)
