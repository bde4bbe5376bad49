"""One long-lived connection to a bash in the sandbox, which carries commands and files.

channel.sh is the other end. Opening a connection for each command would cost 20 times as much.
"""

import math
import os
import secrets
import shlex
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Literal, Protocol

from swe_eval.errors import Cancelled

Sink = Callable[[bytes], object]
Way = Literal["in_new_bash", "in_subshell"]  # to run a command; channel.sh has both

LOST_STATUS = -1  # of a command that killed the process which waited for it
_SERVED_DESCRIPTOR = 6  # where channel.sh expects the spare socket
CHUNK_BYTES = 1 << 18
POLL_SECONDS = 0.2
ANSWER_SECONDS = 120
KILL_SECONDS = 3
CHECK_SECONDS = 1
MAX_ROUNDS = 6  # of a command's time limit, since what it reads may be fed for ever
SUSPENDED_SECONDS = 5  # a longer gap between two checks shows that this process stood still

# Prints a line for each process that carries the tag of another command of the channel.
_LIST_OTHER_CALLS = """exec 2>/dev/null; others() {
  for file in /proc/[0-9]*/environ; do
    while IFS= read -rd '' entry; do
      [[ $entry == "SWE_EVAL_CALL=$1"* && $entry != *=$SWE_EVAL_CALL ]] && echo "$file"
    done <"$file"
  done
}; others"""


class Connection(Protocol):
    """A stream of bytes to and from a process in a sandbox."""

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """Read some bytes, or none at the end. Raises TimeoutError after POLL_SECONDS."""


class ChannelClosed(Exception):
    """The far end has gone, or no longer answers."""


