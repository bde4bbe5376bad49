"""`tasks audit` with other runs and a scripted judge, and how its verdicts follow a task."""

import csv
import io
import json

import pytest

import swe_eval
from support import shop
from support.files import diff
from support.importing import OTHER
from support.in_process import invoke
from support.other_tools import TASK
from support.provider import completion
from swe_eval.store.run_folder import RunFolder

GOLD = diff(shop.FILES, shop.FIX)
WRONG = diff(shop.FILES, {"shop/prices.py": shop.BUGGY.replace("- percent", "- 500")})
STATEMENT = "A voucher for a quarter off takes only a few cents from the total of an order."


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Audits of a benchmark's rows are kept in the cache, which other tests share."""
    monkeypatch.setenv("SWE_EVAL_CACHE", str(tmp_path / "cache"))


def report_on(failing):
    split = {"success": [t for t in shop.TARGETS if t not in failing], "failure": failing}
    return {"resolved": not failing, "tests_status": {"FAIL_TO_PASS": split}}


def found(audited):
    """Give a task's findings from anything but its text, by kind."""
    return {finding.kind: finding for finding in audited.findings if finding.method != "text"}


def audit_rows(bring, *others):
    report = swe_eval.audit(swe_eval.load_tasks(bring.rows), others=others)
    return {task.task_id: task for task in report.tasks}


def outcomes(bring, verdicts):
    return bring.save({"outcomes.json": verdicts}) / "outcomes.json"


def test_a_task_that_nobody_solves_gets_a_note_and_stays_sound(bring):
    first = outcomes(bring, {TASK: False, OTHER: False})
    audited = audit_rows(bring, first, outcomes(bring, {TASK: False, OTHER: True}))
    assert "None of 2 attempts, in 2 runs" in found(audited[TASK])["unsolved"].detail
    assert audited[TASK].verdict == "ok" and not found(audited[OTHER])


def test_one_failure_named_twice_and_a_harnesss_error_show_nothing(bring):
    failed = outcomes(bring, {TASK: False})
    errors = outcomes(bring, {"resolved_ids": [OTHER], "error_ids": [TASK]})
    assert not found(audit_rows(bring, failed, failed, errors)[TASK])


def test_the_test_that_everybody_fails_is_quoted(bring):
    both = outcomes(bring, {TASK: report_on(shop.TARGETS)})
    one = outcomes(bring, {TASK: report_on(shop.TARGETS[1:])})
    finding = found(audit_rows(bring, both, one)[TASK])["same_test_fails"]
    assert finding.tests == [finding.quote.text] == shop.TARGETS[1:]


@pytest.mark.parametrize(
    ("patch", "elsewhere", "verdict", "is_found"),
    [(GOLD, False, "broken", True), (GOLD, True, "ok", True), (WRONG, False, "ok", False)],
)
def test_a_gold_patch_that_is_recorded_as_failing_breaks_a_task_that_nobody_solves(
    bring, patch, elsewhere, verdict, is_found
):
    run = bring({}, {TASK: False}, predictions=bring.bench.predictions(**{TASK: patch})).path
    audited = audit_rows(bring, run, outcomes(bring, {TASK: elsewhere}))[TASK]
    assert (audited.verdict, "gold_recorded_failing" in found(audited)) == (verdict, is_found)


def test_a_verdict_follows_a_benchmarks_task_into_old_runs_and_new_ones(bring):
    earlier = bring({}, {TASK: False}, predictions=bring.bench.predictions(**{TASK: GOLD})).path
    assert RunFolder(earlier).tasks()[TASK].audit.verdict == "ok"
    audit_rows(bring, earlier)
    swe_eval.analyze(earlier)
    for run in (earlier, bring({}, {TASK: True}).path):
        assert RunFolder(run).tasks()[TASK].audit.verdict == "broken"


def test_a_verdict_that_a_later_audit_withdraws_leaves_the_run_too(bring):
    run = bring({}, {TASK: False}, predictions=bring.bench.predictions(**{TASK: GOLD})).path
    for other, verdict in ((run, "broken"), (outcomes(bring, {TASK: True}), "ok")):
        audit_rows(bring, other)
        swe_eval.analyze(run)
        assert RunFolder(run).tasks()[TASK].audit.verdict == verdict


def test_errors_in_a_report_and_a_list_of_another_benchmark_are_no_failures(bring):
    failed = outcomes(bring, {TASK: False})
    report = {"run": {}, "summary": {}, "attempts": [{"task_id": TASK, "outcome": "error"}]}
    table = bring.save({"report.csv": f"task_id,outcome,resolved\n{TASK},error,False\n"})
    foreign = outcomes(bring, {"resolved": ["other__repo-1"]})
    for other in (outcomes(bring, report), table / "report.csv", foreign):
        assert not found(audit_rows(bring, failed, other)[TASK])
    assert found(audit_rows(bring, failed, outcomes(bring, {"resolved": [OTHER]}))[TASK])


