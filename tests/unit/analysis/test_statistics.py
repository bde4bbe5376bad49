"""Intervals, pass@k and tests of significance."""

import random
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swe_eval.analysis.statistics import (
    clustered_mean,
    paired_difference,
    pass_rates,
    resolve_rate,
    student_95,
)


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


def test_the_interval_is_wilsons_and_repeats_do_not_narrow_it():
    once = resolve_rate({str(n): [n < 15] for n in range(20)})
    assert (once.value, once.low, once.high) == pytest.approx((0.75, 0.5313, 0.8881), abs=1e-4)
    assert resolve_rate({str(n): [n < 15] * 5 for n in range(20)}) == once


def test_pass_at_k_is_over_the_tasks_with_that_many_attempts():
    rates = pass_rates({"a": [True, False, False], "b": [True, True, False], "c": [True]})
    assert [(r.k, r.tasks) for r in rates] == [(1, 3), (2, 2), (3, 2)]
    assert [r.pass_at_k for r in rates] == pytest.approx([2 / 3, 5 / 6, 1])
    assert [r.pass_all_k for r in rates] == pytest.approx([2 / 3, 1 / 6, 0])


def test_the_clustered_interval_widens_when_repositories_differ_and_never_narrows():
    def clustered(resolves):
        values = {f"{repo}{n}": float(resolves(repo, n)) for repo in "abcd" for n in range(10)}
        return clustered_mean(values, lambda task: task[0], (0.35, 0.65), (-9, 9))

    split = clustered(lambda repo, n: repo in "ab")
    assert split.standard_error == pytest.approx((4 / 3 * 100) ** 0.5 / 40)
    assert split.high == pytest.approx(0.5 + 3.182 * split.standard_error)
    alike = clustered(lambda repo, n: n < 5)
    assert (alike.standard_error, alike.low, alike.high) == (0, 0.35, 0.65)
    assert [student_95(n) for n in (4, 10, 30)] == pytest.approx([2.776, 2.228, 2.042], abs=0.002)
