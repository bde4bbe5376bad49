"""The sentences with which a comparison opens: which set-up resolves more, and at what cost."""

import math
from collections.abc import Iterable, Mapping, Sequence

from swe_eval.analysis.power import TasksToSettle
from swe_eval.analysis.statistics import SIGNIFICANT, Difference
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.compare.expenses import (
    Expense,
    format_cost,
    format_time,
    is_cheaper_per_attempt,
    is_cheaper_per_resolved_task,
    sum_up_cost,
    sum_up_time,
)
from swe_eval.util.formatting import pluralize

NEGLIGIBLE = 0.03  # a difference in resolve rates
MAX_LISTED = 3  # names or costs in one sentence
MOST_TASKS_TO_ADVISE = 10_000  # few benchmarks have more
# A gap in time is part of the answer if it is this many times over, and long enough to be felt.
MUCH_SLOWER = 2
NOTICEABLE_SECONDS = 10  # per attempt

NamedRuns = Mapping[str, ComparedRun]  # by their short names, the highest rate first


def describe_rates(runs: NamedRuns, difference: Difference, paired: bool) -> str:
    """Say which of two runs resolves more, by how much, and whether the tasks can tell."""
    (first, ahead), (second, behind) = runs.items()
    tasks = pluralize(ahead.rate.tasks, "task")
    rates = f"{ahead.rate.value:.1%} against {behind.rate.value:.1%}"
    gap = format_points(ahead.rate.value - behind.rate.value)
    is_clear = difference.p_value < SIGNIFICANT
    if not paired:
        return (
            f"{first} resolved {ahead.rate.value:.1%} of its {tasks}, and {second} "
            f"{behind.rate.value:.1%} of its {behind.rate.tasks:,}. The gap of {gap} "
            f"{'is more than chance, but' if is_clear else 'may be chance, and'} "
            "one set of tasks may simply be harder."
        )
    if is_clear:
        return (
            f"{first} resolves more than {second}, by {gap} ({rates} of {tasks}), "
            "which is more than chance."
        )
    if bound := find_negligible_bound(difference):
        return (
            f"{first} and {second} resolve nearly as many ({rates} of {tasks}): "
            f"any true gap is likely under {pluralize(bound, 'point')}."
        )
    if not difference.value:
        return (
            f"{first} and {second} each resolved {ahead.rate.value:.1%}, but "
            f"{_are_too_few(ahead)} to show that they are equally good."
        )
    return (
        f"{first} resolved {gap} more than {second} ({rates}), but "
        f"{_are_too_few(ahead)} to tell that from chance."
    )


def describe_lead(runs: NamedRuns, contenders: Sequence[str], paired: bool) -> str:
    """Say which of many runs leads. `contenders` are those that it cannot be told from."""
    (first, ahead), (second, behind), *_ = runs.items()
    tasks = pluralize(ahead.rate.tasks, "task")
    rate = f"{ahead.rate.value:.1%} of {tasks if paired else f'its own {tasks}'}"
    gap = ahead.rate.value - behind.rate.value
    tied = [name for name, run in runs.items() if math.isclose(run.rate.value, ahead.rate.value)]
    if len(tied) > 1:
        lead = f"{join_names(tied)} share the highest rate, {ahead.rate.value:.1%}"
    else:
        lead = f"{first} resolved the most: {rate}, {format_points(gap)} more than {second}"
    if not contenders:
        verdict = f"{lead}. Its lead over each of the others is more than chance."
    else:
        beaten = [name for name in list(runs)[1:] if name not in contenders]
        is_listed = beaten or len(contenders) <= MAX_LISTED
        rivals = join_names(contenders, "or") if is_listed else "any of the others"
        verdict = f"{lead}. But {_are_too_few(ahead)} to tell {first} from {rivals}"
        others = beaten[0] if len(beaten) == 1 else f"the other {len(beaten)}"
        verdict += f"; it is clearly ahead of {others}." if beaten else "."
    return verdict if paired else f"{verdict} One set of tasks may simply be harder than another."


def find_negligible_bound(difference: Difference) -> int | None:
    """Give the whole points that a gap is likely under, if that is too few to matter."""
    most = max(-difference.low, difference.high)
    return math.ceil(100 * most) if most < NEGLIGIBLE else None


def describe_unfinished(runs: NamedRuns) -> str:
    """Warn, in a sentence of the answer, that some runs have attempts left to make."""
    names = [name for name, run in runs.items() if run.is_partial]
    if not names:
        return ""
    return (
        f"{join_names(names)} {'is' if len(names) == 1 else 'are'} unfinished, so this may change."
    )


def describe_costs(runs: NamedRuns, paired: bool, among: str = "") -> str:
    """Say what each run costs per resolved task, and which is the cheapest if that is known.

    If they are only some of those compared, `among` says which, as in "the first two".
    """
    known = {name: cost for name, run in runs.items() if (cost := sum_up_cost(run))}
    unknown = [name for name in runs if name not in known]
    if not known:
        return "Their costs are not on record."
    costs = dict(sorted(known.items(), key=lambda each: _per_resolved_task(each[1])))
    sentence = _name_cheapest(costs, runs) if paired else None
    if unknown:
        among = f"{among} and have a known cost" if among else "those with a known cost"
    if sentence and among:
        sentence = f"Of {among}, {sentence}"
    if not sentence:
        clauses = [_describe_cost(name, cost) for name, cost in costs.items()]
        sentence = f"{'; '.join(clauses[:MAX_LISTED])}."
    if unknown:
        sentence += f" No cost is on record for {join_names(unknown, 'or')}."
    return sentence


