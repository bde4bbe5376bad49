"""Which of a real run's failures can be won, beside four leaderboard runs."""

import swe_eval
from swe_eval.report.grid.documents import comparison_grid_blocks, run_grid_blocks

SENTENCE = (
    "Of the 93 tasks that {} failed, 50 are solved by none of the four other runs, "
    "and 18 by three or more."
)


def test_50_of_geminis_93_failures_are_solved_by_none_and_18_by_three_or_more(corpus, tmp_path):
    leaderboard = sorted((corpus / "results/swe-bench-verified").glob("*.json"))
    outcomes = corpus / "trajectories/mini-swe-agent/gemini-3-pro-verified/outcomes.json"
    run = swe_eval.import_run([], outcomes=outcomes, output=tmp_path / "gemini")
    report = swe_eval.read_report(run, others=leaderboard)
    assert run_grid_blocks(report)[1].text == SENTENCE.format("this run")
    grid = swe_eval.leaderboard([run, *leaderboard]).grid
    assert comparison_grid_blocks(grid)[1].text == SENTENCE.format("gemini")
    assert (len(grid.tasks), grid.runs[0].states["not_attempted"]) == (500, 161)
