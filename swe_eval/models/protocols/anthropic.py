"""Anthropic's Messages API, which Claude Code uses."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson

from swe_eval.models.protocols.base import (
    NOT_FETCHED,
    REMOTE_FILE,
    AgentRequest,
    Json,
    PassedApi,
    as_parts,
    function_call,
    image_part,
    keep_fields,
    require_text,
    server_event,
    text_part,
)
from swe_eval.trajectory.events import MAIN, Message, Reply, ToolCall, Usage

_FIELDS = (
    *("model", "messages", "system", "tools", "tool_choice", "stream", "max_tokens", "metadata"),
    *("temperature", "top_p", "top_k", "stop_sequences", "thinking", "output_config"),
    *("output_format", "context_management", "cache_control"),
)
_HEADERS = ("anthropic-version", "anthropic-beta")
# The types of tool that the agent runs itself. The provider runs all others.
_CLIENT_TOOL = re.compile(r"custom|(bash|text_editor|computer|memory)_\d+")
_BILLING_NOTE = "x-anthropic-billing-header:"  # for the provider, which does not show the model
# Claude Code names a request's class if CLAUDE_CODE_GATEWAY_HINT_HEADERS is set.
_REQUEST_CLASS = "x-claude-code-request-class"
_FINISH_REASONS = {
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}
_DELTA_FIELDS = ("text", "thinking", "partial_json")


class AnthropicMessages(PassedApi):
    path = "/messages"

    def read_request(self, body: Json, headers: Mapping[str, str]) -> AgentRequest:
        removed: list[str] = []
        body = keep_fields(body, _FIELDS, removed)
        _remove_server_tools(body, removed)
        request = AgentRequest(
            body,
            {name: headers[name] for name in _HEADERS if name in headers},
            removed,
            parameters=_read_parameters(body),
            parent=headers.get("x-claude-code-parent-agent-id"),
        )
        if _REQUEST_CLASS in headers or "x-claude-code-agent-id" in headers:
            request.sub_agent = headers.get("x-claude-code-agent-id", MAIN)
        if headers.get(_REQUEST_CLASS) == "compaction":
            request.purpose = "summary"
        elif headers.get(_REQUEST_CLASS) == "auxiliary":
            request.purpose = "side"

        loaded: set[str] = set()
        system = _read_parts(as_parts(body.get("system")), request, loaded)
        if shown := [part for part in system if not part.get("text", "").startswith(_BILLING_NOTE)]:
            request.messages.append({"role": "system", "content": shown})
        for message in body["messages"]:
            request.messages += _read_message(message, request, loaded)
        for tool in body.get("tools") or ():
            if not tool.get("defer_loading") or tool["name"] in loaded:
                request.tools[require_text(tool["name"])] = {
                    "name": tool["name"],
                    "description": tool.get("description", ""),
                    "parameters": tool.get("input_schema", {"type": "object"}),
                }
        return request

    def write_answer(self, reply: Reply, request: AgentRequest) -> Json:
        blocks: list[Json] = [text_part(reply.text)] if reply.text else []
        for call in reply.calls:
            arguments = call.parsed_arguments() or {}
            blocks.append(
                {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
            )
        ending = "max_tokens" if reply.finish_reason == "length" else "end_turn"
        usage = reply.usage or Usage()
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": request.body.get("model"),
            "content": blocks,
            "stop_reason": "tool_use" if reply.calls else ending,
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input,
                "cache_read_input_tokens": usage.cache_read,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens": usage.output,
            },
        }

    def write_stream(self, answer: Json) -> bytes:
        beginning: Json = answer | {"content": [], "stop_reason": None}
        events: list[Json] = [{"type": "message_start", "message": beginning}]
        for index, block in enumerate(answer["content"]):
            empty, deltas = _split_block(block)
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
            events.append({"type": "content_block_stop", "index": index})
        ending = {name: answer.get(name) for name in ("stop_reason", "stop_sequence")}
        events.append({"type": "message_delta", "delta": ending, "usage": answer.get("usage", {})})
        return b"".join(map(server_event, [*events, {"type": "message_stop"}]))

    def write_error(self, message: str, *, is_overflow: bool = False) -> Json:
        message = f"prompt is too long. {message}" if is_overflow else message
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def keep_alive(self) -> bytes:
        return server_event({"type": "ping"})

    def with_settings(self, body: Json, model: str, parameters: Mapping[str, Any]) -> Json:
        body = body | {name: value for name, value in parameters.items() if name in _FIELDS}
        if effort := parameters.get("reasoning_effort"):
            body["output_config"] = (body.get("output_config") or {}) | {"effort": effort}
        if tokens := parameters.get("max_completion_tokens"):
            body["max_tokens"] = tokens
        if stop := parameters.get("stop"):
            body["stop_sequences"] = stop if isinstance(stop, list) else [stop]
        return body | {"model": model}

    def write_check(self, text: str) -> Json:
        return {"messages": [{"role": "user", "content": text}], "max_tokens": 16}

    def is_content(self, event: Json) -> bool:
        return event.get("type") == "content_block_start"

    def is_last(self, event: Json) -> bool:
        return event.get("type") == "message_stop"

    def collect(self, events: Iterable[Json]) -> Json:
        answer: Json = {"usage": {}}
        blocks: dict[int, Json] = {}
        pieces = defaultdict[tuple[int, str], list[str]](list)
        for event in events:
            match event:
                case {"type": "message_start", "message": dict(message)}:
                    answer |= message
                case {"type": "content_block_start", "index": int(i), "content_block": dict(block)}:
                    blocks[i] = dict(block)
                case {"type": "content_block_delta", "index": int(i), "delta": dict(delta)}:
                    for name in delta.keys() & _DELTA_FIELDS:
                        pieces[i, name].append(delta[name])
                case {"type": "message_delta"}:
                    counts = {k: v for k, v in (event.get("usage") or {}).items() if v}
                    answer |= (event.get("delta") or {}) | {"usage": answer["usage"] | counts}
        for (index, name), texts in pieces.items():
            blocks[index][name] = blocks[index].get(name, "") + "".join(texts)
        return answer | {"content": list(blocks.values())}

    def read_answer(self, answer: Json) -> Reply:
        blocks = answer["content"]
        calls = [
            ToolCall(
                id=block["id"],
                name=block["name"],
                arguments=block.get("partial_json") or orjson.dumps(block["input"]).decode(),
            )
            for block in blocks
            if block["type"] == "tool_use"
        ]
        ending = answer.get("stop_reason")
        return Reply(
            text="\n".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n".join(block["thinking"] for block in blocks if block.get("thinking")),
            calls=calls,
            finish_reason=_FINISH_REASONS.get(str(ending), ending),
            model=answer.get("model"),
        )


def _remove_server_tools(body: Json, removed: list[str]) -> None:
    tools = body.get("tools") or []
    kept = []
    for tool in tools:
        if _CLIENT_TOOL.fullmatch(tool.get("type") or "custom"):
            kept.append(tool)
        else:
            removed.append(f"the tool {tool['type']}")
    if len(kept) < len(tools):
        body["tools"] = kept
        body.pop("tool_choice", None)  # which may demand one of them


def _read_parameters(body: Json) -> Json:
    parameters: Json = {name: body[name] for name in ("temperature", "top_p") if name in body}
    if (body.get("thinking") or {}).get("type") in ("enabled", "adaptive"):
        parameters["reasoning_effort"] = (body.get("output_config") or {}).get("effort", "high")
    return parameters


def _read_message(message: Json, request: AgentRequest, loaded: set[str]) -> Iterator[Message]:
    """Convert a message, in which each tool's result becomes a message of its own."""
    blocks = as_parts(message["content"])
    for result in (block for block in blocks if block["type"] == "tool_result"):
        call_id = require_text(result["tool_use_id"])
        if result.get("is_error"):
            request.failed_calls.add(call_id)
        content = _read_parts(as_parts(result.get("content")), request, loaded)
        yield {"role": "tool", "tool_call_id": call_id, "content": content}
    parts = _read_parts(blocks, request, loaded)
    calls = [
        function_call(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"
    ]
    if message["role"] == "assistant":
        yield {"role": "assistant", "content": parts, "tool_calls": calls}
    elif parts:
        yield {"role": "system" if message["role"] == "system" else "user", "content": parts}


def _read_parts(blocks: list[Json], request: AgentRequest, loaded: set[str]) -> list[Json]:
    """Convert blocks to parts. One that the provider would fetch is replaced, in `blocks` too."""
    parts = []
    for number, block in enumerate(blocks):
        source = block.get("source")
        if isinstance(source, dict) and source.get("type") not in ("base64", "text"):
            request.removed.append(REMOTE_FILE)
            block = blocks[number] = text_part(NOT_FETCHED)
        match block:
            case {"type": "text"}:
                parts.append(text_part(block["text"]))
            case {"type": "image", "source": {"media_type": kind, "data": data}}:
                parts.append(image_part(f"data:{kind};base64,{data}"))
            case {"type": "tool_reference", "tool_name": name}:
                loaded.add(name)
                parts.append(text_part(f"The tool {name} can now be called."))
            case {"type": "tool_use" | "tool_result" | "thinking" | "redacted_thinking"}:
                pass
            case _:
                parts.append(text_part(f"[{block['type']}]"))
    return parts


def _split_block(block: Json) -> tuple[Json, list[Json]]:
    """Give a block as a stream begins it, and the deltas that complete it."""
    match block["type"]:
        case "text":
            return block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        case "tool_use":
            arguments = orjson.dumps(block["input"]).decode()
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
        case "thinking":
            return block | {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block.get("signature", "")},
            ]
    return block, []
