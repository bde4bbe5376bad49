"""Altering Go, JavaScript and TypeScript tests, so that each target test has to fail.

in_sandbox/altered_tests.js is the code that the altered files call.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import count

from tree_sitter import Node

from swe_eval.grading.altered.rewriting import (
    FAILURE_MESSAGE,
    OUR_NAME,
    AlteredTests,
    Edits,
    code_in,
    descendants,
    text_of,
)
from swe_eval.grading.canary import SCRIPT_CHECKS
from swe_eval.grading.runners.base import SCRIPTS
from swe_eval.util.grammars import parse_source

_FUNCTION_IN_ID = re.compile(r"(?:^|::|\.)(Test\w*(?:/.*)?)$")
_FAIL_AT_END = f'defer {{0}}.Error("{FAILURE_MESSAGE}" + {{0}}.Name() + ";");'
_TEST_PARAMETER = re.compile(r"\(\s*(?!_\s)(\w+)\s+\*(?:\w+\.)?T\s*,?\s*\)")

_DECLARES_TEST = re.compile(r"(\w+\.)?(it|test|specify)(\.(only|concurrent|serial|each))*(\(|`|$)")
_FUNCTIONS = ("arrow_function", "function_expression")


def alter_go(altered: AlteredTests, sources: Mapping[str, bytes], targets: Sequence[str]) -> None:
    """Add the Go `sources` to `altered`. Their other tests are skipped."""
    names = {test: found[1] for test in targets if (found := _FUNCTION_IN_ID.search(test))}
    wanted = {test: name.partition("/")[0] for test, name in names.items()}
    files = {}
    found_functions = set()
    for path, content in sources.items():
        edits = Edits(content)
        for function in parse_source(path, content).named_children:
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


def alter_javascript(
    altered: AlteredTests, sources: Mapping[str, bytes], targets: Sequence[str]
) -> None:
    """Add the JavaScript and TypeScript `sources` to `altered`."""
    checks = ", ".join(f"function () {{ {check}; }}" for check in SCRIPT_CHECKS)
    ours = (SCRIPTS / "altered_tests.js").read_text(encoding="ascii").replace("CHECKS", checks)
    messages: dict[str, list[str]] = {}
    numbers = count()
    for path, content in sources.items():
        root = parse_source(path, content)
        edits = Edits(content)
        has_target = False
        for call in (node for node in descendants(root) if node.type == "call_expression"):
            function = text_of(call.child_by_field_name("function"))
            arguments = code_in(call.child_by_field_name("arguments"))
            body = next((node for node in arguments[1:] if node.type in _FUNCTIONS), None)
            is_test = body and _DECLARES_TEST.match(function)
            tests = _match_targets(arguments[0], targets) if is_test else []
            if function == "expect" and arguments and arguments[0].type != "spread_element":
                edits.pass_through(arguments[0], f"{OUR_NAME}value(")
            elif body and tests:
                number = next(numbers)
                has_target = True
                edits.pass_through(body, f"{OUR_NAME}test({number}, ")
                for test in tests:
                    messages.setdefault(test, []).append(f"{FAILURE_MESSAGE}{number};")
        if has_target:
            first = next(node for node in code_in(root) if node.type != "hash_bang_line")
            altered.files[path] = (
                _disable_type_checks(edits.apply(), first.start_byte) + ours.encode()
            )
    altered.tests += [test for test in targets if test in messages]
    altered.messages |= messages


def _match_targets(title: Node, targets: Sequence[str]) -> list[str]:
    """List the targets that a test with this title may be. A computed title fits any."""
    fixed = [text_of(node) for node in code_in(title) if node.type == "string_fragment"]
    # test.each fills in %s and $name.
    words = [word for text in fixed for word in text.split() if not re.search("[%$]", word)]
    return [test for test in targets if all(word in test for word in words)]


def _disable_type_checks(content: bytes, code_start: int) -> bytes:
    """Turn TypeScript's checks off, below the comments in which a runner looks for its options."""
    return content[:code_start] + b"// @ts-nocheck\n" + content[code_start:]
