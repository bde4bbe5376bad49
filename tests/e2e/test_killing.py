"""Ctrl-C, SIGTERM and kill -9, and cleaning up after them."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, attempts_that_said, cli, containers_of, started, wait_until
from swe_eval import InputError
from swe_eval.util import ownership


@pytest.fixture
def own_tmp(tmp_path):
    """An environment whose temporary folder no other test cleans."""
    (tmp_path / "tmp").mkdir()
    return os.environ | {"TMPDIR": str(tmp_path / "tmp")}


def test_the_first_ctrl_c_lets_running_attempts_finish_and_starts_no_more(docker_bench):
    model = docker_bench.script("sleep 2", shop.FIX_COMMAND, SUBMIT)
    run = docker_bench.new_path("run")
    with started("run", docker_bench.write_task(), "-m", model, "-o", run, "-k5", "-j2") as process:
        wait_until(lambda: attempts_that_said(run, "sleep 2"))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 130
    summary = swe_eval.read_report(run).summary
    assert (summary.resolved, summary.not_started, summary.stopped) == (2, 3, "It was interrupted.")


@pytest.mark.parametrize(
    ("signals", "status"),
    [([signal.SIGINT] * 2, 130), ([signal.SIGTERM], 143), ([signal.SIGKILL], -9)],
)
def test_a_run_stopped_at_once_is_readable_and_leaves_nothing_and_spares_others(
    docker_bench, engine, own_tmp, signals, status
):
    model, run = docker_bench.script("ls", "sleep 600", SUBMIT), docker_bench.new_path("run")
    arguments = ["run", docker_bench.write_task(), "-m", model, "-o", run]
    temporary = Path(own_tmp["TMPDIR"])
    with (
        docker_bench.environment().sandbox(network=False) as of_another_run,
        started(*arguments, env=own_tmp, stderr=subprocess.PIPE) as process,
    ):
        wait_until(lambda: attempts_that_said(run, "sleep 600"))
        assert containers_of(engine, process.pid) and any(temporary.iterdir())
        with pytest.raises(InputError, match="another swe-eval is writing"):
            docker_bench.run(model=model, output=run)
        for number in signals[:-1]:
            os.killpg(process.pid, number)
            assert any(b"Ctrl-C again" in line for line in process.stderr)
        os.killpg(process.pid, signals[-1])
        assert process.wait(50) == status
        wait_until(lambda: not (containers_of(engine, process.pid) or any(temporary.iterdir())))
        assert of_another_run.run("echo alive", seconds=60).output == "alive\n"
    with (run / "attempts/discount/1/trajectory.jsonl").open("a") as file:
        file.write('{"type": "tool_res')
    report = cli("report", run, "--format", "json")
    [attempt] = json.loads(report.stdout)["attempts"]
    assert (report.returncode, attempt["outcome"], attempt["steps"]) == (0, "ungraded", 2)
    assert "$ sleep 600" in cli("replay", run).stdout


def test_a_container_that_was_made_and_never_started_goes_too(docker_bench, engine, ready_image):
    killed_in_between = f"""
