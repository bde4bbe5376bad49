"""The cap on what a sandbox writes."""

from types import SimpleNamespace

import pytest

from support import shop
from swe_eval import read_report
from swe_eval.errors import InfrastructureError
from swe_eval.files import MIB
from swe_eval.sandbox import disk
from swe_eval.sandbox.sandbox import OutOfDisk

WRITES_ON = "while :; do head -c 4M /dev/zero >$(mktemp); done"


def test_an_agent_that_writes_past_the_cap_fails_alone(each_bench):
    each_bench.write_task("flood", disk_mb=32)
    each_bench.write_task("modest", disk_mb=999)
    flood = "for n in 1 2 3 4 5 6; do head -c 10M /dev/zero >$(mktemp); done"
    run = each_bench.run_all(each_bench.script(flood, shop.FIX_COMMAND, {"submit": True}))
    results = {each.task_id: (each.outcome, each.stop_reason) for each in read_report(run).attempts}
    assert results == {"flood": ("unresolved", "out_of_disk"), "modest": ("resolved", "submitted")}


def test_one_file_cannot_outgrow_the_cap_between_two_looks(docker_bench):
    task = docker_bench.task(disk_mb=32)
    with docker_bench.environment(task).sandbox(network=False) as box:
        result = box.run("ulimit -f unlimited; fallocate -l 1G big; stat -c %s big", seconds=30)
    assert int(result.output.split()[-1]) <= 32 * MIB


def test_a_patch_that_writes_without_end_is_stopped_in_its_tests(docker_bench):
    flood = f"import subprocess\nsubprocess.call({WRITES_ON!r}, shell=True)\n"
    changes = {"shop/prices.py": shop.FIXED + flood}
    attempt = docker_bench.grade(changes, docker_bench.task(disk_mb=32))
    assert (attempt.outcome, attempt.grade.ending) == ("unresolved", "out_of_disk")
    assert "its cap of 32 MB" in attempt.evidence


@pytest.mark.parametrize(
    ("free", "written", "error"),
    [(10**6, 99, None), (10**6, 100, OutOfDisk), (120, 59, None), (120, 60, InfrastructureError)],
)
def test_a_small_disk_is_not_the_agents_fault(monkeypatch, tmp_path, free, written, error):
    aborted = []
    box = SimpleNamespace(written_bytes=lambda: written * MIB, abort=aborted.append)
    monkeypatch.setattr(disk, "_free_bytes", lambda _: free * MIB)
    watch = disk.DiskWatch(box, tmp_path, cap_mb=100)
    monkeypatch.setattr(disk, "_free_bytes", lambda _: (free - written) * MIB)
    watch.check()
    assert [type(each) for each in aborted] == [error] * bool(error)
