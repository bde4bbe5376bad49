"""Logs with one event on each line, as command-line agents write them: whose is which."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.trajectory.formats import claude_code, codex_output, codex_rollout, opencode
from swe_eval.trajectory.formats.log_files import id_in_name, index_files, opening_events
from swe_eval.trajectory.formats.transcript import Recorded

AGENTS = "Claude Code, Codex or opencode"
# What Harbor calls the output of these agents, in a trial's `agent` folder.
_HARBOR_OUTPUTS = ("claude-code.txt", "codex.txt", "opencode.txt")
# The folder of an agent's home that has its sessions' logs, by the number of folders below it.
_SESSION_FOLDERS = {3: "sessions", 1: "projects"}
_SESSION_LOG = re.compile(r"(rollout-.*)?[0-9a-f-]{36}\.jsonl")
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
    if _is_read_with_its_output(path):
        return True
    # Harbor also keeps the agent's own session logs, under agent/sessions.
    return any(
        (folder.parent / name).is_file()
        for folder in path.parents
        if folder.name == "sessions" and folder.parent.name == "agent"
        for name in (_HARBOR_TRAJECTORY, *_HARBOR_OUTPUTS)
    )


def _is_read_with_its_output(path: Path) -> bool:
    """Tell whether a file is a session's log, and that run's output was saved with it.

    A hidden home, such as ~/.codex, is read only when it is named, and then its logs are wanted.
    """
    if not _SESSION_LOG.fullmatch(path.name):
        return False
    parents = path.absolute().parents
    folders = [parents[0]]
    for depth, name in _SESSION_FOLDERS.items():
        if len(parents) > depth + 2 and parents[depth].name == name:
            home = parents[depth + 1]
            folders += [] if home.name.startswith(".") else [home, home.parent]
    outputs = (index_files(folder, ("*.jsonl", "*.json"), _session_of_output) for folder in folders)
    return any(id_in_name(path) in sessions for sessions in outputs)


def _session_of_output(path: Path) -> str | None:
    first = next(opening_events(path), None)
    if first and codex_output.is_output(first):
        return str(first.get("thread_id"))
    return str(first["session_id"]) if first and claude_code.is_output(first) else None
