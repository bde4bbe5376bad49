"""A typed Python function as a tool: its signature is the schema, its docstring the description."""

import inspect
import re
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from swe_eval.agent.handles import Sandbox
from swe_eval.agent.plugins import Plugin
from swe_eval.errors import InputError


class Malformed(Exception):
    """The model's call is not one that can be run."""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Function:
    def __init__(self, plugin: Plugin) -> None:
        """Raises InputError, with the function's file and line, if it cannot be a tool."""
        self.plugin, self._sandboxes = plugin, list[str]()
        try:
            fields = dict(self._fields())
        except NameError as error:
            raise self._refusal(f"has a type that is not imported ({error}). Import it") from None
        self._arguments = create_model(plugin.name, __config__=ConfigDict(extra="forbid"), **fields)
        parameters = self._arguments.model_json_schema(schema_generator=_Untitled)
        del parameters["title"], parameters["additionalProperties"]
        if not (description := inspect.getdoc(plugin.value)):
            raise self._refusal("has no docstring. Add one: it is all that the model is told")
        self.schema = {"name": plugin.name, "description": description, "parameters": parameters}

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            model = self._arguments.model_validate(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors()[:5])
            names = ", ".join(self.schema["parameters"]["properties"]) or "no arguments"
            raise Malformed(f"{'; '.join(problems)}. {self.plugin.name} takes {names}.") from None
        return {name.removeprefix("the_"): value for name, value in model}

    def call(self, arguments: dict[str, Any], sandbox: Sandbox) -> object:
        return self.plugin.value(**arguments, **dict.fromkeys(self._sandboxes, sandbox))

    def _fields(self) -> list[tuple[str, Any]]:
        function, fields = self.plugin.value, []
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
                self._sandboxes.append(name)
            elif name not in hints:
                raise self._refusal(f"gives '{name}' no type. Add one, as in '{name}: str'")
            else:
                # The prefix keeps names such as 'json' and 'copy' from meeting pydantic's own.
                fields.append((f"the_{name}", self._field(parameter, hints[name])))
        return fields

    def _field(self, parameter: inspect.Parameter, hint: Any) -> Any:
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
