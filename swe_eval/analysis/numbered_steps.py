"""A trajectory as the text that a judge reads: numbered steps, behind marks that it cannot fake."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import orjson

from swe_eval.analysis.mentions import COLOUR
from swe_eval.trajectory.conversations import SubAgents
from swe_eval.trajectory.events import (
    MAIN,
    Compaction,
    Event,
    Fork,
    Notice,
    Reply,
    Request,
    SubAgent,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import start_of, stop_of, text_of
from swe_eval.util.formatting import truncate_middle

# In characters. They do not depend on the trajectory's length: failures are longer than successes,
# and would otherwise be judged on less.
MAX_OUTPUT = 3_000
MAX_WRITTEN = 20_000  # of the problem, and of one thing that the agent wrote
_PIECE = 1_000  # a text that does not fit in a part is divided at a multiple of this


class Passage(NamedTuple):
    """One text of a step, such as a call or its output."""

    step: int
    label: str
    text: str
    is_by_agent: bool


class NumberedSteps:
    """The problem and the steps of an attempt. It holds nothing of how the attempt was graded."""

    def __init__(self, problem: str, events: Sequence[Event]) -> None:
        start, stop = start_of(events), stop_of(events)
        self.problem = truncate_middle(problem or (start.task_prompt if start else ""), MAX_WRITTEN)
        self.stop_reason = stop.reason.value if stop else "unknown"
        sub_agents = SubAgents(events)
        self._sub_agent_at = {
            event.step: sub_agents.name_of(event.conversation)
            for event in events
            if isinstance(event, Reply)
        }
        self._whole = sorted(_read_passages(events, sub_agents), key=lambda passage: passage.step)
        self.passages = [_shorten(passage) for passage in self._whole]
        # No text can hold a digest of itself, so only our own lines have the mark.
        texts = [self.problem, *(passage.text for passage in self._whole)]
        self.mark = "@@" + hashlib.sha256(orjson.dumps(texts)).hexdigest()[:10]

    @property
    def last_step(self) -> int:
        return max(self._sub_agent_at, default=0)

    def has_step(self, step: int) -> bool:
        return step in self._sub_agent_at

    def passages_of(self, step: int) -> list[Passage]:
        """Give the texts of a step, with nothing shortened."""
        return [passage for passage in self._whole if passage.step == step]

    def all_text(self) -> str:
        return "\n".join([self.problem, *(passage.text for passage in self._whole)])

    def write(self, passages: Iterable[Passage]) -> str:
        """Write passages under the headings of their steps."""
        lines = []
        for step, own in groupby(passages, key=lambda passage: passage.step):
            lines.append(self._heading(step))
            lines += [f"{self.mark} {passage.label}\n{passage.text}" for passage in own]
        return "\n".join(lines)

    def divide(self, passages: Sequence[Passage], room: int) -> tuple[list[Passage], list[Passage]]:
        """Take as many passages as can be written in `room` characters, and give the rest."""
        for position, passage in enumerate(passages):
            begins_step = position == 0 or passages[position - 1].step != passage.step
            room -= len(self._heading(passage.step)) + 1 if begins_step else 0
            room -= len(f"{self.mark} {passage.label}\n\n")
            if len(passage.text) <= room:
                room -= len(passage.text)
                continue
            taken, rest = list(passages[:position]), list(passages[position:])
            if (fitting := room // _PIECE * _PIECE) > 0:
                taken.append(passage._replace(text=passage.text[:fitting]))
                label = f"{passage.label.removesuffix(', continued')}, continued"
                rest[0] = passage._replace(label=label, text=passage.text[fitting:])
            return taken, rest
        return list(passages), []

    def _heading(self, step: int) -> str:
        if step == 0:
            return f"\n{self.mark} BEFORE THE FIRST STEP"
        sub_agent = self._sub_agent_at.get(step)
        return f"\n{self.mark} STEP {step}" + (f", by {sub_agent}" if sub_agent else "")


def _shorten(passage: Passage) -> Passage:
    limit = MAX_WRITTEN if passage.is_by_agent else MAX_OUTPUT
    if len(passage.text) <= limit:
        return passage
    return passage._replace(text=truncate_middle(passage.text, limit))


def _read_passages(events: Sequence[Event], sub_agents: SubAgents) -> Iterator[Passage]:
    """Give each text of a trajectory, under the step at which the pages show it."""
    latest = {MAIN: 0}  # the step of each conversation. A sub-agent's first, until it has one
    for event in events:
        if isinstance(event, Reply):
            latest.setdefault(event.conversation, event.step)
    unanswered = defaultdict[int, deque[tuple[str, ToolCall]]](deque)  # by step
    for event in events:
        match event:
            case Reply():
                latest[event.conversation] = event.step
                unanswered[event.step] += _number_calls(event)
                yield from _passages_of_reply(event)
            case ToolResult():
                waiting = unanswered[event.step]
                number, asked = waiting.popleft() if waiting else ("", None)
                if event.call and event.call != asked:  # an agent's class made it
                    yield _passage_of_call(event.step, number, event.call)
                output = COLOUR.sub("", event.output).strip()
                yield Passage(event.step, number + _label_result(event), output, is_by_agent=False)
            case SubAgent():
                request = sub_agents.by_conversation[event.conversation].request.strip()
                step = latest.get(event.conversation, event.step)
                yield Passage(step, "the sub-agent was asked", request, is_by_agent=True)
            case Notice():
                step = latest.get(event.conversation, event.step)
                yield Passage(step, "was told", event.text.strip(), is_by_agent=False)
            case Compaction():
                step = latest.get(event.conversation, event.step)
                label = "its history was compacted" + (", to this summary" if event.summary else "")
                yield Passage(step, label, event.summary or "", is_by_agent=False)
            case Request():
                for message in event.messages:
                    if message["role"] in ("system", "user"):
                        text = text_of(message).strip()
                        yield Passage(event.step, "was told", text, is_by_agent=False)
            case Fork(hint=str(hint)):
                yield Passage(event.step, "was told", hint, is_by_agent=False)


def _passages_of_reply(reply: Reply) -> Iterator[Passage]:
    if reasoning := reply.reasoning.strip():
        yield Passage(reply.step, "thinks", reasoning, is_by_agent=True)
    text = reply.text.strip()
    calls = [_passage_of_call(reply.step, number, call) for number, call in _number_calls(reply)]
    if len(calls) == 1:  # a fenced block that became the call would be paid for twice
        text = text.removesuffix(f"```bash\n{calls[0].text}\n```").strip()
    if text or not (reasoning or calls):
        yield Passage(reply.step, "says" if text else "says nothing", text, is_by_agent=True)
    yield from calls


def _number_calls(reply: Reply) -> list[tuple[str, ToolCall]]:
    """Give each call with what matches it to its output, if the reply has several."""
    has_several = len(reply.calls) > 1
    return [(f"({n}) " if has_several else "", call) for n, call in enumerate(reply.calls, 1)]


def _passage_of_call(step: int, number: str, call: ToolCall) -> Passage:
    """Write a call's arguments without JSON's escapes, which a judge would not quote exactly."""
    arguments = call.parsed_arguments()
    if arguments is None:
        text = call.arguments
    elif len(arguments) == 1 and isinstance(only := next(iter(arguments.values())), str):
        text = only
    else:
        text = "\n".join(f"{name}: {value}" for name, value in arguments.items())
    # The model chose the name, which stands on a line of ours.
    name = call.name if call.name.replace(".", "_").replace("-", "_").isidentifier() else "a tool"
    text = text.encode(errors="replace").decode().strip()  # JSON can spell a lone surrogate
    return Passage(step, f"{number}calls {name[:60]}", text or call.name, is_by_agent=True)


def _label_result(result: ToolResult) -> str:
    if result.refused:
        return "output (the call was refused)"
    if result.status != "ran":
        return f"output ({result.status.replace('_', ' ')})"
    return f"output (exit code {result.exit_code})" if result.exit_code else "output"
