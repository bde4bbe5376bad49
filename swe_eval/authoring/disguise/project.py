"""A Python project's modules, and what each name in its code stands for.

A module is known by its path with no ending, which for a package is its folder.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from swe_eval.util.grammars import language_of, parse_source

_BINDINGS = """
[(import_statement) (import_from_statement)] @import
(function_definition name: (identifier) @definition)
(class_definition name: (identifier) @definition)
(global_statement (identifier) @global)
[(parameters (identifier) @name) (lambda_parameters (identifier) @name)
 (default_parameter name: (identifier) @name) (typed_default_parameter name: (identifier) @name)
 (typed_parameter . (identifier) @name) (list_splat_pattern (identifier) @name)
 (dictionary_splat_pattern (identifier) @name) (assignment left: (identifier) @name)
 (augmented_assignment left: (identifier) @name) (named_expression name: (identifier) @name)
 (pattern_list (identifier) @name) (tuple_pattern (identifier) @name)
 (list_pattern (identifier) @name) (for_statement left: (identifier) @name)
 (for_in_clause left: (identifier) @name) (as_pattern_target (identifier) @name)]
"""
_COMPREHENSIONS = ("_comprehension", "generator_expression")
_WITH_BODIES = ("function_definition", "class_definition", "lambda")

CODE = (".py", ".pyi")
_IMPORTS = ("import_statement", "import_from_statement")


class Imported(NamedTuple):
    """What an import statement takes."""

    module: str  # as it is written, with any leading dots
    name: str | None = None  # that is taken from it


class Binding(NamedTuple):
    """A place where a name is given its meaning."""

    node: Node
    imported: Imported | None = None


def text_of(node: Node | None) -> str:
    """Give a node's source, with no whitespace."""
    return "".join(((node and node.text) or b"").decode(errors="replace").split())


def is_in_all(node: Node) -> bool:
    """Tell whether a node is part of a statement that sets __all__."""
    while node.parent and node.parent.type not in ("module", "block"):
        node = node.parent
    return (node.text or b"").startswith(b"__all__")


@cache
def _query() -> Query:
    return Query(language_of(".py"), _BINDINGS)


class PythonFile:
    """A parsed file, and the names that it binds."""

    def __init__(self, content: bytes) -> None:
        self.root = parse_source("any.py", content)

    @cached_property
    def _captures(self) -> dict[str, list[Node]]:
        found = QueryCursor(_query()).captures(self.root)
        return defaultdict(
            list, {kind: sorted(nodes, key=lambda n: n.start_byte) for kind, nodes in found.items()}
        )

    @cached_property
    def _bindings(self) -> dict[str, list[Binding]]:
        bindings = defaultdict(list)
        for node in self._captures["name"] + self._captures["definition"]:
            bindings[text_of(node)].append(Binding(node))
        for binding in self.imports:
            bindings[text_of(binding.node)].append(binding)
        return dict(bindings)

    @cached_property
    def imports(self) -> list[Binding]:
        """What its imports bind. A star is a binding of '*'."""
        return [binding for node in self._captures["import"] for binding in _imports_of(node)]

    @cached_property
    def definitions(self) -> list[str]:
        """The functions and classes of its top level."""
        nodes = self._captures["definition"]
        return [text_of(node) for node in nodes if self._scope_of(node) == self.root]

    def at(self, start: int, end: int) -> Node:
        """Find the smallest named node that spans these bytes."""
        return self.root.named_descendant_for_byte_range(start, end) or self.root

    def at_top(self, name: str) -> list[Binding]:
        """List a name's bindings at the top level."""
        return [b for b in self._bindings.get(name, ()) if self._scope_of(b.node) == self.root]

    def bindings_of(self, use: Node) -> list[Binding]:
        """List a name's bindings in the scope in which Python would find it."""
        everywhere = self._bindings.get(text_of(use), [])
        is_target = any(binding.node == use for binding in everywhere)
        for depth, scope in enumerate(_scopes(use, is_target=is_target)):
            own = [binding for binding in everywhere if self._scope_of(binding.node) == scope]
            if scope.type == "class_definition" and not is_target:
                # Methods do not see a class's names, and its body sees only those bound so far.
                own = [b for b in own if not depth and _statement_end(b.node) <= use.start_byte]
            if own:
                return own
        return []

    def _scope_of(self, target: Node) -> Node:
        scope = next(_scopes(target, is_target=True))
        declared = (node for node in self._captures["global"] if node.text == target.text)
        return self.root if any(next(_scopes(node)) == scope for node in declared) else scope


