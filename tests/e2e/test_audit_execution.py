"""`tasks audit --execute`, and `analyze --execute` on successes."""

import pytest

import swe_eval
from support import polyglot, shop
from support.bench import Attempted
from support.files import diff
from support.official import GOLD, classic_row, eval_script, write_rows
from swe_eval.store.audits import stored_audit

FILE = "tests/test_prices.py"
CHECKED = shop.FIXED.replace("    return price - ", "    check_range(percent)\n    return price - ")
CHECKED += """

def check_range(percent):
    if percent > 100:
        raise ValueError("more than the whole price")
"""
NEEDS_BOTH = f"""{shop.NEW_TESTS}
    import pytest
    from shop.prices import check_range
    with pytest.raises(ValueError, match="the whole price"):
        check_range(150)
"""
BREAKS_CART = shop.FIX | {"shop/cart.py": "def total(items):\n    return 0\n"}
CART_TEST = "tests/test_cart.py::test_total"


def executed(bench, task):
    [audited] = swe_eval.audit([task], execute=True, repeats=1, **bench.where).tasks
    assert not audited.errors
    return [finding for finding in audited.findings if finding.method == "execution"]


def test_a_needed_name_a_needed_message_and_an_untested_hunk_are_found(bench, monkeypatch):
    monkeypatch.setattr("swe_eval.authoring.audit.execution.MAX_DAMAGED", 3)
    fix = {
        "shop/prices.py": CHECKED,
        "shop/cart.py": shop.FILES["shop/cart.py"].replace("ms))", "ms, 0))"),
    }
    task = bench.task(fix=fix, hidden={FILE: NEEDS_BOTH})
    found = executed(bench, task)
    assert [(each.kind, each.needs, each.tests) for each in found if each.verdict == "unfair"] == [
        ("renaming_fails", "check_range", shop.TARGETS[1:]),
        ("rewording_fails", "the whole price", shop.TARGETS[1:]),
    ]
    [weak] = [each for each in found if each.verdict == "weak"]
    assert (weak.kind, weak.quote.path, weak.quote.line) == ("hunk_not_tested", "shop/cart.py", 5)
    assert found[-1].kind == "variants_not_tried"

    assert bench.validate(task).valid
    assert stored_audit(task.content_hash, task.audit_path).found_by("execution") == found


@pytest.mark.slow
def test_a_sound_task_has_no_finding(bench):
    assert executed(bench, bench.task()) == []


def test_a_broken_task_is_stored_as_such_by_validation_and_gets_no_variants(bench):
    task = bench.task(fail_to_pass=shop.OTHERS, pass_to_pass=[])
    bench.validate(task)
    [stored] = stored_audit(task.content_hash, task.audit_path).found_by("execution")
    assert (stored.kind, stored.verdict) == ("passes_without_fix", "broken")
    assert executed(bench, task) == [stored]


@pytest.mark.slow
def test_a_name_that_other_code_builds_is_not_called_unfair(bench):
    fixed = (
        "def discounted(price, percent):\n    return globals()['take_' + 'share'](price, percent)\n"
    )
    fixed += shop.FIXED.replace("discounted", "take_share")
    hidden = {FILE: f"{shop.NEW_TESTS}    from shop.prices import take_share\n"}
    found = executed(bench, bench.task(fix={"shop/prices.py": fixed}, hidden=hidden))
    assert [each.verdict for each in found if each.kind == "renaming_fails"] == ["ok"]


@pytest.mark.slow
def test_a_mutant_survives_and_one_that_hangs_is_stopped(bench):
    loop = "    if percent > 100:\n        raise ValueError\n    while percent:\n        break\n"
    loop += "    done = False\n    while not done:\n        done = True\n"
    fixed = shop.FIXED.replace("    return price - ", f"{loop}    return price - ")
    found = executed(bench, bench.task(fix={"shop/prices.py": fixed}))
    assert "The tests pass without `raise ValueError`, at line 3 of shop/prices.py." in [
        each.detail for each in found if each.verdict == "weak"
    ]


def other_tests(bench, task, patch, **options):
    options |= bench.where
    predictions = bench.predictions(**{task.id: patch})
    run = swe_eval.grade([task], predictions, output=bench.new_path("run"), **options)
    assert swe_eval.analyze(run, execute=True, **options) == []
    assert Attempted(run).outcome == "resolved"
    return Attempted(run).result.other_tests


def test_a_success_that_breaks_an_unlisted_test_is_reported_and_stays_resolved(bench):
    task = bench.task(test_args=[FILE], pass_to_pass=shop.OTHERS[:1])
    covered_up = BREAKS_CART | {"tests/test_cart.py": "def test_total():\n    pass\n"}
    found = other_tests(bench, task, diff(shop.FILES, covered_up))
    assert (found.compared, found.broken) == (1, [CART_TEST])
    assert "equals the gold patch's" in other_tests(bench, task, task.gold_patch).detail


def test_a_success_on_a_row_that_cannot_be_run_is_a_doubt_and_no_error(bench):
    tasks = swe_eval.load_tasks(write_rows(bench.new_path("rows.jsonl"), classic_row()))
    run = swe_eval.import_run(
        [],
        tasks,
        outcomes=bench.file("outcomes.json", '{"shop__shop-1": true}'),
        predictions=bench.predictions(**{"shop__shop-1": diff(shop.FILES, BREAKS_CART)}),
        output=bench.new_path("run"),
    )
    assert swe_eval.analyze(run, execute=True) == []
    assert "classic row" in Attempted(run).result.other_tests.doubt


@pytest.mark.slow
def test_a_benchmarks_row_is_audited_and_its_other_tests_are_run(docker_bench, official):
    script = eval_script(official.base_commit, f"python -m pytest -rA {FILE}")
    task = official.task(docker_bench, eval_script=script, PASS_TO_PASS=shop.OTHERS[:1])
    covered_up = BREAKS_CART | {"tests/test_cart.py": "def test_total():\n    pass\n"}
    assert other_tests(docker_bench, task, diff(shop.FILES, covered_up)).broken == [CART_TEST]

    test_patch = diff(shop.FILES, {FILE: NEEDS_BOTH}).decode()
    script = script.replace(task.test_patch.decode(), test_patch)
    patch = diff(shop.FILES, {"shop/prices.py": CHECKED}).decode()
    changed = {"patch": patch, "test_patch": test_patch, "eval_script": script}
    task = official.task(docker_bench, PASS_TO_PASS=shop.OTHERS[:1], **changed)
    flaws = {each.kind for each in executed(docker_bench, task) if each.verdict != "ok"}
    assert flaws == {"renaming_fails", "rewording_fails", "mutant_survives"}


@pytest.mark.slow
def test_pros_script_is_given_other_files(docker_bench, official):
    patch = GOLD.encode() + diff(shop.FILES, {"shop/__init__.py": "NAME = 'shop'\n"})
    found = other_tests(
        docker_bench, official.pro_task(docker_bench), patch, image=official.pro_image
    )
    assert (found.compared, found.broken) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("name", polyglot.PROJECTS)
def test_other_runners_run_the_whole_suite(polyglot_bench, name):
    project = polyglot.PROJECTS[name]
    source = project.fix[project.source].replace("120", "130").replace("1.2", "1.3")
    task = project.task(polyglot_bench, pass_to_pass=[])
    found = other_tests(polyglot_bench, task, diff(project.files, {project.source: source}))
    assert len(found.broken) == (2 if name == "go" else 1)
