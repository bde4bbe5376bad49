"""Reading the files that users give us, with limits and clear errors."""

import codecs
import difflib
import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Annotated, Any, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swe_eval.errors import InputError
from swe_eval.util.decoding import (
    MAX_CSV_CHARACTERS,
    NO_MEMORY,
    NOT_UTF_8,
    TOO_DEEP,
    BlockStream,
    JsonLimitError,
    check_depth,
    check_size,
    parse_csv,
    text_encoding,
    unicode_encoding,
    utf8_blocks,
)

FORMAT_VERSION = 1
MIB = 1024 * 1024
MAX_TEXT_BYTES = 8 * MIB
MAX_JSON_BYTES = 256 * MIB
_MAX_WRONG_FIELDS = 20  # that one error lists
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


def shipped_path(folder: str) -> Path:
    """Locate a folder of our data: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    if (package / "shipped").is_dir():
        return package / "shipped" / folder
    return package.parent / folder


def or_shipped(path: Path, folder: str, start: Path = Path()) -> Path:
    """Resolve `path` from `start`, or from our `folder` if it begins with `shipped`.

    A folder called `shipped` in `start` comes first.
    """
    is_ours = path.parts[:1] == ("shipped",) and not (start / "shipped").exists()
    return shipped_path(folder).joinpath(*path.parts[1:]) if is_ours else start / path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` within the block into an InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Create it, or correct its name.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from None


def expand_path(path: AnyPath) -> Path:
    """Expand a leading ~. An unknown ~name is a file's name, where Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def open_file(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, or a pipe such as the shell's <(command), and refuse anything else."""

    def open_at_once(name: str, flags: int) -> int:  # else a pipe with no writer waits for ever
        return os.open(name, flags | os.O_NONBLOCK)

    with reading(path), open(path, "rb", opener=open_at_once) as file:
        mode = os.fstat(file.fileno()).st_mode
        os.set_blocking(file.fileno(), True)
        if not (stat.S_ISREG(mode) or (stat.S_ISFIFO(mode) and file.peek(1))):
            raise InputError(f"{path}: is a device, or a pipe with nothing in it. Name a file.")
        yield file


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a whole file, or raise InputError if it has more than `limit` bytes."""
    with open_file(path) as file:
        if os.fstat(file.fileno()).st_size <= limit:  # a pipe's size is 0
            # To ask a file for `limit` bytes would reserve as much memory.
            content = file.read() if file.seekable() else file.read(limit + 1)
            if len(content) <= limit:
                return content
    raise InputError(f"{path}: larger than the limit of {limit // MIB} MiB. Shorten it.")


def read_utf8(path: Path, limit: int) -> bytes:
    """Read JSON, a patch or a log, converting it if it is UTF-16. Other bytes are kept."""
    return b"".join(utf8_blocks(io.BytesIO(read_bytes(path, limit)), path, unicode_encoding))


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, *, keep_line_ends: bool = False) -> str:
    """Read a text file, however it was saved."""
    content = b"".join(utf8_blocks(io.BytesIO(read_bytes(path, limit)), path, text_encoding))
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        number = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {number}: {NOT_UTF_8}") from None
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def _open_as_utf8(
    path: Path, encoding_of: Callable[[bytes], str] = unicode_encoding
) -> Iterator[IO[bytes]]:
    with open_file(path) as file:
        yield io.BufferedReader(BlockStream(utf8_blocks(file, path, encoding_of)), 64 * 1024)


def read_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the lines that are not blank, as UTF-8 with their places, from a file of any size."""
    with _open_as_utf8(path) as file:
        for number, line in _read_filled_lines(file, path):
            yield f"{path}, line {number}", line


def _read_filled_lines(file: IO[bytes], path: Path) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_JSON_BYTES + 1), b""), 1):
        if len(line) > MAX_JSON_BYTES:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_JSON_BYTES // MIB} MiB. "
                "Put one record on each line."
            )
        if line := line.strip():
            yield number, line


def read_table(
    path: Path,
    keys: Sequence[str],
    *,
    and_one_of: Sequence[str] = (),
    unique: Sequence[str] | None = None,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Read the rows of a CSV file, each as its place and a dict by column name.

    Column names are put in lower case with '_' for spaces, and `keys` must be written so. The
    header is the first row that has one of `keys`, and one of `and_one_of` if that is given. No
    column may be there twice, or, if `unique` is given, none of those.
    """
    wanted = [keys, and_one_of] if and_one_of else [keys]
    with _open_as_utf8(path, text_encoding) as file:
        yield from parse_csv(_read_csv_lines(file, path), path, wanted, unique)


