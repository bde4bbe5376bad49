"""Quoting code, values and the names of tests, short enough for a sentence."""

import re
from os.path import commonprefix

MAX_CODE_LENGTH = 130
MAX_VALUE_LENGTH = 60
MAX_TEST_NAME_LENGTH = 70
_LEAD_IN = 15  # characters that are kept before the part that matters


def shorten(text: str, limit: int, focus: int = 0) -> str:
    """Put a text on one line of about `limit` characters, keeping the part at `focus`."""
    text = text.replace("\n", " ")
    if len(text) <= limit:
        return text
    start = min(focus - _LEAD_IN, len(text) - limit) if focus > limit // 2 else 0
    start = max(start, 0)
    end = start + limit
    return f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"


def quote_code(code: str, limit: int = MAX_CODE_LENGTH, focus: int = 0) -> str:
    return f"`{shorten(code, limit, focus)}`"


def where_they_differ(one: str, other: str, limit: int = MAX_VALUE_LENGTH) -> tuple[str, str]:
    """Shorten two texts to the part at which they begin to differ."""
    focus = len(commonprefix([one, other]))  # noqa: RUF071 - they are no paths
    return shorten(one, limit, focus), shorten(other, limit, focus)


def function_of(test: str) -> str:
    """Give the function that a test's id names, or the title or docstring that it goes by."""
    if unittest := re.fullmatch(r"(\w+) \([\w.]+\)", test):
        return unittest[1]
    name = test.partition("[")[0].rpartition("::")[2].rpartition(" > ")[2] or test
    return name.partition("/")[0] if name.startswith("Test") else name


def name_test(test: str) -> str:
    """Name a test without its file and class, and with its parameters."""
    name = function_of(test)
    if " " in name or not name:
        return f'The test "{shorten(name, MAX_TEST_NAME_LENGTH)}"'
    rest = test.rpartition(name)[2]
    parameters = test[test.index("[") :] if "[" in test else rest if rest[:1] == "/" else ""
    return shorten(name, MAX_TEST_NAME_LENGTH) + shorten(parameters, MAX_TEST_NAME_LENGTH + 30)
