"""Sandboxes for machines with no engine: a temporary checkout, under bubblewrap if possible."""

import math
import os
import pty
import random
import shlex
import shutil
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, NoReturn

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.patch.paths import ROOT
from swe_eval.sandbox.base import BaseSandbox, FileStamp
from swe_eval.sandbox.channel import SocketConnection
from swe_eval.sandbox.disk import capping_disk
from swe_eval.sandbox.providers import bubblewrap
from swe_eval.tasks.task import Spec, Task
from swe_eval.util.ownership import kept_folder, temporary_folder

PYTHON = str(Path(sys.executable).resolve())
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class LocalBackend:
    is_slow_to_start = True  # a virtual environment takes seconds to make

    def __init__(self, unsafe: bool, hidden: Sequence[Path], cancel: threading.Event) -> None:
        problem = bubblewrap.problem()
        if problem and not unsafe:
            raise InputError(f"{problem}, or pass --unsafe to run the agent with no isolation.")
        self.isolated = problem is None
        self.cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.disks: list[Path] = []
        self._hidden = hidden
        self._cancel = cancel

    def find_base(self, task: Task) -> str:
        mode = "bubblewrap" if self.isolated else "not isolated"
        return f"Python {sys.version.split()[0]} at {PYTHON}, {mode}"

    def fetch_base(self, task: Task, write_context: Callable[[Task, IO[bytes]], None]) -> str:
        return self.find_base(task)

    def trim(self, busy: Collection[str], later: Collection[str]) -> None:
        """Nothing is pulled."""

    def close(self) -> None:
        """Nothing is held open."""

    def has(self, folder: Path) -> bool:
        return (folder / "built-at").exists()

    def remove(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def build(
        self, folder: Path, base: str, task: Task, layer: Path | None
    ) -> Iterator[BaseSandbox]:
        with _workspace() as place:
            if layer:
                shutil.copytree(layer / "tree", place / "tree", symlinks=True)
                _relocated_venv(layer, place)
            else:
                (place / "tree").mkdir()
                (place / "venv").mkdir()
            with self._sandbox(place, place / "venv", None, task.spec.setup_network) as box:
                if not layer:
                    _make_venv(box)
                yield box
            for name in ("tree", "venv"):
                shutil.move(place / name, folder / name)
            (folder / "built-at").write_bytes(bytes(place))

    @contextmanager
    def start(self, folder: Path, task: Task, network: bool, keep: bool) -> Iterator[BaseSandbox]:
        with _workspace() as place:
            shutil.copytree(folder / "tree", place / "tree", symlinks=True)
            venv = folder / "venv" if self.isolated else _relocated_venv(folder, place)
            with (
                self._sandbox(place, venv, task.spec, network) as box,
                capping_disk(box, place, task.spec.disk_mb),
            ):
                yield box
            if keep:
                box.kept = f"cd {shlex.quote(str((place / 'tree').rename(kept_folder() / 'tree')))}"

    def start_base(self, base: str, task: Task, network: bool) -> NoReturn:
        raise InputError(f"{task.id}: runs in its official image, which needs --sandbox docker.")

    def _sandbox(
        self, place: Path, venv: Path, limits: Spec | None, network: bool
    ) -> "LocalSandbox":
        if not self.isolated:
            return LocalSandbox([], place, limits, self._cancel)
        wrapper = [
            *("--bind", str(place / "tmp"), "/tmp", "--bind", str(place / "tree"), ROOT),
            *("--ro-bind" if limits else "--bind", str(venv), "/venv"),
        ]
        bwrap, *options = bubblewrap.command(network=network, hidden=self._hidden)
        # Our mounts go first, since Python itself may live under /tmp.
        program = str(shutil.which(bwrap))
        return LocalSandbox([program, *wrapper, *options], place, limits, self._cancel)


@contextmanager
def _workspace() -> Iterator[Path]:
    with temporary_folder() as place:
        (place / "tmp" / "home").mkdir(parents=True)
        yield place


def _make_venv(box: "LocalSandbox") -> None:
    made = box.run(shlex.join([PYTHON, "-m", "venv", box.venv]), seconds=300)
    if made.exit_code != 0:
        raise InfrastructureError(f"Could not make a virtual environment: {made.output}")


def _relocated_venv(folder: Path, place: Path) -> Path:
    """With no /testbed, each checkout needs scripts and editable installs that point at it."""
    venv = shutil.copytree(folder / "venv", place / "venv", symlinks=True)
    built_at = (folder / "built-at").read_bytes()
    for path in (*venv.glob("bin/*"), *venv.glob("lib/*/site-packages/*")):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if built_at in content and b"\0" not in content:
                path.write_bytes(content.replace(built_at, bytes(place)))
    return venv


def _walk(top: Path) -> Iterator[Path]:
    """List everything under `top`, without following links."""
    for folder, subfolders, names in os.walk(top):
        yield from (Path(folder, name) for name in (*names, *subfolders))


class LocalSandbox(BaseSandbox):
    def __init__(
        self, wrapper: list[str], place: Path, limits: Spec | None, cancel: threading.Event
    ) -> None:
        self._isolated, self._tree, self._limits = bool(wrapper), place / "tree", limits
        self._place, self.has_fixed_paths = place, self._isolated
        (place / "started").touch()  # by the file system's own clock
        self._started = (place / "started").stat().st_ctime_ns
        root, scratch, self.venv = (
            (ROOT, "/tmp", "/venv")
            if wrapper
            else (str(place / n) for n in ("tree", "tmp", "venv"))
        )
        path = _SYSTEM_PATH if wrapper else os.environ.get("PATH", _SYSTEM_PATH)
        variables = {"PATH": f"{self.venv}/bin:{path}", "VIRTUAL_ENV": self.venv}
        variables |= {"HOME": f"{scratch}/home", "TMPDIR": scratch}
        # Modules that setup downloads have to be where they are kept, and to be removable.
        variables |= {"GOMODCACHE": f"{self.venv}/go", "GOFLAGS": "-modcacherw"}
        self._launcher = ["env", "-i", *map("=".join, variables.items()), *wrapper]
        self._socket, far_end = socket.socketpair()
        with far_end:
            self._process = subprocess.Popen(
                [*wrapper, "bash", "-s"],
                stdin=far_end.fileno(),
                stdout=far_end.fileno(),
                stderr=subprocess.STDOUT,
                cwd=place,
                env=variables,
                start_new_session=True,
            )
        super().__init__(SocketConnection(self._socket), cancel, root, scratch)
        self.saved_folders = [root, self.venv]

    def close(self) -> None:
        self._kill()
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()

    def scan(self) -> dict[str, FileStamp]:
        self.chore(":")  # waits for whatever the channel was told before
        files = {}
        for path in _walk(self._tree):
            with suppress(OSError):
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    stamp = FileStamp(status.st_size, f"{status.st_ino}:{status.st_ctime_ns}")
                    files[str(path.relative_to(self._tree))] = stamp
        return files

    def written_bytes(self) -> int:
        total = 0
        for path in _walk(self._place):
            with suppress(OSError):
                status = path.lstat()
                total += status.st_blocks * 512 if status.st_ctime_ns >= self._started else 0
        return total

    def _kill(self) -> None:
        with suppress(OSError):  # its shell then ends all that it has started
            self._socket.shutdown(socket.SHUT_RDWR)

    def _attach(self, command: list[str], has_terminal: bool) -> int:
        if not has_terminal:
            return subprocess.call([*self._launcher, *command], start_new_session=True)
        # A terminal of its own, since what the agent left could type into the user's.
        return os.waitstatus_to_exitcode(pty.spawn([*self._launcher, *command]))

    def _limit_commands(self) -> str:
        if not self._limits:
            return ""
        commands = [f"ulimit -d {self._limits.memory_mb * 1024}"]
        if self._isolated:  # elsewhere the count would include the user's other processes
            commands.append(f"ulimit -u {self._limits.processes}")
        if sys.platform == "linux":
            allowed = sorted(os.sched_getaffinity(0))
            if (count := math.ceil(self._limits.cpus)) < len(allowed):
                cores = ",".join(map(str, random.sample(allowed, count)))
                commands.append(f"taskset -pc {cores} $BASHPID")
        return f"{{ {'; '.join(commands)}; }} >/dev/null 2>&1; "

    def _cause_inside(self) -> Literal["other"] | None:
        try:
            # bubblewrap itself is out of the agent's reach, so a signal to it came from outside.
            return "other" if self._process.wait(5) >= 0 or not self._isolated else None
        except subprocess.TimeoutExpired:
            return None
