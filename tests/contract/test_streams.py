"""The second stream, which a sandbox serves while a command runs."""

import os
from concurrent.futures import ThreadPoolExecutor

from support.streams import ask_through_stream, read_to_end, read_until


def test_a_running_command_gets_an_answer_from_the_host(each_bench):
    with each_bench.environment().sandbox(network=False) as sandbox:
        assert ask_through_stream(sandbox, sandbox.open_stream) == "asked ping, was told pong\n"


def test_the_stream_carries_any_bytes_both_ways_and_ends_with_its_command(each_bench):
    data = os.urandom(2_000_000)
    with each_bench.environment().sandbox(network=False) as sandbox, ThreadPoolExecutor() as pool:
        sandbox.run("sleep 600 >/dev/null &", seconds=30)  # which must not hold the stream open
        stream = sandbox.open_stream(f"echo noise >&2; head -c {len(data)}")
        sent = pool.submit(stream.send, data)
        assert read_to_end(stream) == data
        sent.result()


def test_the_stream_outlives_a_timeout_and_ends_with_the_other_processes(each_bench):
    with each_bench.environment().sandbox(network=False) as sandbox:
        stream = sandbox.open_stream("cat")
        assert sandbox.run("sleep 600", seconds=0.3).exit_code is None
        stream.send(b"still here\n")
        assert read_until(stream, b"\n") == b"still here\n"
        sandbox.end_processes()
        assert read_to_end(stream) == b""
