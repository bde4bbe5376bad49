"""Finding other tools' trajectories in files and folders, and telling their formats by content."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.errors import InputError
from swe_eval.trajectory.formats import agent_logs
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
# The files of OpenHands.
_OUTPUT = "output.jsonl"
_ERRORS = "output_errors.jsonl"
# Files that are read with another one beside them, or are copies of it.
_PARTS = {
    re.compile(r"trajectory\..+\.json"): "trajectory.json",
    re.compile(r"output(\..+|_errors)\.jsonl(\.gz)?"): _OUTPUT,
}
MAX_BAD_LINES = 1000
NAMING_FOLDERS = 3  # above a file, of which one may be named after its task
_REMEDY = "Use a whole copy, saved as UTF-8."


@dataclass(frozen=True)
class Found:
    """A trajectory, and where it was read. `place` is the file, with its line if it has many."""

    path: Path
    place: str
    recorded: Recorded

    def names(self) -> list[str]:
        """List what its task may be called, the most likely first."""
        stem = _SUFFIX.sub("", self.path.name)
        if declared := self.recorded.start.task_id:
            return [declared, stem]
        return [stem, *(folder.name for folder in self.path.parents[:NAMING_FOLDERS])]

    def task_among(self, ids: Collection[str]) -> str | None:
        return next((name for name in self.names() if name in ids), None)


def candidate_files(path: Path) -> Iterator[Path]:
    """List the files under a path that may hold trajectories, in a fixed order."""
    if not path.is_dir():
        yield path
        return
    for folder, subfolders, names in os.walk(path):
        # OpenHands logs each request there, with the whole conversation so far.
        subfolders[:] = sorted(
            n for n in subfolders if not n.startswith(".") and n != "llm_completions"
        )
        # Numbered attempts go in the order of their numbers.
        subfolders.sort(key=lambda name: (len(name), name) if name.isdecimal() else (0, name))
        for name in sorted(names):
            is_part = any(p.fullmatch(name) and whole in names for p, whole in _PARTS.items())
            is_unpacked = name.endswith(".gz") and name.removesuffix(".gz") in names
            file = Path(folder, name)
            if name.startswith(".") or is_part or is_unpacked:
                continue
            may_hold_one = _SUFFIX.search(name) or agent_logs.has_log_name(file)
            if may_hold_one and not agent_logs.is_covered_by_another(file):
                yield file


def read_file(path: Path) -> Iterator[Found | InputError]:
    """Read the trajectories in a file, with an error for each part that cannot be read.

    Gives nothing if the file holds something else, such as predictions.
    """
    try:
        if recorded := agent_logs.read_agent_log(path):
            yield Found(path, str(path), recorded)
            return
    except InputError as error:
        yield error
        return
    read = _read_openhands_records if path.name in (_OUTPUT, _ERRORS) else _read_records
    for record in read(path):
        if isinstance(record, InputError):
            yield record
            continue
        try:
            yield from _recognise(record.data, record.place, record.path)
        except InputError as error:
            yield error


class _JsonRecord(NamedTuple):
    """A top-level JSON value."""

    path: Path
    place: str
    data: Any

    @property
    def instance_id(self) -> str | None:
        has_one = isinstance(self.data, dict) and "instance_id" in self.data
        return str(self.data["instance_id"]) if has_one else None


def _read_records(path: Path) -> Iterator[_JsonRecord | InputError]:
    bad_lines = 0
    try:
        for place, text in read_json_texts(path):
            try:
                yield from _split_list(_JsonRecord(path, place, parse_json(text, place, _REMEDY)))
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


def _split_list(record: _JsonRecord) -> Iterator[_JsonRecord]:
    """Give each item of a list of OpenHands' records, as `jq -s` saves them; else the whole."""
    match record.data:
        case [{"instance_id": _, "history": _}, *_]:
            for number, item in enumerate(record.data, 1):
                yield _JsonRecord(record.path, f"{record.place}, record {number}", item)
        case _:
            yield record


def _read_openhands_records(path: Path) -> Iterator[_JsonRecord | InputError]:
    """Read the records of output.jsonl, then the last try at each instance that it leaves out.

    OpenHands keeps an instance that ended in an error out of output.jsonl, and its older releases
    also one with no patch. Each error is appended to output_errors.jsonl, even if a later try
    succeeds, and each try to its round's output.critic_attempt_N.jsonl.
    """
    output, errors = path.with_name(_OUTPUT), path.with_name(_ERRORS)
    seen: set[str | None] = {None}
    if path == output or output.exists():
        for record in _read_records(output):
            if isinstance(record, _JsonRecord):
                seen.add(record.instance_id)
            if path == output:
                yield record
    others = [errors] if path == errors or errors.exists() else []
    if path == output:
        rounds = path.parent.glob("output.critic_attempt_*.jsonl")
        others += sorted(rounds, key=lambda file: (len(file.name), file.name), reverse=True)
    for other in others:
        last_tries: dict[str | None, _JsonRecord] = {}
        for record in _read_records(other):
            if isinstance(record, InputError):
                yield record
            elif record.instance_id not in seen:
                last_tries[record.instance_id] = record
        yield from last_tries.values()
        seen.update(last_tries)


def _recognise(data: Any, place: str, path: Path) -> Iterator[Found]:
    """Read a JSON value with the reader that its keys call for, if there is one."""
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
