"""Finding a scaffold's file, and laying it and the overrides over what it extends."""

import copy
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from swe_eval.agent.plugins import AGENTS, anchored, installed
from swe_eval.agent.scaffold import LOOP_SETTINGS, Scaffold
from swe_eval.errors import InputError
from swe_eval.files import (
    MAX_TEXT_BYTES,
    expanded,
    or_shipped,
    read_text,
    read_utf8,
    require_written_format,
    shipped,
    validated,
)
from swe_eval.wording import suggestion
from swe_eval.yaml_text import MAX_YAML_DEPTH, parse_yaml

MAX_LAYERS = 16
_SAMPLING = ("temperature", "top_p", "max_tokens", "reasoning_effort")
_ALSO_KNOWN_AS = {name: f"model_parameters.{name}" for name in _SAMPLING}


class Place(NamedTuple):
    """Where a value begins."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


class _Layer(NamedTuple):
    values: dict[str, Any]
    places: dict[str, Place]  # by dotted key


class Resolved(NamedTuple):
    scaffold: Scaffold
    places: Mapping[str, Place]


def shipped_scaffolds() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("scaffolds").glob("*.yaml"))}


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
        layers = [_Layer(dict(source), {key: Place("the run's scaffold") for key in source})]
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
    scaffold = validated(Scaffold, values, source if isinstance(source, str) else "-c", places)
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
            yield _Layer({"agent": _anchored(name, folder, place)}, {"agent": Place(place)})
            return
        yield (layer := _read(path))
        name, folder = layer.values.get("extends") or "default", path.parent
        place = f"{layer.places.get('extends')}: extends"
        if not isinstance(name, str):
            raise InputError(f"{place}: must be one scaffold's name or file.")
    raise InputError(f"{place}: leads in a circle, or past {MAX_LAYERS} files. Remove it.")


def _find(name: str, folder: Path) -> Path | None:
    names = (expanded(name + ending) for ending in ("", ".yaml", ".yml"))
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


def _places(node: yaml.Node | None, file: str, prefix: str = "") -> Iterator[tuple[str, Place]]:
    if isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            yield f"{prefix}{number}", Place(file, item.start_mark.line + 1)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            is_block = getattr(value, "style", None) in ("|", ">")  # which begins a line lower
            yield f"{prefix}{key.value}", Place(file, key.start_mark.line + 1 + is_block)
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
    return _Layer(values, others | dict.fromkeys((key, names[0]), Place("-c")))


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
