"""Limits on memory, processes and disk."""

from support import shop
from swe_eval import read_report
from swe_eval.report.summary import summary_lines


def test_an_agent_that_writes_past_the_cap_fails_alone(each_bench):
    each_bench.write_task("flood", disk_mb=32)
    each_bench.write_task("modest", disk_mb=999)
    flood = "for n in 1 2 3 4 5 6; do head -c 10M /dev/zero >$(mktemp); done"
    run = each_bench.run_all(each_bench.script(flood, shop.FIX_COMMAND, {"submit": True}))
    results = {each.task_id: (each.outcome, each.stop_reason) for each in read_report(run).attempts}
    assert results == {"flood": ("unresolved", "out_of_disk"), "modest": ("resolved", "submitted")}


def test_a_command_that_wants_too_much_memory_fails_alone(isolated_bench):
    task = isolated_bench.task(memory_mb=256)
    hold = "python -c 'import time; held = b\"x\" * 10**9; time.sleep(9)'"
    attempt = isolated_bench.run(hold, shop.FIX_COMMAND, task=task)
    assert not attempt.outputs[0].endswith("[exit code 0]")
    assert attempt.outcome == "resolved"


START_MANY = 'python -c \'import subprocess as s; [s.Popen(["sleep", "9"]) for _ in range(60)]\''


def test_processes_are_capped_or_the_report_says_that_they_are_not(isolated_bench):
    attempt = isolated_bench.run(START_MANY, task=isolated_bench.task(processes=40))
    is_capped = "Resource temporarily unavailable" in attempt.outputs[0]
    assert ("processes" not in attempt.report.run.missing_caps) == is_capped
    [line] = (line for line in summary_lines(attempt.report) if line.label == "Sandbox")
    assert ("processes" not in line.text) == is_capped
