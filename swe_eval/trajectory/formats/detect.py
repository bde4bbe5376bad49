"""Finding other tools' trajectories in files and folders, and telling their formats by content."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.errors import InputError
from swe_eval.trajectory.formats.atif import read_atif
from swe_eval.trajectory.formats.chat import read_chat
from swe_eval.trajectory.formats.mini_swe_agent import read_mini_swe_agent
from swe_eval.trajectory.formats.openhands import read_openhands
from swe_eval.trajectory.formats.swe_agent import read_swe_agent
from swe_eval.trajectory.formats.transcript import Recorded
from swe_eval.util.files import parse_json, read_json_texts

KNOWN = "mini-swe-agent, SWE-agent or OpenHands, in ATIF, or a list of chat messages"
# With Inspect's logs and packed files, which are refused by name rather than passed over.
_SUFFIX = re.compile(r"(\.(traj|trajectory|atif))?\.(json|jsonl|traj|eval)(\.gz)?$", re.IGNORECASE)
_MEANT_AS_ONE = re.compile(r"\.traj(\.json)?$|trajectory\.json$", re.IGNORECASE)
_OUTPUT, _ERRORS = "output.jsonl", "output_errors.jsonl"  # OpenHands'
# Files that are read with another one beside them, or are copies of it.
_PARTS = {
    re.compile(r"trajectory\..+\.json"): "trajectory.json",
    re.compile(r"output(\..+|_errors)\.jsonl(\.gz)?"): _OUTPUT,
}
MAX_BAD_LINES = 1000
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
            is_unpacked = name.endswith(".gz") and name.removesuffix(".gz") in names
            if _SUFFIX.search(name) and not (name.startswith(".") or is_part or is_unpacked):
                yield Path(folder, name)


def read_file(path: Path) -> Iterator[Found | InputError]:
    """The trajectories in a file, and an error for each part of it that cannot be read.

    Gives nothing if the file holds something else, such as predictions.
    """
    for record in _openhands_records(path) if path.name in (_OUTPUT, _ERRORS) else _records(path):
        if isinstance(record, InputError):
            yield record
            continue
        try:
            yield from _recognise(record.data, record.place, record.path)
        except InputError as error:
            yield error


class _Record(NamedTuple):
    """A top-level JSON value."""

    path: Path
    place: str
    data: Any

    @property
    def instance_id(self) -> str | None:
        has_one = isinstance(self.data, dict) and "instance_id" in self.data
        return str(self.data["instance_id"]) if has_one else None


def _records(path: Path) -> Iterator[_Record | InputError]:
    bad_lines = 0
    try:
        for place, text in read_json_texts(path):
            try:
                yield from _unlisted(_Record(path, place, parse_json(text, place, _REMEDY)))
            except InputError as error:
                yield error
                bad_lines += 1
            if bad_lines >= MAX_BAD_LINES:
                raise InputError(
                    f"{path}: has {bad_lines:,} lines that are not JSON, so the rest was not read. "
                    f"{_REMEDY}"
                )
    except InputError as error:
        yield error


def _unlisted(record: _Record) -> Iterator[_Record]:
    """The items of a list of OpenHands' records, as `jq -s` saves them; any other record whole."""
    match record.data:
        case [{"instance_id": _, "history": _}, *_]:
            for number, item in enumerate(record.data, 1):
                yield _Record(record.path, f"{record.place}, record {number}", item)
        case _:
            yield record


def _openhands_records(path: Path) -> Iterator[_Record | InputError]:
    """The records of output.jsonl, then the last try at each instance that it leaves out.

    OpenHands keeps an instance that ended in an error out of output.jsonl, and its older releases
    also one with no patch. Each error is appended to output_errors.jsonl, even if a later try
    succeeds, and each try to its round's output.critic_attempt_N.jsonl.
    """
    output, errors = path.with_name(_OUTPUT), path.with_name(_ERRORS)
    seen: set[str | None] = {None}
    if path == output or output.exists():
        for record in _records(output):
            if isinstance(record, _Record):
                seen.add(record.instance_id)
            if path == output:
                yield record
    others = [errors] if path == errors or errors.exists() else []
    if path == output:
        rounds = path.parent.glob("output.critic_attempt_*.jsonl")
        others += sorted(rounds, key=lambda file: (len(file.name), file.name), reverse=True)
    for other in others:
        last_tries: dict[str | None, _Record] = {}
        for record in _records(other):
            if isinstance(record, InputError):
                yield record
            elif record.instance_id not in seen:
                last_tries[record.instance_id] = record
        yield from last_tries.values()
        seen.update(last_tries)


def _recognise(data: Any, place: str, path: Path) -> Iterator[Found]:
    match data:
        case {"messages": _, "info": _}:
            recorded = read_mini_swe_agent(data, place)
        case {"trajectory": _, "info": _}:
            recorded = read_swe_agent(data, place)
        case {"instance_id": _, "history": _}:
            recorded = read_openhands(data, place)
        case {"instance_id": _, "error": str(), "test_result": _}:  # saved without its nulls
            recorded = read_openhands(data | {"history": []}, place)
        case {"agent": _, "steps": _}:
            recorded = read_atif(data, place, path)
        case [{"role": _}, *_] | {"messages": [{"role": _}, *_]}:
            recorded = read_chat(data, place)
        case _:
            if _MEANT_AS_ONE.search(path.name):
                raise InputError(f"{place}: is no trajectory of {KNOWN}. {_REMEDY}")
            return
    yield Found(path, place, recorded)
