"""Reading the files that users hand us, and writing our own."""

import difflib
import io
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swe_eval.errors import InputError

FORMAT_VERSION = 1
MIB = 1024 * 1024
MAX_TEXT_BYTES = 8 * MIB
MAX_JSON_BYTES = 256 * MIB
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
MAX_JSON_DEPTH = 200
_NO_MEMORY = "does not fit in the memory that is free. Split it, or allow more."
_NO_DATE = (
    "date_from_datetime_parsing",
    "date_from_datetime_inexact",
    "datetime_from_date_parsing",
)

AnyPath = str | os.PathLike[str]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Model = TypeVar("_Model", bound=BaseModel)
_Item = TypeVar("_Item")
Many = Annotated[list[_Item], Field(fail_fast=True)]  # a million errors would fill the memory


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


def or_shipped(path: Path, folder: str, start: Path = Path()) -> Path:
    """A path that begins with `shipped` is in that folder of ours, unless `start` has one."""
    is_ours = path.parts[:1] == ("shipped",) and not (start / "shipped").exists()
    return shipped(folder).joinpath(*path.parts[1:]) if is_ours else start / path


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


def expanded(path: AnyPath) -> Path:
    """Unlike Path.expanduser, which raises, it takes an unknown ~name for a file's name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """A file, or a pipe such as the shell's <(command)."""

    def at_once(name: str, flags: int) -> int:  # else a pipe with no writer waits for ever
        return os.open(name, flags | os.O_NONBLOCK)

    with reading(path), open(path, "rb", opener=at_once) as file:
        mode = os.fstat(file.fileno()).st_mode
        os.set_blocking(file.fileno(), True)
        if not (stat.S_ISREG(mode) or (stat.S_ISFIFO(mode) and file.peek(1))):
            raise InputError(f"{path}: is a device, or a pipe with nothing in it. Name a file.")
        yield file


def read_bytes(path: Path, limit: int) -> bytes:
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else limit
        if size > limit or len(content := file.read(-1 if file.seekable() else limit + 1)) > limit:
            raise InputError(f"{path}: larger than the limit of {limit // MIB} MiB. Shorten it.")
        return content


def read_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """The lines that are not blank, each with its place. The file may be of any size."""
    with opened(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_JSON_BYTES + 1), b""), 1):
            place = f"{path}, line {number}"
            if len(line) > MAX_JSON_BYTES:
                raise InputError(
                    f"{place}: longer than the limit of {MAX_JSON_BYTES // MIB} MiB. "
                    "Put one record on each line."
                )
            if line := line.removeprefix(BYTE_ORDER_MARK).strip():
                yield place, line


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, MAX_TEXT_BYTES)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8. Save it as UTF-8.") from None


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # slow to import, and reading needs no lock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another swe-eval is writing to it. Let it finish.") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}). Change -o.") from None
    with lock:
        yield


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    unfinished.write_bytes(content)
    unfinished.replace(path)


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, record.model_dump_json(indent=2).encode() + b"\n")


def load_json(text: bytes | str) -> Any:
    """Raises ValueError also for deep nesting, since orjson reads more than it can write again."""
    data = orjson.loads(text)
    level: list[Any] = [[data]]
    for _ in range(MAX_JSON_DEPTH + 1):
        values = (v for each in level for v in (each.values() if type(each) is dict else each))
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return data
    raise ValueError("depth limit exceeded")


def parse_json(text: bytes, place: object, remedy: str) -> Any:
    try:
        return load_json(text.removeprefix(BYTE_ORDER_MARK))
    except ValueError as error:
        problem = str(error)
        if "depth limit" in problem:
            raise InputError(
                f"{place}: past the limit of {MAX_JSON_DEPTH} levels. Flatten it."
            ) from None
        if "memory" in problem:
            raise InputError(f"{place}: {_NO_MEMORY}") from None
        if "UTF-8" in problem:
            raise InputError(f"{place}: is not UTF-8. Save it as UTF-8.") from None
        if isinstance(error, orjson.JSONDecodeError) and error.pos < len(error.doc):
            problem += f", at {error.doc[error.pos : error.pos + 10]!r}"
        raise InputError(f"{place}: not UTF-8 JSON ({problem}). {remedy}") from None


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
            field = ".".join(map(str, problem["loc"]))[:200]
            message = {
                "missing": "is missing. Add it.",
                "extra_forbidden": f"unknown key.{_nearest_key(field, model) or ' Remove it.'}",
                **dict.fromkeys(_NO_DATE, "must be a date. Write it as YYYY-MM-DD."),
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


def require_written_format(data: object, place: object) -> None:
    """Of a user's file, before its keys are checked: a newer format may have others."""
    if isinstance(data, dict) and re.fullmatch("[0-9]{1,9}", str(data.get("format"))):
        require_known_format(int(data["format"]), place)
