"""One of Apptainer's sandboxes: an overlay of unpacked layers, and the command that enters it.

Its folder holds the layers as 0, 1 and so on, what it has written as `upper`, and the overlay's
`work` and `root`. The overlay is mounted in the sandbox's own namespaces, so it ends with them.
"""

import csv
import io
import json
import os
import re
import shlex
import shutil
import signal
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, Self

from swe_eval.errors import DiskFull, InfrastructureError
from swe_eval.sandbox.base import CommandResult, OutOfMemory
from swe_eval.sandbox.caps import Cap, merge_missing_caps, missing_process_caps
from swe_eval.sandbox.channel import Connection, SocketConnection
from swe_eval.sandbox.memory import KernelKills, MemoryWatch, can_watch_memory, children_of
from swe_eval.sandbox.named_pipes import INTO, OUT_OF, NamedPipes
from swe_eval.sandbox.process import ProcessSandbox
from swe_eval.sandbox.providers.apptainer_host import (
    AS_ROOT,
    Host,
    ToolFailed,
    mount_command,
    run_tool,
)
from swe_eval.tasks.task import Spec

# Root in the sandbox would otherwise have all of them, and could make a read-only mount writable.
_CAPABILITIES = "CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,NET_BIND_SERVICE,NET_RAW,SETGID,SETUID"
_OPTIONS = (
    *("--writable", "--containall", "--no-init", "--no-eval", "--no-umask", "--cwd", "/"),
    *("--no-mount", "home,tmp,cwd,hostfs,bind-paths,sys", "--no-nv", "--no-rocm"),
    *("--no-privs", "--add-caps", _CAPABILITIES, "--security", "seccomp:seccomp.json"),
    *("--hostname", "localhost", "--bind", "/dev/full"),
)
# The kernel's keyrings pass through namespaces, and may hold the user's Kerberos tickets.
_SECCOMP = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "archMap": [{"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]}],
    "syscalls": [{"names": ["keyctl", "add_key", "request_key"], "action": "SCMP_ACT_ERRNO"}],
}
# The rest of /sys stays out, since a user may write to their own cgroups there.
_PROCESSORS = "/sys/devices/system/cpu"
_STREAM = "/.singularity.d/stream"
_WRITABLE_BY_ROOT = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
_JOB_OUT_OF_MEMORY = (
    "This job or its machine ran out of memory, and the kernel killed a process. "
    "Ask for more memory, or run fewer attempts at once."
)

# Runs in the sandbox, with the arguments WORKDIR, COUNT read-only paths, and the command.
# Where Apptainer cannot do as it is asked, it only warns. Nothing here can belong to another user,
# so apt and tar are told not to try. The limits on open files and the stack become Docker's, since
# a cluster's own would change what tests do.
_BEGIN = r"""(($$ == 1)) || { echo "Set 'allow pid ns = yes' in apptainer.conf."; exit 1; }
for path in "${@:3:$2}"; do
  [[ -e $path && ! -w $path ]] || { echo "Apptainer did not mount $path read-only."; exit 1; }
done
unset PROMPT_COMMAND "${!APPTAINER_@}" "${!SINGULARITY_@}"
[[ -s /etc/hosts ]] ||
  printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >/etc/hosts
[[ ! -d /etc/apt/apt.conf.d ]] || echo 'APT::Sandbox::User "root";' >/etc/apt/apt.conf.d/swe-eval
export TAR_OPTIONS=--no-same-owner
{ ulimit -Sn 1048576 || ulimit -Sn hard; ulimit -Ss 8192; } 2>/dev/null
cd -- "$1"; shift $(($2 + 2)); exec "$@"
"""


def missing_caps() -> list[Cap]:
    missing = missing_process_caps(in_user_namespace=True, can_pin=bool(shutil.which("taskset")))
    if can_watch_memory():
        return [cap for cap in missing if cap != "total memory"]
    return merge_missing_caps(missing, ["memory"])


@dataclass(frozen=True)
class Launch:
    """How a sandbox is started."""

    host: Host
    layers: Sequence[Path]  # the image first
    network: bool
    workdir: str = "/"
    limits: Spec | None = None
    mounts: Mapping[str, Path] = field(default_factory=dict)  # read-only, by their path inside
    is_grading: bool = False
    cores: Sequence[int] = ()  # that it is pinned to
    image_variables: Sequence[str] = ()  # each as NAME=value

    def lay_out(self, place: Path) -> None:
        """Fill the sandbox's folder, which may have been used before."""
        for name in ("upper", "work", "root", "config", "stream"):
            (place / name).mkdir(exist_ok=True)
        (place / "upper").chmod(0o755)
        (place / "seccomp.json").write_text(json.dumps(_SECCOMP))
        for number, layer in enumerate(self.layers):
            (place / str(number)).unlink(missing_ok=True)
            (place / str(number)).symlink_to(layer)

    def make_mount_points(self, place: Path) -> None:
        """Add them to a new sandbox, since Apptainer makes none under --writable."""
        for inside, outside in self._read_only(place).items():
            if not inside.startswith("/proc/"):
                point = place / "upper" / inside.lstrip("/")
                point.parent.mkdir(parents=True, exist_ok=True)
                if outside.is_dir():
                    point.mkdir()
                else:
                    point.touch()

    def write_image_variables(self, place: Path) -> None:
        """Replace the script in which Apptainer keeps the image's ENV.

        Its own leaves out HOME, and after one value with certain quotes it sets nothing at all.
        """
        named = [each for each in self.image_variables if re.match(r"[A-Za-z_]\w*=", each, re.A)]
        if named:
            script = place / "upper/.singularity.d/env/10-docker2singularity.sh"
            script.parent.mkdir(parents=True, exist_ok=True)
            script.write_bytes("".join(f"export {shlex.quote(each)}\n" for each in named).encode())
            script.chmod(0o755)

    def variables(self, place: Path) -> dict[str, str]:
        """Give all of Apptainer's environment, so that no APPTAINER_BIND of the user's applies."""
        return {"PATH": self.host.search_path, "APPTAINER_CONFIGDIR": str(place / "config")}

    def first_command(self, place: Path) -> list[str]:
        """Give the words that mount the sandbox, and run the words after them in it."""
        # With a network namespace of our own around it, no setting of Apptainer's gives it one.
        return [
            *(("taskset", "--cpu-list", ",".join(map(str, self.cores))) if self.cores else ()),
            *(*AS_ROOT, "--mount", *(() if self.network else ("--net",))),
            *_in_folder(place, mount_command(len(self.layers))),
            *self._apptainer(place, () if self.network else ("--net", "--network", "none")),
        ]

    def second_command(self, place: Path, first_pid: int) -> list[str]:
        """Do as `first_command`, with the files and the network of the sandbox that it started."""
        if not (children := children_of(first_pid)):
            raise InfrastructureError("The sandbox has ended, so no shell can open in it.")
        return [
            *("nsenter", "--target", str(first_pid), "--user", "--mount", "--preserve-credentials"),
            *(() if self.network else ("--net",)),
            *_in_folder(place, ":"),
            *self._apptainer(
                place, () if self.network else ("--netns-path", f"/proc/{children[0]}/ns/net")
            ),
        ]

    def _read_only(self, place: Path) -> dict[str, Path]:
        ours = [_PROCESSORS, *(_WRITABLE_BY_ROOT if os.getuid() == 0 else ())]
        system = {path: Path(path) for path in ours if Path(path).exists()}
        return {**system, _STREAM: place / "stream", **self.mounts}

    def _apptainer(self, place: Path, network_options: Sequence[str]) -> list[str]:
        mounts = self._read_only(place)
        return [
            *(self.host.program, "--silent", "exec", *_OPTIONS, *network_options),
            *(f"--mount={_describe_mount(outside, inside)}" for inside, outside in mounts.items()),
            *("./root", "bash", "-c", _BEGIN, "bash", self.workdir, str(len(mounts)), *mounts),
        ]


def _in_folder(place: Path, first: str) -> list[str]:
    """Give the words that enter `place`, run the shell command `first`, and then what follows."""
    return ["sh", "-c", f'cd "$0" && {first} && exec "$@"', str(place)]


def _describe_mount(outside: Path, inside: str) -> str:
    """Write a read-only mount as Apptainer reads it: as a row of CSV."""
    row = io.StringIO()
    csv.writer(row).writerow(["type=bind", f"source={outside}", f"destination={inside}", "ro"])
    return row.getvalue().rstrip()


class ApptainerSandbox(ProcessSandbox):
    """A container whose first process is the channel's bash. `place` is its empty folder."""

    def __init__(self, launch: Launch, place: Path, root: str, cancel: threading.Event) -> None:
        self.launch, self._place = launch, place
        self._kernel_kills = KernelKills()
        launch.lay_out(place)
        launch.make_mount_points(place)
        launch.write_image_variables(place)
        variables, wrapper = launch.variables(place), launch.first_command(place)
        super().__init__(root, "/tmp", cancel, variables=variables, wrapper=wrapper)
        self.saved_folders = ["/"]
        self._pipes: NamedPipes | None = None
        self._memory_watch: MemoryWatch | None = None

    def __enter__(self) -> Self:
        super().__enter__()
        if self.launch.limits:
            full = OutOfMemory("The sandbox was ended for filling its memory with files.")
            cap_mb = self.launch.limits.memory_mb
            self._memory_watch = MemoryWatch(self._process.pid, cap_mb, partial(self.abort, full))
        return self

    def run(self, command: str, *, seconds: float, max_output: int = 10_000) -> CommandResult:
        result = super().run(command, seconds=seconds, max_output=max_output)
        # The kernel does not say whose process it killed, and a test's child dies unseen. Grading
        # is cheap to repeat, so any kill spoils it. An agent goes on unless its command was killed.
        was_killed = result.exit_code == 128 + signal.SIGKILL and not result.out_of_memory
        if self._kernel_kills.has_newly_killed() and (self.launch.is_grading or was_killed):
            raise InfrastructureError(_JOB_OUT_OF_MEMORY)
        return result

    def newly_out_of_memory(self) -> bool:
        return bool(self._memory_watch and self._memory_watch.has_newly_killed())

    def close(self) -> None:
        if self._memory_watch:
            self._memory_watch.stop()
        super().close()
        if self._pipes:
            self._pipes.close()

    def open_stream(self, command: str) -> Connection:
        self._pipes = NamedPipes(self._place / "stream")
        super().open_stream(f"exec <{_STREAM}/{INTO} >{_STREAM}/{OUT_OF}; {command}")
        return SocketConnection(self._pipes)

    @property
    def changes(self) -> Path:
        """The folder of all that it has written, as an overlay's layer."""
        return self._place / "upper"

    @property
    def entering(self) -> str:
        """The shell source that gives a command its variables, its caps and its folder."""
        return self._entering

    def written_bytes(self) -> int:
        # As root, so that no folder is closed to it. A file that goes meanwhile is no failure.
        measure = [*AS_ROOT, "sh", "-c", "du -s -B1 upper; true"]
        with suppress(ToolFailed, DiskFull, OSError, ValueError):
            return int(run_tool(measure, cwd=self._place).partition("\t")[0])
        return 0

    def _second_wrapper(self) -> Sequence[str]:
        return self.launch.second_command(self._place, self._process.pid)

    def _cause_inside(self) -> Literal["other"] | None:
        if self._kernel_kills.has_newly_killed():
            raise InfrastructureError(_JOB_OUT_OF_MEMORY)
        return super()._cause_inside()

    def _limit_commands(self) -> str:
        if not (limits := self.launch.limits) or "processes" in missing_caps():
            return ""
        return f"ulimit -u {limits.processes} 2>/dev/null; "  # a lower limit of the user's stays
