"""A scaffold's settings, and how its file, the files it extends and the overrides combine."""

import copy
import difflib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, cast

import orjson
import yaml
from pydantic import AfterValidator, Field, JsonValue, PositiveInt, field_validator

from swe_eval.agents.plugins import AGENTS, anchored
from swe_eval.errors import InputError
from swe_eval.trajectory.events import CommandLimits
from swe_eval.util.files import (
    FORMAT_VERSION,
    MAX_TEXT_BYTES,
    Positive,
    Settings,
    expand_path,
    or_shipped,
    read_text,
    read_utf8,
    require_written_format,
    shipped_path,
    validate_fields,
)
from swe_eval.util.formatting import suggestion
from swe_eval.util.registry import installed
from swe_eval.util.yaml_text import MAX_YAML_DEPTH, parse_yaml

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


# An agent's class does these things for itself.
LOOP_SETTINGS = (
    *("system_prompt", "no_call_prompt", "text_actions_prompt", "summary_prompt"),
    *("tools", "check_syntax", "action_format", "context"),
)

MAX_LAYERS = 16
_SAMPLING = ("temperature", "top_p", "max_tokens", "reasoning_effort")
_ALSO_KNOWN_AS = {name: f"model_parameters.{name}" for name in _SAMPLING}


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


class FilePosition(NamedTuple):
    """Where a value begins."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


class _Layer(NamedTuple):
    values: dict[str, Any]
    places: dict[str, FilePosition]  # by dotted key


class Resolved(NamedTuple):
    scaffold: Scaffold
    places: Mapping[str, FilePosition]


def shipped_scaffolds() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_path("scaffolds").glob("*.yaml"))}


def local_scaffolds() -> list[Path]:
    """The YAML files of the current folder that look like scaffolds."""
    paths = (path for path in sorted(Path().glob("*.y*ml")) if path.is_file())
    own = (path for path in paths if path.resolve() not in shipped_scaffolds().values())
    return [path for path in own if _looks_like_scaffold(path)]


def _looks_like_scaffold(path: Path) -> bool:
    try:
        content = read_utf8(path, MAX_TEXT_BYTES)
    except InputError:  # some other program's file, which the user did not name
        return False
    return bool(re.search(rb"^(extends|agent|tools|action_format|\w+_prompt):", content, re.M))


def resolve(
    source: str | Mapping[str, Any],
    overrides: Mapping[str, Any],
    under: Mapping[str, Any] | None = None,
) -> Resolved:
    """`source` is what -s takes, or a run's stored scaffold. `under` replaces some defaults."""
    if isinstance(source, str):
        layers = list(_chain(source))[::-1]
    else:
        layers = [_Layer(dict(source), {key: FilePosition("the run's scaffold") for key in source})]
    description = layers[-1].values.get("description", "") if layers else None
    values, places = _default()
    values = _merged(values, dict(under or {}))
    for layer in layers:
        values, places = _merged(values, layer.values), places | layer.places
    for key, value in overrides.items():
        values, places = _overridden(_Layer(values, places), key, value)
    for key in values.keys() & _ALSO_KNOWN_AS.keys():
        raise InputError(
            f"{places[key]}: {key}: unknown key. Did you mean '{_ALSO_KNOWN_AS[key]}'?"
        )
    values = values | {"extends": None}
    values |= {} if description is None else {"description": description}
    if values["agent"] and places["task_prompt"] == _default().places["task_prompt"]:
        values["task_prompt"] = "{{ problem_statement }}"  # the default speaks of our own tools
    scaffold = validate_fields(
        Scaffold, values, source if isinstance(source, str) else "-c", places
    )
    for key in LOOP_SETTINGS if scaffold.agent else ("agent_options",):
        if values[key] != _default().values[key]:
            why = "an agent's class does this for itself" if scaffold.agent else "there is no agent"
            raise InputError(f"{places[key]}: {key}: would be ignored, since {why}. Remove it.")
    return Resolved(scaffold, places)


def with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """For comparing. Jinja drops a template's last newline, so it makes no difference."""
    values = _merged(_default().values, dict(stored)) | {"description": ""}
    return {k: v.removesuffix("\n") if isinstance(v, str) else v for k, v in values.items()}


@cache
def _default() -> _Layer:
    return _read(shipped_scaffolds()["default"])


