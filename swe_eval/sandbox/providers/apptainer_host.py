"""What Apptainer's sandboxes need of this machine, and running its tools."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from swe_eval.errors import Cancelled, DiskFull, InfrastructureError, InputError
from swe_eval.sandbox.channel import POLL_SECONDS
from swe_eval.util.ownership import temporary_folder
from swe_eval.util.redaction import redact

MIN_VERSION = (1, 4)
# In a user namespace in which the user is root, and so can read and remove all of their own files.
AS_ROOT = ("unshare", "--user", "--map-root-user")

_INSTALL = (
    "Load your cluster's module for it, or install it, which needs no root: "
    "micromamba create -p ~/apptainer -c conda-forge apptainer, and add ~/apptainer/bin to PATH."
)
# The first process's input ends when we do, however that comes about.
_END_WITH_US = 'exec 3<&0; { read -r <&3; kill -KILL 0; } &>/dev/null & exec "$@" 3<&- </dev/null'
_REPLACE_A_FOLDER = "rm -r root/folder && mkdir root/folder && test ! -e root/folder/file"


class ToolFailed(InfrastructureError):
    """A program on this machine has failed. The message is the end of what it said."""


def mount_command(layers: int) -> str:
    """Write the command that mounts `root`: `upper` over the folders 0, 1 and so on, 0 lowest.

    Apptainer's own --overlay omits userxattr, without which no folder of an image can be removed.
    """
    lower = ":".join(str(number) for number in reversed(range(layers)))
    options = f"userxattr,lowerdir={lower},upperdir=upper,workdir=work"
    return f"mount -n -t overlay -o {options} overlay root"


@dataclass(frozen=True)
class Host:
    """A machine on which Apptainer's sandboxes can start."""

    program: str
    version: str
    search_path: str  # has Apptainer's helpers, such as mksquashfs
    scratch: Path  # where images are unpacked

    @classmethod
    def find(cls) -> Self:
        """Raises InputError, with the remedy, if this machine lacks something."""
        if not (found := shutil.which("apptainer")):
            raise InputError(f"Apptainer is not on the PATH. {_INSTALL}")
        program = Path(found).resolve()
        search_path = os.pathsep.join([*os.get_exec_path(), str(program.parent)])
        version, scratch = _read_version(program), Path(tempfile.gettempdir()).resolve()
        _require_overlays(scratch)
        return cls(str(program), version, search_path, scratch)


@cache
def _read_version(program: Path) -> str:
    try:
        said = run_tool([str(program), "--version"])
    except ToolFailed as error:
        raise InputError(f"{program}: does not run ({error}). {_INSTALL}") from None
    found = re.search(r"(\d+)\.(\d+)\S*", said)
    if not found or (int(found[1]), int(found[2])) < MIN_VERSION:
        wanted = ".".join(map(str, MIN_VERSION))
        raise InputError(f"{program}: is {said.strip():.80}, and {wanted} is needed. {_INSTALL}")
    return found[0]


@cache
def _require_overlays(scratch: Path) -> None:
    """Raise InputError unless a user can have namespaces, and mount an overlay in `scratch`."""
    try:
        run_tool([*AS_ROOT, "--mount", "--net", "true"])
    except ToolFailed as error:
        raise InputError(
            f"Apptainer's sandboxes cannot be cut off from the network and the host here ({error})."
            " Ask the machine's administrator to allow unprivileged user and network namespaces."
        ) from None
    with temporary_folder() as place:
        for name in ("0/folder/file", "upper", "work", "root"):
            (place / name).mkdir(parents=True)
        script = f"{mount_command(1)} && {_REPLACE_A_FOLDER}"
        try:
            run_tool([*AS_ROOT, "--mount", "sh", "-c", script], cwd=place)
        except ToolFailed as error:
            raise InputError(
                f"Apptainer's sandboxes cannot be kept in {scratch} ({error}). Set TMPDIR to a "
                "folder on this machine's own disk, not on NFS or Lustre. It needs Linux 5.11."
            ) from None


def run_tool(
    command: Sequence[str | Path],
    cancel: threading.Event | None = None,
    *,
    cwd: Path = Path("/"),
    variables: Mapping[str, str] | None = None,
) -> str:
    """Run a program, which ends with all that it starts if we do, and give its stdout.

    Raises ToolFailed, DiskFull or Cancelled.
    """
    with (
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as complaints,
        subprocess.Popen(
            ["bash", "-c", _END_WITH_US, "bash", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=complaints,
            cwd=cwd,
            env=variables,
            start_new_session=True,
        ) as process,
    ):
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if cancel and cancel.is_set():
                raise Cancelled
        said = complaints if process.returncode else output
        said.seek(0)
        text = said.read().decode(errors="replace")
    if process.returncode == 0:
        return text
    reason = " ".join(redact(text).split())[-600:].rstrip(".") or f"status {process.returncode}"
    if re.search("no space left on device|disk quota exceeded", text, re.I):
        raise DiskFull(f"A disk is full ({reason}). Make room, or move SWE_EVAL_CACHE or TMPDIR.")
    raise ToolFailed(reason)
