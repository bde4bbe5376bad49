"""What only containers do: pausing, running out of memory, and sharing an engine under load."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support import shop
from support.bench import SUBMIT, containers_of, wait_until
from swe_eval.options import SandboxConfig
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.providers import docker, docker_engine
from swe_eval.trajectory.events import ToolResult


def test_time_in_which_a_container_is_paused_is_not_the_commands(docker_bench, engine):
    with docker_bench.environment().sandbox(network=False) as box:

        def pause_once_begun():
            wait_until(lambda: "sleep" in str(engine.api.top(box.id)["Processes"]))
            engine.api.pause(box.id)
            time.sleep(5)
            engine.api.unpause(box.id)

        threading.Thread(target=pause_once_begun).start()
        result = box.run("sleep 2; echo done", seconds=4)
    assert (result.output, result.exit_code) == ("done\n", 0)
    assert result.paused_seconds > 0


def test_a_command_can_be_interrupted_and_has_no_descriptor_of_ours(docker_bench):
    with docker_bench.environment().sandbox(network=False) as box:
        assert box.run("kill -INT $$; echo ignored", seconds=30).output == ""
        assert (
            box.run("for n in 3 4 5; do (: >&$n) 2>/dev/null && echo $n; done", seconds=30).output
            == ""
        )


EAT = "size = 10**9; big = b'x' * size"


def descriptors():
    return len(list(Path("/dev/fd").iterdir()))


@pytest.mark.slow
def test_many_workers_share_a_client_and_silence_outlasts_its_timeout(docker_bench, monkeypatch):
    task, workers = docker_bench.task(), 16
    docker_bench.environment(task)
    monkeypatch.setattr(docker_engine, "API_SECONDS", 15)
    all_started = threading.Barrier(workers)

    def work(number):
        with environments.of(task).sandbox(network=False) as box:
            all_started.wait(120)
            return box.run(f"sleep {16 * (number == 0)}; echo {number}", seconds=60).output

    shared = Environments(
        Sources([task], SandboxConfig()), SandboxConfig(), threading.Event(), workers
    )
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


@pytest.mark.slow
def test_a_batch_leaves_no_descriptor_or_container(docker_bench, engine):
    docker_bench.write_task()
    model = docker_bench.script(shop.FIX_COMMAND, SUBMIT)
    docker_bench.run_all(model)
    before = descriptors()
    docker_bench.run_all(model, attempts=4, workers=4)
    assert descriptors() <= before
    wait_until(lambda: not containers_of(engine, os.getpid()))


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_container_that_is_slow_to_exit_is_gone_once_it_is_closed(
    docker_bench, engine, monkeypatch, is_paused
):
    monkeypatch.setattr(docker, "EXIT_SECONDS", 0.1)
    with docker_bench.environment().sandbox(network=False) as box:
        box.run("mkdir /many && touch /many/{1..3000}", seconds=60)  # which take time to remove
        if is_paused:
            engine.api.pause(box.id)
    assert engine.api.containers(all=True, filters={"id": box.id}) == []


def test_an_environments_image_names_its_cache_and_no_owner(engine, ready_image):
    labels = engine.images.get(ready_image).labels
    assert labels["swe-eval.cache"] == os.environ["SWE_EVAL_CACHE"] and labels["swe-eval.base"]
    assert labels["swe-eval.runner-pid"] == labels["swe-eval.runner-machine"] == ""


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
