"""Finding other tools' trajectories in files and folders, and telling their formats by content."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.errors import InputError
from swe_eval.trajectory.formats import agent_logs, openhands_saved
from swe_eval.trajectory.formats.agent_logs import NamedPaths
from swe_eval.trajectory.formats.atif import read_atif
from swe_eval.trajectory.formats.chat import read_chat
from swe_eval.trajectory.formats.found import SUFFIX, Found
from swe_eval.trajectory.formats.inspect_log import read_eval_archive, read_eval_json
from swe_eval.trajectory.formats.mini_swe_agent import read_mini_swe_agent
from swe_eval.trajectory.formats.openhands import read_openhands
from swe_eval.trajectory.formats.rows import CONVERSATION_KEYS, is_row, read_row
from swe_eval.trajectory.formats.swe_agent import read_swe_agent
from swe_eval.util.files import parse_json, read_json_texts
from swe_eval.util.tables import column_names, read_rows

KNOWN = (
    f"mini-swe-agent, SWE-agent, OpenHands, Inspect, {agent_logs.AGENTS}, in ATIF, or a list of "
    "chat messages"
)
_MEANT_AS_ONE = re.compile(r"\.traj(\.json)?$|trajectory\.json$", re.IGNORECASE)
# The files of OpenHands.
_OUTPUT = "output.jsonl"
_ERRORS = "output_errors.jsonl"
# Files that are read with another one beside them, or are copies of it.
_PARTS = {
    re.compile(r"trajectory\..+\.json"): "trajectory.json",
    re.compile(r"output(\..+|_errors)\.jsonl(\.gz)?"): _OUTPUT,
}
_TABLES = (".parquet", ".arrow")
NOT_TEXT = (".eval", *_TABLES)
MAX_BAD_LINES = 1000
_REMEDY = "Use a whole copy, saved as UTF-8."


def candidate_files(path: Path, named: NamedPaths | None = None) -> Iterator[Path]:
    """List the files under a path that may hold trajectories, in a fixed order.

    A folder with a file for each of OpenHands' events is listed as the first of them. A log that
    is read with another file is left out if that file is under `path`, or is otherwise `named`.
    """
    if not path.is_dir():
        yield path
        return
    named = named or NamedPaths([path])
    for folder, subfolders, names in os.walk(path):
        # OpenHands logs each request there, with the whole conversation so far.
        passed_over = {"llm_completions"}
        if "events" in subfolders and _holds_events(Path(folder, "events")):
            passed_over.update(openhands_saved.COMPANIONS)
        subfolders[:] = sorted(
            n for n in subfolders if not n.startswith(".") and n not in passed_over
        )
        # Numbered attempts go in the order of their numbers.
        subfolders.sort(key=lambda name: (len(name), name) if name.isdecimal() else (0, name))
        yield from _choose_files(Path(folder), set(names) - passed_over, named)


def files_in(folder: Path) -> Iterator[Path]:
    """List the files that may hold trajectories in one folder, and none below it."""
    names = next(os.walk(folder), ("", [], []))[2]
    return _choose_files(folder, set(names), NamedPaths([folder]))


def _holds_events(folder: Path) -> bool:
    return any(map(openhands_saved.is_event_file, islice(files_in(folder), 1)))


def _choose_files(folder: Path, names: set[str], named: NamedPaths) -> Iterator[Path]:
    if first_event := openhands_saved.first_event_file(folder, names):
        yield first_event
        return
    for name in sorted(names):
        is_part = any(p.fullmatch(name) and whole in names for p, whole in _PARTS.items())
        is_unpacked = name.endswith(".gz") and name.removesuffix(".gz") in names
        file = folder / name
        if name.startswith(".") or is_part or is_unpacked:
            continue
        may_hold_one = SUFFIX.search(name) or agent_logs.has_log_name(file)
        if may_hold_one and not agent_logs.is_covered_by_another(file, named):
            yield file


def read_file(path: Path) -> Iterator[Found | InputError]:
    """Read the trajectories in a file, with an error for each part that cannot be read.

    Gives nothing if the file holds something else, such as predictions.
    """
    try:
        if path.suffix.lower() == ".eval":
            yield from read_eval_archive(path)
        elif path.suffix.lower() in _TABLES:
            yield from _read_each(_read_table(path))
        elif openhands_saved.is_event_file(path):
            yield Found(path, str(path.parent), openhands_saved.read_event_folder(path.parent))
        elif recorded := agent_logs.read_agent_log(path):
            yield Found(path, str(path), recorded)
        elif path.name in (_OUTPUT, _ERRORS):
            yield from _read_each(_join_events(_read_openhands_records(path)))
        else:
            yield from _read_each(_join_events(_read_records(path)))
    except InputError as error:
        yield error


class _JsonRecord(NamedTuple):
    """A top-level JSON value."""

    path: Path
    place: str
    data: Any
    number: int | None = None  # among the lines or the items of its file, if that has such

    @property
    def instance_id(self) -> str | None:
        has_one = isinstance(self.data, dict) and "instance_id" in self.data
        return str(self.data["instance_id"]) if has_one else None


def _read_records(path: Path) -> Iterator[_JsonRecord | InputError]:
    bad_lines = 0
    try:
        for number, (place, text) in enumerate(read_json_texts(path), 1):
            try:
                data = parse_json(text, place, _REMEDY)
                line = None if place == str(path) else number
                yield from _split_list(_JsonRecord(path, place, data, line))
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
    """Give each item of a list of rows, or of OpenHands' records; else the whole."""
    first = record.data[0] if record.data and isinstance(record.data, list) else None
    if is_row(first) or (isinstance(first, dict) and {"instance_id", "history"} <= first.keys()):
        for number, item in enumerate(record.data, 1):
            yield _JsonRecord(record.path, f"{record.place}, record {number}", item, number)
    else:
        yield record


