"""Writing pages: what an observer is told, and how errors name their options."""

import pytest

import swe_eval
from support.files import RELEASED
from support.in_process import invoke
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
