"""Reading a provider's own response: its content, its tokens and charges, and its errors."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from traceback import walk_tb
from typing import Any

from swe_eval.trajectory.events import Message, Usage

_USAGE = re.compile(r'(?<!\\)"(usage|usageMetadata)"\s*:\s*(?=\{)')
_MAX_BELIEVABLE = 1e15  # tokens or dollars
_SIGNED_FIELDS = ("extra_content", "provider_specific_fields")  # where a call has its signature

_OVERFLOW = re.compile(
    r"context.{0,3}(length|window|size|limit)"
    r"|(prompt|input|request|conversation) is too (long|large)"
    r"|maximum (context|prompt|sequence) length|max(imum)?.model.len"
    r"|input (token count|length).{0,40}exceeds|exceeds?.{0,40}(token limit|maximum.{0,20}tokens)"
    r"|max_new_tokens. must be <=|reduce the length of the (messages|prompt)"
    r"|range of input length should be"  # DashScope
    # vLLM, when the prompt leaves no room to answer
    r"|max_(completion_)?tokens.{0,40}(must be at least 1, got (0|-\d)|is too large)",
    re.IGNORECASE,
)
# A busy server may speak of tokens too, but they are not this conversation's.
_TOO_MANY_TOKENS = re.compile(r"too many (input )?tokens", re.IGNORECASE)
_BUSY = re.compile(
    r"in.flight|queued|overloaded|at capacity|please wait|try again (later|in)"
    r"|tokens per (min|day)",
    re.IGNORECASE,
)
_STALE_THINKING = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?(redacted_)?thinking",
    re.IGNORECASE,
)
# The server points at a field of the request, so it is not refusing what the agent said or did.
_MALFORMED_REQUEST = re.compile(r"messages(\.|\[)\d+\]?\.\w|roles must alternate")
# Trouble with the account, under a status that does not say so.
_ACCOUNT = re.compile(
    r"insufficient.quota|OpenAI.*exceeded your current quota|credit balance is too low"
    r"|reached your specified (workspace )?API usage limits|enforced_spend_limit_reached"
    r"|API_KEY_INVALID|(Gemini|Vertex)(?s:.*)FAILED_PRECONDITION",
    re.IGNORECASE,
)
_UNPARSABLE_CALL = re.compile(
    r"tool_use_failed|failed to parse (input at pos|tool call)|error parsing tool call"
    r"|MALFORMED_FUNCTION_CALL",
    re.IGNORECASE,
)


class ErrorAnswer(Exception):
    """An answer with status 200 that says that it is an error."""

    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(f"The provider answered with an error: {message}")
        self.status_code = status_code


@dataclass(frozen=True)
class RawResponse:
    """What the provider sent with status 200. Empty if it sent an error status, or nothing."""

    body: dict[str, Any] = field(default_factory=dict)  # only the usage, if the rest is unreadable
    is_garbled: bool = False  # it is no JSON object, as when a proxy cuts it off
    is_too_deep: bool = False  # only a call's arguments can be


def find_answer(logged: Iterable[object], error: BaseException | None) -> RawResponse:
    """Find the provider's answer in what litellm showed its logger, or in the error it raised."""
    causes = list(_with_causes(error))
    if any(_is_from_httpx(cause, "HTTPStatusError") for cause in causes):
        return RawResponse()
    # litellm parses Gemini's answer before it logs it. If that fails, the answer and the usage in
    # it are left only in the traceback.
    unlogged = [
        held.text
        for cause in causes
        for frame, _ in walk_tb(cause.__traceback__)
        for held in frame.f_locals.values()
        if _is_from_httpx(held, "Response") and held.status_code == 200 and held.is_closed
    ]
    texts = [text for text in logged if isinstance(text, str) and text.lstrip().startswith("{")]
    return next(map(parse_answer, [*unlogged, *texts]), RawResponse())


