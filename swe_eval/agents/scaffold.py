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

from swe_eval.agents.plugins import AGENT_GROUP, anchor_reference
from swe_eval.agents.program.settings import ProgramSettings
from swe_eval.errors import InputError
from swe_eval.sandbox.program_files import IN_PACKAGE
from swe_eval.trajectory.events import ActionFormat, CommandLimits, scale_time_limits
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
from swe_eval.util.option_names import option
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


BUILT_IN_LOOP = "built-in"  # the agent of a scaffold that names none
PROGRAM = "program"  # the agent of a scaffold that has that section
# An agent's class or program does these things for itself.
LOOP_SETTINGS = (
    *("system_prompt", "no_call_prompt", "text_actions_prompt", "summary_prompt"),
    *("tools", "check_syntax", "action_format", "context"),
)

_COMMAND_LIMITS = tuple(CommandLimits.model_fields)  # which a program sets for its own tools

MAX_LAYERS = 16
_SAMPLING = ("temperature", "top_p", "max_tokens", "reasoning_effort")
_ALSO_KNOWN_AS = {name: f"model_parameters.{name}" for name in _SAMPLING}


def _check_parameters(parameters: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Refuse secrets, misspellings and what we set ourselves, and make numbers of numbers."""
    for name in parameters:
        if _CREDENTIAL.search(name) and not name.endswith("_tokens"):
            raise ValueError(f"'{name}' would be stored with the run. Use the environment")
        if name in _OURS:
            raise ValueError(f"'{name}' is set by swe-eval. Remove it")
        nearest = difflib.get_close_matches(name, _COMMON_PARAMETERS, n=1, cutoff=0.9)
        if nearest and nearest != [name]:
            raise ValueError(f"'{name}' is unknown. Write it as '{nearest[0]}'")
    numbers = [name for name in _NUMBERS if parameters.get(name) is not None]
    return parameters | {name: _parse_number(name, parameters[name]) for name in numbers}


def _parse_number(name: str, value: JsonValue) -> JsonValue:
    """Convert a parameter to a number, since one in quotes would reach the provider as text."""
    with suppress(ValueError):
        number = orjson.loads(str(value))
        if type(number) in (int, float):  # and not bool
            return cast(float, number)
    raise ValueError(f"'{name}' must be a number. Write one, such as 1")


def _unless_built_in_loop(agent: str | None) -> str | None:
    return None if agent == BUILT_IN_LOOP else agent


ModelParameters = Annotated[dict[str, JsonValue], AfterValidator(_check_parameters)]


class Limits(Settings):
    """What one attempt may use."""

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
    """When and how the built-in agent makes room in its context."""

    policy: Literal["keep", "drop_output", "summary"]
    compact_at: float = Field(gt=0, le=1)
    keep_steps: PositiveInt


class Scaffold(Settings):
    """Every setting of an agent: its prompts, its tools, its limits and its model's parameters."""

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
    agent: Annotated[str | None, AfterValidator(_unless_built_in_loop)]
    agent_options: dict[str, JsonValue]
    program: ProgramSettings | None
    limits: Limits
    prompt_caching: bool
    model_parameters: ModelParameters

    @field_validator("agent_options")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if secret := _SECRET_OPTION.search(json.dumps(options)):
            raise ValueError(f"'{secret[1]}' would be stored with the run. Use the environment")
        return options

    @property
    def kind_of_actions(self) -> ActionFormat:
        if self.program:
            return "program"
        return "agent" if self.agent else self.action_format

    def slowed(self, multiplier: float) -> Self:
        """Copy the scaffold, with more time for whatever runs in the sandbox."""
        return self.model_copy(update={"limits": scale_time_limits(self.limits, multiplier)})

    def in_effect(self) -> dict[str, Any]:
        """Give the settings, without those that the others leave no use for."""
        unused = set(LOOP_SETTINGS) if self.agent else {"agent", "agent_options"}
        unused.add("agent_options" if self.program else "program")
        if self.action_format != "text":
            unused.add("text_actions_prompt")
        if self.context.policy != "summary":
            unused.add("summary_prompt")
        values = self.model_dump(exclude=unused | {"extends", "description"})
        for name in _COMMAND_LIMITS if self.program else ():
            del values["limits"][name]
        return values


class FilePosition(NamedTuple):
    """Where a value begins."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


class _Layer(NamedTuple):
    """The settings of one file, and where each is written."""

    values: dict[str, Any]
    places: dict[str, FilePosition]  # by dotted key


class Resolved(NamedTuple):
    """A scaffold with all its layers combined, and where each value came from."""

    scaffold: Scaffold
    places: Mapping[str, FilePosition]


def shipped_scaffolds() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_path("scaffolds").glob("*.yaml"))}


def local_scaffolds() -> list[Path]:
    """List the YAML files of the current folder that look like scaffolds."""
    paths = (path for path in sorted(Path().glob("*.y*ml")) if path.is_file())
    own = (path for path in paths if path.resolve() not in shipped_scaffolds().values())
    return [path for path in own if _looks_like_scaffold(path)]


def _looks_like_scaffold(path: Path) -> bool:
    try:
        content = read_utf8(path, MAX_TEXT_BYTES)
    except InputError:  # some other program's file, which the user did not name
        return False
    return bool(
        re.search(rb"^(extends|agent|program|tools|action_format|\w+_prompt):", content, re.M)
    )


def resolve(
    source: str | Mapping[str, Any],
    overrides: Mapping[str, Any],
    under: Mapping[str, Any] | None = None,
) -> Resolved:
    """Combine the defaults, a scaffold with all that it extends, and `overrides`.

    `source` is a scaffold's name or file, or a run's stored scaffold. `under` replaces some
    defaults.
    """
    if isinstance(source, str):
        layers = list(_read_chain(source))[::-1]
    else:
        layers = [_Layer(dict(source), {key: FilePosition("the run's scaffold") for key in source})]

    values, places = _read_default()
    values = _merge(values, dict(under or {}))
    for layer in layers:
        values = _merge(values, layer.values)
        places = places | layer.places
    for key, value in overrides.items():
        values, places = _override(_Layer(values, places), key, value)
    if misplaced := values.keys() & _ALSO_KNOWN_AS.keys():
        key = min(misplaced)
        raise InputError(
            f"{places[key]}: {key}: unknown key. Did you mean '{_ALSO_KNOWN_AS[key]}'?"
        )
    values = values | {"extends": None}
    if layers:  # a description is not inherited
        values["description"] = layers[-1].values.get("description", "")
    if values["program"] or values["agent"] == PROGRAM:
        values = _for_program(values, places)
    if values["agent"] and places["task_prompt"] == _read_default().places["task_prompt"]:
        values["task_prompt"] = "{{ problem_statement }}"  # the default speaks of our own tools
    scaffold = validate_fields(
        Scaffold, values, source if isinstance(source, str) else option("overrides"), places
    )
    for key in LOOP_SETTINGS if scaffold.agent else ("agent_options",):
        if values[key] != _read_default().values[key]:
            why = "the agent does this for itself" if scaffold.agent else "there is no agent"
            raise InputError(f"{places[key]}: {key}: would be ignored, since {why}. Remove it.")
    return Resolved(scaffold, places)


def _for_program(values: dict[str, Any], places: Mapping[str, FilePosition]) -> dict[str, Any]:
    """Make a program the agent, and refuse the settings that it would ignore."""
    if not values["program"]:
        raise InputError(f"{places['agent']}: agent: needs the section 'program'. Add it.")
    default = _read_default().values
    ignored = [
        key for key in ("agent", "agent_options") if values[key] not in (default[key], PROGRAM)
    ]
    if isinstance(limits := values["limits"], dict):
        ignored += (f"limits.{k}" for k in _COMMAND_LIMITS if limits[k] != default["limits"][k])
    for key in ignored:
        raise InputError(
            f"{places[key]}: {key}: would be ignored, since the agent is a program with tools of "
            "its own. Remove it."
        )
    return values | {"agent": PROGRAM}


def with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Complete a stored scaffold with today's defaults, so that two can be compared.

    Jinja drops a template's last newline, so that makes no difference.
    """
    values = _merge(_read_default().values, dict(stored)) | {"description": ""}
    return {k: v.removesuffix("\n") if isinstance(v, str) else v for k, v in values.items()}


@cache
def _read_default() -> _Layer:
    return _read(shipped_scaffolds()["default"])


def _read_chain(name: str) -> Iterator[_Layer]:
    """Yield the scaffold, then what it extends, and so on, short of the default."""
    folder = Path()
    place = option("scaffold")
    for _ in range(MAX_LAYERS):
        if name == "default":
            return
        if not (path := _find(name, folder)):
            if ":" not in name and name not in installed(AGENT_GROUP):
                raise _unknown_scaffold_error(name, folder, place)
            yield _Layer({"agent": _anchor(name, folder, place)}, {"agent": FilePosition(place)})
            return
        layer = _read(path)
        yield layer
        name = layer.values.get("extends") or "default"
        folder = path.parent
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


def _unknown_scaffold_error(name: str, folder: Path, place: str) -> InputError:
    known = [*shipped_scaffolds(), *installed(AGENT_GROUP)]
    stems = [path.stem for path in folder.glob("*.yaml")]
    hint = suggestion(Path(name).stem, [*known, *stems])
    hint = hint or f" Name a YAML file, a class as FILE.py:NAME, or one of: {', '.join(known)}."
    return InputError(f"{place}: there is no scaffold '{name}'.{hint}")


def _read(path: Path) -> _Layer:
    text = read_text(path)
    values = parse_yaml(text, path)
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected keys with values. Start each line with 'key: '.")
    require_written_format(values, path)
    places = dict(_find_places(yaml.compose(text, yaml.CSafeLoader), str(path)))
    return _Layer(anchor_plugins(values, path.parent, path), places)


def _find_places(
    node: yaml.Node | None, file: str, prefix: str = ""
) -> Iterator[tuple[str, FilePosition]]:
    """Yield the dotted key and the line of each setting in a YAML node."""
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            yield f"{prefix}{number}", FilePosition(file, item.start_mark.line + 1)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            line = key.start_mark.line + 1
            if getattr(value, "style", None) in ("|", ">"):  # a block begins a line lower
                line += 1
            yield f"{prefix}{key.value}", FilePosition(file, line)
            if not prefix:  # no setting lies deeper
                yield from _find_places(value, file, f"{key.value}.")


def _override(layer: _Layer, key: str, value: Any) -> _Layer:
    """Set the value at a dotted key, such as limits.steps."""
    place = option("overrides")
    names = key.split(".")
    if not all(names) or key == "extends":
        raise InputError(
            f"{place}: '{key}' is no key. 'swe-eval scaffolds show default' lists them."
        )
    if len(names) > MAX_YAML_DEPTH:
        raise InputError(f"{place}: {key[:80]}: has more than {MAX_YAML_DEPTH} parts. Shorten it.")
    if re.search("[\ud800-\udfff]", key + (value if isinstance(value, str) else "")):
        raise InputError(
            f"{place}: {key!a}: is not UTF-8. Set the terminal or the script to UTF-8."
        )
    values = copy.deepcopy(layer.values)
    section = values
    for name in names[:-1]:
        section = section.setdefault(name, {})
        if not isinstance(section, dict):
            raise InputError(f"{place}: {key}: '{name}' is one value, and has no keys.")
    section[names[-1]] = value
    values = anchor_plugins(_merge(_read_default().values, values), Path(), place)
    others = {k: where for k, where in layer.places.items() if not k.startswith(f"{key}.")}
    return _Layer(values, others | dict.fromkeys((key, names[0]), FilePosition(place)))


def _anchor(reference: str, folder: Path, place: object) -> str:
    try:
        return anchor_reference(reference, folder)
    except (RuntimeError, ValueError):  # a circle of links, or a NUL
        raise InputError(f"{place}: {reference[:200]!r} names no file. Correct it.") from None


def anchor_plugins(values: dict[str, Any], folder: Path, place: object) -> dict[str, Any]:
    """Make the files of a layer's tools, agent and program absolute, taking them from `folder`."""

    def anchor(value: object) -> object:
        if isinstance(value, dict) and len(value) == 1:  # written with a space after its colon
            [value] = (f"{source}:{name}" for source, name in value.items())
        return _anchor(value, folder, place) if isinstance(value, str) else value

    if isinstance(values.get("tools"), list):
        values = values | {"tools": list(map(anchor, values["tools"]))}
    match values:
        case {"program": {"files": str(files)} as program} if not IN_PACKAGE.fullmatch(files):
            absolute = str((folder / expand_path(files)).absolute())
            values = values | {"program": {**program, "files": absolute}}
    return values | {"agent": anchor(values["agent"])} if "agent" in values else values


def _merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Lay settings over others. A section is merged key by key."""
    merged = under | over
    for key in under.keys() & over.keys():
        # A section whose lines are all commented out is null.
        if isinstance(under[key], dict) and isinstance(over[key], dict | None):
            merged[key] = under[key] | (over[key] or {})
    if isinstance(under.get("program"), dict) and isinstance(over.get("program"), dict):
        merged["program"] = _merge(under["program"], over["program"])  # and so its variables too
    return merged