def _scopes(node: Node, *, is_target: bool = False) -> Iterator[Node]:
    """Yield the scopes around a node, from the innermost.

    A default, an annotation and a base class belong to the one outside.
    """
    inner = node
    while outer := inner.parent:
        if outer.type in _WITH_BODIES:
            is_parameter = is_target and inner.type.endswith("parameters")
            if is_parameter or inner == outer.child_by_field_name("body"):
                yield outer
        elif outer.type.endswith(_COMPREHENSIONS) and not _is_first_iterable(node, outer):
            yield outer
        inner = outer
    yield inner


def _is_first_iterable(node: Node, comprehension: Node) -> bool:
    """Tell whether a node is in the part of a comprehension that is evaluated outside it."""
    clause = next((c for c in comprehension.children if c.type == "for_in_clause"), None)
    iterable = clause and clause.child_by_field_name("right")
    return bool(iterable and iterable.start_byte <= node.start_byte < iterable.end_byte)


def _statement_end(target: Node) -> int:
    parent = target.parent
    return parent.end_byte if parent and parent.type == "assignment" else target.end_byte


def _imports_of(statement: Node) -> Iterator[Binding]:
    origin = text_of(statement.child_by_field_name("module_name"))
    for star in (child for child in statement.children if child.type == "wildcard_import"):
        yield Binding(star, Imported(origin, "*"))
    for item in statement.children_by_field_name("name"):
        alias = item.child_by_field_name("alias")
        dotted = item.child_by_field_name("name") or item
        bound = alias or next(iter(dotted.children), dotted)
        if origin:
            yield Binding(bound, Imported(origin, text_of(dotted)))
        else:
            yield Binding(bound, Imported(text_of(dotted if alias else bound)))


def module_of(path: str) -> str:
    return posixpath.splitext(path)[0].removesuffix("/__init__")


