import json
import shutil

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, cli
from support.files import write_tree
from swe_eval.analysis.statistics import resolve_rate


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
    table = cli("report", run).stdout
    assert "Resolved   2 of 3 graded attempts: 66.7%" in table
    assert "Unflagged  1 of 2 graded attempts: 50.0%" in table
    assert "* history_mining, attempted at step 1: Ran 'git log --all'" in table

    report = json.loads(cli("report", run, "--format", "json").stdout)
    cli("report", run, "-o", run.parent / "report.json")
    assert json.loads((run.parent / "report.json").read_text()) == report
    counts = {"tasks": 3, "attempts": 3, "resolved": 2, "errors": 0}
    assert report["summary"].items() >= counts.items()
    _, flagged, failed = report["attempts"]
    assert flagged["flags"][0].items() >= {"kind": "history_mining", "step": 1}.items()
    expected = {
        **{"task_id": "c", "attempt": 1, "steps": 1, "cost_usd": None, "flags": []},
        **{"outcome": "unresolved", "stop_reason": "submitted"},
        "failure": {
            "category": "no_patch",
            "basis": "inferred",
            "evidence": [{"step": 1, "detail": "Stopped with no change."}],
        },
        "targeting": {
            "verdict": "no_contact",
            "evidence": [{"step": 1, "detail": "Never named shop/prices.py."}],
        },
    }
    assert {key: failed[key] for key in expected} == expected


def test_a_run_stands_alone_and_analysis_needs_no_program(run, bench):
    before, moved = swe_eval.read_report(run), run.rename(bench.new_path("moved"))
    shutil.rmtree(bench.tasks)
    shutil.rmtree(bench.folder / "repos")
    (moved / "attempts/b/1/result.json").write_text("{")
    assert "'swe-eval analyze' writes it again" in cli("report", moved).stderr
    assert cli("analyze", moved, env={"PATH": ""}).returncode == 0
    assert swe_eval.read_report(moved) == before


def test_a_newer_format_or_no_run_at_all_is_refused(tmp_path):
    assert "is not a run" in cli("report", tmp_path).stderr
    done = cli("report", write_tree(tmp_path, {"run.json": '{"format": 2}'}))
    assert done.returncode == 2 and "Upgrade swe-eval" in done.stderr


def test_replay_prints_an_attempt_and_its_text_stays_text(bench):
    hostile = {"say": "[bold]:smile: \x1b]0;title\x07é", "bash": r"printf 'a\033[2Jb'"}
    run = bench.run(hostile, shop.FIX_COMMAND).path
    text = cli("replay", run, "discount").stdout
    parts = [shop.STATEMENT, r"[bold]:smile: \x1b]0;title\x07", r"a\x1b[2Jb", "--- step 2"]
    parts += ["Stopped: submitted", "+    return price - price", "4 of 4 listed tests passed"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places) and "\x1b" not in text
    assert r"\xe9" in cli("replay", run, env={"PYTHONIOENCODING": "ascii"}).stdout
    one = cli("replay", run, "discount", "--step", 2).stdout
    assert "$ sed" in one and "printf" not in one
    assert "Did you mean 'discount'?" in cli("replay", run, "discont").stderr


def test_the_interval_is_wilsons_and_repeats_do_not_narrow_it():
    once = resolve_rate({str(n): [n < 15] for n in range(20)})
    assert (once.value, once.low, once.high) == pytest.approx((0.75, 0.5313, 0.8881), abs=1e-4)
    assert resolve_rate({str(n): [n < 15] * 5 for n in range(20)}) == once
