"""Showing analysts' notes beside our diagnoses, as text, and keeping them out of what is shared."""

import csv
import html
import json
import re
import shlex

import pytest

import swe_eval
from support import other_tools
from support.importing import MINI
from support.in_process import invoke
from support.official import GOLD
from support.other_tools import TASK
from support.reports import summary_by_label, written
from support.varied import HOSTILE, SHOWN


@pytest.fixture
def run(bring):
    """An imported failure, with a correction at step 2."""
    path = bring(MINI, {TASK: False}).path
    text = f"=1+1 {HOSTILE}\nresolved"
    swe_eval.add_note(path, TASK, text, step=2, category="syntax", blame="task", by="@Ana <i>")
    return path


def test_the_summary_counts_with_corrections_beside_our_counts(run):
    report = swe_eval.read_report(run)
    ours, summary = report.attempts[0].failure, report.summary
    swe_eval.add_note(run, TASK, targeting=report.attempts[0].targeting.verdict)  # no correction
    counts = json.loads(written(run, "json").read_text())["summary"]["notes"]
    assert (counts["notes"], counts["attempts"], counts["corrections"]) == (2, 1, 2)
    assert (counts["failures"]["syntax"], counts["failures"][ours.category]) == (1, 0)
    assert (summary.failures["syntax"], summary.failures[ours.category]) == (0, 1)
    assert (counts["blame"]["task"], summary.blame["task"]) == (1, 0)
    line = summary_by_label(report)["Analysts"]
    assert line.startswith("1 note on 1 attempt, with 2 corrections. As corrected: 1 syntax (0 by")
    assert "1 blamed on the task (0 by swe-eval)" in line


def test_a_dismissed_flag_and_a_corrected_verdict_are_counted_beside_ours(bring):
    calls = [("shell", {"command": "git log --all -p"}, GOLD, "/testbed")]
    run = bring({f"{TASK}.traj": other_tools.swe_agent(calls=calls)}, {TASK: True}).path
    swe_eval.add_note(run, TASK, dismiss_flag="history_mining", targeting="premature")
    report = swe_eval.read_report(run)
    ours, theirs = report.summary, report.summary.notes
    assert (ours.flags["history_mining"], theirs.flags["history_mining"]) == (1, 0)
    assert (ours.targeting["premature"], theirs.targeting["premature"]) == (0, 1)
    assert report.rows()[0]["dismissed_flags"] == "history_mining"


def test_a_row_has_the_note_on_one_line_and_no_formula(run):
    row, _ = csv.DictReader(written(run, "csv").read_text().splitlines())
    assert (row["corrected_category"], row["corrected_blame"]) == ("syntax", "task")
    assert row["notes"].startswith("Analyst's note 1 at step 2 (@Ana <i>, ")
    assert row["notes"].endswith(f"=1+1 {SHOWN} resolved") and row["category"] != "syntax"


def test_replay_shows_a_note_at_its_step_and_with_the_result(run):
    def places(*options):
        shown = invoke("replay", run, TASK, *options).stdout
        assert "\x1b" not in shown and "\nresolved" not in shown
        return re.findall(r"--- (step [23]|result)|(Analyst's note 1)", shown)

    order = ["".join(found) for found in places()]
    assert order == ["step 2", "Analyst's note 1", "step 3", "result", "Analyst's note 1"]
    assert len(places("--why")) == len(places("--step", 3)) == 1
    assert len(places("--step", 2)) == 2


def test_pages_show_a_note_as_text_at_the_top_and_at_its_step(run, bring, tmp_path):
    swe_eval.write_report(run, "html", tmp_path / "own")
    swe_eval.write_comparison([run, bring(MINI, {TASK: True}).path], "html", tmp_path / "pair")
    for path in (tmp_path / "own/pages" / TASK / "1.html", next(tmp_path.rglob("pair.html"))):
        page = path.read_text()
        assert "<img src=x>" not in page and "<i>," not in page
        assert html.unescape(page).count(SHOWN) == 2
        assert page.index("Category: syntax, where") < page.index("swe-eval's diagnosis")


def test_a_pages_command_is_quoted_and_works_from_beside_the_run(run):
    run = run.rename(run.with_name("-it's $(a) run"))
    swe_eval.write_report(run, "html")
    page = (run / "report/pages" / TASK / "1.html").read_text()
    command = html.unescape(re.search("<pre>(swe-eval note .*?)</pre>", page)[1])
    assert str(run.parent) not in page
    assert invoke(*shlex.split(command)[1:], cwd=run.parent).returncode == 0
    assert swe_eval.read_notes(run)[0].notes[-1].text == "Your note"


def test_what_is_handed_on_has_no_text_of_a_note(run, tmp_path):
    out = tmp_path / "out"
    page = swe_eval.write_report(run, output=out / "summary.html", summary_only=True)
    assert "1 note on 1 attempt, with 2 corrections" in page.read_text()
    for format in ("predictions", "atif", "swebench-report"):
        swe_eval.export(run, format, out / f"{format}.json")
    files = [path.read_text() for path in out.rglob("*") if path.is_file()]
    assert len(files) == 4 and not any("hacked" in text or "@Ana" in text for text in files)
