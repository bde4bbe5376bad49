"""Splits of a run, and how the lines of evidence are read."""

import json
import random
import shutil
from fractions import Fraction

import pytest

import swe_eval
from support.bench import cli
from swe_eval.report.memorization.lines import line_of, read_together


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
    shown = cli("report", dated_run, "--cutoff", "2025-01-30").stdout
    assert "Too few tasks to tell" in shown and "100% of 2" in shown
    with pytest.raises(swe_eval.InputError, match="YYYY-MM-DD"):
        swe_eval.read_report(dated_run, cutoff="01/02/2025")


def test_runs_of_two_models_are_not_pooled_in_silence(varied_runs):
    found = swe_eval.read_report(varied_runs.first, others=[varied_runs.second]).memorization
    assert "different models" in found.warnings[0]


def drawn(chance, name, tasks, rate):
    return {f"{name}/{n}": Fraction(chance.random() < rate) for n in range(tasks)}


def line(exposed, control, measure="file"):
    return line_of("closed_book", measure, exposed, control, lambda task: task.split("/")[0])


def test_chance_alone_is_seldom_read_as_memory_however_many_lines_there_are():
    chance = random.Random(0)
    pages = [
        read_together(
            [line(drawn(chance, "a", 30, 0.4), drawn(chance, "b", 30, 0.4)) for _ in range(12)]
        )
        for _ in range(100)
    ]
    assert sum(any(each.reading in ("higher", "lower") for each in page) for page in pages) <= 5


def test_the_tasks_needed_find_a_gap_of_ten_points_about_four_times_in_five():
    chance = random.Random(0)
    needed = line(drawn(chance, "a", 500, 0.2), drawn(chance, "b", 500, 0.1)).tasks_needed
    found = [
        line(drawn(chance, "a", needed, 0.2), drawn(chance, "b", needed, 0.1)) for _ in range(200)
    ]
    assert 140 <= sum(each.gap.low > 0 for each in found) <= 180


def test_a_gap_that_one_repository_makes_is_not_read_as_memory():
    chance = random.Random(0)
    exposed = drawn(chance, "a", 40, 1) | drawn(chance, "b", 40, 0) | drawn(chance, "c", 40, 0)
    [found] = read_together([line(exposed, drawn(chance, "d", 120, 0.1))])
    assert found.gap.p_value < 0.001 and found.reading == "too_few"


def test_a_drop_that_unseen_tasks_share_is_no_gap():
    chance = random.Random(0)
    alike, more = (drawn(chance, "a", 400, rate) for rate in (0.15, 0.4))
    control = drawn(chance, "b", 400, 0.15)
    found = read_together([line(alike, control, "drop"), line(more, control, "drop")])
    assert [each.reading for each in found] == ["no_large_gap", "higher"]
