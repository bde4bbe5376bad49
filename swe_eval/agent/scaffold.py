"""A scaffold: the prompts and limits that turn a model into an agent."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment
from pydantic import Field, JsonValue, PositiveInt, field_validator

from swe_eval.errors import InputError
from swe_eval.files import Positive, Settings, parse_yaml, read_text, shipped, suggestion, validated

_compiled = lru_cache(SandboxedEnvironment(undefined=StrictUndefined).from_string)
_CREDENTIAL = re.compile(r".*(_key|_token|secret|headers|credentials).*(?<!_tokens)")
_OURS = {"model", "messages", "tools", "stream", "n", "api_base", "base_url", "timeout"}


class Limits(Settings):
    steps: PositiveInt = 250
    command_seconds: Positive = 60
    output_characters: int = Field(10_000, ge=100)
    format_errors: PositiveInt = 5
    attempt_seconds: Positive = 7200
    cost_usd: Positive | None = None
    request_seconds: Positive = 600
    retries: int = Field(7, ge=0)


class Scaffold(Settings):
    system_prompt: str
    task_prompt: str
    no_call_prompt: str = (
        "Your reply called no tool. Call bash to go on, or submit if you are done."
    )
    shown_tests_prompt: str = (
        "Tests that your fix will be judged by, among others, are in: "
        "{{ shown_tests | join(', ') }}."
    )
    forbid_test_use_prompt: str = "Do not read or run those tests. Work from the report alone."
    limits: Limits = Limits()
    model_parameters: dict[str, JsonValue] = {}

    @field_validator("model_parameters")
    @classmethod
    def _may_be_stored(cls, parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in parameters:
            if _CREDENTIAL.fullmatch(name):
                raise ValueError(f"'{name}' would be stored with the run. Use the environment")
            if name in _OURS:
                raise ValueError(f"'{name}' is set by swe-eval. Remove it")
        return parameters

    def slowed(self, multiplier: float) -> Self:
        """With more time for whatever runs in the sandbox."""
        slow = ("command_seconds", "attempt_seconds")
        longer = {name: getattr(self.limits, name) * multiplier for name in slow}
        return self.model_copy(update={"limits": self.limits.model_copy(update=longer)})

    def render(self, template: str, problem_statement: str, shown_tests: Sequence[str] = ()) -> str:
        return _compiled(template).render(
            problem_statement=problem_statement, shown_tests=shown_tests, limits=self.limits
        )


def load_scaffold(name: str, overrides: Mapping[str, Any]) -> Scaffold:
    """A shipped scaffold's name or a YAML file, with values replaced by their dotted keys."""
    known = {path.stem: path for path in shipped("scaffolds").glob("*.yaml")}
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        hint = suggestion(name, known) or f" Name a YAML file, or one of: {', '.join(known)}."
        raise InputError(f"--scaffold: there is no scaffold '{name}'.{hint}")
    data = parse_yaml(read_text(path), path)
    scaffold = validated(Scaffold, data, path)
    if overrides:
        scaffold = validated(Scaffold, _overridden(scaffold.model_dump(), overrides), "-c")
    _check_templates(scaffold, path)
    return scaffold


def _overridden(data: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in overrides.items():
        *sections, last = key.split(".")
        place = data
        for section in sections:
            place = place.setdefault(section, {})
            if not isinstance(place, dict):
                raise InputError(f"-c: {key}: '{section}' is one value, and has no keys.")
        place[last] = value
    return data


def _check_templates(scaffold: Scaffold, path: Path) -> None:
    sample, rendered = "<the problem>", ""
    for field in (name for name in Scaffold.model_fields if name.endswith("_prompt")):
        try:
            rendered += scaffold.render(getattr(scaffold, field), sample)
        except Exception as error:
            raise InputError(
                f"{path}: {field}: {error}. "
                "A template may use problem_statement, shown_tests and limits."
            ) from None
    if sample not in rendered:
        raise InputError(
            f"{path}: task_prompt: never shows the problem. Add {{{{ problem_statement }}}}."
        )
