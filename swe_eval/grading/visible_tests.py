"""Showing the agent some of the hidden tests. Those not shown are nowhere on its disk."""

import ast
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from swe_eval.errors import InputError
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.paths import is_test
from swe_eval.tasks.task import Task

ShowTests = Literal["none", "half", "all"]


@dataclass(frozen=True)
class VisibleTests:
    tree: str  # the agent's starting tree
    files: list[str]
    targets: list[str]  # the target tests that it can read


@dataclass(frozen=True)
class _Function:
    name: str  # as in a test id: test_x, or TestY::test_x
    lines: slice
    text: bytes


def choose_visible(
    task: Task, trees: Trees, start: str, show: ShowTests, seed: int
) -> VisibleTests:
    if show == "none":
        return VisibleTests(start, [], [])
    reference = Reference.of(task, trees, start)
    before, after = trees.entries(start), trees.entries(reference.tree)
    shown = {path: after[path] for path in reference.hidden if path in after}
    withheld: list[tuple[str, str]] = []
    if show == "half":
        paths = [path for path in shown if is_test(path) and path.endswith(".py")]
        new = {path: trees.contents([after[path]])[0] for path in paths}
        old = {path: trees.contents([before[path]])[0] if path in before else b"" for path in paths}
        changed = [
            (path, name) for path in paths for name in _changed(task, path, old[path], new[path])
        ]
        withheld = _half(changed, task, random.Random(f"{seed}:{task.id}"))
        for path in paths:
            names = {name for file, name in withheld if file == path}
            if names and names == {name for file, name in changed if file == path}:
                del shown[path]
            elif names:
                content = _without(names, new[path], old[path])
                [shown[path]] = trees.store([(path, after[path].mode, content)])
    targets = [t for t in task.spec.fail_to_pass if not any(_is(t, *test) for test in withheld)]
    return VisibleTests(trees.edited(start, shown.values()), sorted(shown), targets)


def _is(test_id: str, path: str, name: str) -> bool:
    return test_id.partition("[")[0] in (f"{path}::{name}", name.rpartition("::")[2])


def _half(tests: list[tuple[str, str]], task: Task, chance: random.Random) -> list[tuple[str, str]]:
    """Half of the target tests and half of the rest. A coin settles an odd one."""
    targets = [test for test in tests if any(_is(t, *test) for t in task.spec.fail_to_pass)]
    groups = (targets, [test for test in tests if test not in targets])
    return [t for g in groups for t in chance.sample(g, (len(g) + chance.randrange(2)) // 2)]


def _changed(task: Task, path: str, old: bytes, new: bytes) -> list[str]:
    try:
        earlier = {function.name: function.text for function in _test_functions(old)}
        return [f.name for f in _test_functions(new) if earlier.get(f.name) != f.text]
    except (SyntaxError, ValueError):
        raise InputError(
            f"{task.folder / 'test.patch'}: {path} cannot be parsed, so it cannot be halved. "
            "Use --show-tests all or none."
        ) from None


def _test_functions(source: bytes) -> list[_Function]:
    lines = source.splitlines(keepends=True)

    def within(body: Sequence[ast.stmt], prefix: str) -> Iterator[_Function]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from within(node.body, f"{prefix}{node.name}::")
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith(
                "test"
            ):
                first = min([node.lineno, *(line.lineno for line in node.decorator_list)]) - 1
                while first and lines[first - 1].lstrip().startswith(b"#"):
                    first -= 1
                span = slice(first, node.end_lineno)
                yield _Function(prefix + node.name, span, b"".join(lines[span]))

    return list(within(ast.parse(source).body, ""))


def _without(names: set[str], new: bytes, old: bytes) -> bytes:
    """`new`, with each named test as it was in `old`, or gone if it was not there."""
    lines = new.splitlines(keepends=True)
    earlier = {function.name: function.text for function in _test_functions(old)}
    for function in reversed(_test_functions(new)):
        if function.name in names:
            indent = function.text[: len(function.text) - len(function.text.lstrip())]
            gone = indent + b"pass\n" if "::" in function.name else b""  # a class needs a body
            lines[function.lines] = [
                earlier[function.name].rstrip() + b"\n" if function.name in earlier else gone
            ]
    return b"".join(lines)
