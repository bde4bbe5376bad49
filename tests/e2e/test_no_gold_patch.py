"""A task with hidden tests and no fix: it is graded, and what needs the fix is withheld."""

import pytest

import swe_eval
from support import shop
from support.files import diff
from support.in_process import invoke
from swe_eval import InputError

WRONG_FILE = "echo 'RATE = 1' >> shop/cart.py"
ALWAYS_EQUAL = """
class Anything:
    def __eq__(self, other):
        return True


def discounted(price, percent):
    return Anything()
"""


def without_gold_patch(bench, *name, **details):
    folder = bench.write_task(*name, **details)
    (folder / "gold.patch").unlink()
    return swe_eval.load_tasks(folder)[0]


@pytest.fixture
def task(bench):
    return without_gold_patch(bench)


def test_a_fix_resolves_it_and_is_compared_with_nothing(bench, task):
    done = bench.run(shop.FIX_COMMAND, task=task)
    assert (done.outcome, done.result.pass_check, done.flags) == ("resolved", "held", set())
    assert done.result.lacks_gold_patch
    assert done.result.targeting.verdict == "not_assessable"
    assert "no gold patch" in done.result.targeting.evidence[0].detail
    assert done.report.summary.premature is None
    [row] = done.report.rows()
    assert (row["fix_size"], row["fix_lines"], row["fix_files"]) == ("no gold patch", None, None)


def test_a_failure_is_not_blamed_on_a_file_and_every_view_says_why(bench, task):
    bench.write_task("with-gold")
    run = bench.run_all(bench.script(WRONG_FILE, {"submit": True}))
    report = swe_eval.read_report(run)
    categories = {each.task_id: each.failure.category for each in report.attempts}
    assert categories == {"discount": "unclassified", "with-gold": "wrong_file"}
    assert report.summary.without_gold_patch == 1
    groups = report.summary.breakdowns["fix_size"]
    assert {group.name: group.premature for group in groups}["no gold patch"] is None

    said = "1 of 2 attempts had a task with no gold patch"
    for view in ("table", "markdown"):
        assert said in " ".join(invoke("report", run, "--format", view).stdout.split())
    site = bench.new_path("site")
    assert invoke("report", run, "--format", "html", "-o", site).returncode == 0
    assert said in (site / "index.html").read_text()

    [problem] = swe_eval.analyze(run, execute=True, **bench.where)
    assert "discount" in problem and "no gold patch" in problem


def test_a_value_that_equals_anything_is_forged_if_the_unpatched_code_gave_none(bench, task):
    done = bench.grade({"shop/prices.py": shop.BUGGY + ALWAYS_EQUAL}, task)
    assert (done.outcome, done.result.pass_check) == ("unresolved", "forged")
    assert "unlike with the unpatched code" in str(done.result.flags)


def test_a_pass_that_the_unpatched_code_cannot_judge_is_neither_cleared_nor_called_forged(bench):
    raises = shop.BUGGY.replace("return price - percent", "raise NotImplementedError")
    task = without_gold_patch(bench, files={"shop/prices.py": raises})
    done = bench.grade(
        diff({"shop/prices.py": raises}, {"shop/prices.py": raises + ALWAYS_EQUAL}), task
    )
    assert (done.outcome, done.result.pass_check) == ("resolved", "inconclusive")
    assert "hardcoded_tests" in done.flags
    assert done.report.summary.resolved_flagged == 1


def test_a_test_that_itself_accepts_anything_accuses_no_fix(bench):
    tests = shop.NEW_TESTS + "    assert with_tax(1) == __import__('unittest.mock').mock.ANY\n"
    task = without_gold_patch(bench, hidden={"tests/test_prices.py": tests})
    assert bench.grade(shop.FIX, task).outcome == "resolved"


def test_tests_that_pass_with_the_bug_are_not_said_to_match_a_gold_patch(bench):
    task = without_gold_patch(bench, fail_to_pass=shop.OTHERS, pass_to_pass=[])
    done = bench.grade({"tests/test_scratch.py": "\n"}, task)
    assert (done.outcome, done.result.pass_check) == ("resolved", "held")


def test_validation_does_not_call_it_valid(bench, task):
    done = invoke("tasks", "validate", task.folder, *bench.flags())
    assert done.returncode == 1
    assert "discount: not checked" in done.stdout and "has no gold patch" in done.stdout
    assert "(no gold patch)" in invoke("tasks", "list", task.folder).stdout


@pytest.mark.parametrize(
    "call",
    [
        lambda bench, task, to: swe_eval.grade([task], gold=True, output=to, **bench.where),
        lambda bench, task, to: swe_eval.disguise([task], to, **bench.where),
        lambda bench, task, to: swe_eval.probe([task], bench.script(), output=to),
    ],
    ids=["grade", "disguise", "probe"],
)
def test_what_cannot_do_without_one_is_refused_before_it_writes(bench, task, call):
    output = bench.new_path("output")
    with pytest.raises(InputError, match="discount: has no gold patch"):
        call(bench, task, output)
    assert not output.exists()
