"""Reading a container's writable layer from the host, under fuse-overlayfs.

There a walk of the container's files takes seconds for each 100,000, and the layer holds only
those that were written. This driver serves rootless and nested engines, whose files we can
usually read. The container decides what is in the layer, so no link in it is followed.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from swe_eval.sandbox.mounts import overlap

# The layer may be on another machine, or closed to us, or thousands of folders deep.
_UNREADABLE = (OSError, RecursionError)


class WritableLayer(NamedTuple):
    """A folder on the host with each path that a container has written, and all their parents."""

    folder: Path
    mounts: list[str]  # in the container. What is written there goes elsewhere

    @classmethod
    def of(cls, container: Mapping[str, Any]) -> Self | None:
        """Find the layer in what the engine says of a container."""
        driver = container.get("GraphDriver") or {}
        folder = (driver.get("Data") or {}).get("UpperDir")
        # The kernel's overlay can rename a folder without bringing its files into the layer.
        if driver.get("Name") != "fuse-overlayfs" or not folder:
            return None
        return cls(Path(folder), [mount["Destination"] for mount in container.get("Mounts") or ()])

    def written_folders(self, root: str, tops: list[str]) -> list[str] | None:
        """List the folders at or under `tops` that anything was written in. All are within `root`.

        Gives None if the layer cannot tell.
        """
        if any(overlap(root, mount) for mount in self.mounts):
            return None
        start = self.folder / root.lstrip("/")
        try:
            found = [start / top for top in tops if self._has_folder(f"{root}/{top}")]
            folders = [path for top in found for path, *_ in os.fwalk(top, onerror=_fail)]
        except _UNREADABLE:
            return None
        return [path.removeprefix(f"{start}/") for path in folders]

    def size(self) -> int | None:
        """Measure the files in the layer as the engine does. Gives None if it cannot be read."""
        sizes = {}
        try:
            for _, _, names, folder in os.fwalk(self.folder, onerror=_fail):
                for name in names:
                    status = os.lstat(name, dir_fd=folder)
                    sizes[status.st_ino] = status.st_size
        except _UNREADABLE:
            return None
        return sum(sizes.values())

    def _has_folder(self, path: str) -> bool:
        """Say whether a folder of the container is in the layer. Raises OSError if not known."""
        place = self.folder
        for name in Path(path).parts[1:]:
            with os.scandir(place) as entries:
                if not any(e.name == name and e.is_dir(follow_symlinks=False) for e in entries):
                    return False
            place /= name
        return True


def _fail(error: OSError) -> None:
    raise error
