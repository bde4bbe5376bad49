"""Altering Python tests, whichever runner runs them.

Each target test fails at its end, and each comparison is also tried with a wrong value.
in_sandbox/altered_tests.py is the code that the altered files call.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from tree_sitter import Node

from swe_eval.grading.altered.rewriting import (
    NOTES_PATH,
    OUR_NAME,
    AlteredTests,
    Edits,
    code_in,
    descendants,
    text_of,
)
from swe_eval.grading.grammars import parsed
from swe_eval.grading.runners.runner import SCRIPTS
from swe_eval.tasks.paths import storable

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
    roots = {path: parsed(path, content) for path, content in sources.items()}
    functions = [
        _Function(path, node)
        for path, root in roots.items()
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
            own.insert(_first_statement(roots[path]).start_byte, _preamble())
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
    """Whether it is a test that no other test can depend on by calling it."""
    parent = function.node.parent
    decorators = [text_of(node) for node in code_in(parent) if node.type == "decorator"]
    is_fixture = any("fixture" in decorator for decorator in decorators)
    is_called = function.name.encode() in called
    return function.name.startswith("test") and not (is_fixture or is_called)


def _separator(function: _Function, sources: Mapping[str, bytes]) -> str:
    """Give what goes between two statements of the function's body."""
    content, start = sources[function.path], function.body[0].start_byte
    indent = content[content.rfind(b"\n", 0, start) + 1 : start]
    return f"\n{indent.decode()}" if indent.isspace() else "; "


def _fail_at_end(function: _Function, edits: Edits, separator: str) -> None:
    """Add a failing assertion at each way out. The function keeps its kind and its signature."""
    failure = f"assert {OUR_NAME}.reached_end({function.name!a})"
    for node in descendants(function.node, "function_definition", "class_definition"):
        if node.type == "return_statement":
            # What it returns is still evaluated, since that may be where the test checks.
            edits.replace(node.children[0], f"{OUR_NAME}.result =" if code_in(node) else "pass")
            edits.insert(node.end_byte, f"; {failure}; return")
    edits.insert(function.body[-1].end_byte, separator + failure)


def _watch_comparisons(function: _Function, edits: Edits, places: list[str]) -> None:
    for node in descendants(function.node, "string"):
        if comparison := _as_comparison(node):
            method, left, right = comparison
            if not {left.type, right.type} <= _LITERALS:
                edits.pass_through(left, f"{OUR_NAME}.left({len(places)}, ")
                edits.pass_through(right, f"{OUR_NAME}.{method}({len(places)}, ")
                places.append(f"{storable(function.path)}:{node.start_point[0] + 1}")


def _as_comparison(node: Node) -> tuple[str, Node, Node] | None:
    """Read `a == b`, `self.assertEqual(a, b)` or `abs(a - b)` as a method and two operands."""
    method, operands = None, []
    if node.type == "comparison_operator":
        operators = node.children_by_field_name("operators")
        if len(operators) == 1:
            method, operands = _OPERATORS.get(operators[0].type), code_in(node)
    elif node.type == "call":
        name = text_of(node.child_by_field_name("function")).rpartition(".")[2].lower()
        arguments = node.child_by_field_name("arguments")
        operands = code_in(arguments)[:2] if arguments and arguments.type == "argument_list" else []
        if name == "abs" and operands:
            if text_of(operands[0].child_by_field_name("operator")) == "-":
                method, operands = "close", code_in(operands[0])
        else:
            method = next((m for p, m in _ASSERTIONS.items() if re.fullmatch(p, name)), None)
    not_values = ("keyword_argument", "list_splat", "dictionary_splat")
    if method and len(operands) == 2 and not any(each.type in not_values for each in operands):
        return method, operands[0], operands[1]
    return None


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


def _preamble() -> str:
    """Carry our code in the file itself, since a runner's import path is not known."""
    source = (SCRIPTS / "altered_tests.py").read_text(encoding="ascii")
    return (
        f"{OUR_NAME} = {{}}; eval(compile({source!a}, 'checks', 'exec'), {OUR_NAME}); "
        f"{OUR_NAME} = {OUR_NAME}['Checks']({NOTES_PATH})\n"
    )
