"""The trajectory file: one event a line, on disk as soon as it has happened."""

import codecs
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import orjson
from pydantic import TypeAdapter

from swe_eval.errors import InputError
from swe_eval.files import MAX_JSON_BYTES, read_bytes, require_known_format, write_atomically
from swe_eval.json_limits import JsonLimitError, check_size
from swe_eval.trajectory.events import Event


class TrajectoryLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.events = read_trajectory(path) if path.exists() else []
        self.listener: Callable[[Event], None] | None = None

    def append(self, event: Event) -> None:
        with self.path.open("ab") as file:
            file.write(as_line(event))
        self.events.append(event)
        if self.listener:
            self.listener(event)

    def replace(self, events: Sequence[Event]) -> None:
        write_atomically(self.path, b"".join(map(as_line, events)))
        self.events[:] = events


def as_line(event: Event) -> bytes:
    return orjson.dumps(event.model_dump(), option=orjson.OPT_APPEND_NEWLINE)


def read_trajectory(path: Path) -> list[Event]:
    """The events of a stored attempt."""
    return parse_trajectory(read_bytes(path, MAX_JSON_BYTES), path)


def parse_trajectory(content: bytes, path: Path) -> list[Event]:
    """The events in `content`, without a last line that a killed writer left unfinished."""
    lines = content.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    events: list[Event] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            check_size(line)
            data = orjson.loads(line)
            if isinstance(data, dict) and data.get("type") == "start":
                require_known_format(data.get("format"), path)
            events.append(_adapter().validate_python(data))
        except JsonLimitError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        except ValueError as error:
            if not line.endswith((b"\n", b"\r")) and isinstance(error, orjson.JSONDecodeError):
                break
            raise InputError(
                f"{path}, line {number}: not a swe-eval event. Restore the file from a copy."
            ) from None
    return events


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
