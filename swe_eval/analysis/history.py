"""What each conversation of an attempt had been shown, at any moment."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from swe_eval.analysis.actions import Action
from swe_eval.analysis.handoffs import Handoff, Handoffs, Viewpoint
from swe_eval.trajectory.conversations import SubAgents, is_encrypted
from swe_eval.trajectory.events import (
    MAIN,
    Event,
    Fork,
    Notice,
    Reply,
    Request,
    SubAgent,
    ToolResult,
)
from swe_eval.trajectory.log import text_of


@dataclass
class View:
    """What one conversation had been shown by some moment."""

    has_prompt: bool = False  # the attempt's own, with the problem statement
    outputs: list[Action] = field(default_factory=list)  # of tools, and the harness's notices
    handoffs: list[Handoff] = field(default_factory=list)


class History:
    """Sorts all that an attempt was shown by conversation, and by who wrote it.

    A compaction takes nothing away: what a conversation was once shown, its summary may carry.
    """

    def __init__(
        self, events: Sequence[Event], actions: Sequence[Action], sub_agents: SubAgents
    ) -> None:
        positions = {
            (event.step, event.call_id): position
            for position, event in enumerate(events)
            if isinstance(event, ToolResult)
        }
        placed = [(positions[action.step, action.result.call_id], action) for action in actions]
        messages = defaultdict[int, list[str]](list)
        for action in actions:
            if action.is_message:
                messages[action.step].append(action.source)
        commands = {position for position, action in placed if action.commands}
        handoffs = Handoffs(events, commands, messages)
        notices = list(_notices_in(events))
        for inputs in (placed, notices):
            for number, (position, action) in enumerate(inputs):
                if position in handoffs.remainders:
                    inputs[number] = position, _with_output(action, handoffs.remainders[position])
        notices += [
            (position, _as_notice(0, event.conversation, event.system_prompt))
            for position, event in enumerate(events)
            if isinstance(event, SubAgent)
        ]
        self.statements = handoffs.statements
        # Neither of these has the model's own words in its outputs.
        self.actions = sorted((action for _, action in placed), key=lambda action: action.step)
        inputs = sorted([*placed, *notices], key=lambda pair: pair[1].step)
        self.outputs = [action for _, action in inputs]

        self._outputs = defaultdict[str, list[tuple[int, Action]]](list)
        for position, action in inputs:
            self._outputs[action.conversation].append((position, action))
        self._handoffs = defaultdict[str, list[Handoff]](list)
        for handoff in handoffs.delivered:
            self._handoffs[handoff.reader.conversation].append(handoff)
        self._viewpoints: dict[int, Viewpoint] = {}  # by step
        self._inherited: dict[str, Viewpoint] = {}  # by sub-agent
        # By conversation, the positions at which a message came that we cannot read.
        self._unreadable = defaultdict[str, list[int]](list)
        talk = {position for position, action in placed if action.is_message or action.is_waiting}
        self._sealed: set[str] = set()  # sub-agents whose prompt is encrypted
        for position, event in enumerate(events):
            match event:
                case Reply():
                    self._viewpoints[event.step] = Viewpoint(event.conversation, position)
                case SubAgent(conversation=name):
                    request = sub_agents.by_conversation[name].request
                    if is_encrypted(event.prompt) or is_encrypted(request):
                        self._sealed.add(name)
                    if event.inherits_history or name in self._sealed or not event.prompt.strip():
                        self._inherited.setdefault(name, Viewpoint(event.parent, position))
                case Notice() if is_encrypted(event.text):
                    self._unreadable[event.conversation].append(position)
                case ToolResult() if position in talk and is_encrypted(event.output):
                    self._unreadable[event.conversation].append(position)
        self._conversations = [MAIN, *sub_agents.by_conversation]
        self.has_encrypted_words = bool(self._sealed or self._unreadable) or any(
            is_encrypted(message) for said in messages.values() for message in said
        )

    def was_told_in_secret(self, viewpoint: Viewpoint) -> bool:
        """Tell whether a conversation had been sent words that only the provider can read."""
        return viewpoint.conversation in self._sealed or self._last_unreadable(viewpoint) >= 0

    def _last_unreadable(self, viewpoint: Viewpoint) -> int:
        positions = self._unreadable.get(viewpoint.conversation, [])
        count = bisect_left(positions, viewpoint.position)
        return positions[count - 1] if count else -1

    def inherited_by(self, conversation: str) -> Viewpoint | None:
        """Give a sub-agent's parent at the sub-agent's start, if it may know all that that did."""
        return self._inherited.get(conversation)

    def viewpoint_of(self, step: int) -> Viewpoint:
        """Give the conversation of a step, just before its reply."""
        return self._viewpoints.get(step, Viewpoint(MAIN, 0))

    def own_view(self, viewpoint: Viewpoint, begin: int = -1) -> View:
        """Gather what a conversation itself had been shown, from the position `begin` on."""
        conversation, end = viewpoint
        return View(
            has_prompt=conversation == MAIN,
            outputs=[action for at, action in self._outputs[conversation] if begin <= at < end],
            handoffs=[h for h in self._handoffs[conversation] if begin <= h.reader.position < end],
        )

    def view(self, viewpoint: Viewpoint, follow: Callable[[str], bool] = lambda _: False) -> View:
        """Gather what a conversation had been shown, with any history that it inherited.

        For each handoff whose text passes `follow`, add what its author had been shown. A message
        that we cannot read may have passed on anything that any conversation had been shown.
        """
        view = View()
        reached: dict[str, int] = {}  # the position up to which each conversation is in the view
        shared_up_to = -1  # the same, for all conversations at once
        pending = [viewpoint]
        while pending:
            current = pending.pop()
            begin = reached.get(current.conversation, -1)
            if current.position <= begin:
                continue
            reached[current.conversation] = current.position
            part = self.own_view(current, begin)
            view.has_prompt |= part.has_prompt
            view.outputs += part.outputs
            view.handoffs += part.handoffs
            pending += [handoff.author for handoff in part.handoffs if follow(handoff.text)]
            if inherited := self.inherited_by(current.conversation):
                pending.append(inherited)
            if (position := self._last_unreadable(current)) > shared_up_to:
                shared_up_to = position
                pending += [Viewpoint(name, position) for name in self._conversations]
        view.outputs.sort(key=lambda action: action.step)
        return view


def _with_output(action: Action, output: str) -> Action:
    return replace(action, result=action.result.model_copy(update={"output": output}))


def _as_notice(step: int, conversation: str, text: str) -> Action:
    result = ToolResult(step=step, conversation=conversation, call_id="", status="ran", output=text)
    return Action("", result)


def _notices_in(events: Sequence[Event]) -> Iterator[tuple[int, Action]]:
    """Give what the model was told apart from the results of its calls, each with its position."""
    printed: set[str] = set()
    first_lines: list[str] = []  # of each output, to which a class may have added a prefix
    last_steps: dict[str, int] = {}  # by conversation
    has_agent_class = any(isinstance(event, Request) for event in events)
    for position, event in enumerate(events):
        if isinstance(event, Reply):
            last_steps[event.conversation] = event.step
        elif isinstance(event, Notice):
            step = last_steps.get(event.conversation, 0)
            yield position, _as_notice(step, event.conversation, event.text)
        elif isinstance(event, SubAgent):
            yield position, _as_notice(0, event.conversation, event.prompt)
        elif isinstance(event, Fork):
            start = event.start
            text = f"{start.system_prompt}\n{start.task_prompt}\n{event.hint or ''}"
            yield position, _as_notice(event.step, MAIN, text)
        elif isinstance(event, ToolResult) and has_agent_class:
            lines = [line.strip() for line in event.output.splitlines()]
            printed.update(lines)
            if lines and lines[0]:
                first_lines.append(lines[0])
        elif isinstance(event, Request):
            # Output that a class passes on, wrapped or as JSON, is judged beside its command.
            text = "\n".join(text_of(m) for m in event.messages if m["role"] != "assistant")
            lines = [line.strip() for line in text.replace("\\n", "\n").splitlines()]
            endings = tuple(first_lines)
            new = (line for line in lines if line not in printed and not line.endswith(endings))
            yield position, _as_notice(event.step, MAIN, "\n".join(new))
