"""Views pick the lines of a summary by their key."""

import swe_eval
from support.files import RELEASED
from swe_eval.report.summary_line import LineKey, SummaryLine


def test_rewording_a_label_changes_no_views_choice_of_lines(monkeypatch, tmp_path):
    monkeypatch.setattr(SummaryLine, "label", property(lambda line: f"Key {line.key.name}"))
    run = RELEASED / "format-1/run"
    overview = swe_eval.write_report(run, "html", tmp_path).read_text()
    shareable = swe_eval.write_report(run, "html", tmp_path, summary_only=True).read_text()
    for page in (overview, shareable):
        assert f"Key {LineKey.SANDBOX.name}" in page
        assert f"Key {LineKey.RESOLVED.name}" not in page  # it is charted
