"""Mocks in the hidden tests that work only with the gold patch's way to fix the bug."""

import re
from collections.abc import Iterator

from swe_eval.analysis.audit.hidden_tests import Scope
from swe_eval.analysis.audit.parsed_task import Certainty, Need, ParsedTask, surest_first
from swe_eval.analysis.audit.patched_code import CodeLine, PatchedFile, StringLiteral

_WORD = re.compile(r"\w+")
_MOCK = re.compile(r"\b(?:patch(?:\.object)?|monkeypatch\.setattr|spyOn|stub|spy)\([\w. ,]*$")
_CHECKS_CALLS = re.compile(r"\.assert_(?:not_|any_|has_)?call|\.call_(?:count|args)\b")


def find_needed_mocks(task: ParsedTask) -> Iterator[Need]:
    """Find, for each test, the mock that most surely ties it to the gold patch."""
    first: dict[tuple[Scope, ...] | CodeLine, Need] = {}
    for need in surest_first([*_find_newly_used(task), *_find_checked_calls(task)]):
        first.setdefault(task.tests.scopes_of(need.line) or need.line, need)
    yield from first.values()


def _mocks(task: ParsedTask, file: PatchedFile) -> Iterator[tuple[StringLiteral, str]]:
    """Yield each string that names what a mock replaces, with its last name.

    Those that the statement mentions are left out.
    """
    for literal in file.added_literals:
        parts = literal.value.split(".")
        is_mocked = _MOCK.search(literal.before) and all(map(str.isidentifier, parts))
        if is_mocked and not task.mentions(parts[-1]):
            yield literal, parts[-1]


def _find_newly_used(task: ParsedTask) -> Iterator[Need]:
    """Find mocks of something that the code uses only once the gold patch is applied."""
    mocks = [(file, *mock) for file in task.test_code for mock in _mocks(task, file)]
    first_uses = {
        word: (file, line)
        for file in (task.source_code if mocks else ())
        for line in reversed(file.added)
        for word in _WORD.findall(line.code)
        if word not in file.old_words
    }
    for file, literal, name in mocks:
        if name not in first_uses or name in file.old_words:
            continue
        line, (source, first_use) = literal.lines[0], first_uses[name]
        if (tests := task.tests.depending_on(line)) is not None:
            is_brought_in = not first_use.indent or first_use.code.lstrip().startswith("def ")
            what = f"the code to use `{literal.value}` (they replace it with a mock)"
            certainty: Certainty = "sure" if is_brought_in or source.is_whole else "maybe"
            yield Need("needs_private_hook", name, what, line, tests, certainty)


def _find_checked_calls(task: ParsedTask) -> Iterator[Need]:
    """Note tests that check the calls of a mock, where the old code is not known to make them."""
    if task.has_old_code:  # then any call that is new has been found
        return
    for file in task.test_code:
        if any(map(_CHECKS_CALLS.search, file.old_text.split("\n"))):
            continue  # the old tests show that these calls matter
        checking = {task.tests.scopes_of(x) for x in file.added if _CHECKS_CALLS.search(x.code)}
        for literal, name in _mocks(task, file) if checking else ():
            line = literal.lines[0]
            if name in task.old_words or task.tests.scopes_of(line) not in checking:
                continue
            if tests := task.tests.depending_on(line):
                what = f"particular calls of `{literal.value}` (they replace it with a mock)"
                yield Need("needs_private_hook", name, what, line, tests, "maybe")
