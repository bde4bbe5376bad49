"""Removing the containers and temporary folders of runners that are gone.

Run as a module with a process id, it is what that runner's reaper becomes.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import docker

from swe_eval.errors import InputError
from swe_eval.sandbox.providers.docker_engine import ENGINE_ERRORS, connect
from swe_eval.sandbox.shared_folders import SHARED, remove_if_unused
from swe_eval.util.ownership import KEPT_LABEL, MACHINE_LABEL, PID_LABEL, folder_prefix, machine_id

KEPT = "kept"
Abandoned = Callable[[str], bool]  # asked of an owner: a process id, or KEPT


def is_gone(owner: str) -> bool:
    """Say whether the process with this id has ended."""
    try:
        os.kill(int(owner), 0)
    except ProcessLookupError:
        return True
    except (PermissionError, ValueError):
        pass
    return False


def remove_containers(client: docker.DockerClient, abandoned: Abandoned) -> list[str]:
    """Remove this machine's containers whose owner is `abandoned`, and give their names."""
    removed = []
    ours = {"label": f"{MACHINE_LABEL}={machine_id()}"}
    for container in client.api.containers(all=True, filters=ours):
        labels, id = container["Labels"], container["Id"]
        with suppress(*ENGINE_ERRORS):
            owner = labels[PID_LABEL]
            if labels.get(KEPT_LABEL) and (is_gone(owner) or owner == str(os.getpid())):
                owner = "" if client.api.inspect_container(id)["ExecIDs"] else KEPT
            if abandoned(owner):
                client.api.remove_container(id, force=True, v=True)
                removed.append(container["Names"][0].lstrip("/"))
    return removed


def remove_folders(abandoned: Abandoned) -> list[str]:
    """Remove the temporary folders that are shared or `abandoned`, and give their paths.

    A lock on one shows that it is in use, and it stays.
    """
    removed = []
    for folder in Path(tempfile.gettempdir()).glob(f"{folder_prefix()}*"):
        owner = folder.name.removeprefix(folder_prefix()).partition("-")[0]
        if owner == SHARED or abandoned(owner):
            remove_if_unused(folder)
            if not folder.exists():
                removed.append(str(folder))
    return removed


def _reap(pid: str) -> None:
    """Remove all that the runner with this process id has left."""

    def is_its_own(owner: str) -> bool:
        return owner == pid

    # More than once: the engine may still be creating a container that the runner asked for.
    for pause in (0, 1, 3):
        time.sleep(pause)
        remove_folders(is_its_own)
        with suppress(InputError, *ENGINE_ERRORS):
            remove_containers(connect(), is_its_own)


if __name__ == "__main__":
    _reap(sys.argv[1])
