"""Sandboxes for machines with no engine: a temporary checkout, under bubblewrap if possible."""

import os
import shlex
import shutil
import stat
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.patch.paths import ROOT
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.caps import Cap, choose_cores, missing_process_caps
from swe_eval.sandbox.disk import capping_disk
from swe_eval.sandbox.process import ProcessSandbox
from swe_eval.sandbox.program_files import MOUNT_POINT, ProgramFiles
from swe_eval.sandbox.provider import ProviderContext, SandboxProvider
from swe_eval.sandbox.providers import bubblewrap
from swe_eval.sandbox.scan import FileStamp
from swe_eval.tasks.task import Spec, Task
from swe_eval.util.option_names import option
from swe_eval.util.ownership import kept_folder, temporary_folder

PYTHON = str(Path(sys.executable).resolve())
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class LocalProvider(SandboxProvider):
    """Keeps each environment as a tree and a virtual environment in its folder."""

    is_slow_to_build = True  # a virtual environment takes seconds to make

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        problem = bubblewrap.problem()
        if problem and not context.config.unsafe:
            raise InputError(
                f"{problem}, or pass {option('unsafe', True)} to run the agent with no isolation."
            )
        self.isolated = problem is None
        self.missing_caps = _missing_caps(self.isolated)
        if sys.platform == "linux":
            self.cpus = len(os.sched_getaffinity(0))

    def find_base(self, task: Task) -> str:
        mode = "bubblewrap" if self.isolated else "not isolated"
        rust = f", Rust at {toolchain}" if (toolchain := _rust_for(task)) else ""
        return f"Python {sys.version.split()[0]} at {PYTHON}{rust}, {mode}"

    def can_run_services(self, *, network: bool) -> bool:
        return self.isolated and not network

    def has(self, folder: Path) -> bool:
        return (folder / "built-at").exists()

    @contextmanager
    def build(
        self, folder: Path, base: str, task: Task, layer: Path | None
    ) -> Iterator[BaseSandbox]:
        with _sandbox_folder() as place:
            if layer:
                shutil.copytree(layer / "tree", place / "tree", symlinks=True)
                _relocated_venv(layer, place)
            else:
                (place / "tree").mkdir()
                (place / "venv").mkdir()
            with self._sandbox(place, place / "venv", task, None, task.spec.setup_network) as box:
                if not layer:
                    _make_venv(box)
                yield box
            for name in ("tree", "venv"):
                shutil.move(place / name, folder / name)
            (folder / "built-at").write_bytes(bytes(place))

    def start(
        self, folder: Path, task: Task, network: bool, keep: bool
    ) -> AbstractContextManager[BaseSandbox]:
        return self._start(folder, task, network, keep, mounts=[])

    @contextmanager
    def start_with_program(
        self, folder: Path, task: Task, network: bool, keep: bool, program: ProgramFiles
    ) -> Iterator[tuple[BaseSandbox, str]]:
        outside, inside = str(program.path()), f"{MOUNT_POINT}/{program.name}"
        with self._start(folder, task, network, keep, ["--ro-bind", outside, inside]) as box:
            yield box, inside if self.isolated else outside

    @contextmanager
    def _start(
        self, folder: Path, task: Task, network: bool, keep: bool, mounts: Sequence[str]
    ) -> Iterator[BaseSandbox]:
        with _sandbox_folder() as place:
            shutil.copytree(folder / "tree", place / "tree", symlinks=True)
            venv = folder / "venv" if self.isolated else _relocated_venv(folder, place)
            with (
                self._sandbox(place, venv, task, task.spec, network, mounts) as box,
                capping_disk(box, place, task.spec.disk_mb),
            ):
                yield box
            if keep:
                box.kept = f"cd {shlex.quote(str((place / 'tree').rename(kept_folder() / 'tree')))}"

    def _sandbox(
        self,
        place: Path,
        venv: Path,
        task: Task,
        limits: Spec | None,
        network: bool,
        mounts: Sequence[str] = (),
    ) -> "LocalSandbox":
        rust = _rust_for(task)
        if not self.isolated:
            return LocalSandbox([], place, limits, self.context.cancel, rust)
        wrapper = [
            *("--bind", str(place / "tmp"), "/tmp", "--bind", str(place / "tree"), ROOT),
            *("--ro-bind" if limits else "--bind", str(venv), "/venv"),
            *(("--ro-bind", rust, rust) if rust else ()),
            *mounts,
        ]
        bwrap, *options = bubblewrap.command(network=network, hidden=self.context.private_folders)
        # Our mounts go first, since Python itself may live under /tmp.
        program = str(shutil.which(bwrap))
        return LocalSandbox([program, *wrapper, *options], place, limits, self.context.cancel, rust)


