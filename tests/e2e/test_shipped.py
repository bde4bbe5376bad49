"""The shipped tasks, and the demo that runs on them."""

import os
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pytest

import swe_eval
from support.bench import cli
from support.files import PROJECT
from swe_eval.patch.diff import read_diff
from swe_eval.util.files import shipped_path


@pytest.fixture
def from_a_wheel(tmp_path):
    """Runs the command as pip installs it, outside the checkout, on a machine with no engine."""
    site = tmp_path / "site packages"
    install = ["install", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, PROJECT], check=True)
    variables = {"PYTHONPATH": str(site), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    return partial(cli, env=os.environ | variables, cwd=tmp_path)


def test_the_installed_demo_needs_no_engine_and_shows_each_headline_result(from_a_wheel, tmp_path):
    assert "examples/mini.py" in from_a_wheel("scaffolds", "show", "shipped/examples/mini").stdout
    assert from_a_wheel("scaffolds", "new", "mine").returncode == 0
    assert "jest" in from_a_wheel("tasks", "show", "shipped/polyglot").stdout
    done = from_a_wheel("demo", "-o", tmp_path / "run")
    assert done.returncode == 0 and "site packages/swe_eval/shipped" in done.stdout, done.stderr
    assert "Sandbox: local" in done.stderr and "scripted" in done.stderr
    assert Path(done.stdout.split()[-1]).read_text().startswith("<!doctype html>")
    attempts = swe_eval.read_report(tmp_path / "run").attempts
    assert {a.task_id: a.failure.category if a.failure else a.outcome for a in attempts} == {
        "ledger-december": "syntax",
        "ledger-repayment": "tool_use",
        "ledger-split": "single_file_semantic",
        "ledger-yen": "resolved",
        "rota-accents": "resolved",
        "rota-cover": "context_overflow",
        "rota-fortnight": "resolved",
        "rota-overnight": "multi_file_semantic",
    }
    assert [a.task_id for a in attempts if a.targeting.verdict == "premature"] == ["rota-fortnight"]


def test_every_shipped_task_is_valid(bench):
    tasks = swe_eval.load_tasks(shipped_path("tasks"))
    checks = swe_eval.validate(tasks, repeats=1, **bench.where)
    assert [(check.valid, check.warnings) for check in checks] == [(True, [])] * 8
    assert sum(len(read_diff(task.gold_patch)) > 1 for task in tasks) == 4


@pytest.mark.slow
def test_every_shipped_task_in_another_language_is_valid_in_a_container(polyglot_bench):
    tasks = swe_eval.load_tasks(shipped_path("tasks") / "polyglot")
    checks = swe_eval.validate(tasks, repeats=1, image=polyglot_bench.image)
    assert [(check.valid, check.warnings) for check in checks] == [(True, [])] * 6
    kinds = {(task.spec.runner, len(read_diff(task.gold_patch)) > 1) for task in tasks}
    assert kinds == set(product(("go", "node", "jest"), (False, True)))
