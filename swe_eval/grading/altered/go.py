"""Altering Go tests: each target test, and each subtest written inside it, fails at its end."""

import re
from collections.abc import Mapping, Sequence

from tree_sitter import Node

from swe_eval.grading.altered.rewriting import (
    FAILURE_MESSAGE,
    AlteredTests,
    Edits,
    descendants,
    text_of,
)
from swe_eval.grading.grammars import parsed

_FUNCTION_IN_ID = re.compile(r"(?:^|::|\.)(Test\w*(?:/.*)?)$")
_FAIL_AT_END = f'defer {{0}}.Error("{FAILURE_MESSAGE}" + {{0}}.Name() + ";");'
_TEST_PARAMETER = re.compile(r"\(\s*(?!_\s)(\w+)\s+\*(?:\w+\.)?T\s*,?\s*\)")


def alter_go(altered: AlteredTests, sources: Mapping[str, bytes], targets: Sequence[str]) -> None:
    """Add the Go `sources` to `altered`. Their other tests are skipped."""
    names = {test: found[1] for test in targets if (found := _FUNCTION_IN_ID.search(test))}
    wanted = {test: name.partition("/")[0] for test, name in names.items()}
    files, found_functions = {}, set()
    for path, content in sources.items():
        edits = Edits(content)
        for function in parsed(path, content).named_children:
            name = text_of(function.child_by_field_name("name"))
            if function.type != "function_declaration" or not name.startswith("Test"):
                continue
            if name in wanted.values():
                found_functions.add(name)
                subtests = (node for node in descendants(function) if node.type == "func_literal")
                for test in (function, *subtests):
                    _begin_with(test, _FAIL_AT_END, edits)
            elif not re.search(rb"(?<!func )\b%b\b[(),]" % name.encode(), content):
                _begin_with(function, "{}.SkipNow();", edits)
        files[path] = edits.apply()
    if found_functions:
        altered.files |= files
        altered.tests += [test for test, name in wanted.items() if name in found_functions]
        altered.messages |= {test: [f"{FAILURE_MESSAGE}{name};"] for test, name in names.items()}


def _begin_with(function: Node, statement: str, edits: Edits) -> None:
    """Insert `statement`, with the name of the function's *testing.T for its braces."""
    parameter = _TEST_PARAMETER.fullmatch(text_of(function.child_by_field_name("parameters")))
    if parameter and (body := function.child_by_field_name("body")):
        edits.insert(body.start_byte + 1, statement.format(parameter[1]))
