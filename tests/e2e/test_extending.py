"""A sandbox provider, an agent and an observer that are added from outside."""

from pathlib import Path
from typing import ClassVar

import pytest

import swe_eval
from support import bug_files, shop, toy_provider
from support.bench import Bench
from support.files import write_tree
from support.in_process import invoke
from support.machine import lacking
from swe_eval.agents.base import AGENTS
from swe_eval.sandbox.providers import bubblewrap
from swe_eval.util.registry import installed


@pytest.fixture
def copy_bench(tmp_path, monkeypatch):
    """With the provider `copy`, found through an entry point."""
    if problem := bubblewrap.problem():
        lacking(problem)
    files = {
        "METADATA": "Name: copying\nVersion: 1",
        "entry_points.txt": "[swe_eval.sandboxes]\ncopy = support.toy_provider:CopyProvider",
    }
    monkeypatch.syspath_prepend(write_tree(tmp_path / "site/copying-1.dist-info", files).parent)
    installed.cache_clear()
    yield Bench(tmp_path, "copy")
    installed.cache_clear()


def test_an_installed_provider_runs_and_grades_and_is_known_not_to_isolate(copy_bench, caplog):
    task = copy_bench.task()
    fixed = copy_bench.run(shop.FIX_COMMAND, task=task, keep=True)
    assert fixed.outcome == "resolved" and "provider does not keep sandboxes" in caplog.text
    assert copy_bench.run("touch other", task=task).outcome == "unresolved"
    assert "copy, NOT isolated" in invoke("report", fixed.path).stdout
    assert "copy: it does NOT isolate" in invoke("doctor", "--sandbox", "copy").stdout
    assert swe_eval.execute_again(fixed.path, task.id).same_patch


def test_an_unknown_provider_is_refused_with_the_nearest(copy_bench):
    with pytest.raises(swe_eval.InputError, match=r"provider 'cpy'. Did you mean 'copy'"):
        copy_bench.run(sandbox="cpy")


class ScriptedAgent:
    tools: ClassVar = []
    plugins: ClassVar = {}
    can_use_checkpoint = False

    def __init__(self, scaffold, places):
        self._command = scaffold.agent_options["command"]

    def solve(self, assignment):
        assignment.workspace.run(self._command, seconds=30, max_output=100)


def test_an_agent_in_the_table_is_chosen_by_its_name(bench, monkeypatch):
    monkeypatch.setitem(AGENTS.built_in, "scripted", f"{__name__}:ScriptedAgent")
    overrides = {"agent": "scripted", "agent_options.command": shop.FIX_COMMAND}
    assert bench.run(overrides=overrides).outcome == "resolved"


class Recorder(swe_eval.Observer):
    def __init__(self):
        self.news, self.events, self.plans = [], [], []

    def on_progress(self, progress):
        if progress.news:
            self.news.append((progress.done, progress.total, progress.news))

    def on_event(self, task_id, attempt, event):
        self.events.append((task_id, attempt, event.type))

    def on_plan(self, plan):
        self.plans.append(plan)


def test_an_observer_is_told_of_the_plan_the_steps_and_each_result(bench, caplog):
    caplog.set_level("INFO", "swe_eval")
    task, model, recorder = bench.task(), bench.script({"submit": True}), Recorder()
    bench.run_all(model, dry_run=True, observer=recorder)
    assert recorder.plans[0].startswith("run    discount #1\n") and not recorder.news
    bench.run(task=task, model=model, observer=recorder)
    assert recorder.news == [(1, 1, "discount #1: unresolved (no_patch)")]
    assert recorder.events[-1] == ("discount", 1, "stop")
    assert "[1/1]" not in caplog.text


class Faulty(swe_eval.Observer):
    def on_progress(self, progress):
        raise KeyError("progress")

    def on_event(self, task_id, attempt, event):
        raise KeyError("event")


def test_an_observers_own_bug_is_named_once_and_costs_no_attempt(bench, caplog):
    assert bench.run(shop.FIX_COMMAND, observer=Faulty()).outcome == "resolved"
    for method in ("on_progress", "on_event"):
        assert caplog.text.count(f"Faulty.{method} raised KeyError") == 1
    with pytest.raises(swe_eval.InputError, match="give an instance of"):
        bench.run(observer=Faulty)


@pytest.mark.parametrize("example", [toy_provider, bug_files])
def test_the_architecture_page_shows_the_examples_that_are_tested(example):
    _, code = Path(example.__file__).read_text().split("\n\n", 1)
    assert (
        f"```python\n{code}```" in (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    )
