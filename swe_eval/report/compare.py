"""`compare`: two runs on the tasks that both have graded."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean
from typing import Any, Self

from swe_eval.analysis.statistics import PairedDifference, paired_difference
from swe_eval.errors import InputError
from swe_eval.files import Record
from swe_eval.report.terminal import counted
from swe_eval.runs.folder import RunFolder
from swe_eval.runs.records import AttemptResult, TaskRecord
from swe_eval.runs.registration import comparable, differences
from swe_eval.runs.results import result_of
from swe_eval.trajectory.queries import calls_with_results, replies, start_of

SIGNIFICANT = 0.05
NEGLIGIBLE = 0.03


class Side(Record):
    """Of one run's graded attempts at the shared tasks."""

    run: str
    model: str
    scaffold: str | None
    attempts: int
    resolved: int
    resolve_rate: float
    failures: dict[str, int]
    mean_steps: float
    mean_cost_usd: float | None
    calls: dict[str, int]  # by tool
    malformed_calls: int
    refused_calls: int  # by a tool, as the model's mistake
    replies_with_no_call: int


class Flip(Record):
    task_id: str
    a: str
    b: str
    change: float  # in the share of attempts resolved


class Change(Record):
    key: str
    a: Any
    b: Any


class Comparison(Record):
    a: Side
    b: Side
    tasks: int
    difference: PairedDifference  # B less A
    verdict: str
    flipped: list[Flip]
    settings: list[Change]
    warnings: list[str]


@dataclass(frozen=True)
class _Run:
    folder: RunFolder
    tasks: dict[str, TaskRecord]
    graded: dict[str, list[AttemptResult]]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        folder = RunFolder.open(path)
        tasks, graded = {i: t for i, t in folder.tasks().items() if not t.set_aside}, {}
        for task_id, task in tasks.items():
            results = (result_of(folder, task, attempt) for attempt in folder.attempts(task_id))
            graded[task_id] = [r for r in results if r.outcome in ("resolved", "unresolved")]
        return cls(folder, tasks, {i: results for i, results in graded.items() if results})

    def share(self, task_id: str) -> Fraction:
        results = self.graded[task_id]
        return Fraction(sum(result.outcome == "resolved" for result in results), len(results))

    def ending(self, task_id: str) -> str:
        first, *more = results = self.graded[task_id]
        if more:
            return f"{self.share(task_id) * len(results)} of {len(results)} resolved"
        return first.failure.category if first.failure else first.outcome


def compare(run_a: str | os.PathLike[str], run_b: str | os.PathLike[str]) -> Comparison:
    """What `compare --format json` prints."""
    a, b = _Run.read(run_a), _Run.read(run_b)
    both = sorted(a.graded.keys() & b.graded.keys())
    if not (shared := [i for i in both if _is_same_task(a.tasks[i], b.tasks[i])]):
        why = "each has changed between them" if both else "they have graded none in common"
        raise InputError(f"{run_a} and {run_b} have no task to compare: {why}. Run the same ones.")
    warnings = list(_warnings(a, b, shared, len(both)))
    # The test needs shares that are alike in kind: 1 attempt against 10 would often "differ".
    counts = {task_id: min(len(run.graded[task_id]) for run in (a, b)) for task_id in shared}
    a, b = (
        replace(run, graded={i: run.graded[i][:n] for i, n in counts.items()}) for run in (a, b)
    )
    changes = {task_id: b.share(task_id) - a.share(task_id) for task_id in shared}
    difference = paired_difference(list(changes.values()))
    free = {"scaffold_name", "profile", "format", "command", "fork"}
    before, after = (comparable(run.folder.config(), free) for run in (a, b))
    return Comparison(
        a=_side(a, shared),
        b=_side(b, shared),
        tasks=len(shared),
        difference=difference,
        verdict=_unfair_choice(a, b, shared) or _verdict(difference, len(shared)),
        flipped=[
            Flip(task_id=i, a=a.ending(i), b=b.ending(i), change=float(change))
            for i, change in sorted(changes.items(), key=lambda item: item[1])
            if change
        ],
        settings=[Change(key=key, a=old, b=new) for key, old, new in differences(before, after)],
        warnings=warnings,
    )


