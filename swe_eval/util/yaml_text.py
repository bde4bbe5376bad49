"""YAML as users write it: within limits, and with no value silently changed."""

import re
from typing import Any, ClassVar

import yaml

from swe_eval.errors import InputError
from swe_eval.util.files import MAX_TEXT_BYTES, MIB

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 200_000


def _keep_resolvers(*kinds: str) -> dict[Any, Any]:
    """Give PyYAML's rules for a bare value's type, with only those for `kinds`."""
    return {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(kinds)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as typed, so that the commit 0123456 does not become the number 42798."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = _keep_resolvers(  # type: ignore[misc]
        ":null", ":merge"
    )


class _Loader(yaml.CSafeLoader):
    """Knows only decimal numbers. To YAML 1.1, 010 is 8, 1:30 is 90 and 1e-3 is text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = _keep_resolvers(  # type: ignore[misc]
        ":null", ":merge", ":bool"
    )


for _kind, _pattern in {
    "int": r"([-+]?(0|[1-9][0-9_]{0,17})|[1-9][0-9]{18})$",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE][-+]))([eE][-+]?[0-9]{1,2})?$",
}.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_kind}", re.compile(_pattern), list("-+.0123456789")
    )


def parse_yaml(text: str, place: object, *, scalars_as_text: bool = False) -> Any:
    """Parse YAML, or raise InputError with `place`, the line and a remedy.

    With `scalars_as_text`, no value becomes a number or a boolean.
    """
    try:
        _check_as_written(text)
        loader = (_TextLoader if scalars_as_text else _Loader)(text)
        root = loader.get_single_node()
        if not root:
            return None
        _check_with_aliases(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = _choose_remedy(error, text)
        raise InputError(f"{place}{line}: not valid YAML: {error.problem}. {remedy}") from None
    except (yaml.YAMLError, ValueError) as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"{place}: not valid YAML: {problem}. Save it as plain UTF-8.") from None


def _choose_remedy(error: yaml.MarkedYAMLError, text: str) -> str:
    if "nesting" in str(error.problem):
        return "Flatten it."
    if error.note:
        return error.note
    remedy = "Indent with spaces, and quote values that hold ': ', '#' or brackets."
    return f"Retype its no-break spaces. {remedy}" if "\xa0" in text else remedy


def _check_as_written(text: str) -> None:
    """Refuse huge or deep text, tags and curly quotes before the C loader recurses into it."""
    depth = values = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if isinstance(event, yaml.NodeEvent):
            values += 1
        _check_size(event, depth, values, 0)
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            _refuse(event, "'!' begins a tag, and would be lost", "Put the value in quotes.")
        bare = event.value if isinstance(event, yaml.ScalarEvent) and not event.style else ""
        if bare.startswith(("\u2018", "\u201c", "\xa0")) or bare.endswith("\xa0"):
            problem = f"{bare[:80]!r} has a curly quote or a no-break space at its edge"
            _refuse(event, problem, "Retype it, or put the value in straight quotes.")


def _check_with_aliases(root: yaml.Node) -> None:
    """Refuse a repeated key, and aliases that would make a huge value once written out."""
    pending = [(root, 0)]
    values = 1
    characters = 0
    while pending:
        node, depth = pending.pop()
        inner = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        elif isinstance(node, yaml.MappingNode):
            inner = [part for pair in node.value for part in pair]
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    _refuse(key, f"'{key.value[:80]}' is given twice", "Keep one.")
                seen.add(key.value)
        values += len(inner)
        _check_size(node, depth, values, characters)
        pending += ((part, depth + 1) for part in inner)


def _check_size(where: Any, depth: int, values: int, characters: int) -> None:
    if depth > MAX_YAML_DEPTH:
        _refuse(where, f"past the limit of {MAX_YAML_DEPTH} levels of nesting", "Flatten it.")
    if values > MAX_YAML_VALUES or characters > MAX_TEXT_BYTES:
        limit = f"{MAX_YAML_VALUES:,} values or {MAX_TEXT_BYTES // MIB} MiB"
        _refuse(where, f"past the limit of {limit}, with any aliases written out", "Shorten it.")


def _refuse(where: Any, problem: str, remedy: str) -> None:
    raise yaml.MarkedYAMLError(None, None, problem, where.start_mark, remedy)


class _Dumper(yaml.SafeDumper):
    """Writes texts of several lines as blocks, and quotes those that could be misread."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
        is_ambiguous = tag.endswith(":str") and re.search("^[-+.0-9\u2018\u201c\xa0]|\xa0$", value)
        if "\n" in value:
            style = "|"
        elif is_ambiguous:
            style = "'"
        return super().represent_scalar(tag, value, style)


def as_yaml(data: object) -> str:
    """Write YAML that `parse_yaml` reads back the same."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
