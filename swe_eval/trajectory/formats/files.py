"""Finding other tools' trajectories in files and folders, and telling their formats by content."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swe_eval.errors import InputError
from swe_eval.files import parse_json, read_json, read_lines
from swe_eval.trajectory.formats.atif import read_atif
from swe_eval.trajectory.formats.chat import read_chat
from swe_eval.trajectory.formats.mini_swe_agent import read_mini_swe_agent
from swe_eval.trajectory.formats.openhands import read_openhands
from swe_eval.trajectory.formats.swe_agent import read_swe_agent
from swe_eval.trajectory.formats.transcript import Recorded

KNOWN = "mini-swe-agent, SWE-agent or OpenHands, in ATIF, or a list of chat messages"
_SUFFIX = re.compile(r"(\.(traj|trajectory|atif))?\.(json|jsonl|traj)$", re.IGNORECASE)
_MEANT_AS_ONE = re.compile(r"\.traj(\.json)?$|trajectory\.json$", re.IGNORECASE)
# Copies of what another file beside them holds, or parts of it.
_PARTS = {
    re.compile(r"trajectory\..+\.json"): "trajectory.json",
    re.compile(r"output[._].+\.jsonl"): "output.jsonl",
}
_REMEDY = "Use a whole copy, saved as UTF-8."


@dataclass(frozen=True)
class Found:
    path: Path
    place: str
    recorded: Recorded

    def names(self) -> list[str]:
        """What its task may be called, the most likely first."""
        declared, stem = self.recorded.start.task_id, _SUFFIX.sub("", self.path.name)
        return [declared, stem] if declared else [stem, *(p.name for p in self.path.parents[:3])]

    def task_among(self, ids: Collection[str]) -> str | None:
        return next((name for name in self.names() if name in ids), None)


def candidate_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for folder, inner, names in os.walk(path):
        # OpenHands logs each request there, with the whole conversation so far.
        inner[:] = sorted(n for n in inner if not n.startswith(".") and n != "llm_completions")
        inner.sort(key=lambda name: (len(name), name) if name.isdecimal() else (0, name))
        for name in sorted(names):
            is_part = any(p.fullmatch(name) and whole in names for p, whole in _PARTS.items())
            if _SUFFIX.search(name) and not name.startswith(".") and not is_part:
                yield Path(folder, name)


def read_file(path: Path) -> Iterator[Found | InputError]:
    """Nothing, if it holds something else, such as predictions."""
    try:
        if path.suffix.lower() != ".jsonl":
            yield from _recognise(read_json(path, _REMEDY), str(path), path)
            return
        for place, line in read_lines(path):
            try:
                yield from _recognise(parse_json(line, place, _REMEDY), place, path)
            except InputError as error:
                yield error
    except InputError as error:
        yield error


def _recognise(data: Any, place: str, path: Path) -> Iterator[Found]:
    match data:
        case {"messages": _, "info": _}:
            recorded = read_mini_swe_agent(data, place)
        case {"trajectory": _, "info": _}:
            recorded = read_swe_agent(data, place)
        case {"instance_id": _, "history": _}:
            recorded = read_openhands(data, place)
        case {"agent": _, "steps": _}:
            recorded = read_atif(data, place, path)
        case [{"role": _}, *_] | {"messages": [{"role": _}, *_]}:
            recorded = read_chat(data, place)
        case _:
            if _MEANT_AS_ONE.search(path.name):
                raise InputError(f"{place}: is no trajectory of {KNOWN}. {_REMEDY}")
            return
    yield Found(path, place, recorded)
