"""Harmless copies of a gold patch, which its tests ought to accept: renamed, or reworded.

Only what the hidden tests spell out is changed, since they can need nothing else. Each change can
be made in those tests too. If they then pass, it is shown to have been harmless.
"""

import builtins
import collections.abc
import io
import keyword
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from tree_sitter import Node

from swe_eval.authoring.audit.behaviour import (
    ASSIGNMENTS,
    CALLS,
    callee_of,
    is_hand_written,
    is_message,
    text_of,
    touches,
    walk,
)
from swe_eval.patch.edits import FileEdits, show_lines, split_lines
from swe_eval.patch.paths import is_source
from swe_eval.util.grammars import has_grammar, parse_source

MAX_CANDIDATES = 40  # of names, and of phrases. Each takes a search of the old code
MAX_MESSAGES, MAX_MESSAGE_WORDS = 300, 100

_WORD = re.compile(rb"\\.|%\(\w+\)\w|%[-+#.\d]{0,9}[a-zA-Z]|\{[^{}\n]{0,80}\}|(\w+)")
_PROSE = re.compile(rb"[A-Z]?[a-z]+")
_STRING_PARTS = {
    *("string_content", "string_fragment"),
    *("interpreted_string_literal_content", "raw_string_literal_content"),
}
_DEFINES_NAME = {
    *("function_definition", "class_definition", "default_parameter", "typed_default_parameter"),
    *("function_declaration", "method_declaration", "type_spec", "const_spec", "var_spec"),
    *("field_declaration", "class_declaration", "method_definition", "variable_declarator"),
    *("generator_function_declaration", "public_field_definition", "enum_declaration"),
}
_LOOKS_UP = re.compile(rb"(get|set|has|del)attr")
# Names that a language or its library calls, so that no statement has to give them.
_PROTOCOLS = {
    *(name for kind in (dict, list, set, str, int, io.TextIOWrapper) for name in dir(kind)),
    *dir(collections.abc.Generator),
    *dir(collections.abc.AsyncGenerator),
    *("String", "GoString", "Error", "Unwrap", "Is", "As", "Len", "Less", "Swap", "Format"),
    *("Read", "Write", "Close", "Seek", "ReadFrom", "WriteTo", "Scan", "Value", "ServeHTTP"),
    *(f"{way}{form}" for way in ("Marshal", "Unmarshal") for form in ("JSON", "Text", "Binary")),
    *("MarshalYAML", "UnmarshalYAML", "MarshalXML", "UnmarshalXML"),
    *("toString", "toJSON", "valueOf", "then", "next", "constructor", "exports"),
}
_PLAIN_BASES = {  # which call no hook but those
    *(name.encode() for name in dir(builtins)),
    *(b"extends", b"Error", b"metaclass", b"ABC", b"ABCMeta", b"Generic", b"Protocol"),
    *(b"Enum", b"IntEnum", b"NamedTuple", b"TypedDict"),
}

Span = tuple[int, int, bytes]  # a range of bytes, and what takes its place


@dataclass
class Rephrasing:
    """One name or phrase of the gold patch put otherwise, in the fix and in the hidden tests."""

    kind: Literal["renaming", "rewording"]
    old: str
    path: str  # where it is defined or said
    line: int
    quote: str
    in_fix: dict[str, list[Span]] = field(default_factory=dict)
    in_tests: dict[str, list[Span]] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)  # new paths, by the old ones
    doubtful: bool = False  # it may be the hook of a library, whose documentation gives its name


def rewrite(content: bytes, spans: Collection[Span]) -> bytes:
    """Make the replacements. Of two that overlap, the first is made."""
    pieces = []
    done = 0
    for start, end, replacement in sorted(spans):
        if start >= done:
            pieces += [content[done:start], replacement]
            done = end
    return b"".join([*pieces, content[done:]])


