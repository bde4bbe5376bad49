"""Turning a text file into UTF-8, and saying what a file is when it is not text."""

import codecs
import io
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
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
    b"PAR1\x15": "a Parquet file, not text. If it holds tasks or issues, end its name in .parquet.",
    b"ARROW1\0": "a Feather file, not text. Save its rows as Parquet or JSON Lines.",
    b"\xff\xff\xff\xff": "an Arrow stream, not text. If it holds tasks, end its name in .arrow.",
    b"\xd0\xcf\x11\xe0": f"an Office file such as .xls, not text. {_AS_CSV}",
    b"%PDF-": "a PDF, not text. Save it as plain text.",
    b"{\\rtf": "rich text (RTF). Save it as plain text.",
    b"version https://git-lfs": "a Git LFS pointer, not the file itself. Run 'git lfs pull'.",
}
_ZIP_FORMATS = {
    ".eval": "an Inspect log, which swe-eval does not read. Give its patches as predictions.",
    ".xlsx": f"an Excel workbook, not text. {_AS_CSV}",
    ".ods": f"an OpenDocument spreadsheet, not text. {_AS_CSV}",
}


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
    import chardet  # slow to import, and plain ASCII never needs it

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
