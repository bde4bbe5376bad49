"""The tunnel, with each of its relays as a child process."""

import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bench import wait_until
from support.gateway import open_tunnel
from swe_eval.sandbox.tunnel import RELAYS, Tunnel

each_relay = pytest.mark.parametrize("relay", RELAYS)


def echo_reversed(connection):
    data = b""
    while len(data) < 300_000:
        data += connection.receive()
    connection.send(data[::-1])


@each_relay
def test_connections_side_by_side_carry_any_bytes_both_ways(relay, tmp_path):
    def exchange(seed):
        data = random.Random(seed).randbytes(300_000)
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(data)
            return client.makefile("rb").read() == data[::-1]

    with open_tunnel(tmp_path, echo_reversed, relay) as (_, _, port), ThreadPoolExecutor() as pool:
        assert list(pool.map(exchange, range(6))) == [True] * 6


@each_relay
def test_it_names_the_process_that_connects_and_passes_on_its_hanging_up(relay, tmp_path):
    seen = []

    def serve(connection):
        seen.append(connection.sender)
        seen.append(connection.receive())

    with open_tunnel(tmp_path, serve, relay) as (tunnel, stream, port):
        with socket.create_connection(("127.0.0.1", port)):
            wait_until(lambda: seen)
        wait_until(lambda: len(seen) == 2)
        assert seen == [os.getpid(), b""]
        stream.process.kill()
        wait_until(lambda: tunnel.has_ended)


@pytest.mark.parametrize(
    "nonsense", [b"hello, world", b"D\0\0\0\1\xff\xff\xff\xff", b"O\0\0\0\1\0\0\0\1x"]
)
def test_a_relay_that_makes_no_sense_ends_the_tunnel(nonsense):
    class Garbled:
        chunks = iter([b"P\0\0\0\7\0\0\0\0", nonsense])

        def open_stream(self, command):
            pass

        def receive(self):
            return next(self.chunks, None)

    tunnel = Tunnel(Garbled(), serve=None)
    assert tunnel.open("unused") == 7
    wait_until(lambda: tunnel.has_ended)
