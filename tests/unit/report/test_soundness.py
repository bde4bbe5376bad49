"""Tasks' verdicts, blame, other tests and knowledge, in each place that shows them."""

import csv
import io
import json
import shutil

import pytest

import swe_eval
from support import audited
from support.audited import AGENTS_FAULT, FLAW, IDS, QUOTED, TASKS_FAULT, change_part, change_result
from support.files import RELEASED
from support.in_process import invoke
from support.reports import summary_by_label, written
from swe_eval.analysis.proof import OtherTests
from swe_eval.report.report import COLUMNS
from swe_eval.store.run_folder import RunFolder

ALL_SOUND = dict.fromkeys(IDS, "ok")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return audited.import_run(tmp_path_factory.mktemp("audited"))


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "run")


def lines_of(run):
    return summary_by_label(swe_eval.read_report(run))


def set_verdicts(run, verdicts, **finding):
    folder = RunFolder.open(run)
    for task_id, task in folder.tasks().items():
        if task_id in verdicts:
            audit = audited.make_audit(task.content_hash, verdicts[task_id], **finding)
            folder.save_task_record(task.model_copy(update={"audit": audit}))
    return run


def test_the_sound_rate_counts_a_missing_prediction_and_no_unaudited_task(run):
    summary = swe_eval.read_report(run).summary
    assert (summary.resolve_rate.value, summary.resolve_rate.tasks) == (0.5, 8)
    assert (summary.resolve_rate_sound.value, summary.resolve_rate_sound.tasks) == (0.5, 4)
    assert summary.audit.verdicts == {
        "ok": 4,
        "weak": 1,
        "unfair": 1,
        "broken": 1,
        "not_audited": 1,
    }
    lines = lines_of(run)
    assert lines["Sound"].startswith("2 of 4 attempts: 50.0% (95% interval 15% to 85%)")
    assert "4 sound, 1 weak, 1 unfair, 1 broken, 1 not audited" in lines["Audit"]
    assert "by text alone, which finds only some flaws" in lines["Audit"]


def test_a_task_that_was_not_submitted_is_in_no_count(run):
    folder = RunFolder.open(run)
    for task in map(folder.tasks().get, (IDS[0], IDS[7])):
        folder.save_task_record(task.model_copy(update={"not_submitted": "by_option"}))
    report = swe_eval.read_report(run)
    assert report.summary.resolve_rate_sound.value == pytest.approx(2 / 3)
    assert sum(report.summary.audit.verdicts.values()) == report.summary.resolve_rate.tasks == 6
    assert list(report.unsound_tasks()) == [IDS[2], IDS[1]]


@pytest.mark.parametrize("format", ["table", "markdown", "html", "json", "csv"])
def test_each_format_has_the_reason_for_a_verdict_and_for_a_blame(run, format):
    text = written(run, format).read_text()
    assert all(part in text for part in ("The tests need the name", TASKS_FAULT, AGENTS_FAULT))


def test_the_short_report_is_silent_if_every_task_is_sound_and_the_full_ones_are_not(run):
    set_verdicts(run, ALL_SOUND)
    assert "sound" not in written(run, "table").read_text().lower()
    for format in ("markdown", "html"):
        assert "Audited by text alone" in written(run, format).read_text()


def test_a_verdict_that_rests_on_other_runs_comes_with_a_warning(run):
    set_verdicts(run, {IDS[6]: "broken"}, method="runs")
    assert "by text and other runs (1 task)" in lines_of(run)["Audit"]
    assert "1 of the verdicts came only from how agents did" in lines_of(run)["Audit"]


def test_a_run_of_an_earlier_release_is_not_taken_for_sound_or_for_ignorant():
    report = swe_eval.read_report(RELEASED / "format-1/run")
    summary, lines = report.summary, summary_by_label(report)
    assert summary.resolve_rate_sound is None and summary.audit.verdicts["not_audited"] == 1
    assert (summary.blame["unknown"], summary.without_blame) == (1, 1)
    assert (summary.premature.knows_layout_only, summary.premature.knows_fix) == (None, None)
    assert all("'swe-eval analyze' adds that" in lines[label] for label in ("Audit", "Blame"))


