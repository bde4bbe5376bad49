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
from support.provider import SUBMITS, bash, call, completion
from swe_eval.analysis.significance import paired_difference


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
    assert found["b"]["behaviour"]["calls"] == {"bash": 3, "view": 1}
    assert found["verdict"].startswith("Too few tasks to tell")
    assert found["warnings"] == ["Left out, as only in A: 1 task."]
    assert "scaffold.tools: [bash, submit] \u2192 [view," in cli("compare", first, second).stdout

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
    board = swe_eval.leaderboard([one, three, three])
    assert [s.rank for s in board.standings] == [1] * 3 and "4 later attempts" in board.warnings[0]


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
    assert "what is being read" in cli("compare", tmp_path / "a.json", listed, "-o", listed).stderr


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
    assert board.warnings == ["Left out, as missing from some run: 40 tasks."]
    assert (
        "| 12.5% | 5.5% to 26.1% | 56.2% of 80 |"
        in cli("compare", *runs, "--format", "markdown").stdout
    )


def test_a_regression_is_explained_by_settings_and_behaviour(ask, provider):
    tested = [completion(bash(shop.FIX_COMMAND)), completion(bash("python -m pytest")), SUBMITS]
    before = ask(*(answer | {"model": "coder-0101"} for answer in tested))
    sloppy = [completion(content="Hm", finish_reason="length"), completion(call("shell")), SUBMITS]
    prompt = {"system_prompt": "Be brief."}
    after = ask(*(answer | {"model": "coder-0202"} for answer in sloppy), overrides=prompt)
    (after.path / "stopped.txt").write_text("The budget is spent.")
    lines = [
        " ".join(line.split())
        for line in cli("compare", before.path, after.path).stdout.splitlines()
    ]
    for expected in (
        "served_models: [coder-0101] \u2192 [coder-0202]",
        "+Be brief.",
        "cut off replies 0.00 1.00",
        "malformed calls 0.00 1.00",
        "test runs 1.00 0.00",
        "B was cut short. The budget is spent.",
    ):
        assert expected in lines


def test_published_runs_give_the_published_figures(corpus):
    sonnet, gpt, older = (
        corpus / f"results/swe-bench-pro/{name}-10132025.json"
        for name in ("claude-45sonnet", "gpt-5-250-turns", "claude-4sonnet")
    )
    alone = swe_eval.compare(sonnet, sonnet).a
    assert (alone.resolved, alone.attempts, alone.resolve_rate_clustered.repositories) == (
        319,
        730,
        11,
    )
    errors = alone.resolve_rate.standard_error, alone.resolve_rate_clustered.standard_error
    assert errors == pytest.approx((0.0184, 0.0415), abs=5e-5)
    for other, counts, p_value in ((gpt, (729, 113, 59), 4.7e-5), (older, (562, 59, 47), 0.285)):
        found = swe_eval.compare(other, sonnet)
        gained = sum(flip.change > 0 for flip in found.flipped)
        assert (found.tasks, gained, len(found.flipped) - gained) == counts
        assert found.difference.p_value == pytest.approx(p_value, rel=0.015)
