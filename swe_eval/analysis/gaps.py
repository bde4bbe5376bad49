"""What a trajectory does not let us see: calls that are not understood, and unrecorded agents."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from swe_eval.analysis.actions import Action
from swe_eval.trajectory.events import Event, Notice, Reply
from swe_eval.trajectory.queries import origin_of, replies, start_of

CALLS_IN_TEXT = "(call in text)"
MAX_NAME_LENGTH = 80
# The readers of these formats know a reply that had no call from one whose call they cannot read.
_TOOLS_WITH_A_READER = ("swe-eval", "mini-swe-agent", "SWE-agent", "OpenHands")
_AGENT_PROGRAMS = (
    *("claude", "codex", "opencode", "gemini", "aider", "vibe", "goose", "cursor-agent"),
    *("openhands", "sweagent", "mini", "mini-swe-agent"),
)


def count_unknown_calls(events: Sequence[Event], actions: Sequence[Action]) -> dict[str, int]:
    """Count the calls that are not understood by their tool's name, the commonest first."""
    counts = Counter(a.unknown_tool[:MAX_NAME_LENGTH] for a in actions if a.unknown_tool)
    if answered := _replies_with_unread_calls(events):
        counts[CALLS_IN_TEXT] = answered
    return dict(counts.most_common())


def _replies_with_unread_calls(events: Sequence[Event]) -> int:
    """An agent that has no calls, and yet gets answers, writes them in a syntax of its own."""
    origin = origin_of(events)
    if not origin or origin.tool in _TOOLS_WITH_A_READER:
        return 0
    if any(call.name != "submit" for reply in replies(events) for call in reply.calls):
        return 0
    return sum(isinstance(a, Reply) and isinstance(b, Notice) for a, b in pairwise(events))


def runs_own_agent(events: Sequence[Event], actions: Sequence[Action]) -> bool:
    """Whether a Python class worked without the model that it was handed, or started an agent."""
    start = start_of(events)
    if not start or start.action_format != "agent":
        return False
    if actions and not replies(events):
        return True
    return any(c.program in _AGENT_PROGRAMS for action in actions for c in action.commands)
