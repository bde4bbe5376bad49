"""Keeping one of Apptainer's sandboxes. Run as a module with its folder, it opens a shell in one.

Only what the sandbox wrote is kept. The layers below it are unpacked from the cache again.
"""

import os
import shlex
import sys
import threading
from pathlib import Path

from swe_eval.errors import DiskFull, InfrastructureError, InputError
from swe_eval.sandbox.process import attach
from swe_eval.sandbox.providers.apptainer_host import Host
from swe_eval.sandbox.providers.apptainer_sandbox import ApptainerSandbox, Launch
from swe_eval.sandbox.providers.apptainer_store import Archiver, Saved, read_saved
from swe_eval.util.atomic_write import write_record
from swe_eval.util.cache import cache_folder
from swe_eval.util.files import Record, read_record
from swe_eval.util.ownership import kept_folder

# The lock keeps out `clean`, and a second overlay on the same files.
_ENTER = """#!/bin/sh
flock --nonblock {folder} true || {{ echo "Another shell is in it." >&2; exit 1; }}
cd {package} && exec flock --close {folder} env {command}
"""


class _Kept(Record):
    """What it takes to start a kept sandbox again."""

    environment: Path
    saved: Saved
    network: bool
    mounts: dict[str, Path]
    entering: str


def keep_sandbox(box: ApptainerSandbox, environment: Path, saved: Saved) -> str:
    """Move a closed sandbox's files to a folder that stays. Gives the command that enters it."""
    folder, launch = kept_folder(), box.launch
    box.changes.rename(folder / box.changes.name)
    kept = _Kept(
        environment=environment,
        saved=saved,
        network=launch.network,
        mounts=dict(launch.mounts),
        entering=box.entering,
    )
    write_record(folder / "kept.json", kept)
    variables = {
        "PATH": launch.host.search_path,
        "TMPDIR": launch.host.scratch,
        "SWE_EVAL_CACHE": cache_folder(),
    }
    command = [*(f"{k}={v}" for k, v in variables.items()), sys.executable, "-m", __name__]
    script = _ENTER.format(
        package=shlex.quote(str(Path(__file__).parents[3])),
        folder=shlex.quote(str(folder)),
        command=shlex.join([*command, str(folder)]),
    )
    (folder / "enter").write_bytes(os.fsencode(script))
    (folder / "enter").chmod(0o700)
    return shlex.quote(str(folder / "enter"))


def _enter(folder: Path) -> int:
    kept, host = read_record(folder / "kept.json", _Kept, "Run 'swe-eval clean'."), Host.find()
    if read_saved(kept.environment) != kept.saved:
        raise InputError(f"Its environment has left the cache. What it wrote is in {folder}/upper.")
    with Archiver(host, threading.Event()).unpacked(kept.saved, kept.environment) as layers:
        launch = Launch(host, layers, kept.network, mounts=kept.mounts)
        launch.lay_out(folder)
        command = [*launch.first_command(folder), "bash", "-c", f"{kept.entering}; exec bash"]
        return attach(command, launch.variables(folder), os.isatty(0) and os.isatty(1))


if __name__ == "__main__":
    try:
        sys.exit(_enter(Path(sys.argv[1])))
    except (InputError, InfrastructureError, DiskFull) as error:
        sys.exit(str(error))
