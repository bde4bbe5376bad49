"""How many attempts a budget lets run at once, and what the dry run says of it."""

from types import SimpleNamespace

import pytest

from swe_eval.models.cost import CostTracker
from swe_eval.runner.batch import _count_earlier_costs, _describe_cost
from swe_eval.trajectory.events import Reply
from swe_eval.util.stopping import StopSignal


def buy(costs, attempt, cost):
    costs.charge_reply(SimpleNamespace(task_id="a", attempt=attempt), Reply(cost_usd=cost))


def at_once(costs):
    return next(running for running in range(1000) if not costs.allows_another(running))


def test_one_attempt_runs_alone_until_a_price_is_known():
    assert at_once(CostTracker(StopSignal(), budget=1000, step_limit=250)) == 1


def test_the_cost_limit_says_how_many_attempts_the_budget_covers():
    assert at_once(CostTracker(StopSignal(), budget=10, cost_limit=2, step_limit=250)) == 5


@pytest.mark.parametrize(("budget", "attempts"), [(2, 1), (100, 40)])
def test_until_one_finishes_an_attempt_is_taken_to_use_every_step(budget, attempts):
    costs = CostTracker(StopSignal(), budget, step_limit=250)
    buy(costs, 1, 0.01)
    assert at_once(costs) == attempts


def test_a_cheap_attempt_that_finishes_first_does_not_hide_a_dear_one():
    costs = CostTracker(StopSignal(), budget=10, step_limit=250)
    buy(costs, 1, 0.1)
    buy(costs, 2, 2.9)
    costs.settle("a", 1, finished=True)
    assert at_once(costs) == 1


def test_one_short_attempt_does_not_let_every_worker_start():
    costs = CostTracker(StopSignal(), budget=10, step_limit=250)
    buy(costs, 1, 0.02)
    costs.settle("a", 1, finished=True)
    assert at_once(costs) == 3


def test_the_estimate_nears_the_mean_as_attempts_finish():
    costs = CostTracker(StopSignal(), budget=100, cost_limit=5, step_limit=250)
    for number in range(39):
        buy(costs, number, 1)
        costs.settle("a", number, finished=True)
    assert at_once(costs) == 55  # of the 61 that the rest would cover


def test_a_resumed_attempt_costs_what_it_did_before_too():
    stopped = SimpleNamespace(task_id="a", number=1, is_discarded=False, result=lambda: None)
    stopped.events = lambda: [Reply(cost_usd=0.02)] * 3
    run = SimpleNamespace(tasks=lambda: ["a"], attempts=lambda _: [stopped], discarded=list)
    run.config = lambda: SimpleNamespace(price=None)
    costs = CostTracker(StopSignal(), budget=10, step_limit=250)
    _count_earlier_costs(run, costs)
    assert at_once(costs) == 1
    buy(costs, 1, 0.02)
    costs.settle("a", 1, finished=True)
    assert costs.projected(running=0, waiting=1) == pytest.approx(0.16)


@pytest.mark.parametrize(
    ("limit", "budget", "text"),
    [
        (1, None, "up to about $8.00 more"),
        (1, 20, "up to about $8.00 more"),
        (1, 2, "up to about $2.00 more, which is what `budget` leaves: enough for 2 of 8 at"),
        (None, 2, "up to about $2.00 more"),
    ],
)
def test_the_dry_runs_estimate_respects_the_budget(limit, budget, text):
    assert _describe_cost(8, limit, CostTracker(StopSignal(), budget)).startswith(text)
