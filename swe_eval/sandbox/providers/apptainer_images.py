"""Fetching an image for Apptainer: from a file, a folder, a Docker engine or a registry."""

import hashlib
import logging
import os
import re
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import orjson
from docker.errors import InvalidRepository
from filelock import FileLock

from swe_eval.errors import InfrastructureError, InputError, PullLimited
from swe_eval.options import SandboxConfig
from swe_eval.sandbox.providers.apptainer_host import Host, ToolFailed, run_tool
from swe_eval.sandbox.providers.apptainer_store import (
    Archiver,
    Fetched,
    Image,
    read_fetched,
    record_path,
)
from swe_eval.sandbox.providers.docker_engine import ENGINE_ERRORS, connect
from swe_eval.sandbox.providers.docker_images import (
    Images,
    is_pull_limit,
    mirrored,
    retrying_while_busy,
)
from swe_eval.util.atomic_write import mark_in_use, unfinished_file, write_record
from swe_eval.util.option_names import option
from swe_eval.util.ownership import temporary_folder

log = logging.getLogger(__name__)

_ENGINE, _REGISTRY = "docker-daemon:", "docker://"
_REFERENCE = re.compile(r"\w[\w./:@-]*")
_SIF_MAGIC, _SIF_MAGIC_OFFSET = b"SIF_MAGIC", 32
_METADATA = ".singularity.d"  # the folder that Apptainer adds to every image
_KINDS_OF_FILE = "Name a SIF file, an archive from 'docker save', or an Apptainer sandbox folder."


class _NotFetched(Exception):
    """Its message is a sentence that goes on from the image's name."""


class ImageFetcher:
    """Finds images in the cache, and brings them there. A name that is a path is absolute."""

    def __init__(self, host: Host, config: SandboxConfig, cancel: threading.Event) -> None:
        self._host, self._config, self._cancel = host, config, cancel
        self._archiver = Archiver(host, cancel)

    def find(self, name: str) -> Image | None:
        """Give the image if the cache has it, and what it was made from has not changed since."""
        fetched = read_fetched(record_path(name, self._config.platform))
        return fetched.image if fetched and self._stamp(name) in (None, fetched.stamp) else None

    def fetch(self, name: str, place: str) -> Image:
        """Raises PullLimited for a registry's limit. `place` says where the name was given."""
        record = record_path(name, self._config.platform)
        record.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(record.with_suffix(".lock")), temporary_folder() as work:
            if image := self.find(name):  # another process was first
                return image
            stamp, sif, files = self._stamp(name), work / "image.sif", work / "files"
            try:
                self._make_sif(name, stamp, sif)
                user, workdir, variables = self._read_settings(sif)
                self._archiver.unpack_sif(sif, files)
            except _NotFetched as error:
                raise InfrastructureError(f"{place}: '{name}' {error}") from None
            except InfrastructureError as error:
                raise InfrastructureError(f"{place}: '{name}': {error}") from None
            digest = _digest(files, " ".join([user, workdir, *variables]))
            image = Image(digest=digest, user=user, workdir=workdir, variables=variables)
            with self._archiver.unpacked_image(image, files):  # it is about to be wanted
                _copy_atomically(sif, image.file)
            write_record(record, Fetched(name=name, stamp=stamp, image=image))
        return image

    def _stamp(self, name: str) -> str | None:
        """Identify the state of the file, or of the engine's image. None if there is neither."""
        if name.startswith("/"):
            with suppress(OSError):
                return _stamp_of_files(Path(name))
        elif not name.startswith(_REGISTRY):
            with suppress(InputError, *ENGINE_ERRORS), closing(connect()) as client:
                return Images(client, self._config, self._cancel).find(name.removeprefix(_ENGINE))
        return None

    def _make_sif(self, name: str, stamp: str | None, sif: Path) -> None:
        if name.startswith("/"):
            return self._convert_file(Path(name), sif)
        if stamp:
            return self._convert(name, f"{_ENGINE}{stamp}", sif)
        if name.startswith(_ENGINE):
            raise _NotFetched(f"is in no Docker engine that answers. {_KINDS_OF_FILE}")
        return self._pull(name.removeprefix(_REGISTRY), sif)

    def _convert_file(self, path: Path, sif: Path) -> None:
        # Apptainer is always told the kind, since it would run a definition file on this machine.
        link = sif.with_name("source")  # a path with a colon would be taken for more than a path
        link.symlink_to(path)
        try:
            if path.is_dir() and not (path / _METADATA).is_dir():
                raise _NotFetched(f"is a folder, and no image. {_KINDS_OF_FILE}")
            if path.is_dir():
                self._convert(str(path), str(path), sif)
            elif _is_sif(path):
                sif.symlink_to(path)
            else:
                self._convert(str(path), f"docker-archive:{link}", sif)
        except OSError as error:
            raise _NotFetched(f"cannot be read ({error.strerror}). Correct the path.") from None

    def _convert(self, name: str, source: str, sif: Path) -> None:
        log.info("Converting %s for Apptainer, once", name)
        try:
            self._build(source, sif)
        except ToolFailed as error:
            raise _NotFetched(f"did not convert ({error}). {_KINDS_OF_FILE}") from None

    def _pull(self, name: str, sif: Path) -> None:
        try:
            if "://" in name or not _REFERENCE.fullmatch(name):
                raise InvalidRepository("that is no name of an image")
            remote = mirrored(name, self._config.mirror)
            log.info("Pulling %s", remote)
            retrying_while_busy(name, self._cancel)(self._build, f"{_REGISTRY}{remote}", sif)
        except (ToolFailed, InvalidRepository) as error:
            if is_pull_limit(error):
                raise PullLimited(
                    f"The registry allows no more pulls for now ({str(error)[-300:]}). "
                    f"'apptainer registry login' raises Docker Hub's limit, and {option('mirror')} "
                    "pulls from another registry."
                ) from None
            raise _NotFetched(
                f"is not here and could not be pulled ({error}). On a machine that reaches its "
                "registry, run 'swe-eval tasks prepare' with the same cache, or 'apptainer pull' "
                f"and give the file with {option('image')}."
            ) from None

    def _build(self, source: str, sif: Path) -> None:
        # Apptainer's own cache would grow in the home folder, out of the reach of --disk-cap.
        options = ["--disable-cache", "--fix-perms", "--mksquashfs-args", "-Xcompression-level 1"]
        if platform := self._config.platform:
            options += map(
                "=".join, zip(("--arch", "--arch-variant"), platform.split("/")[1:], strict=False)
            )
        self._apptainer(["build", *options, str(sif), source], sif.parent)

    def _read_settings(self, sif: Path) -> tuple[str, str, tuple[str, ...]]:
        """Give the USER, WORKDIR and ENV of an image that came from Docker."""

        def ask(*words: str) -> str:
            return self._apptainer(["sif", *words, str(sif)], sif.parent)

        for number in re.findall(r"(?m)^(\d+) .*JSON\.Generic", ask("list")):
            if "oci-config.json" in ask("info", number):
                try:
                    settings = orjson.loads(ask("dump", number))
                    return (
                        str(settings.get("User") or ""),
                        str(settings.get("WorkingDir") or "/"),
                        tuple(map(str, settings.get("Env") or ())),
                    )
                except (ValueError, AttributeError, TypeError):
                    raise _NotFetched("has damaged settings. Make it anew.") from None
        return "", "/", ()

    def _apptainer(self, words: list[str], work: Path) -> str:
        # The user's own variables bring their proxy and their login.
        variables = os.environ | {"PATH": self._host.search_path, "APPTAINER_TMPDIR": str(work)}
        return run_tool([self._host.program, "--silent", *words], self._cancel, variables=variables)


