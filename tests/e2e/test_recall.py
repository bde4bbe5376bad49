"""What a run's targeting comes to."""

import pytest

from support import shop
from support.bench import SUBMIT
from support.reports import summary_by_label
from swe_eval import read_report


def test_a_run_reports_its_rate_its_guesses_and_who_resolves(bench):
    bench.write_task("guessed")
    bench.write_task("told", statement="shop/prices.py takes off too little.")
    edit = f"grep -q 'def discounted' shop/vouchers.py || {shop.FIX_COMMAND}"
    report = read_report(bench.run_all(bench.script(edit, SUBMIT)))
    found = report.summary.premature
    assert (found.rate.value, found.right_guesses, found.wrong_guesses) == (0.5, 1, 1)
    assert (found.resolve_rate_premature.tasks, found.signals) == (1, {"unread_edit": 2})
    assert found.baselines["at_random"].share == pytest.approx(1 / 3)
    lines = summary_by_label(report)
    assert lines["Premature"].startswith("1 of 2 attempts, 50.0% (95% interval 9% to 91%)")
    assert lines["Guesses"].startswith("the fix has 1 of 2 paths")
