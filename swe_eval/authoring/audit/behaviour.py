"""Which parts of a source file decide what it does, read from its syntax tree.

The rules name the nodes of Python's, Go's and JavaScript's grammars side by side.
"""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from swe_eval.patch.edits import FileEdits
from swe_eval.patch.paths import is_source
from swe_eval.util.grammars import has_grammar, parse_source

STRINGS = {
    *("string", "concatenated_string", "template_string"),
    *("interpreted_string_literal", "raw_string_literal"),
}
CALLS = {"call", "call_expression", "new_expression"}
ASSIGNMENTS = {"assignment", "assignment_expression", "assignment_statement"}
RAISES = {"raise_statement", "throw_statement"}

_NOT_RUN = re.compile(
    r"(^|/)(setup|conf|noxfile|_?version)\.py$|\.d\.[cm]?ts$|\.config\.\w+$"
    r"|^(bin|examples?|benchmarks?|asv_bench|scripts?|tools)/"
)
_INERT = {
    *("comment", "line_continuation", "pass_statement", "empty_statement"),
    *("import_statement", "import_from_statement", "future_import_statement", "import_declaration"),
    *("type_annotation", "type_parameters", "type_arguments", "accessibility_modifier"),
    *("type", "interface_declaration", "type_alias_declaration", "type_declaration"),
    "assert_statement",  # states what holds already
}
_PUNCTUATION = {",", ";", "(", ")", ":", "->"}
# Their extent is in indentation or in brackets, and both are dropped as layout.
_GROUPED = {
    *("block", "argument_list", "arguments", "tuple"),
    *("binary_operator", "boolean_operator", "not_operator", "binary_expression"),
}
_LOGS = re.compile(rb"(?i)(\w+\.){0,3}_?(log|logger|logging|console|slog)\.\w+")
# Code that one environment cannot both take and leave.
_DEPENDS_ON_MACHINE = re.compile(
    rb"TYPE_CHECKING|ImportError|ModuleNotFoundError|__main__|version_info|\bPY\d|GOOS|os\.name"
    rb"|\b(sys|process)\.platform|\bplatform\.|(?i:\bis_?(windows|macos|pypy))"
)
_METADATA = re.compile(rb"__(all|version|author|slots)__\b")
_SAYS = re.compile(rb"(?i)warn|error|exception|fatal|panic|deprecat|\blog")
_HOLDS_MESSAGE = re.compile(rb"(?i)msg|message|error|warning|hint|reason|help")
_USES_AS_DATA = {"subscript", "subscript_expression", "index_expression", "comparison_operator"}
_CONVERSION = re.compile(
    rb"list|tuple|set|frozenset|dict|iter|str|bytes|bytearray|bool|u?int\d*|float\d*|string|rune"
    rb"|(\w+\.)?(Path|fspath|array|asarray|asanyarray|Decimal)"
    rb"|String|Number|Boolean|Set|Map|Array\.from|Buffer\.from|structuredClone"
)
_CONVERTING_METHODS = {b"tolist", b"toString"}  # with no argument
_MAX_DEPTH_IN_MESSAGE = 10
_MAX_FILE_BYTES, _MAX_LINE_BYTES = 1_000_000, 1000


def is_program_code(path: str) -> bool:
    """Tell whether a file is source that we can parse, and that tests can be expected to run."""
    return has_grammar(path) and is_source(path) and not _NOT_RUN.search(path)


def is_hand_written(file: FileEdits) -> bool:
    """Tell source from a generated or minified file, which would also take long to go through."""
    added = (line for edit in file.edits for line in edit.added)
    return len(file.new) <= _MAX_FILE_BYTES and all(len(line) <= _MAX_LINE_BYTES for line in added)


def text_of(node: Node | None) -> bytes:
    return (node and node.text) or b""


def walk(root: Node, enters: Callable[[Node], bool]) -> Iterator[Node]:
    """Yield the nodes in the order of the source, but none at or below one that is not entered."""
    pending = [root]
    while pending:
        node = pending.pop()
        if enters(node):
            yield node
            pending += reversed(node.children)


def touches(node: Node, rows: range) -> bool:
    return node.start_point[0] < rows.stop and node.end_point[0] >= rows.start


