"""The trajectory file, one event a line, and what its events say when taken together."""

import codecs
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import orjson
from pydantic import TypeAdapter

from swe_eval.errors import InputError
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    ImportedFrom,
    Message,
    Reply,
    Restored,
    Start,
    Stop,
    ToolCall,
    ToolResult,
    Usage,
)
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.decoding import JsonLimitError, check_size
from swe_eval.util.files import MAX_JSON_BYTES, read_bytes, require_known_format

_ROUNDING_MARGIN = 1.01  # by which two totals of the same costs may differ


class TrajectoryLog:
    """An attempt's events, kept in memory and in their file, from which it starts."""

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
        """Rewrite the whole file, atomically."""
        write_atomically(self.path, b"".join(map(as_line, events)))
        self.events[:] = events


def as_line(event: Event) -> bytes:
    return orjson.dumps(event.model_dump(), option=orjson.OPT_APPEND_NEWLINE)


def read_trajectory(path: Path) -> list[Event]:
    """Read the events of a stored attempt."""
    return parse_trajectory(read_bytes(path, MAX_JSON_BYTES), path)


def parse_trajectory(content: bytes, path: Path) -> list[Event]:
    """Parse the events in `content`, but not a last line that a killed writer left unfinished."""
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


def replies(events: Sequence[Event]) -> list[Reply]:
    return [event for event in events if isinstance(event, Reply)]


def start_of(events: Sequence[Event]) -> Start | None:
    return events[0] if events and isinstance(events[0], Start) else None


def origin_of(events: Sequence[Event]) -> ImportedFrom | None:
    """Give the tool that recorded the trajectory, if it was imported."""
    start = start_of(events)
    return start.origin if start else None


def has_foreign_tools(events: Sequence[Event]) -> bool:
    """Tell whether the calls went to another agent's tools: it was imported, or is a program."""
    if not (start := start_of(events)):
        return False
    is_from_elsewhere = start.origin is not None and start.origin.tool != "swe-eval"
    return is_from_elsewhere or start.action_format == "program"


def stop_of(events: Sequence[Event]) -> Stop | None:
    return events[-1] if events and isinstance(events[-1], Stop) else None


def fork_of(events: Sequence[Event]) -> Fork | None:
    """Give the latest fork, if there is one."""
    return next((event for event in reversed(events) if isinstance(event, Fork)), None)


def calls_with_results(events: Sequence[Event]) -> list[tuple[ToolCall, ToolResult]]:
    """Pair each result with its call, by position, since some servers repeat their ids."""
    pairs = []
    waiting: dict[str, deque[ToolCall]] = {}  # by conversation
    for event in events:
        if isinstance(event, Reply):
            waiting[event.conversation] = deque(event.calls)
        elif isinstance(event, ToolResult) and (event.call or waiting.get(event.conversation)):
            pairs.append((event.call or waiting[event.conversation].popleft(), event))
    return pairs


def bought(events: Sequence[Event]) -> list[Reply]:
    """List the replies that this run paid for: also those that are no step, but no copied one."""
    paid: list[Reply] = []
    for event in events:
        if isinstance(event, Fork):
            paid.clear()
        elif isinstance(event, Reply):
            paid.append(event)
        elif isinstance(event, Compaction | ExtraRequest) and event.reply:
            paid.append(event.reply)
    return paid


def timed_out_requests(events: Sequence[Event]) -> int:
    """Count the requests that got no reply in time, which a provider may bill unreported."""
    return sum(isinstance(event, ExtraRequest) and event.kind == "timed_out" for event in events)


def dropped_steps(events: Sequence[Event]) -> int:
    """Count the steps that were given up because a resume could not restore them."""
    return sum(event.dropped_steps or 0 for event in events if isinstance(event, Restored))


def known_cost(events: Sequence[Event]) -> float:
    """Give the least that an attempt can have cost."""
    return total_cost(events) or max(_stated_cost(events), _cost_of_replies(events))


def total_cost(events: Sequence[Event]) -> float | None:
    """Give an attempt's cost, if each step's price is known or is in another tool's total."""
    stated = _stated_cost(events)
    paid = bought(events)
    if paid and all(reply.cost_usd is not None for reply in paid):
        return stated or _cost_of_replies(events)
    # mini-swe-agent may total only the replies that it accepted.
    return stated if stated and stated > _ROUNDING_MARGIN * _cost_of_replies(events) else None


def _stated_cost(events: Sequence[Event]) -> float:
    """Give the total that another tool recorded, or else 0."""
    origin = origin_of(events)
    return (origin.cost_usd or 0) if origin else 0


def _cost_of_replies(events: Sequence[Event]) -> float:
    return sum(reply.cost_usd or 0 for reply in bought(events))


def total_usage(events: Sequence[Event]) -> Usage | None:
    """Add up an attempt's tokens, if any are on record."""
    origin = origin_of(events)
    if origin and origin.usage:
        return origin.usage
    usages = [reply.usage for reply in bought(events) if reply.usage]
    totals = {kind: sum(getattr(u, kind) for u in usages) for kind in Usage.model_fields}
    return Usage(**totals) if usages else None


def text_of(message: Message) -> str:
    """Give the text of a chat message, whose content may be a list of parts."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "\n".join(str(p.get("text", "") if isinstance(p, dict) else p) for p in content)
    return str(content)
