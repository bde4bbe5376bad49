"""Putting the messages of an attempt's conversations in the order that our events require."""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, Self

from swe_eval.patch.paths import ROOT
from swe_eval.trajectory.events import (
    MAIN,
    Compaction,
    Event,
    Notice,
    Reply,
    SubAgent,
    ToolCall,
    ToolResult,
    Usage,
)

Status = Literal["ran", "timed_out", "malformed", "skipped"]


@dataclass
class ReplyDraft:
    """A reply that is still being read, as a log may spread one over many lines."""

    step: int = 0
    conversation: str = MAIN
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None

    def as_event(self) -> Reply:
        return Reply(
            step=self.step,
            conversation=self.conversation,
            text="\n\n".join(filter(None, self.texts)),
            reasoning="\n\n".join(filter(None, self.thoughts)),
            calls=self.calls,
            model=self.model,
            finish_reason=self.finish_reason,
            usage=self.usage,
            cost_usd=self.cost_usd,
        )


@dataclass
class _OpenCall:
    call: ToolCall
    result: ToolResult | None = None


@dataclass
class _Timeline:
    """What the conversations of one attempt share."""

    steps: int = 0
    entries: list[Event | ReplyDraft] = field(default_factory=list)
    sub_agents: dict[int, "Conversation"] = field(default_factory=dict)  # by their entries' places


class Conversation:
    """Takes one conversation's messages as they happened. Its sub-agents share its step numbers."""

    def __init__(self, root: str | None = None) -> None:
        self.root = root
        self.folder: str | None = None  # of a shell that lasts from one call to the next
        self.id = MAIN
        self.last_reply: ReplyDraft | None = None
        self._timeline = _Timeline()
        self._holds_results = False
        self._system: list[str] = []
        self._prompt: list[str] = []
        self._open: deque[_OpenCall] = deque()  # in the order in which they were made
        self._unanswered: dict[str, deque[_OpenCall]] = {}  # by the log's id, which may repeat

    @property
    def steps(self) -> int:
        """The replies so far, in all conversations."""
        return self._timeline.steps

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(self._system)

    @property
    def prompt(self) -> str:
        return "\n\n".join(self._prompt)

    def start_sub_agent(self, name: str, *, inherits_history: bool = False) -> Self:
        """Open the conversation of a sub-agent of this one."""
        child = type(self)(self.root)
        child.id, child._timeline = name, self._timeline
        self._timeline.sub_agents[len(self._timeline.entries)] = child
        self._timeline.entries.append(
            SubAgent(
                step=self.steps,
                conversation=name,
                parent=self.id,
                inherits_history=inherits_history,
            )
        )
        return child

    def tell(self, text: str, *, system: bool = False) -> None:
        """Add a message to the model: part of the prompt before the first reply, then a notice."""
        if self._holds_results:
            self._close_calls()
        if self.last_reply:
            self._timeline.entries.append(Notice(step=self.steps, conversation=self.id, text=text))
        else:
            (self._system if system else self._prompt).append(text)

    def begin_reply(self) -> ReplyDraft:
        """Begin a step, and give its reply to be filled in."""
        self._close_calls()
        self._timeline.steps += 1
        self.last_reply = ReplyDraft(self.steps, self.id)
        self._timeline.entries.append(self.last_reply)
        return self.last_reply

    def add_call(self, key: str, name: str, arguments: str, folder: str | None = None) -> None:
        """Add a call to the last reply. `key` is how its result will refer to it."""
        reply = self.last_reply or self.begin_reply()
        folder = folder or self.folder
        call = ToolCall(
            id=f"call_{reply.step}_{len(reply.calls) + 1}",
            name=name,
            arguments=arguments,
            folder=folder if folder != (self.root or ROOT) else None,
        )
        reply.calls.append(call)
        self._open.append(_OpenCall(call))
        self._unanswered.setdefault(key, deque()).append(self._open[-1])

    def add_result(
        self, key: str, output: str, exit_code: int | None = None, status: Status = "ran"
    ) -> None:
        """Add a call's result. One that comes after a later reply is kept as a notice."""
        waiting = self._unanswered.get(key)
        if not waiting:
            if output:
                self.tell(output)
            return
        answered = waiting.popleft()
        answered.result = self._result_of(answered.call, output, exit_code, status)
        while not self._holds_results and self._open and (result := self._open[0].result):
            self._timeline.entries.append(result)
            self._open.popleft()

    def hold_results(self) -> None:
        """Put the last reply's further results after what sub-agents do until its next message."""
        self._holds_results = True

    def compact(
        self, summary: str, reply: ReplyDraft | None = None, *, first_kept: int | None = None
    ) -> None:
        """Note that a summary replaces the steps so far, or those before `first_kept`."""
        self._close_calls()
        last = self.last_reply.step if self.last_reply else 0
        self._timeline.entries.append(
            Compaction(
                step=self.steps,
                conversation=self.id,
                through=last if first_kept is None else first_kept - 1,
                summary=summary,
                reply=reply.as_event() if reply else None,
            )
        )

    def close(self) -> list[Event]:
        """End all conversations, and give their events."""
        sub_agents = self._timeline.sub_agents
        for conversation in [*reversed(sub_agents.values()), self]:
            conversation._close_calls()
        events = [e.as_event() if isinstance(e, ReplyDraft) else e for e in self._timeline.entries]
        for place, child in sub_agents.items():
            prompts = {"system_prompt": child.system_prompt, "prompt": child.prompt}
            events[place] = events[place].model_copy(update=prompts)
        return events

    def _close_calls(self) -> None:
        """Give each call that has no result an empty one, since it may well have run."""
        for waiting in self._open:
            self._timeline.entries.append(waiting.result or self._result_of(waiting.call, ""))
        self._open.clear()
        self._unanswered.clear()
        self._holds_results = False

    def _result_of(
        self, call: ToolCall, output: str, exit_code: int | None = None, status: Status = "ran"
    ) -> ToolResult:
        assert self.last_reply
        return ToolResult(
            step=self.last_reply.step,
            conversation=self.id,
            call_id=call.id,
            status=status,
            output=output,
            exit_code=exit_code,
        )
