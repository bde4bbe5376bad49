"""The files of an agent's program: finding them on this machine, and packing them for a sandbox."""

import hashlib
import os
import re
import stat
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import IO, Self

from swe_eval.errors import InputError
from swe_eval.util.files import MIB
from swe_eval.util.redaction import redact_api_keys

MOUNT_POINT = "/opt/swe-eval-program"
IN_PACKAGE = re.compile(r"(?P<name>[\w.-]+)==(?P<version>[\w.+!-]+):(?P<path>[^:]+)")
MAX_FILES = 200_000
MAX_BYTES = 8192 * MIB
_MAX_SETTINGS_BYTES = 1 << 14  # a larger file is not searched for keys

_digests: dict[str, str] = {}  # by a digest of the files' names, sizes and times


@dataclass(frozen=True)
class ProgramFiles:
    """A file or a folder, as plain data, since its sandbox may be on another machine."""

    source: str  # an absolute path, or NAME==VERSION:PATH in an installed package
    name: str
    is_folder: bool
    digest: str

    @classmethod
    def find(cls, source: str) -> Self:
        """Find and hash the files. Raises InputError."""
        path = locate(source)
        return cls(source, path.name, path.is_dir(), _digest(path))

    def path(self) -> Path:
        """Locate them on this machine. Raises InputError unless they are the same here."""
        path = locate(self.source)
        if _digest(path) != self.digest:
            raise InputError(f"{path}: has changed since the run began. Restore it.")
        return path

    def require_apart_from(self, private_folders: Iterable[Path]) -> None:
        """Raise InputError if they would show a sandbox a folder that it must not see."""
        if IN_PACKAGE.fullmatch(self.source):
            return
        for private in private_folders:
            if private.resolve().is_relative_to(self.source):
                raise InputError(
                    f"program.files: {self.source} holds {private}, which the agent must not see. "
                    "Give the program a folder of its own."
                )

    def write_archive(self, archive: IO[bytes]) -> None:
        """Write a tar archive of them, under their own name, that any user can read and run."""

        def for_everyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.mode = 0o755 if member.isdir() or member.mode & stat.S_IXUSR else 0o644
            member.uid = member.gid = 0
            member.uname = member.gname = ""
            return member

        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            tar.add(self.path(), self.name, filter=for_everyone)
        archive.seek(0)


def locate(source: str) -> Path:
    """Find a program's file or folder on this machine. Raises InputError."""
    if in_package := IN_PACKAGE.fullmatch(source):
        path = _locate_in_package(**in_package.groupdict())
    else:
        path = Path(source)
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: no such file or folder. Correct the path.")
    return path.resolve()


def _locate_in_package(name: str, version: str, path: str) -> Path:
    wanted = f"{name}=={version}"
    remedy = f"pip install '{wanted}'"
    try:
        package = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        extra = f", or swe-eval's extra '{named}'" if (named := _extra_with(wanted)) else ""
        raise InputError(f"{name} is not installed. Install it ({remedy}){extra}.") from None
    if package.version != version:
        raise InputError(
            f"{name} {package.version} is installed, and the scaffold is for {version}. Install "
            f"that ({remedy}), or set program.files to {name}=={package.version}:{path}"
        )
    return Path(str(package.locate_file(path)))


def _extra_with(requirement: str) -> str | None:
    """Name the extra of swe-eval that installs a package."""
    for line in metadata.requires("swe-eval") or ():
        found = re.fullmatch(rf"{re.escape(requirement)} *; *extra == .([\w-]+).", line)
        if found and found[1] != "dev":
            return found[1]
    return None


def _list_files(top: Path) -> Iterator[Path]:
    """List the files and links of a folder in a fixed order, without Python's caches."""
    if not top.is_dir():
        yield top
    for folder, subfolders, names in os.walk(top):
        # Whether Python has written its cache differs from one installation to the next.
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        links = (name for name in subfolders if Path(folder, name).is_symlink())
        yield from (Path(folder, name) for name in sorted([*names, *links]))


def _digest(top: Path) -> str:
    """Hash the files' names, modes and content. They are read again only if one has changed."""
    files: list[Path] = []
    listing, size = hashlib.sha256(), 0
    for path in _list_files(top):
        status = path.lstat()
        listing.update(bytes(path) + f"\0{status.st_size} {status.st_ctime_ns}\0".encode())
        files.append(path)
        size += status.st_size
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"{top}: has more than {MAX_FILES:,} files or {MAX_BYTES // MIB:,} MiB. "
                "Give the program a folder of its own."
            )
    if listing.hexdigest() not in _digests:
        whole = hashlib.sha256()
        for path in files:
            mode = b"\0x" if path.lstat().st_mode & stat.S_IXUSR else b"\0-"
            whole.update(bytes(path.relative_to(top)) + mode + _digest_of_file(path))
        _digests[listing.hexdigest()] = whole.hexdigest()
    return _digests[listing.hexdigest()]


def _digest_of_file(path: Path) -> bytes:
    """Hash one file or link. Raises InputError if it would take a key into a sandbox."""
    if path.is_symlink():
        return bytes(path.readlink())
    if not path.is_file():
        return b""
    try:
        is_small = path.stat().st_size <= _MAX_SETTINGS_BYTES
        text = path.read_text(errors="replace") if is_small else ""
        if path.name == ".env" or redact_api_keys(text) != text:
            raise InputError(
                f"{path}: may hold a key, and the agent could read it. Move it elsewhere."
            )
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Make it readable.") from None
