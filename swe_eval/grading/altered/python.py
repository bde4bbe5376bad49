"""Altering Python tests, whichever runner runs them.

Each target test fails at its end, and each comparison is also tried with a wrong value.
in_sandbox/altered_tests.py is the code that the altered files call.
"""

import ast
import builtins
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from tree_sitter import Node

from swe_eval.grading.altered.rewriting import (
    OUR_NAME,
    RUN_SETTINGS,
    AlteredTests,
    Edits,
    code_in,
    descendants,
    text_of,
)
from swe_eval.grading.runners.base import SCRIPTS
from swe_eval.patch.paths import storable
from swe_eval.util.grammars import parse_source

# Each maps to the method of in_sandbox/altered_tests.py that tries it with a wrong value.
_OPERATORS = {"==": "equal", "!=": "unequal", "in": "member", "not in": "member"}
_OPERATORS |= dict.fromkeys(("<", "<=", ">", ">="), "ordered")
_ASSERTIONS = {
    r"assert_?not.*": None,
    r"assert_?(greater|less).*": "ordered",
    r"assert_?in": "member",
    r"assert.*(almost|close).*": "close",
    r"assert.*equal.*|eq_": "equal",
}
_MOCK_ASSERTION = re.compile(r"assert_(called(_once)?_with|any_call|has_calls)")
_CONDITIONS = ("assert_statement", "if_statement", "elif_clause", "while_statement")
_AROUND_CONDITION = ("parenthesized_expression", "not_operator", "boolean_operator")
_WRONG_VALUES: dict[type, object] = {int: 7340033, float: 7340033.5, str: "wrong 7340033"}
_LITERALS = {"integer", "float", "string", "true", "false", "none"}
_UNITTEST_ID = re.compile(r"\w+ \(([\w.]+)\)")
_CALLED_TEST = re.compile(rb"(?<!def )\b(test\w*)\(")
_IMPORT = re.compile(rb"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)


@dataclass(frozen=True)
class _Function:
    path: str
    node: Node

    @property
    def name(self) -> str:
        return text_of(self.node.child_by_field_name("name"))

    @property
    def body(self) -> list[Node]:
        return code_in(self.node.child_by_field_name("body"))

    @property
    def description(self) -> str:
        """The first line of its docstring, which is its id in unittest's log."""
        if not (self.body and _is_docstring(self.body[0])):
            return ""
        parts = (n for n in descendants(self.body[0]) if n.type == "string_content")
        return "".join(map(text_of, parts)).strip().partition("\n")[0].strip()


def files_named_by(tests: Sequence[str], paths: Collection[str]) -> list[str]:
    """Find the modules that ids such as `test_a (pkg.tests.Case)` name."""
    endings = set()
    for found in filter(None, map(_UNITTEST_ID.fullmatch, tests)):
        parts = found[1].split(".")  # from Python 3.11 on, they end in the test's name
        endings |= {f"/{'/'.join(parts[:-last])}.py" for last in (1, 2)}
    return [path for path in paths if f"/{path}".endswith(tuple(endings))]


def files_used_by(path: str, content: bytes) -> Iterator[str]:
    """Name the files that a test module may import or take fixtures from. Most do not exist."""
    modules = {"conftest"}
    for package, names in _IMPORT.findall(content):
        parent = package.decode().strip(".")
        imported = re.findall(r"[\w.]+", names.decode(errors="replace"))
        modules |= {parent, *(f"{parent}.{name}".strip(".") for name in imported)}
    for folder in PurePosixPath(path).parents:
        for module in sorted(modules):
            place = posixpath.join(folder, module.replace(".", "/"))
            yield from map(posixpath.normpath, (f"{place}.py", f"{place}/__init__.py"))


def alter_python(
    altered: AlteredTests,
    sources: Mapping[str, bytes],
    targets: Sequence[str],
    passing: Sequence[str],
    only_targets: bool,
) -> None:
    """Add the Python `sources` to `altered`. With `only_targets`, other tests return at once."""
    roots = {path: parse_source(path, content) for path, content in sources.items()}
    functions = [
        _Function(path, node)
        for path, root in roots.items()
        if not root.has_error
        for node in descendants(root, "function_definition")
        if node.type == "function_definition" and code_in(node.child_by_field_name("body"))
    ]
    names = _function_names([*targets, *passing], functions)
    wanted = {names[test] for test in targets if test in names}
    if not wanted:
        return
    altered.tests += [test for test in targets if test in names]
    altered.functions |= {test: name for test, name in names.items() if name in wanted}

    edits = {path: Edits(content) for path, content in sources.items()}
    called = {name for content in sources.values() for name in _CALLED_TEST.findall(content)}
    for function in functions:
        own = edits[function.path]
        if only_targets and function.name not in wanted and _is_lone_test(function, called):
            own.insert(function.body[0].start_byte, f"return{_separator(function, sources)}")
            continue
        _watch_comparisons(function, own, altered.comparisons)
        if function.name in wanted:
            _fail_at_end(function, own, _separator(function, sources))
    for path, own in edits.items():
        if own:
            own.insert(_first_statement(roots[path]).start_byte, _preamble(wanted, roots[path]))
            altered.files[path] = own.apply()


def _function_names(tests: Sequence[str], functions: Sequence[_Function]) -> dict[str, str]:
    """Find the name of the function behind each test id, where there is one."""
    described = {each.description: each.name for each in functions if each.description}
    defined = {each.name for each in functions}
    names = {}
    for test in tests:
        head = test.partition("[")[0]
        name = head.rpartition("::")[2] if "::" in head else head.partition(" ")[0]
        # Some libraries make test_a_0 and test_a_1_title out of test_a.
        stems = (name[: number.start()] for number in re.finditer(r"_\d+(?=_|$)", name))
        candidates = (described.get(test), name, *stems)
        if found := next((each for each in candidates if each in defined), None):
            names[test] = found
    return names


def _is_lone_test(function: _Function, called: Collection[bytes]) -> bool:
    """Tell whether a function is a test that no other test depends on by calling it."""
    parent = function.node.parent
    decorators = [text_of(node) for node in code_in(parent) if node.type == "decorator"]
    is_fixture = any("fixture" in decorator for decorator in decorators)
    is_called = function.name.encode() in called
    return function.name.startswith("test") and not (is_fixture or is_called)


def _separator(function: _Function, sources: Mapping[str, bytes]) -> str:
    """Give what goes between two statements of the function's body."""
    content = sources[function.path]
    start = function.body[0].start_byte
    indent = content[content.rfind(b"\n", 0, start) + 1 : start]
    return f"\n{indent.decode()}" if indent.isspace() else "; "


def _fail_at_end(function: _Function, edits: Edits, separator: str) -> None:
    """Add a failing assertion at each way out. The function keeps its kind and its signature."""
    failure = f"assert {OUR_NAME}.reached_end({function.name!a})"
    for node in descendants(function.node, "function_definition", "class_definition"):
        if node.type == "return_statement":
            # What it returns is evaluated first, since that may be where the test checks.
            result = f"{OUR_NAME}.result" if code_in(node) else ""
            edits.replace(node.children[0], f"{result} =" if result else "pass")
            edits.insert(node.end_byte, f"; {failure}; return {result}")
    edits.insert(function.body[-1].end_byte, separator + failure)


def _watch_comparisons(function: _Function, edits: Edits, places: list[str]) -> None:
    """Have each comparison also tried with a wrong value, and add its place to `places`."""
    for node in descendants(function.node, "string"):
        place = f"{storable(function.path)}:{node.start_point[0] + 1}"
        for method, left, right in _comparisons_in(node):
            if {left.type, right.type} <= _LITERALS:
                continue
            wrong = _wrong_literal(right) if _expects_literal(node) else None
            if wrong:
                both = f"({text_of(right)}), {wrong}".encode().hex()
                edits.pass_through(left, f"{OUR_NAME}.expect({len(places)}, {both!a}, ")
                edits.replace(right, wrong)
            else:
                edits.pass_through(left, f"{OUR_NAME}.left({len(places)}, {_is_asserted(node)}, ")
                edits.pass_through(right, f"{OUR_NAME}.{method}({len(places)}, ")
            places.append(place)
        if mock := _mock_asserted_on(node):
            edits.pass_through(mock, f"{OUR_NAME}.called({len(places)}, ")
            places.append(place)


def _comparisons_in(node: Node) -> Iterator[tuple[str, Node, Node]]:
    """Read `a == b < c`, `self.assertEqual(a, b)` or `abs(a - b)` as methods and their operands."""
    if node.type == "comparison_operator":
        operators = node.children_by_field_name("operators")
        for operator, (left, right) in zip(operators, pairwise(code_in(node)), strict=False):
            if method := _OPERATORS.get(operator.type):
                yield method, left, right
    elif node.type == "call":
        name = _called_name(node)
        arguments = node.child_by_field_name("arguments")
        operands = code_in(arguments)[:2] if arguments and arguments.type == "argument_list" else []
        fitting = (pattern for pattern in _ASSERTIONS if re.fullmatch(pattern, name))
        method = _ASSERTIONS.get(next(fitting, ""))
        if name == "abs" and operands and operands[0].type == "binary_operator":
            is_difference = text_of(operands[0].child_by_field_name("operator")) == "-"
            method = "close" if is_difference else None
            operands = code_in(operands[0])
        not_values = ("keyword_argument", "list_splat", "dictionary_splat")
        if method and len(operands) == 2 and not any(each.type in not_values for each in operands):
            yield method, operands[0], operands[1]


def _expects_literal(node: Node) -> bool:
    """Tell whether `node` is `assert a == b` or `assertEqual(a, b)`, where `b` may be changed."""
    if node.type == "call":
        return _called_name(node) in ("assertequal", "assertequals")
    operators = [operator.type for operator in node.children_by_field_name("operators")]
    return operators == ["=="] and bool(node.parent and node.parent.type == "assert_statement")


def _wrong_literal(node: Node) -> str | None:
    """Write a literal of the same shape with other numbers and texts, if `node` is one with any."""

    def wrong(value: object) -> object:
        if isinstance(value, list | tuple):
            return type(value)(map(wrong, value))
        if isinstance(value, dict):
            return {key: wrong(item) for key, item in value.items()}
        return _WRONG_VALUES.get(type(value), value)

    text = text_of(node)
    has_call = any(each.type == "call" for each in descendants(node))  # as set() is
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # Other characters depend on the file's encoding, and escapes on Python's version.
        if text.isascii() and "\\" not in text and not has_call:
            right = ast.literal_eval(f"({text})")
            return ascii(wrong(right)) if wrong(right) != right else None
    return None


def _called_name(call: Node) -> str:
    """Give the last part of the name that a call calls, in lower case."""
    return text_of(call.child_by_field_name("function")).rpartition(".")[2].lower()


def _mock_asserted_on(node: Node) -> Node | None:
    """Find `send` in `send.assert_called_with(5)`."""
    method = text_of(node.child_by_field_name("attribute")) if node.type == "attribute" else ""
    return node.child_by_field_name("object") if _MOCK_ASSERTION.fullmatch(method) else None


def _is_asserted(node: Node) -> bool:
    """Tell whether the result of a comparison is taken as true or false."""
    if node.type == "call":
        return True
    parent = node.parent
    while parent and parent.type in _AROUND_CONDITION:
        parent = parent.parent
    if parent and parent.type == "argument_list" and parent.parent:
        return _called_name(parent.parent) in ("asserttrue", "assertfalse")
    return bool(parent and parent.type in _CONDITIONS)


def _own_names(module: Node) -> list[str]:
    """List the module's helper functions and the built-in ones that it calls.

    Nothing else has any business replacing these, unless the module imports names wholesale.
    """
    nodes = list(descendants(module))
    if any(node.type == "wildcard_import" for node in nodes):
        return []
    calls = (node for node in nodes if node.type == "call")
    called = {text_of(call.child_by_field_name("function")) for call in calls}
    functions = (node for node in code_in(module) if node.type == "function_definition")
    helpers = {text_of(node.child_by_field_name("name")) for node in functions}
    imports = (node for node in nodes if node.type.startswith("import_"))
    imported = {word for node in imports for word in re.findall(r"\w+", text_of(node))}
    return sorted(called & {*helpers, *dir(builtins)} - imported)


def _is_docstring(statement: Node) -> bool:
    parts = [node.type for node in code_in(statement)]
    return statement.type == "expression_statement" and parts == ["string"]


def _first_statement(module: Node) -> Node:
    """Find the first statement that another may come before."""
    return next(
        node
        for node in code_in(module)
        if node.type != "future_import_statement" and not _is_docstring(node)
    )


def _preamble(targets: Collection[str], module: Node) -> str:
    """Write the line that loads our code from the file itself, as the import path is unknown."""
    source = (SCRIPTS / "altered_tests.py").read_text(encoding="ascii")
    arguments = f"{RUN_SETTINGS}, {sorted(targets)!a}, {_own_names(module)!a}"
    return (
        f"{OUR_NAME} = {{}}; eval(compile({source!a}, 'checks', 'exec'), {OUR_NAME}); "
        f"{OUR_NAME} = {OUR_NAME}['Checks']({arguments})\n"
    )
