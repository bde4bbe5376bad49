"""The line syntax of iCalendar files (RFC 5545)."""

from collections.abc import Iterable

LIMIT = 75
NEWLINE = "\r\n"

_ESCAPES = str.maketrans({"\\": "\\\\", ";": "\\;", ",": "\\,", "\n": "\\n", "\r": None})


def escape(text: str) -> str:
    """Make free text safe to use as a property's value."""
    return text.translate(_ESCAPES)


def fold(line: str) -> str:
    """Break a long line. Each continuation opens with a space, which counts towards the limit."""
    pieces = []
    while len(line) > LIMIT:
        pieces.append(line[:LIMIT])
        line = " " + line[LIMIT:]
    return NEWLINE.join([*pieces, line])


def serialise(properties: Iterable[tuple[str, str]]) -> str:
    return "".join(fold(f"{name}:{value}") + NEWLINE for name, value in properties)
