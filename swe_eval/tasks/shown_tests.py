"""Showing the agent some of the hidden tests. Those not shown are nowhere on its disk."""

import ast
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from swe_eval.errors import InputError
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import is_test
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import ShowTests, Task

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class ShownTests:
    tree: str  # the agent's starting tree
    files: list[str]
    targets: list[str]  # the target tests that it can read


@dataclass(frozen=True)
class _TestFunction:
    name: str  # as in a test id: test_x, or TestY::test_x
    lines: slice
    text: bytes
    summary: str  # the docstring's first line

    @property
    def bare_name(self) -> str:
        return self.name.rpartition("::")[2]


# A file and a bare name. Namesakes go together, since an id may name a class that only inherits.
_FileAndName = tuple[str, str]


def choose_shown(
    task: Task, trees: GitObjectStore, start: str, show: ShowTests, seed: int
) -> ShownTests:
    if show == "none":
        return ShownTests(start, [], [])
    reference = GoldTree.of(task, trees, start)
    before, after = trees.entries(start), trees.entries(reference.tree)
    shown = {path: after[path] for path in reference.hidden if path in after}
    unshown: set[str] = set()
    if show == "half":
        paths = [path for path in shown if is_test(path) and path.endswith(".py")]
        new = {path: trees.contents([after[path]])[0] for path in paths}
        old = {path: trees.contents([before[path]])[0] if path in before else b"" for path in paths}
        changed: dict[_FileAndName, set[str]] = {}  # each with the target ids that it stands for
        for path in paths:
            for function in _changed(task, path, old[path], new[path]):
                ids = changed.setdefault((path, function.bare_name), set())
                ids.update(t for t in task.spec.fail_to_pass if _is(t, path, function))
        withheld = _half(changed, random.Random(f"{seed}:{task.id}"))
        unshown = {target for test in withheld for target in changed[test]}
        for path in paths:
            names = {name for file, name in withheld if file == path}
            if names and names == {name for file, name in changed if file == path}:
                del shown[path]
            elif names:
                content = _without(names, new[path], old[path])
                [shown[path]] = trees.store([(path, after[path].mode, content)])
    targets = [t for t in task.spec.fail_to_pass if t not in unshown]
    return ShownTests(trees.edited(start, shown.values()), sorted(shown), targets)


def _is(test_id: str, path: str, function: _TestFunction) -> bool:
    *places, name = re.split(r"\[| \(", test_id)[0].split("::")
    return test_id == function.summary or (
        name == function.bare_name and places[:1] in ([], [path])
    )


def _half(tests: Mapping[_FileAndName, set[str]], chance: random.Random) -> list[_FileAndName]:
    """Half of the target tests and half of the rest. A coin settles an odd one."""
    groups = ([test for test in tests if tests[test]], [test for test in tests if not tests[test]])
    return [t for g in groups for t in chance.sample(g, (len(g) + chance.randrange(2)) // 2)]


def _changed(task: Task, path: str, old: bytes, new: bytes) -> list[_TestFunction]:
    try:
        earlier = {function.name: function.text for function in _test_functions(old)}
        return [f for f in _test_functions(new) if earlier.get(f.name) != f.text]
    except (SyntaxError, ValueError):
        raise InputError(
            f"{task.locate('test.patch')}: {path} cannot be parsed, so it cannot be halved. "
            "Use --show-tests all or none."
        ) from None


def _test_functions(source: bytes) -> list[_TestFunction]:
    lines = source.splitlines(keepends=True)

    def within(body: Sequence[ast.stmt], prefix: str) -> Iterator[_TestFunction]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from within(node.body, f"{prefix}{node.name}::")
            elif isinstance(node, _FUNCTIONS) and node.name.startswith("test"):
                first = min([node.lineno, *(line.lineno for line in node.decorator_list)]) - 1
                while first and lines[first - 1].lstrip().startswith(b"#"):
                    first -= 1
                span = slice(first, node.end_lineno)
                summary = (ast.get_docstring(node) or "").partition("\n")[0].strip()
                yield _TestFunction(prefix + node.name, span, b"".join(lines[span]), summary)

    return list(within(ast.parse(source).body, ""))


def _without(names: set[str], new: bytes, old: bytes) -> bytes:
    """`new`, with each named test as it was in `old`, or gone if it was not there."""
    lines = new.splitlines(keepends=True)
    earlier = {function.name: function.text for function in _test_functions(old)}
    for function in reversed(_test_functions(new)):
        if function.bare_name in names:
            indent = function.text[: len(function.text) - len(function.text.lstrip())]
            gone = indent + b"pass\n" if "::" in function.name else b""  # a class needs a body
            lines[function.lines] = [
                earlier[function.name].rstrip() + b"\n" if function.name in earlier else gone
            ]
    return b"".join(lines)
