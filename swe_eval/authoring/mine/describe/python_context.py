"""The imports, helpers and fixtures that have to stand before an example for it to make sense."""

import ast
import builtins
import re
import unittest
from collections.abc import Collection, Iterable
from copy import deepcopy
from typing import TypeVar

from swe_eval.authoring.mine.describe.change import Change, words_in
from swe_eval.authoring.mine.describe.python_checks import write_statement
from swe_eval.authoring.mine.describe.python_scopes import (
    Binding,
    FoundTest,
    Function,
    Scopes,
    is_autouse,
    member_of,
    without_docstring,
)

_Node = TypeVar("_Node", bound=ast.stmt)

MAX_OLD_HELPER_LINES = 12  # a longer one is only named, since the repository has it
_OF_PYTEST = re.compile(r"tmp_?(path|dir)\w*|monkeypatch|cap(sys|fd|log)\w*|recwarn|request")
# The code that makes what a test is given by its runner, and the modules that it needs.
_STAND_INS = {
    "monkeypatch": ("pytest.MonkeyPatch()", ["pytest"]),
    "tmp_path": ("pathlib.Path(tempfile.mkdtemp())", ["pathlib", "tempfile"]),
    "self": ("unittest.TestCase()", ["unittest"]),
}
_SET_UP = ("setUpClass", "setup_class", "setUp", "setup_method", "setup")


class ExampleContext:
    """Collects what some code of one test uses, each thing after those that it uses itself."""

    def __init__(
        self, change: Change, scopes: Scopes, test: FoundTest, parameters: Collection[str]
    ) -> None:
        self._change = change
        self._scopes = scopes
        self._test = test
        self._parameters = parameters
        self._seen: set[str] = set()
        self._own = _bound_in([test.function])
        self._state = _assigned_by_methods(test)
        self._imports: dict[str, list[str]] = {}  # the names, by the start of their line
        self._notes: dict[str, list[str]] = {}  # the names, by what is said of them
        self.blocks: list[str] = []
        self.has_new = False  # something that it collected is not there at the bug commit
        self.renamed: dict[str, str] = {}  # parameters that only a fixture reads

    def write_heading(self, code: str) -> str:
        """Write the imports that some code needs, and remarks on the names that are not shown."""
        used = words_in(code) | {"*"}
        lines: list[str] = []
        for start, names in sorted(self._imports.items(), reverse=True):
            if needed := [x for x in names if x.rpartition(" ")[2].partition(".")[0] in used]:
                parts = needed if start == "import" else [", ".join(needed)]
                lines += (f"{start} {part}" for part in parts)
        lines += (f"# {', '.join(names)}: {note}" for note, names in self._notes.items())
        return "\n".join(lines)

    def add_fixtures(self, body: list[ast.stmt]) -> None:
        """Collect the fixtures that a test's body takes, and all that runs before it unasked."""
        used = _loaded_in(body)
        for argument in self._test.function.args.args:
            found = self._scopes.find_fixture(self._test, argument.arg)
            if argument.arg != "self" and (found or argument.arg in used):
                self._add_fixture(argument.arg)
        for decorator in map(ast.unparse, self._test.function.decorator_list):
            for name in re.findall(r"'(\w+)'", decorator) if "usefixtures" in decorator else ():
                self._add_fixture(name)
        for found in self._scopes.all_fixtures(self._test):
            if isinstance(found.node, Function) and is_autouse(found.node):
                if self._scopes.is_new(found):
                    self._add_fixture(found.node.name)
                else:
                    self._note(found.node.name, "a fixture in the project's tests that runs first")
        self._add_set_up()

    def list_own_names(self) -> set[str]:
        """List the names that the test and the collected code define."""
        return self._own | set(re.findall(r"^(?:def|class) (\w+)", "\n".join(self.blocks), re.M))

    def add_uses(self, nodes: Iterable[ast.AST], path: str) -> None:
        """Collect what is behind the names that some code of the file `path` does not define."""
        nodes = list(nodes)
        bound = _bound_in(nodes) | (self._own if path == self._test.path else set())
        for name in _loaded_in(nodes):
            if name not in bound and self._is_first(name):
                found = self._scopes.resolve(path, name)
                is_star = found and ast.unparse(found.node).endswith("*")
                if found and not (is_star and hasattr(builtins, name)):
                    self._add_definition(name, found)

    def without_self(self, code: str) -> str:
        """Write the attributes of the test's own class as plain names, and collect them."""
        if not self._test.classes or re.search(r"def \w+\(self\b", code):
            for name in re.findall(r"\bself\.(\w+)", code):
                if member_of(self._test.classes, name):
                    code = re.sub(rf"\bself\.{name}\b", self._add_member(name), code)
            return code
        code = re.sub(r"\b(?:self|cls)\.(\w+)", lambda found: self._add_member(found[1]), code)
        if re.search(r"\bself[.,)]", code):
            self._add_stand_in("self")
        return code

    def _add_stand_in(self, name: str) -> None:
        value, modules = _STAND_INS[name]
        if self._is_first(f"stand-in {name}"):
            for module in modules:
                self._add_import(module, ast.Import([ast.alias(module)]))
            self.blocks.insert(0, f"{name} = {value}")

    def _is_first(self, name: str) -> bool:
        is_first = name not in self._seen
        self._seen.add(name)
        return is_first

    def _note(self, name: str, note: str) -> None:
        self._notes.setdefault(note, []).append(name)

    def _add_definition(self, name: str, found: Binding) -> None:
        node = found.node
        if isinstance(node, ast.Import | ast.ImportFrom):
            return self._add_import(name, node)
        is_new = self._scopes.is_new(found)
        self.has_new |= is_new
        code = write_statement(_undocumented(node))
        if not is_new and code.count("\n") >= MAX_OLD_HELPER_LINES:
            return self._note(name, "as the project's tests define")
        self.add_uses([node], found.path)
        if code not in self.blocks:
            self.blocks.append(code)

    def _add_import(self, name: str, node: ast.Import | ast.ImportFrom) -> None:
        start, _, imported = ast.unparse(node).partition("import ")
        is_project = any(f"/{name}/" in f"/{path}" for path in self._change.fix)
        if is_project and imported.startswith(f"{name}.") and " " not in imported:
            imported = name
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else ""
        endings = (f"{module.replace('.', '/')}.py",) if "." in module else ()
        is_of_fix = any(path.endswith(endings) for path in self._change.fix)
        if is_of_fix and node.names[0].name in self._change.old_words and imported == name:
            self._note(name, "from the project")  # its module would say where the fix goes
        elif imported not in self._imports.setdefault(f"{start}import", []):
            self._imports[f"{start}import"].append(imported)

    def _add_fixture(self, name: str) -> None:
        if not self._is_first(f"fixture {name}"):
            return
        found = self._scopes.find_fixture(self._test, name)
        if not found:
            if name in _STAND_INS.keys() - self._parameters:
                self._add_stand_in(name)
            elif name not in self._parameters:
                source = "pytest" if _OF_PYTEST.fullmatch(name) else "a pytest plugin"
                self._note(name, f"the fixture of that name, from {source}")
            return
        assert isinstance(found.node, Function)
        function = _undocumented(found.node)
        function.name = name
        is_new = self._scopes.is_new(found)
        code = ast.unparse(function)
        takes_parameter = name in self._parameters and "request.param" in code
        if name in self._parameters and not takes_parameter:
            return  # `parametrize` overrides it
        self.has_new |= is_new
        if takes_parameter and ast.unparse(function.body[-1]).endswith("n request.param"):
            return
        if not (is_new or takes_parameter) and code.count("\n") >= MAX_OLD_HELPER_LINES:
            return self._note(name, "as the fixture in the project's tests")
        arguments = [each.arg for each in function.args.args if each.arg not in ("self", "request")]
        for argument in arguments:
            self._add_fixture(argument)
        match function.body:
            case [ast.Return(ast.expr() as value) | ast.Expr(ast.Yield(ast.expr() as value))] if (
                takes_parameter or "request.param" not in code
            ):
                self.add_uses([function.args, value], found.path)
                code = f"{name} = {ast.unparse(value)}"
            case _:
                if takes_parameter:
                    function.decorator_list = [
                        ast.Attribute(ast.Name("pytest", ast.Load()), "fixture", ast.Load())
                    ]
                self.add_uses([function], found.path)
                code = ast.unparse(function)
        if takes_parameter:
            self.renamed[name] = f"{name}_param"
            code = code.replace("request.param", self.renamed[name])
        self.blocks.append(code)

    def _add_member(self, name: str) -> str:
        """Collect an attribute of the test's class, and give the plain name that it gets."""
        found = member_of(self._test.classes, name)
        if not found and hasattr(unittest.TestCase, name):
            return f"self.{name}"
        outer = self._scopes.resolve(self._test.path, name)
        is_taken = name in self._own or (outer and not ast.unparse(outer.node).endswith("*"))
        plain = f"the_{name}" if is_taken else name
        if name in self._state and not (found and isinstance(found.node, Function)):
            plain = f"self.{name}"  # as a plain name, it would be local to each function
        if not (found and self._is_first(f"self.{name}")):
            return plain
        self.has_new |= self._scopes.is_new(found)
        node = _undocumented(found.node)
        if isinstance(node, Function):
            node.name, node.decorator_list = plain, []
            node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
        elif isinstance(node, ast.Assign):
            node.targets = [ast.Name(plain, ast.Store())]
        self.add_uses([node], found.path)
        self.blocks.append(self.without_self(write_statement(node)))
        return plain

    def _add_set_up(self) -> None:
        for name in _SET_UP:
            found = member_of(self._test.classes, name)
            if found and isinstance(found.node, Function) and self._is_first(f"self.{name}"):
                self.has_new |= self._scopes.is_new(found)
                body = without_docstring(found.node)
                self.add_uses(body, found.path)
                self.blocks.append(self.without_self("\n".join(map(write_statement, body))))


