"""A running sandbox: its commands and its files, all over one channel to a bash inside it."""

import io
import math
import os
import shlex
import shutil
import signal
import tarfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Literal, Protocol, Self

from swe_eval.errors import InfrastructureError
from swe_eval.sandbox.channel import LOST_STATUS, Channel, ChannelClosed, Connection
from swe_eval.sandbox.mounts import mounts_script, moves_are_copies
from swe_eval.sandbox.scan import (
    FileStamp,
    Scope,
    clock_script,
    find_script,
    in_batches,
    read_clock,
    read_found,
    read_stats,
    stat_script,
)
from swe_eval.util.files import MIB
from swe_eval.util.formatting import CappedOutput

CHORE_SECONDS = 600
MAX_CHORE_BYTES = 2048 * MIB
_PROGRESS_BYTES = 64 * 1024  # that a chore must send in each CHORE_SECONDS, or be taken for stuck
_CANNOT_RUN_STATUSES = (126, 127)
_KILLED_STATUS = 128 + signal.SIGKILL

LeftOutReason = Literal["ignored", "too_large", "unreadable", "binary_stub"]  # from a patch


class SandboxBroken(InfrastructureError):
    """The sandbox can no longer work, and what ran inside it is the cause."""


class OutOfMemory(SandboxBroken):
    """The sandbox was ended for using all of its memory."""


class OutOfDisk(SandboxBroken):
    """The sandbox was ended for writing more than its cap."""


@dataclass(frozen=True)
class CommandResult:
    output: str
    exit_code: int | None  # None: it ran out of time
    out_of_memory: bool = False
    paused_seconds: float = 0  # in which the sandbox or this process stood still


class Shell(Protocol):
    """What an agent needs of a sandbox, which may be on another machine."""

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult: ...