def _is_from_httpx(value: object, class_name: str) -> bool:
    """Tell whether `value` is of one of httpx's classes.

    It goes by names, since litellm uses httpx and the providers' clients may use httpx2.
    """
    classes = type(value).__mro__
    return any(c.__name__ == class_name and c.__module__.startswith("httpx") for c in classes)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def parse_answer(text: str) -> RawResponse:
    """Parse an answer. One that cannot be parsed may have been paid for all the same."""
    try:
        body = json.loads(text)
    except RecursionError:
        return RawResponse(_salvage_usage(text), is_too_deep=True)
    except ValueError:
        return RawResponse(_salvage_usage(text), is_garbled=True)
    return RawResponse(body) if isinstance(body, dict) else RawResponse(is_garbled=True)


def _salvage_usage(text: str) -> dict[str, Any]:
    """Pick the usage out of an answer that cannot be parsed as a whole."""
    for found in _USAGE.finditer(text):
        with suppress(ValueError, RecursionError):
            return {found[1]: json.JSONDecoder().raw_decode(text, found.end())[0]}
    return {}


def error_in(answer: dict[str, Any]) -> ErrorAnswer | None:
    """Find an error that a server reports with status 200, as when it fails in mid-reply."""
    choice = _first(answer.get("choices"))
    error = answer.get("error") or choice.get("error")
    if not error and answer.get("object") == "error":
        error = answer
    if not error and choice.get("finish_reason") == "error":
        error = "its reply ended with the reason 'error'"
    if not error:
        return None
    code = str(error.get("code", "")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
    return ErrorAnswer(error if isinstance(error, str) else json.dumps(error), status)


def message_in(answer: dict[str, Any]) -> tuple[Message, str, str | None] | None:
    """Read the message, its reasoning and its finish reason, if the answer has a message."""
    choice = _first(answer.get("choices"))
    candidate = _first(answer.get("candidates"))
    with suppress(AttributeError, KeyError, TypeError):
        if isinstance(choice.get("message"), dict):
            return *_from_openai(choice["message"]), choice.get("finish_reason")
        if parts := candidate.get("content", {}).get("parts"):
            is_cut_off = candidate.get("finishReason") == "MAX_TOKENS"
            return *_from_gemini(parts), "length" if is_cut_off else "stop"
    return None


def _from_openai(given: Message) -> tuple[Message, str]:
    """Read a message in OpenAI's shape, and its reasoning.

    Content may be a list of text and thinking parts, and a call may lack its wrapper.
    """
    content = given.get("content") or ""
    parts = content if isinstance(content, list) else [content]
    texts, thoughts = [], []
    for part in parts:
        if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
            thoughts.append(_read_text(part.get("thinking") or part.get("reasoning") or part))
        else:
            texts.append(_read_text(part))
    calls = []
    for call in given.get("tool_calls") or ():
        function = call.get("function") or call
        read = _build_call(function.get("name"), function.get("arguments"), call.get("id"))
        calls.append(read | {name: call[name] for name in _SIGNED_FIELDS if call.get(name)})
    kept = ("reasoning", "reasoning_details", "extra_content")
    message = _build_message(texts, calls) | {name: given[name] for name in kept if given.get(name)}
    if reasoning := _read_text(given.get("reasoning_content")):
        message["reasoning_content"] = reasoning
    return message, "\n".join(thoughts) or reasoning


def _from_gemini(parts: list[dict[str, Any]]) -> tuple[Message, str]:
    """Read a message in Gemini's shape, and its reasoning.

    Gemini leaves `args` out of a call that has none.
    """
    calls = []
    for part in parts:
        if function := part.get("functionCall"):
            call = _build_call(function.get("name"), function.get("args"), function.get("id"))
            if signature := part.get("thoughtSignature"):
                call["provider_specific_fields"] = {"thought_signature": signature}
            calls.append(call)
    texts = [_read_text(part) for part in parts if not part.get("thought")]
    return _build_message(texts, calls), "\n".join(
        _read_text(part) for part in parts if part.get("thought")
    )


def _build_message(texts: list[str], calls: list[dict[str, Any]]) -> Message:
    message: Message = {"role": "assistant", "content": "".join(texts) or None}
    return message | {"tool_calls": calls} if calls else message


def _build_call(name: object, arguments: object, call_id: object) -> dict[str, Any]:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}}


