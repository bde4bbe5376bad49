"""What a failing test wanted and what it got, in a sentence, from how it failed."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from swe_eval.analysis.failure.logs import TestFailure
from swe_eval.analysis.failure.quoting import (
    MAX_VALUE_LENGTH,
    function_of,
    name_test,
    quote_code,
    shorten,
    where_they_differ,
)
from swe_eval.analysis.failure.tracebacks import Frame
from swe_eval.patch.paths import is_test
from swe_eval.util.formatting import pluralize
from swe_eval.util.grammars import parse_with_ast

MAX_MESSAGE_LENGTH = 170
MAX_PARSED_LENGTH = 2000
MIN_SPELT_OUT = 20  # characters; a shorter value may be in a line by chance

_CHECKS = ("Failed", "FAIL", "failure")  # what a failed check raises
_UNBUILT = ("BuildError", "SyntaxError", "IndentationError", "TabError")
_NETWORK = re.compile("HTTP|URLError|Connect|SSL|Timeout|timeout|gaierror|MaxRetry|Proxy")
_PYTEST_ITEM = re.compile(r"^\s*At index (\d+) diff: (.*)", re.MULTILINE)
_UNITTEST_ITEM = re.compile(r"^First differing element (\d+):\n(.*)\n(.*)", re.MULTILINE)
_KIND_OF_VALUE = re.compile(r"^\w+ differ: ")
_JEST_VALUES = re.compile(r"Expected(?: \w+)?: ([^\n]{1,2000}?)\s+Received(?: \w+)?: ([^\n]*)")
_EQUALS = re.compile(r"assert\w*Equals?|assertIs|assert_\w*(equal|identical|allclose)")
_EXPECTED = re.compile(r"(?:^|_)(?:expect|want)", re.IGNORECASE)
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_NOISE = re.compile(r"\s*(Use -v+ to|Full diff|Skipping \d+ identical|Omitting \d+ identical|\? )")
_EXPLAINING = re.compile(r"^ \+ +(where|and) ")
_SAYS_NOTHING = re.compile(r"^(False is not true|True is not false|assert False)($| : )")
_ADDRESS = re.compile(" at 0x[0-9a-f]+")


class _Values(NamedTuple):
    """The two sides of a failed check of equality."""

    left: str
    right: str
    item: str = ""  # the index at which two sequences differ, if these are their items
    is_ordered: bool = True  # False: the log does not say which is the left one


def most_telling(
    failures: Sequence[TestFailure], targets: Collection[str], own_lines: Collection[str]
) -> TestFailure:
    """Pick the failure that says most about the patch, whose added lines are `own_lines`."""
    counts = Counter(map(_manner, failures))

    def rank(failure: TestFailure) -> tuple[bool, ...]:
        is_network = bool(_NETWORK.search(failure.exception)) and failure.test not in targets
        return (
            failure.before_test,
            own_frame(failure.frames, own_lines) is not None and not _is_check(failure),
            bool(failure.message or failure.frames),  # Go's parent of a failed subtest has neither
            not is_network,
            failure.test not in targets,
            2 * counts[_manner(failure)] > len(failures),
        )

    return max(failures, key=rank)


def count_alike(failure: TestFailure, failures: Sequence[TestFailure]) -> int:
    """Count the other tests that fail in the same way."""
    alike = {each.test for each in failures if _manner(each) == _manner(failure)}
    return len(alike) - 1


def describe_symptom(
    failure: TestFailure, statement: str, own_lines: Collection[str], *, alike: int, broke: bool
) -> str:
    """Say how a test failed at `statement`. If the patch `broke` it, it passed before."""
    at = f", at {quote_code(statement)}" if statement else ""
    if failure.before_test:
        who = pluralize(alike + 1, "test") if alike else name_test(failure.test)
        how = "did not build" if failure.exception in _UNBUILT else "cannot start"
        return f"{who} {how}: {_describe_exception(failure, own_lines)}."
    who = name_test(failure.test)
    if " " in function_of(failure.test) and (frame := failure.test_frame):  # a docstring
        who = frame.function if frame.function.startswith("test") else who
    if failure.case:
        who += f" {shorten(failure.case, MAX_VALUE_LENGTH)}"
    if broke:
        who += ", which passed before, now"
    if not _is_check(failure) or _is_raised_by_source(failure):
        what = f"raises {_describe_exception(failure, own_lines)}{at}"
    elif values := _compared_values(failure.message, statement):
        what = _describe_values(values, statement, failure.message) + at
    elif said := _summarize(failure.message):
        what = f"fails with {said}{at}"
    else:
        what = f"fails{at.removeprefix(',')}"
    more = f"; {alike} more {'fails' if alike == 1 else 'fail'} in the same way" if alike else ""
    return f"{who} {what}{more}."


def _is_check(failure: TestFailure) -> bool:
    is_jests = failure.message.startswith("expect(")
    return failure.exception in _CHECKS or "Assertion" in failure.exception or is_jests


def _is_raised_by_source(failure: TestFailure) -> bool:
    """Tell a failed `assert` in the code under test from a check of the test or of its helpers."""
    origin = failure.origin
    if not (origin and failure.test_frame and origin.code.startswith(("assert ", "raise "))):
        return False
    return not (is_test(origin.path) or "testing" in origin.path or "assert" in origin.function)


def _manner(failure: TestFailure) -> tuple[str, ...]:
    """Give what is the same for tests that fail in the same way."""
    if _is_check(failure) or not failure.frames:
        return failure.exception, failure.assertion or failure.message[:MAX_MESSAGE_LENGTH]
    return failure.exception, failure.message[:MAX_MESSAGE_LENGTH]


def own_frame(frames: Sequence[Frame], own_lines: Collection[str]) -> Frame | None:
    """Give the innermost frame in the project, if the patch wrote its line."""
    frame = next((each for each in reversed(frames) if each.is_in_project), None)
    is_own = frame and not is_test(frame.path) and frame.code.partition("\n")[0] in own_lines
    return frame if is_own else None


def _describe_exception(failure: TestFailure, own_lines: Collection[str]) -> str:
    cause = failure.cause
    if cause and own_frame(cause.frames, own_lines):  # what came of it hides the real error
        failure = replace(failure, exception=cause.exception, message=cause.message)
        failure = replace(failure, frames=cause.frames)
    message = shorten(" ".join(failure.message[:MAX_PARSED_LENGTH].split()), MAX_MESSAGE_LENGTH)
    error = f"{failure.exception}: {message.rstrip('.')}" if message else failure.exception
    origin = failure.origin
    if not origin or (is_test(origin.path) and not failure.before_test):
        return error
    place = f"{origin.path}, line {origin.line}" if origin.line else origin.path
    if own_frame(failure.frames, own_lines):
        return f"{error}, from the patch's own {quote_code(origin.code)} ({place})"
    if origin.function.isidentifier():
        return f"{error}, in {origin.function}() ({place})"
    return f"{error}, in {place}"


def _compared_values(message: str, statement: str) -> _Values | None:
    """Find the two values that a failed check of equality shows, and the item at which they do."""
    if found := _JEST_VALUES.search(message[:MAX_PARSED_LENGTH]):
        return _Values(found[2], found[1])
    if found := _UNITTEST_ITEM.search(message):
        return _Values(found[2], found[3], found[1])
    found = _PYTEST_ITEM.search(message)
    if found and (pair := _split_once(found[2], " != ")):
        return _Values(*pair, found[1])
    first, *rest = message.split("\n")
    if first.startswith("assert "):
        pair = _split_once(first.removeprefix("assert "), " == ")
        if not (pair and "..." in first):
            return _Values(*pair) if pair and _is_value(pair[0]) else None
        return _values_in_pytests_diff(rest, pair[0])
    separator = " is not " if "assertIs(" in statement else " != "
    if not (pair := _split_once(_KIND_OF_VALUE.sub("", first), separator)):
        return None
    if " chars]" in first:  # unittest cut them short, and its diff has them whole
        sides = ([line[2:].strip() for line in rest if line[:2] == sign] for sign in ("- ", "+ "))
        left, right = map(" ".join, sides)
        pair = (left or pair[0], right or pair[1])
    elif not _is_value(pair[0]):
        return None
    return None if " : " in pair[1] or " within " in pair[1] else _Values(*pair)


def _is_value(text: str) -> bool:
    """Tell a whole value from the start of a string or of a longer condition, as in `not 1`."""
    bare = _QUOTED.sub("", text[:MAX_PARSED_LENGTH])
    is_open = (
        "'" in bare or '"' in bare or sum(map(bare.count, "([{")) != sum(map(bare.count, ")]}"))
    )
    return len(text) > MAX_PARSED_LENGTH or not (is_open or bare.startswith("not "))


def _values_in_pytests_diff(lines: list[str], left: str) -> _Values | None:
    """Read the first lines that differ. `left` is the left value, as pytest cut it short."""
    stripped = [line.strip() for line in lines]
    minus, plus = (next((x[2:] for x in stripped if x[:2] == sign), None) for sign in ("- ", "+ "))
    if minus is None or plus is None or plus.startswith(" "):  # as in "+  where"
        return None
    # Which sign stands for the left side has changed over pytest's versions.
    start, _, end = (left[1:-1] if left[:1] in "'\"" else left).partition("...")
    is_minus, is_plus = (text.startswith(start) and text.endswith(end) for text in (minus, plus))
    if is_minus == is_plus:
        return _Values(minus, plus, is_ordered=False)
    return _Values(minus, plus) if is_minus else _Values(plus, minus)


def _split_once(text: str, separator: str) -> tuple[str, str] | None:
    left, _, right = text.partition(separator)
    return (left, right) if text.count(separator) == 1 else None


def _describe_values(values: _Values, statement: str, message: str) -> str:
    left, right = where_they_differ(_ADDRESS.sub("", values.left), _ADDRESS.sub("", values.right))
    item = f" as item {values.item}" if values.item else ""
    side = _expected_side(statement) if values.is_ordered else None
    side = side or _side_written_in(statement, values)
    if _JEST_VALUES.search(message[:MAX_PARSED_LENGTH]):
        side = "right"
    if not side:
        return f"expects equal values{item} and gets `{left}` and `{right}`"
    expected, actual = (left, right) if side == "left" else (right, left)
    return f"expects `{expected}`{item} and gets `{actual}`"


def _side_written_in(statement: str, values: _Values) -> str | None:
    """Tell which of two long values a check spells out, perhaps over several strings."""
    code, left, right = (re.sub(r"[\s'\"]", "", text) for text in (statement, *values[:2]))
    has_left, has_right = (len(text) > MIN_SPELT_OUT and text in code for text in (left, right))
    return None if has_left == has_right else "left" if has_left else "right"


def _expected_side(statement: str) -> str | None:
    """Tell which side of a check is the expected one: that which is written out, or named so."""
    try:
        [node] = parse_with_ast(statement[:MAX_PARSED_LENGTH]).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    match node:
        case ast.Assert(test=ast.Compare(left=left, comparators=[right])):
            sides = [left, right]
        case ast.Expr(value=ast.Call(func=function, args=[left, right, *_])):
            if not _EQUALS.fullmatch(getattr(function, "attr", getattr(function, "id", ""))):
                return None
            sides = [left, right]
        case _:
            return None
    left_is, right_is = map(_looks_expected, sides)
    # On the left, as in `(p.x, p.y) == corner`, a list of computed values is what the test got.
    if not isinstance(left, ast.Name) and any(isinstance(n, ast.Name) for n in ast.walk(left)):
        left_is = False
    return None if left_is == right_is else "left" if left_is else "right"


def _looks_expected(node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return bool(_EXPECTED.search(node.id))
    return isinstance(node, (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.JoinedStr))


def _summarize(message: str) -> str:
    """Put what a failed check says on one line, without what says nothing."""
    lines = (line for line in message[:MAX_PARSED_LENGTH].split("\n") if not _NOISE.match(line))
    text = " ".join(" ".join(_EXPLAINING.sub(r"\1 ", line) for line in lines).split())
    text = _SAYS_NOTHING.sub("", _ADDRESS.sub("", text))
    return quote_code(text, MAX_MESSAGE_LENGTH) if text else ""
