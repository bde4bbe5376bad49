"""The tools that the agent is offered, and what a call to each does."""

import time
from typing import Any

from swe_eval.agent.scaffold import Limits
from swe_eval.sandbox.sandbox import Shell
from swe_eval.trajectory.events import ToolCall, ToolResult

TOOLS: list[dict[str, Any]] = [
    {
        "name": "bash",
        "description": "Run a command in a new shell, in the repository's root.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The bash source to run."}},
            "required": ["command"],
        },
    },
    {
        "name": "submit",
        "description": "Finish, and hand in the repository as it now is.",
        "parameters": {"type": "object", "properties": {}},
    },
]


def execute(call: ToolCall, step: int, sandbox: Shell, limits: Limits) -> ToolResult:
    if problem := _problem(call):
        output = f"Nothing was run: {problem}"
        return ToolResult(step=step, call_id=call.id, status="malformed", output=output)
    if call.command is None:
        return ToolResult(step=step, call_id=call.id, status="ran", output="Submitted.")

    began = time.monotonic()
    result = sandbox.run(
        call.command, seconds=limits.command_seconds, max_output=limits.output_characters
    )
    if result.exit_code is None:
        ending = f"[killed after {limits.command_seconds:g} seconds]"
    elif result.out_of_memory:
        ending = "[killed: out of memory]"
    else:
        ending = f"[exit code {result.exit_code}]"
    gap = "\n" if result.output and not result.output.endswith("\n") else ""
    return ToolResult(
        step=step,
        call_id=call.id,
        status="timed_out" if result.exit_code is None else "ran",
        output=result.output + gap + ending,
        exit_code=result.exit_code,
        out_of_memory=result.out_of_memory,
        seconds=time.monotonic() - began,
    )


def _problem(call: ToolCall) -> str | None:
    if call.name not in ("bash", "submit"):
        return f"there is no tool {call.name[:80]!r}. The tools are bash and submit."
    if call.parsed_arguments() is None:
        return "the arguments are not one complete JSON object."
    if call.name == "bash" and call.command is None:
        return 'bash needs a string argument, as in {"command": "ls"}.'
    if "\0" in (call.command or ""):
        return "a command cannot hold a NUL character."
    return None
