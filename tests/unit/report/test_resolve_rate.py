"""What the resolve rate is over, in each place that gives it."""

import csv
import io
import json
from statistics import fmean

import pytest
from typer.testing import CliRunner

import swe_eval
from support import other_tools
from support.files import write_tree
from support.official import GOLD, classic_row, write_rows
from support.reports import rates, written
from swe_eval import InputError
from swe_eval.cli.main import app
from swe_eval.cli.report import passes_gate

IDS = [f"shop__shop-{number}" for number in range(1, 11)]
FOUR_WINS = {task_id: task_id in IDS[:4] for task_id in IDS}


class Importer:
    """Imports runs on ten tasks."""

    def __init__(self, bench):
        self.bench = bench
        self.rows = write_rows(bench.new_path("rows.jsonl"), *map(classic_row, IDS))

    def save(self, files):
        texts = {n: v if isinstance(v, str | bytes) else json.dumps(v) for n, v in files.items()}
        return write_tree(self.bench.new_path("theirs"), texts)

    def file(self, name, content):
        return self.save({name: content}) / name

    def trajectories(self, ids):
        return self.save({f"{i}.traj.json": other_tools.mini_1() | {"instance_id": i} for i in ids})

    def __call__(self, paths=(), outcomes=None, **options):
        if isinstance(outcomes, dict):
            outcomes = self.file("outcomes.json", outcomes)
        options.setdefault("output", self.bench.new_path("run"))
        tasks = swe_eval.load_tasks(self.rows)
        return swe_eval.import_run(paths, tasks, outcomes=outcomes, **options)


@pytest.fixture
def bring(bench):
    return Importer(bench)


def test_an_outcome_with_no_trajectory_counts_and_gets_no_invented_cause_or_cost(bring):
    run = bring(bring.trajectories(IDS[:2]), FOUR_WINS)
    assert rates(run) == ((0.4, 10), (0.4, 10))
    report = swe_eval.read_report(run)
    assert report.summary.failures["unclassified"] == report.summary.unresolved == 6
    assert report.summary.cost_usd is None and not report.summary.resolve_rate_partial
    table = written(run, "table").read_text()
    assert "8 attempts with a patch or an outcome, but no trajectory" in table
    assert "unclassified:" not in table  # said once, and not for each of them


def test_a_task_with_nothing_submitted_is_unresolved_unless_the_sample_is_deliberate(bring):
    theirs, wins = bring.trajectories(IDS[:2]), dict.fromkeys(IDS[:2], True)
    run = bring(theirs, wins)
    assert rates(run) == ((0.2, 10), (1, 2))
    assert rates(bring(theirs, wins, submitted_only=True, output=run)) == ((1, 2), (1, 2))
    assert "A leaderboard would show 2 of 10 (20.0%)" in written(run, "table").read_text()


def test_the_page_and_the_table_count_only_the_successes_that_are_in_the_rate(bring):
    run = bring(outcomes=FOUR_WINS)
    record = run / "tasks" / IDS[0] / "task.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"not_submitted": "by_option"}))
    assert "3 of 9 graded attempts" in written(run, "table").read_text()
    assert "3 of 9 graded attempts" in written(run, "html").read_text()


def test_a_trajectory_that_the_outcomes_leave_out_is_unresolved(bring):
    run = bring(bring.trajectories(IDS[:4]), {IDS[0]: True}, submitted_only=True)
    assert rates(run) == ((0.25, 4), (1, 1))


def test_the_cost_is_unknown_if_a_patch_came_with_no_trajectory(bring):
    theirs = bring.trajectories(IDS[:1])
    assert swe_eval.read_report(bring(theirs)).summary.cost_usd > 0
    run = bring(theirs, predictions=bring.bench.predictions(**{IDS[1]: GOLD.encode()}))
    assert swe_eval.read_report(run).summary.cost_usd is None


def test_a_run_with_no_verdict_yet_has_no_rate(bring):
    assert rates(bring(bring.trajectories(IDS[:4]))) == (None, None)