def _chain(name: str) -> Iterator[_Layer]:
    """The scaffold, then what it extends, and so on, short of the default."""
    folder, place = Path(), "--scaffold"
    for _ in range(MAX_LAYERS):
        if name == "default":
            return
        if not (path := _find(name, folder)):
            if ":" not in name and name not in installed(AGENTS):
                raise _unknown(name, folder, place)
            yield _Layer({"agent": _anchored(name, folder, place)}, {"agent": FilePosition(place)})
            return
        yield (layer := _read(path))
        name, folder = layer.values.get("extends") or "default", path.parent
        place = f"{layer.places.get('extends')}: extends"
        if not isinstance(name, str):
            raise InputError(f"{place}: must be one scaffold's name or file.")
    raise InputError(f"{place}: leads in a circle, or past {MAX_LAYERS} files. Remove it.")


def _find(name: str, folder: Path) -> Path | None:
    names = (expand_path(name + ending) for ending in ("", ".yaml", ".yml"))
    paths = (or_shipped(each, "scaffolds", folder) for each in names)
    # Path.is_file raises for a name that is too long.
    files = (path for path in paths if path.suffix != ".py" and os.path.isfile(path))  # noqa: PTH113
    return shipped_scaffolds().get(name) or next(files, None)


def _unknown(name: str, folder: Path, place: str) -> InputError:
    known = [*shipped_scaffolds(), *installed(AGENTS)]
    stems = [path.stem for path in folder.glob("*.yaml")]
    hint = suggestion(Path(name).stem, [*known, *stems])
    hint = hint or f" Name a YAML file, a class as FILE.py:NAME, or one of: {', '.join(known)}."
    return InputError(f"{place}: there is no scaffold '{name}'.{hint}")


def _read(path: Path) -> _Layer:
    text = read_text(path)
    if not isinstance(values := parse_yaml(text, path), dict):
        raise InputError(f"{path}: expected keys with values. Start each line with 'key: '.")
    require_written_format(values, path)
    places = dict(_places(yaml.compose(text, yaml.CSafeLoader), str(path)))
    return _Layer(_with_anchored_plugins(values, path.parent, path), places)


def _places(
    node: yaml.Node | None, file: str, prefix: str = ""
) -> Iterator[tuple[str, FilePosition]]:
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            yield f"{prefix}{number}", FilePosition(file, item.start_mark.line + 1)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            is_block = getattr(value, "style", None) in ("|", ">")  # which begins a line lower
            yield f"{prefix}{key.value}", FilePosition(file, key.start_mark.line + 1 + is_block)
            if not prefix:  # no setting lies deeper
                yield from _places(value, file, f"{key.value}.")


def _overridden(layer: _Layer, key: str, value: Any) -> _Layer:
    *sections, last = names = key.split(".")
    if not all(names) or key == "extends":
        raise InputError(f"-c: '{key}' is no key. 'swe-eval scaffolds show default' lists them.")
    if len(names) > MAX_YAML_DEPTH:
        raise InputError(f"-c: {key[:80]}: has more than {MAX_YAML_DEPTH} parts. Shorten it.")
    if re.search("[\ud800-\udfff]", key + (value if isinstance(value, str) else "")):
        raise InputError(f"-c: {key!a}: is not UTF-8. Set the terminal or the script to UTF-8.")
    values = place = copy.deepcopy(layer.values)
    for section in sections:
        if not isinstance(place := place.setdefault(section, {}), dict):
            raise InputError(f"-c: {key}: '{section}' is one value, and has no keys.")
    place[last] = value
    values = _with_anchored_plugins(_merged(_default().values, values), Path(), "-c")
    others = {k: where for k, where in layer.places.items() if not k.startswith(f"{key}.")}
    return _Layer(values, others | dict.fromkeys((key, names[0]), FilePosition("-c")))


def _anchored(reference: str, folder: Path, place: object) -> str:
    try:
        return anchored(reference, folder)
    except (RuntimeError, ValueError):  # a circle of links, or a NUL
        raise InputError(f"{place}: {reference[:200]!r} names no file. Correct it.") from None


def _with_anchored_plugins(values: dict[str, Any], folder: Path, place: object) -> dict[str, Any]:
    def anchor(value: object) -> object:
        if isinstance(value, dict) and len(value) == 1:  # written with a space after its colon
            [value] = (f"{source}:{name}" for source, name in value.items())
        return _anchored(value, folder, place) if isinstance(value, str) else value

    if isinstance(values.get("tools"), list):
        values = values | {"tools": list(map(anchor, values["tools"]))}
    return values | {"agent": anchor(values["agent"])} if "agent" in values else values


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = under | over
    for key in under.keys() & over.keys():
        # A section whose lines are all commented out is null.
        if isinstance(under[key], dict) and isinstance(over[key], dict | None):
            merged[key] = under[key] | (over[key] or {})
    return merged
