"""What the readers of agents' logs share: reading lines, and finding a session's other files."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from swe_eval.errors import InputError
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.formats.transcript import StopWithDetail
from swe_eval.util.files import MIB, load_json, parse_json, read_lines

_OPENING_LINES = 50  # of which one has to tell what the log is: warnings may come first
_REMEDY = "Use a whole copy, saved as UTF-8."
_BEGINS_AN_EVENT = re.compile(rb'\{\s*"')
# JavaScript writes half of a pair when it shortens a text in the middle of an emoji.
_ESCAPE = re.compile(
    rb"\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE
)
_UUID_LENGTH = 36
_ERROR_HEAD_LENGTH = 500
_ERRORS = {
    r"context.?(window|length|overflow)|(prompt|input) is too long": StopReason.CONTEXT_OVERFLOW,
    r"\b40[123]\b|authenticat|ProviderAuth|API key|/login|credit balance|quota|usage limit": (
        StopReason.PROVIDER_REJECTED
    ),
}
_Item = TypeVar("_Item")


class Line(NamedTuple):
    """An event of a log, and where it stands."""

    place: str
    data: dict[str, Any]


class Log(NamedTuple):
    """The events in a file."""

    lines: list[Line]
    is_cut_off: bool  # in the middle of its last line


def read_log(path: Path) -> Log:
    """Read a log's events, without the warnings that its program printed between them."""
    lines = []
    damaged: InputError | None = None
    for place, text in read_lines(path):
        if not _BEGINS_AN_EVENT.match(text):
            continue
        if damaged:  # only the last event can have been cut off by a kill
            raise damaged
        try:
            lines.append(Line(place, _parse_event(text, place)))
        except InputError as error:
            damaged = error
    return Log(lines, is_cut_off=damaged is not None)


def _parse_event(text: bytes, place: str) -> Any:
    with suppress(ValueError):
        return load_json(text)
    mended = _ESCAPE.sub(lambda found: rb"\ufffd" if found["half"] else found[0], text)
    return parse_json(mended, place, _REMEDY)


def opening_events(path: Path) -> Iterator[dict[str, Any]]:
    """Give the first events of a file that may be a log, or nothing if it cannot be read."""
    if not path.is_file():  # a pipe can be read only once
        return
    with suppress(InputError):  # which whoever reads the whole file reports
        for place, text in islice(read_lines(path), _OPENING_LINES):
            if _BEGINS_AN_EVENT.match(text) and text.endswith(b"}") and len(text) < MIB:
                event = _parse_event(text, place)
                if not isinstance(event.get("type"), str):  # a row of some other kind of file
                    return
                yield event


def require_one_session(path: Path, ids: Iterable[object]) -> None:
    """Refuse a file to which the output of several runs was appended."""
    if (count := len({each for each in ids if isinstance(each, str)})) > 1:
        raise InputError(f"{path}: holds {count} sessions. Save each in a file of its own.")


def merge_by_time(logs: Iterable[Sequence[tuple[str, _Item]]]) -> Iterator[_Item]:
    """Interleave items by their ISO times, keeping each log's own order."""

    def never_going_back(log: Sequence[tuple[str, _Item]]) -> Iterator[tuple[str, _Item]]:
        latest = ""
        for time, item in log:
            latest = max(latest, time)
            yield latest, item

    merged = heapq.merge(*map(never_going_back, logs), key=lambda timed: timed[0])
    return (item for _, item in merged)


def id_in_name(path: Path) -> str:
    """Give the id with which the name of a session's log ends."""
    return path.name.partition(".jsonl")[0][-_UUID_LENGTH:]


def index_files(
    folder: Path, patterns: tuple[str, ...], key_of: Callable[[Path], str | None]
) -> dict[str, list[Path]]:
    """Group a folder's files by a key. That is done once, and not again for each log in it."""
    try:
        return _index_files(folder.absolute(), folder.stat().st_mtime_ns, patterns, key_of)
    except OSError:
        return {}


@lru_cache(maxsize=4096)
def _index_files(
    folder: Path, _changed: int, patterns: tuple[str, ...], key_of: Callable[[Path], str | None]
) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for file in files_matching(folder, *patterns):
        if key := key_of(file):
            index[key].append(file)
    return dict(index)


def files_matching(folder: Path, *patterns: str) -> list[Path]:
    """List the files that match a pattern, also packed ones that have no unpacked copy."""
    plain = {file for pattern in patterns for file in folder.glob(pattern)}
    packed = {file for pattern in patterns for file in folder.glob(f"{pattern}.gz")}
    return sorted(plain | {file for file in packed if file.with_suffix("") not in plain})


def ending_of_error(text: str) -> StopWithDetail:
    """Work out the stop reason from what an agent says of a request to its model that failed."""
    head = text[:_ERROR_HEAD_LENGTH]
    reasons = (why for pattern, why in _ERRORS.items() if re.search(pattern, head, re.IGNORECASE))
    return next(reasons, StopReason.MODEL_ERROR), text