class BaseSandbox(ABC):
    """What every sandbox can do. A subclass says how it is reached and how it is ended."""

    has_fixed_paths = True  # every sandbox of its kind has its tree and scratch folder in one place

    def __init__(
        self, connection: Connection, cancel: threading.Event, root: str, scratch: str
    ) -> None:
        self.root = root
        self.scratch = scratch  # a writable folder outside the tree
        self.saved_folders = ["/"]  # what an environment keeps of it
        self.kept: str | None = None  # how to look into it after it is closed
        self.after_command: Callable[[], None] = lambda: None
        self._channel = Channel(connection, cancel, self.is_paused)
        self._aborted_by: InfrastructureError | None = None
        self._entering = ""
        self._pinned_tools = ""  # shell source that goes before a script which needs them
        self._find_works = True  # until it has failed once

    def __enter__(self) -> Self:
        try:
            self._channel.open()
            self.set_variables({})
        except BaseException as error:
            self.close()
            if isinstance(error, ChannelClosed):
                raise InfrastructureError(f"The sandbox did not start: {error}") from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """End the sandbox and all that runs in it, unless it is `kept`."""

    @abstractmethod
    def open_stream(self, command: str) -> Connection:
        """Start `command` in the sandbox, and give a connection to its stdin and stdout.

        Another thread may use the connection while `run` is busy. A sandbox has one such stream,
        which ends with the command, with `end_processes` or with the sandbox.
        """

    @abstractmethod
    def _kill(self) -> None:
        """End the sandbox from any thread."""

    @abstractmethod
    def _cause_inside(self) -> Literal["memory", "other"] | None:
        """Say whether what ran inside ended the sandbox, once the channel has closed."""

    @abstractmethod
    def _attach(self, command: list[str], has_terminal: bool) -> int:
        """Run `command` in the sandbox on this process's stdin and stdout. Gives its status."""

    def scan(self, skipped: Collection[str] = ()) -> dict[str, FileStamp]:
        """List the tree's files and symbolic links by relative path, but for `skipped` folders."""
        return self._scan(Scope(skipped=skipped))

    def scan_folders(self, folders: Collection[str]) -> dict[str, FileStamp]:
        """Do as `scan`, for what lies directly in these folders of the tree."""
        return self._scan(Scope(only_in=folders)) if folders else {}

    def _scan(self, scope: Scope) -> dict[str, FileStamp]:
        enter = f"{self._pinned_tools}export LC_ALL=C; cd {shlex.quote(self.root)} || exit 0\n"
        if self._find_works:
            with suppress(ValueError):
                return read_found(self.chore(enter + find_script(scope)))
            self._find_works = False
        try:
            return read_stats(self.chore(enter + stat_script(scope)))
        except (ValueError, OverflowError):
            raise SandboxBroken("The sandbox's stat no longer describes files.") from None

    def clock(self) -> int | None:
        """Give the time by which files are stamped, or None. Later changes get a later one."""
        return read_clock(self.chore(self._pinned_tools + clock_script(self.scratch)))

    def copies_moved_folders(self) -> bool:
        """Say whether the files of a folder that setup made get new stamps if it is moved."""
        return self.has_fixed_paths and moves_are_copies(self.chore(mounts_script(self.root)))

    def written_folders(self, tops: list[str]) -> list[str] | None:
        """List the folders at or under these of the tree in which a file may have changed.

        Gives None if only a scan can tell.
        """
        return None

    def written_bytes(self) -> int:
        """Measure the files that it has made or changed, from any thread, for `capping_disk`."""
        raise NotImplementedError

    def newly_out_of_memory(self) -> bool:
        """Say whether a process was killed for memory since this was last asked."""
        return False

    def has_background_jobs(self) -> bool:
        with self._watching():
            return self._channel.has_background_jobs()

    def outlast_cancelling(self) -> bool:
        """Keep it usable while the run stops. Gives False if a command was already cut off."""
        self._channel.ignore_cancelling()
        return not self._channel.was_cancelled

    def is_paused(self) -> bool:
        """Say whether someone has frozen it from outside."""
        return False

    def abort(self, error: InfrastructureError) -> None:
        """End the sandbox, from any thread. Whatever then uses it gets `error`."""
        self._aborted_by, self.kept = error, None
        self._kill()

    def limit_file_size(self, size: int) -> None:
        with self._watching():
            self._channel.evaluate(f"ulimit -f {math.ceil(size / 1024)}")

    def _limit_commands(self) -> str:
        """Give shell source that caps each command, where the sandbox itself has no caps."""
        return ""

    def set_variables(self, variables: Mapping[str, str]) -> None:
        """Replace the variables that `run` adds to the image's own."""
        exports = "".join(f"export {shlex.quote(f'{k}={v}')}; " for k, v in variables.items())
        root = shlex.quote(self.root)
        enter = f"cd {root} 2>/dev/null || {{ mkdir -p {root} && cd {root}; }} || exit"
        self._entering = f"{exports}{self._limit_commands()}{enter}"
        with self._watching():
            self._channel.evaluate(f"enter() {{ {self._entering}; }}")

    def pin_tools(self) -> None:
        """Keep to the find, stat and tar of this moment, whatever later comes first on the PATH."""
        paths = os.fsdecode(self.chore("type -P find stat tar; true")).splitlines()
        self._pinned_tools = "".join(
            f"hash -p {shlex.quote(path)} {shlex.quote(path.rpartition('/')[2])}; "
            for path in paths
        )

    def open_shell(self, prompt: str) -> int:
        """Hand this process's stdin and stdout to a shell in the tree. Gives its exit status."""
        has_terminal = os.isatty(0) and os.isatty(1)
        script = f"{self._entering}; exec bash"
        if has_terminal:
            columns, rows = shutil.get_terminal_size()
            variables = shlex.join([f"PS1={prompt}", f"TERM={os.environ.get('TERM', 'dumb')}"])
            script = f"{self._entering}; stty cols {columns} rows {rows}; export {variables}"
            script += "; exec bash --norc -i"
        return self._attach(["bash", "-c", script], has_terminal)

    def run(self, command: str, *, seconds: float, max_output: int = 10_000) -> CommandResult:
        """Run `command` in a new shell at the tree's root, with no terminal and no input."""
        output, paused_before = CappedOutput(max_output), self._channel.paused_seconds
        with self._watching():
            exit_code = self._channel.execute(command, "in_new_bash", seconds, output.write)
            self.after_command()
        if exit_code in (LOST_STATUS, *_CANNOT_RUN_STATUSES):
            # This raises if the command has removed what we need.
            self.chore('"$BASH" -c "type cat tar"')
        killed = exit_code in (LOST_STATUS, _KILLED_STATUS)
        starved = killed and self.newly_out_of_memory()
        paused = self._channel.paused_seconds - paused_before
        return CommandResult(
            output.text(), _KILLED_STATUS if killed else exit_code, starved, paused
        )

    def interrupt(self) -> None:
        """End the command that `run` is busy with, from another thread, as if its time were up."""
        self._channel.interrupted.set()

    def chore(self, script: str) -> bytes:
        """Run one of our own scripts without the task's variables, and give its exact stdout."""
        output = io.BytesIO()
        self._chore_into(script, output)
        return output.getvalue()

    def end_processes(self, *, spared_too: bool = False) -> None:
        """End all that commands have left running, but for what is spared."""
        with self._watching():
            self._channel.evaluate("spared=; end_processes" if spared_too else "end_processes")

    def spare_running_processes(self) -> None:
        """Have `end_processes` leave alone what runs now, and whatever that starts.

        This works only in a sandbox that has a process namespace of its own.
        """
        with self._watching():
            self._channel.evaluate("spare_running")

    def download(self, paths: Iterable[str], archive: IO[bytes], folder: str | None = None) -> None:
        """Write tar archives, end to end, of the readable `paths` in `folder`, or in the tree."""
        # The names are arguments, since not every BusyBox can read a list of them.
        pack = 'tar -c --no-recursion -f - "$@"; (($? < 126)) || exit'
        self._chore_into(
            f"{self._pinned_tools}export COPYFILE_DISABLE=1 TAR_OPTIONS=--no-unquote; "
            f"cd {shlex.quote(folder or self.root)} || exit; "
            + in_batches(pack, (f"./{path}" for path in paths)),
            archive,
        )
        archive.seek(0)

    def upload(self, archive: IO[bytes], folder: str) -> None:
        """Unpack a tar archive into `folder`, which is made if need be."""
        complaints = CappedOutput(1000)
        with self._watching():
            if self._channel.unpack(archive, folder, complaints.write) != 0:
                raise InfrastructureError(f"Could not copy files to {folder}: {complaints.text()}")

    def write_files(self, folder: str, files: Mapping[str, bytes]) -> None:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(content), int(time.time())
                tar.addfile(member, io.BytesIO(content))
        self.upload(archive, folder)

    def _chore_into(self, script: str, output: IO[bytes]) -> None:
        def keep(data: bytes) -> None:
            if output.tell() + len(data) > MAX_CHORE_BYTES:
                raise SandboxBroken(f"The sandbox sent more than {MAX_CHORE_BYTES // MIB} MiB.")
            output.write(data)

        script = f"exec 2>/dev/null; {script}"
        with self._watching():
            # A scan of a large tree on a slow disk must not cost the attempt its patch.
            status = self._channel.execute(
                script, "in_subshell", CHORE_SECONDS, keep, _PROGRESS_BYTES
            )
        if status is None:
            raise InfrastructureError(f"The sandbox took too long: over {CHORE_SECONDS} s.")
        if status != 0:
            raise SandboxBroken("The sandbox's bash, coreutils or tar is missing or does not work.")

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Turn a closed channel into the error that says whose fault it was."""
        try:
            yield
        except ChannelClosed as error:
            if self._aborted_by:
                raise self._aborted_by from None
            if (cause := self._cause_inside()) == "memory":
                raise OutOfMemory("The sandbox was ended for using all of its memory.") from None
            if cause:
                raise SandboxBroken("The sandbox was ended by what ran inside it.") from None
            raise InfrastructureError(f"The sandbox was lost from outside: {error}.") from None
        if self._aborted_by:
            raise self._aborted_by
