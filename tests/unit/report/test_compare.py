"""Comparing runs and lists of outcomes."""

import json

import pytest

import swe_eval
from support.in_process import invoke


def outcome_file(folder, name, resolved, tasks):
    path = folder / f"{name}.json"
    path.write_text(json.dumps({f"org__repo{n % 4}-{n}": n in resolved for n in tasks}))
    return path


def test_runs_on_different_tasks_get_an_unpaired_comparison(tmp_path):
    public = outcome_file(tmp_path, "public", range(56), range(70))
    private = outcome_file(tmp_path, "private", range(100, 148), range(100, 180))
    found = swe_eval.compare(private, public)
    # Newcombe's own example: 56 of 70 against 48 of 80.
    assert (found.difference.low, found.difference.high) == pytest.approx(
        (0.0524, 0.3339), abs=1e-4
    )
    assert found.difference.p_value == pytest.approx(0.0125, abs=1e-4)
    assert not found.paired and "may simply be the harder" in found.warnings[0]


def test_a_list_of_resolved_tasks_takes_its_denominator_from_the_other_side(tmp_path):
    (listed := tmp_path / "results.json").write_text('{"resolved": ["org__repo1-1"]}')
    found = swe_eval.compare(outcome_file(tmp_path, "a", [], range(10)), listed)
    assert (found.b.resolved, found.b.attempts) == (1, 10) and "lists only" in found.warnings[0]
    for other in (listed, outcome_file(tmp_path, "elsewhere", [], range(50, 60))):
        with pytest.raises(swe_eval.InputError, match="its rate is unknown"):
            swe_eval.compare(other, listed)
    assert (
        "what is being read" in invoke("compare", tmp_path / "a.json", listed, "-o", listed).stderr
    )


def test_more_than_two_make_a_leaderboard_on_the_tasks_that_all_share(tmp_path):
    runs = [
        outcome_file(tmp_path, "weak", [*range(5), *range(40, 80)], range(80)),
        outcome_file(tmp_path, "best", range(30), range(40)),
        outcome_file(tmp_path, "close", range(24), range(40)),
    ]
    board = swe_eval.leaderboard(runs)
    assert [(s.run, s.resolve_rate.value, s.behind_first) for s in board.standings] == [
        (str(runs[1]), 0.75, False),
        (str(runs[2]), 0.6, True),
        (str(runs[0]), 0.125, True),
    ]
    assert board.standings[2].p_value == pytest.approx(3 * 2 / 2**25)  # the least of three pairs
    assert board.warnings == [
        "weak has results for 80 tasks, and best and close for 40, so they are compared on the 40 "
        "that they share."
    ]
    markdown = invoke("compare", *runs, "--format", "markdown").stdout
    assert "| weak | 12.5% | 5.5% to 26.1% |" in markdown and "| weak | 56.2% of 80 |" in markdown


def test_a_comparison_can_be_written_as_a_page(tmp_path):
    runs = [
        outcome_file(tmp_path, "old", [], range(30)),
        outcome_file(tmp_path, "new", [1], range(30)),
    ]
    page = swe_eval.write_comparison(runs, output=tmp_path / "both.html").read_text()
    assert "It did better on 1 task, and old on 0." in page