def _read_text(part: object) -> str:
    """Give the text of a part of a message, or of a list of parts."""
    if isinstance(part, list):
        return "".join(map(_read_text, part))
    if isinstance(part, dict):
        part = part.get("text") or part.get("refusal")
    return part if isinstance(part, str) else ""


def _first(items: object) -> dict[str, Any]:
    first = items[0] if isinstance(items, list) and items else None
    return first if isinstance(first, dict) else {}


def usage_in(answer: dict[str, Any]) -> Usage | None:
    """Read the tokens from an answer in OpenAI's, Anthropic's or Gemini's shape."""
    if gemini := _read_section(answer, "usageMetadata"):
        thoughts = _read_count(gemini, "thoughtsTokenCount")
        return _build_usage(
            prompt=_read_count(gemini, "promptTokenCount"),
            output=_read_count(gemini, "candidatesTokenCount") + thoughts,
            cache_read=_read_count(gemini, "cachedContentTokenCount"),
            reasoning=thoughts,
        )
    reported = _read_section(answer, "usage")
    sent = _read_section(reported, "prompt_tokens_details") or _read_section(
        reported, "input_tokens_details"
    )
    read = _read_count(sent, "cached_tokens") or _read_count(
        reported, "cache_read_input_tokens", "prompt_cache_hit_tokens"
    )
    written = _read_count(sent, "cache_creation_tokens", "cache_write_tokens") or _read_count(
        reported, "cache_creation_input_tokens"
    )
    # Only Anthropic's count of input leaves out the cached tokens.
    prompt = _read_count(reported, "prompt_tokens") or (
        _read_count(reported, "input_tokens")
        + _read_count(reported, "cache_read_input_tokens")
        + _read_count(reported, "cache_creation_input_tokens")
    )
    output = _read_count(reported, "completion_tokens", "output_tokens")
    received = _read_section(reported, "completion_tokens_details") or _read_section(
        reported, "output_tokens_details"
    )
    has_detail = received.get("reasoning_tokens") is not None  # SGLang counts it one level up
    reasoning = _read_count(received if has_detail else reported, "reasoning_tokens")
    # Some servers bill reasoning, and count it in the total but not in the completion.
    uncounted = max(_read_count(reported, "total_tokens") - prompt - output, 0) if prompt else 0
    if not uncounted and reasoning > output:
        uncounted = reasoning
    return _build_usage(prompt, output + uncounted, read, written, reasoning or uncounted)


def hour_long_cache_tokens(answer: dict[str, Any]) -> int:
    """Count the tokens that Anthropic cached for an hour, which costs more than its usual cache."""
    written = _read_section(_read_section(answer, "usage"), "cache_creation")
    return _read_count(written, "ephemeral_1h_input_tokens")


def billed_cost(answer: dict[str, Any]) -> float | None:
    """Read the dollars that a router says an answer cost, if it says."""
    reported = _read_section(answer, "usage")
    if (fee := router_fee(answer)) is None:
        return _read_number(reported.get("cost"))
    upstream = _upstream_cost(reported)
    return fee + upstream if upstream else None


def router_fee(answer: dict[str, Any]) -> float | None:
    """Read the router's own fee, if the provider bills the rest to the customer's own key."""
    reported = _read_section(answer, "usage")
    cost = _read_number(reported.get("cost")) or 0
    return cost if reported.get("is_byok", _upstream_cost(reported) > cost) else None


def _upstream_cost(reported: dict[str, Any]) -> float:
    return _read_number(_read_section(reported, "cost_details").get("upstream_inference_cost")) or 0


