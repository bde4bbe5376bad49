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
from swe_eval.trajectory.as_shell import as_turns, moved
from swe_eval.trajectory.events import Event, Reply, StopReason, ToolCall
from swe_eval.trajectory.formats.detect import KNOWN, Found, candidate_files, read_file
from swe_eval.trajectory.log import parse_trajectory, replies, start_of
from swe_eval.util.files import (
    MAX_JSON_BYTES,
    Settings,
    load_json,
    read_lines,
    read_text,
    read_utf8,
    validate_fields,
)
from swe_eval.util.yaml_text import parse_yaml

log = logging.getLogger(__name__)

_SCRIPTS = (".yaml", ".yml")


class ReplayModel:
    def __init__(
        self, path: Path, attempts: Sequence[tuple[str, int]], originals: Mapping[str, str]
    ) -> None:
        """Raises InputError now if one of `attempts` has no readable recording."""
        self._recordings = Recordings(path, {task_id for task_id, _ in attempts}, originals)
        for task_id, attempt in attempts:
            self._recordings.find(task_id, attempt)

    def content_hash(self, task_id: str) -> str:
        """Of the first attempt's recording, which is the one that every run has."""
        recording = self._recordings.find(task_id, 1)
        said = "".join(reply.model_dump_json(exclude_defaults=True) for reply in recording.replies)
        return hashlib.sha256(f"{recording.context_window}{said}".encode()).hexdigest()

    def window(self, task_id: str, attempt: int) -> int | None:
        return self._recordings.find(task_id, attempt).context_window

    def reply(self, question: ModelRequest) -> Reply:
        start = question.start
        recording = self._recordings.find(start.task_id, start.attempt)
        if question.step is None:
            return Reply(text="(A recording cannot write a summary.)")
        if (window := recording.context_window) and question.tokens > window:
            detail = f"About {question.tokens:,} tokens, in a scripted window of {window:,}."
            raise Stopped(StopReason.CONTEXT_OVERFLOW, detail)
        if question.step > (steps := len(recording.replies)):
            raise Stopped(StopReason.REPLAY_EXHAUSTED, f"The recording has {steps} steps.")
        reply = recording.replies[question.step - 1]
        calls = [
            call.model_copy(update={"arguments": moved(call.arguments, recording.root, start.root)})
            for call in reply.calls
        ]
        return reply.model_copy(update={"calls": calls})


class Recording(NamedTuple):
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
    """Matched by task id and attempt. One that names no attempt serves every attempt."""

    def __init__(self, path: Path, task_ids: Collection[str], originals: Mapping[str, str]) -> None:
        """A twin that has no recording gets that of its original, by `originals`."""
        if not path.exists():
            raise InputError(f"replay:{path}: no such file or folder. Correct the path.")
        self._path, self._task_ids, self._originals = (
            path,
            {*task_ids, *originals.values()},
            originals,
        )
        self._found: dict[tuple[str, int | None], dict[str, Recording]] = defaultdict(dict)
        self._problems: list[InputError] = []
        self._lost: set[str] = set()
        if path.is_file():
            self._read_only_file()
        else:
            self._read_folder()
        if self._lost:
            log.warning(
                "replay:%s: calls to %s have no equivalent here and are left out, so the patches "
                "may differ from the original's.",
                path,
                ", ".join(sorted(self._lost)),
            )

    def find(self, task_id: str, attempt: int) -> Recording:
        found = self._found.get((task_id, attempt)) or self._found.get((task_id, None))
        if not found and task_id in self._originals:
            return self.find(self._originals[task_id], attempt)
        if not found:
            for problem in self._problems:
                if task_id in str(problem) or self._path.is_file():
                    raise problem
            raise InputError(
                f"replay:{self._path}: has no recording of {task_id}, attempt {attempt}. "
                "Choose recorded tasks with -i, or lower -k."
            )
        first, *others = found
        if others:
            raise InputError(
                f"replay:{self._path}: {task_id} is recorded in both {first} and {others[0]}. "
                "Name a folder that holds only one."
            )
        return found[first]

    def _read_only_file(self) -> None:
        """A file with one recording serves every task."""
        path = self._path
        if path.suffix.lower() in _SCRIPTS:
            recording = _read_script(path)
        elif _is_ours(path):
            recording = self._of_events(_read_ours(path))
        elif (last := self._read_other(path)) == []:
            raise InputError(
                f"{path}: not a recording. Name a swe-eval trajectory.jsonl, a scripted agent's "
                f".yaml, or a trajectory of {KNOWN}."
            )
        elif len(last) == 1 and isinstance(last[0], Found):
            recording = self._of_events(last[0].recorded.events)
        else:
            return
        self._found = {(task_id, None): {str(path): recording} for task_id in self._task_ids}

    def _read_folder(self) -> None:
        for file in sorted(file for end in _SCRIPTS for file in self._path.rglob(f"*{end}")):
            if file.stem in self._task_ids:
                self._found[file.stem, None][str(file)] = _read_script(file)
        for file in candidate_files(self._path):
            if file.stem in self._task_ids and _is_ours(file):
                self._found[file.stem, None][str(file)] = self._of_events(_read_ours(file))
            elif file.name != "trajectory.jsonl":
                self._read_other(file)
            elif file.parent.name.isdecimal() and file.parent.parent.name in self._task_ids:
                key = file.parent.parent.name, int(file.parent.name)
                self._found[key][str(file)] = self._of_events(_read_ours(file))

    def _read_other(self, path: Path) -> list[Found | InputError]:
        """Gives the last two things in it."""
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
                self._found[key][found.place] = self._of_events(found.recorded.events)
        return last

    def _of_events(self, events: Sequence[Event]) -> Recording:
        start = start_of(events)
        if not start or not start.origin or start.origin.tool == "swe-eval":
            # Usage and cost stay behind: they were the original's, and a replay spends nothing.
            kept = {"text", "reasoning", "calls", "calls_are_in_text", "finish_reason"}
            said = [reply for reply in replies(events) if reply.finish_reason != NO_CHOICES]
            return Recording([Reply(**reply.model_dump(include=kept)) for reply in said])
        turns, lost = as_turns(events)
        self._lost |= lost
        return Recording([_reply(n, *turn) for n, turn in enumerate(turns, 1)], root=start.root)


def _is_ours(path: Path) -> bool:
    """Whether a file begins with the start event of a swe-eval trajectory."""
    _, first = next(read_lines(path), ("", b""))
    try:
        event = load_json(first.partition(b"\r")[0])
    except ValueError:
        return False
    return isinstance(event, dict) and event.get("type") == "start"


def _read_ours(path: Path) -> list[Event]:
    return parse_trajectory(read_utf8(path, MAX_JSON_BYTES), path)


def _read_script(path: Path) -> Recording:
    script = validate_fields(_Script, parse_yaml(read_text(path), path, scalars_as_text=True), path)
    steps = [
        _reply(number, step.say, [step.bash] if step.bash else [], step.submit, step.call)
        for number, step in enumerate(script.steps, 1)
    ]
    return Recording(steps, script.context_window)


def _reply(
    step: int, text: str, commands: list[str], submits: bool, raw: _RawCall | None = None
) -> Reply:
    calls = [("bash", orjson.dumps({"command": command}).decode()) for command in commands]
    calls += [(raw.name, raw.arguments)] if raw else []
    calls += [("submit", "{}")] if submits else []
    return Reply(
        text=text,
        calls=[
            ToolCall(id=f"call_{step}_{number}", name=name, arguments=arguments)
            for number, (name, arguments) in enumerate(calls, 1)
        ],
    )
