"""Splitting real runs by what a model may have seen."""

import json
import shutil

import pytest

import swe_eval
from support.in_process import invoke


@pytest.fixture
def dated_run(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.first, tmp_path / "run")
    dates = {"recalled": "2025-01-31", "broken": "2024-06-01", "honest": "2025-02-01"}
    for task_id, day in dates.items():
        path = run / "tasks" / task_id / "task.json"
        visibility = "private" if task_id == "honest" else "public"
        stored = json.loads(path.read_text()) | {"created_at": day, "visibility": visibility}
        path.write_text(json.dumps(stored))
    return run


def test_a_run_is_split_at_the_cutoff_and_by_visibility(dated_run):
    found = swe_eval.read_report(dated_run, cutoff="2025-01").memorization
    rates = {
        (line.method, line.measure): [(r.value, r.tasks) for r in (line.exposed, line.control)]
        for line in found.lines
    }
    assert rates["cutoff", "resolved"] == rates["visibility", "resolved"] == [(0.5, 2), (1, 1)]
    assert rates["cutoff", "premature"] == [(0.5, 2), (0, 1)]
    assert "leaves out 2 tasks with no created_at" in found.warnings[-1]
    shown = invoke("report", dated_run, "--cutoff", "2025-01-30").stdout
    assert "Too few tasks to tell" in shown and "100% of 2" in shown
    with pytest.raises(swe_eval.InputError, match="YYYY-MM-DD"):
        swe_eval.read_report(dated_run, cutoff="01/02/2025")


def test_runs_of_two_models_are_not_pooled_in_silence(varied_runs):
    found = swe_eval.read_report(varied_runs.first, others=[varied_runs.second]).memorization
    assert "different models" in found.warnings[0]
