"""Inspect's logs: a `.eval` archive with a file for each sample, or the same as one JSON file."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import AliasPath, Field
from pydantic_core import from_json

from swe_eval.errors import InputError
from swe_eval.trajectory.events import ImportedFrom, StopReason, Usage
from swe_eval.trajectory.formats.chat import transcribe
from swe_eval.trajectory.formats.found import Found, OwnScore
from swe_eval.trajectory.formats.messages import ChatCall, ChatMessage, read_messages
from swe_eval.trajectory.formats.transcript import (
    Integer,
    StopWithDetail,
    add_up,
    ending_of_exception,
)
from swe_eval.util.archives import Archive, open_archive
from swe_eval.util.decoding import check_size
from swe_eval.util.files import Record, parse_json, validate_logged
from swe_eval.util.redaction import redact

_HEADERS = ("header.json", "_journal/start.json")  # a log that was cut off has only the second
_REMEDY = "Use a whole copy."
_ATTACHMENT_PREFIXES = ("attachment://", "tc://")
# A short reference can stand for a long text any number of times.
MAX_ATTACHED_CHARACTERS = 256 * 1024 * 1024
_MAX_ERROR_LENGTH = 1000
_SCORE_WORDS = {
    "C": 1.0,
    "P": 0.5,
    "I": 0.0,
    "N": 0.0,
    "yes": 1.0,
    "true": 1.0,
    "no": 0,
    "false": 0,
}
_SCORE_KEYS = ("resolved", "reward", "correct", "accuracy")  # of a score with several values
_LIMITS = {
    "context": StopReason.CONTEXT_OVERFLOW,
    "time": StopReason.TIME_LIMIT,
    "working": StopReason.TIME_LIMIT,
    "message": StopReason.STEP_LIMIT,
    "turn": StopReason.STEP_LIMIT,
    "token": StopReason.COST_LIMIT,
    "cost": StopReason.COST_LIMIT,
    "operator": StopReason.RUN_STOPPED,
}


class _Header(Record):
    status: str = "started"
    task: str = Field(validation_alias=AliasPath("eval", "task"))
    model: str | None = Field(None, validation_alias=AliasPath("eval", "model"))
    version: str | None = Field(None, validation_alias=AliasPath("eval", "packages", "inspect_ai"))
    scorer: str | None = Field(None, validation_alias=AliasPath("results", "scores", 0, "scorer"))
    samples: int = Field(0, validation_alias=AliasPath("results", "total_samples"))


class _ModelUsage(Record):
    input_tokens: Integer = 0
    output_tokens: Integer = 0
    total_tokens: Integer = 0
    input_tokens_cache_read: Integer | None = None
    input_tokens_cache_write: Integer | None = None
    reasoning_tokens: Integer | None = None
    total_cost: float | None = Field(None, allow_inf_nan=False)

    def by_kind(self) -> Usage:
        read = self.input_tokens_cache_read or 0
        uncached = self.input_tokens
        # Older releases count OpenAI's cached tokens as input too, which shows in their total.
        if self.total_tokens == self.input_tokens + self.output_tokens:
            uncached = max(uncached - read, 0)
        return Usage(
            input=uncached,
            cache_read=read,
            cache_write=self.input_tokens_cache_write or 0,
            output=self.output_tokens,
            reasoning=self.reasoning_tokens or 0,
        )


class _SampleScore(Record):
    value: Any = None
    patch: Any = Field(None, validation_alias=AliasPath("metadata", "model_patch"))


class _Limit(Record):
    type: str
    limit: float = 0


class _Sample(Record):
    id: str | int
    epoch: int = 1
    uuid: str | None = None
    messages: list[Any] = []
    attachments: dict[str, str] = {}
    scores: dict[str, _SampleScore] | None = None
    model_usage: dict[str, _ModelUsage] = {}
    limit: _Limit | None = None
    error: str | None = Field(None, validation_alias=AliasPath("error", "message"))
    finish_reason: str | None = Field(
        None, validation_alias=AliasPath("output", "choices", 0, "stop_reason")
    )


def read_eval_archive(path: Path) -> Iterator[Found | InputError]:
    """Read each sample of a `.eval` file, one at a time, and a sample's epochs in order."""
    try:
        with open_archive(path) as archive:
            header_name = next((name for name in _HEADERS if name in archive.names), None)
            if not header_name:
                raise InputError(f"{path}: has no header.json, so it is no Inspect log. {_REMEDY}")
            header = _read_member(archive, header_name)
            names = [n for n in archive.names if n.startswith("samples/") and n.endswith(".json")]
            names.sort(key=lambda name: (name.rpartition("_epoch_")[0], len(name), name))
            yield from _read_samples(header, _read_members(archive, names), path)
    except InputError as error:
        yield error


def read_eval_json(data: dict[str, Any], place: str, path: Path) -> Iterator[Found | InputError]:
    """Read each sample of a log that was written with `--log-format json`."""
    samples = ((f"{place}, sample {n}", each) for n, each in enumerate(data["samples"], 1))
    return _read_samples(data, samples, path)


def _read_members(archive: Archive, names: list[str]) -> Iterator[tuple[str, Any] | InputError]:
    for name in names:
        try:
            yield archive.place_of(name), _read_member(archive, name)
        except InputError as error:
            yield error


def _read_member(archive: Archive, name: str) -> Any:
    text = archive.read(name)
    try:
        return parse_json(text, archive.place_of(name), _REMEDY)
    except InputError:
        with suppress(ValueError):  # Inspect writes NaN, which JSON does not have
            check_size(text)
            return from_json(text, allow_inf_nan=True)
        raise