def _is_same_task(a: TaskRecord, b: TaskRecord) -> bool:
    same_commit = a.commit.startswith(b.commit) or b.commit.startswith(a.commit)
    return a.content_hash == b.content_hash and same_commit


def _side(run: _Run, shared: list[str]) -> Side:
    results, config = [r for task_id in shared for r in run.graded[task_id]], run.folder.config()
    calls, malformed, refused, silent = Counter[str](), 0, 0, 0
    for result in results:
        events = run.folder.attempt(result.task_id, result.attempt).events()
        for call, answer in calls_with_results(events):
            calls[call.name] += answer.status != "malformed" and call.name != "submit"
            refused += answer.refused
            malformed += answer.status == "malformed"
        if (start := start_of(events)) and start.action_format != "agent":
            silent += sum(not reply.calls for reply in replies(events))
    costs = [result.cost_usd for result in results]
    return Side(
        run=str(run.folder.path),
        model=config.model,
        scaffold=config.scaffold_name,
        attempts=len(results),
        resolved=sum(result.outcome == "resolved" for result in results),
        resolve_rate=fmean(map(run.share, shared)),
        failures=dict(Counter(r.failure.category for r in results if r.failure).most_common()),
        mean_steps=fmean(result.steps for result in results),
        mean_cost_usd=None if None in costs else fmean(cost or 0 for cost in costs),
        calls=dict((+calls).most_common()),
        malformed_calls=malformed,
        refused_calls=refused,
        replies_with_no_call=silent,
    )


def _verdict(difference: PairedDifference, tasks: int) -> str:
    if difference.p_value < SIGNIFICANT:
        return f"B resolves {'more' if difference.value > 0 else 'fewer'}, by more than chance."
    if (most := max(-difference.low, difference.high)) < NEGLIGIBLE:
        return f"No sign of a difference. Any is likely under {math.ceil(100 * most)} points."
    return f"Too few tasks to tell: with {tasks}, chance alone could well have given this."


def _unfair_choice(a: _Run, b: _Run, shared: list[str]) -> str | None:
    """A task that was chosen for failing can only get better, whatever was changed."""
    for task_id in shared:
        if (one := a.tasks[task_id].chosen_as) != (other := b.tasks[task_id].chosen_as):
            return (
                f"No verdict: {'B' if other else 'A'}'s tasks were chosen as {other or one}, and "
                "trying again would change some by luck. Give both runs the same --from and --only."
            )
    return None


def _warnings(a: _Run, b: _Run, shared: list[str], both: int) -> Iterator[str]:
    if both > len(shared):
        yield f"Left out, as changed between the runs: {counted(both - len(shared), 'task')}."
    if moved := [i for i in shared if len({a.tasks[i].base, b.tasks[i].base} - {None}) > 1]:
        yield f"{len(moved)} of the tasks ran on another image in each, such as {moved[0]}."
    if extra := sum(abs(len(a.graded[i]) - len(b.graded[i])) for i in shared):
        yield f"Left out, so that the runs have as many: {counted(extra, 'later attempt')}."
    for name, run, other in (("A", a, b), ("B", b, a)):
        if alone := len(run.graded.keys() - other.graded.keys()):
            yield f"Left out, as graded only in {name}: {counted(alone, 'task')}."
        asked = sum(task.attempts for task in run.tasks.values())
        if (missing := asked - sum(map(len, run.graded.values()))) > 0:
            yield (
                f"{name} is incomplete: {missing} of its {asked} attempts ended in error, are "
                "ungraded or have not started. The rest may not be a fair sample."
            )
        if fork := run.folder.config().fork:
            yield f"{name} did not pay for its first steps. It is a fork {fork}"
