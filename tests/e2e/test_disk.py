"""The cap on what a sandbox writes."""

from support import shop
from swe_eval.util.files import MIB

WRITES_ON = "while :; do head -c 4M /dev/zero >$(mktemp); done"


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
