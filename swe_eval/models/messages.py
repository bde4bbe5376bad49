"""Between our replies and the chat messages that litellm gives and takes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from swe_eval.trajectory.events import Message, Reply, ToolCall

# litellm files these away under provider_specific_fields, where no provider looks for them.
_REASONING_FIELDS = ("reasoning", "reasoning_details", "extra_content")
_BLOCKS, _CALL = "original_blocks", {"type": "tool_use"}


def assistant_message(reply: Reply) -> Message:
    """A live model's goes back as it came."""
    if not reply.raw or "role" not in reply.raw:
        return _rebuilt(reply)
    # A copy, since litellm edits the messages that it is given.
    message: Message = orjson.loads(orjson.dumps(reply.raw))
    extras = message.get("provider_specific_fields", {})
    message |= {name: extras.pop(name) for name in _REASONING_FIELDS if name in extras}
    if not any(extras.values()):
        message.pop("provider_specific_fields", None)
    for sent, call in zip(message.get("tool_calls", ()), reply.calls, strict=False):
        sent["id"] = call.id
        if not call.parsed_arguments():  # broken JSON would have every later request refused
            sent["function"]["arguments"] = "{}"
    return message


def _rebuilt(reply: Reply) -> Message:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": call.arguments if call.parsed_arguments() else "{}",
            },
        }
        for call in reply.calls
    ]
    message: Message = {"role": "assistant", "content": reply.text}
    return message | {"content": reply.text or None, "tool_calls": calls} if calls else message


def note_order(message: Message, answer: dict[str, Any]) -> None:
    """litellm moves Claude's thinking to the front of a reply, and Claude then refuses it."""
    with suppress(KeyError, TypeError):  # any other provider's answer
        blocks = answer["content"]
        if re.search("(text|tool_use) (redacted_)?thinking", " ".join(b["type"] for b in blocks)):
            # The calls are kept once, in tool_calls.
            message[_BLOCKS] = [_CALL if b["type"] == "tool_use" else b for b in blocks]


def in_original_order(messages: list[Message]) -> Iterator[Message]:
    """One message for each block of such a reply, since litellm joins them as they come."""
    for message in messages:
        blocks, calls = message.pop(_BLOCKS, ()), list(message.get("tool_calls") or ())
        # A scaffold may have rewritten the reply, and then its version is the one to send.
        text = "".join(block.get("text", "") for block in blocks)
        if not blocks or (text, blocks.count(_CALL)) != (message.get("content") or "", len(calls)):
            yield message
            continue
        for block in blocks:
            if block == _CALL:
                yield {"role": "assistant", "tool_calls": [calls.pop(0)]}
            else:
                yield {"role": "assistant", "content": [block]}


def to_reply(message: Message) -> Reply:
    calls = [
        ToolCall(
            id=str(call.get("id") or f"call_{number}"),
            name=str(call.get("function", {}).get("name") or ""),
            arguments=call.setdefault("function", {}).get("arguments") or "",
        )
        for number, call in enumerate(message.get("tool_calls", ()), 1)
    ]
    text, reasoning = message.get("content") or "", message.get("reasoning_content") or ""
    return Reply(text=text, reasoning=reasoning, calls=calls, raw=message)
