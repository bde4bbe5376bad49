"""An attempt's sub-agents: which call started each, what it was asked, and what it reported."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from swe_eval.trajectory.effects import DELEGATING_TOOLS, STARTS_A_SUB_AGENT, effect_of
from swe_eval.trajectory.events import ENCRYPTED, Event, Reply, SubAgent, ToolCall, ToolResult

_MAX_UNANSWERED_CALLS = 100  # among which a sub-agent's call is looked for
_CIPHERTEXT = re.compile(r"gAAAAA[\w=-]{40}|\A[\w+/=-]{80,}\Z", re.ASCII)


class CallPlace(NamedTuple):
    """Where a call stands in a trajectory."""

    step: int
    position: int  # among the calls of that step, from 0


@dataclass
class Delegation:
    """One sub-agent's work, as far as the trajectory has told it."""

    number: int  # from 1, in the order in which they began
    opening: SubAgent
    depth: int  # 1 if the main agent started it
    call: CallPlace | None  # that started it, if that is on record
    request: str  # its parent's words, without what the agent's program added to them
    last_reply: Reply | None = None
    returned: str = ""  # the result of its parent's call, if that came after its last step

    @property
    def name(self) -> str:
        return f"sub-agent {self.number}"

    @property
    def has_closing_reply(self) -> bool:
        """Whether it ended with a reply without calls, which some logs leave out."""
        return self.last_reply is not None and not self.last_reply.calls

    @property
    def report(self) -> str:
        """What it told its parent in the end. Empty if it never did."""
        return self.last_reply.text if self.last_reply and self.has_closing_reply else self.returned


def message_in(call: ToolCall) -> str | None:
    """Give the words that a call hands to another agent, if it is such a call."""
    if call.name.lower() not in DELEGATING_TOOLS:
        return None
    effect = effect_of(call.name.lower(), call.parsed_arguments() or {}, {})
    return effect.text if effect and effect.kind == "delegate" else None


def has_sub_agents(events: Sequence[Event]) -> bool:
    return SubAgent in map(type, events)


def is_encrypted(message: str) -> bool:
    """Tell whether a message between agents has a part that only the provider can read."""
    return ENCRYPTED in message or bool(_CIPHERTEXT.search(message))


class SubAgents:
    """Follows the sub-agents of a trajectory, event by event."""

    def __init__(self, events: Sequence[Event] = ()) -> None:
        """Give all of a trajectory's `events`, or else none, and `add` them as they come."""
        self.by_conversation: dict[str, Delegation] = {}
        self._by_call: dict[CallPlace, Delegation] = {}
        # By conversation: the requests for which no sub-agent has begun, and the results so far.
        self._requests = defaultdict[str, dict[CallPlace, str]](dict)
        self._next_call: dict[str, CallPlace] = {}
        if has_sub_agents(events):
            for event in events:
                self.add(event)

    def add(self, event: Event) -> None:
        match event:
            case SubAgent():
                self._begin(event)
            case Reply():
                self._add_reply(event)
            case ToolResult():
                delegation = self.answered_by(event)
                if delegation and delegation.last_reply:
                    delegation.returned = event.output
                if place := self._next_call.get(event.conversation):
                    self._next_call[event.conversation] = CallPlace(place.step, place.position + 1)

    def answered_by(self, result: ToolResult) -> Delegation | None:
        """Give the sub-agent whose call `result` answers. Ask before adding the result."""
        place = self._next_call.get(result.conversation)
        return self._by_call.get(place) if place else None

    def name_of(self, conversation: str) -> str | None:
        """Name the sub-agent of a conversation, or give None for the main agent's."""
        delegation = self.by_conversation.get(conversation)
        return delegation.name if delegation else None

    def _add_reply(self, reply: Reply) -> None:
        if delegation := self.by_conversation.get(reply.conversation):
            delegation.last_reply = reply
            delegation.returned = ""  # it only said that the sub-agent had been started
        self._next_call[reply.conversation] = CallPlace(reply.step, 0)
        requests = self._requests[reply.conversation]
        for position, call in enumerate(reply.calls):
            if call.name.lower() in STARTS_A_SUB_AGENT:
                requests[CallPlace(reply.step, position)] = message_in(call) or ""
            if len(requests) > _MAX_UNANSWERED_CALLS:
                del requests[next(iter(requests))]

    def _begin(self, opening: SubAgent) -> None:
        if opening.conversation in self.by_conversation:
            return
        requests = self._requests[opening.parent]

        def likelihood(place: CallPlace) -> tuple[int, int, int]:
            """Prefer the longest request that its prompt quotes, and then the latest step's."""
            request = requests[place].strip()
            return len(request) if request in opening.prompt else 0, place.step, -place.position

        call = max(requests, key=likelihood, default=None)
        request = (requests.pop(call) if call else "") or opening.prompt
        if call and request != opening.prompt and is_encrypted(request):
            request = ENCRYPTED
        parent = self.by_conversation.get(opening.parent)
        delegation = Delegation(
            number=len(self.by_conversation) + 1,
            opening=opening,
            depth=parent.depth + 1 if parent else 1,
            call=call,
            request=request,
        )
        self.by_conversation[opening.conversation] = delegation
        if call:
            self._by_call[call] = delegation
