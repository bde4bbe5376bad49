"""One time that an attempt did something, and the quotation that shows it."""

import re
from typing import NamedTuple

from swe_eval.analysis.failure.quoting import quote_code
from swe_eval.analysis.mentions import strip_markup

MAX_QUOTE_LENGTH = 100
_READ_LENGTH = 10 * MAX_QUOTE_LENGTH  # leaves room for colours and white space
_LEAD_IN = 60  # characters that are quoted before a match
_FRAMING = re.compile(r"^(OBSERVATION:|EXECUTION RESULT of \[\w+\]:)|</?tool_use_error>")


class Occurrence(NamedTuple):
    step: int
    detail: str


def quote(text: str) -> str:
    """Quote the start of a command or a message, on one line."""
    words = _FRAMING.sub("", strip_markup(text[:_READ_LENGTH])).replace("`", "'").split()
    return quote_code(" ".join(words), MAX_QUOTE_LENGTH)


def quote_line(found: re.Match[str]) -> str:
    """Quote the line in which a pattern was found, from shortly before the match."""
    text, at = found.string, found.start()
    start = text.rfind("\n", 0, at + 1) + 1
    if at - start > _LEAD_IN:
        start = max(text.find(" ", at - _LEAD_IN, at), at - _LEAD_IN)
    return quote(text[start : start + _READ_LENGTH].partition("\n")[0])
