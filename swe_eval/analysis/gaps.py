"""What a trajectory does not let us see: calls that are not understood, and unrecorded agents."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from swe_eval.analysis.actions import Action, words_of
from swe_eval.tasks.diffs import read_diff
from swe_eval.tasks.paths import is_source
from swe_eval.trajectory.events import Event, Notice, Reply, Request, StopReason
from swe_eval.trajectory.queries import origin_of, replies, start_of, stop_of

CALLS_IN_TEXT = "(call in text)"
MAX_NAME_LENGTH = 80
MIN_TELLING_LINE_LENGTH = 8
MAX_LINES_COMPARED = 500
# A class that ends so may just not have come to its first query.
_BROKE_OFF = (StopReason.AGENT_ERROR, StopReason.SANDBOX_ERROR, StopReason.RUN_STOPPED)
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


def runs_own_agent(events: Sequence[Event], actions: Sequence[Action], patch: bytes) -> bool:
    """Whether a Python class did its work with a model or an agent that we do not record."""
    start = start_of(events)
    if not start or start.action_format != "agent":
        return False
    if any(c.program in _AGENT_PROGRAMS for action in actions for c in action.commands):
        return True
    if any(isinstance(event, Request | Reply) for event in events):
        return _is_from_elsewhere(patch, replies(events))
    stop = stop_of(events)
    return stop is not None and stop.reason not in _BROKE_OFF


def _is_from_elsewhere(patch: bytes, recorded: Sequence[Reply]) -> bool:
    """Whether no reply names a source file that the patch changes, or has a line that it adds."""
    diffs = {path: diff for path, diff in read_diff(patch).items() if is_source(path)}
    said = "\n".join(map(words_of, recorded))
    if not diffs or any(posixpath.basename(path) in said for path in diffs):
        return False
    added = {line.strip() for diff in diffs.values() for line in diff.added}
    telling = sorted(line for line in added if len(line) >= MIN_TELLING_LINE_LENGTH)
    return bool(telling) and not any(line in said for line in telling[:MAX_LINES_COMPARED])
