"""Work that an attempt did and that its trajectory does not show us."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from swe_eval.analysis.actions import Action, words_of
from swe_eval.analysis.mentions import telling_lines
from swe_eval.patch.diff import changes_in, read_diff
from swe_eval.patch.paths import is_source
from swe_eval.trajectory.conversations import message_in
from swe_eval.trajectory.events import (
    Event,
    ExtraRequest,
    Notice,
    Reply,
    Request,
    StopReason,
)
from swe_eval.trajectory.log import has_foreign_tools, origin_of, replies, start_of, stop_of

# These stand for a tool's name among the calls that are not understood.
CALLS_IN_TEXT = "(call in text)"
OUTSIDE_REQUESTS = "(a model, from its shell)"
MAX_NAME_LENGTH = 80
# A class that ends so may just not have come to its first query.
_BROKE_OFF = (StopReason.AGENT_ERROR, StopReason.SANDBOX_ERROR, StopReason.RUN_STOPPED)
# The readers of these formats know a reply that had no call from one whose call they cannot read.
_TOOLS_WITH_A_READER = ("swe-eval", "mini-swe-agent", "SWE-agent", "OpenHands")
_AGENT_PROGRAMS = (
    "claude",
    "codex",
    "opencode",
    "gemini",
    "aider",
    "vibe",
    "goose",
    "cursor-agent",
    "openhands",
    "sweagent",
    "mini",
    "mini-swe-agent",
)


def count_unknown_calls(
    events: Sequence[Event], actions: Sequence[Action], patch: bytes
) -> dict[str, int]:
    """Count the calls that are not understood by their tool's name, the commonest first."""
    counts = Counter(a.unknown_tool[:MAX_NAME_LENGTH] for a in actions if a.unknown_tool)
    if answered := _count_replies_with_unread_calls(events, patch):
        counts[CALLS_IN_TEXT] = answered
    if outside := len(list(outside_requests(events))):
        counts[OUTSIDE_REQUESTS] = outside
    return dict(counts.most_common())


def outside_requests(events: Sequence[Event]) -> Iterator[tuple[int, ExtraRequest]]:
    """Find each request that a command sent to the model, with the step of that command.

    That is the latest step that did more than talk to another agent, in a conversation that has
    not ended. The gateway cannot tell which of two commands that run at once has sent it.
    """
    if not any(isinstance(event, ExtraRequest) for event in events):
        return
    running: dict[str, int] = {}  # the latest such step, by conversation
    for event in events:
        if isinstance(event, Reply) and any(message_in(call) is None for call in event.calls):
            running[event.conversation] = event.step
        elif isinstance(event, Reply):
            running.pop(event.conversation, None)
        elif isinstance(event, ExtraRequest) and event.kind == "outside":
            yield max(running.values(), default=event.step), event


def _count_replies_with_unread_calls(events: Sequence[Event], patch: bytes) -> int:
    """Count the replies that were acted on though we see no call in them.

    An agent that has no calls, and yet gets answers or edits files, writes them in a syntax of its
    own.
    """
    origin = origin_of(events)
    if not has_foreign_tools(events) or (origin and origin.tool in _TOOLS_WITH_A_READER):
        return 0
    if any(call.name != "submit" for reply in replies(events) for call in reply.calls):
        return 0
    answered = sum(isinstance(a, Reply) and isinstance(b, Notice) for a, b in pairwise(events))
    if origin:  # whose patch may hold what its harness did
        return answered
    start = start_of(events)
    if start and start.tools:  # it has native calls, so it only told the model to go on
        answered = 0
    return answered or int(any(map(is_source, changes_in(patch))))


def runs_own_agent(events: Sequence[Event], actions: Sequence[Action], patch: bytes) -> bool:
    """Tell whether a Python class did its work with a model or an agent that we do not record."""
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
    """Tell whether no reply names a source file of the patch, or has a line that it adds."""
    diffs = {path: diff for path, diff in read_diff(patch).items() if is_source(path)}
    said = "\n".join(map(words_of, recorded))
    if not diffs or any(posixpath.basename(path) in said for path in diffs):
        return False
    added = telling_lines(diffs.values())
    return bool(added) and not any(line in said for line in added)
