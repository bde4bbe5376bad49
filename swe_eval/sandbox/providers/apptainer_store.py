"""Apptainer's images and environments in the cache.

A cluster's home folder limits the number of files, so an image is one SIF file, and an environment
is one archive for each layer over it. They are unpacked in the temporary folder while in use.
"""

import hashlib
import logging
import os
import secrets
import shutil
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from swe_eval.errors import InfrastructureError
from swe_eval.sandbox.providers.apptainer_host import AS_ROOT, Host, ToolFailed, run_tool
from swe_eval.sandbox.shared_folders import shared_folder
from swe_eval.util.atomic_write import write_record
from swe_eval.util.cache import cache_folder
from swe_eval.util.files import FORMAT_VERSION, Record, read_record
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

# An overlay marks a folder that was replaced with an extended attribute.
_TAR = (*AS_ROOT, "tar", "--xattrs", "--xattrs-include=user.*", "--numeric-owner")
# For root, Apptainer would give each file the owner that it has in the image.
_AS_NOBODY = ("unshare", "--map-user=65534", "--map-group=65534")
_LAYERS = "apptainer"  # the subfolder of an environment's folder


class Image(Record):
    """What is known of an image beside its files."""

    digest: str  # of its files and settings, so the same on every machine
    user: str = ""
    workdir: str = "/"
    variables: tuple[str, ...] = ()  # its ENV, each as NAME=value

    @property
    def base(self) -> str:
        return f"apptainer:{self.digest}"

    @property
    def file(self) -> Path:
        return images_folder() / f"{self.digest}.sif"


class Fetched(Record):
    """The cache's record of a name under which an image was fetched."""

    format: int = FORMAT_VERSION
    name: str  # as tasks name it
    stamp: str | None  # changes when its file, or the engine's image, does. None: it was pulled
    image: Image


class Saved(Record):
    """An environment: an image, and the archives in its folder that lie over it, lowest first."""

    format: int = FORMAT_VERSION
    image: Image
    layers: list[str] = []


def images_folder() -> Path:
    return cache_folder() / "apptainer"


def record_path(name: str, platform: str | None) -> Path:
    key = hashlib.sha256(os.fsencode(f"{name} {platform or ''}")).hexdigest()[:24]
    return images_folder() / f"{key}.json"


def read_fetched(path: Path) -> Fetched | None:
    """Read the record of a name, unless it or its image has been removed."""
    if not path.exists():
        return None
    fetched = read_record(path, Fetched, "Delete it.")
    return fetched if fetched.image.file.exists() else None


def image_of(base: str) -> Image:
    for _, fetched in _list_fetched():
        if fetched.image.base == base:
            return fetched.image
    raise InfrastructureError(f"The image {base} has been removed from the cache.")


def read_saved(folder: Path) -> Saved | None:
    """Read what an environment is made of, unless some of that is missing."""
    if not (path := folder / _LAYERS / "saved.json").exists():
        return None
    saved = read_record(path, Saved, "Delete it.")
    files = [saved.image.file, *(folder / _LAYERS / name for name in saved.layers)]
    return saved if all(file.exists() for file in files) else None


