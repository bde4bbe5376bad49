"""A conversation that is mended and serialized as it grows, so that no step goes over all of it."""

from collections.abc import Collection, Iterable

import orjson

from swe_eval.models.messages import CallMender
from swe_eval.models.plain_chat import is_plain_message
from swe_eval.trajectory.events import Message


class History:
    """The messages of a request, as the JSON that a provider is sent."""

    def __init__(self, tool_names: Collection[object], messages: Iterable[Message] = ()) -> None:
        self.is_plain = True  # litellm would send each message as it is
        self._mender = CallMender(tool_names)
        self._json = bytearray(b"[]")
        self.extend(messages)

    def extend(self, messages: Iterable[Message]) -> None:
        """Add messages, which may be edited on the way."""
        for message in messages:
            self._mender.mend(message)
            sent = {key: value for key, value in message.items() if value is not None}
            is_first = self._json == b"[]"
            self.is_plain = self.is_plain and is_plain_message(sent, is_first=is_first)
            self._json[-1:] = b"%b%b]" % (b"" if is_first else b",", orjson.dumps(sent))

    @property
    def json(self) -> bytearray:
        """Give the list of messages. It is no copy, and must not be changed."""
        return self._json

    def to_list(self) -> list[Message]:
        """Give a copy of the messages."""
        messages: list[Message] = orjson.loads(self._json)
        return messages
