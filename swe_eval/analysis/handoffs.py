"""Text that the model wrote in one conversation, and that another conversation was then shown.

A sub-agent's prompt, its report and a summary are such text. It proves nothing of the repository
by itself, so it is kept apart from what tools printed.
"""

import html
import json
import re
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from swe_eval.trajectory.conversations import SubAgents, has_sub_agents, message_in
from swe_eval.trajectory.events import MAIN, Compaction, Event, Notice, Reply, SubAgent, ToolResult

_MAX_UNDELIVERED = 50  # of the latest texts, which are looked for in each input
_OPENING_LENGTH = 80  # characters, by which a text is known if it arrives cut or reformatted
_PUNCTUATION = re.compile(r"\\[nrt]|[\W_]+")


class Viewpoint(NamedTuple):
    """A conversation at some moment, when it has been shown all that came before."""

    conversation: str
    position: int  # among the trajectory's events


class Handoff(NamedTuple):
    """Words of the model, where they were written, and where they arrived."""

    text: str
    author: Viewpoint
    reader: Viewpoint


class Statement(NamedTuple):
    """Words of the model that are not the text of a reply, such as a sub-agent's prompt."""

    text: str
    author: Viewpoint
    step: int


class Handoffs:
    """Finds the model's own words in what each conversation was shown.

    `commands` are the positions of the results that a shell or a file tool printed. `messages` has,
    by step, what calls were seen to say to other agents, as in a script.
    """

    def __init__(
        self, events: Sequence[Event], commands: Collection[int], messages: Mapping[int, list[str]]
    ) -> None:
        self.delivered: list[Handoff] = []
        self.statements: list[Statement] = []
        self.remainders: dict[int, str] = {}  # of each input with a handoff, by its position
        self._sub_agents = SubAgents()
        self._written = deque[Statement](maxlen=_MAX_UNDELIVERED)
        self._reply_positions: dict[int, int] = {}  # by step
        self._last_steps: dict[str, int] = {}  # by conversation
        follows_sub_agents = has_sub_agents(events)
        for position, event in enumerate(events):
            if isinstance(event, ToolResult) and position not in commands:
                self._add_result(event, position)
            if follows_sub_agents:
                self._sub_agents.add(event)
            match event:
                case Reply():
                    self._add_reply(event, position, messages.get(event.step, []))
                case SubAgent():
                    self._add_prompt(event, position)
                case Notice():
                    self._take_out_quotes(event.text, Viewpoint(event.conversation, position))
                case Compaction(summary=str() as summary):
                    self._written.append(self._state(summary, event.conversation, position))

    def _add_reply(self, reply: Reply, position: int, messages: list[str]) -> None:
        self._reply_positions[reply.step] = position
        self._last_steps[reply.conversation] = reply.step
        for message in filter(None, dict.fromkeys([*map(message_in, reply.calls), *messages])):
            self._written.append(self._state(message, reply.conversation, position))
        if reply.conversation != MAIN and not reply.calls:
            author = Viewpoint(reply.conversation, position)
            self._written.append(Statement(reply.text, author, reply.step))

    def _add_prompt(self, opening: SubAgent, position: int) -> None:
        delegation = self._sub_agents.by_conversation[opening.conversation]
        written_at = self._reply_positions[delegation.call.step] if delegation.call else position
        author = Viewpoint(opening.parent, written_at)
        reader = Viewpoint(opening.conversation, position)
        request = delegation.request.strip()
        if request and request in opening.prompt:
            self.delivered.append(Handoff(request, author, reader))
            self.remainders[position] = opening.prompt.replace(request, "\n")
        else:
            self.delivered.append(Handoff(f"{request}\n{opening.prompt}", author, reader))
            self.remainders[position] = ""

    def _add_result(self, result: ToolResult, position: int) -> None:
        reader = Viewpoint(result.conversation, position)
        delegation = self._sub_agents.answered_by(result)
        if not (delegation and delegation.last_reply):
            self._take_out_quotes(result.output, reader)
            return
        sub_agent = delegation.opening.conversation
        if not delegation.has_closing_reply:  # so its report is on record only here
            self._state(result.output, sub_agent, position)
        self.delivered.append(Handoff(result.output, Viewpoint(sub_agent, position), reader))
        self.remainders[position] = ""

    def _state(self, text: str, conversation: str, position: int) -> Statement:
        step = self._last_steps.get(conversation, 0)
        statement = Statement(text, Viewpoint(conversation, position), step)
        self.statements.append(statement)
        return statement

    def _take_out_quotes(self, shown: str, reader: Viewpoint) -> None:
        """Note each text of the model's that `shown` quotes, and keep the rest of it."""
        for text, author, _ in reversed(self._written):
            rest = _without(text.strip(), shown)
            if rest is not None:
                self.delivered.append(Handoff(text, author, reader))
                self.remainders[reader.position] = shown = rest


def _without(quote: str, text: str) -> str | None:
    """Cut a quote out of a text, also if it is escaped for JSON or XML. None if it is not there."""
    if not quote:
        return None
    spellings = (
        quote,
        json.dumps(quote, ensure_ascii=False)[1:-1],
        json.dumps(quote)[1:-1],
        html.escape(quote, quote=False),
    )
    for spelling in spellings:
        before, found, after = text.partition(spelling)
        if found and not (before[-1:].isalnum() or after[:1].isalnum()):
            return f"{before}\n{after}"
    # Where it ends is then not known, so all of the text is taken for it.
    opening = _PUNCTUATION.sub("", quote[: 4 * _OPENING_LENGTH])[:_OPENING_LENGTH]
    is_altered = len(opening) == _OPENING_LENGTH and opening in _PUNCTUATION.sub("", text)
    return "" if is_altered else None
