"""How long an agent worked on an attempt, from our events or from another tool's timestamps."""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from swe_eval.trajectory.events import MAIN, Compaction, Event, Fork, Reply, SubAgent, ToolResult
from swe_eval.trajectory.log import origin_of


def working_seconds(events: Sequence[Event]) -> float | None:
    """Give the time that an attempt's replies and commands took, or None if none is on record.

    Each conversation has a clock of its own, so sub-agents that work side by side, or while their
    parent waits, count once. What a fork copied is left out, as it is from the cost.
    """
    if origin := origin_of(events):
        return origin.seconds
    clocks = {MAIN: 0.0}
    last_reply_at = 0.0
    for event in events:
        if isinstance(event, Fork):
            clocks, last_reply_at = {MAIN: 0.0}, 0.0
        elif isinstance(event, SubAgent):
            clocks[event.conversation] = clocks.get(event.parent, 0)
        elif isinstance(event, ToolResult):
            clocks[event.conversation] = clocks.get(event.conversation, 0) + event.seconds
        elif isinstance(event, Reply | Compaction):
            reply = event if isinstance(event, Reply) else event.reply
            ended_at = clocks.get(event.conversation, 0) + (reply.seconds if reply else 0)
            # Replies are recorded as they end, which shows the wait of one that was idle.
            clocks[event.conversation] = last_reply_at = max(ended_at, last_reply_at)
    return max(clocks.values()) or None


def seconds_spanned(timestamps: Iterable[object]) -> float | None:
    """Give the time from the first to the last of some ISO 8601 or Unix timestamps.

    Anything else is ignored, since a log is of use without its times.
    """
    times = [time for each in timestamps if (time := _read_timestamp(each))]
    return (max(times) - min(times) or None) if times else None


def _read_timestamp(timestamp: object) -> float | None:
    try:
        if isinstance(timestamp, str):
            moment = datetime.fromisoformat(timestamp)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if isinstance(timestamp, int | float) and math.isfinite(timestamp) and timestamp > 0:
            return float(timestamp)
    except (ValueError, OverflowError):
        pass
    return None
