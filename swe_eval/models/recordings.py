"""Finding and reading what `replay:` answers with: recorded replies, or a scripted agent's."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import orjson
from pydantic import PositiveInt

from swe_eval.errors import InputError
from swe_eval.files import Settings, parse_yaml, read_json, read_text, validated
from swe_eval.trajectory.events import Reply, ToolCall, replies
from swe_eval.trajectory.log import read_trajectory
from swe_eval.trajectory.mini_swe_agent import MiniTrajectory

_SUFFIXES = (".traj.json", ".jsonl", ".yaml", ".yml")


class Recording(NamedTuple):
    replies: list[Reply]
    context_window: int | None = None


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


class RecordingIndex:
    """Matches by task id and attempt. A file that names no attempt serves every attempt."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"replay:{path}: no such file or folder. Correct the path.")
        self._path = path
        self._files: dict[tuple[str, int | None], list[Path]] = defaultdict(list)
        for file in sorted(path.rglob("*")):
            if file.name == "trajectory.jsonl" and file.parent.name.isdecimal():
                self._files[file.parent.parent.name, int(file.parent.name)].append(file)
            elif suffix := next((s for s in _SUFFIXES if file.name.endswith(s)), None):
                self._files[file.name.removesuffix(suffix), None].append(file)

    def find(self, task_id: str, attempt: int) -> Path:
        if self._path.is_file():
            return self._path
        found = self._files.get((task_id, attempt)) or self._files.get((task_id, None))
        if not found:
            raise InputError(
                f"replay:{self._path}: has no recording of {task_id}, attempt {attempt}. "
                "Choose recorded tasks with -i, or lower -k."
            )
        if len(found) > 1:
            raise InputError(
                f"replay:{self._path}: {task_id} is recorded in both {found[0]} and {found[1]}. "
                "Name a folder that holds only one."
            )
        return found[0]


def read_recording(path: Path) -> Recording:
    if path.suffix == ".jsonl":
        # Usage and cost stay behind: they were the original's, and a replay spends nothing.
        kept = {"text", "reasoning", "calls", "finish_reason"}
        recorded = replies(read_trajectory(path))
        return Recording([Reply(**reply.model_dump(include=kept)) for reply in recorded])
    if path.suffix in (".yaml", ".yml"):
        script = validated(_Script, parse_yaml(read_text(path), path, scalars_as_text=True), path)
        steps = [
            _reply(number, step.say, [step.bash] if step.bash else [], step.submit, step.call)
            for number, step in enumerate(script.steps, 1)
        ]
        return Recording(steps, script.context_window)
    turns = enumerate(_read_mini(path).executed_turns(), 1)
    return Recording([_reply(n, turn.text, turn.commands, turn.submits) for n, turn in turns])


def _read_mini(path: Path) -> MiniTrajectory:
    data = read_json(path, "Use a complete copy.")
    if not isinstance(data, dict) or "messages" not in data:
        raise InputError(
            f"{path}: not a recording. Name a swe-eval trajectory.jsonl, a mini-swe-agent "
            ".traj.json or a scripted agent's .yaml."
        )
    return validated(MiniTrajectory, data, path)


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