def _is_sif(path: Path) -> bool:
    if path.exists() and not path.is_file():  # opening a pipe would never end
        return False
    with path.open("rb") as file:
        file.seek(_SIF_MAGIC_OFFSET)
        return file.read(len(_SIF_MAGIC)) == _SIF_MAGIC


def _walk(top: Path) -> Iterator[Path]:
    """List everything under `top` in a fixed order, without following links."""
    for folder, subfolders, names in os.walk(top):
        subfolders.sort()
        yield from (Path(folder, name) for name in sorted([*names, *subfolders]))


def _stamp_of_files(top: Path) -> str:
    """Hash the size and time of a file, or of all the files of an image's folder."""
    whole = hashlib.sha256()
    for path in (top.resolve(), *(_walk(top) if (top / _METADATA).is_dir() else ())):
        status = path.lstat()
        whole.update(bytes(path) + f"\0{status.st_size} {status.st_mtime_ns}\0".encode())
    return whole.hexdigest()


def _digest(top: Path, settings: str) -> str:
    """Hash an unpacked image. Its SIF file will not do, since that differs at each pull."""
    whole = hashlib.sha256(settings.encode())
    for path in _walk(top):
        name, mode = str(path.relative_to(top)), path.lstat().st_mode
        has_date = name.startswith(f"{_METADATA}/") and not name.startswith(f"{_METADATA}/env/")
        if has_date or name.startswith("dev/"):  # only root can unpack a device
            continue
        whole.update(os.fsencode(f"\0{name}\0{stat.S_IFMT(mode)} {mode & stat.S_IXUSR}\0"))
        if stat.S_ISLNK(mode):
            whole.update(bytes(path.readlink()))
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


def _copy_atomically(source: Path, path: Path) -> None:
    with (
        unfinished_file(path.parent, Path.touch) as hidden,
        hidden.open("wb") as target,
        source.open("rb") as content,
    ):
        mark_in_use(target.fileno())
        shutil.copyfileobj(content, target)
        target.flush()
        hidden.replace(path)
