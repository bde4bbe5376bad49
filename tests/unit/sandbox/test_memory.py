"""Finding the kernel's count of the processes that it has killed for memory."""

import pytest

from support.files import write_tree
from swe_eval.sandbox.memory import count_kernel_kills

COUNTERS = {
    "proc/vmstat": "pgfault 7\noom_kill 90\n",
    "sys/fs/cgroup/job/memory.events": "oom 8\noom_kill 2\noom_group_kill 0\n",
    "sys/fs/cgroup/memory/job/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n",
}


@pytest.mark.parametrize(
    ("cgroups", "count"),
    [
        ("0::/job\n", 2),
        ("0::/job/step\n", 2),
        ("5:cpu:/\n4:memory:/job\n0::/\n", 1),
        ("0::/\n", 90),
    ],
)
def test_kills_are_counted_in_the_nearest_cgroup_or_else_on_the_machine(tmp_path, cgroups, count):
    root = write_tree(tmp_path, COUNTERS | {"proc/self/cgroup": cgroups})
    assert count_kernel_kills(root) == count