def test_the_shareable_page_has_the_counts_and_no_word_of_a_task(run):
    page = written(run, "html", summary_only=True).read_text()
    assert "50.0% on the 4 sound tasks" in page and "1 unfair" in page and "Whose fault" in page
    assert [
        word for word in ("voucher", "shop-1", TASKS_FAULT, "test_prices") if word in page
    ] == []


def test_csv_gains_its_columns_at_the_end(run):
    assert COLUMNS.index("resolve_rate_partial") == 35
    rows = {row["task_id"]: row for row in swe_eval.read_report(run).rows()}
    expected = {"task_verdict": "unfair", "task_reason": FLAW, "resolve_rate_sound": 0.5}
    assert (
        rows[IDS[0]].items() >= {**expected, "blame": "task", "blame_reason": TASKS_FAULT}.items()
    )
    assert rows[IDS[0]]["diagnosis"] != TASKS_FAULT
    assert (rows[IDS[3]]["task_verdict"], rows[IDS[3]]["blame"]) == ("not_audited", None)


def test_the_blame_leads_only_if_it_is_not_the_agents(run):
    assert swe_eval.read_report(run).summary.blame == {
        "agent": 1,
        "task": 2,
        "environment": 0,
        "unknown": 0,
    }
    assert lines_of(run)["Blame"] == "1 agent, 2 task"
    unfair = invoke("replay", run, IDS[0], "--why").stdout.splitlines()
    assert unfair[1] == f"blame_task: {TASKS_FAULT}"
    assert unfair[-2:] == [f"  unfair: {FLAW}", f"    test patch, tests/test_prices.py:7: {QUOTED}"]
    sound = invoke("replay", run, IDS[6], "--why").stdout.splitlines()
    assert sound.index(f"blame_agent: {AGENTS_FAULT}") > 1


def test_long_text_is_cut_in_tables_and_pages(run):
    long = "word " * 200_000
    set_verdicts(run, {IDS[0]: "unfair"}, flaw=long, quoted=long)
    (run / "tasks" / IDS[0] / "test.patch").write_text(
        f"--- a/t\n+++ b/t\n@@ -0,0 +1 @@\n+{long}\n"
    )
    assert max(map(len, written(run, "markdown").read_text().splitlines())) < 1000
    index = swe_eval.write_report(run, "html", run.parent / "pages")
    assert max(page.stat().st_size for page in index.parent.rglob("*.html")) < 100_000


def test_a_success_whose_task_lists_every_test_is_checked(run):
    change_result(run, IDS[4], other_tests=OtherTests(base="", all_listed=True))
    line = lines_of(run)["Resolved"]
    assert "none breaks any; for 1 of those checked, the task already lists every test" in line
    assert "could not be compared" not in line


def test_successes_that_break_other_tests_are_counted_beside_those_checked(run):
    assert "other tests" not in lines_of(run)["Resolved"]
    broken = OtherTests(base="", compared=9, broken=["test_save"], detail="It breaks test_save.")
    change_result(run, IDS[4], other_tests=broken)
    change_result(run, IDS[5], other_tests=OtherTests(base="", compared=9, detail="It passes."))
    change_result(run, IDS[1], other_tests=OtherTests(base="", doubt="None ran.", detail="None."))
    report = swe_eval.read_report(run)
    counts = {"checked": 2, "breaking": 1, "inconclusive": 1, "all_listed": 0}
    assert dict(report.summary.other_tests) == counts
    assert "checked on 2 of the 4 resolved, and 1 breaks some" in lines_of(run)["Resolved"]
    rows = {row["task_id"]: row for row in report.rows()}
    assert [rows[IDS[n]]["other_tests_failing"] for n in (4, 5, 1, 3)] == [1, 0, None, None]
    assert rows[IDS[4]]["diagnosis"] == "It breaks test_save." and rows[IDS[4]]["resolved"]
    table = written(run, "table").read_text()
    assert "breaks_other_tests: It breaks test_save." in table and "It passes." not in table
    assert "other_tests: It passes." in invoke("replay", run, IDS[5], "--why").stdout


