"""Asking any model through litellm on an agent's behalf, whichever API the agent uses."""

import re
import secrets
from collections.abc import Iterator
from copy import deepcopy

from swe_eval.models.messages import assistant_message
from swe_eval.models.protocols.base import AgentRequest, Json, text_part, texts_of
from swe_eval.trajectory.events import Message, Reply

_VALID_ID = re.compile(r"[\w-]+", re.ASCII)
_MISTRAL = re.compile(r"(mis|dev|code|magi|mini)s?tral", re.IGNORECASE)


class Translator:
    """Converts one attempt's requests to chat messages, and the replies to its agent's terms."""

    def __init__(self, model_name: str) -> None:
        self._needs_reply_after_result = bool(_MISTRAL.search(model_name))
        # An agent's API has no place for another provider's signed reasoning, so each reply with
        # calls is kept as it came. By the id of its first call.
        self._as_received: dict[str, Message] = {}
        self._used_ids: set[str] = set()

    def to_chat(self, request: AgentRequest) -> list[Message]:
        """Give the messages in the form that the strictest chat templates accept."""
        messages: list[Message] = []
        for message in _join_neighbours(request.messages):
            follows_result = (
                message["role"] == "user" and messages and messages[-1]["role"] == "tool"
            )
            if follows_result and self._needs_reply_after_result:
                messages.append({"role": "assistant", "content": "OK."})
            messages.append(self._finish(message))
        return messages

    def to_agent(self, reply: Reply, request: AgentRequest) -> Reply:
        """Give each call an id of its own, and a free-form tool its plain text."""
        calls = [call.model_copy(update={"id": self._unique(call.id)}) for call in reply.calls]
        if calls and reply.raw:
            received = reply.model_copy(update={"calls": calls})
            self._as_received[calls[0].id] = assistant_message(received)
        for number, call in enumerate(calls):
            text = (call.parsed_arguments() or {}).get("input")
            if request.takes_text(call.name) and isinstance(text, str):
                calls[number] = call.model_copy(update={"arguments": text})
        return reply.model_copy(update={"calls": calls, "raw": None})

    def _unique(self, call_id: str) -> str:
        if call_id in self._used_ids or not _VALID_ID.fullmatch(call_id):
            call_id = f"c{secrets.token_hex(4)}"  # nine characters, which Mistral demands
        self._used_ids.add(call_id)
        return call_id

    def _finish(self, message: Message) -> Message:
        """Copy a message, with its content as plain text unless it has an image."""
        calls = message.get("tool_calls")
        if calls and (received := self._as_received.get(calls[0]["id"])):
            return deepcopy(received)
        has_image = any(part["type"] != "text" for part in message["content"])
        content = deepcopy(message["content"]) if has_image else "\n\n".join(texts_of(message))
        if calls:
            return {"role": "assistant", "content": content or None, "tool_calls": deepcopy(calls)}
        return {k: v for k, v in message.items() if k != "tool_calls"} | {"content": content}


def _join_neighbours(messages: list[Message]) -> list[Message]:
    """Leave one system message, at the start, and no two of the user's in a row.

    A later system message joins a result that it follows. As a user's message, it would make some
    templates drop the model's reasoning at every step.
    """
    joined: list[Message] = []
    for message in _with_images_after_results(messages):
        role, previous = message["role"], joined[-1]["role"] if joined else None
        if (role == "system" and previous not in (None, "assistant")) or role == previous == "user":
            joined[-1]["content"].extend(message["content"])
        else:
            role = "user" if role == "system" and previous else role
            joined.append(message | {"role": role, "content": list(message["content"])})
    return joined


def _with_images_after_results(messages: list[Message]) -> Iterator[Message]:
    """Move images from tools' results to a user's message, since few providers take them there."""
    images: list[Json] = []
    for message in messages:
        if message["role"] == "tool":
            images += (part for part in message["content"] if part["type"] != "text")
            yield message | {"content": list(map(text_part, texts_of(message)))}
            continue
        if images:
            yield {"role": "user", "content": images}
            images = []
        yield message
    if images:
        yield {"role": "user", "content": images}
