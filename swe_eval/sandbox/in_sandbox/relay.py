"""What relay.pl does, for an image that has Python 3 and no Perl."""

import os
import selectors
import socket
import struct
import sys
from contextlib import suppress
from glob import glob

HEADER = struct.Struct(">cII")
CHUNK_BYTES = 1 << 16


def send_frame(kind: bytes, number: int, data: bytes = b"") -> None:
    sys.stdout.buffer.write(HEADER.pack(kind, number, len(data)) + data)
    sys.stdout.buffer.flush()


def find_sender(port: int) -> int:
    """Find the process at the other end of a connection, or give 0."""
    links = set()
    for table in glob("/proc/net/tcp*"):
        with open(table) as rows:
            for row in map(str.split, rows):
                if row[1].endswith(":%04X" % port):
                    links.add("socket:[%s]" % row[9])
    holders = []
    for file in glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(file) in links:
                holders.append(int(file.split("/")[2]))
    return min(holders, default=0)


class Relay:
    def __init__(self) -> None:
        self.server = socket.socket()
        self.server.bind(("127.0.0.1", 0))
        self.server.listen(128)
        self.readable = selectors.DefaultSelector()
        self.readable.register(self.server, selectors.EVENT_READ)
        self.readable.register(sys.stdin, selectors.EVENT_READ)
        self.clients = {}  # type: dict[int, socket.socket]
        self.count = 0
        self.pending = b""

    def run(self) -> None:
        send_frame(b"P", self.server.getsockname()[1])
        while True:
            for key, _ in self.readable.select():
                if key.fileobj is self.server:
                    self.accept()
                elif key.fileobj is sys.stdin:
                    self.read_host()
                elif key.data in self.clients:
                    self.read_client(key.data)

    def accept(self) -> None:
        client, (_, port) = self.server.accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.count += 1
        self.clients[self.count] = client
        self.readable.register(client, selectors.EVENT_READ, self.count)
        send_frame(b"O", self.count, str(find_sender(port)).encode())

    def read_host(self) -> None:
        self.pending += os.read(0, CHUNK_BYTES) or sys.exit()
        while len(self.pending) >= HEADER.size:
            kind, number, size = HEADER.unpack_from(self.pending)
            end = HEADER.size + size
            if len(self.pending) < end:
                return
            data, self.pending = self.pending[HEADER.size : end], self.pending[end:]
            if kind == b"C":
                self.hang_up(number)
            elif number in self.clients:
                with suppress(OSError):
                    self.clients[number].sendall(data)

    def read_client(self, number: int) -> None:
        data = b""
        with suppress(OSError):
            data = self.clients[number].recv(CHUNK_BYTES)
        send_frame(b"D" if data else b"C", number, data)
        if not data:
            self.hang_up(number)

    def hang_up(self, number: int) -> None:
        if number in self.clients:
            self.readable.unregister(self.clients[number])
            self.clients.pop(number).close()


if __name__ == "__main__":
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("swe-eval-relay")  # so that "pkill python" leaves it alone
    Relay().run()
