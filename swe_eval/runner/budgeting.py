"""One budget over a batch's runs: what they have spent before, and what may still start."""

from collections import Counter
from collections.abc import Sequence

from swe_eval.models.cost import Budget, CostTracker
from swe_eval.runner.backlog import Backlog, Job
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.log import bought


def count_earlier_costs(run: RunFolder, costs: CostTracker) -> None:
    """Count what earlier commands spent on the run, on tries that came to nothing too."""
    price = run.config().price
    current = [attempt for task_id in run.tasks() for attempt in run.attempts(task_id)]
    for attempt in (*run.discarded(), *current):
        task_id, number, result = attempt.task_id, attempt.number, attempt.result()
        if result and result.cost_usd is not None:
            copied_steps = result.forked.step if result.forked else 0
            costs.count_earlier(task_id, number, result.cost_usd, result.steps - copied_steps)
        else:
            for reply in bought(attempt.events()):
                at_later_price = price.of(reply.usage) if price and reply.usage else None
                costs.count_earlier(task_id, number, reply.cost_usd or at_later_price, replies=1)
        if attempt.is_discarded:
            costs.forget_progress(task_id, number)
        else:
            costs.settle(task_id, number, finished=bool(result and result.is_graded))


class BudgetPlanner:
    """Says which attempts may start, so that the money ends in results that can be compared.

    Money that is spread over more attempts than it can finish buys no result, and a task that only
    some of the runs have finished is in no comparison. So a new round starts only if the budget is
    likely to see it through in every run, along with the rounds that have begun. That also keeps
    its share for a run that is behind because its provider is down.
    """

    def __init__(self, budget: Budget, costs: Sequence[CostTracker], backlog: Backlog) -> None:
        """`costs` are those of each run."""
        self._budget, self._costs, self._backlog = budget, costs, backlog

    def allows(self, job: Job, running: Sequence[Job], *, is_idle: bool) -> bool:
        """Say whether `job` may start. `is_idle`: the agents that are `running`, if any, wait."""
        if self._budget.limit is None:
            return True
        begun = self._backlog.begun
        is_new_round = job.round not in begun
        promised = [job]
        if is_new_round and len(self._costs) > 1:
            promised = [j for j in self._backlog.to_run if j.round in begun or j.round == job.round]
        attempts = Counter(each.run for each in (*running, *promised))

        if is_idle:
            # No attempt is at work that could be starved, so only falling out of step matters.
            if len(promised) == 1 or not is_new_round:
                return True
            return self._covers(attempts, [costs.mean_cost() for costs in self._costs])
        cautious = [costs.cautious_cost() for costs in self._costs]
        if cautious[job.run] is None and any(each.run == job.run for each in running):
            return False  # until its first reply has shown what the model costs
        return any(cost is not None for cost in cautious) and self._covers(attempts, cautious)

    def _covers(self, attempts: Counter[int], estimates: Sequence[float | None]) -> bool:
        """Say whether so many attempts of each run fit. With no estimate, take the dearest."""
        dearest = max((cost for cost in estimates if cost is not None), default=0)
        each = [dearest if cost is None else cost for cost in estimates]
        return self._budget.covers(
            sum(self._costs[run].still_to_pay(count, each[run]) for run, count in attempts.items())
        )
