"""The number of tasks that would settle a comparison, checked by simulating that many."""

import random
from fractions import Fraction

import pytest

from swe_eval.analysis.power import count_tasks_to_settle, paired_tasks_to_find
from swe_eval.analysis.statistics import SIGNIFICANT, paired_difference

TRIALS = 300  # which measure a power of 80% to within about 5 points


def changes(gained, lost, same, size=1):
    return [size] * gained + [-size] * lost + [0] * same


def simulate_power(population, tasks, pairs=1):
    """Give the share of comparisons, on tasks drawn from `population`, that find its gap."""
    draw, found = random.Random(0), 0
    for _ in range(TRIALS):
        # Tasks that did not change have no effect on the p-value.
        difference = paired_difference([*filter(None, draw.choices(population, k=tasks)), 0])
        found += difference.value > 0 and difference.p_value < SIGNIFICANT / pairs
    return found / TRIALS


@pytest.mark.parametrize(
    ("seen", "pairs"),
    [
        (changes(7, 2, 59), 1),
        (changes(7, 2, 59), 6),
        (changes(1, 1, 10) + changes(6, 1, 0, Fraction(1, 3)), 1),
    ],
    ids=["one attempt", "in a ranking of four", "three attempts"],
)
def test_that_many_tasks_find_the_gap_four_times_in_five(seen, pairs):
    plan = count_tasks_to_settle(seen, pairs)
    assert plan.gap_was_observed and plan.tasks == len(seen) + plan.more_tasks
    assert 0.75 <= simulate_power(seen, plan.tasks, pairs) <= 0.88


def test_if_no_task_was_lost_it_errs_towards_more_tasks():
    seen = changes(3, 0, 17)
    assert 0.8 <= simulate_power(seen, count_tasks_to_settle(seen).tasks) <= 0.95


def test_with_no_gap_seen_it_plans_for_one_of_five_points():
    plan = count_tasks_to_settle(changes(2, 2, 34))
    assert (plan.gap, plan.gap_was_observed, plan.disagreement) == (0.05, False, 0.15)
    assert 0.75 <= simulate_power(changes(2, 1, 17), plan.tasks) <= 0.88


def test_it_plans_for_a_smaller_gap_if_five_points_would_have_shown():
    plan = count_tasks_to_settle(changes(50, 50, 900))
    assert plan.gap == 0.02 and plan.more_tasks > 1000


def test_without_the_step_it_is_the_textbook_formula_for_paired_shares():
    # (1.96 * sqrt(0.2) + 0.8416 * sqrt(0.2 - 0.01)) ** 2 / 0.01 = 154.6
    assert paired_tasks_to_find(0.1, 0.2, step=0) == 155