def _build_usage(
    prompt: int, output: int, cache_read: int = 0, cache_write: int = 0, reasoning: int = 0
) -> Usage | None:
    if not (prompt or output):  # litellm invents zeros when it is told nothing
        return None
    return Usage(
        input=max(prompt - cache_read - cache_write, 0),
        cache_read=cache_read,
        cache_write=cache_write,
        output=output,
        reasoning=reasoning,
    )


def _read_section(data: dict[str, Any], name: str) -> dict[str, Any]:
    section = data.get(name)
    return section if isinstance(section, dict) else {}


def _read_count(data: dict[str, Any], *names: str) -> int:
    """Give the first of these counts that is there and not 0."""
    counts = (_read_number(data.get(name)) for name in names)
    return next((int(count) for count in counts if count), 0)


def _read_number(value: object) -> float | None:
    if isinstance(value, int | float) and 0 <= value < _MAX_BELIEVABLE:  # which also leaves out NaN
        return float(value)
    return None


class Meaning(Enum):
    """What a failed request means for the attempt that sent it."""

    PASSING = auto()  # worth sending again
    RATE_LIMITED = auto()  # likewise, and every worker should slow down
    EMPTY = auto()  # an answer with no message in it
    OVERFLOW = auto()
    STALE_THINKING = auto()  # the thinking that was sent back no longer fits what precedes it
    UNPARSABLE_CALL = auto()  # the server could not read the model's own call
    REJECTED = auto()  # the key, the credit or the model's name: every attempt would fail alike
    FORBIDDEN = auto()  # either the key, or a firewall or moderation that blocks one conversation
    MALFORMED_REQUEST = auto()
    BROKEN_OFF = auto()  # a stream failed when an agent had been sent part of it
    FINAL = auto()  # any other refusal


def meaning_of(error: BaseException) -> Meaning:
    """Classify a provider's error by its status and its words."""
    status = getattr(error, "status_code", None)
    text = str(error)
    if status in (401, 402, 404) or _ACCOUNT.search(text):
        return Meaning.REJECTED
    if status == 403:
        return Meaning.FORBIDDEN
    if status == 429:  # before overflow, since rate limits speak of tokens too
        # One request that is more than a minute's allowance fails however long we wait.
        return Meaning.FINAL if "Request too large for" in text else Meaning.RATE_LIMITED
    if isinstance(error, TimeoutError):
        return Meaning.PASSING
    if _UNPARSABLE_CALL.search(text):
        return Meaning.UNPARSABLE_CALL
    if _STALE_THINKING.search(text):
        return Meaning.STALE_THINKING
    # Some servers, and proxies, give an overflow as 500 or 502. These three never are one.
    if status in (503, 504, 529):
        return Meaning.PASSING
    is_server_error = isinstance(status, int) and (status >= 500 or status in (408, 409))
    if (
        type(error).__name__ == "ContextWindowExceededError"
        or _OVERFLOW.search(text)
        or (_TOO_MANY_TOKENS.search(text) and not is_server_error)
    ):
        return Meaning.PASSING if is_busy(error) else Meaning.OVERFLOW
    if is_server_error:
        return Meaning.PASSING
    return Meaning.MALFORMED_REQUEST if _MALFORMED_REQUEST.search(text) else Meaning.FINAL


def is_busy(error: BaseException) -> bool:
    """Tell whether the provider says that it has too much to do."""
    return getattr(error, "status_code", None) in (503, 529) or bool(_BUSY.search(str(error)))


def retry_after(error: BaseException | None) -> float | None:
    """Read the seconds that the provider asked us to wait."""
    headers = getattr(error, "litellm_response_headers", None) or {}
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    delay = re.search(r'"retryDelay": *"(\d+(\.\d+)?)s"', str(error))  # Gemini sends no header
    return float(delay[1]) if delay else None
