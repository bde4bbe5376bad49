"""Plain chat completions: the requests and answers that litellm would pass on unchanged.

These need neither its import nor its work at each step. Each function here accepts only what it
knows to be plain, and all else is left to litellm. tests/unit/models/test_plain_chat.py compares
the two.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from swe_eval import __version__
from swe_eval.models.litellm_setup import OFFLINE_VARIABLES, is_imported_by_user, may_be_listed
from swe_eval.models.profiles import Profile
from swe_eval.trajectory.events import Message

PROVIDERS = ("openai", "hosted_vllm", "openrouter")
_OPENROUTER = "https://openrouter.ai/api/v1"
# litellm has rules of its own for these models, wherever they are served.
_SPECIAL_NAME = re.compile(
    r"gpt-(?!oss)|(^|/)o\d|codex|chat-latest|claude|ft:|(^|/)(responses|chat_completions)/"
    r"|^openrouter/|^$",
    re.IGNORECASE,
)
# An address with no login or query in it. litellm has rules for OpenAI's, Azure's and whole paths.
_ADDRESS = re.compile(r"(?!.*(openai\.(com|azure)|completions))https?://[\w.:\[\]-]+[\w./-]*")
# Variables that may change what litellm sends, and those of them that are followed here too.
_SETTING = re.compile(r"LITELLM|^(OPENAI|EXPERIMENTAL_OPENAI|OPENROUTER|OR|HOSTED_VLLM|SSL)_")
_FOLLOWED = re.compile(r"(?!OR_).*_API_KEY|SSL_CERT_(FILE|DIR)|.*_(API_BASE|BASE_URL)")

_NUMBERS = (
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "seed"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
_CHOICES = {
    "reasoning_effort": ("low", "medium", "high"),
    "tool_choice": ("auto", "required"),
    "parallel_tool_calls": (True, False),
}
_EXTRA_FIELDS = {*_NUMBERS, "chat_template_kwargs", "provider", "reasoning"}
ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
# litellm takes these out of a tool's schema for some servers.
_SPECIAL_IN_SCHEMA = re.compile(
    rb'"(additionalProperties|patternProperties|strict|cache_control)":|"pattern":"'
)

_REASONING = ("reasoning", "reasoning_details")  # which litellm files as the provider's own
_MESSAGE_FIELDS = {"role", "content", "tool_calls", "reasoning_content", "annotations", *_REASONING}
_USUALLY_NULL = {"refusal", "audio", "function_call"}
# Other names for the counts among the prompt's details. If the two differ, litellm chooses.
_OTHER_NAMES = {
    "prompt_cache_hit_tokens": "cached_tokens",
    "cache_read_input_tokens": "cached_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "cache_creation_tokens": "cache_write_tokens",
}


def plain_provider(name: str) -> str | None:
    """Give the provider, if it is among `PROVIDERS` and nothing special applies to the model."""
    provider, _, bare_name = name.partition("/")
    if provider not in PROVIDERS or _SPECIAL_NAME.search(bare_name) or is_imported_by_user():
        return None
    for variable in filter(_SETTING.search, os.environ):
        is_ours = OFFLINE_VARIABLES.get(variable) == os.environ[variable]
        if not (is_ours or _FOLLOWED.fullmatch(variable)):
            return None
    return None if provider == "openai" and may_be_listed(provider, bare_name) else provider


@dataclass(frozen=True)
class PlainRoute:
    """Where the plain requests to a model go, and all that they carry but messages and tools."""

    url: str
    headers: dict[str, str]
    fields: dict[str, Any]

    def write_body(self, messages: bytearray, tools: list[dict[str, Any]]) -> bytes | None:
        """Write a request around a JSON list of messages. None if the tools are not plain."""
        if tools:
            fields = self.fields | {"tools": [{"type": "function", "function": t} for t in tools]}
        else:
            fields = {k: v for k, v in self.fields.items() if k not in ONLY_WITH_TOOLS}
        rest = orjson.dumps(fields)
        has_usual_keys = all(tool.keys() <= {"name", "description", "parameters"} for tool in tools)
        if not has_usual_keys or _SPECIAL_IN_SCHEMA.search(rest):
            return None
        return b"".join((b'{"messages":', messages, b",", rest[1:]))


def find_route(
    profile: Profile, parameters: Mapping[str, Any], key: str | None
) -> PlainRoute | None:
    """Give the route to a model, if its address, headers and parameters are all plain."""
    if not (provider := plain_provider(profile.model)):
        return None
    address = profile.api_base or ""
    if not address and provider == "openrouter":
        address = os.environ.get("OPENROUTER_API_BASE") or _OPENROUTER
    if (
        not _ADDRESS.fullmatch(address)
        or any(name.lower() in ("authorization", "content-type") for name in profile.headers)
        or not all(_is_plain_parameter(*parameter) for parameter in parameters.items())
        or not parameters.keys().isdisjoint(parameters.get("extra_body", ()))
    ):
        return None
    fields = {"model": profile.model.partition("/")[2], **parameters}
    fields |= fields.pop("extra_body", {})
    if provider == "openrouter":
        fields["usage"] = {"include": True}  # has it say what it charged
    key = key or os.environ.get(f"{provider.upper()}_API_KEY") or "fake-api-key"  # as litellm's
    headers = {
        "accept": "application/json",
        "accept-encoding": "gzip, deflate",
        "authorization": f"Bearer {key}",
        "content-type": "application/json",
        "user-agent": f"swe-eval/{__version__}",
    }
    headers |= {name.lower(): value for name, value in profile.filled_headers().items()}
    return PlainRoute(f"{address.rstrip('/')}/chat/completions", headers, fields)


def _is_plain_parameter(name: str, value: object) -> bool:
    if name == "extra_body":
        return isinstance(value, dict) and value.keys() <= _EXTRA_FIELDS
    if name in _NUMBERS:
        return isinstance(value, int | float) and abs(value) < 2**63  # which also leaves out NaN
    return value in _CHOICES.get(name, ())


def is_plain_message(message: Message, *, is_first: bool) -> bool:
    """Tell whether litellm would send a message, which has no null field, as it is."""
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls", [])
    return (
        message.keys() <= {*_MESSAGE_FIELDS, "tool_call_id"}
        and (role in ("user", "assistant", "tool") or (role == "system" and is_first))
        and (isinstance(content, str) or (content is None and bool(calls)))
        and isinstance(message.get("reasoning_content", ""), str)
        and all(map(_is_plain_call, calls))
    )


def _is_plain_call(call: Any) -> bool:
    match call:
        case {
            "id": str(call_id),
            "type": "function",
            "function": {"name": str(name), "arguments": str(), **more},
        }:
            is_usual = not more and call.keys() <= {"id", "type", "function", "index"}
            # litellm unpacks calls of this name, and takes a signature out of such an id.
            is_special = name == "multi_tool_use.parallel" or "__thought__" in call_id
            return is_usual and bool(call_id) and not is_special and None not in call.values()
    return False


def read_plain_answer(answer: Any) -> tuple[Message, str] | None:
    """Give an answer's message and finish reason as litellm would. None if it is not plain."""
    match answer:
        case {
            "model": str(),
            "usage": {"prompt_tokens": int(), "completion_tokens": int()} as usage,
            "choices": [
                {
                    "message": {"role": "assistant"} as given,
                    "finish_reason": "stop" | "length" | "tool_calls" as finish,
                }
            ],
        } if _is_plain_usage(usage) and _is_plain_reply(given):
            message = _as_litellm_gives(given)
            return message, "tool_calls" if finish == "stop" and "tool_calls" in message else finish
    return None


