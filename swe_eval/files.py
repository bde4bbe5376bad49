"""Reading the files that users hand us, and writing our own."""

import difflib
import io
import os
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import orjson
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swe_eval.errors import InputError

FORMAT_VERSION = 1
MIB = 1024 * 1024
MAX_TEXT_BYTES = 8 * MIB
MAX_JSON_BYTES = 256 * MIB
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
MAX_YAML_DEPTH = 32
MAX_YAML_ALIASES = 16

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Model = TypeVar("_Model", bound=BaseModel)


class Record(BaseModel):
    """Data that we store or pass around."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Settings(Record):
    """Data that a user writes, where an unknown key is most likely a typo."""

    model_config = ConfigDict(extra="forbid")


def shipped(folder: str) -> Path:
    """A top-level data folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package / "shipped" if (package / "shipped").is_dir() else package.parent) / folder


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Create it, or correct its name.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8. Save it as UTF-8.") from None


def read_bytes(path: Path, limit: int) -> bytes:
    with reading(path):
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit // MIB} MiB. Shorten it.")
        return path.read_bytes()


def read_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """The lines that are not blank, each with its place. The file may be of any size."""
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_JSON_BYTES + 1), b""), 1):
            place = f"{path}, line {number}"
            if len(line) > MAX_JSON_BYTES:
                raise InputError(f"{place}: longer than the limit of {MAX_JSON_BYTES // MIB} MiB.")
            if line := line.removeprefix(BYTE_ORDER_MARK).strip():
                yield place, line


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, MAX_TEXT_BYTES)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8. Save it as UTF-8.") from None


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    unfinished.write_bytes(content)
    unfinished.replace(path)


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, record.model_dump_json(indent=2).encode() + b"\n")


def parse_json(text: bytes, place: object, remedy: str) -> Any:
    try:
        return orjson.loads(text.removeprefix(BYTE_ORDER_MARK))
    except orjson.JSONDecodeError as error:
        raise InputError(f"{place}: not UTF-8 JSON ({error}). {remedy}") from None


def read_json(path: Path, remedy: str) -> Any:
    return parse_json(read_bytes(path, MAX_JSON_BYTES), path, remedy)


def read_instances(
    path: Path, noun: str, keys: Iterable[str] = ("instance_id",)
) -> Iterator[tuple[str, Any]]:
    """Records with one of `keys`, and their places: one a line, in a list, or keyed by id."""
    if path.suffix.lower() == ".jsonl":
        for place, line in read_lines(path):
            yield place, parse_json(line, place, f"Put one whole {noun} on each line.")
        return
    data = read_json(path, f"Give a list of {noun}s, or one a line in a .jsonl.")
    rows = list(data.values()) if isinstance(data, dict) and not data.keys() & keys else data
    for number, row in enumerate(rows if isinstance(rows, list) else [rows], 1):
        yield f"{path}, {noun} {number}", row


def read_record(path: Path, model: type[_Model], remedy: str) -> _Model:
    """A file that we wrote ourselves."""
    data = read_json(path, remedy)
    if isinstance(data, dict) and "format" in data:
        require_known_format(data["format"], path)
    try:
        return model.model_validate(data)
    except ValidationError:
        raise InputError(f"{path}: is not as swe-eval wrote it. {remedy}") from None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark, "Keep one.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    """Leaves scalars as typed, so that the commit 0123456 does not become the number 42798."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def parse_yaml(text: str, place: object, *, scalars_as_text: bool = False) -> Any:
    try:
        depth = aliases = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_YAML_DEPTH or aliases > MAX_YAML_ALIASES:
                raise InputError(
                    f"{place}: past the limit of {MAX_YAML_DEPTH} levels of nesting or "
                    f"{MAX_YAML_ALIASES} aliases. Write the values out plainly."
                )
        return yaml.load(text, _TextLoader if scalars_as_text else _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = (
            error.note or "Indent with spaces, and quote values that hold ': ', '#' or brackets."
        )
        raise InputError(f"{place}{line}: not valid YAML: {error.problem}. {remedy}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{place}: not valid YAML: {str(error).splitlines()[0]}.") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def validated(
    model: type[_Model], data: object, place: object, places: Mapping[str, object] | None = None
) -> _Model:
    """`data` as a `model`, or an error that lists each wrong field.

    `places` says where single fields were written, by their dotted keys.
    """
    if not isinstance(data, dict):
        raise InputError(f"{place}: expected keys with values. Start each line with 'key: '.")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = []
        for problem in error.errors(include_input=False)[:20]:
            field = ".".join(map(str, problem["loc"]))
            message = {
                "missing": "is missing. Add it.",
                "extra_forbidden": f"unknown key.{_nearest_key(field, model) or ' Remove it.'}",
                "date_from_datetime_parsing": "must be a date. Write it as YYYY-MM-DD.",
                "list_type": "must be a list. Write it as [first, second].",
                "string_type": "must be text. Put it in quotes.",
            }.get(problem["type"], problem["msg"].removeprefix("Value error, ") + ".")
            keys = (field.rsplit(".", depth)[0] for depth in range(field.count(".") + 1))
            where = next(filter(None, map((places or {}).get, keys)), place)
            problems.append(f"{where}: {field}: {message}" if field else f"{where}: {message}")
        raise InputError("\n".join(problems)) from None


def _nearest_key(field: str, model: type[BaseModel]) -> str:
    """One that belongs in another section is named with that section."""
    section, _, name = field.rpartition(".")
    schema = model.model_json_schema()
    parts, keys = schema.get("$defs", {}), dict[str, str]()
    for part in parts.values():
        keys |= {key: key for key in part.get("properties", ())}
    for key, value in schema["properties"].items():
        inner = parts.get(value.get("$ref", "").rpartition("/")[2], {}).get("properties", ())
        keys |= {each: each if key == section else f"{key}.{each}" for each in inner} | {key: key}
    nearest = difflib.get_close_matches(name, keys, n=1)
    return f" Did you mean '{keys[nearest[0]]}'?" if nearest else ""


def require_known_format(version: object, place: object) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{place}: has format {version!r}, and this swe-eval reads format {FORMAT_VERSION}. "
            "Upgrade swe-eval."
        )
