"""From a file's bytes to text, CSV rows or JSON, within limits."""

import codecs
import csv
import io
import json
import logging
import mmap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from swe_eval.errors import InputError

log = logging.getLogger(__name__)

BLOCK_BYTES = 1024 * 1024
# What editors, PowerShell's `>` and Excel's CSV write. A longer list would make guesses worse.
_TEXT_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
NOT_UTF_8 = (
    "is not UTF-8, so the file is damaged, mixes encodings or is in another one. "
    "Save a whole copy as UTF-8."
)

_ZIP = b"PK\x03\x04"
_AS_CSV = "Save the sheet as CSV."
_SIGNATURES = {
    _ZIP: "a zip archive, not text. Unpack it.",
    b"\x1f\x8b": "compressed with gzip. Unpack it.",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it.",
    b"\xfd7zXZ\0": "compressed with xz. Unpack it.",
    b"BZh91AY": "compressed with bzip2. Unpack it.",
    b"PAR1\x15": "a Parquet file, not text. If it holds rows, end its name in .parquet.",
    b"ARROW1\0": "a Feather file, not text. Save its rows as Parquet or JSON Lines.",
    b"\xff\xff\xff\xff": "an Arrow stream, not text. If it holds tasks, end its name in .arrow.",
    b"\xd0\xcf\x11\xe0": f"an Office file such as .xls, not text. {_AS_CSV}",
    b"%PDF-": "a PDF, not text. Save it as plain text.",
    b"{\\rtf": "rich text (RTF). Save it as plain text.",
    b"version https://git-lfs": "a Git LFS pointer, not the file itself. Run 'git lfs pull'.",
}
_ZIP_FORMATS = {
    ".eval": "an Inspect log. Name it as the PATH to import, and it gives its own outcomes.",
    ".xlsx": f"an Excel workbook, not text. {_AS_CSV}",
    ".ods": f"an OpenDocument spreadsheet, not text. {_AS_CSV}",
}

MAX_CSV_CHARACTERS = 32 * 1024 * 1024  # of a line, and of a cell
MAX_TITLE_LINES = 100
SPREADSHEET_CELL = 32_767  # characters, where Excel cuts a cell off without a word
_DELIMITERS = ",;\t|"

MAX_DEPTH = 200
MAX_CONTAINERS = 4_000_000  # objects and lists
MAX_VALUES = 40_000_000
TOO_DEEP = f"past the limit of {MAX_DEPTH} levels. Flatten it."
NO_MEMORY = "does not fit in the memory that is free. Split it, or allow more."

_CHUNK_BYTES = 1024 * 1024
_FEW_BYTES = 16 * 1024  # in which counting brackets is quicker than going through the values
# What parsing takes, in bytes. orjson reserves 12 for each byte of its input.
_PER_BYTE = 13
_PER_VALUE = 64
_PER_CONTAINER = 128


def refuse_binary_format(start: bytes, path: Path) -> None:
    """Raise InputError if a file that begins with `start` is an archive, a workbook or the like."""
    for signature, description in _SIGNATURES.items():
        if start.startswith(signature):
            if signature == _ZIP:
                is_workbook = b"xl/worksheets/" in start
                suffix = ".xlsx" if is_workbook else path.suffix.lower()
                description = _ZIP_FORMATS.get(suffix, description)
            raise InputError(f"{path}: is {description}")
    if b"\0" in start[:2]:
        raise InputError(
            f"{path}: is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8."
        )


def text_encoding(sample: bytes) -> str:
    """Name the encoding of a file that people write or save from a spreadsheet."""
    with suppress(UnicodeDecodeError):
        if "\0" not in sample.decode():  # which UTF-16 would have
            return "utf-8"
    import chardet  # slow to import and to start

    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=_TEXT_ENCODINGS)
    return found["encoding"] or "utf-8"


def unicode_encoding(sample: bytes) -> str:
    """Name the encoding of JSON, a patch or a log, where a guess could change what is graded."""
    return json.detect_encoding(sample)


def utf8_blocks(
    file: IO[bytes], path: Path, encoding_of: Callable[[bytes], str]
) -> Iterator[bytes]:
    """Give the content of `file` in UTF-8 with no byte-order mark, a block at a time.

    Bytes that are invalid in UTF-8 are passed on as they are, so that a parser can name the line.
    """
    blocks = iter(partial(file.read, BLOCK_BYTES), b"")
    block = next(blocks, b"")
    refuse_binary_format(block, path)
    while block and block.isascii():  # which tells nothing about the encoding
        yield block
        block = next(blocks, b"")
    encoding = codecs.lookup(encoding_of(block) if block else "utf-8").name
    if encoding.startswith("utf-8"):
        yield block.removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    if encoding == "cp1252":  # unlike the others, it can only be guessed
        _warn_of_guess(path)
    try:
        yield from (text.encode() for text in codecs.iterdecode(chain([block], blocks), encoding))
    except UnicodeDecodeError:
        raise InputError(f"{path}: {NOT_UTF_8}") from None