def _is_plain_usage(usage: Mapping[str, Any]) -> bool:
    """Tell whether the counts and the cost are numbers, under their usual names."""
    sent = usage.get("prompt_tokens_details") or {}
    received = usage.get("completion_tokens_details") or {}
    if not (isinstance(sent, dict) and isinstance(received, dict)):
        return False
    for name, value in (*usage.items(), *sent.items(), *received.items()):
        if value is None:
            continue
        if name == "cost" and not isinstance(value, int | float):
            return False
        if name.endswith("_tokens") and not isinstance(value, int):
            return False
        if name in _OTHER_NAMES and value != sent.get(_OTHER_NAMES[name]):
            return False
    return True


def _is_plain_reply(given: Message) -> bool:
    calls = given.get("tool_calls")
    others = given.keys() - _MESSAGE_FIELDS
    content = given.get("content")
    texts = content, given.get("reasoning"), given.get("reasoning_content")
    return (
        all(name in _USUALLY_NULL and given[name] is None for name in others)
        and given.get("annotations") in (None, [])
        and all(text is None or isinstance(text, str) for text in texts)
        and not (content or "").startswith(("<think", "<budget"))  # which litellm splits off
        and (calls is None or (isinstance(calls, list) and all(map(_is_plain_call, calls))))
    )


def _as_litellm_gives(given: Message) -> Message:
    message = {
        "content": given.get("content"),
        "role": "assistant",
        "tool_calls": given.get("tool_calls") or None,
        "reasoning_content": given.get("reasoning_content", given.get("reasoning")),
        "provider_specific_fields": {key: given[key] for key in _REASONING if key in given} or None,
        "annotations": given.get("annotations"),
    }
    return {key: value for key, value in message.items() if value is not None}
