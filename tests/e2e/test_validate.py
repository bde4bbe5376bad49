import pytest

import swe_eval
from support import shop
from support.in_process import invoke

FILE = "tests/test_prices.py"


def test_a_sound_task_is_valid_and_its_folder_is_left_alone(bench):
    task = bench.task()
    check = bench.validate(task)
    assert (check.valid, check.warnings) == (True, [])
    assert len(list(task.folder.iterdir())) == 4


@pytest.mark.parametrize(
    ("details", "problem"),
    [
        ({"fix": {"shop/prices.py": f"{shop.BUGGY}# to do\n"}}, "With the reference fix, tests/"),
        ({"fail_to_pass": shop.OTHERS, "pass_to_pass": []}, "passed already"),
        ({"pass_to_pass": [f"{FILE}::test_taxx"]}, f"Did you mean '{FILE}::test_tax'?"),
        ({"test_args": ["--no-such"]}, "unrecognized arguments: --no-such"),
    ],
)
def test_a_task_that_cannot_tell_a_fix_from_none_is_invalid(bench, details, problem):
    [found] = bench.validate(bench.task(**details)).problems
    assert problem in found


def test_an_invalid_task_is_reported_apart_until_it_is_changed(bench):
    bench.write_task("sound")
    bench.write_task("unsound", fail_to_pass=shop.OTHERS, pass_to_pass=[])
    done = invoke("tasks", "validate", bench.tasks, "--repeats=1", "--sandbox=local", "--unsafe")
    assert done.returncode == 1 and "unsound: invalid" in done.stdout
    model, output = bench.script("echo >>tox.ini"), bench.new_path("run")
    swe_eval.run(swe_eval.load_tasks(bench.tasks), model, output=output, **bench.where)
    summary = swe_eval.read_report(output).summary
    assert (summary.tasks, summary.resolved, summary.invalid_tasks) == (1, 0, ["unsound"])
    assert not bench.task("unsound").is_invalid


def test_a_test_that_alternates_is_found_flaky(unisolated_bench):
    # With no isolation, a file outside the tree can carry state from one run to the next.
    flip = f"""
def test_flip():
    with open({str(unisolated_bench.folder / "count")!r}, "a") as file:
        assert file.write("x") and file.tell() % 2
"""
    task = unisolated_bench.task(
        hidden={FILE: shop.NEW_TESTS + flip}, pass_to_pass=[f"{FILE}::test_flip"]
    )
    [problem] = unisolated_bench.validate(task, repeats=2).problems
    assert problem.startswith(f"Flaky: {FILE}::test_flip")


def test_time_zone_locale_and_hash_seed_are_pinned(bench, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    show = "date +%Z; locale charmap; python -c 'print(hash(\"a\"))'"
    first, second, _ = bench.run(show, show).outputs
    assert first == second and first.startswith("UTC\nUTF-8\n")


def test_a_statement_that_gives_the_fix_away_is_warned_of(bench):
    check = bench.validate(bench.task(statement="Use `return price - price * percent // 100`."))
    assert check.valid and "gives the fix away" in check.warnings[0]


def test_a_name_that_only_the_tests_know_is_warned_of(bench):
    details = {
        "fix": {"shop/prices.py": shop.FIXED + "def share_of(price): pass\n"},
        "hidden": {FILE: f"{shop.NEW_TESTS}    from shop.prices import share_of\n"},
    }
    [warning] = bench.validate(bench.task(**details)).warnings
    assert "`share_of`" in warning
    assert not bench.validate(bench.task(statement="Add share_of.", **details)).warnings
