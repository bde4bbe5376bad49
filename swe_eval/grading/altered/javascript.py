"""Altering JavaScript and TypeScript tests: each that may be a target fails at its end.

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
from swe_eval.grading.grammars import parsed
from swe_eval.grading.runners.runner import SCRIPTS

_DECLARES_TEST = re.compile(r"(\w+\.)?(it|test|specify)(\.(only|concurrent|serial|each))*(\(|`|$)")
_FUNCTIONS = ("arrow_function", "function_expression")


def alter_javascript(
    altered: AlteredTests, sources: Mapping[str, bytes], targets: Sequence[str]
) -> None:
    """Add the JavaScript and TypeScript `sources` to `altered`."""
    checks = ", ".join(f"function () {{ {check}; }}" for check in SCRIPT_CHECKS)
    ours = (SCRIPTS / "altered_tests.js").read_text(encoding="ascii").replace("CHECKS", checks)
    messages: dict[str, list[str]] = {}
    numbers = count()
    for path, content in sources.items():
        root, edits, has_target = parsed(path, content), Edits(content), False
        for call in (node for node in descendants(root) if node.type == "call_expression"):
            function = text_of(call.child_by_field_name("function"))
            arguments = code_in(call.child_by_field_name("arguments"))
            body = next((node for node in arguments[1:] if node.type in _FUNCTIONS), None)
            is_test = body and _DECLARES_TEST.match(function)
            tests = _may_be(arguments[0], targets) if is_test else []
            if function == "expect" and arguments and arguments[0].type != "spread_element":
                edits.pass_through(arguments[0], f"{OUR_NAME}value(")
            elif body and tests:
                number, has_target = next(numbers), True
                edits.pass_through(body, f"{OUR_NAME}test({number}, ")
                for test in tests:
                    messages.setdefault(test, []).append(f"{FAILURE_MESSAGE}{number};")
        if has_target:
            first = next(node for node in code_in(root) if node.type != "hash_bang_line")
            altered.files[path] = _unchecked(edits.apply(), first.start_byte) + ours.encode()
    altered.tests += [test for test in targets if test in messages]
    altered.messages |= messages


def _may_be(title: Node, targets: Sequence[str]) -> list[str]:
    """List the targets that a test with this title may be. A computed title fits any."""
    fixed = [text_of(node) for node in code_in(title) if node.type == "string_fragment"]
    # test.each fills in %s and $name.
    words = [word for text in fixed for word in text.split() if not re.search("[%$]", word)]
    return [test for test in targets if all(word in test for word in words)]


def _unchecked(content: bytes, code_start: int) -> bytes:
    """Turn TypeScript's checks off, below the comments in which a runner looks for its options."""
    return content[:code_start] + b"// @ts-nocheck\n" + content[code_start:]
