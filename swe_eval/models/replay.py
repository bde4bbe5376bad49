"""A model that answers with recorded or scripted replies, while the tools run for real."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import orjson
from pydantic import PositiveInt

from swe_eval.errors import InputError
from swe_eval.models.base import NO_CHOICES, ModelRequest, Stopped
from swe_eval.trajectory.as_shell import as_turns, replace_root
from swe_eval.trajectory.events import Event, Reply, StopReason, ToolCall
from swe_eval.trajectory.formats.detect import KNOWN, NOT_TEXT, candidate_files, read_file
from swe_eval.trajectory.formats.found import Found
from swe_eval.trajectory.log import has_foreign_tools, parse_trajectory, replies, start_of
from swe_eval.util.files import (
    MAX_JSON_BYTES,
    Settings,
    load_json,
    read_lines,
    read_text,
    read_utf8,
    validate_fields,
)
from swe_eval.util.option_names import option
from swe_eval.util.yaml_text import parse_yaml

log = logging.getLogger(__name__)

_SCRIPTS = (".yaml", ".yml")


class ReplayModel:
    """Answers each step of an attempt with the reply that a recording has for it."""

    def __init__(
        self, path: Path, attempts: Sequence[tuple[str, int]], originals: Mapping[str, str]
    ) -> None:
        """Read the recordings, and raise InputError if one of `attempts` has none."""
        self._recordings = Recordings(path, {task_id for task_id, _ in attempts}, originals)
        for task_id, attempt in attempts:
            self._recordings.find(task_id, attempt)

    def content_hash(self, task_id: str) -> str:
        """Hash the first attempt's recording, which is the one that every run has."""
        recording = self._recordings.find(task_id, 1)
        said = "".join(reply.model_dump_json(exclude_defaults=True) for reply in recording.replies)
        return hashlib.sha256(f"{recording.context_window}{said}".encode()).hexdigest()

    def window(self, task_id: str, attempt: int) -> int | None:
        """Give the context window that the recording's script sets, if any."""
        return self._recordings.find(task_id, attempt).context_window

    def reply(self, request: ModelRequest) -> Reply:
        start = request.start
        recording = self._recordings.find(start.task_id, start.attempt)
        if request.step is None:
            return Reply(text="(A recording cannot write a summary.)")
        window = recording.context_window
        if window and request.tokens > window:
            detail = f"About {request.tokens:,} tokens, in a scripted window of {window:,}."
            raise Stopped(StopReason.CONTEXT_OVERFLOW, detail)
        steps = len(recording.replies)
        if request.step > steps:
            raise Stopped(StopReason.REPLAY_EXHAUSTED, f"The recording has {steps} steps.")
        reply = recording.replies[request.step - 1]
        calls = [
            call.model_copy(
                update={"arguments": replace_root(call.arguments, recording.root, start.root)}
            )
            for call in reply.calls
        ]
        return reply.model_copy(update={"calls": calls})


class Recording(NamedTuple):
    """The replies of one attempt, in order."""

    replies: list[Reply]
    context_window: int | None = None
    root: str | None = None  # of the repository, in its commands


class _RawCall(Settings):
    name: str
    arguments: str = "{}"


class _ScriptedStep(Settings):
    say: str = ""
    bash: str | None = None
    call: _RawCall | None = None
    submit: bool = False


class _Script(Settings):
    context_window: PositiveInt | None = None
    steps: list[_ScriptedStep]


