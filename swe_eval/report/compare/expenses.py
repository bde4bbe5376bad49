"""What a compared run spent in dollars and in time, and whether one run is the cheaper."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev

from swe_eval.analysis.statistics import student_95
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.compare.saved_report import AttemptExpense
from swe_eval.util.files import Record
from swe_eval.util.formatting import dollars


class Expense(Record):
    """Dollars or seconds, on the tasks that are compared. Failed attempts are paid for too."""

    per_attempt: float  # the mean over tasks, as the resolve rate is
    per_resolved_task: float | None  # that divided by the rate. None: it resolved nothing
    is_lower_bound: bool  # some of it is not on record


def sum_up_cost(run: ComparedRun) -> Expense | None:
    """Give a run's cost, or None if none of it is known."""
    is_whole = all(each.cost_usd is not None for own in _by_task(run).values() for each in own)
    return _sum_up(run, _costs_by_task(run), is_whole)


def sum_up_time(run: ComparedRun) -> Expense | None:
    """Give the time that a run's agent worked, or None if none of it is known."""
    by_task = _by_task(run)
    is_whole = all(each.seconds is not None for own in by_task.values() for each in own)
    seconds = {i: fmean(each.seconds or 0 for each in own) for i, own in by_task.items()}
    return _sum_up(run, seconds, is_whole)


def _by_task(run: ComparedRun) -> dict[str, list[AttemptExpense]]:
    return {task_id: run.expenses_at(task_id) for task_id in run.attempts}


def _costs_by_task(run: ComparedRun) -> dict[str, float]:
    """Give the least that an attempt at each task cost, on average."""
    return {
        task_id: fmean(each.cost_usd or each.known_cost_usd for each in own)
        for task_id, own in _by_task(run).items()
    }


def _sum_up(run: ComparedRun, by_task: Mapping[str, float], is_whole: bool) -> Expense | None:
    is_whole = is_whole and not run.is_fork  # another run paid for its first steps
    mean, rate = fmean(by_task.values()), run.rate.value
    if not (mean or is_whole):
        return None
    return Expense(
        per_attempt=mean,
        per_resolved_task=mean / rate if rate else None,
        is_lower_bound=not is_whole,
    )


def is_cheaper_per_attempt(run: ComparedRun, other: ComparedRun) -> bool:
    """Tell whether, on the same tasks, an attempt of `run` costs less by more than chance."""
    own, others = _costs_by_task(run), _costs_by_task(other)
    return _is_clearly_positive([others[i] - own[i] for i in own])


def is_cheaper_per_resolved_task(run: ComparedRun, other: ComparedRun) -> bool:
    """Tell the same of the cost per resolved task. Each of the two has resolved some."""
    own, others = _linearize_ratio(run), _linearize_ratio(other)
    return _is_clearly_positive([others[i] - own[i] for i in own])


def _linearize_ratio(run: ComparedRun) -> dict[str, float]:
    """Give values that have the mean and the error of the cost per resolved task (delta method)."""
    costs, rate = _costs_by_task(run), run.rate.value
    ratio = fmean(costs.values()) / rate
    return {i: ratio + (cost - ratio * float(run.share(i))) / rate for i, cost in costs.items()}


def _is_clearly_positive(values: Sequence[float]) -> bool:
    """Tell whether the 95% interval of the mean, by Student's t, is above zero."""
    if len(values) < 2:
        return False
    return fmean(values) > student_95(len(values) - 1) * stdev(values) / math.sqrt(len(values))


def format_cost(cost: Expense | None, *, per_attempt: bool = False) -> str:
    """Write the cost per resolved task, or per attempt."""
    return _format(cost, per_attempt, dollars)


def format_time(time: Expense | None, *, per_attempt: bool = False) -> str:
    """Write the time per resolved task, or per attempt."""
    return _format(time, per_attempt, _format_seconds)


def _format(expense: Expense | None, per_attempt: bool, write: Callable[[float], str]) -> str:
    if not expense:
        return "unknown"
    amount = expense.per_attempt if per_attempt else expense.per_resolved_task
    if amount is None:
        return "none resolved"
    return f"at least {write(amount)}" if expense.is_lower_bound else write(amount)


def _format_seconds(seconds: float) -> str:
    """Write a time finely enough to compare two, in one unit over the usual range."""
    if seconds >= 60:
        return f"{seconds / 60:,.1f} min"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def expense_columns(cost: Expense | None, time: Expense | None) -> dict[str, object]:
    """Flatten a run's cost and time for a row of CSV. What is unknown is left empty."""
    columns: dict[str, object] = {}
    for prefix, expense in (("cost_usd", cost), ("seconds", time)):
        columns |= {
            f"{prefix}_{key}": expense and getattr(expense, key) for key in Expense.model_fields
        }
    return columns
