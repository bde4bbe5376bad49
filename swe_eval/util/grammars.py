"""Parsing source by its language's grammar."""

import ast
import re
import threading
import warnings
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
# In some releases of Python 3.11, ast.parse raises SystemError if two threads are in it at once.
_AST_LOCK = threading.Lock()


def parse_with_ast(source: str | bytes) -> ast.Module:
    """Do as `ast.parse` does, from any thread, and with no warning about the code."""
    with _AST_LOCK, warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def has_grammar(path: str) -> bool:
    return splitext(path)[1] in GRAMMARS


def new_error(path: str, old: bytes, new: bytes) -> tuple[int, str] | None:
    """Find a syntax error that a file has in `new` and did not have in `old`.

    A grammar lacks some dialects, as an error in the old file shows. It also lacks corners of
    TypeScript and JSX, where it is believed only if the balance of brackets has changed.
    """
    may_have_jsx = not path.endswith(".go") and re.search(b"</|/>", new)
    is_doubtful = path.endswith(("ts", "tsx")) or may_have_jsx
    if is_doubtful and _count_open_brackets(old) == _count_open_brackets(new):
        return None
    if first_error(path, old):
        return None
    return first_error(path, new)


def _count_open_brackets(content: bytes) -> int:
    return sum(map(content.count, b"([{")) - sum(map(content.count, b")]}"))


def first_error(path: str, content: bytes) -> tuple[int, str] | None:
    """Find the line of a file's first syntax error, and say what is wrong there."""
    node = parse_source(path, content)
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    text = (node.text or b"").decode(errors="replace").strip().partition("\n")[0][:60]
    what = f"missing '{node.type}'" if node.is_missing else f"unexpected '{text}'"
    return node.start_point[0] + 1, what


def parse_source(path: str, content: bytes) -> Node:
    """Parse a file by the grammar that its name calls for, and give the root."""
    return Parser(language_of(splitext(path)[1])).parse(content + b"\n").root_node


@cache
def language_of(ending: str) -> Language:
    """Load the grammar for a file name's ending."""
    name, function = GRAMMARS[ending]
    return Language(getattr(import_module(f"tree_sitter_{name}"), function)())
