"""Patches as lines to show, and in a test patch, the lines at which the failing tests begin."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import NamedTuple

from swe_eval.patch.diff import DiffLine, DiffPart, parse_diff

MAX_DIFF_LINES = 3000
MAX_LINE_LENGTH = 1000
MAX_MARKED_TESTS = 200
MAX_TEXT_LENGTH = 300  # that is searched of a line, and of a test's id

_FUNCTION = re.compile(r"\b(?:def|func|fn|function|void) (?:\([^()]*\) )?(\w+)")
_CLASS = re.compile(r"class (\w+)")
# A test that goes by its title, as in JavaScript and Ruby, or by its docstring, as in unittest.
_TITLE = re.compile(r"""(?:it|test)(?:\.\w+)?[( ]\s*(["'`])(.+?)\1""")
_DOCSTRING_QUOTES = "\"'"
_UNITTEST_ID = re.compile(r"(\w+) \(([\w.]+)\)")


class MarkedLine(NamedTuple):
    """A line of the test patch, and the ids of the wanted tests that it names."""

    line: DiffLine
    tests: list[str]


class _TestName(NamedTuple):
    test_id: str
    function: str
    scope: list[str]  # the words that name its file and class, if its id has any


def diff_lines(patch: str) -> list[DiffLine]:
    """List the lines to show of a patch. New files come last, as they are often scratch work."""
    parts = sorted(parse_diff(patch.encode(errors="replace")), key=lambda p: p.change == "added")
    lines = [line for part in parts for line in _lines_of(part)]
    return lines[:MAX_DIFF_LINES] + _note_on_cut(len(lines))


def mark_tests(test_patch: bytes, test_ids: Sequence[str]) -> list[MarkedLine]:
    """List the lines to show, marking the first that names each test. Marked files come first."""
    finder = _Finder(test_ids[:MAX_MARKED_TESTS])
    files = [list(finder.mark(part)) for part in parse_diff(test_patch)]
    files.sort(key=lambda lines: not any(tests for _, tests in lines))
    marked = [each for lines in files for each in lines]
    return marked[:MAX_DIFF_LINES] + [MarkedLine(note, []) for note in _note_on_cut(len(marked))]


def _lines_of(part: DiffPart) -> Iterator[DiffLine]:
    """Give a file's lines, with its header cut down to its path, and very long lines cut short."""
    for line in part.lines:
        text = part.path if line.kind == "file" else line.text
        if len(text) > MAX_LINE_LENGTH:
            text = f"{text[:MAX_LINE_LENGTH]} [{len(text) - MAX_LINE_LENGTH:,} more characters]"
        if line.kind != "header":
            yield line._replace(text=text)


def _note_on_cut(lines: int) -> list[DiffLine]:
    cut = lines - MAX_DIFF_LINES
    return [DiffLine("note", f"[{cut:,} more lines are in the run's folder]")] if cut > 0 else []


def _read_id(test_id: str) -> _TestName:
    """Split an id as pytest, unittest, Go, Rust or JUnit write it."""
    text = test_id.partition("[")[0][-MAX_TEXT_LENGTH:]  # without its parameters
    if unittest := _UNITTEST_ID.match(text):
        return _TestName(test_id, unittest[1], unittest[2].split("."))
    if ".py::" in text:
        *scope, function = re.findall(r"\w+", text)
        return _TestName(test_id, function, scope)
    if go := re.search(r"\bTest\w*(?=/|$)", text):  # whose subtests follow a slash
        return _TestName(test_id, go[0], [])
    return _TestName(test_id, re.split(r"::|[.#]", text.removesuffix("()"))[-1], [])


class _Finder:
    """Finds where a patch names some tests, each of them once."""

    def __init__(self, test_ids: Sequence[str]) -> None:
        self._unfound = set(test_ids)
        self._by_function = defaultdict[str, list[_TestName]](list)
        self._by_title = defaultdict[str, list[str]](list)
        for test_id in test_ids:
            name = _read_id(test_id)
            self._by_function[name.function].append(name)
            # The titles of its file and its suites come before a test's own.
            text = test_id[-MAX_TEXT_LENGTH:]
            for start in (0, *(gap.end() for gap in re.finditer(r" |::", text))):
                self._by_title[text[start:]].append(test_id)

    def mark(self, part: DiffPart) -> Iterator[MarkedLine]:
        module = basename(part.path).partition(".")[0]
        in_class: str | None = None  # None: the patch does not show it. Empty: it is in none
        for line in _lines_of(part):
            if line.kind not in ("added", "same", "hunk"):
                yield MarkedLine(line, [])
                continue
            code = line.text[1:MAX_TEXT_LENGTH]
            if line.kind == "hunk":  # whose heading is the definition that it lies in, unindented
                code, in_class = code.partition("@@ ")[2], None
            if opened := _CLASS.match(code):
                # A heading may name a class that an earlier test defines inside itself.
                in_class = opened[1] if line.kind != "hunk" or "Test" in opened[1] else None
            elif code.startswith(("def ", "async def ")) and line.kind != "hunk":
                in_class = ""
            named = self._named_in(code.strip(), module, in_class)
            found = [test_id for test_id in named if test_id in self._unfound]
            self._unfound.difference_update(found)
            yield MarkedLine(line, found)

    def _named_in(self, code: str, module: str, in_class: str | None) -> list[str]:
        if title := _TITLE.match(code):
            return self._by_title.get(title[2], [])
        if function := _FUNCTION.search(code):
            names = self._by_function.get(function[1], [])
            return [name.test_id for name in names if _is_in_scope(name, module, in_class)]
        text = code.strip(_DOCSTRING_QUOTES).strip()
        return [text] if " " in text else []


def _is_in_scope(name: _TestName, module: str, in_class: str | None) -> bool:
    """Tell a test from its namesake in another file or class."""
    if not name.scope:
        return True
    if in_class == "" and name.scope[-1] != "py":
        return False
    return module in name.scope and (not in_class or in_class in name.scope)
