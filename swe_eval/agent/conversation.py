"""What the model is sent, rebuilt from the trajectory alone."""

from collections.abc import Sequence

from swe_eval.agent.text_actions import as_block
from swe_eval.models.messages import assistant_message
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    Fork,
    Message,
    Notice,
    Reply,
    Start,
    ToolResult,
)

Said = Start | Reply | ToolResult | Notice

DROPPED = "[This output was dropped to make room. Repeat the call if you need it.]"
_SHORT = 200  # characters of output, which are not worth dropping


def in_view(events: Sequence[Event]) -> list[Said]:
    """The conversation once forks and compactions have had their effect."""
    start, dropped, summary = events[0], 0, None
    assert isinstance(start, Start)
    for event in events:
        if isinstance(event, Fork):
            start = event.start
        elif isinstance(event, Compaction) and event.summary:
            summary = event
        elif isinstance(event, Compaction):
            dropped = event.through
    said: list[Said] = [start]
    if summary:
        text = f"Steps 1 to {summary.through} are left out. In summary:\n\n{summary.summary}"
        said.append(Notice(step=summary.through, text=text))
    hints: list[Said] = []  # which wait for the results of any calls that are open
    for event in events:
        if isinstance(event, Fork) and event.hint:
            hints.append(Notice(step=event.step, text=event.hint))
        elif isinstance(event, Reply):
            said += hints
            hints.clear()
        if not isinstance(event, Reply | ToolResult | Notice):
            continue
        if isinstance(event, ToolResult) and event.step <= dropped and event.output[_SHORT:]:
            event = event.model_copy(update={"output": DROPPED})
        if not summary or event.step > summary.through:
            said.append(event)
    return said + hints


def to_messages(said: Sequence[Said]) -> list[Message]:
    messages: list[Message] = []
    as_text = False
    for event in said:
        match event:
            case Start():
                as_text = event.action_format == "text"
                if event.system_prompt:
                    messages.append({"role": "system", "content": event.system_prompt})
                messages.append({"role": "user", "content": event.task_prompt})
            case Reply() if event.text.strip() or event.calls:  # providers refuse an empty turn
                messages.append(_message(event, as_text))
            case ToolResult() if not as_text:
                content = event.output
                messages.append({"role": "tool", "tool_call_id": event.call_id, "content": content})
            case ToolResult() | Notice():
                text = event.text if isinstance(event, Notice) else event.output
                if messages[-1]["role"] == "user":  # some templates want turns to alternate
                    messages[-1]["content"] += f"\n\n{text}"
                else:
                    messages.append({"role": "user", "content": text})
    return messages


def with_calls_in_text(reply: Reply) -> str:
    blocks = [] if reply.calls_are_in_text else map(as_block, reply.calls)
    return "\n\n".join(filter(None, [reply.text, *blocks]))


def _message(reply: Reply, as_text: bool) -> Message:
    if not as_text:
        return assistant_message(reply)
    message = assistant_message(reply) | {"content": with_calls_in_text(reply)}
    message.pop("tool_calls", None)
    return message
