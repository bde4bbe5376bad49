"""Messages in the shapes of several APIs and training sets, brought into one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.trajectory.formats.transcript import Content
from swe_eval.util.files import Many, Record, load_json, validate_fields

Arguments = dict[str, Any] | str

_ROLES = {
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "function": "tool",
    "observation": "tool",
}
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")


@dataclass(frozen=True)
class ChatCall:
    """A call to a tool, as the model made it."""

    id: str | None
    name: str
    arguments: Arguments


@dataclass
class ChatMessage:
    """A message to the model, a reply with its calls, or the result of one call."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    reasoning: str = ""
    calls: list[ChatCall] = field(default_factory=list)
    call_id: str | None = None  # that a result answers
    is_error: bool = False


def parse_if_text(value: Any) -> Any:
    """Parse a list or an object that is stored as JSON within a string, as tables often have it."""
    if not isinstance(value, str):
        return value
    try:
        return load_json(value) if value.strip() else None
    except ValueError as error:
        raise ValueError(f"is text that is not JSON ({error}). Use a whole copy") from None


def _without_nulls(value: Any) -> Any:
    """Drop the nulls with which Parquet gives each object the keys of all the others."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


def _name_role(role: Any) -> Any:
    return _ROLES.get(role, role) if isinstance(role, str) else role


def _as_blocks(content: Any) -> Any:
    parts = content if isinstance(content, list) else [content]
    return [{"text": p} if isinstance(p, str) else _without_nulls(p) for p in parts]


_Arguments = Annotated[Arguments, BeforeValidator(_without_nulls)]


class _RawCall(Record):
    """A call as OpenAI's API has it, or as Inspect does."""

    id: str | None = None
    name: str = Field(
        validation_alias=AliasChoices(AliasPath("function", "name"), "name", "function")
    )
    arguments: _Arguments | None = Field(
        "", validation_alias=AliasChoices(AliasPath("function", "arguments"), "arguments")
    )


class _Block(Record):
    """A part of a message's content. Anthropic's API has calls and their results there."""

    type: str = "text"
    text: str = ""
    thinking: Content = Field("", validation_alias=AliasChoices("thinking", "summary", "reasoning"))
    redacted: bool = False
    id: str | None = Field(None, validation_alias=AliasChoices("tool_use_id", "id"))
    name: str = ""
    arguments: _Arguments = Field("", validation_alias=AliasChoices("input", "arguments"))
    result: Content = Field("", validation_alias=AliasChoices("content", "result"))
    is_error: bool = False


class _Item(Record):
    """A chat message, or an item of the Responses API."""

    type: str = "message"
    # Under any other name, the model's turns would pass for the prompt.
    role: Annotated[
        Literal["system", "user", "assistant", "tool"] | None, BeforeValidator(_name_role)
    ] = Field(None, validation_alias=AliasChoices("role", "from"))
    blocks: Annotated[Many[_Block], BeforeValidator(_as_blocks)] = Field(
        [], validation_alias=AliasChoices("content", "text", "value", "system_prompt")
    )
    reasoning: Content = Field("", validation_alias=AliasChoices("reasoning_content", "summary"))
    tool_calls: Annotated[Many[_RawCall] | None, BeforeValidator(parse_if_text)] = None
    function_call: _RawCall | None = None
    call_id: str | None = Field(
        None,
        validation_alias=AliasChoices("tool_call_id", "call_id", AliasPath("tool_call_ids", 0)),
    )
    name: str = ""
    arguments: _Arguments = Field("", validation_alias=AliasChoices("arguments", "input", "action"))
    output: Content = ""
    error: Content = Field("", validation_alias=AliasPath("error", "message"))

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.text)


def _require_role(item: Any) -> Any:
    item = _without_nulls(item)
    is_message = isinstance(item, dict) and item.get("type", "message") == "message"
    if is_message and not item.keys() & {"role", "from"}:
        raise ValueError("has no role. Add it")
    return item


class _MessageList(Record):
    messages: Annotated[
        Many[Annotated[_Item, BeforeValidator(_require_role)]], BeforeValidator(parse_if_text)
    ]


def read_messages(items: Any, place: str) -> list[ChatMessage]:
    """Read a list of messages, in the shape of OpenAI's, Anthropic's or the Responses API."""
    messages: list[ChatMessage] = []
    for item in validate_fields(_MessageList, {"messages": items}, place).messages:
        if item.role == "assistant":
            # The Responses API has a reply's reasoning in an item ahead of its text.
            reply = messages.pop() if messages and _is_only_reasoning(messages[-1]) else None
            messages += _split_reply(item, reply.reasoning if reply else "")
        elif item.role:
            messages += _split_input(item, item.role)
        elif item.type.endswith("_output"):
            messages.append(ChatMessage("tool", item.output, call_id=item.call_id))
        elif item.type == "reasoning":
            messages.append(ChatMessage("assistant", reasoning=item.reasoning or item.text))
        else:  # any other item is a call, or may be one, and is then counted as not understood
            if not messages or messages[-1].role != "assistant":
                messages.append(ChatMessage("assistant"))
            name = item.name or item.type.removesuffix("_call")
            messages[-1].calls.append(ChatCall(item.call_id, name, item.arguments))
    return messages


def _is_only_reasoning(message: ChatMessage) -> bool:
    return (
        message.role == "assistant"
        and bool(message.reasoning)
        and not (message.text or message.calls)
    )


def _split_reply(item: _Item, earlier_reasoning: str) -> Iterator[ChatMessage]:
    """Give a reply, and the results of the calls that the provider ran for it."""
    thoughts = (block.thinking for block in item.blocks if not block.redacted)
    reasoning = "\n".join(filter(None, [earlier_reasoning, item.reasoning, *thoughts]))
    raw = item.tool_calls or filter(None, [item.function_call])
    calls = [ChatCall(call.id, call.name, call.arguments or "") for call in raw]
    calls += [ChatCall(b.id, b.name, b.arguments) for b in item.blocks if b.type in _CALL_BLOCKS]
    yield ChatMessage("assistant", item.text, reasoning, calls)
    yield from _results_in(item)


def _split_input(item: _Item, role: Literal["system", "user", "tool"]) -> Iterator[ChatMessage]:
    """Give the results in a message to the model, and then whatever else it says."""
    results = list(_results_in(item))
    yield from results
    if item.text or not results:
        text = "\n".join(filter(None, [item.error, item.text]))
        yield ChatMessage(role, text, call_id=item.call_id, is_error=bool(item.error))


def _results_in(item: _Item) -> Iterator[ChatMessage]:
    for block in item.blocks:
        if block.result or block.type.endswith("tool_result"):
            yield ChatMessage("tool", block.result, call_id=block.id, is_error=block.is_error)