class Archiver:
    """Packs layers into the cache, and unpacks images and layers from it."""

    def __init__(self, host: Host, cancel: threading.Event) -> None:
        self._host, self._cancel = host, cancel
        self._compressor = f"--use-compress-program={shutil.which('pigz') or 'gzip'}"

    def save(self, folder: Path, upper: Path, below: Saved, below_folder: Path | None) -> None:
        """Make `folder` an environment: the files in `upper`, over the environment `below`."""
        target, name = folder / _LAYERS, f"{secrets.token_hex(12)}.tar.gz"
        target.mkdir(exist_ok=True)
        for lower in below.layers:
            assert below_folder
            try:  # a link of its own, so that it stays whole if the other one is removed
                os.link(below_folder / _LAYERS / lower, target / lower)
            except OSError:
                shutil.copyfile(below_folder / _LAYERS / lower, target / lower)
        options = ["--create", "--sparse", f"{self._compressor} -1", "--file", str(target / name)]
        self._run([*_TAR, *options, "-C", str(upper), "."], f"Could not save {folder}")
        write_record(target / "saved.json", Saved(image=below.image, layers=[*below.layers, name]))

    @contextmanager
    def unpacked(self, saved: Saved, folder: Path | None) -> Iterator[list[Path]]:
        """Give the folders of an environment's image and layers, lowest first.

        Other sandboxes use them too, so nothing may change them, not even by a hard link.
        """
        with ExitStack() as stack:
            layers = [stack.enter_context(self.unpacked_image(saved.image))]
            for name in saved.layers:
                assert folder
                layers.append(stack.enter_context(self._unpacked_layer(folder, name)))
            yield layers

    def unpacked_image(
        self, image: Image, ready: Path | None = None
    ) -> AbstractContextManager[Path]:
        """Give a folder with the image's files, which are moved from `ready` if that is given."""

        make = ready.rename if ready else partial(self.unpack_sif, image.file)
        return shared_folder(self._host.scratch, image.digest, make)

    def _unpacked_layer(self, folder: Path, name: str) -> AbstractContextManager[Path]:
        def unpack(files: Path) -> None:
            files.mkdir()
            archive = folder / _LAYERS / name
            options = ["--extract", "--no-same-owner", self._compressor, "--file", str(archive)]
            self._run([*_TAR, *options, "-C", str(files)], f"Could not unpack {archive}")

        return shared_folder(self._host.scratch, name.partition(".")[0], unpack)

    def unpack_sif(self, sif: Path, files: Path) -> None:
        """Unpack an image, with every file as this user's own: a sandbox has no other user."""
        what = f"Could not unpack {sif}"
        variables = {"PATH": self._host.search_path, "APPTAINER_TMPDIR": str(files.parent)}
        build = [self._host.program, "--silent", "build", "--sandbox", str(files), str(sif)]
        self._run([*(_AS_NOBODY if os.getuid() == 0 else ()), *build], what, variables)
        self._run(["chmod", "-R", "u+rwX", str(files)], what)
        # Apptainer drops the sticky bit, and some programs refuse a /tmp that lacks it.
        open_to_all = ["-maxdepth", "2", "-type", "d", "-perm", "-o+w"]
        self._run(["find", str(files), *open_to_all, "-exec", "chmod", "+t", "{}", "+"], what)

    def _run(self, command: list[str], what: str, variables: dict[str, str] | None = None) -> None:
        try:
            run_tool(command, self._cancel, variables=variables or {"PATH": self._host.search_path})
        except ToolFailed as error:
            remedy = "If the cache is damaged, run 'swe-eval clean --images'."
            raise InfrastructureError(f"{what}: {error}. {remedy}") from None


def trim(cap: float, busy: Collection[str], later: Collection[str]) -> None:
    """Remove images and their environments until the rest take at most `cap` bytes."""
    records = _list_fetched()
    built_on: dict[Image, list[Path]] = {fetched.image: [] for _, fetched in records}
    for folder in _list_environments():
        if (saved := read_saved(folder)) and saved.image in built_on:
            built_on[saved.image].append(folder)
    weights = {image: _weigh(image, folders) for image, folders in built_on.items()}
    in_use = {fetched.image for _, fetched in records if fetched.name in busy}
    wanted = {fetched.image for _, fetched in records if fetched.name in later}
    # Finished ones go first. Of the rest, the newest is the last that will be wanted again.
    for image in sorted(built_on, key=lambda image: image in wanted):
        if sum(weights.values()) > cap and image not in in_use:
            image.file.unlink(missing_ok=True)  # first, so that no half of an environment is used
            for folder in built_on[image]:
                shutil.rmtree(folder, ignore_errors=True)
            del weights[image]
            for path, fetched in records:
                if fetched.image == image:
                    path.unlink(missing_ok=True)
                    log.info("Removed %s, to stay under %s.", fetched.name, option("disk_cap"))


def remove_all() -> tuple[list[str], list[str]]:
    """Remove every image and environment. Gives the images' names, and the folders."""
    names = [fetched.name for _, fetched in _list_fetched()]
    shutil.rmtree(images_folder(), ignore_errors=True)
    folders = list(_list_environments())
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    return names, [str(folder) for folder in folders]


def _weigh(image: Image, environments: list[Path]) -> int:
    """Add up the sizes of an image and of its layers, of which environments share some."""
    sizes = {}
    for file in (image.file, *(f for each in environments for f in each.glob(f"{_LAYERS}/*.gz"))):
        with suppress(FileNotFoundError):  # another run has just removed it
            sizes[file.name] = file.stat().st_size
    return sum(sizes.values())


def _list_environments() -> Iterator[Path]:
    return (path.parent for path in cache_folder().glob(f"environments/*/{_LAYERS}"))


def _list_fetched() -> list[tuple[Path, Fetched]]:
    """List the records of names, newest first."""
    found = []
    for path in images_folder().glob("*.json"):
        with suppress(FileNotFoundError):  # another run has just removed it
            if fetched := read_fetched(path):
                found.append((path.stat().st_mtime, path, fetched))
    return [(path, fetched) for _, path, fetched in sorted(found, key=lambda each: -each[0])]
