"""Making a trajectory of a program's requests, each of which repeats its whole conversation."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import orjson

from swe_eval.agents.supervisor import Supervisor
from swe_eval.models.base import CHARACTERS_PER_TOKEN
from swe_eval.models.protocols.base import AgentRequest, texts_of
from swe_eval.trajectory.events import (
    MAIN,
    Compaction,
    Message,
    Notice,
    Reply,
    SubAgent,
    ToolCall,
    ToolResult,
)

_MAX_ID_LENGTH = 80


@dataclass
class Conversation:
    """What is on record of one conversation."""

    id: str
    opening: list[str]  # the texts of its first request
    has_tools: bool
    last_reply: Reply | None = None
    replied_at: float = 0
    open_calls: list[ToolCall] = field(default_factory=list)  # which have no result yet
    told: Counter[str] = field(default_factory=Counter)  # the texts of its last request
    oldest_step: int = 0  # that its last request held
    summary: str | None = None  # that its next request will begin with
    size: tuple[int, int] = (0, 0)  # a request's characters, and the provider's count of its tokens
    replies_sent_back: int = 0  # in its last request
    # Since its last step:
    failures: int = 0
    refused_characters: int = 0  # of the last request that failed
    has_lost_a_stream: bool = False

    def estimate_tokens(self, request: AgentRequest) -> int:
        """Estimate a request's tokens, from the provider's last count and what has come since."""
        characters = count_characters(request)
        counted_characters, tokens = self.size if characters >= self.size[0] else (0, 0)
        return tokens + (characters - counted_characters) // CHARACTERS_PER_TOKEN


def count_characters(request: AgentRequest) -> int:
    texts = (text for message in request.messages for text in texts_of(message))
    calls = (call["function"]["arguments"] for call in _calls_in(request.messages))
    return sum(map(len, texts)) + sum(map(len, calls)) + len(orjson.dumps(request.tools))


class Recorder:
    """Records what is new in each request, and each reply. Its caller holds a lock."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._conversations: dict[str, Conversation] = {}
        # The conversation and the step of each reply, by what a later request has of it.
        self._replies: dict[str, tuple[str, int]] = {}

    def take_in(self, request: AgentRequest) -> Conversation | None:
        """Record what a request adds to its conversation, and give that. None: it is in none."""
        name = self._find_conversation(request)
        if name is None:
            return None
        if name not in self._conversations:
            self._open(name, request)
        conversation = self._conversations[name]
        self._record_results(conversation, request)
        if request.purpose != "summary":
            self._record_texts(conversation, request)
        return conversation

    def add_step(self, conversation: Conversation, request: AgentRequest, reply: Reply) -> None:
        if reply.usage:
            conversation.size = count_characters(request), reply.usage.prompt
        self._record_reply(conversation, reply)

    def add_summary(self, conversation: Conversation, request: AgentRequest, reply: Reply) -> None:
        conversation.summary = reply.text
        compaction = Compaction(
            step=self._supervisor.step,
            conversation=conversation.id,
            through=max(self._steps_in(request, conversation), default=0),
            summary=reply.text,
            tokens_before=conversation.estimate_tokens(request),
            reply=reply,
        )
        self._supervisor.record(compaction)

    def goes_on_with_main(self, request: AgentRequest) -> bool:
        """Tell whether a request has the main conversation's prompts, and ends on its last step."""
        main, replies = self._conversations.get(MAIN), self._replies_in(request)
        if not (main and main.last_reply and replies):
            return False
        opening = _texts_told(request.messages)[: len(main.opening)]
        return opening == main.opening and replies[-1] == (MAIN, main.last_reply.step)

    def has_open_calls(self) -> bool:
        return any(conversation.open_calls for conversation in self._conversations.values())

    def close(self, status: Literal["ran", "timed_out"]) -> None:
        """Record the calls whose results no request brought, since they may well have run."""
        for conversation in self._conversations.values():
            self._close_calls(conversation, status)

    def _find_conversation(self, request: AgentRequest) -> str | None:
        main = self._conversations.get(MAIN)
        is_aside = request.purpose == "side" or bool(main and main.has_tools and not request.tools)
        has_new_calls = any(call["id"] not in self._replies for call in _calls_in(request.messages))
        if is_aside and request.purpose != "summary" and not has_new_calls:
            return None
        if not main:
            return MAIN
        if request.sub_agent is not None:
            return request.sub_agent[:_MAX_ID_LENGTH]
        # An agent that does not say is told by the replies that it sends back.
        if known := self._replies_in(request):
            return known[-1][0]
        opening = _texts_told(request.messages)
        for conversation in self._conversations.values():
            if conversation.opening == opening and not conversation.last_reply:  # sent again
                return conversation.id
        return f"sub-agent-{len(self._conversations)}" if main.open_calls else MAIN

    def _open(self, name: str, request: AgentRequest) -> None:
        messages = request.messages
        opening = _texts_told(messages)
        self._conversations[name] = Conversation(
            name, opening, bool(request.tools), told=Counter(opening)
        )
        first_said = next((n for n, m in enumerate(messages) if m["role"] != "system"), 0)
        system, prompt = _texts_told(messages[:first_said]), _texts_told(messages[first_said:])
        if name == MAIN:
            as_sent = {
                "system_prompt": "\n\n".join(system),
                "task_prompt": "\n\n".join(prompt),
                "tools": list(request.tools.values()),
            }
            self._supervisor.replace_start(self._supervisor.state.start.model_copy(update=as_sent))
            return
        parent = self._conversations.get(request.parent or MAIN, self._conversations[MAIN])
        inherits = bool(self._steps_in(request, parent))
        sub_agent = SubAgent(
            step=self._supervisor.step,
            conversation=name,
            parent=parent.id,
            system_prompt="\n\n".join(system),
            prompt="\n\n".join(text for text in prompt if not (inherits and text in parent.told)),
            inherits_history=inherits,
        )
        self._supervisor.record(sub_agent)

    def _record_results(self, conversation: Conversation, request: AgentRequest) -> None:
        results = {m["tool_call_id"]: m for m in request.messages if m["role"] == "tool"}

        def record_those_that_came() -> None:
            if any(call.id in results for call in conversation.open_calls):
                self._close_calls(conversation, "ran", results, request.failed_calls)

        record_those_that_came()
        for message in request.messages:
            calls = [call for call in _calls_in([message]) if call["id"] not in self._replies]
            if calls:  # of a stream that broke off, and whose cost is on record already
                made = [_read_call(call, request) for call in calls]
                reply = Reply(text="\n".join(texts_of(message)), calls=made, cost_usd=0)
                self._record_reply(conversation, reply)
                record_those_that_came()

    def _record_texts(self, conversation: Conversation, request: AgentRequest) -> None:
        """Record what the model is told apart from results, and any history that it has lost."""
        told = Counter(_texts_told(request.messages))
        new = list(told - conversation.told)
        conversation.told = told
        last = conversation.last_reply
        oldest = min(self._steps_in(request, conversation), default=last.step + 1 if last else 0)
        sent_back = sum(message["role"] == "assistant" for message in request.messages)
        # Where a server repeats its ids, the oldest step only seems to have gone.
        has_lost_steps = 0 < conversation.oldest_step < oldest
        has_grown = sent_back > conversation.replies_sent_back
        conversation.replies_sent_back = sent_back
        if conversation.summary is not None:
            _take_summary(conversation.summary, new)
        elif last and has_lost_steps and not has_grown:
            compaction = Compaction(
                step=self._supervisor.step,
                conversation=conversation.id,
                through=oldest - 1,
                summary=None if last.calls else _take_summary(last.text, new),
            )
            self._supervisor.record(compaction)
        conversation.summary = None
        conversation.oldest_step = oldest if last and oldest <= last.step else 0
        if new:
            step, text = self._supervisor.step, "\n\n".join(new)
            self._supervisor.record(Notice(step=step, conversation=conversation.id, text=text))

    def _record_reply(self, conversation: Conversation, reply: Reply) -> None:
        self._close_calls(conversation, "ran")
        step = self._supervisor.step + 1
        reply = reply.model_copy(update={"step": step, "conversation": conversation.id})
        self._supervisor.record(reply)
        conversation.last_reply = reply
        conversation.replied_at = time.monotonic()
        conversation.open_calls = list(reply.calls)
        conversation.oldest_step = conversation.oldest_step or step
        for key in [call.id for call in reply.calls] or [reply.text.strip()]:
            self._replies[key] = conversation.id, step

    def _close_calls(
        self,
        conversation: Conversation,
        status: Literal["ran", "timed_out"],
        results: dict[str, Message] | None = None,
        failed: Iterable[str] = (),
    ) -> None:
        calls, conversation.open_calls = conversation.open_calls, []
        seconds = time.monotonic() - conversation.replied_at
        for call in calls:
            assert conversation.last_reply
            result = (results or {}).get(call.id)
            self._supervisor.record(
                ToolResult(
                    step=conversation.last_reply.step,
                    conversation=conversation.id,
                    call_id=call.id,
                    status=status,
                    output="\n".join(texts_of(result)) if result else "",
                    exit_code=1 if call.id in failed else None,
                    seconds=seconds / len(calls),  # only the time of them all is known
                )
            )

    def _replies_in(self, request: AgentRequest) -> list[tuple[str, int]]:
        """List the conversation and the step of each recorded reply that a request holds."""
        keys = []
        for message in request.messages:
            if message["role"] == "assistant":
                calls = [call["id"] for call in message["tool_calls"]]
                keys += calls or ["\n".join(texts_of(message)).strip()]
        return [self._replies[key] for key in keys if key in self._replies]

    def _steps_in(self, request: AgentRequest, conversation: Conversation) -> list[int]:
        """List the steps of a conversation whose replies a request holds."""
        return [step for name, step in self._replies_in(request) if name == conversation.id]


def _calls_in(messages: Sequence[Message]) -> list[Message]:
    return [call for message in messages for call in message.get("tool_calls", ())]


def _read_call(call: Message, request: AgentRequest) -> ToolCall:
    read = ToolCall(id=call["id"], **call["function"])
    if request.takes_text(read.name):
        text = (read.parsed_arguments() or {}).get("input", "")
        return read.model_copy(update={"arguments": str(text)})
    return read


def _texts_told(messages: Sequence[Message]) -> list[str]:
    """List what the model is told in these messages, apart from its tools' results."""
    return [text for m in messages if m["role"] in ("system", "user") for text in texts_of(m)]


def _take_summary(summary: str, texts: list[str]) -> str | None:
    """Remove the text that passes a summary on, which is the model's own words, and give it."""
    lines = [line.strip() for line in re.split(r"\n|</?\w+>", summary) if line.strip()]

    def overlap(text: str) -> int:
        return sum(len(line) for line in lines if line in text)

    carrier = max(texts, key=overlap, default="")
    if not overlap(carrier):
        return None
    texts.remove(carrier)
    return carrier
