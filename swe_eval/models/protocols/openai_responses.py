"""OpenAI's Responses API, which Codex uses."""

import re
import secrets
import time
from collections.abc import Iterable, Mapping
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
    parse_object,
    require_text,
    server_event,
    text_part,
)
from swe_eval.trajectory.events import ENCRYPTED, MAIN, Reply, ToolCall, Usage

_FIELDS = (
    *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "stream"),
    *("max_output_tokens", "temperature", "top_p", "reasoning", "text", "truncation", "store"),
    *("include", "prompt_cache_key", "prompt_cache_retention", "client_metadata", "metadata"),
)
_HEADERS = re.compile(r"openai-beta|originator|session-id|thread-id|x-(codex|openai)-[\w-]+")
_ENDINGS = ("response.completed", "response.incomplete")
_TOOL_SEARCH = "tool_search"  # a type of tool, which has no name
_CIPHERTEXT = re.compile(r"[\w+/=-]{80,}")
_TEXT_ARGUMENT = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input."}},
    "required": ["input"],
}


class OpenAIResponses(PassedApi):
    path = "/responses"

    def read_request(self, body: Json, headers: Mapping[str, str]) -> AgentRequest:
        if body.get("previous_response_id") or body.get("conversation"):
            raise ValueError("it has to send its whole history, since the gateway keeps none")
        removed: list[str] = []
        body = keep_fields(body, _FIELDS, removed)
        passed = {name: value for name, value in headers.items() if _HEADERS.fullmatch(name)}
        request = AgentRequest(body, passed, removed, parameters=_read_parameters(body))
        if "thread-id" in headers:
            request.sub_agent = headers["thread-id"] if "x-openai-subagent" in headers else MAIN
            request.parent = headers.get("x-codex-parent-thread-id")
        turn = parse_object(headers.get("x-codex-turn-metadata", "{}"))
        if turn.get("request_kind") == "compaction":
            request.purpose = "summary"

        _read_tools(body, request)
        if body.get("instructions"):
            request.messages.append({"role": "system", "content": as_parts(body["instructions"])})
        items = body["input"]
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            _read_item(item, request)
        if any(name.startswith("the tool") for name in removed):
            body.pop("tool_choice", None)  # which may demand one of them
        return request

    def write_answer(self, reply: Reply, request: AgentRequest) -> Json:
        items = [_write_call(call, request) for call in reply.calls]
        if reply.text or not items:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            items.insert(0, {"type": "message", "role": "assistant", "content": [part]})
        usage = reply.usage or Usage()
        return {
            "id": f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": request.body.get("model"),
            "status": "completed",
            "output": [
                item | {"id": f"item_{secrets.token_hex(12)}", "status": "completed"}
                for item in items
            ],
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": {"cached_tokens": usage.cache_read},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.prompt + usage.output,
            },
        }

    def write_stream(self, answer: Json) -> bytes:
        beginning: Json = answer | {"output": [], "status": "in_progress", "usage": None}
        events: list[Json] = [{"type": "response.created", "response": beginning}]
        for index, item in enumerate(answer["output"]):
            for stage in ("added", "done"):
                kind = f"response.output_item.{stage}"
                events.append({"type": kind, "output_index": index, "item": item})
        events.append({"type": "response.completed", "response": answer})
        return b"".join(server_event(e | {"sequence_number": n}) for n, e in enumerate(events))

    def write_error(self, message: str, *, is_overflow: bool = False) -> Json:
        code = "context_length_exceeded" if is_overflow else "invalid_prompt"
        return {"error": {"type": "invalid_request_error", "code": code, "message": message}}

    def write_stream_error(self, error: Json) -> bytes:
        return server_event({"type": "response.failed", "response": {"status": "failed", **error}})

    def with_settings(self, body: Json, model: str, parameters: Mapping[str, Any]) -> Json:
        body = body | {name: value for name, value in parameters.items() if name in _FIELDS}
        if effort := parameters.get("reasoning_effort"):
            body["reasoning"] = (body.get("reasoning") or {}) | {"effort": effort}
        if tokens := parameters.get("max_completion_tokens") or parameters.get("max_tokens"):
            body["max_output_tokens"] = tokens
        return body | {"model": model}

    def write_check(self, text: str) -> Json:
        return {"input": [{"role": "user", "content": text}], "store": False}

    def is_content(self, event: Json) -> bool:
        kind = str(event.get("type"))
        if kind == "response.output_item.done":
            return bool(event["item"]["type"] != "reasoning")
        return kind.endswith(".delta") and "reasoning" not in kind

    def is_last(self, event: Json) -> bool:
        return event.get("type") in _ENDINGS

    def collect(self, events: Iterable[Json]) -> Json:
        answer: Json = {}
        items = []
        for event in events:
            if event.get("type") == "response.output_item.done":
                items.append(event["item"])
            answer |= event.get("response") or {}
        return answer | {"output": items or answer.get("output") or []}

    def read_answer(self, answer: Json) -> Reply:
        texts, thoughts, calls = [], [], []
        for item in answer["output"]:
            parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
            if item["type"] == "reasoning":
                thoughts += [part["text"] for part in parts if part.get("text")]
            elif item["type"] == "message":
                texts += [part.get("text") or part.get("refusal") or "" for part in parts]
            elif "call_id" in item:
                name, arguments = _name_and_arguments(item)
                calls.append(ToolCall(id=item["call_id"], name=name, arguments=arguments))
        cut_short_by = (answer.get("incomplete_details") or {}).get("reason")
        ending = "tool_calls" if calls else "stop"
        return Reply(
            text="\n".join(texts),
            reasoning="\n".join(thoughts),
            calls=calls,
            finish_reason="length"
            if cut_short_by == "max_output_tokens"
            else cut_short_by or ending,
            model=answer.get("model"),
        )


