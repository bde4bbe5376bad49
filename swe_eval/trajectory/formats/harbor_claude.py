"""Undoing what Harbor does to Claude Code's messages when it converts them to ATIF.

It appends the program's own record of a call to the call's result. That may hold a whole file, or
all of an output of which the model was shown only the start.
"""

import re
from contextlib import suppress
from typing import Any

from swe_eval.util.files import load_json

TOOL = "claude-code"
_FAILURE = "[error] tool reported failure"
_ADDITION = re.compile(
    r"(?:\A|\n\n)(?:\[std(?:out|err)\]\n|\[exit_code\] -?\d|\[(?:interrupted|is_image)\] True"
    r"|\[metadata\] \{)|\n\[metadata\] \{"
)


def was_converted(output: str) -> bool:
    return "\n[metadata] {" in output or has_failed(output)


def has_failed(output: str) -> bool:
    return output.endswith(_FAILURE)


def without_additions(output: str) -> str:
    """Cut a result's text where Harbor's own part begins."""
    if added := _ADDITION.search(output):
        return output[: added.start()]
    return output.removesuffix(_FAILURE).rstrip("\n") if has_failed(output) else output


def shown_result(output: str, *extras: Any) -> str:
    """Give what the model saw of a result, from the original under `extra` if Harbor kept it."""
    for extra in extras:
        match extra:
            case {"tool_result_metadata": {"raw_tool_result": {"content": str(text)}}}:
                return text
            case {"tool_result_metadata": {"raw_tool_result": {"content": list(parts)}}}:
                return "\n".join(map(_text_of_part, parts))
    blocks = without_additions(output).split("\n\n")
    return "\n\n".join(map(_unpack_part, blocks))


def _unpack_part(block: str) -> str:
    """Give the text of a part of a result, which Harbor writes as JSON."""
    if block.startswith('{"type": "text"'):
        with suppress(ValueError):
            return _text_of_part(load_json(block))
    return block


def _text_of_part(part: Any) -> str:
    return str(part.get("text", "")) if isinstance(part, dict) else str(part)
