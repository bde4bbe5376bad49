import pytest

import swe_eval
from support import shop
from support.files import diff
from support.in_process import invoke
from swe_eval import InputError

FIX = diff(shop.FILES, shop.FIX)


def grade(bench, *arguments):
    run = bench.new_path("run")
    done = invoke("grade", bench.tasks, *arguments, "-o", run, "--sandbox=local", "--unsafe")
    assert done.returncode == 0, done.stderr
    return swe_eval.read_report(run), done


def test_gold(bench):
    bench.write_task()
    assert grade(bench, "--gold")[0].summary.resolved == 1


def test_a_misspelt_test_id_is_laid_at_the_tasks_door(bench):
    bench.write_task(pass_to_pass=["tests/test_prices.py::test_taxx"])
    done = grade(bench, "--gold")[1]
    assert "discount fails its own fix" in done.stderr
    assert "pytest found no test" in done.stdout


def test_predictions_that_are_empty_missing_or_for_no_task_are_each_accounted_for(bench):
    for name in ("empty", "fixed", "missing"):
        bench.write_task(name)
    report, done = grade(bench, "-p", bench.predictions(empty=b"", fixed=FIX, stray=FIX))
    outcomes = [(a.task_id, a.outcome, a.targeting.verdict) for a in report.attempts]
    assert outcomes == [
        ("empty", "unresolved", "not_assessable"),
        ("fixed", "resolved", "not_assessable"),
    ]
    assert "1 task with no prediction: missing" in done.stdout and "stray" in done.stderr


def test_a_patch_that_lost_its_last_newline_still_applies(bench):
    bench.write_task()
    predictions = bench.predictions(discount=FIX.rstrip(b"\n"))
    assert grade(bench, "-p", predictions)[0].summary.resolved == 1


def test_a_runs_patches_are_graded_again_with_their_trajectories(bench):
    first = bench.run("git log --all", shop.FIX_COMMAND, attempts=2, show_tests="half")
    assert grade(bench, "-p", first.path)[0].attempts == first.report.attempts


def test_a_folder_that_holds_another_patch_is_refused(bench):
    run = bench.grade(b"").path
    with pytest.raises(InputError, match="holds another patch"):
        swe_eval.grade([bench.task()], bench.predictions(discount=FIX), output=run, **bench.where)