class PythonProject:
    """The modules of a tree, and how its imports and attributes lead to them."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        code = sorted((path for path in files if path.endswith(CODE)), reverse=True)
        self.sources = {module_of(path): path for path in code}  # a stub only if it is alone
        self.packages = {m for m, path in self.sources.items() if "/__init__." in path}
        self.modules = set(self.sources)
        for module in self.sources:
            while module := posixpath.dirname(module):
                self.modules.add(module)
        self._roots = list(
            dict.fromkeys(["", "src", "lib", *map(self.root_of, sorted(self.packages))])
        )
        self._parsed: dict[str, PythonFile] = {}

    @cached_property
    def named(self) -> dict[str, list[str]]:
        """Modules and packages by their last name."""
        named = defaultdict(list)
        for module in sorted(self.sources):
            named[posixpath.basename(module)].append(module)
        return dict(named)

    @cached_property
    def code(self) -> dict[str, str]:
        """The Python files as Latin-1, which keeps every byte, and so the parser's offsets."""
        return {p: text.decode("latin-1") for p, text in self.files.items() if p.endswith(CODE)}

    def parsed(self, path: str) -> PythonFile:
        if path not in self._parsed:
            self._parsed[path] = PythonFile(self.files[path])
        return self._parsed[path]

    def root_of(self, path: str) -> str:
        """Give the folder that is on sys.path for a file or a module."""
        folder = posixpath.dirname(path)
        while folder in self.packages:
            folder = posixpath.dirname(folder)
        return folder

    def dotted(self, module: str) -> str:
        """Give the name under which a module is imported."""
        return module.removeprefix(f"{self.root_of(module)}/").replace("/", ".")

    def find(self, written: str, importer: str = "") -> str | None:
        """Find the module that an import statement in the file `importer` writes so."""
        relative = written.lstrip(".").replace(".", "/")
        roots = [self.root_of(importer), *self._roots]
        if dots := len(written) - len(relative):
            roots = ["/".join(importer.split("/")[:-dots])]
        places = (posixpath.join(root, relative).rstrip("/") for root in roots)
        return next((place for place in places if place in self.modules), None)

    def member(
        self, module: str | None, name: str, seen: frozenset[str] = frozenset()
    ) -> str | None:
        """Find the module that `module.name` is, unless a function of that name hides it."""
        if module is None:
            return None
        key = f"{module}:{name}"
        path = self.sources.get(module)
        if path and key not in seen:
            if bindings := self.parsed(path).at_top(name):
                return self._resolve_bindings(bindings, path, seen | {key})
            owner = self._find_owner(module, name, set())
            if owner and owner != module:
                return self.member(owner, name, seen | {key})
        return f"{module}/{name}" if f"{module}/{name}" in self.modules else None

    def is_hidden(self, module: str) -> bool:
        """Tell whether its package gives the module's name to something else."""
        folder, name = posixpath.split(module)
        return folder in self.packages and self.member(folder, name) != module

    def offers(self, module: str, name: str) -> bool:
        """Tell whether `module.name` exists."""
        return f"{module}/{name}" in self.modules or bool(self._find_owner(module, name, set()))

    def meaning(self, node: Node, path: str) -> str | None:
        """Find the module that an identifier, or an attribute of one, stands for."""
        parent = node.parent
        if node.type == "attribute":
            owner, name = (node.child_by_field_name(field) for field in ("object", "attribute"))
            return self.member(owner and self.meaning(owner, path), text_of(name))
        if node.type != "identifier" or not parent:
            return None
        if parent.type == "attribute" and node == parent.child_by_field_name("attribute"):
            return self.meaning(parent, path)
        if parent.type == "keyword_argument" and node == parent.child_by_field_name("name"):
            return None
        if parent.type == "dotted_name":
            return self._resolve_dotted_name(node, parent, path)
        return self._resolve_variable(node, path)

    def _resolve_variable(self, node: Node, path: str) -> str | None:
        if bindings := self.parsed(path).bindings_of(node):
            return self._resolve_bindings(bindings, path, frozenset())
        return self.member(module_of(path), text_of(node))

    def _resolve_dotted_name(self, node: Node, dotted: Node, path: str) -> str | None:
        parts = [part for part in dotted.named_children if part.start_byte <= node.start_byte]
        item = dotted
        if dotted.parent and dotted.parent.type in ("aliased_import", "relative_import"):
            item = dotted.parent
        if not item.parent or item.parent.type not in _IMPORTS:  # a pattern in a match statement
            module = self._resolve_variable(parts[0], path)
            for part in parts[1:]:
                module = self.member(module, text_of(part))
            return module
        origin = item.parent.child_by_field_name("module_name")
        if origin and origin != item:
            return self.member(self.find(text_of(origin), path), text_of(node))
        dots = text_of(item).removesuffix(text_of(dotted)) if item.type == "relative_import" else ""
        return self.find(dots + ".".join(map(text_of, parts)), path)

    def _resolve_bindings(
        self, bindings: list[Binding], path: str, seen: frozenset[str]
    ) -> str | None:
        """Find the module that a name is bound to.

        Of several bindings, such as an import and a fallback for it, one that is a module decides.
        """
        for imported in filter(None, (binding.imported for binding in bindings)):
            module = self.find(imported.module, path)
            if imported.name:
                module = self.member(module, imported.name, seen)
            if module:
                return module
        return None

    def _find_owner(self, module: str, name: str, seen: set[str]) -> str | None:
        """Find the module that binds `name`: this one, or one that it imports everything from."""
        if module in seen or module not in self.sources:
            return None
        seen.add(module)
        path = self.sources[module]
        file = self.parsed(path)
        if file.at_top(name):
            return module
        origins = (self.find(b.imported.module, path) for b in file.at_top("*") if b.imported)
        return next(filter(None, (self._find_owner(o, name, seen) for o in origins if o)), None)
