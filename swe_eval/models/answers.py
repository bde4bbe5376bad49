"""Reading a provider's own answer, for what litellm refuses in it or passes over."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Any

from swe_eval.trajectory.events import Message

_USAGE = re.compile(r'(?<!\\)"(usage|usageMetadata)"\s*:\s*(?=\{)')

_SIGNED_FIELDS = ("extra_content", "provider_specific_fields")  # where a call has its signature


class ErrorAnswer(Exception):
    """An answer with status 200 that says that it is an error."""

    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(f"The provider answered with an error: {message}")
        self.status_code = status_code


@dataclass(frozen=True)
class Answer:
    """What the provider sent with status 200. Empty if it sent an error status, or nothing."""

    body: dict[str, Any] = field(default_factory=dict)  # only the usage, if the rest is unreadable
    is_garbled: bool = False  # it is no JSON object, as when a proxy cuts it off
    is_too_deep: bool = False  # only a call's arguments can be


def find_answer(logged: Iterable[object], error: BaseException | None) -> Answer:
    """Find the provider's answer in what litellm showed its logger, or in the error it raised."""
    causes = list(_with_causes(error))
    if any(_is_from_httpx(cause, "HTTPStatusError") for cause in causes):
        return Answer()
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
    return next(map(parse_answer, [*unlogged, *texts]), Answer())


def _is_from_httpx(value: object, class_name: str) -> bool:
    """Go by names, since litellm uses httpx and the providers' clients may use httpx2."""
    classes = type(value).__mro__
    return any(c.__name__ == class_name and c.__module__.startswith("httpx") for c in classes)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def parse_answer(text: str) -> Answer:
    """Parse an answer. One that cannot be parsed may have been paid for all the same."""
    try:
        body = json.loads(text)
    except RecursionError:
        return Answer(_usage_alone(text), is_too_deep=True)
    except ValueError:
        return Answer(_usage_alone(text), is_garbled=True)
    return Answer(body) if isinstance(body, dict) else Answer(is_garbled=True)


def _usage_alone(text: str) -> dict[str, Any]:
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
    choice, candidate = _first(answer.get("choices")), _first(answer.get("candidates"))
    with suppress(AttributeError, KeyError, TypeError):
        if isinstance(choice.get("message"), dict):
            return *_from_openai(choice["message"]), choice.get("finish_reason")
        if parts := candidate.get("content", {}).get("parts"):
            is_cut_off = candidate.get("finishReason") == "MAX_TOKENS"
            return *_from_gemini(parts), "length" if is_cut_off else "stop"
    return None


def _from_openai(given: Message) -> tuple[Message, str]:
    """Content may be a list of text and thinking parts, and a call may lack its wrapper."""
    content = given.get("content") or ""
    parts = content if isinstance(content, list) else [content]
    texts, thoughts = [], []
    for part in parts:
        if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
            thoughts.append(_text(part.get("thinking") or part.get("reasoning") or part))
        else:
            texts.append(_text(part))
    calls = []
    for call in given.get("tool_calls") or ():
        function = call.get("function") or call
        read = _call(function.get("name"), function.get("arguments"), call.get("id"))
        calls.append(read | {name: call[name] for name in _SIGNED_FIELDS if call.get(name)})
    kept = ("reasoning", "reasoning_details", "extra_content")
    message = _message(texts, calls) | {name: given[name] for name in kept if given.get(name)}
    if reasoning := _text(given.get("reasoning_content")):
        message["reasoning_content"] = reasoning
    return message, "\n".join(thoughts) or reasoning


def _from_gemini(parts: list[dict[str, Any]]) -> tuple[Message, str]:
    """Gemini leaves `args` out of a call that has none."""
    calls = []
    for part in parts:
        if function := part.get("functionCall"):
            call = _call(function.get("name"), function.get("args"), function.get("id"))
            if signature := part.get("thoughtSignature"):
                call["provider_specific_fields"] = {"thought_signature": signature}
            calls.append(call)
    texts = [_text(part) for part in parts if not part.get("thought")]
    return _message(texts, calls), "\n".join(_text(part) for part in parts if part.get("thought"))


def _message(texts: list[str], calls: list[dict[str, Any]]) -> Message:
    message: Message = {"role": "assistant", "content": "".join(texts) or None}
    return message | {"tool_calls": calls} if calls else message


def _call(name: object, arguments: object, call_id: object) -> dict[str, Any]:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}}


def _text(part: object) -> str:
    if isinstance(part, list):
        return "".join(map(_text, part))
    text = part.get("text") or part.get("refusal") if isinstance(part, dict) else part
    return text if isinstance(text, str) else ""


def _first(items: object) -> dict[str, Any]:
    first = items[0] if isinstance(items, list) and items else None
    return first if isinstance(first, dict) else {}