@lru_cache(maxsize=1)  # `compare` opens a file twice
def _warn_of_guess(path: Path) -> None:
    log.warning("%s is not UTF-8, and was read as Windows-1252 (cp1252).", path)


class BlockStream(io.RawIOBase):
    """Blocks of bytes as a file that can be read by lines."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = (block for block in blocks if block)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size


def parse_csv(
    lines: Iterator[str], path: Path, wanted: Sequence[Sequence[str]], unique: Sequence[str] | None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Give each row with its place. The header has one name from each group of `wanted`."""
    csv.field_size_limit(MAX_CSV_CHARACTERS)
    found = _find_header(lines, path, wanted)
    if not found:
        return
    header_number, header_line, delimiter = found
    reader = csv.reader(
        chain([header_line], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header = next(reader)
        names = [_column_name(cell) for cell in header]
        counts = Counter(names)
        for name in names if unique is None else unique:
            if name and counts[name] > 1:
                raise InputError(f"{path}: has two columns named '{name}'. Keep one.")
        for number, cells in enumerate(reader, header_number + 1):
            # The header comes again where files were joined.
            if any(map(str.strip, cells)) and cells != header:
                place = f"{path}, row {number}"
                yield place, _name_cells(names, cells, place)
    except csv.Error as error:
        place = f"{path}, line {header_number - 1 + reader.line_num}"
        raise InputError(f"{place}: not CSV ({error}). Use the original file.") from None


def _find_header(
    lines: Iterator[str], path: Path, wanted: Sequence[Sequence[str]]
) -> tuple[int, str, str] | None:
    """Find the number, text and delimiter of the first line that names the `wanted` columns.

    Gives None if the file is blank.
    """
    first = ""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        first = first or line.strip()
        start = line[:SPREADSHEET_CELL].rstrip("\r\n")
        for delimiter in sorted(_DELIMITERS, key=start.count, reverse=True):
            cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True), [])
            names = set(map(_column_name, cells))
            if all(names.intersection(group) for group in wanted):
                return number, line, delimiter
    if first or next(lines, None):
        columns = " or no ".join(f"{group[0]} column" for group in wanted)
        raise InputError(
            f"{path}: has no {columns}. A line above the rows must name the columns, "
            f"and the file begins with {first[:80]!r}."
        )
    return None


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


def _name_cells(names: list[str], cells: list[str], place: str) -> dict[str, str]:
    """Give a row's cells by their columns' names, or raise InputError if they do not fit."""
    columns_without_cell = names[len(cells) :]
    cells_without_column = cells[len(names) :]
    if any(columns_without_cell) or any(cells_without_column):
        raise InputError(
            f"{place}: has {len(cells)} cells under {len(names)} columns. Remove it if it is a "
            "note. If a spreadsheet broke a cell of over "
            f"{SPREADSHEET_CELL:,} characters, use the original file."
        )
    return dict(zip(names, cells, strict=False))


class JsonLimitError(ValueError):
    """JSON is too large or too deep. The message says which limit it passed, and what to do."""


def check_size(text: bytes) -> None:
    """Raise JsonLimitError before parsing, since orjson hangs or aborts if memory runs out."""
    if len(text) <= _CHUNK_BYTES:
        return
    containers = values = 0
    for syntax in _strip_strings(text):
        opened = syntax.count(b"{") + syntax.count(b"[")
        containers += opened
        values += opened + syntax.count(b",")
        if containers > MAX_CONTAINERS or values > MAX_VALUES:
            raise JsonLimitError(
                f"past the limit of {MAX_CONTAINERS:,} objects and lists, or {MAX_VALUES:,} "
                "values. Split it, or put one record on each line."
            )
    needed = len(text) * _PER_BYTE + values * _PER_VALUE + containers * _PER_CONTAINER
    try:
        # The pages are never touched, so this only asks whether the system would give them.
        mmap.mmap(-1, needed, flags=mmap.MAP_PRIVATE).close()
    except OSError:
        raise JsonLimitError(NO_MEMORY) from None


def _strip_strings(text: bytes) -> Iterator[bytes]:
    """Yield JSON without its strings, a chunk at a time."""
    in_string = False
    escape = b""
    for start in range(0, len(text), _CHUNK_BYTES):
        chunk = (escape + text[start : start + _CHUNK_BYTES]).replace(b"\\\\", b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        parts = chunk.replace(b'\\"', b"").split(b'"')
        yield b"".join(parts[1::2] if in_string else parts[::2])
        if len(parts) % 2 == 0:
            in_string = not in_string


def check_depth(text: bytes, data: Any) -> None:
    """Raise JsonLimitError for deep nesting, since orjson reads more than it can write again.

    `data` is what `text` was parsed as.
    """
    if len(text) <= _FEW_BYTES and text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return
    values: list[Any] = [data]
    for _ in range(MAX_DEPTH + 1):
        level = [value for value in values if type(value) is dict or type(value) is list]
        if not level:
            return
        values = []
        for each in level:
            values += each.values() if type(each) is dict else each
    raise JsonLimitError(TOO_DEEP)
