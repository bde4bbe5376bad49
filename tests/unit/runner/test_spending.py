"""How many attempts a budget lets run at once, and what the dry run says of it."""

from types import SimpleNamespace

import pytest

from swe_eval.models.cost import Budget, CostTracker
from swe_eval.runner.backlog import Backlog, Job
from swe_eval.runner.budgeting import BudgetPlanner, count_earlier_costs
from swe_eval.runner.dry_run import describe_cost
from swe_eval.trajectory.events import Reply
from swe_eval.util.stopping import StopSignal

TASK = SimpleNamespace(id="a")


def tracker(budget, **limits):
    return CostTracker(StopSignal(), Budget(StopSignal(), budget), **limits)


def buy(costs, attempt, cost):
    costs.charge_reply(SimpleNamespace(task_id="a", attempt=attempt), Reply(cost_usd=cost))


def at_once(costs):
    planner, job = BudgetPlanner(costs.budget, [costs], Backlog([])), Job(TASK, 1)
    return next(n for n in range(1000) if not planner.allows(job, [job] * n, is_idle=not n))


def test_one_attempt_runs_alone_until_a_price_is_known():
    assert at_once(tracker(budget=1000, step_limit=250)) == 1


def test_the_cost_limit_says_how_many_attempts_the_budget_covers():
    assert at_once(tracker(budget=10, cost_limit=2, step_limit=250)) == 5


@pytest.mark.parametrize(("budget", "attempts"), [(2, 1), (100, 40)])
def test_until_one_finishes_an_attempt_is_taken_to_use_every_step(budget, attempts):
    costs = tracker(budget, step_limit=250)
    buy(costs, 1, 0.01)
    assert at_once(costs) == attempts


def test_a_cheap_attempt_that_finishes_first_does_not_hide_a_dear_one():
    costs = tracker(budget=10, step_limit=250)
    buy(costs, 1, 0.1)
    buy(costs, 2, 2.9)
    costs.settle("a", 1, finished=True)
    assert at_once(costs) == 1


def test_one_short_attempt_does_not_let_every_worker_start():
    costs = tracker(budget=10, step_limit=250)
    buy(costs, 1, 0.02)
    costs.settle("a", 1, finished=True)
    assert at_once(costs) == 3


def test_the_estimate_nears_the_mean_as_attempts_finish():
    costs = tracker(budget=100, cost_limit=5, step_limit=250)
    for number in range(39):
        buy(costs, number, 1)
        costs.settle("a", number, finished=True)
    assert at_once(costs) == 55  # of the 61 that the rest would cover


def test_a_resumed_attempt_costs_what_it_did_before_too():
    stopped = SimpleNamespace(task_id="a", number=1, is_discarded=False, result=lambda: None)
    stopped.events = lambda: [Reply(cost_usd=0.02)] * 3
    run = SimpleNamespace(tasks=lambda: ["a"], attempts=lambda _: [stopped], discarded=list)
    run.config = lambda: SimpleNamespace(price=None)
    costs = tracker(budget=10, step_limit=250)
    count_earlier_costs(run, costs)
    assert at_once(costs) == 1
    buy(costs, 1, 0.02)
    costs.settle("a", 1, finished=True)
    assert costs.mean_cost() == pytest.approx(0.08)


@pytest.mark.parametrize(
    ("limit", "budget", "text"),
    [
        (1, None, "up to about $8.00 more"),
        (1, 20, "up to about $8.00 more"),
        (1, 2, "up to about $2.00 more, which is what `budget` leaves: enough for 2 of 8 at"),
        (None, 2, "up to about $2.00 more"),
        (None, None, "no upper limit"),
    ],
)
def test_the_dry_runs_estimate_respects_the_budget(limit, budget, text):
    assert describe_cost([limit] * 8, Budget(StopSignal(), budget)).startswith(text)


def two_runs(budget, *, waiting, begun):
    """A cheap run and a dear one, whose attempts have cost $1 and $3, and their planner."""
    shared = Budget(StopSignal(), budget)
    costs = [CostTracker(StopSignal(), shared, cost_limit=each) for each in (1, 3)]
    for own in costs:
        buy(own, 0, own.cost_limit)
        own.settle("a", 0, finished=True)
    backlog = Backlog([], begun={("a", number) for number in begun})
    backlog.to_run += [Job(TASK, number, run) for number, run in waiting]
    return BudgetPlanner(shared, costs, backlog)


@pytest.mark.parametrize("is_idle", [True, False])
@pytest.mark.parametrize(("budget", "starts"), [(8, True), (7.9, False)])
def test_a_round_starts_only_if_every_run_can_afford_it(budget, starts, is_idle):
    planner = two_runs(budget, waiting=[(1, 0), (1, 1), (2, 0), (2, 1)], begun=[])
    assert planner.allows(Job(TASK, 1, 0), [], is_idle=is_idle) is starts


@pytest.mark.parametrize(("budget", "starts"), [(14, True), (13.9, False)])
def test_a_run_that_is_behind_keeps_its_share(budget, starts):
    planner = two_runs(budget, waiting=[(1, 1), (2, 1), (3, 0), (3, 1)], begun=[1, 2])
    assert planner.allows(Job(TASK, 3, 0), [], is_idle=True) is starts


def test_a_round_that_has_begun_is_finished_with_what_is_left():
    planner = two_runs(5, waiting=[(1, 1)], begun=[1])
    assert planner.allows(Job(TASK, 1, 1), [], is_idle=True)
