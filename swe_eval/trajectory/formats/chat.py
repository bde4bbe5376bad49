"""A bare list of chat messages, as OpenHands sends them to a model."""

from collections import defaultdict, deque
from typing import Annotated, Any, Literal

from pydantic import AliasPath, BeforeValidator, Field

from swe_eval.trajectory.events import ImportedFrom, StopReason
from swe_eval.trajectory.formats.transcript import Content, Recorded, Transcript, call_in_text
from swe_eval.util.files import Many, Record, validate_fields


def _refuse_anthropic_calls(content: Any) -> Any:
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and part.get("type") == "tool_use":
            raise ValueError("holds a call in Anthropic's shape. Convert it to OpenAI's tool_calls")
    return content


class _ChatCall(Record):
    id: str | None = None
    name: str = Field(validation_alias=AliasPath("function", "name"))
    arguments: dict[str, Any] | str = Field("", validation_alias=AliasPath("function", "arguments"))


class _ChatMessage(Record):
    # Under any other name, the model's turns would pass for the prompt.
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[Content, BeforeValidator(_refuse_anthropic_calls)] = ""
    reasoning_content: Content = ""
    tool_calls: Many[_ChatCall] | None = None
    tool_call_id: str | None = None


class _ChatFile(Record):
    instance_id: str | None = None
    model: str | None = None
    messages: Many[_ChatMessage]


def read_chat(data: Any, place: str) -> Recorded:
    """Read a list of messages, or an object that has one under `messages`."""
    file = validate_fields(_ChatFile, {"messages": data} if isinstance(data, list) else data, place)
    transcript = Transcript()
    waiting = deque(file.messages)
    while waiting:
        message = waiting.popleft()
        if message.role != "assistant":
            transcript.tell(message.content, system=message.role == "system")
            continue
        transcript.reply(message.content, message.reasoning_content)
        results: dict[str | None, deque[str]] = defaultdict(deque)
        while waiting and waiting[0].role == "tool":
            result = waiting.popleft()
            results[result.tool_call_id].append(result.content)
        for call in message.tool_calls or ():
            outputs = results[call.id] or results[None] or deque([""])
            transcript.terminal_call(call.name, call.arguments, outputs.popleft())
        written = None if message.tool_calls else call_in_text(message.content)
        if written:
            answered = waiting and waiting[0].role == "user"
            transcript.terminal_call(*written, waiting.popleft().content if answered else "")
    ending = (StopReason.UNKNOWN, "A list of messages does not say why it ends.")
    if transcript.has_submitted:
        ending = (StopReason.SUBMITTED, "")
    origin = ImportedFrom(tool="a list of messages", model=file.model)
    return transcript.finish(origin, ending, file.instance_id, None)
