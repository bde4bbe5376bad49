"""What the gateway needs of each API, and an agent's request in terms that they all share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import orjson

from swe_eval.trajectory.events import Message, Reply
from swe_eval.util.decoding import JsonLimitError
from swe_eval.util.files import load_json

Json = dict[str, Any]
# What reading a request or an answer raises if it has another shape than its API gives it.
WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
REMOTE_FILE = "a file for the provider to fetch"
NOT_FETCHED = "[A file was left out here, since nothing may be fetched.]"


@dataclass
class AgentRequest:
    """A request that reached the gateway: as it may be passed on, and as chat messages."""

    body: Json  # without what `removed` names
    headers: dict[str, str]  # those that are passed on
    removed: list[str]  # server-side tools, addresses for the provider to fetch, unknown fields
    messages: list[Message] = field(default_factory=list)  # each content is a list of parts
    failed_calls: set[str] = field(default_factory=set)  # whose results it marks as errors
    tools: dict[str, Json] = field(default_factory=dict)  # as JSON functions, by name
    originals: dict[str, Json] = field(default_factory=dict)  # the same tools, as it gave them
    parameters: Json = field(default_factory=dict)  # for litellm, such as a temperature
    # Agents that say what a request is for do so in headers.
    purpose: Literal["step", "summary", "side"] = "step"
    sub_agent: str | None = None  # MAIN if it says that it is none, and None if it does not say
    parent: str | None = None  # of the sub-agent

    @property
    def is_streamed(self) -> bool:
        return bool(self.body.get("stream"))

    def takes_text(self, tool: str) -> bool:
        """Tell whether a tool's argument is plain text, which a function has as `input`."""
        return self.originals.get(tool, {}).get("type") == "custom"


class ModelApi(ABC):
    """One API: reads an agent's requests, and writes a reply as the agent expects it."""

    path: str  # how the address of its requests ends

    @abstractmethod
    def read_request(self, body: Json, headers: Mapping[str, str]) -> AgentRequest:
        """Read a request, leaving out all that would have the provider act for the agent."""

    @abstractmethod
    def write_answer(self, reply: Reply, request: AgentRequest) -> Json:
        """Write a reply as the body of an answer that is not streamed."""

    @abstractmethod
    def write_stream(self, answer: Json) -> bytes:
        """Write a whole answer as server-sent events."""

    @abstractmethod
    def write_error(self, message: str, *, is_overflow: bool = False) -> Json:
        """Write the body of a refusal. An overflow is worded so that agents recognize it."""

    def write_stream_error(self, error: Json) -> bytes:
        """Write a refusal as an event, for a stream that has begun."""
        return server_event(error)

    def keep_alive(self) -> bytes:
        """Write something that a stream's reader passes over."""
        return b": waiting\n\n"


class PassedApi(ModelApi):
    """An API that is passed on as it is, to a provider that has it."""

    @abstractmethod
    def with_settings(self, body: Json, model: str, parameters: Mapping[str, Any]) -> Json:
        """Copy a request, with our model's name and the scaffold's parameters in it."""

    @abstractmethod
    def write_check(self, text: str) -> Json:
        """Write the smallest request, by which to see that the provider answers."""

    @abstractmethod
    def is_content(self, event: Json) -> bool:
        """Tell whether an event has part of the reply, after which a retry would show."""

    @abstractmethod
    def is_last(self, event: Json) -> bool:
        """Tell whether an event ends a stream that has succeeded."""

    @abstractmethod
    def collect(self, events: Iterable[Json]) -> Json:
        """Put the events of a stream, or of its beginning, together as one answer."""

    @abstractmethod
    def read_answer(self, answer: Json) -> Reply:
        """Read an answer's text, reasoning and calls."""


class Recipient(Protocol):
    """Where the answer to an agent's request goes."""

    is_held_back: bool  # it gets no part of the answer before the whole has come

    def forward(self, events: bytes) -> None:
        """Send the agent part of a streamed answer now."""

    def complete(self, rest: bytes | Json) -> None:
        """Keep the end of the stream, or a whole answer, until the reply has been recorded."""


@dataclass(frozen=True)
class Forwarded:
    """An agent's own request, and where its answer goes."""

    api: ModelApi
    request: AgentRequest
    recipient: Recipient | None  # None: it is a check

    def as_check(self, text: str, *, with_settings: bool) -> "Forwarded | None":
        """Make a trivial request that takes the same route to the provider.

        `with_settings`, it has the agent's system prompt, tools and parameters too.
        """
        if not isinstance(self.api, PassedApi):
            return None
        body, headers = self.api.write_check(text), {}
        if with_settings:
            conversation = {name: value for name, value in body.items() if isinstance(value, list)}
            body, headers = self.request.body | conversation, self.request.headers
        return Forwarded(self.api, AgentRequest(body, headers, []), None)


def parse_object(text: bytes | str) -> Json:
    """Parse a JSON object. Raises ValueError if it is none."""
    try:
        data = load_json(text)
    except JsonLimitError:
        raise
    except ValueError:
        # JavaScript leaves half a character where it cuts a command's output, which orjson refuses.
        data = load_json(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    if not isinstance(data, dict):
        raise ValueError("it is not a JSON object")
    return data


def server_event(event: Json) -> bytes:
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + orjson.dumps(event) + b"\n\n"


def read_server_events(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Give the data of each server-sent event in a stream, and b"" after each chunk."""
    line = bytearray()
    data: list[bytes] = []
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            whole = bytes(line + part).removesuffix(b"\r")
            line.clear()
            if whole.startswith(b"data:"):
                data.append(whole[5:].strip())
            elif not whole and data:
                yield b"\n".join(data)
                data = []
        line += rest
        yield b""


def keep_fields(body: Json, known: Collection[str], removed: list[str]) -> Json:
    """Copy the known fields of a request. Any other might turn on a provider's own tools."""
    removed += (f"the field {name}" for name, value in body.items() if name not in known and value)
    return {name: value for name, value in body.items() if name in known}


def as_parts(content: Any, text_type: str = "text") -> list[Json]:
    """Give a message's content as a list of parts, also if it is plain text."""
    if isinstance(content, list):
        return content
    return [{"type": text_type, "text": require_text(content)}] if content else []


def text_part(text: Any) -> Json:
    return {"type": "text", "text": require_text(text)}


def image_part(data_url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": data_url}}


def function_call(id: Any, name: Any, arguments: Any) -> Json:
    written = arguments if isinstance(arguments, str) else orjson.dumps(arguments or {}).decode()
    function = {"name": require_text(name), "arguments": written}
    return {"id": require_text(id), "type": "function", "function": function}


def require_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected text, and found {type(value).__name__}")
    return value


def texts_of(message: Message) -> list[str]:
    """List the texts of one of an AgentRequest's messages. An image is only named."""
    return [part["text"] if part["type"] == "text" else "[image]" for part in message["content"]]
