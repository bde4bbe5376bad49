"""Limits on memory and disk."""

from support import shop
from swe_eval import read_report


def test_an_agent_that_writes_past_the_cap_fails_alone(each_bench):
    each_bench.write_task("flood", disk_mb=32)
    each_bench.write_task("modest", disk_mb=999)
    flood = "for n in 1 2 3 4 5 6; do head -c 10M /dev/zero >$(mktemp); done"
    run = each_bench.run_all(each_bench.script(flood, shop.FIX_COMMAND, {"submit": True}))
    results = {each.task_id: (each.outcome, each.stop_reason) for each in read_report(run).attempts}
    assert results == {"flood": ("unresolved", "out_of_disk"), "modest": ("resolved", "submitted")}


def test_a_command_that_wants_too_much_memory_fails_alone(isolated_bench):
    task = isolated_bench.task(memory_mb=256)
    attempt = isolated_bench.run("python -c 'b\"x\" * 10**9'", shop.FIX_COMMAND, task=task)
    assert not attempt.outputs[0].endswith("[exit code 0]")
    assert attempt.outcome == "resolved"
