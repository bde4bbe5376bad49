"""The Docker engine under load, behind a context, and out of memory."""

import hashlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support import shop
from support.bench import SUBMIT, containers_of, wait_until
from swe_eval import InputError
from swe_eval.runs.machines.environments import Environments
from swe_eval.runs.machines.sources import Sources
from swe_eval.sandbox import engine as engine_module
from swe_eval.sandbox.docker import _Frames
from swe_eval.sandbox.machine import Machine
from swe_eval.trajectory.events import ToolResult

EAT = "size = 10**9; big = b'x' * size"


def descriptors():
    return len(list(Path("/dev/fd").iterdir()))


@pytest.mark.slow
def test_many_workers_share_a_client_and_silence_outlasts_its_timeout(docker_bench, monkeypatch):
    task, workers = docker_bench.task(), 16
    docker_bench.environment(task)
    monkeypatch.setattr(engine_module, "API_SECONDS", 15)
    all_started = threading.Barrier(workers)

    def work(number):
        with environments.of(task).sandbox(network=False) as box:
            all_started.wait(120)
            return box.run(f"sleep {16 * (number == 0)}; echo {number}", seconds=60).output

    shared = Environments(Sources([task], Machine()), Machine(), threading.Event(), workers)
    with closing(shared) as environments, ThreadPoolExecutor(workers) as pool:
        assert list(pool.map(work, range(workers))) == [f"{n}\n" for n in range(workers)]


@pytest.mark.slow
def test_hundreds_of_commands_lose_no_output_and_leave_no_process(docker_bench):
    with docker_bench.environment().sandbox(network=False) as box:
        held = "ls /proc/1/fd | wc -l; ls -d /proc/[0-9]* | wc -l"
        before = box.run(held, seconds=30).output.split()
        assert all(box.run(f"printf {n}", seconds=30).output == str(n) for n in range(500))
        after = box.run(held, seconds=30).output.split()
    assert all(int(new) <= int(old) + 2 for old, new in zip(before, after, strict=True))


def test_output_survives_however_the_engine_splits_or_joins_its_frames():
    class Wire:
        def __init__(self, pieces):
            self.recv, self.settimeout = lambda size: next(pieces, b""), lambda seconds: None

    frames = (b"one", b"", b"two" * 50)
    stream = b"".join(b"\1\0\0\0" + len(frame).to_bytes(4) + frame for frame in frames)
    for size in (1, 7, 8, 11, len(stream)):
        connection = _Frames(Wire(stream[i : i + size] for i in range(0, len(stream), size)))
        assert b"".join(iter(connection.receive, b"")) == b"".join(frames)


@pytest.mark.slow
def test_a_batch_leaves_no_descriptor_or_container(docker_bench, engine):
    docker_bench.write_task()
    model = docker_bench.script(shop.FIX_COMMAND, SUBMIT)
    docker_bench.run_all(model)
    before = descriptors()
    docker_bench.run_all(model, attempts=4, workers=4)
    assert descriptors() <= before
    wait_until(lambda: not containers_of(engine, os.getpid()))


def test_an_environments_image_names_its_cache_and_no_owner(engine, ready_image):
    labels = engine.images.get(ready_image).labels
    assert labels["swe-eval.cache"] == os.environ["SWE_EVAL_CACHE"] and labels["swe-eval.base"]
    assert labels["swe-eval.runner-pid"] == labels["swe-eval.runner-machine"] == ""


@pytest.mark.parametrize(
    ("current", "variables", "said"),
    [
        ("first", {}, r"first.sock \(the Docker context 'first'\)"),
        ("first", {"DOCKER_CONTEXT": "second"}, "second.sock"),
        (None, {"DOCKER_CONTEXT": "second"}, "second.sock"),
        ("first", {"DOCKER_CONTEXT": "second", "DOCKER_HOST": "unix://{}/own.sock"}, "own.sock"),
        ("first", {"DOCKER_CONTEXT": "", "DOCKER_HOST": ""}, "first.sock"),
        ("first", {"DOCKER_CONTEXT": "misspelt"}, "context 'misspelt' cannot be read"),
        ("removed", {}, "context 'removed' cannot be read"),
        (None, {"DOCKER_HOST": "tpc://{}"}, "Invalid bind address"),
    ],
)
def test_the_engine_is_the_one_that_the_docker_command_would_use(
    tmp_path, monkeypatch, current, variables, said
):
    for name in ("first", "second"):
        folder = tmp_path / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest()
        folder.mkdir(parents=True)
        endpoint = {"Host": f"unix://{tmp_path}/{name}.sock", "SkipTLSVerify": False}
        context = {"Name": name, "Metadata": {}, "Endpoints": {"docker": endpoint}}
        (folder / "meta.json").write_text(json.dumps(context))
    if current:  # 'docker context create' alone writes no config.json
        (tmp_path / "config.json").write_text(json.dumps({"currentContext": current}))
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    for name, value in (variables | {"DOCKER_CONFIG": "{}"}).items():
        monkeypatch.setenv(name, value.format(tmp_path))
    with pytest.raises(InputError, match=said):
        engine_module.connect()


@pytest.fixture
def hungry(docker_bench):
    return lambda *steps: docker_bench.run(*steps, task=docker_bench.task(memory_mb=128))


def test_a_command_that_runs_out_of_memory_is_told_so_and_a_mere_kill_is_not(hungry):
    attempt = hungry(f'python -c "{EAT}"', "kill -9 $$")
    assert attempt.outputs[0].endswith("[killed: out of memory]")
    assert attempt.outputs[1].endswith("[exit code 137]")
    flags = [event.out_of_memory for event in attempt.events if isinstance(event, ToolResult)]
    assert flags == [True, False, False]


def test_tests_that_run_out_of_memory_are_told_apart_from_other_endings(hungry):
    attempt = hungry(shop.FIX_COMMAND, f'echo "{EAT}" >>shop/prices.py')
    assert (attempt.outcome, attempt.grade.ending) == ("unresolved", "out_of_memory")
    assert "ran out of memory" in attempt.evidence