class Channel:
    """Sends commands and files to the bash at the far end, one at a time."""

    def __init__(
        self, connection: Connection, cancel: threading.Event, is_paused: Callable[[], bool]
    ) -> None:
        self.paused_seconds = 0.0  # so far, which count toward no time limit
        self.was_cancelled = False  # in the middle of something, so it cannot be used again
        self.spare_descriptor: int | None = None  # a socket that the far shell was started with
        self.interrupted = threading.Event()  # ends the command that is running, and no later one
        self._is_paused = is_paused
        self._connection = connection
        self._cancel = cancel
        self._buffer = b""
        self._received_bytes = 0
        self._id = secrets.token_hex(8)

    def open(self) -> None:
        mark = secrets.token_hex(16)
        script = Path(__file__).with_suffix(".sh").read_text()
        if self.spare_descriptor not in (None, _SERVED_DESCRIPTOR):
            spare = self.spare_descriptor
            self.evaluate(f"exec {_SERVED_DESCRIPTOR}<&{spare} {spare}<&-")
        self.evaluate(f"channel={self._id}\n{script}\nprintf '{mark}<'")
        complaints = bytearray()
        try:
            self._await_start(mark, complaints.extend)
        except ChannelClosed as error:
            raise ChannelClosed(complaints.decode(errors="replace").strip() or error) from None

    def ignore_cancelling(self) -> None:
        self._cancel = threading.Event()

    def has_background_jobs(self) -> bool:
        """Say whether anything that an earlier command started is still running."""
        found = bytearray()
        self.execute(f"{_LIST_OTHER_CALLS} {self._id}", "in_subshell", ANSWER_SECONDS, found.extend)
        return bool(found)

    def evaluate(self, source: str) -> None:
        """Have the far shell itself run `source`, without waiting for it."""
        self._send(os.fsencode(source) + b"\n")

    def execute(
        self, command: str, way: Way, seconds: float, sink: Sink, progress: float = math.inf
    ) -> int | None:
        """Stream a command's output to `sink`. Gives its exit status, or None if time ran out.

        It gets its `seconds` again, a few times, if it has sent `progress` bytes in them.
        """
        mark, tag = secrets.token_hex(16), self._id + secrets.token_hex(8)
        self.interrupted.clear()
        self.evaluate(shlex.join(["start", mark, tag, way, command]))
        self._await_start(mark)
        for _ in range(MAX_ROUNDS):
            received = self._received_bytes
            ended = self._read_until(f"{mark}>".encode(), sink, seconds, check=f"check {mark}")
            if ended or self.interrupted.is_set() or self._received_bytes - received < progress:
                break
        status = self._read_status() if ended else None
        if status is None:
            self.evaluate(f"interrupt {tag}")
            self._await_end(mark, sink, KILL_SECONDS)
        self.evaluate("finish")
        return status

    def unpack(self, archive: IO[bytes], folder: str, sink: Sink) -> int | None:
        mark, size = secrets.token_hex(16), archive.seek(0, os.SEEK_END)
        archive.seek(0)
        self.evaluate(shlex.join(["unpack", mark, str(size), folder]))
        self._await_start(mark)
        while chunk := archive.read(CHUNK_BYTES):
            self._send(chunk)
        return self._await_end(mark, sink, ANSWER_SECONDS)

    def _await_start(self, mark: str, sink: Sink = len) -> None:
        if not self._read_until(f"{mark}<".encode(), sink, ANSWER_SECONDS):
            raise ChannelClosed(f"no answer within {ANSWER_SECONDS} s")

    def _await_end(self, mark: str, sink: Sink, seconds: float) -> int | None:
        return self._read_status() if self._read_until(f"{mark}>".encode(), sink, seconds) else None

    def _read_status(self) -> int:
        status = bytearray()
        self._read_until(b"\n", status.extend, ANSWER_SECONDS)
        return int(status)

    def _read_until(self, end: bytes, sink: Sink, seconds: float, check: str = "") -> bool:
        """Stream to `sink` up to `end`, unless time runs out.

        A command's wait has a `check`, which is evaluated each second, and can be interrupted.
        """
        checked_at, is_paused = time.monotonic(), False
        deadline = checked_at + seconds
        while (found := self._buffer.find(end)) < 0:
            # Hold back what may be the first part of a split mark.
            held = next(n for n in range(len(end), -1, -1) if self._buffer.endswith(end[:n]))
            safe = len(self._buffer) - held
            sink(self._buffer[:safe])
            self._buffer = self._buffer[safe:]
            if check and self.interrupted.is_set():
                return False
            if (now := time.monotonic()) > min(checked_at + CHECK_SECONDS, deadline):
                was_paused, is_paused = is_paused, self._is_paused()
                if was_paused or is_paused or now - checked_at > SUSPENDED_SECONDS:
                    deadline += now - checked_at
                    self.paused_seconds += now - checked_at
                elif now > deadline:
                    return False
                elif check:
                    self.evaluate(check)
                checked_at = time.monotonic()  # a slow engine's answer is no suspension
            self._buffer += self._receive()
        sink(self._buffer[:found])
        self._buffer = self._buffer[found + len(end) :]
        return True

    def _receive(self) -> bytes:
        if self._cancel.is_set():
            self.was_cancelled = True
            raise Cancelled
        try:
            data = self._connection.receive()
        except TimeoutError:
            return b""
        except OSError as error:
            raise ChannelClosed(error) from None
        if not data:
            raise ChannelClosed("the connection ended")
        self._received_bytes += len(data)
        return data

    def _send(self, data: bytes) -> None:
        try:
            self._connection.send(data)
        except OSError as error:
            raise ChannelClosed(error) from None


class SocketConnection:
    """A connection over a socket. One thread may send while another receives."""

    def __init__(self, sock: "_Socket") -> None:
        self.socket = sock
        sock.settimeout(POLL_SECONDS)  # once, since both directions share it

    def send(self, data: bytes) -> None:
        """Send all of `data`. Raises TimeoutError if the far end takes none for ANSWER_SECONDS."""
        unsent = memoryview(data)
        idle_polls = 0  # counted and not timed, since this process may be suspended
        while unsent:
            try:
                unsent = unsent[self.socket.send(unsent) :]
                idle_polls = 0
            except TimeoutError:
                idle_polls += 1
                if idle_polls * POLL_SECONDS > ANSWER_SECONDS:
                    raise

    def receive(self) -> bytes:
        return self.socket.recv(CHUNK_BYTES)


class _Socket(Protocol):
    def settimeout(self, seconds: float, /) -> None: ...
    def send(self, data: memoryview, /) -> int: ...
    def recv(self, size: int, /) -> bytes: ...
    def close(self) -> None: ...
