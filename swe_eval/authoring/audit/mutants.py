"""Damaged copies of a gold patch, which its tests ought to reject: a hunk dropped, or a mutant.

Some damage may change nothing, as when it drops a refactoring. Such a variant is `doubtful`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tree_sitter import Node

from swe_eval.authoring.audit.behaviour import (
    ASSIGNMENTS,
    CALLS,
    RAISES,
    STRINGS,
    callee_of,
    is_hand_written,
    is_inert,
    is_message,
    is_program_code,
    read_behaviour,
    text_of,
    touches,
    walk,
)
from swe_eval.patch.edits import FileEdits, LineEdit, apply_edits, show_lines
from swe_eval.util.grammars import parse_source

MAX_HUNKS_READ = 40  # each takes a parse of its whole file
MAX_MUTATED_LINES, MAX_MUTANTS = 200, 500  # of one hunk
_MAX_QUOTED = 80

_BRANCHES = {
    *("if_statement", "elif_clause", "if_clause"),
    *("conditional_expression", "ternary_expression"),
}
_JUMPS = {"return_statement", "continue_statement", "break_statement", *RAISES}
_BLOCKS = {"block", "statement_block", "statement_list"}
_OPPOSITES = {
    **{b"==": b"!=", b"===": b"!==", b"<": b">=", b">": b"<=", b"is": b"is not", b"in": b"not in"},
    **{b"and": b"or", b"&&": b"||", b"True": b"False", b"true": b"false"},
}
_OPPOSITES |= {new: old for old, new in _OPPOSITES.items()}
_BOUNDARIES = {b"<": b"<=", b"<=": b"<", b">": b">=", b">=": b">"}
_OPERATIONS = {"comparison_operator", "boolean_operator", "binary_expression"}
_INTEGERS = {"integer", "int_literal", "number"}
_NAME = re.compile(rb"[A-Za-z_$][\w$]*")
_DEFINITION = re.compile(rb"(?:\w+ ){0,2}(?:def|class|func|function|const) (\w+)|(\w+) = ")
_LITERAL = re.compile(rb'".*|\d.*|[Tt]rue|[Ff]alse|None|null|nil|and|or|not|\W+', re.DOTALL)
# What the code after a guard would most likely give as well.
_PLAIN_RESULT = re.compile(rb"""continue;?|return ?(\[\]|\{\}|\(\)|""|''|(set|list|dict)\(\));?""")
_ONLY_FOR_SPEED = re.compile(rb"(?i)cache|memo(?!ry)")


@dataclass(frozen=True)
class Damage:
    """One file of the gold patch, damaged in one place."""

    file: FileEdits
    hunk: LineEdit
    line: int  # from 1, in the file as the gold patch leaves it
    quote: str  # the gold patch's line
    how: str  # follows "The tests still pass"
    doubtful: bool  # it may behave just as the gold patch does
    start: int = 0  # the bytes of the fixed file that `replacement` stands in for
    end: int = 0
    replacement: bytes | None = None  # None: the whole hunk is dropped

    @property
    def content(self) -> bytes:
        if self.replacement is None:
            return _without(self.file, self.hunk)
        return self.file.new[: self.start] + self.replacement + self.file.new[self.end :]


def _without(file: FileEdits, hunk: LineEdit) -> bytes:
    return apply_edits(file.old, (edit for edit in file.edits if edit != hunk))


class GoldCode:
    """The hunks of a gold patch that change what the code does, and ways to damage them."""

    def __init__(self, files: Collection[FileEdits]) -> None:
        code = [file for file in files if is_program_code(file.path) and file.new]
        edits = [edit for file in code for edit in file.edits]
        self._removed = _squeeze(b"".join(line for edit in edits for line in edit.removed))
        self._removed_lines = {line.strip() for edit in edits for line in edit.removed}
        self._names = Counter(name for file in code for name in _NAME.findall(file.new))
        self.hunks: list[Damage] = []  # each as it is dropped
        self.unread = 0  # hunks past the limit, or in a file that is generated or does not parse
        self._mutable: list[tuple[FileEdits, Node, LineEdit]] = []
        left = MAX_HUNKS_READ
        for file in code:
            fixed = read_behaviour(file.path, file.new) if left and is_hand_written(file) else None
            read = [] if fixed is None else file.edits[:left]
            left -= len(read)
            self.unread += len(file.edits) - len(read)
            if fixed is not None:
                self._read_hunks(file, read, fixed)

    def _read_hunks(self, file: FileEdits, hunks: Sequence[LineEdit], fixed: list[bytes]) -> None:
        root = parse_source(file.path, file.new)
        for hunk in hunks:
            dropped = read_behaviour(file.path, _without(file, hunk))
            if dropped is None:  # it is half of a change, such as a `try` without its `except`
                self._mutable.append((file, root, hunk))
                continue
            old, new = _trim_common(dropped, fixed)
            if old == new or _is_renaming(old, new, file):
                continue
            self._mutable.append((file, root, hunk))
            line, quote = _find_quote(root, hunk)
            doubtful = (
                self._may_change_nothing(hunk, old, new)
                or _adds_only_short_cut(root, hunk)
                or _only_converts(file, hunk)
            )
            self.hunks.append(Damage(file, hunk, line, quote, "without this hunk", doubtful))

    @property
    def is_one_hunk(self) -> bool:
        """Whether dropping a hunk leaves no fix at all, which validation has tested."""
        return len(self._mutable) == 1 and not self.unread

    def _may_change_nothing(self, hunk: LineEdit, old: list[bytes], new: list[bytes]) -> bool:
        """Tell whether a hunk may be a refactoring, or a cleaning up, by its tokens."""
        if not new or _ONLY_FOR_SPEED.search(b"".join(hunk.added)):
            return True
        if all(line.strip() in self._removed_lines for line in hunk.added):  # moved
            return True
        if len(old) == len(new):
            changed = [(was, now) for was, now in zip(old, new, strict=True) if was != now]
            return not all(
                _LITERAL.fullmatch(was) or _LITERAL.fullmatch(now) for was, now in changed
            )
        if not old and self._defines_unused_name(hunk):
            return True
        rest = iter(new)
        return not all(token in rest for token in old)  # else, it only adds to the old code

    def _defines_unused_name(self, hunk: LineEdit) -> bool:
        """Tell whether a hunk is a definition that the fix makes no use of."""
        code = (
            line for line in map(bytes.strip, hunk.added) if line[:1].isalpha() or line[:1] == b"_"
        )
        defined = _DEFINITION.match(next(code, b""))
        name = (defined[1] or defined[2]) if defined else b""
        return self._names[name] == 1 and not name.startswith(b"__")

    def mutants(self) -> list[Damage]:
        """List the mutants of the added lines, in the order in which to try them.

        The doubtful come last. Otherwise each hunk has its turn, and within it each line.
        """
        ranked = []
        for file, root, hunk in self._mutable:
            turns = Counter[tuple[bool, int]]()
            by_turn = []
            for mutant in islice(self._mutate(file, root, hunk), MAX_MUTANTS):
                turns[mutant.doubtful, mutant.line] += 1
                # By hash, so that a long hunk is sampled all through.
                digest = hashlib.sha256(f"{mutant.quote}{mutant.how}".encode()).digest()
                by_turn.append(
                    (mutant.doubtful, turns[mutant.doubtful, mutant.line], digest, mutant)
                )
            by_turn.sort(key=lambda each: each[:3])
            ranked += [(each[0], rank, each[3]) for rank, each in enumerate(by_turn)]
        return [mutant for *_, mutant in sorted(ranked, key=lambda each: each[:2])]

    def _mutate(self, file: FileEdits, root: Node, hunk: LineEdit) -> Iterator[Damage]:
        rows = hunk.new_rows[:MAX_MUTATED_LINES]
        is_python = file.path.endswith(".py")
        for node in walk(root, lambda node: touches(node, rows) and not _is_left_alone(node)):
            for change in _find_changes(node, is_python):
                row = change.node.start_point[0]
                # What the old code had already is not the fix's to answer for.
                if row not in rows or _squeeze(text_of(change.context)) in self._removed:
                    continue
                [quote] = show_lines([hunk.added[row - hunk.new_start]])
                doubtful = change.doubtful or bool(_ONLY_FOR_SPEED.search(quote.encode()))
                start, end = change.node.byte_range
                yield Damage(
                    file, hunk, row + 1, quote, change.how, doubtful, start, end, change.replacement
                )


def _squeeze(code: bytes) -> bytes:
    return b"".join(code.split())


def _trim_common(old: list[bytes], new: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Take off the tokens with which two lists both start, and both end."""
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[~n] != new[~n]), shortest - head)
    return old[head : len(old) - tail], new[head : len(new) - tail]


