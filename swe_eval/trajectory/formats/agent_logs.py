"""Logs with one event on each line, as command-line agents write them: whose is which."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.errors import InputError
from swe_eval.trajectory.formats.transcript import Recorded
from swe_eval.util.files import MIB, load_json, read_lines

AGENTS = "Claude Code, Codex or opencode"
# What Harbor calls the output of these agents, in a trial's `agent` folder.
_HARBOR_OUTPUTS = ("claude-code.txt", "codex.txt", "opencode.txt")
_HARBOR_TRAJECTORY = "trajectory.json"
_OPENING_LINES = 50  # of which one has to tell the format: warnings may come first


class LogFormat(NamedTuple):
    """How to tell a kind of log by one of its first events, and how to read it."""

    recognizes: Callable[[dict[str, Any]], bool]
    read: Callable[[Path], Recorded]


_FORMATS: list[LogFormat] = []


def read_agent_log(path: Path) -> Recorded | None:
    """Read the attempt in an agent's log, or give None if the file is no such log."""
    log_format = _format_of(path)
    return log_format.read(path) if log_format else None


def has_log_name(path: Path) -> bool:
    """Tell whether a file is worth reading although its name does not end as JSON's do."""
    return path.name in _HARBOR_OUTPUTS


def is_covered_by_another(path: Path) -> bool:
    """Tell whether a file in a folder holds an attempt, or a part of one, that another gives."""
    if has_log_name(path):
        return path.with_name(_HARBOR_TRAJECTORY).is_file()
    # Harbor also keeps the agent's own session logs, under agent/sessions.
    return any(
        (folder.parent / name).is_file()
        for folder in path.parents
        if folder.name == "sessions" and folder.parent.name == "agent"
        for name in (_HARBOR_TRAJECTORY, *_HARBOR_OUTPUTS)
    )


def _format_of(path: Path) -> LogFormat | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    try:
        for _, (_, line) in zip(range(_OPENING_LINES), read_lines(path), strict=False):
            if not (line.startswith(b"{") and line.endswith(b"}") and len(line) < MIB):
                continue
            try:
                event = load_json(line)
            except ValueError:
                continue
            if found := next((each for each in _FORMATS if each.recognizes(event)), None):
                return found
            if "type" not in event:  # a row of some other file, whose other rows are alike
                return None
    except InputError:  # which the reader of all other files reports
        return None
    return None
