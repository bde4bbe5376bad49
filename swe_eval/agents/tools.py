"""The tools that a model is offered, built in or written as typed Python functions."""

import inspect
import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from swe_eval.agents.handles import Sandbox, perform, with_ending
from swe_eval.agents.plugins import Guard, Plugin
from swe_eval.agents.scaffold import Limits
from swe_eval.errors import InputError, ToolError
from swe_eval.sandbox.base import CommandResult, Shell
from swe_eval.trajectory.events import CommandLimits, Operation, ToolCall, ToolResult
from swe_eval.util.formatting import truncate_middle
from swe_eval.util.redaction import redact_api_keys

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


class Malformed(Exception):
    """The model's call is not one that can be run."""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Function:
    """A Python function as a tool, with a schema made from its signature."""

    def __init__(self, plugin: Plugin) -> None:
        """Describe the function. Raises InputError, with its place, if it cannot be a tool."""
        self.plugin = plugin
        self._sandbox_parameters: list[str] = []
        try:
            fields = dict(self._build_fields())
        except NameError as error:
            raise self._refusal(f"has a type that is not imported ({error}). Import it") from None
        self._arguments = create_model(plugin.name, __config__=ConfigDict(extra="forbid"), **fields)
        parameters = self._arguments.model_json_schema(schema_generator=_Untitled)
        del parameters["title"], parameters["additionalProperties"]
        if not (description := inspect.getdoc(plugin.value)):
            raise self._refusal("has no docstring. Add one: it is all that the model is told")
        self.schema = {"name": plugin.name, "description": description, "parameters": parameters}

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate a call's arguments, and convert them to the function's types."""
        try:
            model = self._arguments.model_validate(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors()[:5])
            names = ", ".join(self.schema["parameters"]["properties"]) or "no arguments"
            raise Malformed(f"{'; '.join(problems)}. {self.plugin.name} takes {names}.") from None
        return {name.removeprefix("the_"): value for name, value in model}

    def call(self, arguments: dict[str, Any], sandbox: Sandbox) -> object:
        return self.plugin.value(**arguments, **dict.fromkeys(self._sandbox_parameters, sandbox))

    def _build_fields(self) -> list[tuple[str, Any]]:
        """Give a pydantic field for each parameter that the model fills in."""
        function = self.plugin.value
        fields = []
        lazy = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        if not inspect.isfunction(function) or any(is_so(function) for is_so in lazy):
            raise self._refusal("is no plain function. Use 'def' and 'return', with no 'async'")
        if not re.fullmatch(r"\w{1,64}", self.plugin.name, re.ASCII):
            raise self._refusal("has a name that providers refuse. Use up to 64 ASCII letters")
        hints = get_type_hints(function, include_extras=True)
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise self._refusal(f"cannot take '{parameter}' by name. Make it a plain parameter")
            if hints.get(name) is Sandbox or (name == "sandbox" and name not in hints):
                self._sandbox_parameters.append(name)
            elif name not in hints:
                raise self._refusal(f"gives '{name}' no type. Add one, as in '{name}: str'")
            else:
                # The prefix keeps names such as 'json' and 'copy' from meeting pydantic's own.
                fields.append((f"the_{name}", self._build_field(parameter, hints[name])))
        return fields

    def _build_field(self, parameter: inspect.Parameter, hint: Any) -> Any:
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        text = " ".join(note for note in notes if isinstance(note, str))
        given: dict[str, Any] = {"description": text} if text else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        field: Any = (Annotated[hint, Field(alias=parameter.name, **given)], default)
        try:
            create_model("Trial", value=field).model_json_schema()
        except Exception:
            raise self._refusal(
                f"gives '{parameter.name}' a type that JSON cannot carry. Use str, int, float, "
                "bool, Literal, or lists and dictionaries of them"
            ) from None
        return field

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self.plugin.place}: the tool {self.plugin.name} {problem}.")


@dataclass(frozen=True)
class Toolbox:
    """The tools of a scaffold, by name."""

    tools: dict[str, Function | None]  # None: it is native

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return [tool.schema if tool else NATIVE[name] for name, tool in self.tools.items()]

    def execute(self, call: ToolCall, step: int, shell: Shell, limits: Limits) -> ToolResult:
        """Run a call. A mistake of the model's becomes a result, which it is shown."""
        began = time.monotonic()
        try:
            fields = self._execute(call, shell, limits)
        except Malformed as problem:
            fields = {"status": "malformed", "output": f"Nothing was run: {problem}"}
        return ToolResult(step=step, call_id=call.id, seconds=time.monotonic() - began, **fields)

    def _execute(self, call: ToolCall, shell: Shell, limits: Limits) -> dict[str, Any]:
        if call.name not in self.tools:
            raise Malformed(
                f"there is no tool {call.name[:80]!r}. The tools are {_join_with_and(self.tools)}."
            )
        if (arguments := call.parsed_arguments()) is None:
            raise Malformed("the arguments are not one complete JSON object.")
        if function := self.tools[call.name]:
            return _call_function(function, function.validate(arguments), shell, limits)
        if call.name == "submit":
            return {"status": "ran", "output": "Submitted."}
        if call.command is None:
            raise Malformed('bash needs a string argument, as in {"command": "ls"}.')
        if "\0" in call.command:
            raise Malformed("a command cannot hold a NUL character.")
        return run_bash(call.command, shell, limits.of_commands())


def run_bash(command: str, shell: Shell, limits: CommandLimits) -> dict[str, Any]:
    """Run a command of the bash tool, and give the fields of its ToolResult."""
    result = shell.run(command, seconds=limits.command_seconds, max_output=limits.output_characters)
    return ending_of(result) | {"output": with_ending(result.output, result, limits)}


def ending_of(result: CommandResult) -> dict[str, Any]:
    """Give the fields of a ToolResult that say how a command ended."""
    return {
        "status": "timed_out" if result.exit_code is None else "ran",
        "exit_code": result.exit_code,
        "out_of_memory": result.out_of_memory,
    }


def _call_function(
    function: Function, arguments: dict[str, Any], shell: Shell, limits: Limits
) -> dict[str, Any]:
    """Run a Python tool under a guard, and give the fields of its ToolResult."""
    guard = Guard(function.plugin.file, limits.request_seconds)
    operations = []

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

    refused = False
    try:
        answer = guard.run(call, passing=ToolError)
    except ToolError as error:
        answer = str(error)
        refused = True
    is_command = isinstance(answer, CommandResult)
    result = answer if is_command else CommandResult(answer, exit_code=1 if refused else 0)
    output = truncate_middle(redact_api_keys(result.output), limits.output_characters)
    if is_command:
        output = with_ending(output, result, limits.of_commands())
    if not output.strip():
        output = "[no output]"  # some providers refuse an empty result
    return ending_of(result) | {"output": output, "operations": operations, "refused": refused}


def _join_with_and(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
