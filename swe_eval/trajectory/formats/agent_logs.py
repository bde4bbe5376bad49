"""Logs with one event on each line, as command-line agents write them: whose is which."""

import re
from collections.abc import Callable, Iterable, Iterator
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


class NamedPaths:
    """The files and folders that the user named."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = {path.resolve() for path in paths}
        self._folders_above = {path.parent for path in self._paths}

    def include(self, path: Path) -> bool:
        """Tell whether a path is named, or is in a named folder and not hidden there."""
        path = path.parent.resolve() / path.name
        for each in (path, *path.parents):
            if each in self._paths:
                return True
            if each.name.startswith("."):
                break
        return path.resolve() in self._paths

    def include_any_in(self, folder: Path) -> bool:
        return self.include(folder) or folder.resolve() in self._folders_above


def is_covered_by_another(path: Path, named: NamedPaths) -> bool:
    """Tell whether a file holds an attempt, or a part of one, that another named file gives."""
    return any(map(named.include, _files_that_cover(path, named)))


def _files_that_cover(path: Path, named: NamedPaths) -> Iterator[Path]:
    if has_log_name(path):
        yield from filter(Path.is_file, [path.with_name(_HARBOR_TRAJECTORY)])
        return
    yield from claude_code.sessions_that_include(path)
    yield from codex_rollout.parents_that_include(path)
    yield from _outputs_of_session(path, named)
    # Harbor also keeps the agent's own session logs, under agent/sessions.
    for folder in path.absolute().parents:
        if folder.name == "sessions" and folder.parent.name == "agent":
            outputs = (folder.parent / name for name in (_HARBOR_TRAJECTORY, *_HARBOR_OUTPUTS))
            yield from filter(Path.is_file, outputs)


def _outputs_of_session(path: Path, named: NamedPaths) -> Iterator[Path]:
    """Find the output of the run whose session's log this is, where that was saved with it."""
    if not _SESSION_LOG.fullmatch(path.name):
        return
    parents = path.absolute().parents
    folders = [parents[0]]
    for depth, name in _SESSION_FOLDERS.items():
        if len(parents) > depth + 2 and parents[depth].name == name:
            folders += [parents[depth + 1], parents[depth + 2]]
    for folder in filter(named.include_any_in, folders):
        outputs = index_files(folder, ("*.jsonl", "*.json"), _session_of_output)
        yield from outputs.get(id_in_name(path) or "", ())


def _session_of_output(path: Path) -> str | None:
    first = next(opening_events(path), None)
    if first and codex_output.is_output(first):
        return str(first.get("thread_id"))
    return str(first["session_id"]) if first and claude_code.is_output(first) else None