def _read_parameters(body: Json) -> Json:
    parameters: Json = {name: body[name] for name in ("temperature", "top_p") if name in body}
    if effort := (body.get("reasoning") or {}).get("effort"):
        parameters["reasoning_effort"] = effort
    return parameters


def _read_tools(holder: Json, request: AgentRequest, namespace: str | None = None) -> None:
    """Read the tools of a request, an item or a namespace, and remove the provider's own."""
    kept = []
    for tool in holder.get("tools") or ():
        kind = tool["type"]
        is_own_search = kind == _TOOL_SEARCH and tool.get("execution") == "client"
        if kind == "namespace":
            _read_tools(tool, request, tool["name"])
        elif kind in ("function", "custom") or is_own_search:
            name = require_text(tool.get("name", kind))
            request.originals[name] = tool | {"namespace": namespace}
            request.tools[name] = _as_function(name, tool)
        elif kind not in ("local_shell", "apply_patch"):
            request.removed.append(f"the tool {kind}")
            continue
        kept.append(tool)
    if holder.get("tools"):
        holder["tools"] = kept


def _as_function(name: str, tool: Json) -> Json:
    description = tool.get("description") or ""
    if tool["type"] != "custom":
        parameters = tool.get("parameters") or {"type": "object", "properties": {}}
        return {"name": name, "description": description, "parameters": parameters}
    if grammar := (tool.get("format") or {}).get("definition"):
        description += f"\n\nPass the text as `input`. It has this grammar:\n{grammar}"
    return {"name": name, "description": description, "parameters": _TEXT_ARGUMENT}


def _name_and_arguments(item: Json) -> tuple[str, str]:
    """Give a call's tool and arguments. A free-form tool's are plain text."""
    name = item.get("name") or item["type"].removesuffix("_call")
    given = next(
        (item[key] for key in ("arguments", "input", "action", "operation") if key in item), ""
    )
    return name, given if isinstance(given, str) else orjson.dumps(given).decode()


def _read_item(item: Json, request: AgentRequest) -> None:
    """Add an item of the input to the request's messages."""
    kind, messages = item.get("type", "message"), request.messages
    _read_tools(item, request)
    if kind.endswith("_output") and "call_id" in item:
        output = item.get("output") or ", ".join(t.get("name", "") for t in item.get("tools", ()))
        content = _read_parts(as_parts(output), request)
        call_id = require_text(item["call_id"])
        messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
    elif "call_id" in item or item.get("role") == "assistant":
        if not (messages and messages[-1]["role"] == "assistant"):  # one reply has several items
            messages.append({"role": "assistant", "content": [], "tool_calls": []})
        if "call_id" in item:
            name, arguments = _name_and_arguments(item)
            given = {"input": arguments} if kind == "custom_tool_call" else arguments
            messages[-1]["tool_calls"].append(function_call(item["call_id"], name, given))
        else:
            messages[-1]["content"] += _read_parts(as_parts(item["content"]), request)
    elif kind != "reasoning" and item.get("content"):
        role = "system" if item.get("role") in ("system", "developer") else "user"
        messages.append({"role": role, "content": _read_parts(as_parts(item["content"]), request)})


def _read_parts(given: list[Json], request: AgentRequest) -> list[Json]:
    """Convert parts. One that the provider would fetch is replaced, in `given` too."""
    parts = []
    for number, part in enumerate(given):
        address = str(part.get("image_url") or part.get("file_url") or "data:")
        if part.get("file_id") or not address.startswith("data:"):
            request.removed.append(REMOTE_FILE)
            part = given[number] = {"type": "input_text", "text": NOT_FETCHED}
        match part:
            case {"text": text}:
                parts.append(text_part(text))
            case {"image_url": str(data_url)}:
                parts.append(image_part(data_url))
            case {"encrypted_content": text}:  # one agent's message to another
                parts.append(text_part(ENCRYPTED if _CIPHERTEXT.fullmatch(text) else text))
            case _:
                parts.append(text_part(f"[{part['type']}]"))
    return parts


def _write_call(call: ToolCall, request: AgentRequest) -> Json:
    tool = request.originals.get(call.name, {})
    item: Json = {"call_id": call.id}
    if tool.get("type") == _TOOL_SEARCH:
        arguments = call.parsed_arguments() or {}
        return item | {"type": "tool_search_call", "execution": "client", "arguments": arguments}
    item["name"] = call.name
    if tool.get("namespace"):
        item["namespace"] = tool["namespace"]
    if request.takes_text(call.name):
        return item | {"type": "custom_tool_call", "input": call.arguments}
    return item | {"type": "function_call", "arguments": call.arguments}
