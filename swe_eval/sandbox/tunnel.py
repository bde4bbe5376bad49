"""A port on a sandbox's loopback whose connections end on the host, with no network in between.

A relay in the sandbox listens, and passes all its connections over the sandbox's second stream.
Each frame has a kind, a number and a length, and then that many bytes:

    P  the relay is listening; the number is its port
    O  a connection was opened; the bytes are the id of the process that opened it, or 0
    D  data of a connection, in either direction
    C  a connection was closed, by either end
"""

import queue
import shlex
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from swe_eval.errors import Cancelled, InfrastructureError

# In the order of preference, each with the command that runs it. Bash cannot listen on a port.
RELAYS = {"relay.pl": "perl", "relay.py": "python3 -I -S"}
_HEADER = struct.Struct(">cII")
MAX_FRAME_BYTES = 1 << 16
MAX_CONNECTIONS = 64
MAX_UNREAD_FRAMES = 2048  # of one connection
START_SECONDS = 60


class Stream(Protocol):
    """The part of a Workspace that a tunnel needs."""

    def open_stream(self, command: str) -> None: ...
    def send(self, data: bytes) -> None: ...
    def receive(self) -> bytes | None: ...


def relay_files() -> dict[str, bytes]:
    """Give the relays' source, by file name."""
    return {name: (Path(__file__).parent / "in_sandbox" / name).read_bytes() for name in RELAYS}


def find_relay(folder: str) -> str:
    """Write shell source that prints the command of the first relay that works in the sandbox."""
    trials = {"relay.pl": "-c {file}", "relay.py": "-c 'import selectors'"}
    choices = []
    for name, program in RELAYS.items():
        file = shlex.quote(f"{folder}/{name}")
        trial = f"{program} {trials[name].format(file=file)} &>/dev/null"
        choices.append(f"{{ {trial} && echo {shlex.quote(f'{program} {file}')}; }}")
    return " || ".join(choices)


class TunnelConnection:
    """One connection that a process in the sandbox has opened."""

    def __init__(self, sender: int, send_frame: Callable[[bytes, bytes], None]) -> None:
        self.sender = sender  # the process's id, or 0 if the relay could not see it
        self.is_open = True
        self.unread = queue.SimpleQueue[bytes]()
        self._send_frame = send_frame

    def receive(self) -> bytes:
        """Wait for some bytes. Gives none once the connection has ended."""
        return self.unread.get() if self.is_open or not self.unread.empty() else b""

    def send(self, data: bytes) -> None:
        """Send `data`, unless the connection has ended."""
        for start in range(0, len(data) if self.is_open else 0, MAX_FRAME_BYTES):
            self._send_frame(b"D", data[start : start + MAX_FRAME_BYTES])

    def end(self) -> None:
        self.is_open = False
        self.unread.put(b"")


class Tunnel:
    """Calls `serve` in a thread of its own for each connection, and then closes that."""

    def __init__(self, stream: Stream, serve: Callable[[TunnelConnection], None]) -> None:
        self.has_ended = False  # the relay is gone, or no longer makes sense
        self.error: InfrastructureError | None = None  # if that is no fault of the sandbox's
        self._stream = stream
        self._serve = serve
        self._connections: dict[int, TunnelConnection] = {}
        self._ports = queue.SimpleQueue[int]()
        self._sending = threading.Lock()
        self._is_closed = False

    def open(self, relay_command: str) -> int:
        """Start the relay, and give the port that it listens on."""
        self._stream.open_stream(f"exec {relay_command}")
        threading.Thread(target=self._read, daemon=True).start()
        with suppress(queue.Empty):
            if port := self._ports.get(timeout=START_SECONDS):
                return port
        raise InfrastructureError("The relay to the gateway did not start in the sandbox.")

    def close(self) -> None:
        self._is_closed = True

    def _read(self) -> None:
        pending = bytearray()
        try:
            with suppress(ConnectionResetError, ValueError, Cancelled):
                while not self._is_closed and (data := self._stream.receive()) != b"":
                    pending += data or b""
                    self._take_frames(pending)
        except InfrastructureError as error:
            self.error = error
        except OSError as error:
            self.error = InfrastructureError(f"The stream to the sandbox failed: {error}")
        finally:
            self.has_ended = True
            self._ports.put(0)
            for connection in list(self._connections.values()):
                connection.end()

    def _take_frames(self, pending: bytearray) -> None:
        """Act on each whole frame in `pending`, and remove it. Raises ValueError for nonsense."""
        while len(pending) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(pending)
            if kind not in b"PODC" or size > MAX_FRAME_BYTES:
                raise ValueError
            end = _HEADER.size + size
            if len(pending) < end:
                return
            data = bytes(pending[_HEADER.size : end])
            del pending[:end]
            if kind == b"P":
                self._ports.put(number)
            elif kind == b"O":
                self._accept(number, int(data))
            elif (connection := self._connections.get(number)) and connection.is_open:
                if kind == b"C" or connection.unread.qsize() > MAX_UNREAD_FRAMES:
                    connection.end()
                elif data:
                    connection.unread.put(data)

    def _accept(self, number: int, sender: int) -> None:
        def send_frame(kind: bytes, data: bytes) -> None:
            # If the stream is gone, the reader finds that out too.
            with self._sending, suppress(OSError, InfrastructureError, Cancelled):
                if not self.has_ended:
                    self._stream.send(_HEADER.pack(kind, number, len(data)) + data)

        def serve(connection: TunnelConnection) -> None:
            try:
                self._serve(connection)
            finally:
                del self._connections[number]
                send_frame(b"C", b"")

        if number in self._connections:
            raise ValueError
        if len(self._connections) >= MAX_CONNECTIONS:
            send_frame(b"C", b"")
            return
        connection = self._connections[number] = TunnelConnection(sender, send_frame)
        threading.Thread(target=serve, args=[connection], daemon=True).start()