def test_the_tasks_that_a_publisher_submitted_are_the_ones_covered_also_after_more_is_added(bring):
    report = {"submitted_ids": IDS[:5], "resolved_ids": IDS[:1], "unresolved_ids": IDS[1:2]}
    report |= {"empty_patch_ids": IDS[2:3], "error_ids": IDS[3:4]}
    run = bring(bring.trajectories(IDS[:1]), report)
    assert rates(run) == ((0.2, 5), (0.25, 4))
    summary = swe_eval.read_report(run).summary
    assert summary.tasks_without_prediction == [IDS[4]] and len(summary.tasks_not_submitted) == 5
    assert summary.failures["no_patch"] == 1 and not summary.resolve_rate_partial
    assert rates(bring(bring.trajectories(IDS[1:2]), output=run)) == ((0.2, 5), (0.25, 4))


def test_an_attempt_that_had_no_patch_to_submit_still_counts(bring):
    theirs, report = (
        bring.trajectories(IDS[:2]),
        {"submitted_ids": IDS[:1], "resolved_ids": IDS[:1]},
    )
    assert rates(bring(theirs, report)) == ((0.5, 2), (1, 1))
    assert rates(bring(theirs, report, submitted_only=True)) == ((1, 1), (1, 1))


def test_trajectories_may_follow_their_outcomes_into_a_run(bring):
    run = bring(outcomes=FOUR_WINS)
    bring(bring.trajectories(IDS[:2]), output=run)
    report = swe_eval.read_report(run)
    assert rates(run) == ((0.4, 10), (0.4, 10)) and report.run.tool == "mini-swe-agent"


def test_an_import_by_release_0_1_has_a_lower_bound_until_it_is_repeated(bring):
    theirs = bring.trajectories(IDS[:1])
    run = bring(theirs, {IDS[0]: True})
    (run / "not_imported.json").write_text('{"skipped": {}, "unmatched_ids": []}')
    table = written(run, "table").read_text()
    assert "10.0% at least" in table and "Repeat the import" in table
    saved = json.loads(written(run, "json").read_text())
    del saved["summary"]["may_lack_outcomes"]  # as 0.1 wrote it
    for theirs_saved in (run, written(run, "json"), bring.file("old.json", saved)):
        warnings = swe_eval.compare(theirs_saved, bring(outcomes=FOUR_WINS)).warnings
        assert "Repeat the import" in " ".join(warnings)
    bring(theirs, {IDS[0]: True, IDS[1]: True}, output=run)
    assert "20.0% (95%" in written(run, "table").read_text()


def test_a_list_of_resolved_tasks_gives_every_other_task_a_verdict(bring):
    run = bring(bring.trajectories(IDS[:1]), {"resolved": IDS[:3], "no_generation": IDS[8:]})
    assert rates(run) == ((0.3, 10), (3 / 8, 8))


def test_every_format_gives_both_rates(bring):
    run = bring(outcomes={IDS[0]: True, IDS[1]: True, IDS[2]: False, IDS[3]: False})
    for format in ("table", "markdown"):
        text = written(run, format).read_text()
        assert "2 of 10 attempts: 20.0%" in text and "2 of 4 graded attempts: 50.0%" in text
    for summary_only in (False, True):
        page = written(run, "html", summary_only=summary_only).read_text()
        assert '"figure">20.0%' in page and "50.0% over the 4 graded attempts" in page
    rows = list(csv.DictReader(io.StringIO(written(run, "csv").read_text())))
    assert fmean(row["resolved"] == "True" for row in rows) == 0.2
    assert [row["resolved_graded"] for row in rows].count("") == 6
    assert (rows[-1]["resolve_rate"], rows[-1]["resolve_rate_graded"]) == ("0.2", "0.5")
    [group] = swe_eval.read_report(run).summary.breakdowns["repository"]
    assert (group.attempts, group.resolve_rate.value, group.resolve_rate_graded.value) == (
        10,
        0.2,
        0.5,
    )


