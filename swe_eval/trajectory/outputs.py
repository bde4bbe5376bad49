"""What other agents' tools say in their output, and record nowhere else: whether a call worked."""

import re
from collections.abc import Sequence
from contextlib import suppress

from swe_eval.trajectory.effects import Effect
from swe_eval.trajectory.events import Event, ToolCall, ToolResult
from swe_eval.trajectory.log import calls_with_results, has_foreign_tools
from swe_eval.util.files import load_json

# The agent's own program has no such tool, or the arguments do not fit it.
_MALFORMED = re.compile(
    r"<tool_use_error>(Error: No such tool|InputValidationError)"
    r"|The \w+ tool was called with invalid arguments"
    r"|unsupported (custom tool )?call: |failed to parse function arguments"
    r'|\{"result":\{"type":"error","error":\{"name":"InvalidToolCall"'
)
# The program turned the call down, for that or any other reason.
REJECTED = re.compile(rf'<tool_use_error>|\{{"result":\{{"type":"error"|{_MALFORMED.pattern}')
_FILE_TOOL_FAILED = re.compile(
    r"<tool_(use_)?error>|Error: |(Could not find )?oldString\b|Found multiple matches"
    r"|No changes to apply|File (not found|does not exist|has not been read)|You must read "
    r"|File \S+ (not found|has been modified)|Path is a directory|Cannot read binary file"
    r"|Offset \d+ is out of range|apply_patch verification failed|patch rejected"
    r"|Failed to (find|read|write|apply) |Invalid patch"
    r"|Could not find (the exact text|edits\[)|Found \d+ occurrences of |ENOENT: "
)
# Codex and Claude Code put it in a header, before anything that the command printed.
EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*"
    r"(?:Process exited with code|Exit code:?) (-?\d{1,9})(?:\n|$)"
)
_EXIT_CODE_OF_PI = re.compile(r"\n\nCommand exited with code (\d{1,9})\Z")
_FOOTER_LENGTH = 50
_JSON_RESULTS = (
    *('{"output": ', '{"content": ', '{"status": ', '{"success": ', '{"error": '),  # Hermes
    *('{"command":"', '{"content":"'),  # Mistral Vibe
)


def calls_with_rejections(events: Sequence[Event]) -> list[tuple[ToolCall, ToolResult]]:
    """Pair calls with results, marking those that another agent turned down as our loop would."""
    pairs = calls_with_results(events)
    if not has_foreign_tools(events):
        return pairs
    return [(call, _mark_rejection(call, result)) for call, result in pairs]


def _mark_rejection(call: ToolCall, result: ToolResult) -> ToolResult:
    if call.name == "invalid":  # which opencode puts in place of a call that it cannot make
        return result.model_copy(update={"status": "malformed"})
    if result.status != "ran" or not REJECTED.match(result.output):
        return result
    mark = {"status": "malformed"} if _MALFORMED.match(result.output) else {"refused": True}
    return result.model_copy(update=mark)


def with_exit_code(result: ToolResult, effect: Effect | None) -> ToolResult:
    """Read the exit code from the output, where the agent recorded none, or only a failure."""
    if not effect:
        return result
    if result.exit_code is None and result.output.startswith(_JSON_RESULTS):
        result = _unwrap(result, effect)
    code, output = result.exit_code, result.output
    stated = EXIT_CODE.match(output) if effect.kind in ("run", "patch") else None
    if effect.kind == "run" and not stated:
        stated = _EXIT_CODE_OF_PI.search(output[-_FOOTER_LENGTH:])
    edit_failed = effect.kind in ("edit", "patch") and _FILE_TOOL_FAILED.match(output)
    if stated and code in (None, 1):
        code = int(stated[1]) or code or 0
    elif not code and (edit_failed or REJECTED.match(output)):
        code = 1
    return result if code == result.exit_code else result.model_copy(update={"exit_code": code})


def _unwrap(result: ToolResult, effect: Effect) -> ToolResult:
    """Take the text out of a result in JSON, in which an escaped line break spoils a path."""
    with suppress(ValueError):
        match effect.kind, load_json(result.output):
            case "run", {"output": str(text), "exit_code": int(code), "error": _}:
                return result.model_copy(update={"output": text, "exit_code": code})
            case "run", {"output": str(text), "status": status, "tool_calls_made": _}:
                code = int(status != "success")
                return result.model_copy(update={"output": text, "exit_code": code})
            case "run", {"stdout": str(out), "stderr": str(err), "returncode": int(code)}:
                return result.model_copy(update={"output": out + err, "exit_code": code})
            case "edit" | "patch", {"success": False} | {"error": str()}:
                return result.model_copy(update={"exit_code": 1})
            case "edit", {"content": str(text)}:
                return result.model_copy(update={"output": text})
    return result
