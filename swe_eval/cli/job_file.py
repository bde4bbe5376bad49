"""`--job FILE`: a command's options, from YAML.

The keys are made from the command's own parameters, and the file becomes more words of the command
line. So an option means the same in both places, and a new one needs nothing here.
"""

import inspect
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError
from typer.core import TyperCommand

from swe_eval.agents.plugins import AGENT_GROUP, anchor_reference
from swe_eval.agents.scaffold import anchor_plugins, shipped_scaffolds
from swe_eval.errors import InputError
from swe_eval.models.profiles import REPLAY
from swe_eval.util.files import expand_path, read_text, require_written_format
from swe_eval.util.formatting import suggestion
from swe_eval.util.registry import installed
from swe_eval.util.yaml_text import parse_yaml

_NOT_IN_A_FILE = ("job", "help")
_OF_ONE_MODEL = ("price", "api_base")
# These are overrides too. As such, the command line's own overrides can replace them.
_SHORTHANDS = {"max_steps": "limits.steps", "cost_limit": "limits.cost_usd"}
_WANTED = {
    int: "a whole number, such as 4",
    float: "a number with no unit, such as 2.5",
    bool: "true or false",
}


class JobFile:
    """The options in a job file, each checked against the command's parameter of that name."""

    def __init__(self, path: Path, command: TyperCommand) -> None:
        assert command.callback
        self.path, self._signature = path, inspect.signature(command.callback)
        text = read_text(path)
        # As text, so that the id 0123 or 1.10 stays as it is. Only overrides need YAML's types.
        written = parse_yaml(text, path, scalars_as_text=True)
        if not isinstance(written, dict):
            raise InputError(f"{path}: expected keys with values. Start each line with 'key: '.")
        require_written_format(written, path)
        written.pop("format", None)
        typed = parse_yaml(text, path)

        by_key = {key: each for each in command.params for key in _keys_of(each)}
        self._keys: dict[Any, str] = {}  # as each is written, by parameter
        self._values: dict[Any, list[str]] = {}
        for key, value in written.items():
            spelling = str(key).strip().lstrip("-").replace("-", "_")
            if not (parameter := by_key.get(spelling)):
                hint = suggestion(spelling.lower(), by_key) or (
                    " The keys are the long names of the options in 'swe-eval run --help'."
                )
                raise InputError(f"{path}: {key!s:.80}: unknown key.{hint}")
            if other := self._keys.get(parameter):
                raise InputError(f"{path}: {key}: is the same option as '{other}'. Keep one.")
            self._keys[parameter] = key
            if parameter.name == "config":
                self._values[parameter] = list(self._read_overrides(key, typed[key]))
            else:
                self._values[parameter] = self._read_values(parameter, key, value)
            if parameter.name == "redo" and self._values[parameter] == ["True"]:
                raise InputError(
                    f"{path}: {key}: would discard paid attempts at every resume after a change. "
                    "Remove it, and add --redo to the command when you mean it."
                )

    def add_to(self, words: Sequence[str], given: Mapping[str, Any]) -> list[str]:
        """Complete a command line. `given` has its own values by parameter, which win."""
        self._require_same_model(given)
        arguments, options, shorthands = [], [], []
        for parameter, values in self._values.items():
            name = parameter.name
            if name in given and name != "config":
                continue
            if parameter.param_type_name == "argument":
                arguments += [f"./{value}" if value.startswith("-") else value for value in values]
            elif name in _SHORTHANDS:
                shorthands.append(f"--config={_SHORTHANDS[name]}={values[0]}")
            elif self._type_of(parameter) is bool:
                options += parameter.opts[-1:] if values == ["True"] else parameter.secondary_opts
            else:
                options += [f"{parameter.opts[-1]}={value}" for value in values]
        return [*arguments, *options, *shorthands, *words]

    def locate(self, message: str, given: Collection[str]) -> str:
        """Make an error that begins with an option's flag name the file, if that gave it."""
        flag = message.partition(" ")[0].removesuffix(":")
        own = {each.name: each for each in self._values if each.name not in given}
        for name, setting in _SHORTHANDS.items():
            if name in own and message.startswith(start := f"-c: {setting}"):
                return f"{self.path}: {self._keys[own[name]]}{message.removeprefix(start)}"
        for parameter in own.values():
            if flag in parameter.opts:
                return f"{self.path}: {self._keys[parameter]}{message.removeprefix(flag)}"
        return message

    def _require_same_model(self, given: Mapping[str, Any]) -> None:
        """Refuse to use the file's price, or its server, for another model and that one's key."""
        own = {parameter.name: values for parameter, values in self._values.items()}
        has_other_model = "model" in own and set(given.get("model", ())) - set(own["model"])
        for parameter, key in self._keys.items():
            if has_other_model and parameter.name in _OF_ONE_MODEL and parameter.name not in given:
                raise InputError(
                    f"{self.path}: {key}: is that of the file's model, and -m names another. "
                    f"Give {parameter.opts[-1]} too, or move it into a profile."
                )

    def _read_values(self, parameter: Any, key: str, value: object) -> list[str]:
        """Check the value of a key, or its list of values, and give them as words."""
        place = f"{self.path}: {key}"
        if value is None or value == []:  # a budget that was left blank must not mean no budget
            raise InputError(f"{place}: has no value. Add one, or remove the key.")
        values: list[Any] = value if isinstance(value, list) else [value]
        if parameter.name == "price" and all(isinstance(each, str) for each in values):
            values = [",".join(values)]  # as [3, 15] too
        if len(values) > 1 and not _is_repeatable(parameter):
            raise InputError(f"{place}: takes one value, and has {len(values)}. Keep one.")
        words = []
        for each in values:
            if not isinstance(each, str) or not each.strip() or "\0" in each:
                many = ", or a list such as [first, second]" if _is_repeatable(parameter) else ""
                raise InputError(
                    f"{place}: must be one value{many}. Put it in quotes if it holds ': '."
                )
            try:
                words.append(self._convert(parameter, each.strip()))
            except ValueError as error:
                raise InputError(f"{place}: is {each!r:.80}. Write {error}.") from None
        return words

    def _convert(self, parameter: Any, text: str) -> str:
        """Give a value as the command line takes it. Raises ValueError with what is wanted."""
        kind = self._type_of(parameter)
        if kind in (str, Path):
            return self._anchor(parameter, text)
        try:
            value = TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False)).validate_python(text)
        except ValidationError:
            raise ValueError(_WANTED.get(kind) or f"one of {', '.join(get_args(kind))}") from None
        _, option = get_args(self._signature.parameters[parameter.name].annotation)
        if option.min is not None and value < option.min:
            raise ValueError(f"at least {option.min}")
        return str(value)

    def _type_of(self, parameter: Any) -> Any:
        """Find the type of one of a parameter's values, such as Path in `list[Path] | None`."""
        kind = get_args(self._signature.parameters[parameter.name].annotation)[0]
        while get_origin(kind) in (Union, UnionType, list):
            kind = next(inner for inner in get_args(kind) if inner is not NoneType)
        return kind

    def _read_overrides(self, key: str, value: object) -> Iterator[str]:
        """Yield each KEY=VALUE of a mapping, or of a list of them as -c takes them."""
        place = f"{self.path}: {key}"
        entries = [] if value is None else value if isinstance(value, list) else [value]
        for entry in entries:
            if isinstance(entry, str) and "=" in entry:
                name, _, text = entry.partition("=")
                is_prompt = name.strip().endswith("_prompt")
                entry = {name.strip(): text if is_prompt else parse_yaml(text, place)}
            if not isinstance(entry, dict):
                raise InputError(f"{place}: write each on a line below, as 'limits.steps: 50'.")
            for name, setting in _flatten(anchor_plugins(entry, self.path.parent, place)):
                is_prompt = name.endswith("_prompt")
                if is_prompt and not isinstance(setting, str):
                    raise InputError(f"{place}: {name}: must be text. Put it in quotes.")
                yield f"{name}={setting if is_prompt else json.dumps(setting, ensure_ascii=False)}"

    def _anchor(self, parameter: Any, value: str) -> str:
        """Make a relative path start from the file. A name, such as a benchmark's, stays."""
        if parameter.name == "model" and value.startswith(REPLAY):
            # A run stores this path, and must be given the same one from whichever folder.
            path = self._from_file(value.removeprefix(REPLAY), may_be_name=True)
            return REPLAY + (os.path.realpath(path) if os.path.lexists(path) else path)
        if parameter.name == "scaffold":
            if value in shipped_scaffolds() or value in installed(AGENT_GROUP):
                return value
            if ":" in value:
                return anchor_reference(value, self.path.parent)
            return self._from_file(value, may_be_name=True, endings=("", ".yaml", ".yml"))
        if self._type_of(parameter) is Path:
            return self._from_file(value, may_be_name=parameter.name == "tasks")
        return value

    def _from_file(self, value: str, *, may_be_name: bool, endings: Sequence[str] = ("",)) -> str:
        # What is only in the current folder must not be taken for what the file names.
        folders = (self.path.parent, Path())
        places = (folder / expand_path(value + end) for folder in folders for end in endings)
        if may_be_name and not value.startswith(".") and not any(map(os.path.lexists, places)):
            return value
        return str(self.path.parent / expand_path(value))


def _keys_of(parameter: Any) -> list[str]:
    """List the keys that stand for a parameter: its long name, also in the plural."""
    if parameter.name in _NOT_IN_A_FILE:
        return []
    longs = [word[2:].replace("-", "_") for word in parameter.opts if word.startswith("--")]
    names = [*longs, parameter.name]
    if _is_repeatable(parameter):
        names += [name.removesuffix("s") + ending for name in names for ending in ("", "s")]
    return names


def _is_repeatable(parameter: Any) -> bool:
    return bool(parameter.multiple or parameter.nargs < 0)


def _flatten(overrides: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Give a section's settings one by one, so that the scaffold's others in it stay."""
    for name, value in overrides.items():
        if isinstance(value, dict) and value and "." not in str(name):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            yield str(name), value
