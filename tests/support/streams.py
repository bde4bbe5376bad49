"""Reading a sandbox's second stream."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

# It stands for a gateway: it passes on one request from the sandbox's own loopback.
RELAY = """python3 -c '
import socket, sys
server = socket.create_server(("127.0.0.1", 0))
open("port", "w").write(str(server.getsockname()[1]))
print("listening", flush=True)
client = server.accept()[0]
print(client.makefile().readline(), end="", flush=True)
client.sendall(sys.stdin.buffer.readline())'"""
CLIENT = (
    "exec 3<>/dev/tcp/127.0.0.1/$(<port); echo ping >&3; read -r answer <&3; "
    'echo "asked ping, was told $answer"'
)


def chunks(stream):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(TimeoutError):
            if (chunk := stream.receive()) == b"":
                return
            yield chunk or b""
    raise AssertionError("The stream stayed open.")


def read_to_end(stream):
    return b"".join(chunks(stream))


def read_until(stream, end):
    data = b""
    for chunk in chunks(stream):
        if (data := data + chunk).endswith(end):
            break
    return data


def ask_through_stream(shell, open_stream):
    """Run a command that cannot end until the host has answered it. Gives its output."""
    stream = open_stream(RELAY)
    assert read_until(stream, b"\n") == b"listening\n"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell.run, CLIENT, seconds=60, max_output=1000)
        assert read_until(stream, b"\n") == b"ping\n"
        stream.send(b"pong\n")
        return running.result().output
