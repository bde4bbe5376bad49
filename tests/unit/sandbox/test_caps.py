"""Which caps can be applied with no cgroup, and how a run keeps those that could not."""

import os
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from swe_eval.sandbox.caps import merge_missing_caps, missing_process_caps, reserve_cores
from swe_eval.store.records import RunConfig
from swe_eval.store.resume import outdated_tasks, register, task_record
from swe_eval.store.run_folder import RunFolder


@pytest.mark.parametrize(
    ("uid", "kernel", "in_user_namespace", "is_capped"),
    [
        (1000, "5.14.0-427.el9.x86_64", True, True),
        (1000, "6.1.0", False, False),
        (1000, "4.18.0-553.el8_10.x86_64", True, False),
        (0, "6.1.0", True, False),
    ],
)
def test_processes_are_capped_only_where_the_limit_counts_one_sandbox(
    monkeypatch, uid, kernel, in_user_namespace, is_capped
):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "getuid", lambda: uid)
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release=kernel))
    missing = missing_process_caps(in_user_namespace=in_user_namespace, can_pin=True)
    assert missing == (["total memory"] if is_capped else ["total memory", "processes"])


def test_sandboxes_share_no_core_while_the_job_has_a_free_one(monkeypatch):
    granted = set(range(100, 132))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: granted, raising=False)
    with ExitStack() as running:
        taken = {core for _ in range(15) for core in running.enter_context(reserve_cores(1.5))}
        for _ in range(3):
            with reserve_cores(2) as cores:
                assert set(cores) == granted - taken


def test_no_cap_on_memory_says_all_that_no_cap_on_its_total_would():
    assert merge_missing_caps(["processes", "total memory"], ["memory"]) == ["memory", "processes"]


@pytest.mark.parametrize(
    ("first", "second", "stored"),
    [
        (["processes"], ["CPU"], ["CPU", "processes"]),
        (["CPU"], [], ["CPU"]),
        ([], [], []),
        (None, [], None),
    ],
)
def test_a_run_resumes_on_another_machine_and_keeps_what_either_lacked(
    bench, first, second, stored
):
    task, run = bench.task(), RunFolder(bench.new_path("run"))
    records = {task.id: task_record(task, 1)}
    for missing in (first, second):
        config = RunConfig(
            command="run", model="m", sandbox="docker", isolated=True, missing_caps=missing
        )
        assert outdated_tasks(run, config, records, [], redo=False) == set()
        register(run, config, [task], records, set(), lambda attempt: False)
    assert RunFolder(run.path).config().missing_caps == stored