def _missing_caps(is_isolated: bool) -> list[Cap]:
    can_pin = bool(shutil.which("taskset", path=_SYSTEM_PATH))
    return missing_process_caps(in_user_namespace=is_isolated, can_pin=can_pin)


def _rust_for(task: Task) -> str | None:
    return _find_rust_toolchain() if task.spec.runner == "cargo" else None


@cache
def _find_rust_toolchain() -> str | None:
    """Find the folder of rustup's default toolchain, which is in a home that no sandbox sees."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["rustup", "which", "cargo"]
        found = subprocess.run(command, capture_output=True, check=True, cwd="/", timeout=60)
        cargo = Path(os.fsdecode(found.stdout.strip()))
        if cargo.parent.parent.parent.name == "toolchains":
            return str(cargo.parent.parent)
    return None


@contextmanager
def _sandbox_folder() -> Iterator[Path]:
    with temporary_folder() as place:
        (place / "tmp" / "home").mkdir(parents=True)
        yield place


def _make_venv(box: "LocalSandbox") -> None:
    made = box.run(shlex.join([PYTHON, "-m", "venv", box.venv]), seconds=300)
    if made.exit_code != 0:
        raise InfrastructureError(f"Could not make a virtual environment: {made.output}")


def _relocated_venv(folder: Path, place: Path) -> Path:
    """Copy a build's virtual environment to `place`, and point its scripts and installs there.

    Without bubblewrap there is no /testbed, so each checkout has a path of its own.
    """
    venv = shutil.copytree(folder / "venv", place / "venv", symlinks=True)
    built_at = (folder / "built-at").read_bytes()
    for path in (*venv.glob("bin/*"), *venv.glob("lib/*/site-packages/*")):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            if built_at in content and b"\0" not in content:
                path.write_bytes(content.replace(built_at, bytes(place)))
    return venv


def _walk(top: Path, skipped: Collection[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the relative path and the status of all under `top`, without following links."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        with suppress(OSError), os.scandir(top / prefix) as entries:
            for entry in entries:
                with suppress(OSError):
                    path, status = prefix + entry.name, entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and path not in skipped:
                        prefixes.append(f"{path}/")
                    yield path, status


class LocalSandbox(ProcessSandbox):
    """A bash in `place`, which holds its tree, its temporary folder and perhaps its Python."""

    def __init__(
        self,
        wrapper: list[str],
        place: Path,
        limits: Spec | None,
        cancel: threading.Event,
        rust: str | None = None,
    ) -> None:
        self._place = place
        self._tree = place / "tree"
        self._limits = limits
        (place / "started").touch()  # by the file system's own clock
        self._started = (place / "started").stat().st_ctime_ns
        if wrapper:
            root, scratch, self.venv = ROOT, "/tmp", "/venv"
            path = _SYSTEM_PATH
        else:
            root, scratch, self.venv = str(self._tree), str(place / "tmp"), str(place / "venv")
            path = os.environ.get("PATH", _SYSTEM_PATH)
        if rust:
            path = f"{rust}/bin:{path}"
        variables = {
            "PATH": f"{self.venv}/bin:{path}",
            "VIRTUAL_ENV": self.venv,
            "HOME": f"{scratch}/home",
            "TMPDIR": scratch,
            # Modules that setup downloads have to be where they are kept, and to be removable.
            "GOMODCACHE": f"{self.venv}/go",
            "CARGO_HOME": f"{self.venv}/cargo",
            "MAVEN_OPTS": f"-Dmaven.repo.local={self.venv}/maven",
            "GOFLAGS": "-modcacherw",
        }
        super().__init__(root, scratch, cancel, variables=variables, wrapper=wrapper, cwd=place)
        self.saved_folders = [root, self.venv]

    def scan(self, skipped: Collection[str] = ()) -> dict[str, FileStamp]:
        self.chore(":")  # waits for whatever the channel was told before
        return {
            path: FileStamp(status.st_size, status.st_ino, status.st_ctime_ns)
            for path, status in _walk(self._tree, skipped)
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        }

    def written_bytes(self) -> int:
        changed = (each for _, each in _walk(self._place) if each.st_ctime_ns >= self._started)
        return sum(status.st_blocks for status in changed) * 512  # the unit of st_blocks

    def _limit_commands(self) -> str:
        if not self._limits:
            return ""
        limits, missing = self._limits, _missing_caps(self._is_wrapped)
        commands = [f"ulimit -d {limits.memory_mb * 1024}"]
        if "processes" not in missing:
            commands.append(f"ulimit -u {limits.processes}")
        if cores := choose_cores(limits.cpus):
            commands.append(f"taskset -pc {','.join(map(str, cores))} $BASHPID")
        return f"{{ {'; '.join(commands)}; }} >/dev/null 2>&1; "