import os, threading, docker, swe_eval
from swe_eval.options import SandboxConfig
from swe_eval.sandbox.provider import ProviderContext
from swe_eval.sandbox.providers.docker import DockerProvider
docker.APIClient.start = lambda api, id: (print(id, flush=True), os.killpg(0, 9))
[task] = swe_eval.load_tasks("{docker_bench.write_task()}")
provider = DockerProvider(ProviderContext(SandboxConfig(), threading.Event()))
provider.start_base("{ready_image}", task, False).__enter__()
"""
    command = [sys.executable, "-c", killed_in_between]
    made = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert made.returncode == -9 and made.stdout, made.stderr
    wait_until(lambda: not engine.api.containers(all=True, filters={"id": made.stdout.strip()}))


def test_a_batch_killed_at_random_moments_ends_as_an_undisturbed_one(docker_bench, engine):
    scripts = docker_bench.new_path("scripted")
    scripts.mkdir()
    for name, edit in {"a": shop.FIX_COMMAND, "b": "echo 'def (' >>shop/cart.py", "c": ":"}.items():
        docker_bench.write_task(name)
        steps = [{"bash": command} for command in ("ls", "sleep 0.2", edit, "git diff")]
        (scripts / f"{name}.yaml").write_text(json.dumps({"steps": [*steps, SUBMIT]}))
    calm = docker_bench.run_all(f"replay:{scripts}", attempts=2, workers=3)
    run, chance, killed, graded = docker_bench.new_path("run"), random.Random(7), [], {}
    arguments = ["run", docker_bench.tasks, "-m", f"replay:{scripts}", "-o", run, "-k2", "-j2"]

    def files():
        return {(top, name) for top, _, names in os.walk(run) for name in names}

    # One kill is sure to fall in the middle of an attempt, so that one has to be restored.
    with started(*arguments, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: attempts_that_said(run, "sleep 0.2"))
    killed.append(process.pid)
    while True:
        # Moments are counted in new files, so that they fall alike on a slow machine and a fast.
        before, new_files = files(), chance.randint(2, 14)
        with started(*arguments, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and len(files() - before) < new_files:
                time.sleep(0.005)
            with suppress(subprocess.TimeoutExpired):
                process.wait(chance.uniform(0, 0.3))
        if process.returncode != -9:
            break
        killed.append(process.pid)
        if (run / "run.json").exists():
            assert swe_eval.read_report(run).summary.errors == 0
        for path in run.glob("attempts/*/*/grade.json"):
            graded.setdefault(path, path.stat().st_ino)

    assert process.returncode == 0 and len(killed) >= 4 and attempts_that_said(run, '"restored"')
    disturbed, undisturbed = swe_eval.read_report(run), swe_eval.read_report(calm)
    timings = {"attempts": {"__all__": {"seconds"}}}
    assert disturbed.model_dump(exclude=timings) == undisturbed.model_dump(exclude=timings)
    assert (len(disturbed.attempts), disturbed.summary.resolved) == (6, 2)
    for patch in calm.glob("attempts/*/*/patch.diff"):
        assert (run / patch.relative_to(calm)).read_bytes() == patch.read_bytes()
    assert graded == {path: path.stat().st_ino for path in graded}  # none was graded twice
    wait_until(lambda: not any(containers_of(engine, pid) for pid in killed))


def test_clean_takes_what_is_kept_or_abandoned_and_leaves_the_rest(
    docker_bench, bench, engine, own_tmp, sole_cleaner
):
    def keep(where):
        model = where.script("echo found >clue", SUBMIT)
        arguments = [where.write_task(), "-m", model, "-o", where.new_path(where.sandbox), "--keep"]
        said = cli("run", *arguments, *where.flags(), env=own_tmp).stderr
        return re.search("is kept until 'swe-eval clean': (.*)", said)[1]

    container = engine.containers.get(keep(docker_bench).split()[-2])
    assert container.exec_run("cat /testbed/clue").output == b"found\n"
    look = f"{keep(bench)} && cat clue"
    assert subprocess.getoutput(look) == "found"
    with subprocess.Popen(["true"]) as gone:
        labels = ownership.labels() | {ownership.PID_LABEL: str(gone.pid)}
    abandoned = engine.containers.create(docker_bench.image, labels=labels)
    elsewhere = labels | {ownership.MACHINE_LABEL: "another"}
    not_ours = [engine.containers.create(docker_bench.image, labels=x) for x in ({}, elsewhere)]
    try:
        with docker_bench.environment(docker_bench.task()).sandbox(network=False) as in_use:
            said = cli("clean", env=own_tmp).stdout
            assert in_use.run("echo alive", seconds=60).output == "alive\n"
        assert container.name in said and abandoned.name in said
        assert subprocess.getstatusoutput(look)[0] != 0
        wait_until(lambda: not engine.api.containers(all=True, filters={"id": container.id}))
    finally:
        for spared in not_ours:
            spared.remove()  # fails if it was not spared
