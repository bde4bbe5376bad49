"""--executor ray, on a real cluster."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import lacking, remove_cache

import swe_eval
from support import shop
from support.bench import SUBMIT, Bench, attempts_that_said, cli, wait_until
from support.cluster import HEAD, WORKER, start_on, two_nodes
from swe_eval.runs.stored.folder import RunFolder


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


def test_a_worker_that_is_killed_with_its_children_leaves_no_folder():
    as_ray_does = """
import os
from swe_eval.sandbox.owner import temporary_folder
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
