"""Turning a text file into UTF-8, and saying what a file is when it is not text."""

import codecs
import io
import logging
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from swe_eval.errors import InputError

log = logging.getLogger(__name__)

BLOCK_BYTES = 1024 * 1024
# Beside UTF-8: what PowerShell's `>` writes, and what Excel's CSV and older editors do.
# A longer list would let the detector read damaged text as some other language.
ENCODINGS = ("utf_16", "cp1252")
# The detector's default of 0.2 rejects code and logs for their punctuation. Near 1, it takes
# Cyrillic and Korean for cp1252.
_MAX_MESS = 0.5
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


def utf8_blocks(file: IO[bytes], path: Path, encodings: Iterable[str]) -> Iterator[bytes]:
    """The content of `file` in UTF-8 with no byte-order mark, a block at a time.

    Content in none of `encodings` is passed on as it is, so that its parser can name the line.
    """
    blocks = iter(partial(file.read, BLOCK_BYTES), b"")
    block = next(blocks, b"")
    refuse_binary_format(block, path)
    if b"\0" in block[:2]:
        raise InputError(
            f"{path}: is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8."
        )
    while block and block.isascii():  # which tells nothing about the encoding
        yield block
        block = next(blocks, b"")
    encoding = _encoding_of(block, encodings)
    if encoding == "utf_8":
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # and damaged
            raise InputError(f"{path}: {NOT_UTF_8}")
        yield block.removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    if encoding == "cp1252":  # unlike the others, it can only be guessed
        log.warning("%s is not UTF-8, and was read as Windows-1252 (cp1252).", path)
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for each in chain([block], blocks):
            if encoding == "cp1252" and _holds_utf8(each):
                raise InputError(f"{path}: {NOT_UTF_8}")
            yield decoder.decode(each).encode()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise InputError(f"{path}: is cut short or damaged. Save a whole copy as UTF-8.") from None


def _encoding_of(sample: bytes, encodings: Iterable[str]) -> str:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)  # it may end within a character
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes  # slow to import, and seldom needed

        match = from_bytes(
            sample, cp_isolation=list(encodings), threshold=_MAX_MESS, preemptive_behaviour=False
        ).best()
        # Nearly any bytes are valid cp1252, and so is UTF-8 with a stray byte.
        if match and not (match.encoding == "cp1252" and _holds_utf8(sample)):
            return match.encoding
    return "utf_8"


def _holds_utf8(content: bytes) -> bool:
    """Whether any character beyond ASCII is written as UTF-8 writes it."""
    return not content.decode("utf-8", "ignore").isascii()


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
