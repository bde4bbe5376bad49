"""All the files that an agent has changed, inside the tree and outside it, as plain bytes.

They are found with GNU find in the sandbox, which is many times as fast as Docker's own diff.
"""

import gzip
import io
import json
import os
import posixpath
import re
import shlex
import tarfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from tempfile import TemporaryFile

from swe_eval.errors import InfrastructureError
from swe_eval.sandbox.base import BaseSandbox, SandboxBroken
from swe_eval.sandbox.changes import TreeWatch
from swe_eval.sandbox.scan import in_batches
from swe_eval.util.files import MIB

MAX_BYTES = 128 * MIB
SHORT_HASH_LENGTH = 7
_SKIPPED = r"\( -name __pycache__ -o -path /proc -o -path /sys -o -path /dev \) -prune -o"


class NoCheckpoint(InfrastructureError):
    """The files cannot all be saved, or put back."""


class Checkpoints:
    """Saves and restores what changes in a sandbox from the moment that this is made."""

    def __init__(self, sandbox: BaseSandbox, watch: TreeWatch) -> None:
        """The `watch` of its tree has just begun."""
        self._sandbox, self._watch = sandbox, watch
        said = os.fsdecode(sandbox.chore("echo $UID @$(date +%s.%N)"))
        self._user, self._since = said.split(maxsplit=1)

    def save(self) -> bytes:
        """Pack what has changed.

        Raises NoCheckpoint if files alone would not give another sandbox the same state.
        """
        if not self._sandbox.has_fixed_paths or self._sandbox.has_background_jobs():
            raise NoCheckpoint("a process is running, or another sandbox would have other paths")
        files, folders = self._changed()
        if sum(files.values()) > MAX_BYTES:
            raise NoCheckpoint(f"over {MAX_BYTES // MIB} MiB of files have changed")
        # What a changed folder holds now tells what was deleted from it.
        listing = {"folders": folders, "entries": sorted(self._entries_of(folders))}
        packed = io.BytesIO()
        with gzip.open(packed, "wb", compresslevel=1) as file:
            file.write(json.dumps(listing).encode() + b"\n")
            with (
                self._downloaded({*files, *folders} - {"/"}) as given,
                tarfile.open(fileobj=file, mode="w|") as tar,
            ):
                for member in given:
                    if not member.isdir() or str(member.uid) == self._user:
                        tar.addfile(member, given.extractfile(member) if member.isreg() else None)
        return packed.getvalue()

    def restore(self, checkpoint: bytes) -> None:
        """Give a fresh sandbox the saved files. After NoCheckpoint, it may have only some."""
        if not self._sandbox.has_fixed_paths:
            raise NoCheckpoint("this sandbox has other paths")
        try:
            with gzip.open(io.BytesIO(checkpoint)) as file:
                header, _, archive = file.read(2 * MAX_BYTES).partition(b"\n")
            listing = json.loads(header)
            self._sandbox.upload(io.BytesIO(archive), "/")
            wanted, present = set(listing["entries"]), self._entries_of(listing["folders"])
            self._for_each(present - wanted, 'rm -rf -- "$@"')
        except (OSError, EOFError, zlib.error, ValueError, InfrastructureError) as error:
            raise NoCheckpoint(str(error)) from None
        if missing := wanted - present:
            raise NoCheckpoint(f"{min(missing)} was not saved")

    def find_in_changed_files(self, names: Collection[str], words: Collection[str]) -> set[str]:
        """Find the `names` that changed files have, and the `words` that they hold.

        If that cannot be told, all are given.
        """
        try:
            files, folders = self._changed()
            found = set(names) & {posixpath.basename(path) for path in (*files, *folders)}
            by_size = sorted(files, key=files.__getitem__) if words else []
            fitting = sum(total < MAX_BYTES for total in accumulate(files[p] for p in by_size))
            with self._downloaded(by_size[:fitting]) as tar:
                for member in tar:
                    if member.isreg() and (file := tar.extractfile(member)):
                        found |= _words_in(file.read(), words)
        except NoCheckpoint:
            return {*names, *words}
        return found

    def _changed(self) -> tuple[dict[str, int], list[str]]:
        """Give the changed files with their sizes, and the changed folders, by absolute path."""
        sandbox = self._sandbox
        places = [sandbox.root, sandbox.scratch]
        if sandbox.has_fixed_paths:  # or else the rest is the host's own
            places += ["/", "/dev/shm"]
        test = f"-newerct {shlex.quote(self._since.strip())} ! -type s"
        try:
            found = sandbox.chore(
                f"find / -maxdepth 0 {test} >/dev/null || exit; "
                f"find {shlex.join(places)} -xdev {_SKIPPED} {test} -printf '%y %s %p\\0'; true"
            )
        except SandboxBroken:
            raise NoCheckpoint("the image has no GNU find") from None
        rows = [row.split(" ", 2) for row in set(os.fsdecode(found).split("\0")[:-1])]
        sizes = {path: int(size) for kind, size, path in rows if kind != "d"}
        # A file in a folder that was moved keeps its times.
        for path, size in self._watch.changes().written.items():
            if "__pycache__/" not in path:
                sizes[f"{sandbox.root}/{path}"] = size
        return sizes, sorted(path for kind, _, path in rows if kind == "d")

    def _entries_of(self, folders: Iterable[str]) -> set[str]:
        """List what lies directly in each of the folders."""
        listing = 'find "$@" -mindepth 1 -maxdepth 1 ! -name __pycache__ -print0'
        return set(os.fsdecode(self._for_each(folders, listing)).split("\0")[:-1])

    def _for_each(self, paths: Iterable[str], command: str) -> bytes:
        return self._sandbox.chore(in_batches(f"{command} || exit", paths))

    @contextmanager
    def _downloaded(self, paths: Collection[str]) -> Iterator[tarfile.TarFile]:
        """Open an archive of the files. The sandbox made it, so it is only ever read."""
        with TemporaryFile() as archive:
            self._sandbox.download(sorted(path[1:] for path in paths), archive, "/")
            archive.seek(0, os.SEEK_END)
            archive.write(bytes(1024))  # the mark of an archive's end, for when there is no file
            archive.seek(0)
            try:
                with tarfile.open(fileobj=archive, mode="r:", ignore_zeros=True) as tar:
                    if missing := set(paths) - {name[1:] for name in tar.getnames()}:
                        raise NoCheckpoint(f"{min(missing)} cannot be read")
                    if sum(member.size for member in tar) > MAX_BYTES:
                        raise NoCheckpoint("the files have grown")
                    yield tar
            except tarfile.TarError as error:
                raise NoCheckpoint(str(error)) from None


def _words_in(content: bytes, words: Collection[str]) -> set[str]:
    """Find whole words, and those long enough to be the short form of a hash."""
    held = {word.decode() for word in set(re.findall(rb"[A-Za-z0-9]{4,}", content))}
    lengths = {len(word) for word in words if len(word) >= SHORT_HASH_LENGTH}
    return set(words) & {*held, *(word[:length] for word in held for length in lengths)}