def is_inert(node: Node) -> bool:
    """Tell whether a node is a comment, a docstring, an import, a type, logging or the like."""
    if node.type in _INERT:
        return node.is_named
    if node.type == "decorated_definition":
        return text_of(node.children[0]).endswith(b"overload")
    if node.type in ("if_statement", "except_clause"):
        return bool(_DEPENDS_ON_MACHINE.search(text_of(node.named_children[0])))
    if node.type != "expression_statement" or not node.named_children:
        return False
    inner = node.named_children[0]
    if inner.type in CALLS:
        return bool(_LOGS.fullmatch(callee_of(inner)))
    is_declaration = inner.type == "assignment" and not inner.child_by_field_name("right")
    is_literal = inner.type in STRINGS or inner.type == "ellipsis"
    return is_declaration or is_literal or bool(_METADATA.match(text_of(inner)))


def callee_of(call: Node) -> bytes:
    return text_of(call.child_by_field_name("function") or call.child_by_field_name("constructor"))


def is_message(string: Node) -> bool:
    """Tell whether a string is prose for a person: that of an error, a warning or a log."""
    if b" " not in text_of(string):
        return False
    node = string
    for _ in range(_MAX_DEPTH_IN_MESSAGE):
        parent = node.parent
        if not parent or parent.type in _USES_AS_DATA or node == parent.child_by_field_name("key"):
            return False
        if parent.type in RAISES:
            return True
        if parent.type in CALLS and _SAYS.search(callee_of(parent).rpartition(b"(")[2][-100:]):
            return True
        target = parent.child_by_field_name("left") or parent.child_by_field_name("name")
        is_stored = "assignment" in parent.type or parent.type.endswith(
            ("declarator", "declaration", "_spec", "keyword_argument")
        )
        if is_stored and _HOLDS_MESSAGE.search(text_of(target)):
            return True
        if parent.type.endswith(("statement", "declaration")):
            return False
        node = parent
    return False


def _converted_by(node: Node) -> Node | None:
    """Give the value that a node only converts, as `list(names)` does `names`.

    An explicit copy is no mere conversion: it is made so that a later change does not spread.
    """
    if node.type == "type_conversion_expression":
        return node.child_by_field_name("operand")
    arguments = node.child_by_field_name("arguments") if node.type in CALLS else None
    if not arguments:
        return None
    if arguments.named_child_count == 1 and _CONVERSION.fullmatch(callee_of(node)):
        return arguments.named_children[0]
    method = node.child_by_field_name("function")
    if arguments.named_child_count or not method or method.named_child_count != 2:
        return None
    value, name = method.named_children
    return value if text_of(name) in _CONVERTING_METHODS else None


def _converts_in_place(node: Node) -> bool:
    """Tell whether a node is an assignment such as `names = list(names)`."""
    value = node.child_by_field_name("right") if node.type in ASSIGNMENTS else None
    converted = value and _converted_by(value)
    return bool(converted) and text_of(converted) == text_of(node.child_by_field_name("left"))


def read_behaviour(path: str, content: bytes, *, conversions: bool = True) -> list[bytes] | None:
    """Reduce a file to the tokens that decide what it does. None if it does not parse.

    Two files that differ only in layout, in what `is_inert` or in messages give the same.
    Without `conversions`, so do two that differ as `names` does from `list(names)`.
    """
    root = parse_source(path, content)
    if root.has_error:
        return None
    tokens = []
    pending: list[Node | None] = [root]
    while pending:
        node = pending.pop()
        if node is None:
            tokens.append(b"}")
        elif is_inert(node) or node.type in _PUNCTUATION:
            continue
        elif not conversions and (value := _converted_by(node)):
            pending.append(value)
        elif not conversions and _converts_in_place(node):
            continue
        elif node.type in STRINGS:
            tokens.append(b'"message' if is_message(node) else b'"' + _unquote(node))
        elif not node.child_count:
            tokens.append(text_of(node).strip())
        else:
            if node.type in _GROUPED:
                tokens.append(b"{")
                pending.append(None)
            pending += reversed(node.children)
    return [token for token in tokens if token]


def _unquote(string: Node) -> bytes:
    parts = string.named_children if string.type == "concatenated_string" else [string]
    return b"".join(text_of(part).lstrip(b"uU").strip(b"\"'`") for part in parts)
