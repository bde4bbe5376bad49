"""Parsing source by its language's grammar."""

import re
from functools import cache
from importlib import import_module
from posixpath import splitext

from tree_sitter import Language, Node, Parser

GRAMMARS = {
    ".py": ("python", "language"),
    ".go": ("go", "language"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), ("javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("typescript", "language_typescript")),
    ".tsx": ("typescript", "language_tsx"),
}


def has_grammar(path: str) -> bool:
    return splitext(path)[1] in GRAMMARS


def new_error(path: str, old: bytes, new: bytes) -> tuple[int, str] | None:
    """A grammar lacks some dialects, as the old file shows, and corners of TypeScript and JSX."""
    is_plain = path.endswith(".go") or not (
        path.endswith(("ts", "tsx")) or re.search(b"</|/>", new)
    )
    if not (is_plain or _open_brackets(old) != _open_brackets(new)) or first_error(path, old):
        return None
    return first_error(path, new)


def _open_brackets(content: bytes) -> int:
    return sum(map(content.count, b"([{")) - sum(map(content.count, b")]}"))


def first_error(path: str, content: bytes) -> tuple[int, str] | None:
    """Its line, and what is wrong there."""
    node = parsed(path, content)
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    text = (node.text or b"").decode(errors="replace").strip().partition("\n")[0][:60]
    what = f"missing '{node.type}'" if node.is_missing else f"unexpected '{text}'"
    return node.start_point[0] + 1, what


def parsed(path: str, content: bytes) -> Node:
    return Parser(language_of(splitext(path)[1])).parse(content + b"\n").root_node


@cache
def language_of(ending: str) -> Language:
    name, function = GRAMMARS[ending]
    return Language(getattr(import_module(f"tree_sitter_{name}"), function)())
