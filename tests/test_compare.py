"""Choosing tasks by how they failed, and saying whether a change helped."""

import json
import random
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import swe_eval
from support import shop
from support.bench import SUBMIT, cli, use
from swe_eval.analysis.statistics import paired_difference


def changes(gained, lost, same):
    return [Fraction(1)] * gained + [Fraction(-1)] * lost + [Fraction(0)] * same


@pytest.mark.parametrize(
    ("counts", "p_value"),
    [((113, 59, 557), 4.7e-5), ((47, 59, 456), 0.285), ((5, 0, 3), 0.0625), ((0, 0, 8), 1)],
)
def test_single_attempts_get_mcnemars_exact_test(counts, p_value):
    assert paired_difference(changes(*counts)).p_value == pytest.approx(p_value, rel=0.01)


@given(st.lists(st.fractions(-1, 1, max_denominator=5), min_size=1, max_size=7))
def test_the_p_value_is_that_of_trying_every_choice_of_signs(shares):
    totals = [abs(sum(signed)) for signed in product(*((share, -share) for share in shares))]
    found = paired_difference(shares)
    assert found.p_value == pytest.approx(sum(t >= abs(sum(shares)) for t in totals) / len(totals))
    assert -1 <= found.low <= found.value <= found.high <= 1


@pytest.mark.parametrize(
    ("tasks", "gain", "loss"), [(8, 0.25, 0.05), (30, 0.1, 0), (200, 0.1, 0.1)]
)
def test_the_interval_covers_the_truth_about_95_times_in_100(tasks, gain, loss):
    chance, weights = random.Random(0), (gain, loss, 1 - gain - loss)
    found = [
        paired_difference(chance.choices(changes(1, 1, 1), weights, k=tasks)) for _ in range(500)
    ]
    assert sum(each.low <= gain - loss <= each.high for each in found) >= 460


def test_a_slice_is_run_and_compared_but_not_credited_with_its_own_selection(bench):
    def scripts(**steps):
        (folder := bench.new_path("scripted")).mkdir()
        for name, step in steps.items():
            (folder / f"{name}.yaml").write_text(json.dumps({"steps": [step, SUBMIT]}))
        return f"replay:{folder}"

    for name in "abcd":
        bench.write_task(name, repo=bench.task().spec.repo)
    fix, breaks = {"bash": shop.FIX_COMMAND}, {"bash": "echo '(' >>shop/cart.py"}
    old = scripts(a=fix, b=breaks, c={"bash": "ls"}, d={"bash": "ls"}, discount={"bash": "ls"})
    new = scripts(a={"bash": "ls"}, b=fix, c=fix, d=use("view", path="shop"))
    first, tasks = bench.run_all(old), swe_eval.load_tasks(bench.tasks, ids=list("abcd"))
    second = swe_eval.run(
        tasks, new, scaffold="editor", output=bench.new_path("run"), **bench.where
    )
    found = json.loads(cli("compare", first, second, "--format", "json").stdout)
    assert (found["tasks"], found["difference"]["value"]) == (4, 0.25)
    assert [(flip["task_id"], flip["a"], flip["b"]) for flip in found["flipped"]] == [
        ("a", "resolved", "no_patch"),
        ("b", "syntax", "resolved"),
        ("c", "no_patch", "resolved"),
    ]
    assert found["b"]["calls"] == {"bash": 3, "view": 1}
    assert found["verdict"].startswith("Too few tasks to tell")
    assert found["warnings"] == ["Left out, as graded only in A: 1 task."]
    assert "scaffold.tools: [bash, submit] -> [view," in cli("compare", first, second).stdout

    chosen = ["--from", first, "--only", "no_patch", "--limit", 1, *bench.flags()]
    assert "as no_patch in" in cli("run", *chosen, "-m", new, "-o", bench.folder / "slice").stdout
    assert [a.task_id for a in swe_eval.read_report(bench.folder / "slice").attempts] == ["c"]
    assert swe_eval.compare(first, bench.folder / "slice").verdict.startswith("No verdict")
    assert [t.id for t in swe_eval.tasks_from(first, only=["syntax,resolved"])] == ["a", "b"]
    for only, message in (("sintax", "Did you mean 'syntax'"), ("tool_use", "It has: 1 syntax")):
        with pytest.raises(swe_eval.InputError, match=message):
            swe_eval.tasks_from(first, only=only)


def test_a_task_has_as_many_attempts_in_each_run_and_a_retry_in_place_is_no_slice(bench):
    model = bench.script(SUBMIT)
    one, three = bench.run(model=model).path, bench.run(model=model, attempts=3).path
    swe_eval.run(swe_eval.tasks_from(one, only="no_patch"), model, output=one, **bench.where)
    found = swe_eval.compare(one, three)
    assert (found.a.attempts, found.b.attempts) == (1, 1) and "2 later attempts" in found.warnings[
        0
    ]
    assert found.verdict.startswith("Too few")
