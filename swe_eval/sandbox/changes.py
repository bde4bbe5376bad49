"""Finding the files that have changed in a sandbox's tree.

Most are found by comparing two scans. But setup may have made a large folder with no file of the
snapshot in it, such as node_modules, and that is not scanned at the start. Its files were listed
when the environment was built, so the list tells which are new, and the clock which were edited.
A file in a folder that is moved can keep its times, so this is done only where a move is a copy.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.scan import FileStamp
from swe_eval.util.atomic_write import write_atomically

LARGE_FOLDER_FILES = 1000
MAX_LARGE_FOLDERS = 100  # since a scan compares each folder that it meets with all of them
# In an environment's folder. Its first line has the folders, and its second each file's size.
_LIST = "large-folders.jsonl"


class Changes(NamedTuple):
    """How a tree differs from what it was."""

    written: dict[str, int]  # the size of each file that is new or changed
    were_there: set[str]  # those of them that are not new
    present: Collection[str]  # all files, except in parts of large folders that nothing wrote to


def compare(before: Mapping[str, FileStamp], now: Mapping[str, FileStamp]) -> Changes:
    """Give the changes between two scans."""
    written = {path: stamp.size for path, stamp in now.items() if stamp != before.get(path)}
    return Changes(written, {path for path in written if path in before}, now)


def list_large_folders(sandbox: BaseSandbox, tracked: Iterable[str], environment: Path) -> None:
    """Store the files of the large folders that hold nothing `tracked`, as a build leaves them."""
    sandbox.end_processes()
    in_use = _folders_holding(tracked)
    groups: dict[str, dict[str, int]] = {}
    for path, stamp in sandbox.scan().items():
        folder = next((each for each in _parents(path) if each not in in_use), None)
        if folder and folder != ".git":  # which may be replaced before the agent begins
            groups.setdefault(folder, {})[path] = stamp.size
    largest = Counter({name: len(files) for name, files in groups.items()})
    folders = [f for f, n in largest.most_common(MAX_LARGE_FOLDERS) if n >= LARGE_FOLDER_FILES]
    if folders:
        sizes = {path: size for folder in folders for path, size in groups[folder].items()}
        lines = f"{json.dumps(folders)}\n{json.dumps(sizes)}\n"
        write_atomically(environment / _LIST, lines.encode())


class TreeWatch:
    """Finds what changes in a sandbox's tree from the moment that this is made."""

    def __init__(
        self, sandbox: BaseSandbox, environment: Path | None = None, wanted: Iterable[str] = ()
    ) -> None:
        """Give the `environment` folder if the sandbox has its large folders as they were built.

        One that holds any of the `wanted` paths is scanned like the rest of the tree.
        """
        self._sandbox = sandbox
        self._large: list[str] = []
        listed = environment / _LIST if environment else None
        can_skip = listed and listed.exists() and sandbox.copies_moved_folders()
        if listed and can_skip and (began := sandbox.clock()):
            self._list, self._began = listed, began
            in_use = _folders_holding(map(storable, wanted))
            with self._list.open("rb") as file:
                self._large = [f for f in json.loads(file.readline()) if storable(f) not in in_use]
        self._before = sandbox.scan(self._large)

    def changes(self) -> Changes:
        now = self._scan()
        prefixes = tuple(f"{folder}/" for folder in self._large)
        inside = {path: stamp for path, stamp in now.items() if path.startswith(prefixes)}
        if not inside:
            return compare(self._before, now)
        written, were_there, _ = compare(self._before, {p: now[p] for p in now if p not in inside})
        built: dict[str, int] = json.loads(self._list.read_bytes().partition(b"\n")[2])
        for path, stamp in inside.items():
            if stamp.changed > self._began or stamp.size != built.get(path):
                written[path] = stamp.size
                if path in built:
                    were_there.add(path)
        return Changes(written, were_there, now)

    def _scan(self) -> dict[str, FileStamp]:
        """Scan the tree, but for the parts of large folders that are known to be as they were."""
        sandbox = self._sandbox
        written = sandbox.written_folders(self._large) if self._large else None
        if written is None:
            return sandbox.scan()
        return sandbox.scan(self._large) | sandbox.scan_folders(written)


def _parents(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, from the outermost."""
    end = -1
    while (end := path.find("/", end + 1)) > 0:
        yield path[:end]


def _folders_holding(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in _parents(path)}