def test_the_gate_is_on_the_rate_over_every_task(bring, caplog):
    summary = swe_eval.read_report(bring(outcomes=dict.fromkeys(IDS[:2], True))).summary
    assert passes_gate(summary, 0.2) and not passes_gate(summary, 0.3)
    assert "20% is under 30%. Over graded attempts alone it is 100%" in caplog.text


def test_a_run_cannot_win_a_comparison_by_leaving_its_failures_out(bring):
    whole, wins = bring(outcomes=FOUR_WINS), bring(outcomes=dict.fromkeys(IDS[:2], True))
    comparison = swe_eval.compare(whole, wins)
    assert (comparison.tasks, comparison.difference.value) == (10, pytest.approx(-0.2))
    assert (comparison.b.resolve_rate.value, comparison.b.resolve_rate_graded.value) == (0.2, 1)
    assert (comparison.tasks_graded, comparison.difference_graded.value) == (2, 0)
    assert {flip.b for flip in comparison.flipped} == {"no_prediction"}
    page = swe_eval.write_comparison([whole, wins], "html", whole.parent / "c.html").read_text()
    assert "8 with no prediction" in page and "100.0% of 2" in page
    board = swe_eval.leaderboard([wins, whole, bring(outcomes=dict.fromkeys(IDS, False))])
    assert [each.resolve_rate.value for each in board.standings] == [0.4, 0.2, 0]


def test_a_verdict_that_rests_on_missing_predictions_says_so(bring):
    every, few = (bring(outcomes=dict.fromkeys(ids, True)) for ids in (IDS, IDS[:2]))
    assert "rests on attempts that were not graded" in swe_eval.compare(every, few).verdict


@pytest.mark.parametrize("format", ["json", "csv"])
def test_a_saved_report_compares_and_imports_as_its_run_does(bring, format):
    whole, wins = bring(outcomes=FOUR_WINS), bring(outcomes={IDS[0]: True, IDS[1]: False})
    of_runs = swe_eval.compare(whole, wins)
    of_reports = swe_eval.compare(written(whole, format), written(wins, format))
    assert of_reports.difference == of_runs.difference
    assert of_reports.b.resolve_rate_graded == of_runs.b.resolve_rate_graded
    assert rates(bring(outcomes=written(wins, format))) == rates(wins)


def test_a_saved_report_says_which_tasks_were_submitted(bring):
    sample = bring(outcomes={IDS[0]: True, IDS[1]: False}, submitted_only=True)
    assert rates(bring(outcomes=written(sample, "json"))) == ((0.5, 2), (0.5, 2))


@pytest.mark.parametrize(
    ("name", "text"),
    [("o.csv", "id,resolved\n{0},1\n{1},\n"), ("o.json", '{{"{0}": true, "{1}": null}}')],
)
def test_a_task_that_is_listed_with_no_verdict_is_unresolved_in_a_comparison(bring, name, text):
    theirs = swe_eval.compare(bring.file(name, text.format(*IDS)), bring(outcomes=FOUR_WINS)).a
    assert (theirs.resolve_rate.value, theirs.resolve_rate_graded.value) == (0.5, 1)


@pytest.mark.parametrize(
    "text",
    [
        "Task,SWE-bench Verified\nid,resolved\n{0},1\n{1},0\n",
        "instance_id,resolved\n{0},true\n{1},false\n{2},\n",
        "Our results\n\nTask ID;Outcome\r\n{0};Resolved\r\n{1};Unresolved\r\n",
        "id,cost,resolved\n{0},2,1\n{1},3,0\n",
    ],
)
def test_outcomes_may_be_a_csv(bring, text):
    outcomes = bring.file("outcomes.csv", text.format(*IDS))
    assert rates(bring(outcomes=outcomes)) == ((0.1, 10), (0.5, 2))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("instance_id,resolved\n{0},maybe\n", "row 2: resolved: 'maybe' is no verdict"),
        ("instance_id,cost\n{0},1\n", "no resolved column"),
        ("instance_id,resolved\n{0},1\n{0},0\n", "both outcomes"),
    ],
)
def test_a_csv_of_outcomes_that_is_unclear_is_refused(bring, text, problem):
    with pytest.raises(InputError, match=problem):
        bring(outcomes=bring.file("outcomes.csv", text.format(*IDS)))


