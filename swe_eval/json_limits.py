"""Limits on one JSON value, so that a small file cannot fill the memory or the stack."""

import mmap
from collections.abc import Iterator
from typing import Any

MAX_DEPTH = 200
MAX_CONTAINERS = 4_000_000  # objects and lists
MAX_VALUES = 40_000_000
TOO_DEEP = f"past the limit of {MAX_DEPTH} levels. Flatten it."
NO_MEMORY = "does not fit in the memory that is free. Split it, or allow more."

_CHUNK_BYTES = 1024 * 1024
# What parsing takes, in bytes. orjson reserves 12 for each byte of its input.
_PER_BYTE, _PER_VALUE, _PER_CONTAINER = 13, 64, 128


class JsonLimitError(ValueError):
    """The message says which limit was passed, and what to do."""


def check_size(text: bytes) -> None:
    """Raise JsonLimitError before parsing, since orjson hangs or aborts if memory runs out."""
    if len(text) <= _CHUNK_BYTES:
        return
    containers = values = 0
    for syntax in _outside_strings(text):
        opened = syntax.count(b"{") + syntax.count(b"[")
        containers += opened
        values += opened + syntax.count(b",")
        if containers > MAX_CONTAINERS or values > MAX_VALUES:
            raise JsonLimitError(
                f"past the limit of {MAX_CONTAINERS:,} objects and lists, or {MAX_VALUES:,} "
                "values. Split it, or put one record on each line."
            )
    needed = len(text) * _PER_BYTE + values * _PER_VALUE + containers * _PER_CONTAINER
    try:
        # The pages are never touched, so this only asks whether the system would give them.
        mmap.mmap(-1, needed, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise JsonLimitError(NO_MEMORY) from None


def _outside_strings(text: bytes) -> Iterator[bytes]:
    """The text without its strings, a chunk at a time."""
    in_string, escape = False, b""
    for start in range(0, len(text), _CHUNK_BYTES):
        chunk = (escape + text[start : start + _CHUNK_BYTES]).replace(b"\\\\", b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        parts = chunk.replace(b'\\"', b"").split(b'"')
        yield b"".join(parts[1::2] if in_string else parts[::2])
        if len(parts) % 2 == 0:
            in_string = not in_string


def check_depth(data: Any) -> None:
    """Raise JsonLimitError for deep nesting, since orjson reads more than it can write again."""
    level: list[Any] = [[data]]
    for _ in range(MAX_DEPTH + 1):
        values = (v for each in level for v in (each.values() if type(each) is dict else each))
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return
    raise JsonLimitError(TOO_DEEP)
