"""Logs with one event on each line, as command-line agents write them: whose is which."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.trajectory.formats import claude_code, codex_output, codex_rollout, opencode
from swe_eval.trajectory.formats.log_files import opening_events
from swe_eval.trajectory.formats.transcript import Recorded

AGENTS = "Claude Code, Codex or opencode"
# What Harbor calls the output of these agents, in a trial's `agent` folder.
_HARBOR_OUTPUTS = ("claude-code.txt", "codex.txt", "opencode.txt")
_HARBOR_TRAJECTORY = "trajectory.json"


class LogFormat(NamedTuple):
    """How to tell a kind of log by one of its first events, and how to read it."""

    recognizes: Callable[[dict[str, Any]], bool]
    read: Callable[[Path], Recorded]


_FORMATS = [
    LogFormat(claude_code.is_output, claude_code.read_output),
    LogFormat(claude_code.is_session_log, claude_code.read_session_log),
    LogFormat(codex_output.is_output, codex_output.read_output),
    LogFormat(codex_rollout.is_rollout, codex_rollout.read_rollout),
    LogFormat(opencode.is_output, opencode.read_output),
]


def read_agent_log(path: Path) -> Recorded | None:
    """Read the attempt in an agent's log, or give None if the file is no such log."""
    for event in opening_events(path):
        for log_format in _FORMATS:
            if log_format.recognizes(event):
                return log_format.read(path)
    return None


def has_log_name(path: Path) -> bool:
    """Tell whether a file is worth reading although its name does not end as JSON's do."""
    return path.name in _HARBOR_OUTPUTS


def is_covered_by_another(path: Path) -> bool:
    """Tell whether a file in a folder holds an attempt, or a part of one, that another gives."""
    if has_log_name(path):
        return path.with_name(_HARBOR_TRAJECTORY).is_file()
    if claude_code.is_read_with_its_session(path) or codex_rollout.is_read_with_its_parent(path):
        return True
    # Harbor also keeps the agent's own session logs, under agent/sessions.
    return any(
        (folder.parent / name).is_file()
        for folder in path.parents
        if folder.name == "sessions" and folder.parent.name == "agent"
        for name in (_HARBOR_TRAJECTORY, *_HARBOR_OUTPUTS)
    )