class Rephraser:
    """Finds what the gold patch and the hidden tests share, and nothing else gives."""

    def __init__(
        self,
        fix: Collection[FileEdits],
        hidden: Collection[FileEdits],
        statement: str,
        old_code_has: Callable[[str], bool],
    ) -> None:
        code = (f for f in fix if has_grammar(f.path) and is_source(f.path) and f.new)
        self._code = list(filter(is_hand_written, code))
        self._roots = {file.path: parse_source(file.path, file.new) for file in self._code}
        self._hidden = [file for file in hidden if file.edits and file.new]
        self._old_code_has = old_code_has
        self._statement = _as_words(statement.encode(errors="replace"))
        added = (line for file in self._hidden for edit in file.edits for line in edit.added)
        self._test_words = [word[1] for word in _WORD.finditer(b"".join(added)) if word[1]]
        self.unread = 0  # candidates past the limit

    def renamings(self) -> Iterator[Rephrasing]:
        """Yield a renaming of each thing that the fix newly defines, and that the tests name."""
        in_tests = set(self._test_words)
        found: dict[bytes, Rephrasing] = {}
        for file in self._code:
            for name, row, node in self._find_definitions(file):
                if name in in_tests and name not in found and self._is_free_choice(name):
                    found[name] = _describe("renaming", name, file, row)
                    found[name].doubtful = node is not None and self._may_be_hook(node)
        self.unread += max(len(found) - MAX_CANDIDATES, 0)
        for name, renaming in list(found.items())[:MAX_CANDIDATES]:
            if not self._old_code_has(renaming.old):
                yield self._rename(name, renaming)

    def _added_nodes(self, file: FileEdits) -> Iterator[Node]:
        """Give the nodes that start on an added line."""
        added = {row for edit in file.edits for row in edit.new_rows}
        span = range(min(added, default=0), max(added, default=-1) + 1)
        nodes = walk(self._roots[file.path], lambda node: touches(node, span))
        return (node for node in nodes if node.start_point[0] in added)

    def _find_definitions(self, file: FileEdits) -> Iterator[tuple[bytes, int, Node | None]]:
        """Yield each name that added lines define, with its row. A new module has no node."""
        if not file.old and file.path.endswith(".py"):
            module = file.path.removesuffix(".py").removesuffix("/__init__")
            yield posixpath.basename(module).encode(errors="replace"), 0, None
        for node in self._added_nodes(file):
            if node.type.endswith("identifier") and _is_defined_here(node):
                yield text_of(node), node.start_point[0], node

    def _is_free_choice(self, name: bytes) -> bool:
        text = name.decode(errors="replace")
        is_special = text in _PROTOCOLS or keyword.iskeyword(text) or re.fullmatch(r"__\w+__", text)
        return text.isidentifier() and not is_special and _as_words(name) not in self._statement

    def _may_be_hook(self, name: Node) -> bool:
        """Tell whether a name is a member of a class whose base may be another library's."""
        owner = name.parent
        while owner and (name == owner.child_by_field_name("name") or "class" not in owner.type):
            if (
                owner.type == "function_definition"
                and name.parent
                and name.parent.type == "attribute"
            ):
                return False
            owner = owner.parent
        if owner and owner.type == "class_body":
            owner = owner.parent
        kinds = ("argument_list", "class_heritage")
        bases = [n for n in (owner.children if owner else ()) if n.type in kinds]
        names = set(re.findall(rb"(\w+)(?![\w.])", b" ".join(map(text_of, bases))))
        names -= _PLAIN_BASES
        return not all(self._old_code_has(f"class {n.decode(errors='replace')}") for n in names)

    def _rename(self, name: bytes, renaming: Rephrasing) -> Rephrasing:
        """Fill in each place where the name stands. The old code lacks it, so all are the fix's."""
        new = name + (b"_ALT" if name.isupper() else b"_alt" if name.islower() else b"Alt")
        word = re.compile(rb"(?<![\w$])%b(?![\w$])" % re.escape(name))
        for file in self._code:
            root = self._roots[file.path]
            for found in word.finditer(file.new):
                if _is_name_at(root.descendant_for_byte_range(*found.span())):
                    renaming.in_fix.setdefault(file.path, []).append((*found.span(), new))
            if not file.old and file.path.endswith(".py"):
                pattern = rf"(?<![^/]){renaming.old}(?=/|\.py$)"
                if (moved := re.sub(pattern, new.decode(), file.path)) != file.path:
                    renaming.moves[file.path] = moved
        for file in self._hidden:
            if spans := [(*found.span(), new) for found in word.finditer(file.new)]:
                renaming.in_tests[file.path] = spans
        return renaming

    def rewordings(self) -> Iterator[Rephrasing]:
        """Yield a rewording of each phrase of a new message that the tests repeat."""
        pairs = set(zip(self._test_words, self._test_words[1:], strict=False))
        in_tests = b" %b " % b" ".join(self._test_words)
        old_words = b" ".join(_as_words(file.old) for file in self._code)
        found: dict[bytes, Rephrasing] = {}
        searches = 0
        messages = list(self._find_messages())
        self.unread += len(messages[MAX_MESSAGES:])
        for file, words in messages[:MAX_MESSAGES]:
            for run in _shared_runs(words, pairs, in_tests):
                phrase = file.new[run[0].start() : run[-1].end()]
                if _as_words(phrase) in old_words:
                    continue
                if not (changed := self._choose_words(run, old_words)):
                    continue
                if phrase not in found:
                    searches += 1
                    if searches > MAX_CANDIDATES:
                        self.unread += 1
                        continue
                    if self._old_code_has(phrase.decode(errors="replace")):
                        continue
                    row = file.new.count(b"\n", 0, run[0].start())
                    found[phrase] = _describe("rewording", phrase, file, row)
                    found[phrase].in_tests = self._reword_tests(run, changed)
                found[phrase].in_fix.setdefault(file.path, []).extend(_blot(run, changed))
        yield from found.values()

    def _find_messages(self) -> Iterator[tuple[FileEdits, list[re.Match[bytes]]]]:
        """Yield the words of each stretch of an added message that has no placeholder."""
        for file in self._code:
            for node in self._added_nodes(file):
                if node.type in _STRING_PARTS and node.parent and is_message(node.parent):
                    tokens = _WORD.finditer(file.new, *node.byte_range)
                    for is_word, words in groupby(tokens, key=lambda token: bool(token[1])):
                        if is_word:
                            yield file, list(words)[:MAX_MESSAGE_WORDS]

    def _choose_words(self, run: Sequence[re.Match[bytes]], old_words: bytes) -> list[int]:
        """Pick the words that are prose, and neither the statement's nor an old message's."""
        kept = set()
        for first in range(len(run) - 2):
            if _as_words(b" ".join(word[0] for word in run[first : first + 3])) in old_words:
                kept |= {first, first + 1, first + 2}
        return [
            number
            for number, word in enumerate(run)
            if number not in kept and _is_prose(word) and _as_words(word[0]) not in self._statement
        ]

    def _reword_tests(
        self, run: Sequence[re.Match[bytes]], changed: list[int]
    ) -> dict[str, list[Span]]:
        wanted = [word[0] for word in run]
        spans: dict[str, list[Span]] = {}
        for file in self._hidden:
            words = [word for word in _WORD.finditer(file.new) if word[1]]
            for first in (n for n, word in enumerate(words) if word[0] == wanted[0]):
                there = words[first : first + len(wanted)]
                if [word[0] for word in there] == wanted:
                    spans.setdefault(file.path, []).extend(_blot(there, changed))
        return spans


