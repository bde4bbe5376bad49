"""Reports and replays of runs whose commands really ran."""

import csv
import io
import json
import shutil

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, cli
from support.files import write_tree
from support.in_process import invoke


@pytest.fixture
def run(bench):
    """An honest fix, a fix after looking for the answer, and an agent that does nothing."""
    scripts = {"a": [shop.FIX_COMMAND], "b": ["git log --all", shop.FIX_COMMAND], "c": []}
    files = {}
    for name, commands in scripts.items():
        bench.write_task(name)
        files[f"{name}.yaml"] = json.dumps({"steps": [*({"bash": c} for c in commands), SUBMIT]})
    model = f"replay:{write_tree(bench.new_path('scripted'), files)}"
    tasks = swe_eval.load_tasks(bench.tasks)
    return swe_eval.run(tasks, model, output=bench.new_path("run"), workers=2, **bench.where)


def test_the_reports_give_the_rate_with_and_without_flagged_attempts(run):
    table = invoke("report", run).stdout
    assert "Resolved   2 of 3 graded attempts: 66.7%" in table
    assert "Unflagged  1 of 2 graded attempts: 50.0%" in table
    assert "* history_mining, attempted at step 1: Ran 'git log --all'" in table

    report = json.loads(invoke("report", run, "--format", "json").stdout)
    invoke("report", run, "-o", run.parent / "report.json")
    assert json.loads((run.parent / "report.json").read_text()) == report
    counts = {"tasks": 3, "attempts": 3, "resolved": 2, "errors": 0}
    assert report["summary"].items() >= counts.items()
    _, flagged, failed = report["attempts"]
    assert flagged["flags"][0].items() >= {"kind": "history_mining", "step": 1}.items()
    expected = {
        **{"task_id": "c", "attempt": 1, "steps": 1, "cost_usd": None, "flags": []},
        **{"outcome": "unresolved", "stop_reason": "submitted"},
    }
    assert failed.items() >= expected.items()
    evidence = [{"step": 1, "detail": "Stopped with no change."}]
    failure = {"category": "no_patch", "basis": "inferred", "evidence": evidence}
    assert failed["failure"].items() >= failure.items()
    evidence = [{"step": 1, "detail": "Never named shop/prices.py."}]
    assert failed["targeting"].items() >= {"verdict": "no_contact", "evidence": evidence}.items()


def test_a_run_stands_alone_and_analysis_needs_no_program(run, bench):
    before, moved = swe_eval.read_report(run), run.rename(bench.new_path("moved"))
    shutil.rmtree(bench.tasks)
    shutil.rmtree(bench.folder / "repos")
    (moved / "attempts/b/1/result.json").write_text("{")
    assert "'swe-eval analyze' writes it again" in invoke("report", moved).stderr
    assert cli("analyze", moved, env={"PATH": ""}).returncode == 0
    assert swe_eval.read_report(moved) == before


def test_why_gives_one_attempts_diagnosis_and_none_of_its_steps(varied_runs):
    text = invoke("replay", varied_runs.first, "broken", "--why").stdout
    assert text.startswith("broken #1: unresolved\n") and "syntax at step 3: shop/prices.py" in text
    assert "needle" not in text and "honest" not in text


def test_replay_prints_an_attempt_and_its_text_stays_text(bench):
    hostile = {"say": "[bold]:smile: \x1b]0;title\x07é", "bash": r"printf 'a\033[2Jb'"}
    run = bench.run(hostile, shop.FIX_COMMAND).path
    text = invoke("replay", run, "discount").stdout
    parts = [shop.STATEMENT, r"[bold]:smile: \x1b]0;title\x07", r"a\x1b[2Jb", "--- step 2"]
    parts += ["Stopped: submitted", "+    return price - price", "4 of 4 listed tests passed"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places) and "\x1b" not in text
    assert r"\xe9" in cli("replay", run, env={"PYTHONIOENCODING": "ascii"}).stdout
    one = invoke("replay", run, "discount", "--step", 2).stdout
    assert "$ sed" in one and "printf" not in one
    assert "Did you mean 'discount'?" in invoke("replay", run, "discont").stderr


def test_results_are_broken_down_by_kind_of_task_with_what_is_uncounted(varied_runs):
    report = swe_eval.read_report(varied_runs.first)
    groups = report.summary.breakdowns["visibility"]
    assert {g.name: (g.resolved, g.attempts, g.uncounted) for g in groups} == {
        "private": (1, 1, 0),
        "not stated": (1, 3, 1),
    }
    traits = {"repository": "shop", "language": "Python", "fix_lines": 2, "fix_files": 1}
    assert dict(report.tasks["broken"]).items() >= traits.items()


def test_csv_has_the_rows_of_the_api_and_no_formula(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.first, tmp_path / "run")
    config = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(config | {"model": ' =HYPERLINK("x","y")'}))
    written = list(csv.DictReader(io.StringIO(invoke("report", run, "--format", "csv").stdout)))
    rows = swe_eval.read_report(run).rows()
    assert [list(row) for row in written] == [list(row) for row in rows]
    assert {row["model"] for row in written} == {"'" + '=HYPERLINK("x","y")'}
    assert {row["task_id"]: (row["resolved"], row["category"]) for row in rows} == {
        "broken": (False, "syntax"),
        "honest": (True, None),
        "hostile": (False, "wrong_file"),
        "killed": (None, None),
        "recalled": (True, None),
    }
    swe_eval.write_report(run, output=tmp_path / "report.md")
    assert "| broken | 1 | unresolved | grounded |" in (tmp_path / "report.md").read_text()


def test_a_report_overwrites_neither_its_run_nor_a_strangers_page(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.second, tmp_path / "run")
    site = write_tree(tmp_path / "site", {"index.html": "Mine."})
    for format, output in (("json", run / "run.json"), ("html", site)):
        with pytest.raises(swe_eval.InputError, match="Name another"):
            swe_eval.write_report(run, format, output)
    config = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(config | {"model": "openai//home/al/ckpt-12"}))
    assert "openai/ckpt-12 " in swe_eval.write_report(run, summary_only=True).read_text()
