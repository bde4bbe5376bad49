"""The logs that Codex keeps under its `sessions` folder, one for each thread.

A sub-agent is a thread of its own, whose log may begin with a copy of its parent's.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import orjson
from pydantic import AliasChoices, AliasPath, Field

from swe_eval.errors import InputError
from swe_eval.trajectory.events import ImportedFrom, StopReason, Usage
from swe_eval.trajectory.formats.conversation import ReplyDraft
from swe_eval.trajectory.formats.log_files import (
    ending_of_error,
    id_in_name,
    index_files,
    merge_by_time,
    opening_events,
    read_log,
)
from swe_eval.trajectory.formats.transcript import (
    Content,
    Integer,
    Recorded,
    StopWithDetail,
    Transcript,
    add_up,
    as_root,
)
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import Record, load_json, validate_logged

TOOL = "codex"
_ROLLOUTS = tuple(
    f"{folder}rollout-*.jsonl" for folder in ("", "sessions/*/*/*/", "*/sessions/*/*/*/")
)
_DAY = re.compile(r"\d{4}/\d\d/\d\d")
_READ_TYPES = ("response_item", "turn_context", "compacted", "token_usage_record")
_READ_EVENTS = ("token_count", "task_started", "task_complete", "turn_aborted", "error")
_SUMMARY = "summary"  # our type for a row in which the model writes the summary for a compaction
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


class Tokens(Record):
    """Tokens as Codex counts them, with cached ones as input."""

    input_tokens: Integer = 0
    cached_input_tokens: Integer = 0
    cache_write_input_tokens: Integer = 0
    output_tokens: Integer = 0
    reasoning_output_tokens: Integer = 0

    def by_kind(self) -> Usage | None:
        """Convert to our counts, in which no token is in two kinds."""
        if not (self.input_tokens or self.output_tokens):
            return None
        cached = self.cached_input_tokens + self.cache_write_input_tokens
        return Usage(
            input=max(self.input_tokens - cached, 0),
            cache_read=self.cached_input_tokens,
            cache_write=self.cache_write_input_tokens,
            output=self.output_tokens,
            reasoning=self.reasoning_output_tokens,
        )


class _Header(Record):
    id: str
    cwd: str | None = None
    cli_version: str | None = None
    instructions: Content = Field(
        "", validation_alias=AliasChoices("base_instructions", "instructions")
    )
    parent: str | None = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("source", "subagent", "thread_spawn", "parent_thread_id"), "parent_thread_id"
        ),
    )
    forked_from_id: str | None = None
    first_own_row: Integer | None = Field(None, validation_alias="subagent_history_start_ordinal")


class _Payload(Record):
    type: str = ""
    role: str | None = None
    content: Any = None
    summary: Any = None
    name: str = ""
    namespace: str | None = None
    call_id: str | None = None
    arguments: Any = Field(None, validation_alias=AliasChoices("arguments", "input", "action"))
    output: Any = None
    model: str | None = None
    message: Content = Field(
        "", validation_alias=AliasChoices("message", AliasPath("error", "message"))
    )
    usage: Tokens | None = Field(
        None, validation_alias=AliasChoices("usage", AliasPath("info", "last_token_usage"))
    )
    total: Tokens | None = Field(None, validation_alias=AliasPath("info", "total_token_usage"))


class _Row(Record):
    type: str
    timestamp: str = ""
    ordinal: Integer | None = None
    payload: _Payload = _Payload()


def is_rollout(event: dict[str, Any]) -> bool:
    return event["type"] == "session_meta" and "payload" in event


def find_rollout(folder: Path, thread: str) -> Path | None:
    """Find a thread's log in a folder, or in a home of Codex's that was saved there."""
    return next(iter(index_files(folder, _ROLLOUTS, id_in_name).get(thread, ())), None)


def read_rollout(path: Path) -> Recorded:
    """Read a thread's log, with those of its sub-agents."""
    main = _Thread(path, None)
    if main.header.parent:
        raise InputError(
            f"{path}: is the log of a sub-agent. Import that of thread {main.header.parent}."
        )
    threads, ids = [main], {main.header.id}
    folders = _folders_around(path)
    for thread in threads:  # which grows
        for folder in folders:
            for file in index_files(folder, ("*.jsonl",), _parent_of).get(thread.header.id, ()):
                if (name := _id_of(file) or "") not in ids:
                    ids.add(name)
                    threads.append(_Thread(file, thread))
    timed = ([(row.timestamp, (thread, row)) for row in thread.rows] for thread in threads)
    for thread, row in merge_by_time(timed):
        thread.add(row)
    origin = ImportedFrom(
        tool=TOOL,
        version=main.header.cli_version,
        model=main.first_model,
        usage=add_up(usage for thread in threads for usage in thread.usages),
        seconds=seconds_spanned(row.timestamp for row in main.rows),
    )
    return main.transcript.finish(origin, main.ending(), None, None)