def _read_samples(
    header_data: Any, samples: Iterable[tuple[str, Any] | InputError], path: Path
) -> Iterator[Found | InputError]:
    header = validate_logged(_Header, header_data, path)
    count = 0
    for sample in samples:
        count += 1
        try:
            yield sample if isinstance(sample, InputError) else _read_sample(header, *sample, path)
        except InputError as error:
            yield error
    if count < header.samples:
        missing = f"{header.samples - count:,} of its {header.samples:,} samples"
        yield InputError(f"{path}, {missing}: they are not in the file, so they are in no rate.")
    elif header.status != "success" or not count:
        yield InputError(
            f"{path}, its unfinished samples: its status is '{header.status[:20]}', and only the "
            f"{count:,} that it holds are in the rate."
        )


def _read_sample(header: _Header, place: str, data: Any, path: Path) -> Found:
    sample = validate_logged(_Sample, data, place)
    messages = read_messages(_with_attachments(sample, place), place)
    if sample.limit and messages and messages[-1].role == "assistant":
        messages[-1].calls.clear()  # the limit came before they were run
    for message in messages:
        message.calls = [_translate_call(call) for call in message.calls]
    transcript = transcribe(messages)
    costs = [usage.total_cost or 0 for usage in sample.model_usage.values()]
    origin = ImportedFrom(
        tool="Inspect",
        version=header.version,
        model=header.model,
        cost_usd=sum(costs) if costs and all(costs) else None,
        usage=add_up(usage.by_kind() for usage in sample.model_usage.values()),
    )
    scores = sample.scores or {}
    score = scores.get(header.scorer or next(iter(scores), ""), _SampleScore())
    ending = _ending(sample, transcript.has_submitted, messages) if transcript.steps else None
    task_id = str(sample.id)
    if task_id.isdecimal():  # which every other task's samples have too
        task_id = f"{header.task.rpartition('/')[2]}-{task_id}"
    patch = score.patch if isinstance(score.patch, str) else None
    recorded = transcript.finish(origin, ending, task_id, patch)
    row = sample.uuid or str(sample.epoch)
    found = Found(path, place, recorded, row=row, other_names=(str(sample.id),))
    if (reward := _as_number(score.value)) is not None:
        return replace(found, score=OwnScore.of_reward(reward))
    if sample.error:
        detail = f"Its sample ended in an error: {redact(sample.error)[:_MAX_ERROR_LENGTH]}"
        return replace(found, score=OwnScore(None, detail))
    doubt = "Inspect's score is no number from 0 to 1, so it gives no outcome"
    return replace(found, doubt=doubt) if scores else found


def _with_attachments(sample: _Sample, place: str) -> Any:
    """Give a sample's messages, with each text that is stored apart put back in its place."""
    attached = 0

    def resolve(value: Any) -> Any:
        nonlocal attached
        if isinstance(value, dict):
            is_media = value.get("type") in ("image", "audio", "video", "document")
            return {} if is_media else {key: resolve(each) for key, each in value.items()}
        if isinstance(value, list):
            return [resolve(each) for each in value]
        if isinstance(value, str) and value.startswith(_ATTACHMENT_PREFIXES):
            value = sample.attachments.get(value.partition("://")[2], value)
            attached += len(value)
        return value

    messages = resolve(sample.messages)
    if attached > MAX_ATTACHED_CHARACTERS:
        raise InputError(
            f"{place}: its attachments make it larger than the limit of "
            f"{MAX_ATTACHED_CHARACTERS // 2**20} Mi characters. Leave this sample out."
        )
    return messages


def _translate_call(call: ChatCall) -> ChatCall:
    """Turn a call to one of Inspect's own tools into the shell's or the editor's."""
    match call.name, call.arguments:
        case "bash", {"cmd": str(command)}:
            return ChatCall(call.id, "bash", {"command": command})
        case "python", {"code": str(code)}:
            return ChatCall(
                call.id, "bash", {"command": f"python3 <<'END_PYTHON'\n{code}\nEND_PYTHON"}
            )
        case "text_editor", dict(arguments):
            renamed = {"new_str": arguments["insert_text"]} if arguments.get("insert_text") else {}
            return ChatCall(call.id, "str_replace_editor", arguments | renamed)
    return call


def _as_number(value: Any) -> float | None:
    """Convert a score as Inspect's metrics do. One on another scale than 0 to 1 is no verdict."""
    if isinstance(value, dict):
        keys = list(value) if len(value) == 1 else [key for key in _SCORE_KEYS if key in value]
        value = value[keys[0]] if keys else None
    if isinstance(value, str):
        value = _SCORE_WORDS.get(value, _SCORE_WORDS.get(value.lower(), value))
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and 0 <= number <= 1 else None


def _ending(sample: _Sample, has_submitted: bool, messages: list[ChatMessage]) -> StopWithDetail:
    if limit := sample.limit:
        detail = f"It reached Inspect's {limit.type} limit of {limit.limit:,.10g}."
        return _LIMITS.get(limit.type, StopReason.UNKNOWN), detail
    if has_submitted:
        return StopReason.SUBMITTED, ""
    if sample.error:
        return ending_of_exception(sample.error)
    if sample.finish_reason == "model_length":
        return StopReason.CONTEXT_OVERFLOW, "The model's last reply ended with model_length."
    if messages[-1].role == "assistant" and not messages[-1].calls:
        return StopReason.SUBMITTED, ""  # react() takes its call to submit out of the messages
    return StopReason.UNKNOWN, "Inspect's log does not say why it ends."