def _read_table(path: Path) -> Iterator[_JsonRecord]:
    """Read the rows of a Parquet or Arrow file, if they are conversations."""
    if set(column_names(path)) & {*CONVERSATION_KEYS, "history"}:
        for number, (place, row) in enumerate(read_rows(path), 1):
            yield _JsonRecord(path, place, row, number)


def _join_events(
    records: Iterator[_JsonRecord | InputError],
) -> Iterator[_JsonRecord | InputError]:
    """Make one record of a file that has one of OpenHands' events on each line."""
    first = next(records, None)
    if isinstance(first, _JsonRecord) and first.number and openhands_saved.is_event(first.data):
        events = [first.data]
        for record in records:
            if isinstance(record, InputError):
                raise record
            events.append(record.data)
        first = _JsonRecord(first.path, str(first.path), events)
    if first:
        yield first
        yield from records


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


def _read_each(records: Iterable[_JsonRecord | InputError]) -> Iterator[Found | InputError]:
    for record in records:
        try:
            yield from [record] if isinstance(record, InputError) else _recognise(record)
        except InputError as error:
            yield error


def _recognise(record: _JsonRecord) -> Iterator[Found | InputError]:
    """Read a JSON value with the reader that its keys call for, if there is one."""
    path, place, data, number = record
    match data:
        case {"messages": _, "info": _} if _is_of_a_tool(data):
            recorded = read_mini_swe_agent(data, place)
        case {"trajectory": _, "info": _} if not is_row(data):
            recorded = read_swe_agent(data, place)
        case {"instance_id": _, "history": _}:
            recorded = read_openhands(data, place)
        case {"instance_id": _, "error": str(), "test_result": _} if not is_row(data):
            recorded = read_openhands(data | {"history": []}, place)  # saved without its nulls
        case {"agent": _, "steps": _} if not is_row(data):
            recorded = read_atif(data, place, path)
        case {"eval": dict(), "samples": list()}:
            yield from read_eval_json(data, place, path)
            return
        case [{"role": _}, *_] if number is None:
            recorded = read_chat(data, place)
        case [{"role": _}, *_]:
            yield read_row({"messages": data}, place, path, number)
            return
        case _ if is_row(data):
            yield read_row(data, place, path, number)
            return
        case _ if events := openhands_saved.events_in(data):
            recorded = openhands_saved.read_events(events, place)
        case _:
            if _MEANT_AS_ONE.search(path.name):
                raise InputError(f"{place}: is no trajectory of {KNOWN}. {_REMEDY}")
            return
    yield Found(path, place, recorded)


def _is_of_a_tool(data: dict[str, Any]) -> bool:
    """Tell mini-swe-agent's file from a row that has an `info` of its own, and an outcome."""
    return "trajectory_format" in data or not data.keys() & {"resolved", "reward"}
