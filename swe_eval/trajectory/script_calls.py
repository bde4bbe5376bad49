"""Finding the calls that a piece of JavaScript makes to `tools`, without running it.

The source is followed as far as its values are constants: through variables, template strings,
loops over arrays, and its own functions. Everything else is unknown, and never guessed.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tree_sitter import Node

from swe_eval.trajectory.script_values import (
    ONLY_READ,
    UNKNOWN,
    TooMuchWork,
    add,
    call_method,
    forget,
    is_whole,
    join,
    unescape,
)
from swe_eval.util.grammars import parse_source

_MAX_SOURCE_LENGTH = 1_000_000
_MAX_WORK = 50_000  # nodes that are visited, and thousands of characters that are handled
_MAX_DEPTH = 100
# Through these, a script can reach a tool in a way that is not followed here.
_OPAQUE = ("tools", "eval", "Function", "globalThis", "this", "import")
_FUNCTIONS = ("arrow_function", "function_expression", "function_declaration", "function")
_LOOPS = ("while_statement", "do_statement", "for_statement", "for_in_statement")
_BRANCHES = ("if_statement", "ternary_expression", "switch_statement")
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}

_Scope = ChainMap[str, Any]


class ScriptCall(NamedTuple):
    """A call to a tool. A value in its argument that is not known is `UNKNOWN`."""

    name: str
    argument: Any
    is_certain: bool  # else it may have been made any number of times, or not at all


@dataclass(frozen=True)
class _Function:
    node: Node
    scope: _Scope


class _Return(Exception):
    def __init__(self, value: Any) -> None:
        self.value = value


def find_calls(source: str) -> tuple[list[ScriptCall], bool]:
    """List a script's calls to tools in order, and say whether there can be no others."""
    if len(source) > _MAX_SOURCE_LENGTH:
        return [], False
    program = parse_source("script.js", source.encode(errors="replace"))
    if program.has_error:
        return [], False
    walk = _Walk()
    try:
        walk.evaluate(program, ChainMap())
    except (TooMuchWork, RecursionError, _Return):
        walk.is_complete = False
    return walk.calls, walk.is_complete


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


