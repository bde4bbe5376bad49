"""The tools that a model is offered, and what a call to each does."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from swe_eval.agent.functions import Function, Malformed
from swe_eval.agent.guard import Guard
from swe_eval.agent.handles import Sandbox, perform, with_ending
from swe_eval.agent.scaffold import Limits
from swe_eval.errors import ToolError
from swe_eval.redaction import redact_api_keys
from swe_eval.sandbox.output import capped
from swe_eval.sandbox.sandbox import CommandResult, Shell
from swe_eval.trajectory.events import CommandLimits, Operation, ToolCall, ToolResult

NATIVE: dict[str, dict[str, Any]] = {
    "bash": {
        "name": "bash",
        "description": "Run a command in a new shell, in the repository's root.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The bash source to run."}},
            "required": ["command"],
        },
    },
    "submit": {
        "name": "submit",
        "description": "Finish, and hand in the repository as it now is.",
        "parameters": {"type": "object", "properties": {}},
    },
}


@dataclass(frozen=True)
class Toolbox:
    tools: dict[str, Function | None]  # None: it is native

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return [tool.schema if tool else NATIVE[name] for name, tool in self.tools.items()]

    def execute(self, call: ToolCall, step: int, shell: Shell, limits: Limits) -> ToolResult:
        began = time.monotonic()
        try:
            fields = self._execute(call, shell, limits)
        except Malformed as problem:
            fields = {"status": "malformed", "output": f"Nothing was run: {problem}"}
        return ToolResult(step=step, call_id=call.id, seconds=time.monotonic() - began, **fields)

    def _execute(self, call: ToolCall, shell: Shell, limits: Limits) -> dict[str, Any]:
        if call.name not in self.tools:
            raise Malformed(
                f"there is no tool {call.name[:80]!r}. The tools are {_listed(self.tools)}."
            )
        if (arguments := call.parsed_arguments()) is None:
            raise Malformed("the arguments are not one complete JSON object.")
        if function := self.tools[call.name]:
            return _call_function(function, function.checked(arguments), shell, limits)
        if call.name == "submit":
            return {"status": "ran", "output": "Submitted."}
        if call.command is None:
            raise Malformed('bash needs a string argument, as in {"command": "ls"}.')
        if "\0" in call.command:
            raise Malformed("a command cannot hold a NUL character.")
        return run_bash(call.command, shell, limits.of_commands())


def run_bash(command: str, shell: Shell, limits: CommandLimits) -> dict[str, Any]:
    """Fields of a ToolResult."""
    result = shell.run(command, seconds=limits.command_seconds, max_output=limits.output_characters)
    return ending_of(result) | {"output": with_ending(result.output, result, limits)}


def ending_of(result: CommandResult) -> dict[str, Any]:
    return {
        "status": "timed_out" if result.exit_code is None else "ran",
        "exit_code": result.exit_code,
        "out_of_memory": result.out_of_memory,
    }


def _call_function(
    function: Function, arguments: dict[str, Any], shell: Shell, limits: Limits
) -> dict[str, Any]:
    guard, operations = Guard(function.plugin.file, limits.request_seconds), []

    def operate(operation: Operation) -> CommandResult:
        with guard.serving():
            result, done = perform(operation, shell, limits.of_commands())
            operations.append(done)
            return result

    def call() -> CommandResult | str:
        answer = function.call(arguments, Sandbox(operate))
        if isinstance(answer, CommandResult | str | None):
            return "" if answer is None else answer
        return json.dumps(answer, ensure_ascii=False, default=str)

    try:
        answer, refused = guard.run(call, passing=ToolError), False
    except ToolError as error:
        answer, refused = str(error), True
    result = answer if isinstance(answer, CommandResult) else CommandResult(answer, int(refused))
    output = capped(redact_api_keys(result.output), limits.output_characters)
    if result is answer:
        output = with_ending(output, result, limits.of_commands())
    output = output if output.strip() else "[no output]"  # which some providers insist on
    return ending_of(result) | {"output": output, "operations": operations, "refused": refused}


def _listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