def _is_renaming(old: list[bytes], new: list[bytes], file: FileEdits) -> bool:
    """Tell whether tokens differ only in names that the file has lost, or newly gained."""
    if len(old) != len(new):
        return False
    had, has = set(_NAME.findall(file.old)), set(_NAME.findall(file.new))
    changed = ((was, now) for was, now in zip(old, new, strict=True) if was != now)
    return all(
        not (_LITERAL.fullmatch(was) or _LITERAL.fullmatch(now))
        and was not in has
        and now not in had
        for was, now in changed
    )


def _only_converts(file: FileEdits, hunk: LineEdit) -> bool:
    """Tell whether a hunk only converts values, which may have been of that type already."""
    dropped = read_behaviour(file.path, _without(file, hunk), conversions=False)
    return dropped == read_behaviour(file.path, file.new, conversions=False)


def _adds_only_short_cut(root: Node, hunk: LineEdit) -> bool:
    """Tell whether a hunk adds nothing but a guard such as `if not items: return []`."""
    rows = hunk.new_rows
    if any(line.strip() for line in hunk.removed):
        return False
    nodes = walk(root, lambda node: touches(node, rows) and not is_inert(node))
    added = [node for node in nodes if node.start_point[0] in rows and node.type not in _BLOCKS]
    statements = [node for node in added if node.type.endswith("_statement")]
    if len(statements) != 2 or statements[0].type != "if_statement":
        return False
    guard, closing = statements
    is_all = all(guard.start_byte <= node.start_byte <= guard.end_byte for node in added)
    return is_all and bool(_PLAIN_RESULT.fullmatch(text_of(closing)))


