"""OpenAI's chat completions, which most other agents use. Requests go on through litellm."""

import secrets
import time
from collections.abc import Mapping

from swe_eval.models.protocols.base import (
    NOT_FETCHED,
    REMOTE_FILE,
    AgentRequest,
    Json,
    ModelApi,
    as_parts,
    function_call,
    image_part,
    keep_fields,
    require_text,
    server_event,
    text_part,
)
from swe_eval.trajectory.events import Message, Reply, Usage

_PARAMETERS = (
    *("temperature", "top_p", "stop", "seed", "max_tokens", "max_completion_tokens"),
    *("reasoning_effort", "tool_choice", "parallel_tool_calls", "response_format"),
    *("presence_penalty", "frequency_penalty"),
)
_FIELDS = ("model", "messages", "tools", "stream", "stream_options", "n", "user", *_PARAMETERS)
_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool"}


class OpenAIChat(ModelApi):
    path = "/chat/completions"

    def read_request(self, body: Json, headers: Mapping[str, str]) -> AgentRequest:
        removed: list[str] = []
        body = keep_fields(body, _FIELDS, removed)
        request = AgentRequest(body, {}, removed)
        for tool in body.get("tools") or ():
            if tool.get("type", "function") == "function":
                request.tools[require_text(tool["function"]["name"])] = tool["function"]
            else:
                removed.append(f"the tool {tool['type']}")
                body.pop("tool_choice", None)  # which may demand it
        request.parameters = {k: v for k, v in body.items() if k in _PARAMETERS and v is not None}
        request.messages = [_read_message(message, removed) for message in body["messages"]]
        return request

    def write_answer(self, reply: Reply, request: AgentRequest) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.calls:
            message["tool_calls"] = [function_call(c.id, c.name, c.arguments) for c in reply.calls]
        ending = "length" if reply.finish_reason == "length" else "stop"
        choice = {"message": message, "finish_reason": "tool_calls" if reply.calls else ending}
        usage = reply.usage or Usage()
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.body.get("model"),
            "choices": [{"index": 0, **choice}],
            "usage": {
                "prompt_tokens": usage.prompt,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read},
                "completion_tokens": usage.output,
                "total_tokens": usage.prompt + usage.output,
            },
        }

    def write_stream(self, answer: Json) -> bytes:
        [choice] = answer["choices"]
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        chunk = answer | {"object": "chat.completion.chunk"}
        content = {"index": 0, "delta": delta, "finish_reason": None}
        ending = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        events = [chunk | {"choices": [content], "usage": None}, chunk | {"choices": [ending]}]
        return b"".join(map(server_event, events)) + b"data: [DONE]\n\n"

    def write_error(self, message: str, *, is_overflow: bool = False) -> Json:
        error = {"type": "invalid_request_error", "code": None, "message": message}
        if is_overflow:
            error["code"] = "context_length_exceeded"
            error["message"] = f"This model's maximum context length is exceeded. {message}"
        return {"error": error}


def _read_message(given: Json, removed: list[str]) -> Message:
    parts = [_read_part(part, removed) for part in as_parts(given.get("content"))]
    message: Message = {"role": _ROLES.get(given["role"], "user"), "content": parts}
    if message["role"] == "tool":
        message["tool_call_id"] = require_text(given["tool_call_id"])
    elif message["role"] == "assistant":
        message["tool_calls"] = [
            function_call(call["id"], call["function"]["name"], call["function"].get("arguments"))
            for call in given.get("tool_calls") or ()
        ]
    return message


def _read_part(part: Json, removed: list[str]) -> Json:
    match part:
        case {"type": "text"}:
            return text_part(part["text"])
        case {"image_url": {"url": str(address)}} if address.startswith("data:"):
            return image_part(address)
        case {"type": "image_url" | "file"}:  # litellm would fetch it, from this machine
            removed.append(REMOTE_FILE)
            return text_part(NOT_FETCHED)
    return text_part(f"[{part['type']}]")
