"""Reading a diff as statements of code, each with the function that it is in."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from swe_eval.patch.diff import FileDiff, Hunk

MAX_LINES = 3000  # of one file's diff
MAX_LINE_LENGTH = 500  # a longer line is data, and is not searched for comments or brackets
MAX_STATEMENT_LINES = 60
METHOD_INDENT = 4

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PYTHON_TEXT = re.compile(rf"{_STRING}|(#.*)")
_OTHER_TEXT = re.compile(rf"{_STRING}|(//(?!go:).*|/\*.*|^\s*\*(?:[ /].*)?$|^\s*# .*)")
_LONG_QUOTE = re.compile("\"\"\"|'''")
_DOCSTRING = re.compile("\\s*[rRuU]?(\"\"\"|''')")
_KEYWORDS = "and|as|assert|async|await|def|el(?:if|se)|for|from|i[fns]|import|lambda|not|or|return"
_PROSE = re.compile(rf"^\s*(?:>>> |-{{4,}}$|={{4,}}$)|(?:\b(?!(?:{_KEYWORDS}) )[A-Za-z]+,? ){{3}}")
_IMPORT = re.compile(r"(?:import|from \S+ import|use|using|#include) ")
_MODIFIERS = r"(?:(?:async|export|default|pub|public|private|protected|static|final|override) )*"
_CLASS = re.compile(rf"{_MODIFIERS}(?:class|struct|interface|impl|enum) +(\w+)")
_FUNCTION = re.compile(
    rf"{_MODIFIERS}(?:(?:def|fn|func(?: \([^()]*\))?|function\*?) +(\w+)"
    r"|(?:const|let|var) (\w+) = (?:async )?(?:function\b|\([^()]*\) =>|\w+ =>)"
    r"|(?:it|test)\(['\"`]([^'\"`]+)"
    r"|(?!(?:if|else|for|while|switch|catch|return|new|try|function|func|go|match)\b)"
    r"(?:[\w<>\[\]*]+ ){0,2}(\w+)\([^()]*\)[^(){};=]*\{$)"
)
_WORD = re.compile(r"\w+")

# Gives the indentation of a line that a hunk's heading quotes without any, if that is known.
IndentFinder = Callable[[str], int | None]


class Definition(NamedTuple):
    """A function or a class that is still open."""

    name: str
    indent: int
    is_class: bool
    old_line: int = 0  # 0: it is somewhere above the hunk


@dataclass(frozen=True)
class CodeStatement:
    """Lines of one side of a diff that belong together, without their comments."""

    path: str
    text: str  # on one line
    changed: str  # the part of it that the diff adds or removes, if any
    indent: int
    lines: range  # on its own side of the diff
    old_line: int  # where it is, or would be, before the change
    scopes: tuple[Definition, ...]  # the outermost first, as far as the diff shows them
    previous_line: int = 0  # where the statement before it begins; 0 if the diff does not show one

    @property
    def function(self) -> str | None:
        """The innermost function that it is in, or that it begins."""
        return self.scopes[-1].name if self.scopes and not self.scopes[-1].is_class else None

    @property
    def place(self) -> str:
        """Its function, as in `Cart.total()`, or else its class. Empty if neither is known."""
        if not self.scopes:
            return ""
        if not self.function:
            return f"class {self.scopes[-1].name}"
        owner = self.scopes[-2].name if self.scopes[1:] and self.scopes[-2].is_class else None
        return f"{owner}.{self.function}()" if owner else f"{self.function}()"

    @property
    def is_signature(self) -> bool:
        return bool(self.function) and self.indent == self.scopes[-1].indent

    @property
    def is_import(self) -> bool:
        return bool(_IMPORT.match(self.text))

    @property
    def is_partial(self) -> bool:
        """Whether the diff changes only some of its lines."""
        return self.changed != self.text

    def may_be_in(self, function: Definition) -> bool:
        """Tell whether it may be in a function of its file, for all that the diff shows."""
        if any(scope.name == function.name for scope in self.scopes):
            return True
        could_nest = (
            scope.indent > function.indent or (scope.is_class and scope.indent < function.indent)
            for scope in self.scopes
        )
        is_below = self.old_line >= function.old_line and self.indent > function.indent
        return is_below and (not self.function or all(could_nest))

    @cached_property
    def key(self) -> str:
        """What is the same for two statements that differ only in layout or in their quotes."""
        pieces = re.split(f"({_STRING})", self.text) if len(self.text) < 2000 else [self.text]
        pieces[::2] = (re.sub(r",(?=[\]}])", "", "".join(code.split())) for code in pieces[::2])
        return "".join(pieces).replace('"', "'")

    @cached_property
    def words(self) -> frozenset[str]:
        return words_in(self.text)


class _Line(NamedTuple):
    text: str
    is_changed: bool
    number: int
    old_number: int


def words_in(text: str) -> frozenset[str]:
    """Give the names and numbers in some code."""
    return frozenset(_WORD.findall(text))


def without_strings(code: str) -> str:
    return re.sub(_STRING, "''", code[: MAX_LINE_LENGTH * 4])


def read_statements(
    path: str, diff: FileDiff, side: str, find_indent: IndentFinder = lambda _: None
) -> list[CodeStatement]:
    """Read the code that a diff shows after the change, if `side` is "+", or before it, if "-"."""
    statements: list[CodeStatement] = []
    shift = 0  # of the new lines' numbers against the old
    room = MAX_LINES
    for hunk in diff.hunks:
        lines = list(_side_of(hunk, side, shift))[: max(room, 0)]
        room -= len(lines)
        shift += sum((sign == "+") - (sign == "-") for sign, _ in hunk.lines)
        if lines:
            still_open = statements[-1].scopes if statements else ()
            scopes = [
                next((each for each in still_open if each[:2] == scope[:2]), scope)
                for scope in _heading_scope(hunk.heading, find_indent)
            ]
            statements += _read_hunk(path, lines, scopes)
    return statements


def _side_of(hunk: Hunk, side: str, shift: int) -> Iterator[_Line]:
    old, new = hunk.start, max(hunk.start, 1) + shift
    for sign, text in hunk.lines:
        if sign in (" ", side):
            yield _Line(text.expandtabs(4), sign == side, new if side == "+" else old, old)
        old += sign != "+"
        new += sign != "-"


def _heading_scope(heading: str, find_indent: IndentFinder) -> list[Definition]:
    """Read a hunk's heading, which is the last definition above it, whether or not that is open."""
    heading = heading.strip()
    if not (definition := _definition_in(heading, 0)):
        return []
    is_method = re.search(r"\((self|cls)\b", heading)
    indent = find_indent(heading)
    guess = METHOD_INDENT if is_method else 0
    return [definition._replace(indent=guess if indent is None else indent)]