def _find_quote(root: Node, hunk: LineEdit) -> tuple[int, str]:
    """Pick the first line of a hunk that is code, with its number."""
    rows = hunk.new_rows
    nodes = walk(root, lambda node: touches(node, rows) and not is_inert(node))
    starts = (node.start_point[0] for node in nodes if not node.child_count)
    row = next((row for row in starts if row in rows), None)
    if row is not None:
        return row + 1, show_lines(hunk.added)[row - rows.start]
    lines = show_lines([*hunk.removed, *hunk.added])
    return rows.start + 1, next((line for line in lines if line.strip()), "")


class _Change(NamedTuple):
    node: Node  # which is replaced
    replacement: bytes
    how: str
    doubtful: bool
    context: Node  # the least code that shows what is changed


def _is_left_alone(node: Node) -> bool:
    """Tell whether a node changes no behaviour, or only what an error says."""
    is_raised = node.parent is not None and node.parent.type in RAISES
    return is_raised or is_inert(node) or (node.type in STRINGS and is_message(node))


def _find_changes(node: Node, is_python: bool) -> Iterator[_Change]:
    """Yield the mutations of one node."""
    if node.type in _BRANCHES:
        yield from _change_condition(node, is_python)
    elif node.type in _OPERATIONS:
        yield from _change_operator(node)
    elif node.type in ("true", "false") or node.type in _INTEGERS:
        yield from _change_constant(node)
    elif node.type.endswith("_statement"):
        yield from _remove_statement(node, is_python)


def _condition_of(branch: Node) -> Node | None:
    code = [child for child in branch.named_children if child.type != "comment"]
    position = {"if_clause": 0, "conditional_expression": 1}.get(branch.type)
    condition = branch.child_by_field_name("condition") if position is None else code[position]
    while condition and condition.type == "parenthesized_expression":
        condition = next(child for child in condition.named_children if child.type != "comment")
    return condition


def _last_statement(branch: Node) -> str:
    """Give the type of the statement with which a branch's body ends."""
    body = branch.child_by_field_name("consequence")
    while body and body.type in _BLOCKS:
        body = next((n for n in reversed(body.named_children) if n.type != "comment"), None)
    return body.type if body else ""


def _is_mere_guard(branch: Node) -> bool:
    """Tell whether a condition may only spare work that would do no harm."""
    has_else = bool(branch.child_by_field_name("alternative"))
    return _last_statement(branch) not in _JUMPS and not has_else and branch.type != "if_clause"


def _may_be_short_cut(branch: Node) -> bool:
    """Tell whether a branch leaves early, perhaps with what the code after it would give too."""
    return _last_statement(branch) in _JUMPS - RAISES


def _closes_short_cut(jump: Node) -> bool:
    """Tell whether removing a `return` or the like is much the same as never taking its branch."""
    body = jump
    while body.parent and body.parent.type in _BLOCKS:
        body = body.parent
    branch = body.parent
    if not branch or branch.type not in _BRANCHES:
        return False
    return body == branch.child_by_field_name("consequence") and _may_be_short_cut(branch)