def parents_that_include(path: Path) -> list[Path]:
    """Find the parent's log with which a sub-agent's log is read."""
    parent = _parent_of(path) if ".jsonl" in path.suffixes else None
    if not parent:
        return []
    indexes = (index_files(folder, ("*.jsonl",), _id_of) for folder in _folders_around(path))
    return [log for index in indexes for log in index.get(parent, ())]


def _folders_around(path: Path) -> list[Path]:
    """List a log's folder, and the other days' if it is filed by date: a run may pass midnight."""
    folder = path.absolute().parent
    if _DAY.fullmatch("/".join(folder.parts[-3:])):
        return sorted(folder.parents[2].glob("[0-9]*/[0-9]*/[0-9]*"))
    return [folder]


def _header_of(path: Path) -> _Header | None:
    first = next(opening_events(path), None)
    try:
        return _Header.model_validate(first["payload"]) if first and is_rollout(first) else None
    except ValueError:  # which is reported when the file itself is read
        return None


def _id_of(path: Path) -> str | None:
    return header.id if (header := _header_of(path)) else None


def _parent_of(path: Path) -> str | None:
    return header.parent if (header := _header_of(path)) else None


class _Thread:
    """One log, and the conversation that is made of it."""

    def __init__(self, path: Path, parent: "_Thread | None") -> None:
        self._log = read_log(path)
        self._parent = parent
        place, first = next(line for line in self._log.lines if line.data.get("type"))
        self.header = validate_logged(_Header, first.get("payload"), place)
        opening = _Row(type="session_meta", timestamp=str(first.get("timestamp", "")))
        self.rows = _with_summaries_marked([opening, *self._own_rows()])
        self.first_model: str | None = None
        self.usages: list[Usage | None] = []  # of each request
        self._model: str | None = None
        self._reply: ReplyDraft | None = None  # that is still being written
        self._unpaid: ReplyDraft | None = None  # the last reply, until its tokens are known
        self._summary: ReplyDraft | None = None
        self._total: Tokens | None = None
        self._has_usage_records = any(row.type == "token_usage_record" for row in self.rows)
        self._marks_turns = any(row.payload.type == "task_started" for row in self.rows)
        self._error = ""
        self._ending: StopWithDetail | None = None

    @cached_property
    def transcript(self) -> Transcript:
        """Its conversation, which a sub-agent opens when its first row is read."""
        if not self._parent:
            return Transcript(as_root(self.header.cwd))
        inherits = self.header.forked_from_id is not None
        return self._parent.transcript.start_sub_agent(self.header.id, inherits_history=inherits)

    def _own_rows(self) -> Iterator[_Row]:
        """Give the rows that matter, without those that were copied from its parent."""
        first_own = self.header.first_own_row
        copied = set()
        if self._parent and self.header.forked_from_id and first_own is None:
            copied = {orjson.dumps(line.data.get("payload")) for line in self._parent._log.lines}
        for place, data in self._log.lines:
            payload = data.get("payload")
            is_event = data.get("type") == "event_msg" and isinstance(payload, dict)
            if not (data.get("type") in _READ_TYPES or is_event):
                continue
            if is_event and data["payload"].get("type") not in _READ_EVENTS:
                continue
            row = validate_logged(_Row, data, place)
            is_early = row.ordinal is not None and row.ordinal < (first_own or 0)
            if not is_early and not (copied and orjson.dumps(payload) in copied):
                yield row

    def add(self, row: _Row) -> None:
        payload = row.payload
        if row.type == "session_meta":
            self.transcript.tell(self.header.instructions, system=True)
        elif row.type == "turn_context":
            self._model = payload.model
            self.first_model = self.first_model or payload.model
        elif row.type == "response_item":
            self._add_item(payload)
        elif row.type == _SUMMARY:
            self._summary = self._unpaid = ReplyDraft(texts=[_text_of(payload.content)])
            self._summary.model = self._model
        elif row.type == "compacted":
            self.transcript.compact(payload.message, self._summary)
            self._reply = self._summary = None
        elif row.type == "token_usage_record":
            self._pay(payload.usage)
        elif payload.type == "token_count":
            # It is written again, unchanged, whenever a rate limit is reported.
            if not self._has_usage_records and payload.total and payload.total != self._total:
                self._total = payload.total
                self._pay(payload.usage)
        else:
            self._note_turn(payload)

    def _pay(self, tokens: Tokens | None) -> None:
        usage = tokens.by_kind() if tokens else None
        self.usages.append(usage)
        if self._unpaid:
            self._unpaid.usage = usage
        self._reply = self._unpaid = None

    def _add_item(self, item: _Payload) -> None:
        if item.type.endswith("_output"):
            self._reply = None
            self.transcript.add_result(item.call_id or "", *_output_of(item.output))
        elif item.type.endswith("_call"):
            self._open_reply()
            name = item.name or item.type.removesuffix("_call")
            if (item.namespace or "").startswith("mcp"):
                name = f"{item.namespace}__{name}"
            given = item.arguments
            arguments = given if isinstance(given, str) else orjson.dumps(given or {}).decode()
            self.transcript.add_call(item.call_id or "", name, arguments)
        elif item.type == "reasoning":
            self._open_reply().thoughts += [_text_of(item.summary), _text_of(item.content)]
        elif item.role == "assistant":
            self._open_reply().texts.append(_text_of(item.content))
        elif text := _text_of(item.content):  # from the user, the program or another agent
            self._reply = None
            is_context = item.role in ("developer", "system") or text.startswith(_CONTEXT)
            self.transcript.tell(text, system=is_context)

    def _open_reply(self) -> ReplyDraft:
        if not self._reply:
            self._reply = self._unpaid = self.transcript.begin_reply()
            self._reply.model = self._model
            self._error = ""
        return self._reply

    def _note_turn(self, event: _Payload) -> None:
        self._reply = None
        if event.type == "error":
            self._error = event.message
        elif event.type != "task_complete":
            self._ending, self._error = None, ""
        elif error := event.message or self._error:
            self._ending = ending_of_error(error)
        elif self._has_answered():
            self._ending = (StopReason.SUBMITTED, "")
        else:
            self._ending = (StopReason.UNKNOWN, "The turn ended without an answer.")

    def _has_answered(self) -> bool:
        last = self.transcript.last_reply
        return last is not None and not last.calls and any(last.texts)

    def ending(self) -> StopWithDetail | None:
        if self._log.is_cut_off:
            return None
        if not self._marks_turns and self._has_answered():  # as in older releases
            return StopReason.SUBMITTED, ""
        return self._ending


