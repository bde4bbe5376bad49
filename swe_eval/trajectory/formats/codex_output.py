"""What `codex exec --json` prints: the things that Codex did, and not its model's messages."""

import re
import shlex
from pathlib import Path
from typing import Any

import orjson
from pydantic import AliasPath, Field

from swe_eval.patch.paths import ROOT
from swe_eval.trajectory.events import ImportedFrom, StopReason
from swe_eval.trajectory.formats.codex_rollout import TOOL, Tokens, find_rollout, read_rollout
from swe_eval.trajectory.formats.conversation import ReplyDraft, Status
from swe_eval.trajectory.formats.log_files import ending_of_error, read_log, require_one_session
from swe_eval.trajectory.formats.transcript import (
    Content,
    Integer,
    Recorded,
    StopWithDetail,
    Transcript,
)
from swe_eval.util.files import Many, Record, validate_logged

_TIMED_OUT = 124  # the exit code that Codex gives a command which it stops
_SHELL = re.compile(r"(\S*/)?(ba|z)?sh -l?c ")
_MAX_PATH_DEPTH = 40


class _Change(Record):
    path: str
    kind: str


class _Item(Record):
    id: str = ""
    type: str = ""
    status: str | None = None
    text: Content = ""
    command: str = ""
    aggregated_output: Content = ""
    exit_code: Integer | None = None
    changes: Many[_Change] = []
    items: Any = None  # of a plan
    query: Any = None
    server: str = ""
    tool: str = ""
    arguments: Any = None
    prompt: str | None = None
    result: Content = Field("", validation_alias=AliasPath("result", "content"))
    error: Content = Field("", validation_alias=AliasPath("error", "message"))
    agents_states: Any = None


class _Event(Record):
    type: str
    thread_id: str | None = None
    item: _Item = _Item()
    usage: Tokens | None = None
    error: Content = Field("", validation_alias=AliasPath("error", "message"))


def is_output(event: dict[str, Any]) -> bool:
    return event["type"] in ("thread.started", "turn.started")


def read_output(path: Path) -> Recorded:
    """Read the output. If the thread's rollout was saved with it, the steps come from there."""
    log = read_log(path)
    events = [validate_logged(_Event, data, place) for place, data in log.lines]
    require_one_session(path, (event.thread_id for event in events))
    thread = next((event.thread_id for event in events if event.thread_id), "")
    if rollout := find_rollout(path.parent, thread):
        return read_rollout(rollout)
    reader = _ItemReader(Transcript(_find_root([event.item for event in events])))
    ending: StopWithDetail | None = None
    usage = None
    for event in events:
        if event.type == "turn.completed":
            # It is the total of the thread, with any turns before this one.
            ending, usage = (StopReason.SUBMITTED, ""), event.usage and event.usage.by_kind()
        elif event.type == "turn.failed":
            ending, usage = ending_of_error(event.error), None
        elif event.type == "turn.started":
            ending, usage = None, None
            reader.is_reply_over = True
        elif event.type.startswith("item."):
            reader.add(event.type.removeprefix("item."), event.item)
    origin = ImportedFrom(tool=TOOL, usage=usage)
    return reader.transcript.finish(origin, None if log.is_cut_off else ending, None, None)


class _ItemReader:
    """Groups items into steps. The output does not mark them, so one ends with a call's result."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.is_reply_over = True
        self._running: set[str] = set()

    def add(self, phase: str, item: _Item) -> None:
        if item.type in ("reasoning", "agent_message"):
            if phase == "completed":
                reply = self._reply(is_prose=True)
                (reply.thoughts if item.type == "reasoning" else reply.texts).append(item.text)
        elif item.type == "todo_list":
            if phase != "completed":  # which only repeats the plan when the turn ends
                self._start(item)
                self._complete(item)
        elif item.type != "error":  # a warning to the user
            if item.id not in self._running:
                self._start(item)
            if phase == "completed":
                self._complete(item)

    def _reply(self, *, is_prose: bool = False) -> ReplyDraft:
        reply = self.transcript.last_reply
        if not reply or self.is_reply_over or (is_prose and reply.calls):
            reply = self.transcript.begin_reply()
        self.is_reply_over = False
        return reply

    def _start(self, item: _Item) -> None:
        self._reply()
        self._running.add(item.id)
        name, arguments = _as_call(item)
        self.transcript.add_call(item.id, name, orjson.dumps(arguments).decode())

    def _complete(self, item: _Item) -> None:
        self._running.discard(item.id)
        self.is_reply_over = True
        reports = orjson.dumps(item.agents_states).decode() if item.agents_states else ""
        output = item.aggregated_output or item.result or item.error or reports
        exit_code = item.exit_code
        if exit_code is None and item.status == "failed":
            exit_code = 1
        status: Status = "timed_out" if exit_code == _TIMED_OUT else "ran"
        if item.status == "declined":
            status = "skipped"
        self.transcript.add_result(item.id, output, exit_code, status)


def _as_call(item: _Item) -> tuple[str, Any]:
    """Name the call that an item came of, and give what is known of its arguments."""
    match item.type:
        case "command_execution":
            return "exec_command", {"cmd": _without_shell(item.command)}
        case "file_change":
            return item.type, {"changes": [change.model_dump() for change in item.changes]}
        case "todo_list":
            return "update_plan", {"plan": item.items}
        case "mcp_tool_call":
            return f"mcp__{item.server}__{item.tool}", item.arguments or {}
        case "collab_tool_call":
            return item.tool, {"message": item.prompt} if item.prompt else {}
    return item.type, {"query": item.query} if item.query else {}


def _without_shell(command: str) -> str:
    """Give the model's own command, which Codex prints as an argument of `bash -lc`."""
    try:
        words = shlex.split(command) if _SHELL.match(command) else []
    except ValueError:
        return command
    return words[2] if len(words) == 3 else command


def _find_root(items: list[_Item]) -> str | None:
    """Work out the repository's root from a changed file that a command named by a relative path.

    The output does not say where Codex ran.
    """
    changed = [change.path for item in items for change in item.changes]
    if any(path.startswith(f"{ROOT}/") for path in changed):
        return None
    words = {word for item in items for word in re.findall(r"[\w./-]+", item.command)}
    for path in changed:
        parts = path.split("/", _MAX_PATH_DEPTH)
        for depth in range(2, len(parts)):
            if path.startswith("/") and "/".join(parts[depth:]) in words:
                return "/".join(parts[:depth])
    return None