def _describe(
    kind: Literal["renaming", "rewording"], old: bytes, file: FileEdits, row: int
) -> Rephrasing:
    [quote] = show_lines([split_lines(file.new)[row]])
    return Rephrasing(kind, old.decode(errors="replace"), file.path, row + 1, quote)


def _as_words(text: bytes) -> bytes:
    """Spell text so that max_size, maxSize and --max-size are the same, and can be searched for."""
    words = re.findall(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)
    return b" %b " % b" ".join(words).lower()


def _is_defined_here(name: Node) -> bool:
    """Tell whether an identifier names a new function, type, parameter, constant or attribute."""
    parent = name.parent
    if not parent:
        return False
    if parent.type in _DEFINES_NAME:
        return name == parent.child_by_field_name("name")
    if parent.type in ("parameters", "typed_parameter"):
        return True
    owner = text_of(parent.child_by_field_name("object"))
    if owner in (b"self", b"cls", b"this", b"exports") and name != parent.children[0]:
        name, parent = parent, parent.parent or parent
    return parent.type in ASSIGNMENTS and name == parent.child_by_field_name("left")


def _is_name_at(node: Node | None) -> bool:
    """Tell whether a word is a name: an identifier, or a string by which one is looked up."""
    if not node or node.type not in _STRING_PARTS:
        return bool(node and "identifier" in node.type)
    holder = node.parent and node.parent.parent
    user = holder and holder.parent
    if not user:
        return False
    if user.type in CALLS:
        return bool(_LOOKS_UP.fullmatch(callee_of(user)))
    return text_of(user.child_by_field_name("left")) in (b"__all__", b"__slots__")


def _shared_runs(
    words: list[re.Match[bytes]], pairs: Collection[tuple[bytes, bytes]], in_tests: bytes
) -> Iterator[list[re.Match[bytes]]]:
    """Yield the longest runs of two or more of `words` that the tests have too."""
    start = 0
    while start < len(words) - 1:
        end = start + 1
        while end < len(words) and (words[end - 1][0], words[end][0]) in pairs:
            if b" %b " % b" ".join(word[0] for word in words[start : end + 1]) not in in_tests:
                break
            end += 1
        if end - start > 1:
            yield words[start:end]
        start = end


def _is_prose(word: re.Match[bytes]) -> bool:
    """Tell a plain word from code, and from a value in quotes."""
    before, after = (word.string[at : at + 1] for at in (word.start() - 1, word.end()))
    is_quoted = before in (b"'", b'"', b"`") and after == before
    return bool(_PROSE.fullmatch(word[0])) and not is_quoted and after not in (b"(", b"=")


def _blot(words: Sequence[re.Match[bytes]], changed: list[int]) -> list[Span]:
    """Replace some words by nonsense of the same length, which stands for any other wording."""
    return [(*words[number].span(), b"z" * len(words[number][0])) for number in changed]