class Recordings:
    """The recordings in a file or a folder, by task id and attempt.

    One that names no attempt serves every attempt.
    """

    def __init__(self, path: Path, task_ids: Collection[str], originals: Mapping[str, str]) -> None:
        """Read what `path` holds. A twin with no recording gets its original's, by `originals`."""
        if not path.exists():
            raise InputError(f"replay:{path}: no such file or folder. Correct the path.")
        self._path = path
        self._task_ids = {*task_ids, *originals.values()}
        self._originals = originals
        # By task and attempt, and then by where each was found.
        self._found: dict[tuple[str, int | None], dict[str, Recording]] = defaultdict(dict)
        self._problems: list[InputError] = []
        self._lost_tools: set[str] = set()
        if path.is_file():
            self._read_only_file()
        else:
            self._read_folder()
        if self._lost_tools:
            log.warning(
                "replay:%s: calls to %s have no equivalent here and are left out, so the patches "
                "may differ from the original's.",
                path,
                ", ".join(sorted(self._lost_tools)),
            )

    def find(self, task_id: str, attempt: int) -> Recording:
        """Give the one recording of an attempt, or raise InputError."""
        found = self._found.get((task_id, attempt)) or self._found.get((task_id, None))
        if not found and task_id in self._originals:
            return self.find(self._originals[task_id], attempt)
        if not found:
            for problem in self._problems:
                if task_id in str(problem) or self._path.is_file():
                    raise problem
            raise InputError(
                f"replay:{self._path}: has no recording of {task_id}, attempt {attempt}. "
                f"Choose recorded tasks with {option('ids')}, or lower {option('attempts')}."
            )
        first, *others = found
        if others:
            raise InputError(
                f"replay:{self._path}: {task_id} is recorded in both {first} and {others[0]}. "
                "Name a folder that holds only one."
            )
        return found[first]

    def _read_only_file(self) -> None:
        """Read a single file. If it has one recording, that serves every task."""
        path = self._path
        if path.suffix.lower() in _SCRIPTS:
            recording = _read_script(path)
        elif _is_ours(path):
            recording = self._to_recording(_read_ours(path))
        else:
            last = self._read_other(path)
            if not last:
                raise InputError(
                    f"{path}: not a recording. Name a swe-eval trajectory.jsonl, a scripted "
                    f"agent's .yaml, or a trajectory of {KNOWN}."
                )
            if len(last) > 1 or isinstance(last[0], InputError):
                return
            recording = self._to_recording(last[0].recorded.events)
        self._found = {(task_id, None): {str(path): recording} for task_id in self._task_ids}

    def _read_folder(self) -> None:
        for file in sorted(file for end in _SCRIPTS for file in self._path.rglob(f"*{end}")):
            if file.stem in self._task_ids:
                self._found[file.stem, None][str(file)] = _read_script(file)
        for file in candidate_files(self._path):
            if file.stem in self._task_ids and _is_ours(file):
                self._found[file.stem, None][str(file)] = self._to_recording(_read_ours(file))
            elif file.name != "trajectory.jsonl":
                self._read_other(file)
            elif file.parent.name.isdecimal() and file.parent.parent.name in self._task_ids:
                key = file.parent.parent.name, int(file.parent.name)
                self._found[key][str(file)] = self._to_recording(_read_ours(file))

    def _read_other(self, path: Path) -> list[Found | InputError]:
        """Read another tool's file, and give the last two things in it."""
        last: list[Found | InputError] = []
        for found in read_file(path):
            if (
                isinstance(found, Found)
                and found.path != path
                and not replies(found.recorded.events)
            ):
                continue  # OpenHands' note of an error, from a file beside this one
            last = [*last[-1:], found]
            if isinstance(found, InputError):
                self._problems.append(found)
            elif task_id := found.task_among(self._task_ids):
                numbered = path.parent.name.isdecimal() and path.parent.parent.name == task_id
                key = task_id, int(path.parent.name) if numbered else None
                self._found[key][found.place] = self._to_recording(found.recorded.events)
        return last

    def _to_recording(self, events: Sequence[Event]) -> Recording:
        """Take the replies from a trajectory, with another tool's calls as shell commands."""
        start = start_of(events)
        if not (start and has_foreign_tools(events)):
            # Usage and cost stay behind: they were the original's, and a replay spends nothing.
            kept = {"text", "reasoning", "calls", "calls_are_in_text", "finish_reason"}
            said = [reply for reply in replies(events) if reply.finish_reason != NO_CHOICES]
            return Recording([Reply(**reply.model_dump(include=kept)) for reply in said])
        turns, lost = as_turns(events)
        self._lost_tools |= lost
        return Recording(
            [_build_reply(n, *turn) for n, turn in enumerate(turns, 1)], root=start.root
        )


def _is_ours(path: Path) -> bool:
    """Tell whether a file begins with the start event of a swe-eval trajectory."""
    if path.suffix.lower() in NOT_TEXT:
        return False
    _, first = next(read_lines(path), ("", b""))
    try:
        event = load_json(first.partition(b"\r")[0])
    except ValueError:
        return False
    return isinstance(event, dict) and event.get("type") == "start"


def _read_ours(path: Path) -> list[Event]:
    return parse_trajectory(read_utf8(path, MAX_JSON_BYTES), path)


def _read_script(path: Path) -> Recording:
    """Read a scripted agent's YAML file."""
    script = validate_fields(_Script, parse_yaml(read_text(path), path, scalars_as_text=True), path)
    steps = [
        _build_reply(number, step.say, [step.bash] if step.bash else [], step.submit, step.call)
        for number, step in enumerate(script.steps, 1)
    ]
    return Recording(steps, script.context_window)


def _build_reply(
    step: int, text: str, commands: list[str], submits: bool, raw: _RawCall | None = None
) -> Reply:
    calls = [("bash", orjson.dumps({"command": command}).decode()) for command in commands]
    if raw:
        calls.append((raw.name, raw.arguments))
    if submits:
        calls.append(("submit", "{}"))
    return Reply(
        text=text,
        calls=[
            ToolCall(id=f"call_{step}_{number}", name=name, arguments=arguments)
            for number, (name, arguments) in enumerate(calls, 1)
        ],
    )