def trial(task_id, name, *, reward=None, exception=None, has_trajectory=True):
    result = {"task_name": task_id, "trial_name": name}
    result["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
    result["exception_info"] = exception and {"exception_type": exception}
    steps = [{"source": "user", "message": "Fix it."}, {"source": "agent", "message": "No."}]
    trajectory = {f"{name}/agent/trajectory.json": {"agent": {"name": "scripted"}, "steps": steps}}
    return {f"{name}/result.json": result} | (trajectory if has_trajectory else {})


def test_every_trial_of_a_harbor_job_counts_with_its_own_reward(bring):
    job = bring.save(
        {"result.json": {"n_total_trials": 4}}
        | trial(IDS[0], "a", reward=1.0)
        | trial(IDS[0], "b", reward=0.0)
        | trial(IDS[1], "c", reward=0.5)
        | trial(IDS[2], "d", exception="AgentSetupTimeoutError", has_trajectory=False)
    )
    run = bring([job, job], submitted_only=True)
    assert rates(run) == ((0.5 / 3, 3), (0.5 / 3, 3))
    assert swe_eval.read_report(run).summary.attempts == 4


def test_trials_that_crashed_keep_their_place_and_count_even_with_no_result(bring):
    job = bring.save(trial(IDS[0], "a", has_trajectory=False) | trial(IDS[0], "b", reward=1.0))
    run = bring(job, submitted_only=True)
    assert rates(run) == ((0.5, 1), (1, 1))
    assert [each.outcome for each in swe_eval.read_report(run).attempts] == ["ungraded", "resolved"]
    with pytest.raises(InputError, match="is in both"):
        bring(job, predictions=bring.bench.predictions(**{IDS[0]: GOLD.encode()}))


def test_a_trials_failure_is_diagnosed_from_the_patch_that_is_given_with_it(bring):
    predictions = bring.bench.predictions(**{IDS[0]: GOLD.encode()})
    run = bring(bring.save(trial(IDS[0], "a", reward=0.0)), predictions=predictions)
    assert swe_eval.read_report(run).attempts[0].failure.category == "single_file_semantic"


def test_an_unknown_file_is_named_if_it_may_be_a_missing_trajectory(bring, caplog):
    unknown = '{"type": "of another agent"}\n'
    files = trial(IDS[0], "a", reward=0.0, has_trajectory=False)
    run = bring(bring.save(files | {"a/agent/trace.jsonl": unknown, "rollout.jsonl": unknown}))
    [skipped] = swe_eval.read_report(run).summary.skipped_files
    assert skipped.endswith("trace.jsonl") and "rollout.jsonl" in caplog.text


def test_trajectories_in_an_unknown_format_are_named_even_with_predictions(bring, caplog):
    theirs = bring.save({f"{IDS[0]}/trace.jsonl": '{"type": "of another agent"}\n'})
    run = bring(theirs, predictions=bring.bench.predictions(**{IDS[0]: GOLD.encode()}))
    [skipped] = swe_eval.read_report(run).summary.skipped_files
    assert skipped.endswith("trace.jsonl") and "is no trajectory" in caplog.text


@pytest.mark.parametrize(
    "words",
    [
        ["doctor", "-m", "a", "--model=b"],
        ["analyze", "run", "--judge", "a", "--judge", "b"],
        ["probe", "shipped", "-m", "a", "-m", "b"],
    ],
)
def test_a_second_model_is_refused_by_all_but_run(words):
    with pytest.raises(InputError, match="is given 2 times"):
        CliRunner().invoke(app, words, catch_exceptions=False)
