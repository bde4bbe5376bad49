"""A scaffold's settings. Their defaults are in scaffolds/default.yaml, and nowhere else."""

import difflib
import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, cast

import orjson
from pydantic import AfterValidator, Field, JsonValue, PositiveInt, field_validator

from swe_eval.files import FORMAT_VERSION, Positive, Settings
from swe_eval.trajectory.events import CommandLimits

_CREDENTIAL = re.compile(r"_key|_token|secret|headers|credentials")
_SECRET_OPTION = re.compile(r'(?i)"([\w-]*(?:api.?key|token|secret|password|credentials))": "')
_OURS = {"model", "messages", "tools", "stream", "n", "api_base", "base_url", "timeout"}
_NUMBERS = ("temperature", "top_p", "max_tokens")
# Providers take many more, so only a near miss of one of these is refused.
_COMMON_PARAMETERS = (
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "reasoning_effort"),
    *("thinking", "tool_choice", "parallel_tool_calls", "presence_penalty", "frequency_penalty"),
    *("seed", "stop", "extra_body"),
)


def _may_be_sent(parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in parameters:
        if _CREDENTIAL.search(name) and not name.endswith("_tokens"):
            raise ValueError(f"'{name}' would be stored with the run. Use the environment")
        if name in _OURS:
            raise ValueError(f"'{name}' is set by swe-eval. Remove it")
        nearest = difflib.get_close_matches(name, _COMMON_PARAMETERS, n=1, cutoff=0.9)
        if nearest and nearest != [name]:
            raise ValueError(f"'{name}' is unknown. Write it as '{nearest[0]}'")
    return {
        k: _number(k, v) if k in _NUMBERS and v is not None else v for k, v in parameters.items()
    }


def _number(name: str, value: JsonValue) -> JsonValue:
    """One in quotes would reach the provider as text."""
    with suppress(ValueError):
        if type(number := orjson.loads(str(value))) in (int, float):
            return cast(float, number)
    raise ValueError(f"'{name}' must be a number. Write one, such as 1")


ModelParameters = Annotated[dict[str, JsonValue], AfterValidator(_may_be_sent)]


class Limits(Settings):
    steps: PositiveInt
    command_seconds: Positive
    output_characters: int = Field(ge=100)
    format_errors: PositiveInt
    attempt_seconds: Positive
    cost_usd: Positive | None
    request_seconds: Positive
    retries: int = Field(ge=0)

    def of_commands(self) -> CommandLimits:
        return CommandLimits(**self.model_dump(include=set(CommandLimits.model_fields)))


class Context(Settings):
    policy: Literal["keep", "drop_output", "summary"]
    compact_at: float = Field(gt=0, le=1)
    keep_steps: PositiveInt


class Scaffold(Settings):
    format: int = Field(ge=FORMAT_VERSION, le=FORMAT_VERSION)
    extends: str | None = None  # None once it is resolved
    description: str = ""
    system_prompt: str
    task_prompt: str
    no_call_prompt: str
    shown_tests_prompt: str
    forbid_test_use_prompt: str
    text_actions_prompt: str
    summary_prompt: str
    tools: list[str]
    check_syntax: bool
    action_format: Literal["tools", "text"]
    context: Context
    agent: str | None
    agent_options: dict[str, JsonValue]
    limits: Limits
    prompt_caching: bool
    model_parameters: ModelParameters

    @field_validator("agent_options")
    @classmethod
    def _may_be_stored(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in _SECRET_OPTION.findall(json.dumps(options)):
            raise ValueError(f"'{name}' would be stored with the run. Use the environment")
        return options

    def slowed(self, multiplier: float) -> Self:
        """With more time for whatever runs in the sandbox."""
        slow = ("command_seconds", "attempt_seconds")
        longer = {name: getattr(self.limits, name) * multiplier for name in slow}
        return self.model_copy(update={"limits": self.limits.model_copy(update=longer)})

    def in_effect(self) -> dict[str, Any]:
        """Without the settings that the others leave no use for."""
        unused = set(LOOP_SETTINGS) if self.agent else {"agent", "agent_options"}
        unused |= {"text_actions_prompt"} if self.action_format != "text" else set()
        unused |= {"summary_prompt"} if self.context.policy != "summary" else set()
        return self.model_dump(exclude=unused | {"extends", "description"})


# An agent's class does these things for itself.
LOOP_SETTINGS = (
    *("system_prompt", "no_call_prompt", "text_actions_prompt", "summary_prompt"),
    *("tools", "check_syntax", "action_format", "context"),
)
