"""JavaScript's values as Python's, as far as they can be known from a script's source."""

import json
import re
from contextlib import suppress
from typing import Any

UNKNOWN: Any = object()
_FORGOTTEN: Any = object()  # all that is left in an array or an object that may have been changed
# These neither change their arguments nor call them.
ONLY_READ = ("text", "notify", "image", "store", "String", "JSON.stringify", "Array.isArray")
_MAX_TEXT_LENGTH = 10_000_000
_ESCAPE = re.compile(r"\\(?:x(\w\w)|u(\w{4})|u\{(\w{1,6})\}|(\r\n|.))", re.DOTALL)
_ESCAPED = dict(zip("ntrbfv0", "\n\t\r\b\f\v\0", strict=True)) | {"\n": "", "\r\n": ""}


class TooMuchWork(Exception):
    """A script is too long, or recurses too deeply, to be followed."""


def is_whole(value: Any, kind: type[list[Any] | dict[Any, Any]]) -> bool:
    """Tell whether a value is an array, or an object, whose entries are all on record."""
    if isinstance(value, list):
        return kind is list and value[:1] != [_FORGOTTEN]
    return kind is dict and isinstance(value, dict) and _FORGOTTEN not in value


def forget(container: list[Any] | dict[Any, Any]) -> list[Any]:
    """Mark an array or an object as no longer known, under all its names, and give what it held."""
    held = [*container.values()] if isinstance(container, dict) else [*container]
    container.clear()
    if isinstance(container, dict):
        container[_FORGOTTEN] = _FORGOTTEN
    else:
        container.append(_FORGOTTEN)
    return held


def unescape(written: str) -> Any:
    """Give the text that the inside of a string literal stands for."""

    def character(escape: re.Match[str]) -> str:
        if escape[4] is None:
            return chr(int(escape[1] or escape[2] or escape[3], 16))
        return _ESCAPED.get(escape[4], escape[4])

    with suppress(ValueError):
        text = _ESCAPE.sub(character, written)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins pairs
    return UNKNOWN


def as_text(value: Any) -> Any:
    """Give a value as it would stand in a template string."""
    return str(value) if type(value) in (str, int) else UNKNOWN


def join(pieces: list[Any], separator: str = "") -> Any:
    """Join values as text, if all are known."""
    texts = [as_text(piece) for piece in pieces]
    if UNKNOWN in texts:
        return UNKNOWN
    if sum(map(len, texts)) + len(separator) * len(texts) > _MAX_TEXT_LENGTH:
        raise TooMuchWork
    return separator.join(texts)


def add(left: Any, right: Any) -> Any:
    """Give the value of `left + right`."""
    if type(left) is type(right) is int:
        return left + right if left + right < 2**53 else UNKNOWN
    return join([left, right])


def call_method(name: str, target: Any, method: str | None, arguments: list[Any]) -> Any:
    """Give the value of a call to one of the built-ins with which scripts put commands together."""
    match name, method, arguments:
        case "JSON.stringify", _, [str(text)]:
            return json.dumps(text, ensure_ascii=False)
        case "Promise.all", _, [list(results)]:
            return results
        case "Object.entries", _, [fields] if is_whole(fields, dict):
            return [[key, value] for key, value in fields.items()]
        case _, "join", [str(separator)] if is_whole(target, list):
            return join(target, separator)
        case _, "entries", [] if is_whole(target, list):
            return [[number, item] for number, item in enumerate(target)]
        case _, "trim", [] if isinstance(target, str):
            return target.strip()
    return UNKNOWN
