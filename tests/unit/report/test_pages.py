"""Writing pages: what an observer is told, odd input, and how errors name their options."""

import shutil

import pytest

import swe_eval
from support.conversations import Script
from support.files import RELEASED
from support.in_process import invoke
from support.searched import make_run
from swe_eval.report.attempt_view import read_attempt_view
from swe_eval.report.browser import views
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Reply, Usage
from swe_eval.util.progress import Observer

STORED = RELEASED / "format-1"


class Counts(Observer):
    def __init__(self):
        self.seen = []

    def on_progress(self, progress):
        self.seen.append((progress.done, progress.total))


def test_an_observer_is_told_of_each_attempts_page(tmp_path):
    counts = Counts()
    swe_eval.write_report(STORED / "run", "html", tmp_path, observer=counts)
    assert counts.seen == [(1, 2), (2, 2)]


def test_an_observer_is_told_of_each_flipped_tasks_page(tmp_path):
    counts = Counts()
    swe_eval.write_comparison(
        [STORED / "run", STORED / "forked"], "html", tmp_path, observer=counts
    )
    assert counts.seen == [(1, 1)] and (tmp_path / "pages/discount/pair.html").exists()


def test_an_error_names_an_option_as_its_reader_gave_it():
    with pytest.raises(swe_eval.InputError, match="summary_only=True makes a page"):
        swe_eval.write_report(STORED / "run", "csv", summary_only=True)
    done = invoke("report", STORED / "run", "--format", "csv", "--summary-only")
    assert "--summary-only makes a page. Use --format html" in done.stderr


def test_a_copied_grade_says_for_which_attempt_the_tests_were_run(tmp_path):
    run = RunFolder(shutil.copytree(STORED / "run", tmp_path / "run"))
    task, attempt = run.find("discount", 1)

    def shown():
        swe_eval.write_report(run.path, "html")
        page = (run.pages_path / "pages/discount/1.html").read_text()
        browsed = views.tests_text(read_attempt_view(run, task, 1)).plain
        return page, browsed, invoke("replay", run.path, "discount").stdout

    said = "These results are copied from a: discount #2, whose identical patch was tested."
    assert not any("copied from" in text for text in shown())
    attempt.save_grade(attempt.grade().model_copy(update={"copied_from": "a: discount #2"}))
    assert all(said in text for text in shown())


def test_an_absurd_count_of_tokens_stops_no_page(tmp_path):
    script = Script().add(Reply(step=1, usage=Usage(input=2**63, cache_read=2**63))).stops()
    run = make_run(tmp_path / "run", {"huge": ("unresolved", script)})
    swe_eval.write_report(run, "html")
    assert f"{2**64:,} in" in (run / "report/pages/huge/1.html").read_text()