def _definition_in(code: str, indent: int) -> Definition | None:
    code = code[:MAX_LINE_LENGTH]
    if found := _CLASS.match(code):
        return Definition(found[1], indent, is_class=True)
    if found := _FUNCTION.match(code):
        return Definition("".join(found.groups("")), indent, is_class=False)
    return None


def _read_hunk(path: str, lines: list[_Line], heading: list[Definition]) -> list[CodeStatement]:
    scopes = heading
    is_python = path.endswith((".py", ".pyi", ".pyx"))
    statements: list[CodeStatement] = []
    for group in _group_lines(_without_docstrings(lines) if is_python else lines, is_python):
        first = group[0]
        indent = len(first.text) - len(first.text.lstrip())
        text = _join(group)
        is_outside_heading = scopes == heading and heading and heading[-1].indent >= indent
        if is_python and text in (")", "]", "}") and is_outside_heading:
            # The lines before it are in its brackets, so the heading's definition had ended.
            scopes = []
            statements = [replace(each, scopes=()) for each in statements]
        elif not text.startswith((")", "]")):  # which may end a signature that began above
            scopes = [scope for scope in scopes if scope.indent < indent]
        if definition := _definition_in(text, indent):
            scopes = [*scopes, definition._replace(old_line=first.old_number)]
            at = len(statements)
            while at and statements[at - 1].text.startswith("@"):  # its decorators
                at -= 1
                statements[at] = replace(statements[at], scopes=tuple(scopes))
        changed = _join([line for line in group if line.is_changed])
        numbers = range(first.number, group[-1].number + 1)
        above = statements[-1].lines.start if statements else 0
        statements.append(
            CodeStatement(
                path, text, changed, indent, numbers, first.old_number, tuple(scopes), above
            )
        )
    return statements