def _per_resolved_task(expense: Expense) -> float:
    return math.inf if expense.per_resolved_task is None else expense.per_resolved_task


def _describe_cost(name: str, cost: Expense) -> str:
    if cost.per_resolved_task is None:
        return f"{name} resolved none, at {format_cost(cost, per_attempt=True)} per attempt"
    return f"{name} costs {format_cost(cost)} per resolved task"


def _name_cheapest(costs: Mapping[str, Expense], runs: NamedRuns) -> str | None:
    """Say that the first of `costs` is the cheapest, unless it is tied or partly unknown."""
    (cheapest, least), *others = costs.items()
    if not others or least.is_lower_bound:
        return None
    figures = [format_cost(cost) for _, cost in others]
    if format_cost(least) == figures[0] or any(c.per_resolved_task is None for _, c in others):
        return None
    against = join_names([f"{format_cost(cost)} for {name}" for name, cost in others])
    if len(others) > MAX_LISTED:
        highest = next(name for name in runs if name in costs and name != cheapest)
        against = f"{format_cost(costs[highest])} for {highest}"
    rank = "cheaper" if len(others) == 1 else "the cheapest"
    comparison = f"{format_cost(least)} per resolved task, against {against}"
    if all(is_cheaper_per_resolved_task(runs[cheapest], runs[name]) for name, _ in others):
        return f"{cheapest} is {rank}: {comparison}."
    if all(is_cheaper_per_attempt(runs[cheapest], runs[name]) for name, _ in others):
        return f"{cheapest} is {rank} per attempt. It cost {comparison}, a gap that may be chance."
    return f"{cheapest} was {rank} here, which may be chance: {comparison}."


def describe_times(runs: NamedRuns) -> str:
    """Say which of some paired runs took several times as long as the fastest, if any did."""
    known = {name: time for name, run in runs.items() if (time := sum_up_time(run))}
    times = {name: time for name, time in known.items() if time.per_resolved_task}
    whole = [name for name, time in times.items() if not time.is_lower_bound]
    if not whole:
        return ""
    fastest = min(whole, key=lambda name: _per_resolved_task(times[name]))
    least = times[fastest]
    # Per attempt too, or a low resolve rate alone would make a run slow.
    slow = {
        name: time
        for name, time in times.items()
        if _per_resolved_task(time) >= MUCH_SLOWER * _per_resolved_task(least)
        and time.per_attempt >= MUCH_SLOWER * least.per_attempt
        and time.per_attempt >= least.per_attempt + NOTICEABLE_SECONDS
    }
    if not slow:
        return ""
    if len(slow) > 1:
        against = join_names([f"{format_time(time)} for {name}" for name, time in slow.items()])
        return (
            f"{fastest} was much faster: {format_time(least)} per resolved task, against {against}."
        )
    [(name, time)] = slow.items()
    ratio = _per_resolved_task(time) / _per_resolved_task(least)
    factor = f"at least {math.floor(ratio):,}" if time.is_lower_bound else f"about {ratio:,.0f}"
    return (
        f"{name} took {factor} times as long as {fastest}: {format_time(time)} per resolved task, "
        f"against {format_time(least)}."
    )


def describe_tasks_to_settle(plan: TasksToSettle, first: str, second: str) -> str:
    """Say how many more tasks would settle a comparison, and what that assumes."""
    tasks = f"about {plan.more_tasks:,} more {'task' if plan.more_tasks == 1 else 'tasks'}"
    tasks += f" ({plan.tasks:,} in all)"
    gap = format_points(plan.gap)
    if plan.gap_was_observed and plan.more_tasks > MOST_TASKS_TO_ADVISE:
        return (
            f"If the true gap is the {gap} seen here, {first} and {second} are too close to settle "
            f"in practice: that would take {tasks}. A wider gap is not ruled out, and would show "
            "with fewer. Short of more tasks, choose on cost or speed."
        )
    if plan.step == 1:
        spread = f"they disagree on {max(plan.disagreement, 0.01):.0%} of tasks"
    else:
        spread = "the new tasks are like these"
    if plan.gap_was_observed:
        text = (
            f"To settle {first} against {second}, run both on {tasks}. That has an 80% chance of "
            f"a clear answer, if the true gap is the {gap} seen here and {spread}. "
            "A gap half as wide would take about four times as many."
        )
    else:
        text = (
            f"No number of tasks can show that {first} and {second} are equal. If one is truly "
            f"{gap} better and {spread}, {tasks} have an 80% chance of showing it."
        )
    return text


def format_points(gap: float) -> str:
    """Write the size of a gap between two rates, so that a small one does not read as zero."""
    points = 100 * abs(gap)
    return f"{points:.2g} points" if 0 < points < 0.1 else f"{points:.1f} points"


def join_names(names: Sequence[str], conjunction: str = "and") -> str:
    """List names as in 'x, y and z'. Past a few, the rest are counted."""
    if len(names) > MAX_LISTED + 1:
        names = [*names[:MAX_LISTED], f"{len(names) - MAX_LISTED} others"]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def join_sentences(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


def _are_too_few(run: ComparedRun) -> str:
    tasks = run.rate.tasks
    return f"{pluralize(tasks, 'task')} {'is' if tasks == 1 else 'are'} too few"
