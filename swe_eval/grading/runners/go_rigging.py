"""Adding receipts and a canary to a file of Go tests, with every line left where it was."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from swe_eval.grading.grammars import parsed

_IMPORTS = '; import {own}os "os"; import {own}testing "testing"'
# The line break is for Go before 1.20, which misses a result that follows an unended line.
_RECEIPT = """
var {own}out = {own}os.Stdout
var {own}file, _ = {own}os.OpenFile({own}os.Getenv("{token}"), {own}os.O_WRONLY|{own}os.O_APPEND, 0)

func {own}(t *{own}testing.T) {{
	t.Cleanup(func() {{
		{own}out.WriteString("\\n")
		if !t.Failed() {{
			{own}file.WriteString({folder} + t.Name() + "\\n")
		}}
	}})
}}
"""
_CANARY = """
func {name}(t *{own}testing.T) {{ t.Errorf("got %d, want %d", 1, 2) }}
"""


@dataclass
class Rigged:
    content: bytes
    tests: list[str] = field(default_factory=list)
    receipted: set[str] = field(default_factory=set)  # an example or a fuzz test gives none


def module_name(go_mod: bytes) -> PurePosixPath:
    found = re.search(rb"^[ \t]*module\s+\"?([^\s\"]+)", go_mod, re.MULTILINE)
    return PurePosixPath(os.fsdecode(found[1]) if found else "")


def rig(content: bytes, token: str, number: int, folder: str, canary_after: str | None) -> Rigged:
    """`number` keeps apart the names in one package. The canary is named after a test."""
    own, rigged, insertions = f"{token}{number}", Rigged(content), []
    declarations = parsed("_.go", content).children
    for node in declarations:
        if node.type != "function_declaration":
            continue
        name, parameters, body = map(node.child_by_field_name, ("name", "parameters", "body"))
        function = ((name and name.text) or b"").decode(errors="replace")
        if not re.match("(Test|Example|Fuzz)(?![a-z])", function) or function == "TestMain":
            continue
        rigged.tests.append(function)
        given = re.match(rb"\(\s*(\w+)\s+\*(\w+\.)?T\b", (parameters and parameters.text) or b"")
        if body and given and given[1] != b"_":
            rigged.receipted.add(function)
            insertions.append((body.start_byte + 1, b"%b(%b);" % (own.encode(), given[1])))
    if not (clause := next((n for n in declarations if n.type == "package_clause"), None)):
        return Rigged(content, rigged.tests)
    insertions.insert(0, (clause.end_byte, _IMPORTS.format(own=own).encode()))
    more = _RECEIPT.format(
        own=own, token=token, folder=json.dumps(f"{folder} ", ensure_ascii=False)
    )
    if canary_after is not None:
        stem = canary_after if re.fullmatch(r"Test(?![a-z])\w*", canary_after) else "Test"
        rigged.tests.append(f"{stem}_{token}")
        more += _CANARY.format(name=rigged.tests[-1], own=own)
    pieces, start = [], 0
    for place, text in insertions:
        pieces += [content[start:place], text]
        start = place
    rigged.content = b"".join([*pieces, content[start:], b"\n", os.fsencode(more)])
    return rigged