def test_what_analyze_learnt_from_other_runs_outlasts_later_commands(bring):
    run = bring({}, {TASK: False}).path
    swe_eval.analyze(run, others=[outcomes(bring, {TASK: True})])
    bring({}, {TASK: False}, output=run)
    bring.rows.unlink()
    swe_eval.analyze(run)
    assert [other.resolved for other in RunFolder(run).tasks()[TASK].audit.other_runs] == [1]


def test_the_report_says_how_much_blame_is_only_probable(bring, bench):
    task = bench.task(statement=STATEMENT)
    verdicts = {task.id: report_on(shop.TARGETS)}
    run = bring({}, verdicts, tasks=[task], predictions=bench.predictions(**{task.id: WRONG}))
    assert run.report.summary.probable_blame == {"agent": 1}
    assert "Only probable, and so an estimate: 1 agent" in invoke("report", run.path).stdout


def test_outcomes_under_another_statement_are_left_out(bring):
    run = bring({}, {TASK: False, OTHER: False}).path
    rows = [json.loads(line) for line in bring.rows.read_text().splitlines()]
    rows[0]["problem_statement"] = STATEMENT
    bring.rows.write_text("\n".join(map(json.dumps, rows)))
    audited = audit_rows(bring, run, outcomes(bring, {TASK: False, OTHER: False}))
    assert not found(audited[TASK]) and "unsolved" in found(audited[OTHER])


def test_other_runs_that_are_missing_unrelated_or_the_run_itself_are_refused(bring):
    run = bring({}, {TASK: False}).path
    unrelated = outcomes(bring, {"other__repo-1": True})
    for other, cause in (("gone", "not exist"), (unrelated, "same tasks"), (run, "run itself")):
        refused = invoke("analyze", run, "--with", other)
        assert refused.returncode == 2 and cause in refused.stderr


def test_marks_in_a_tasks_file_are_findings(bench):
    task = bench.task(statement=STATEMENT, marks=["lacks_name"])
    [audited] = swe_eval.audit([task]).tasks
    assert (audited.verdict, audited.findings[0].quote.text) == ("unfair", "lacks_name")


def test_the_command_prints_each_format_and_writes_nothing_into_a_task(bench):
    folder = bench.write_task(statement=STATEMENT, marks=["quotes_fix"])
    before = set(folder.iterdir())
    assert "discount: weak" in invoke("tasks", "audit", folder).stdout
    [task] = json.loads(invoke("tasks", "audit", folder, "--format", "json").stdout)["tasks"]
    assert (task["task_id"], task["verdict"]) == ("discount", "weak")
    [row] = csv.DictReader(io.StringIO(invoke("tasks", "audit", folder, "--format", "csv").stdout))
    assert (row["kind"], row["detail"]) == ("gives_fix_away", task["findings"][0]["detail"])
    assert set(folder.iterdir()) == before


def test_a_repository_that_cannot_be_read_is_an_error_and_no_clean_bill(bench):
    done = invoke("tasks", "audit", bench.write_task(repo="gone"))
    assert done.returncode == 1 and "Its old code was not read" in done.stdout


def claim(quote, verdict="unfair"):
    return {"verdict": verdict, "reason": "Rounding is not given.", "quote": quote}


@pytest.fixture
def judged(bench, provider):
    def audit(*answers, statement=STATEMENT):
        provider.answers.extend(completion(content=a, finish_reason="stop") for a in answers)
        task = bench.task(statement=statement)
        return swe_eval.audit([task], judge="openai/scripted", api_base=provider.url, price="1,0")

    return audit


def test_a_judges_claim_counts_only_with_a_true_quotation(judged):
    claims = [
        claim("+  same(discounted(400, 10),360)", verdict="Unfair"),
        claim("assert discounted(1, 1) == 0", verdict="weak"),
        claim("assert"),
        claim("same(discounted(400, 10), 360)\nand an invented line"),
        claim("same(discounted(400, 10), 360)", verdict="broken"),
    ]
    [audited] = judged(f"```json\n{json.dumps({'findings': claims})}\n```").tasks
    quote = found(audited)["judged"].quote
    assert audited.verdict == "unfair" and len(audited.findings) == 2
    assert quote.place == "test patch, tests/test_prices.py:15"
    assert shop.NEW_TESTS.splitlines()[quote.line - 1].strip() == quote.text
    assert "Left out 4 claims" in found(audited)["unsupported_claims"].detail


def test_a_reading_is_paid_for_once_and_ends_with_the_statement_that_it_was_of(judged, provider):
    answer = json.dumps({"findings": [claim("takes only a few cents")]})
    assert judged(answer).judge_cost_usd == pytest.approx(0.001)
    assert judged().tasks[0].verdict == "unfair" and len(provider.requests) == 1
    mended = judged('{"findings": []}', statement=f"{STATEMENT} Round it down.")
    assert mended.tasks[0].verdict == "ok" and "judge" in mended.tasks[0].methods


def test_an_answer_that_is_not_understood_is_not_taken_for_no_findings(judged):
    [audited] = judged("It looks fine to me.").tasks
    assert "judge" not in audited.methods and "no list of findings" in audited.errors[0]