def _read_csv_lines(file: IO[bytes], path: Path) -> Iterator[str]:
    # Invalid bytes are let through to here, where their line is known.
    text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
    for number, line in enumerate(iter(partial(text.readline, MAX_CSV_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CSV_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: longer than the limit of "
                f"{MAX_CSV_CHARACTERS // MIB} MiB. Save the rows as JSON Lines."
            )
        if not line.isascii() and re.search("[\udc80-\udcff]", line):
            raise InputError(f"{path}, line {number}: {NOT_UTF_8}")
        yield line


def load_json(text: bytes | str) -> Any:
    """Parse JSON. Raises ValueError if it is invalid, and JsonLimitError, a kind of it, if huge."""
    encoded = text if isinstance(text, bytes) else text.encode(errors="replace")
    check_size(encoded)
    data = orjson.loads(text)
    check_depth(encoded, data)
    return data


def parse_json(text: bytes, place: object, remedy: str) -> Any:
    """Parse JSON in UTF-8, or raise InputError with `place`, the cause and a remedy."""
    try:
        return load_json(text.removeprefix(codecs.BOM_UTF8))
    except JsonLimitError as error:
        raise InputError(f"{place}: {error}") from None
    except orjson.JSONDecodeError as error:
        problem = str(error)
        if not text:
            raise InputError(f"{place}: is empty. {remedy}") from None
        if "depth limit" in problem:
            raise InputError(f"{place}: {TOO_DEEP}") from None
        if "memory" in problem:
            raise InputError(f"{place}: {NO_MEMORY}") from None
        if "UTF-8" in problem:
            raise InputError(f"{place}: {NOT_UTF_8}") from None
        if error.pos < len(error.doc):
            problem += f", at {error.doc[error.pos : error.pos + 10]!r}"
        raise InputError(f"{place}: not UTF-8 JSON ({problem}). {remedy}") from None


def read_json(path: Path, remedy: str) -> Any:
    """Read a file that must be one JSON document. `remedy` ends the error if it is not."""
    return parse_json(read_utf8(path, MAX_JSON_BYTES), path, remedy)


def read_json_values(path: Path, remedy: str) -> Iterator[tuple[str, Any]]:
    """Yield each top-level value with its place: one of JSON, or one a line of JSON Lines.

    The content tells which of the two a file is, whatever its name.
    """
    for place, text in read_json_texts(path):
        yield place, parse_json(text, place, remedy)


def read_json_texts(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield what `read_json_values` would parse, for a caller that goes on after a bad line."""
    with _open_as_utf8(path) as file:
        lines = _read_filled_lines(file, path)
        start = list(islice(lines, 2))
        if _is_json_lines([line for _, line in start], path):
            for number, line in chain(start, lines):
                yield f"{path}, line {number}", line
        else:
            yield str(path), _join_document(start, file, path)


def _is_json_lines(first_lines: list[bytes], path: Path) -> bool:
    """Tell whether a file that begins with these lines, two at most, has one value on each."""
    is_named_so = path.suffix.lower() in (".jsonl", ".ndjson")
    if len(first_lines) < 2:
        return is_named_so
    first, second = first_lines
    # Within one JSON value, every line break is next to such a mark.
    if first.endswith((b"{", b"[", b",", b":")) or second.startswith((b"}", b"]", b",", b":")):
        return False
    return is_named_so or any(map(_is_bracketed, first_lines))


def _is_bracketed(line: bytes) -> bool:
    is_object = line.startswith(b"{") and line.endswith(b"}")
    return is_object or (line.startswith(b"[") and line.endswith(b"]"))


def _join_document(start: list[tuple[int, bytes]], rest: IO[bytes], path: Path) -> bytes:
    """Join the numbered lines that were read already with the rest, keeping the line numbers."""
    parts = []
    line_number = 1
    for number, line in start:
        parts += [b"\n" * (number - line_number), line]
        line_number = number
    size = sum(map(len, parts))
    if block := rest.read(MIB):
        parts.append(b"\n")
    while block and size <= MAX_JSON_BYTES:
        parts.append(block)
        size += len(block)
        block = rest.read(MIB)
    if size > MAX_JSON_BYTES:
        raise InputError(
            f"{path}: larger than the limit of {MAX_JSON_BYTES // MIB} MiB. "
            "Put one record on each line."
        )
    return b"".join(part for part in parts if part)  # which copies nothing if there is only one


def read_instances(
    path: Path, noun: str, keys: Sequence[str] = ("instance_id",)
) -> Iterator[tuple[str, Any]]:
    """Yield records with one of `keys`, and their places: one a line, in a list, or by id."""
    remedy = f"Give a list of {noun}s, or one whole {noun} on each line."
    for place, data in read_json_values(path, remedy):
        if isinstance(data, dict) and not data.keys() & keys:
            is_keyed_by_id = all(isinstance(value, dict) for value in data.values())
            if place == str(path) or (data and is_keyed_by_id):
                data = list(data.values())
        if isinstance(data, list):
            for number, record in enumerate(data, 1):
                yield f"{place}, {noun} {number}", record
        else:
            yield place, data


def read_record(path: Path, model: type[_Model], remedy: str) -> _Model:
    """Read a record that we wrote ourselves. `remedy` ends the error if it is damaged."""
    data = parse_json(read_bytes(path, MAX_JSON_BYTES), path, remedy)
    if isinstance(data, dict) and "format" in data:
        require_known_format(data["format"], path)
    try:
        return model.model_validate(data)
    except ValidationError:
        raise InputError(f"{path}: is not as swe-eval wrote it. {remedy}") from None


def validate_fields(
    model: type[_Model], data: object, place: object, places: Mapping[str, object] | None = None
) -> _Model:
    """Make a `model` of `data`, or raise an InputError that lists each wrong field.

    `places` says where single fields were written, by their dotted keys.
    """
    if not isinstance(data, dict):
        raise InputError(f"{place}: expected keys with values. Start each line with 'key: '.")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = []
        for problem in error.errors(include_input=False)[:_MAX_WRONG_FIELDS]:
            field = ".".join(map(str, problem["loc"]))[:200]
            message = _explain(problem["type"], problem["msg"], field, model)
            keys = (field.rsplit(".", depth)[0] for depth in range(field.count(".") + 1))
            where = next(filter(None, map((places or {}).get, keys)), place)
            problems.append(f"{where}: {field}: {message}" if field else f"{where}: {message}")
        raise InputError("\n".join(problems)) from None


def validate_logged(model: type[_Model], data: object, place: object) -> _Model:
    """Make a `model` of what another program logged, or raise an InputError.

    Nobody writes such a file by hand, so the remedy is not to correct the field.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        field = ".".join(map(str, problem["loc"]))[:200]
        message = problem["msg"].removeprefix("Value error, ")
        if not isinstance(data, dict):
            message = "is not a JSON object"
        elif problem["type"] == "missing":
            message = "is missing"
        raise InputError(
            f"{place}: {field + ': ' if field else ''}{message}. Use the file as its program "
            "wrote it. If this is that file, upgrade swe-eval, since the format may be newer."
        ) from None


def _explain(kind: str, message: str, field: str, model: type[BaseModel]) -> str:
    """Put one of pydantic's errors in words that say what to do."""
    match kind:
        case "missing":
            return "is missing. Add it."
        case "extra_forbidden":
            return f"unknown key.{_suggest_key(field, model) or ' Remove it.'}"
        case "list_type":
            return "must be a list. Write it as [first, second]."
        case "string_type":
            return "must be text. Put it in quotes."
    if kind in _NO_DATE:
        return "must be a date. Write it as YYYY-MM-DD."
    return message.removeprefix("Value error, ") + "."


def _suggest_key(field: str, model: type[BaseModel]) -> str:
    """Suggest the key that was meant. One of another section is named with that section."""
    section, _, name = field.rpartition(".")
    schema = model.model_json_schema()
    parts = schema.get("$defs", {})
    keys: dict[str, str] = {}  # how to write each, by its bare name
    for part in parts.values():
        keys |= {key: key for key in part.get("properties", ())}
    for key, value in schema["properties"].items():
        inner = parts.get(value.get("$ref", "").rpartition("/")[2], {}).get("properties", ())
        keys |= {each: each if key == section else f"{key}.{each}" for each in inner}
        keys[key] = key
    nearest = difflib.get_close_matches(name, keys, n=1)
    return f" Did you mean '{keys[nearest[0]]}'?" if nearest else ""


def require_known_format(version: object, place: object) -> None:
    """Raise InputError if a file is of a format that this release does not read."""
    if version != FORMAT_VERSION:
        raise InputError(
            f"{place}: has format {version!r}, and this swe-eval reads format {FORMAT_VERSION}. "
            "Upgrade swe-eval."
        )


def require_written_format(data: object, place: object) -> None:
    """Check the format of a user's file. Do so before its keys, since a newer one has others."""
    if isinstance(data, dict) and re.fullmatch("[0-9]{1,9}", str(data.get("format"))):
        require_known_format(int(data["format"]), place)