def _group_lines(lines: Sequence[_Line], is_python: bool) -> Iterator[list[_Line]]:
    """Take the comments off some lines, and group them by the brackets that they leave open."""
    pattern = _PYTHON_TEXT if is_python else _OTHER_TEXT
    group: list[_Line] = []
    depth = 0
    for line in lines:
        code, bare = line.text.rstrip(), ""
        if len(code) <= MAX_LINE_LENGTH:
            code = pattern.sub(lambda found: "" if found[1] else found[0], code).rstrip()
            bare = pattern.sub("", code)
        if not code:
            continue
        group.append(line._replace(text=code))
        depth = max(depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")), 0)
        opens_block = not is_python and code.endswith("{")
        if opens_block or len(group) == MAX_STATEMENT_LINES or not (depth or code.endswith("\\")):
            yield group
            group, depth = [], 0
    if group:
        yield group


def _join(lines: Sequence[_Line]) -> str:
    text = ""
    for line in lines:
        code = line.text.strip().removesuffix("\\").rstrip()
        if code.startswith((")", "]", "}")) and len(lines) > 2:
            text = text.removesuffix(",") + code
        else:
            text += code if not text or text.endswith(("(", "[", "{")) else f" {code}"
    return text


def _without_docstrings(lines: list[_Line]) -> list[_Line]:
    """Drop Python's docstrings, also one that began above these lines. Other strings stay."""
    if not any(_LONG_QUOTE.search(line.text) for line in lines):
        return [] if _looks_like_prose(lines) else lines
    kept = []
    in_string = in_docstring = _begins_in_string(lines)
    previous = ""
    for line in lines:
        if not in_string:
            is_argument = previous.endswith(("(", ",", "=", "\\", "["))
            in_docstring = bool(_DOCSTRING.match(line.text)) and not is_argument
        if not in_docstring:
            kept.append(line)
        in_string ^= len(_LONG_QUOTE.findall(line.text)) % 2 == 1
        previous = line.text.strip() or previous
    return kept


def _begins_in_string(lines: list[_Line]) -> bool:
    """Tell whether the first triple quote in some lines ends a string."""
    at = next(number for number, line in enumerate(lines) if _LONG_QUOTE.search(line.text))
    before, *after = (part.strip() for part in _LONG_QUOTE.split(lines[at].text))
    if len(after) % 2 == 0:
        return False
    if before.strip("rRuUfFb"):
        return not before.rstrip("rRuUfFb ").endswith(("=", "(", ",", "return", "%", "+"))
    if after[0] and not after[0].startswith((")", ",", "%", ".")):
        return False
    above = [line.text.rstrip() for line in lines[:at] if line.text.strip()]
    if above:
        return not above[-1].endswith((":", "(", "="))
    # With nothing above it, a quote opens a string if another one closes that before any code.
    return not _looks_like_prose(lines[at + 1 : at + 3])


def _looks_like_prose(lines: Sequence[_Line]) -> bool:
    texts = [_PYTHON_TEXT.sub("", line.text[:MAX_LINE_LENGTH]) for line in lines]
    texts = [text for text in texts if text.strip()]
    prose = sum(bool(_PROSE.search(text)) for text in texts)
    return any(text.lstrip().startswith(">>> ") for text in texts) or 3 * prose > len(texts)
