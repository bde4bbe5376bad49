"""Converting between our replies and litellm's chat messages, in a form that strict servers accept.

The trajectory keeps what the model wrote. Each mend depends only on the messages before it, so
the start of a conversation is sent the same each time, and stays cached.
"""

import hashlib
import json
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import orjson

from swe_eval.trajectory.events import Message, Reply, ToolCall

# litellm files these away under provider_specific_fields, where no provider looks for them.
_REASONING_FIELDS = ("reasoning", "reasoning_details", "extra_content")
_BLOCKS = "original_blocks"  # the key under which a message keeps its blocks' order
_CALL = {"type": "tool_use"}  # stands for a call among those blocks

MAX_NAME_LENGTH = 64
_THINKING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning", "reasoning_details")


def assistant_message(reply: Reply) -> Message:
    """Convert a reply to the message that is sent back. A live model's goes back as it came."""
    if not reply.raw or "role" not in reply.raw:
        return _rebuild_message(reply)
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


def _rebuild_message(reply: Reply) -> Message:
    """Build the message of a reply that has no raw form, such as a recorded one."""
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
    if calls:
        return {"role": "assistant", "content": reply.text or None, "tool_calls": calls}
    return {"role": "assistant", "content": reply.text}


def note_order(message: Message, answer: dict[str, Any]) -> None:
    """Keep the order of a reply's blocks in `message`, if thinking follows text or a call.

    litellm moves Claude's thinking to the front of a reply, and Claude then refuses it.
    """
    with suppress(KeyError, TypeError):  # any other provider's answer
        blocks = answer["content"]
        if re.search("(text|tool_use) (redacted_)?thinking", " ".join(b["type"] for b in blocks)):
            # The calls are kept once, in tool_calls.
            message[_BLOCKS] = [_CALL if b["type"] == "tool_use" else b for b in blocks]


def in_original_order(messages: list[Message]) -> Iterator[Message]:
    """Split each message whose order `note_order` kept into one for each block.

    litellm joins them as they come.
    """
    for message in messages:
        blocks = message.pop(_BLOCKS, ())
        calls = list(message.get("tool_calls") or ())
        # A scaffold may have rewritten the reply, and then its version is the one to send.
        text = "".join(block.get("text", "") for block in blocks)
        is_rewritten = text != (message.get("content") or "") or blocks.count(_CALL) != len(calls)
        if not blocks or is_rewritten:
            yield message
            continue
        for block in blocks:
            if block == _CALL:
                yield {"role": "assistant", "tool_calls": [calls.pop(0)]}
            else:
                yield {"role": "assistant", "content": [block]}


def to_reply(message: Message) -> Reply:
    """Convert a provider's message to a reply, which keeps it as `raw`."""
    calls = [
        ToolCall(
            id=str(call.get("id") or f"call_{number}"),
            name=str(call.get("function", {}).get("name") or ""),
            arguments=call.setdefault("function", {}).get("arguments") or "",
        )
        for number, call in enumerate(message.get("tool_calls", ()), 1)
    ]
    text = message.get("content") or ""
    reasoning = message.get("reasoning_content") or ""
    return Reply(text=text, reasoning=reasoning, calls=calls, raw=message)


class CallMender:
    """Gives each tool call a valid name and an id of its own, and each result its call's id."""

    def __init__(self, tool_names: Collection[object]) -> None:
        self._tool_names = tool_names
        self._used: set[str] = set()
        self._waiting = defaultdict[str, deque[str]](deque)  # the new ids, by the id that was given

    def mend(self, message: Message) -> None:
        """Mend the next message of a conversation."""
        if calls := message.get("tool_calls"):
            self._waiting.clear()
        for call in calls or ():
            given = unique = str(call.get("id") or "")
            number = len(self._used)
            while not unique or unique in self._used:
                unique = f"r{number:08}"  # nine letters and digits, which is what Mistral demands
                number += 1
            self._used.add(unique)
            self._waiting[given].append(unique)
            call["id"] = unique
            function = call.setdefault("function", {})
            if function.get("name") not in self._tool_names:
                function["name"] = _make_valid_name(function.get("name"))
        if message["role"] == "tool":
            new_ids = self._waiting[str(message.get("tool_call_id") or "")]
            if new_ids:
                message["tool_call_id"] = new_ids.popleft()


def mend_calls(messages: list[Message], tool_names: Collection[object]) -> None:
    """Mend the calls and results of a whole conversation."""
    mender = CallMender(tool_names)
    for message in messages:
        mender.mend(message)


def _make_valid_name(name: object) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", str(name or "unnamed"))[:MAX_NAME_LENGTH]


def thinking_digests(messages: list[Message]) -> set[str]:
    """Identify each message that has thinking."""
    return set(filter(None, map(_thinking_digest, messages)))


def drop_thinking(messages: list[Message], digests: Collection[str]) -> None:
    """Take the thinking out of the messages that `thinking_digests` identified."""
    if not digests:
        return
    for message in messages:
        if _thinking_digest(message) in digests:
            for name in (*_THINKING_FIELDS, "provider_specific_fields", _BLOCKS):
                message.pop(name, None)


def _thinking_digest(message: Message) -> str | None:
    thinking = [message[name] for name in _THINKING_FIELDS if message.get(name)]
    return hashlib.sha256(json.dumps(thinking).encode()).hexdigest() if thinking else None
