"""The resolve rate of runs that are graded, fail or are stopped."""

import swe_eval
from support import shop
from support.files import diff
from support.provider import Refusal, following
from support.reports import rates, written
from swe_eval.cli.report import passes_gate
from swe_eval.store.run_folder import RunFolder


def test_grade_counts_a_task_with_no_prediction_and_keeps_what_it_graded_before(bench):
    tasks = [bench.task(name) for name in "abcd"]
    fix, options = diff(shop.FILES, shop.FIX), {"output": bench.new_path("run"), **bench.where}
    run = swe_eval.grade(tasks, predictions := bench.predictions(a=fix), **options)
    assert rates(run) == ((0.25, 4), (1, 1))
    bench.predictions(b=b"").replace(predictions)
    swe_eval.grade(tasks, predictions, submitted_only=True, **options)
    assert rates(run) == ((0.5, 2), (0.5, 2))


def test_an_error_is_unresolved_and_grading_the_run_again_does_not_lose_it(bench, provider):
    provider.answers.append(Refusal(503, "Down."))
    provider.otherwise = following(shop.FIX_COMMAND)
    tasks, options = [bench.task()], {"attempts": 2, "overrides": {"limits.retries": 0}}
    run = bench.run_all("openai/scripted", api_base=provider.url, **options)
    assert rates(run) == ((0.5, 1), (1, 1))
    assert swe_eval.read_report(run).summary.pass_rates[1].pass_all_k == 0
    again = swe_eval.grade(tasks, run, output=bench.new_path("again"), **bench.where)
    assert rates(again) == rates(run) and swe_eval.read_report(again).summary.errors == 1


def test_what_a_stopped_run_never_finished_stays_out_of_a_rate_that_is_marked_partial(bench):
    run = bench.run(shop.FIX_COMMAND, attempts=2).path
    RunFolder(run).attempt("discount", 2).start_over()
    summary = swe_eval.read_report(run).summary
    assert summary.resolve_rate.value == 1 and summary.resolve_rate_partial
    assert not passes_gate(summary, 0.1)
    table = written(run, "table").read_text()
    assert "1 of 1 graded attempt: 100.0%, partial" in table
    assert summary.started_over == 1 and "1 attempt started over" in table
