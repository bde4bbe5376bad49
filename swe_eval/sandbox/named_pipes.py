"""A connection over two named pipes, which ends when the far process closes them.

A socket would not: a launcher that hands it on, as Apptainer does, keeps it open too.
"""

import os
import select
from pathlib import Path

INTO, OUT_OF = "in", "out"  # as the far process sees them


class NamedPipes:
    """Makes the pipes in a folder, and stands in for a socket in a SocketConnection."""

    def __init__(self, folder: Path) -> None:
        for name in (INTO, OUT_OF):
            os.mkfifo(folder / name, 0o600)
        # Opened so that neither has to wait for the far process.
        self._writer = os.fdopen(os.open(folder / INTO, os.O_RDWR | os.O_NONBLOCK), "wb", 0)
        self._reader = os.fdopen(os.open(folder / OUT_OF, os.O_RDONLY | os.O_NONBLOCK), "rb", 0)
        self._seconds = 0.0

    def settimeout(self, seconds: float, /) -> None:
        self._seconds = seconds

    def send(self, data: memoryview, /) -> int:
        try:
            if self._reader.fileno() in self._wait(reading=0, writing=select.POLLOUT):
                raise BrokenPipeError  # the far process has hung up
            return self._writer.write(data) or 0
        except ValueError:  # another thread has closed it
            raise BrokenPipeError from None

    def recv(self, size: int, /) -> bytes:
        try:
            # Until the far process has opened the pipe, a read alone would seem to find its end.
            self._wait(reading=select.POLLIN, writing=0)
            data: bytes | None = self._reader.read(size)
        except ValueError:  # another thread has closed it
            return b""
        if data is None:
            raise TimeoutError
        return data

    def close(self) -> None:
        self._writer.close()
        self._reader.close()

    def _wait(self, *, reading: int, writing: int) -> list[int]:
        """Give the descriptors that have those events, or a hang-up. Raises TimeoutError."""
        poll = select.poll()
        poll.register(self._reader, reading)
        poll.register(self._writer, writing)
        if not (ready := poll.poll(1000 * self._seconds)):
            raise TimeoutError
        return [descriptor for descriptor, _ in ready]