def test_knowledge_of_the_layout_is_told_from_knowledge_of_the_fix(run):
    judged = [("premature", "layout")] * 2 + [("premature", "fix"), ("grounded", "fix")]
    for task_id, (verdict, knowledge) in zip(IDS, judged + [("grounded", None)] * 3, strict=False):
        change_part(run, task_id, "targeting", verdict=verdict, knowledge=knowledge)
    report, lines = swe_eval.read_report(run), lines_of(run)
    assert (report.summary.premature.knows_layout_only, report.summary.premature.knows_fix) == (
        2,
        2,
    )
    assert lines["Premature"].startswith("3 of 7") and "2 of them show only" in lines["Premature"]
    assert lines["Knew fix"].startswith("2 of 7 attempts")
    assert [row["knowledge"] for row in report.rows()[1:5]] == ["layout", "fix", "fix", None]


@pytest.mark.parametrize(
    ("only", "numbers"),
    [("unfair,broken", [0, 2]), ("sound", [4, 5, 6]), ("not_audited", [3]), ("blame_agent", [6])],
)
def test_tasks_are_chosen_by_verdict_and_by_blame(run, only, numbers):
    tasks = swe_eval.tasks_from(run, only=[only])
    assert [task.id for task in tasks] == [IDS[number] for number in numbers]
    # Only a choice by outcome keeps `compare` from giving a verdict.
    assert all(bool(task.chosen_as) == only.startswith("blame") for task in tasks)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A run that knows one more task to be unfair, and resolves only the unsound ones and one."""
    verdicts = {IDS[3]: None, IDS[4]: "unfair"}
    return audited.import_run(tmp_path_factory.mktemp("other"), [*IDS[:3], IDS[6]], verdicts)


def test_a_comparison_leaves_out_of_the_sound_tasks_what_either_run_found(run, other):
    found = swe_eval.compare(run, other)
    assert found.tasks_sound == 3 and found.a.verdicts == found.b.verdicts
    assert found.a.resolve_rate_sound.value == found.b.resolve_rate_sound.value == 1 / 3
    assert (found.difference_sound.value, found.a.blame) == (0, {"task": 2, "agent": 1})
    table = " ".join(invoke("compare", run, other).stdout.split())
    assert (
        "On the 3 sound tasks alone, in which an audit found no flaw, they resolved the same share"
        in table
    )
    assert "on sound tasks alone 33.3% of 3 33.3% of 3" in table
    assert "resolved unfair" in table and f"{IDS[0]}, task: {TASKS_FAULT}" in table
    markdown = invoke("compare", run, other, "--format", "markdown").stdout
    assert f"| resolved | unfair | task: {TASKS_FAULT} |" in markdown
    rows = csv.DictReader(io.StringIO(invoke("compare", run, other, "--format", "csv").stdout))
    assert rows.fieldnames[:5] == ["task_id", "a", "b", "change", "task_verdict"]


def test_an_audit_of_another_version_of_a_task_says_nothing_of_this_one(run, other):
    folder = RunFolder.open(run)
    folder.save_task_record(folder.tasks()[IDS[4]].model_copy(update={"content_hash": "other"}))
    found = swe_eval.compare(run, other, unpaired=True)
    assert (found.a.resolve_rate_sound.tasks, found.b.resolve_rate_sound.tasks) == (4, 3)


@pytest.mark.parametrize("format", ["json", "csv"])
def test_a_saved_report_keeps_its_verdicts(run, other, format):
    saved = swe_eval.write_report(run, format, run.parent / f"report.{format}")
    assert swe_eval.compare(saved, other).tasks_sound == 3


def test_a_leaderboard_has_one_set_of_sound_tasks_also_for_a_file_of_outcomes(run, other, tmp_path):
    published = tmp_path / "published.json"
    published.write_text(json.dumps(dict.fromkeys(IDS, True)))
    board = swe_eval.leaderboard([run, other, published])
    rates = [
        (each.resolve_rate_sound.value, each.resolve_rate_sound.tasks) for each in board.standings
    ]
    assert rates == [(1, 3), (1 / 3, 3), (1 / 3, 3)]
    assert board.rows()[0]["rate_sound"] == 1
    assert "100.0% of 3" in invoke("compare", run, other, published, "--format", "markdown").stdout
    unaudited = invoke("compare", *[published] * 3, "--format", "markdown").stdout
    assert "sound" not in unaudited