def _with_summaries_marked(rows: list[_Row]) -> list[_Row]:
    """Mark each message in which the model wrote the summary for a compaction: it is no step."""
    last = 0  # the place of the last item
    for place, row in enumerate(rows):
        if row.type == "response_item":
            last = place
        elif row.type == "compacted" and rows[last].payload.role == "assistant":
            text = _text_of(rows[last].payload.content).strip()
            if text and text in row.payload.message:
                rows[last] = rows[last].model_copy(update={"type": _SUMMARY})
                for earlier in takewhile(
                    lambda number: rows[number].payload.type == "reasoning", range(last - 1, 0, -1)
                ):
                    rows[earlier] = rows[earlier].model_copy(update={"type": _SUMMARY})
    return rows


def _text_of(content: Any) -> str:
    """Join the parts of a message. What one agent sends another is kept as the model wrote it."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    parts = (p.get("text", p.get("encrypted_content")) for p in content if isinstance(p, dict))
    return "\n".join(part.removesuffix("\n") for part in parts if isinstance(part, str))


def _output_of(output: Any) -> tuple[str, int | None]:
    """Give a result's text, and its exit code if it is wrapped in JSON, as in older releases."""
    text = _text_of(output.get("content") if isinstance(output, dict) else output)
    with suppress(ValueError):
        match load_json(text) if text.startswith('{"output":') else None:
            case {"output": str(printed), "metadata": {"exit_code": int(code)}}:
                return printed, code
    return text, None
