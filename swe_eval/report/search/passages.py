"""What was said in an attempt, and by whom: the text that every search looks through.

The command, the search page and the terminal browser all use it. It has nothing that a report
adds, such as titles and the `$` before a command, and nothing in it is cut.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from swe_eval.report.call_text import split_call
from swe_eval.report.steps import step_numbers
from swe_eval.report.terminal import strip_colours
from swe_eval.trajectory.conversations import SubAgents
from swe_eval.trajectory.events import (
    MAIN,
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Notice,
    Reply,
    Request,
    Start,
    Stop,
    SubAgent,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import text_of

Speaker = Literal["prompt", "model", "reasoning", "call", "output", "harness"]
SPEAKERS: tuple[Speaker, ...] = get_args(Speaker)
SPEAKER_MEANINGS: dict[Speaker, str] = {
    "prompt": "The system prompt and the task",
    "model": "What the model wrote, apart from its calls",
    "reasoning": "The model's reasoning, where it is on record",
    "call": "The model's commands, edits and other calls",
    "output": "What its tools printed",
    "harness": "Notices, such as the answer to a rejected reply",
}

_FENCE = "```"
_FUNCTION_CALL = re.compile(r"<function=.*?(</function>|\Z)", re.DOTALL)


class Passage(NamedTuple):
    """One thing that was said. Its lines end in a bare newline."""

    step: int  # under which the pages show it; 0 is the prompt
    speaker: Speaker
    sub_agent: str | None  # its name, or None in the main agent's conversation
    text: str


def read_passages(events: Sequence[Event]) -> list[Passage]:
    """List all that a trajectory says, in the order of its steps."""
    reader, passages = _PassageReader(events), []
    for event, step in zip(events, step_numbers(events), strict=True):
        sub_agent = reader.sub_agents.name_of(getattr(event, "conversation", MAIN))
        for speaker, text in reader.said_in(event):
            if text and not text.isspace():
                lines = text.replace("\r\n", "\n") if "\r" in text else text
                passages.append(Passage(step, speaker, sub_agent, lines.strip("\n")))
    return sorted(passages, key=attrgetter("step"))


class _PassageReader:
    """Gives the texts of each event in turn, without those that only repeat an earlier one."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.sub_agents = SubAgents(events)
        self._told: set[str] = set()  # which a fork, or an agent's class, sends again
        self._asked: list[str] = []  # the calls of the last reply
        self._made_by_class = defaultdict[int, list[ToolCall]](list)  # by step
        for event in events:
            if isinstance(event, ToolResult) and event.call:
                self._made_by_class[event.step].append(event.call)

    def said_in(self, event: Event) -> Iterator[tuple[Speaker, str]]:
        match event:
            case Start():
                yield from self._unless_told("prompt", event.system_prompt, event.task_prompt)
            case Fork():
                prompts = (event.start.system_prompt, event.start.task_prompt)
                yield from self._unless_told("prompt", *prompts)
                yield "harness", event.hint or ""
            case SubAgent():
                yield "prompt", event.system_prompt
                yield "prompt", event.prompt
            case Reply():
                yield from self._said_in_reply(event)
            case ToolResult():
                if event.call and (made := split_call(event.call).action) not in self._asked:
                    yield "call", made
                self._told.add(event.output.strip())
                has_run = event.status in ("ran", "timed_out")
                yield "output" if has_run else "harness", strip_colours(event.output)
            case Request():
                told = (text_of(m) for m in event.messages if m["role"] in ("system", "user"))
                yield from self._unless_told("harness" if event.step else "prompt", *told)
            case Notice():
                yield "harness", event.text
            case Compaction():
                yield "model", event.summary or ""
            case ExtraRequest() | Stop():
                yield "harness", event.detail

    def _said_in_reply(self, reply: Reply) -> Iterator[tuple[Speaker, str]]:
        calls = [split_call(call) for call in reply.calls]
        self._asked = [call.action for call in calls]
        yield "reasoning", reply.reasoning
        yield "model", _without_calls(reply.text, [*reply.calls, *self._made_by_class[reply.step]])
        for call in calls:
            yield "model", call.remark
            yield "call", call.action

    def _unless_told(self, speaker: Speaker, *texts: str) -> Iterator[tuple[Speaker, str]]:
        for text in texts:
            if text.strip() not in self._told:
                self._told.add(text.strip())
                yield speaker, text


def _without_calls(text: str, calls: Sequence[ToolCall]) -> str:
    """Take the calls that are written in a reply's text out of it, so that each is found once."""
    if _FENCE not in text and "<" not in text:
        return text
    if calls:
        text = _FUNCTION_CALL.sub("", text)
    for call in calls:
        if "</" in text and (command := (call.command or "").strip()):
            text = _without_element(text, command)
        if _FENCE in text:
            text = _without_block(text, _written_forms(call, text))
    return text


def _written_forms(call: ToolCall, text: str) -> Iterator[str]:
    """Give each way in which a fenced block of `text` could have spelt `call`."""
    arguments = call.parsed_arguments() or {}
    yield call.arguments
    if call.command is not None:
        yield call.command
    elif len(arguments) == 1:
        yield from (value for value in arguments.values() if isinstance(value, str))
    # SWE-agent's own commands, such as `edit 3:4`, are stored as calls to the tool that they mean.
    *_, last_block, _ = ["", *text.split(_FENCE)]
    if action := last_block.partition("\n")[2].strip():
        from swe_eval.trajectory.formats.swe_agent import action_as_call  # late: seldom needed

        name, meant = action_as_call(action, str(arguments.get("path", "")))
        if (name, meant) == (call.name, arguments):
            yield action


def _without_element(text: str, command: str) -> str:
    """Remove a command that stands between two tags, as in <command>ls</command>."""
    before, _, after = text.rpartition(command)
    start, _, tag = before.rstrip().rpartition("<")
    closing, rest = f"</{tag}", after.lstrip()
    is_enclosed = tag.endswith(">") and rest.startswith(closing)
    return start + rest.removeprefix(closing) if is_enclosed else text


def _without_block(text: str, bodies: Iterable[str]) -> str:
    """Remove the last fenced block that holds one of `bodies`, however it is indented."""
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip()]
    bare = [lines[number].strip() for number in filled]
    openings = [place for place, line in enumerate(bare) if _FENCE in line]
    for body in bodies:
        wanted = [line.strip() for line in body.split("\n") if line.strip()]
        for first in reversed(openings):
            last = first + len(wanted) + 1
            is_closed = last < len(bare) and bare[last].startswith(_FENCE)
            if is_closed and bare[first + 1 : last] == wanted:
                # A fence may open at the end of a sentence, and words may follow the closing one.
                before, after = bare[first].partition(_FENCE)[0], bare[last].lstrip("`")
                kept = filter(None, (before, after))
                return "\n".join([*lines[: filled[first]], *kept, *lines[filled[last] + 1 :]])
    return text
