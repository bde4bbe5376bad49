"""--executor ray, on a real cluster."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, Bench, attempts_that_said, cli, wait_until
from support.cluster import HEAD, WORKER, start_on, two_nodes
from support.machine import lacking, remove_cache
from support.programs import program_scaffold
from swe_eval.store.run_folder import RunFolder


@pytest.fixture
def cluster(ready_image, tmp_path):
    if os.geteuid() or not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        lacking("needs root and iproute2, for network namespaces")
    bench = Bench(tmp_path / "driver", image=ready_image)
    bench.folder.mkdir()
    with two_nodes(tmp_path, unshared=bench.folder) as (head, worker):
        yield bench, head, worker
    for node in (head, worker):
        remove_cache(node.cache)


def test_a_node_that_dies_mid_run_loses_nothing(cluster):
    bench, head, worker = cluster
    folder = bench.write_task(image=None, dockerfile="Dockerfile")
    (folder / "Dockerfile").write_text(f"FROM {bench.image}\n")
    model = bench.script(shop.FIX_COMMAND, "sleep 8", SUBMIT)
    run = bench.new_path("run")
    with start_on(head, "run", bench.tasks, "-m", model, "-o", run, "-k4", "-j4") as driver:
        wait_until(lambda: driver.poll() is not None or attempts_that_said(run, "sleep 8") == 4)
        worker.kill()
        printed, said = driver.communicate(timeout=300)
    assert driver.returncode == 0 and printed.startswith("task "), said
    for address in (HEAD, WORKER):
        assert f"sending its repository to node {address}" in said
    assert "moves to another node" in said
    report = swe_eval.read_report(run)
    assert [(a.attempt, a.outcome, a.steps) for a in report.attempts] == [
        (number, "resolved", 3) for number in (1, 2, 3, 4)
    ]
    assert attempts_that_said(run, '"restored"') and not list(RunFolder(run).discarded())


@pytest.mark.slow
def test_a_program_on_a_node_reaches_the_gateway_and_can_be_stopped(bench):
    import ray

    scaffold = program_scaffold(bench, silence_seconds=10)
    with ray.init(address="local", num_cpus=1, include_dashboard=False):
        done = bench.run(shop.FIX_COMMAND, "sleep 600", scaffold=scaffold, executor="ray")
    assert (done.outcome, done.result.stop_reason) == ("resolved", "agent_hung")


def test_a_worker_that_is_killed_with_its_children_leaves_no_folder():
    as_ray_does = """
import os
from swe_eval.util.ownership import temporary_folder
with temporary_folder() as folder:
    print(folder, flush=True)
    for pid in open(f"/proc/self/task/{os.getpid()}/children").read().split():
        os.kill(int(pid), 9)
    os.kill(os.getpid(), 9)
"""
    done = subprocess.run([sys.executable, "-c", as_ray_does], capture_output=True, text=True)
    assert done.returncode == -9, done.stderr
    wait_until(lambda: not Path(done.stdout.strip()).exists())


def test_a_cluster_that_is_not_there_is_one_message(bench, closed_port):
    where = ["--executor", "ray", "--ray-address", f"127.0.0.1:{closed_port}"]
    done = cli("grade", bench.write_task(), "--gold", "-o", bench.new_path("run"), *where)
    assert done.returncode == 2 and "cannot join a cluster" in done.stderr


# Ray was imported first, and sees 'uv run' above it. It goes as far as to look for the cluster,
# by when it has settled what to upload.
JOINING = """
import json, os, ray
from ray._private import services
from ray._private.runtime_env import uv_runtime_env_hook
from swe_eval.sandbox.providers import ray as cluster

class Settled(Exception):
    pass

def stop(*arguments):
    raise Settled

def hook(settings):
    return {"working_dir": "."}

def print_settings(connect):
    jobs.clear()
    try:
        connect()
    except Settled:
        print(json.dumps(jobs[0].runtime_env))

jobs, JobConfig = [], ray.job_config.JobConfig
def new_job(self, *arguments, create=JobConfig.__init__, **options):
    create(self, *arguments, **options)
    jobs.append(self)

JobConfig.__init__, services.canonicalize_bootstrap_address = new_job, stop
uv_runtime_env_hook._get_uv_run_cmdline = lambda: json.loads(os.environ["ABOVE"])
print_settings(lambda: ray.init("auto"))
print_settings(lambda: cluster._connect("auto"))
print_settings(ray.init)  # as Ray does by itself, for a call that comes after shutdown
"""
JOB = {"runtime_env": {"working_dir": ".", "py_modules": ["."], "env_vars": {"A": "b"}}}


@pytest.mark.parametrize(
    ("variables", "kept"),
    [
        ({"ABOVE": '["uv", "run", "swe-eval"]', "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "1"}, {}),
        ({"RAY_RUNTIME_ENV_HOOK": "__main__.hook"}, {}),
        ({"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(JOB)}, {"env_vars": {"A": "b"}}),
    ],
    ids=["uv", "hook", "job"],
)
def test_ray_is_not_left_to_upload_the_working_folder(tmp_path, variables, kept):
    environment = os.environ | {"ABOVE": "null"} | variables
    done = subprocess.run(
        [sys.executable, "-c", JOINING], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    by_itself, ours, later = map(json.loads, done.stdout.splitlines())
    assert by_itself["working_dir"]
    for settings in (ours, later):
        assert {name: value for name, value in settings.items() if value} == kept
