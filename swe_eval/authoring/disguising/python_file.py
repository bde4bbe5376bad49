"""One Python file's names: which scope each belongs to, and which are bound by imports."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from tree_sitter import Node, Query, QueryCursor

from swe_eval.grading.grammars import language_of, parsed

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


class Imported(NamedTuple):
    module: str  # as it is written, with any leading dots
    name: str | None = None  # that is taken from it


class Binding(NamedTuple):
    node: Node
    imported: Imported | None = None


def text_of(node: Node | None) -> str:
    return "".join(((node and node.text) or b"").decode(errors="replace").split())


def is_in_all(node: Node) -> bool:
    while node.parent and node.parent.type not in ("module", "block"):
        node = node.parent
    return (node.text or b"").startswith(b"__all__")


@cache
def _query() -> Query:
    return Query(language_of(".py"), _BINDINGS)


class PythonFile:
    def __init__(self, content: bytes) -> None:
        self.root = parsed("any.py", content)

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
        """A star is a binding of '*'."""
        return [binding for node in self._captures["import"] for binding in _imports_of(node)]

    @cached_property
    def definitions(self) -> list[str]:
        """The functions and classes of its top level."""
        nodes = self._captures["definition"]
        return [text_of(node) for node in nodes if self._scope_of(node) == self.root]

    def at(self, start: int, end: int) -> Node:
        return self.root.named_descendant_for_byte_range(start, end) or self.root

    def at_top(self, name: str) -> list[Binding]:
        return [b for b in self._bindings.get(name, ()) if self._scope_of(b.node) == self.root]

    def bindings_of(self, use: Node) -> list[Binding]:
        """Those of the scope in which Python would find the name."""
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
    """From the innermost. A default, an annotation and a base class belong to the one outside."""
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
        alias, dotted = item.child_by_field_name("alias"), item.child_by_field_name("name") or item
        bound = alias or next(iter(dotted.children), dotted)
        if origin:
            yield Binding(bound, Imported(origin, text_of(dotted)))
        else:
            yield Binding(bound, Imported(text_of(dotted if alias else bound)))
