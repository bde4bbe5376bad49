"""What a trajectory's events say, taken together."""

from collections import deque
from collections.abc import Sequence

from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Message,
    Origin,
    Reply,
    Restored,
    Start,
    Stop,
    ToolCall,
    ToolResult,
    Usage,
)


def replies(events: Sequence[Event]) -> list[Reply]:
    return [event for event in events if isinstance(event, Reply)]


def start_of(events: Sequence[Event]) -> Start | None:
    return events[0] if events and isinstance(events[0], Start) else None


def origin_of(events: Sequence[Event]) -> Origin | None:
    return start.origin if (start := start_of(events)) else None


def stop_of(events: Sequence[Event]) -> Stop | None:
    return events[-1] if events and isinstance(events[-1], Stop) else None


def fork_of(events: Sequence[Event]) -> Fork | None:
    return next((event for event in reversed(events) if isinstance(event, Fork)), None)


def calls_with_results(events: Sequence[Event]) -> list[tuple[ToolCall, ToolResult]]:
    """Paired by position, since some servers give every call the same id."""
    pairs, waiting = [], deque[ToolCall]()
    for event in events:
        if isinstance(event, Reply):
            waiting = deque(event.calls)
        elif isinstance(event, ToolResult) and (event.call or waiting):
            pairs.append((event.call or waiting.popleft(), event))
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
    """The least that it can have cost."""
    stated = (origin := origin_of(events)) and origin.cost_usd
    return total_cost(events) or max(stated or 0, _priced(events))


def total_cost(events: Sequence[Event]) -> float | None:
    """None unless the price of every step is known, or is in another tool's total."""
    stated = (origin := origin_of(events)) and origin.cost_usd
    if (paid := bought(events)) and all(reply.cost_usd is not None for reply in paid):
        return stated or _priced(events)
    # mini-swe-agent may total only the replies that it accepted. A hundredth may be rounding.
    return stated if stated and stated > 1.01 * _priced(events) else None


def _priced(events: Sequence[Event]) -> float:
    return sum(reply.cost_usd or 0 for reply in bought(events))


def total_usage(events: Sequence[Event]) -> Usage | None:
    if (origin := origin_of(events)) and origin.usage:
        return origin.usage
    usages = [reply.usage for reply in bought(events) if reply.usage]
    totals = {kind: sum(getattr(u, kind) for u in usages) for kind in Usage.model_fields}
    return Usage(**totals) if usages else None


def text_of(message: Message) -> str:
    if isinstance(content := message.get("content") or "", list):
        return "\n".join(str(p.get("text", "") if isinstance(p, dict) else p) for p in content)
    return str(content)
