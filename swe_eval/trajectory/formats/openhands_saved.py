"""A conversation as OpenHands saves it: a list of events, or a folder with a file for each."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from swe_eval.errors import InputError
from swe_eval.trajectory.formats.openhands import SavedHistory, read_history
from swe_eval.trajectory.formats.transcript import ApiUsage, Recorded
from swe_eval.util.files import Record, read_json, validate_logged

_EVENT_FILE = re.compile(r"(?:event-)?(\d{1,9})(?:-[0-9a-fA-F-]+)?\.json")
_LISTS = ("events", "items", "trajectory", "history")  # under which its servers give events
_REMEDY = "Use a whole copy."
# What a conversation's folder has beside `events`. None is a trajectory of its own.
COMPANIONS = ("event_cache", "observations", "base_state.json", "metadata.json", "meta.json")


class _Metrics(Record):
    accumulated_cost: float = 0
    accumulated_token_usage: ApiUsage | None = None


class _State(Record):
    """base_state.json of the SDK, or metadata.json of the releases before it."""

    model: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("agent", "llm", "model"), "llm_model")
    )
    metrics: dict[str, _Metrics] = Field(
        {},
        validation_alias=AliasChoices(
            AliasPath("stats", "usage_to_metrics"), AliasPath("stats", "service_to_metrics")
        ),
    )
    status: str | None = Field(
        None, validation_alias=AliasChoices("execution_status", "agent_status")
    )


def is_event(data: Any) -> bool:
    match data:
        case {"kind": str(kind), "source": str()}:
            return kind.endswith("Event")
        case {"id": int(), "action": str(), "args": dict()} | {"id": int(), "observation": str()}:
            return "source" in data
    return False


def events_in(data: Any) -> list[Any] | None:
    """Give the events in a JSON value, if it is a list of them or has one."""
    lists = [data.get(key) for key in _LISTS] if isinstance(data, dict) else [data]
    return next((e for e in lists if isinstance(e, list) and e and is_event(e[0])), None)


def read_events(events: list[Any], place: str) -> Recorded:
    """Read a list of events."""
    return read_history(validate_logged(SavedHistory, {"history": events}, place), place)


def first_event_file(folder: Path, names: Iterable[str]) -> Path | None:
    """Give the file of a conversation's first event, if the files `names` in `folder` are such."""
    numbered = _by_number(names)
    with suppress(InputError):
        if numbered and is_event(read_json(first := folder / numbered[min(numbered)], _REMEDY)):
            return first
    return None


def is_event_file(path: Path) -> bool:
    return first_event_file(path.parent, [path.name]) is not None


def read_event_folder(folder: Path) -> Recorded:
    """Read a folder of events, with the state of its conversation that lies beside it."""
    numbered = _by_number(file.name for file in folder.iterdir())
    events = []
    is_cut_off = False
    for number in range(len(numbered)):
        if number not in numbered:
            raise InputError(f"{folder}: lacks the file of event {number}. {_REMEDY}")
        try:
            events.append(read_json(folder / numbered[number], _REMEDY))
        except InputError:
            if number < len(numbered) - 1:
                raise
            is_cut_off = True  # by a kill
    state = _read_state(folder.absolute().parent)
    usages = [each.accumulated_token_usage for each in state.metrics.values()]
    counts = ("input", "output", "cache_read", "cache_write")
    totals = {name: sum(getattr(usage, name) or 0 for usage in usages if usage) for name in counts}
    conversation = validate_logged(SavedHistory, {"history": events}, folder).model_copy(
        update={
            "model": state.model,
            "cost": sum(each.accumulated_cost for each in state.metrics.values()),
            "usage": ApiUsage().model_copy(update=totals),
            "error": "Its conversation was found to be stuck." if state.status == "stuck" else None,
        }
    )
    return read_history(conversation, str(folder), is_cut_off=is_cut_off)


def _by_number(names: Iterable[str]) -> dict[int, str]:
    return {int(found[1]): name for name in names if (found := _EVENT_FILE.fullmatch(name))}


def _read_state(folder: Path) -> _State:
    for path in (folder / "base_state.json", folder / "metadata.json"):
        if path.is_file():
            return validate_logged(_State, read_json(path, _REMEDY), path)
    return _State()