def _change_condition(branch: Node, is_python: bool) -> Iterator[_Change]:
    if not (condition := _condition_of(branch)):
        return
    # The condition is kept in each, for what it assigns, and since Go refuses unused names.
    always, never, negated = (b"(%b) || true", b"(%b) && false", b"!(%b)")
    if is_python:
        always, never, negated = (b"(%b) or True", b"(%b) and False", b"not (%b)")
    code, shown = text_of(condition), _shorten(condition)
    for form, how, doubtful in (
        (always, "always true", _is_mere_guard(branch)),
        (never, "always false", _may_be_short_cut(branch)),
        (negated, "negated", False),
    ):
        yield _Change(condition, form % code, f"with `{shown}` {how}", doubtful, condition)


def _change_operator(operation: Node) -> Iterator[_Change]:
    operator = next((child for child in operation.children if not child.is_named), None)
    if not operator:
        return
    old = b" ".join(text_of(operator).split())
    branch = operation.parent
    while branch and branch.type == "parenthesized_expression":
        branch = branch.parent
    is_condition = bool(branch and branch.type in _BRANCHES and _condition_of(branch) == operation)
    changes = []
    if old in _OPPOSITES and not is_condition:
        changes.append((_OPPOSITES[old], False))
    elif branch and old in (b"or", b"||"):  # the branch is then taken less often
        changes.append((_OPPOSITES[old], _may_be_short_cut(branch)))
    elif branch and old in (b"and", b"&&"):
        changes.append((_OPPOSITES[old], _is_mere_guard(branch)))
    if old in _BOUNDARIES:  # at which both branches often give the same
        raises = branch is not None and is_condition and _last_statement(branch) in RAISES
        changes.append((_BOUNDARIES[old], not raises))
    for new, doubtful in changes:
        how = f"with `{new.decode()}` for `{old.decode()}` in `{_shorten(operation)}`"
        yield _Change(operator, new, how, doubtful, operation)


def _change_constant(constant: Node) -> Iterator[_Change]:
    old, context = text_of(constant), constant.parent
    if not context or context.type == "while_statement" or b"stacklevel" in text_of(context)[:20]:
        return
    if old in _OPPOSITES:
        new = _OPPOSITES[old]
    elif re.fullmatch(rb"0|[1-9]\d{0,8}", old):
        new = b"%d" % (int(old) + 1)
    else:
        return
    # An option or a size may be a matter of speed or taste.
    is_option = "argument" in context.type or "parameter" in context.type or context.type == "pair"
    doubtful = is_option or (old.isdigit() and int(old) > 2)
    how = f"with `{new.decode()}` for `{old.decode()}` in `{_shorten(context)}`"
    yield _Change(constant, new, how, doubtful, context)


def _remove_statement(statement: Node, is_python: bool) -> Iterator[_Change]:
    inner = statement.named_children[0] if statement.type == "expression_statement" else statement
    is_assignment = inner.type in ASSIGNMENTS or inner.type.startswith("augmented_assignment")
    if not (is_assignment or inner.type in CALLS or statement.type in _JUMPS):
        return
    parent = statement.parent
    if (
        not parent
        or parent.type == "for_clause"
        or statement == parent.child_by_field_name("initializer")
    ):
        return
    target, value = (text_of(inner.child_by_field_name(side)) for side in ("left", "right"))
    returned = b"".join(map(text_of, statement.named_children))
    if statement.type == "return_statement":
        doubtful = returned in (b"", b"None", b"False", b"false", b"null", b"undefined")
        doubtful = doubtful or _closes_short_cut(statement)
    elif inner.type in CALLS:  # its effect may be on resources alone
        doubtful = bool(re.search(rb"(?i)close|clean|flush|release|super|print", callee_of(inner)))
    elif inner.type in ASSIGNMENTS:  # a default, or a conversion of what may be converted already
        doubtful = value in (b"None", b"null", b"nil") or target in _NAME.findall(value)
    else:
        doubtful = statement.type in _JUMPS - RAISES
    how = f"without `{_shorten(statement)}`"
    yield _Change(statement, b"pass" if is_python else b";", how, doubtful, statement)


def _shorten(node: Node) -> str:
    code = " ".join(text_of(node)[: 4 * _MAX_QUOTED].decode(errors="replace").split())
    return code if len(code) <= _MAX_QUOTED else f"{code[:_MAX_QUOTED]}..."