def _assigned_by_methods(test: FoundTest) -> set[str]:
    """List the attributes of `self` that a test's class assigns after its set-up."""
    members = (x for owner in test.classes for x in ast.iter_child_nodes(owner.node))
    methods = (x for x in members if isinstance(x, Function) and x.name not in _SET_UP)
    attributes = (x for method in methods for x in ast.walk(method) if isinstance(x, ast.Attribute))
    stored = (x for x in attributes if isinstance(x.ctx, ast.Store))
    return {x.attr for x in stored if ast.unparse(x.value) == "self"}


def _undocumented(node: _Node) -> _Node:
    """Copy a helper without its docstring, which may explain the fix. A command's is its help."""
    node = deepcopy(node)
    is_command = "command" in " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
    if isinstance(node, Function | ast.ClassDef) and not is_command:
        node.body = without_docstring(node) or [ast.Pass()]
    return node


def _loaded_in(nodes: Iterable[ast.AST]) -> dict[str, None]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Load))


def _bound_in(nodes: Iterable[ast.AST]) -> set[str]:
    bound = set()
    for each in (inner for node in nodes for inner in ast.walk(node)):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            bound.add(each.id)
        elif isinstance(each, ast.arg):
            bound.add(each.arg)
        elif isinstance(each, Function | ast.ClassDef):
            bound.add(each.name)
        elif isinstance(each, ast.alias):
            bound.add(each.asname or each.name.partition(".")[0])
    return bound
