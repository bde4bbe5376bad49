"""Mending a conversation as it is sent, so that a strict server accepts it.

The trajectory keeps what the model wrote. Each mend depends only on the messages before it, so
the start of a conversation is sent the same each time, and stays cached.
"""

import hashlib
import json
import re
from collections import defaultdict, deque
from collections.abc import Collection

from swe_eval.trajectory.events import Message

MAX_NAME_LENGTH = 64
_THINKING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning", "reasoning_details")


def mend_calls(messages: list[Message], tool_names: Collection[object]) -> None:
    """Give each tool call a valid name and an id of its own, and each result its call's id."""
    used, waiting = set[str](), defaultdict[str, deque[str]](deque)
    for message in messages:
        if calls := message.get("tool_calls"):
            waiting.clear()
        for call in calls or ():
            given = unique = str(call.get("id") or "")
            number = len(used)
            while not unique or unique in used:
                unique = f"r{number:08}"  # nine letters and digits, which is what Mistral demands
                number += 1
            used.add(unique)
            waiting[given].append(unique)
            call["id"] = unique
            function = call.setdefault("function", {})
            if function.get("name") not in tool_names:
                function["name"] = _valid_name(function.get("name"))
        if message["role"] == "tool" and (ids := waiting[str(message.get("tool_call_id") or "")]):
            message["tool_call_id"] = ids.popleft()


def _valid_name(name: object) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", str(name or "unnamed"))[:MAX_NAME_LENGTH]


def thinking_digests(messages: list[Message]) -> set[str]:
    """Identify each message that has thinking."""
    return set(filter(None, map(_thinking_digest, messages)))


def drop_thinking(messages: list[Message], digests: Collection[str]) -> None:
    """Take the thinking out of the messages that `thinking_digests` identified."""
    for message in messages if digests else ():
        if _thinking_digest(message) in digests:
            for name in (*_THINKING_FIELDS, "provider_specific_fields", "original_blocks"):
                message.pop(name, None)


def _thinking_digest(message: Message) -> str | None:
    thinking = [message[name] for name in _THINKING_FIELDS if message.get(name)]
    return hashlib.sha256(json.dumps(thinking).encode()).hexdigest() if thinking else None