class _Walk:
    """Goes through a script in the order in which it would run."""

    def __init__(self) -> None:
        self.calls: list[ScriptCall] = []
        self.is_complete = True
        self._doubts = 0  # the branches and loops around this point
        self._jumps: set[str] = set()  # that may have been taken, so that this point is not reached
        self._work = self._depth = 0

    @property
    def _is_certain(self) -> bool:
        return not (self._doubts or self._jumps)

    @contextmanager
    def _doubting(self) -> Iterator[None]:
        self._doubts += 1
        try:
            yield
        finally:
            self._doubts -= 1

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK or self._depth > _MAX_DEPTH:
            raise TooMuchWork

    def evaluate(self, node: Node | None, scope: _Scope) -> Any:
        """Give a node's value, and note the calls in it."""
        if node is None:
            return None
        self._depth += 1
        try:
            self._spend(1 + (node.end_byte - node.start_byte) // 1000)
            handler: Callable[[Node, _Scope], Any] = getattr(self, f"_on_{node.type}", self._other)
            value = handler(node, scope)
            self._spend(len(value) // 1000 if isinstance(value, str) else 0)
            return value
        finally:
            self._depth -= 1

    def _field(self, node: Node, name: str, scope: _Scope) -> Any:
        return self.evaluate(node.child_by_field_name(name), scope)

    def _other(self, node: Node, scope: _Scope) -> Any:
        kind, parts = node.type, _parts(node)
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind in _FUNCTIONS:
            return _Function(node, scope)
        if kind in _OPAQUE:
            self.is_complete = False
        elif kind in _BRANCHES:
            self.evaluate(parts[0], scope)
            self._perhaps(parts[1:], scope)
        elif kind in _LOOPS:
            inner = scope.new_child()
            for _ in range(2):  # the second time with what the first has changed
                self._perhaps(parts, inner)
            self._jumps -= {"break_statement", "continue_statement"}
        elif kind in ("catch_clause", "class_body") or kind.startswith("generator_function"):
            self._perhaps(parts, scope.new_child())
        else:
            values = [self.evaluate(part, scope) for part in parts]
            if kind in ("await_expression", "parenthesized_expression") and values:
                return values[-1]
            if kind in ("break_statement", "continue_statement", "throw_statement"):
                self._jumps.add(kind)
            elif kind == "unary_expression" and node.children[0].type == "delete":
                self._assign(parts[0], UNKNOWN, scope)
            elif kind in ("arguments", "new_expression", "sequence_expression"):
                self._escape(values)
        return UNKNOWN

    def _perhaps(self, nodes: list[Node], scope: _Scope) -> None:
        with self._doubting():
            self._escape([self.evaluate(node, scope) for node in nodes])

    def _escape(self, values: list[Any]) -> None:
        """Deal with values that go to code which is not followed, and may call or change them."""
        for value in values:
            if isinstance(value, _Function):
                with self._doubting():
                    for _ in range(2):
                        self._call_function(value, None)
            elif isinstance(value, list | dict):
                self._spend(len(value))
                self._escape(forget(value))

    # Values

    def _on_identifier(self, node: Node, scope: _Scope) -> Any:
        name = _text(node)
        if name in _OPAQUE and name not in scope:
            self.is_complete = False
        return scope.get(name, UNKNOWN)

    _on_shorthand_property_identifier = _on_identifier

    def _on_number(self, node: Node, _: _Scope) -> Any:
        return int(_text(node)) if re.fullmatch(r"0|[1-9]\d{0,14}", _text(node)) else UNKNOWN

    def _on_string(self, node: Node, _: _Scope) -> Any:
        return unescape(_text(node)[1:-1])

    def _on_template_string(self, node: Node, scope: _Scope, *, is_raw: bool = False) -> Any:
        source, pieces, start = node.text or b"", [], 1
        for part in [*(p for p in node.children if p.type == "template_substitution"), None]:
            end = part.start_byte - node.start_byte if part else len(source) - 1
            written = source[start:end].decode(errors="replace").replace("\r\n", "\n")
            pieces.append(written if is_raw else unescape(written))
            if part:
                pieces.append(self.evaluate(_parts(part)[-1], scope))
                start = part.end_byte - node.start_byte
        return join(pieces)

    def _on_array(self, node: Node, scope: _Scope) -> Any:
        items, is_known = [], True
        for part in _parts(node):
            if part.type != "spread_element":
                items.append(self.evaluate(part, scope))
            elif is_whole(spread := self.evaluate(_parts(part)[0], scope), list):
                self._spend(len(spread))
                items += spread
            else:
                is_known = False
        if not is_known:
            self._escape(items)
        return items if is_known else UNKNOWN

    def _on_object(self, node: Node, scope: _Scope) -> Any:
        fields, is_known = {}, True
        for part in _parts(node):
            key = part.child_by_field_name("key")
            if part.type == "shorthand_property_identifier":
                fields[_text(part)] = self.evaluate(part, scope)
            elif key and key.type in ("property_identifier", "string"):
                name = self.evaluate(key, scope) if key.type == "string" else _text(key)
                fields[name] = self._field(part, "value", scope)
            elif part.type == "spread_element":
                spread = self.evaluate(_parts(part)[0], scope)
                is_known &= is_whole(spread, dict)
                fields |= spread if is_whole(spread, dict) else {}
            else:
                self._perhaps(_parts(part), scope.new_child())
                is_known = False
        if not is_known:
            self._escape([*fields.values()])
        return fields if is_known else UNKNOWN

    def _on_member_expression(self, node: Node, scope: _Scope) -> Any:
        name = _text(node.child_by_field_name("property"))
        self.is_complete &= name != "constructor"  # which leads to Function
        return self._item(self._field(node, "object", scope), name)

    def _on_subscript_expression(self, node: Node, scope: _Scope) -> Any:
        return self._item(self._field(node, "object", scope), self._field(node, "index", scope))

    def _item(self, container: Any, key: Any) -> Any:
        if is_whole(container, dict) and isinstance(key, str):
            return container.get(key)
        if is_whole(container, list) and key == "length":
            return len(container)
        if is_whole(container, list) and type(key) is int:
            return container[key] if key < len(container) else None
        if isinstance(container, list | dict):  # it is any one of them
            items = container.values() if isinstance(container, dict) else container
            self._escape([*items])
        return UNKNOWN

    def _on_binary_expression(self, node: Node, scope: _Scope) -> Any:
        operator, left = (
            _text(node.child_by_field_name("operator")),
            self._field(node, "left", scope),
        )
        if operator in ("&&", "||", "??"):
            self._escape([left])
            self._perhaps(_parts(node)[1:], scope)
            return UNKNOWN
        right = self._field(node, "right", scope)
        return add(left, right) if operator == "+" else UNKNOWN

    # Names

    def _on_statement_block(self, node: Node, scope: _Scope) -> None:
        inner = scope.new_child()
        for part in _parts(node):
            if part.type == "function_declaration":  # which may be called before it stands
                inner[_text(part.child_by_field_name("name"))] = _Function(part, inner)
        for part in _parts(node):
            self.evaluate(part, inner)

    _on_program = _on_statement_block

    def _on_variable_declarator(self, node: Node, scope: _Scope) -> None:
        pattern, value = node.child_by_field_name("name"), self._field(node, "value", scope)
        if node.parent and node.parent.type == "variable_declaration":  # `var` outlasts its block
            self._assign(pattern, value, scope)
        else:
            self._bind(pattern, value, scope)

    def _bind(self, pattern: Node | None, value: Any, scope: _Scope) -> None:
        """Give values to the names in a declaration, a parameter or a loop's head."""
        if pattern is None:
            return
        if pattern.type == "identifier":
            scope[_text(pattern)] = value
        elif pattern.type == "shorthand_property_identifier_pattern":
            scope[_text(pattern)] = self._item(value, _text(pattern))
        elif pattern.type == "pair_pattern":
            key = pattern.child_by_field_name("key")
            name = _text(key) if key and key.type == "property_identifier" else UNKNOWN
            self._bind(pattern.child_by_field_name("value"), self._item(value, name), scope)
        elif pattern.type == "object_pattern":
            for part in _parts(pattern):
                self._bind(part, value, scope)
        elif pattern.type == "array_pattern":
            has_holes = re.search(r"[\[,]\s*,", _text(pattern))
            for number, part in enumerate(_parts(pattern)):
                self._bind(part, self._item(value, UNKNOWN if has_holes else number), scope)
        elif pattern.type == "assignment_pattern" and value is not UNKNOWN:
            given = self._field(pattern, "right", scope) if value is None else value
            self._bind(pattern.child_by_field_name("left"), given, scope)
        else:  # the rest of something, or a default that may apply
            self._escape([value])
            self._perhaps(_parts(pattern)[1:], scope)
            self._bind(next(iter(_parts(pattern)), None), UNKNOWN, scope)

    def _on_assignment_expression(self, node: Node, scope: _Scope) -> Any:
        value = self._field(node, "right", scope)
        self._assign(node.child_by_field_name("left"), value, scope)
        return value

    def _on_augmented_assignment_expression(self, node: Node, scope: _Scope) -> Any:
        value = UNKNOWN
        if _text(node.child_by_field_name("operator")) == "+=":
            value = add(self._field(node, "left", scope), self._field(node, "right", scope))
        else:
            self._perhaps(_parts(node), scope)
        self._assign(node.child_by_field_name("left"), value, scope)
        return value

    def _on_update_expression(self, node: Node, scope: _Scope) -> Any:
        self._assign(node.child_by_field_name("argument"), UNKNOWN, scope)
        return UNKNOWN

    def _assign(self, target: Node | None, value: Any, scope: _Scope) -> None:
        if target and target.type in ("member_expression", "subscript_expression"):
            self._escape([*(self.evaluate(part, scope) for part in _parts(target)), value])
            return
        named: _Scope = ChainMap({}, *scope.maps)
        self._bind(target, value, named)
        for name, new in named.maps[0].items():
            home = next((names for names in scope.maps if name in names), scope.maps[-1])
            old, home[name] = home.get(name), new if self._is_certain else UNKNOWN
            if not self._is_certain:
                self._escape([old, new])

    # Control

    def _on_for_in_statement(self, node: Node, scope: _Scope) -> None:
        items = self._field(node, "right", scope)
        pattern, body = node.child_by_field_name("left"), node.child_by_field_name("body")
        is_known = is_whole(items, list) and _text(node.child_by_field_name("operator")) == "of"
        if not is_known:
            self._escape([items])
        for item in items if is_known else [UNKNOWN] * 2:
            inner = scope.new_child()
            self._bind(pattern, item, inner)
            if is_known:
                self.evaluate(body, inner)
            elif body:
                self._perhaps([body], inner)
            self._jumps.discard("continue_statement")
        self.is_complete &= not is_known or is_whole(items, list)  # the loop changed it
        self._jumps.discard("break_statement")

    def _on_return_statement(self, node: Node, scope: _Scope) -> None:
        value = self.evaluate(next(iter(_parts(node)), None), scope)
        if self._is_certain:
            raise _Return(value)
        self._escape([value])
        self._jumps.add(node.type)

    def _on_expression_statement(self, node: Node, scope: _Scope) -> None:
        for part in _parts(node):
            made = len(self.calls)
            self.evaluate(part, scope)
            # Codex drops a call that nothing waits for when the script ends.
            if part.type == "call_expression" and "await" not in _text(part):
                self.calls[made:] = [call._replace(is_certain=False) for call in self.calls[made:]]

    def _on_call_expression(self, node: Node, scope: _Scope) -> Any:
        callee, given = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        name = re.sub(r"\s", "", _text(callee)[:200])
        if callee is None or given is None:
            return self._other(node, scope)
        if name == "String.raw" and given.type == "template_string":
            return self._on_template_string(given, scope, is_raw=True)
        tool = re.fullmatch(r"""tools(?:\.(\w+)|\[["'](\w+)["']\])""", name)
        if tool and "tools" not in scope:
            first = next(iter(self._arguments(given, scope) or [UNKNOWN]))
            if isinstance(first, dict):
                first = dict(first) if is_whole(first, dict) else UNKNOWN
            argument = first if _parts(given) else {}
            self.calls.append(ScriptCall(tool[1] or tool[2], argument, self._is_certain))
            return UNKNOWN
        is_method = callee.type == "member_expression"
        target = self._field(callee, "object", scope) if is_method else self.evaluate(callee, scope)
        method = _text(callee.child_by_field_name("property")) if is_method else None
        if method and is_whole(target, dict) and method in target:
            target, method = target[method], None
        arguments = self._arguments(given, scope)
        if isinstance(target, _Function) and not method:
            return self._call_function(target, arguments)
        if name == "exit":
            self._jumps.add(name)
        return self._call_built_in(name, target, method, arguments or [])

    def _arguments(self, given: Node, scope: _Scope) -> list[Any] | None:
        """Give a call's arguments, or None if not even their number is known."""
        is_listed = given.type == "arguments"  # or else a template string follows the function
        values = self._on_array(given, scope) if is_listed else self.evaluate(given, scope)
        return values if isinstance(values, list) else None

    def _call_built_in(self, name: str, target: Any, method: str | None, values: list[Any]) -> Any:
        first = values[0] if values else UNKNOWN
        if method == "map" and is_whole(target, list) and isinstance(first, _Function):
            return [self._call_function(first, [item, n]) for n, item in enumerate(list(target))]
        self._spend(sum(len(v) for v in (target, first) if isinstance(v, list | dict)) // 10)
        if method == "push" and is_whole(target, list) and self._is_certain:
            target += values
            return UNKNOWN
        if (value := call_method(name, target, method, values)) is not UNKNOWN:
            return value
        if name not in ONLY_READ:
            self._escape([target, *values])
        return UNKNOWN

    def _call_function(self, function: _Function, arguments: list[Any] | None) -> Any:
        node, scope = function.node, function.scope.new_child()
        lone = node.child_by_field_name("parameter")
        parameters = [lone] if lone else _parts(node.child_by_field_name("parameters"))
        for number, parameter in enumerate(parameters):
            given = UNKNOWN if arguments is None else self._item(arguments, number)
            self._bind(parameter, given, scope)
        body, had_returned = node.child_by_field_name("body"), "return_statement" in self._jumps
        try:
            value = self.evaluate(body, scope)
        except _Return as returned:
            return returned.value
        finally:
            if not had_returned:
                self._jumps.discard("return_statement")
        return UNKNOWN if body and body.type == "statement_block" else value
