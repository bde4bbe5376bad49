"""Reading the files in a zip archive within limits, also those that Zstandard compressed."""

import copy
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.util.decoding import refuse_binary_format
from swe_eval.util.files import MAX_JSON_BYTES, MIB, open_file

MAX_ARCHIVE_BYTES = 32 * 1024 * MIB  # of all its files, unpacked
_ZSTANDARD = 93  # a method that zipfile has only from Python 3.14
# bzip2 and LZMA are left out, since zipfile unpacks them with no limit.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _ZSTANDARD)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class Archive:
    """An open zip archive. Of two files with one name, the later counts."""

    def __init__(self, path: Path, opened: zipfile.ZipFile) -> None:
        self._path, self._opened = path, opened
        self.names = dict.fromkeys(opened.namelist()).keys()

    def place_of(self, name: str) -> str:
        return f"{self._path}, {name[:200]}"

    def read(self, name: str) -> bytes:
        """Unpack one file into memory, or raise InputError."""
        place, member = self.place_of(name), self._opened.getinfo(name)
        if member.file_size > MAX_JSON_BYTES:
            limit = f"{MAX_JSON_BYTES // MIB} MiB"
            raise InputError(f"{place}: unpacks to more than the limit of {limit}. Leave it out.")
        if member.compress_type not in _METHODS:
            raise InputError(f"{place}: is compressed in an unknown way. Use the original file.")
        try:
            if member.compress_type == _ZSTANDARD:
                return self._read_zstandard(member)
            with self._opened.open(member) as file:
                return file.read(member.file_size + 1)
        except _DAMAGE as error:
            raise InputError(f"{place}: is damaged ({error}). Use a whole copy.") from None

    def _read_zstandard(self, member: zipfile.ZipInfo) -> bytes:
        import pyarrow  # slow to import

        packed = copy.copy(member)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
        del packed.CRC  # which is of the unpacked bytes
        with self._opened.open(packed) as file:
            content: bytes = pyarrow.CompressedInputStream(file, "zstd").read(member.file_size + 1)
        if zlib.crc32(content) != member.CRC:
            raise zipfile.BadZipFile("its checksum is wrong")
        return content


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open a zip archive, or raise InputError if it is none or would unpack to too much."""
    with open_file(path) as file:
        if not (start := file.peek(MIB)).startswith(b"PK"):
            refuse_binary_format(start, path)
        try:
            opened = zipfile.ZipFile(file)
        except _DAMAGE:
            raise InputError(
                f"{path}: is no zip archive, or is cut off. Use a whole copy."
            ) from None
        with opened:
            if sum(member.file_size for member in opened.infolist()) > MAX_ARCHIVE_BYTES:
                raise InputError(
                    f"{path}: unpacks to more than the limit of {MAX_ARCHIVE_BYTES // MIB:,} MiB. "
                    "Split it."
                )
            yield Archive(path, opened)
