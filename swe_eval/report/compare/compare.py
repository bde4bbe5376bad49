"""`compare` of two runs: whether one did better, and what might explain it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Literal

from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    ClusteredMean,
    Difference,
    clustered_mean,
    paired_difference,
    unpaired_difference,
)
from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import ComparedRun, left_out, read_entrants, shared_tasks
from swe_eval.report.compare.sides import Side, sum_up_side
from swe_eval.store.records import AttemptResult
from swe_eval.store.resume import comparable, differences
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import pluralize

NEGLIGIBLE = 0.03
MANY_TASKS = 100


class Pairing(Record):
    task_id: str
    a: str  # how it ended
    b: str
    change: float  # in the share of attempts resolved
    attempt_a: int | None = None  # one of each that shows the change
    attempt_b: int | None = None


class SettingChange(Record):
    key: str
    a: Any
    b: Any


class Drop(Record):
    """What disguise cost, where one run is of the other's twins."""

    twins: Literal["A", "B"]
    how: list[str]
    difference: Difference  # the originals less their twins
    stale_attempts: int
    suggested_attempts: int  # that asked for an old path only where something may have suggested it


class Comparison(Record):
    a: Side
    b: Side
    paired: bool
    tasks: int  # shared ones, if it is paired
    difference: Difference  # B less A
    difference_clustered: ClusteredMean | None
    verdict: str
    flipped: list[Pairing]
    unchanged: list[Pairing]
    settings: list[SettingChange]
    warnings: list[str]
    drop: Drop | None = None
    # Where some shared tasks are not graded in both: the same, on those that are.
    tasks_graded: int | None = None
    difference_graded: Difference | None = None

    def rows(self) -> list[dict[str, Any]]:
        """One for each shared task; if there are none, one for each run."""
        if self.paired:
            fields = {"task_id", "a", "b", "change"}
            return [each.model_dump(include=fields) for each in self.flipped + self.unchanged]
        fields = {"run", "attempts", "resolved", "mean_cost_usd"}
        return [
            side.model_dump(include=fields)
            | side.resolve_rate.model_dump()
            | {"value_graded": side.resolve_rate_graded and side.resolve_rate_graded.value}
            for side in (self.a, self.b)
        ]


def compare(run_a: AnyPath, run_b: AnyPath, *, unpaired: bool = False) -> Comparison:
    """What `compare --format json` prints. Each is a run, a saved report or a file of outcomes."""
    a, b = read_entrants([run_a, run_b], unpaired)
    shared, changed = shared_tasks([a, b])
    if changed and not (shared or unpaired):
        raise InputError(
            f"Each task that {run_a} and {run_b} share has changed between them. "
            "Run the same ones, or add --unpaired."
        )
    warnings = [*a.caveats("A"), *b.caveats("B")]
    pairings, clustered, graded_changes = [], None, []
    if paired := bool(shared) and not unpaired:
        warnings = [*left_out([a, b], shared, changed), *_covered_by_one(a, b), *warnings]
        a, b = a.limited_to(shared), b.limited_to(shared)
        changes = {task_id: b.share(task_id) - a.share(task_id) for task_id in shared}
        difference, pairings = paired_difference(list(changes.values())), _pairings(a, b)
        clustered = clustered_mean(
            {task_id: float(change) for task_id, change in changes.items()},
            lambda task_id: a.repository(task_id) or b.repository(task_id),
            at_least=(difference.low, difference.high),
            within=(-1, 1),
        )
        verdict = _verdict(difference, clustered, len(shared))
        if a.graded != a.outcomes or b.graded != b.outcomes:
            graded_changes = _graded_changes(a, b)
            verdict += _ungraded_caveat(difference, graded_changes)
        verdict = unfair_choice([a, b]) or verdict
    else:
        difference = unpaired_difference(a.rate, b.rate)
        verdict = _verdict(difference, None, min(a.rate.tasks, b.rate.tasks))
        if difference.p_value < SIGNIFICANT:
            way = "higher" if difference.value > 0 else "lower"
            verdict = f"On its own tasks, B's rate is {way} than A's, by more than chance."
        verdict = unfair_choice([a, b]) or verdict
        warnings.insert(0, "The tasks are not paired: one run's may simply be the harder ones.")
    sides = sum_up_side(a), sum_up_side(b)
    return Comparison(
        a=sides[0],
        b=sides[1],
        paired=paired,
        tasks=len(shared) * paired,
        difference=difference,
        difference_clustered=clustered,
        verdict=verdict,
        flipped=sorted((each for each in pairings if each.change), key=lambda each: each.change),
        unchanged=[each for each in pairings if not each.change],
        settings=[
            SettingChange(key=key, a=old, b=new) for key, old, new in _settings(a, b, *sides)
        ],
        warnings=warnings,
        drop=_drop(a, b) if paired else None,
        tasks_graded=len(graded_changes) or None,
        difference_graded=paired_difference(graded_changes) if graded_changes else None,
    )


def _graded_changes(a: ComparedRun, b: ComparedRun) -> list[Fraction]:
    """Give B's share less A's for each task that both have graded, on as many attempts each."""
    changes = []
    for task_id in sorted(a.graded.keys() & b.graded.keys()):
        pairs = list(zip(a.graded[task_id], b.graded[task_id], strict=False))
        changes.append(Fraction(sum(new - old for old, new in pairs), len(pairs)))
    return changes


def _ungraded_caveat(difference: Difference, graded_changes: list[Fraction]) -> str:
    """Qualify a verdict that rests on errors or missing predictions."""
    if difference.p_value >= SIGNIFICANT:
        return ""
    if graded_changes:
        graded = paired_difference(graded_changes)
        if graded.p_value < SIGNIFICANT and graded.value * difference.value > 0:
            return ""
    return " That rests on attempts that were not graded: the graded ones alone do not show it."


def _drop(a: ComparedRun, b: ComparedRun) -> Drop | None:
    if bool(a.originals) == bool(b.originals):
        return None
    plain, disguised = (b, a) if a.originals else (a, b)
    twins = {i: twin for i in disguised.outcomes if (twin := disguised.tasks[i].twin)}
    if not twins:
        return None
    found = [result.targeting for result in disguised.results]
    return Drop(
        twins="A" if a.originals else "B",
        how=sorted({twin.how for twin in twins.values()}),
        difference=paired_difference([plain.share(i) - disguised.share(i) for i in twins]),
        stale_attempts=sum(each.recalls_old_path for each in found),
        suggested_attempts=sum(each.was_led_to_old_path for each in found),
    )


def unfair_choice(compared_runs: list[ComparedRun]) -> str | None:
    """A task that was chosen for failing can only get better, whatever was changed."""
    reasons = [
        {each.tasks[i].chosen_as if i in each.tasks else None for i in each.outcomes}
        for each in compared_runs
    ]
    for each, own in zip(compared_runs, reasons, strict=True):
        if any(own) and any(own != other for other in reasons):
            return (
                f"No verdict: the tasks of {each.name} were chosen as {min(filter(None, own))}, "
                "and a retry would change some by luck. Give each run the same --from and --only."
            )
    return None


def _verdict(difference: Difference, clustered: ClusteredMean | None, tasks: int) -> str:
    if difference.p_value < SIGNIFICANT:
        verdict = f"B resolves {'more' if difference.value > 0 else 'fewer'}, by more than chance."
        if clustered and clustered.low <= 0 <= clustered.high:
            verdict += " That may not hold in other repositories than these."
        return verdict
    if (most := max(-difference.low, difference.high)) < NEGLIGIBLE:
        return f"No sign of a difference. Any is likely under {math.ceil(100 * most)} points."
    if not difference.low <= 0 <= difference.high:
        return "Too few tasks to tell: it is borderline, and the exact test does not confirm it."
    if tasks >= MANY_TASKS:
        return (
            f"No clear difference: {tasks:,} tasks are too few to tell so small a gap from chance."
        )
    return f"Too few tasks to tell: with {tasks:,}, chance alone could well have given this."


def _pairings(a: ComparedRun, b: ComparedRun) -> list[Pairing]:
    results: dict[tuple[int, str], list[AttemptResult]] = defaultdict(list)
    for number, each in enumerate((a, b)):
        for result in each.results:
            results[number, each.compared_as(result)].append(result)

    def describe(each: ComparedRun, number: int, task_id: str, won: bool) -> tuple[str, int | None]:
        outcomes, own = each.outcomes[task_id], results[number, task_id]
        shown = min(own, key=lambda r: (r.outcome == "resolved") != won, default=None)
        ending: str = each.attempts[task_id][0].outcome
        if len(outcomes) > 1:
            ending = f"{sum(outcomes)} of {len(outcomes)} resolved"
        elif shown and shown.failure:
            ending = shown.failure.category
        return ending, shown.attempt if shown else None

    pairings = []
    for task_id in a.outcomes:
        change = float(b.share(task_id) - a.share(task_id))
        (one, first), (other, second) = (
            describe(a, 0, task_id, change < 0),
            describe(b, 1, task_id, change > 0),
        )
        pairings.append(
            Pairing(
                task_id=task_id, a=one, b=other, change=change, attempt_a=first, attempt_b=second
            )
        )
    return pairings


def _settings(
    a: ComparedRun, b: ComparedRun, one: Side, other: Side
) -> Iterator[tuple[str, Any, Any]]:
    if not (a.config and b.config):
        return
    free = {"scaffold_name", "profile", "format", "command", "fork"}
    if not (a.config.scaffold and b.config.scaffold):  # one is imported, and all of it would differ
        free |= {"scaffold", "scaffold_code"}
    yield from differences(comparable(a.config, free), comparable(b.config, free))
    if a.config.fork != b.config.fork:
        yield "fork", a.config.fork and str(a.config.fork), b.config.fork and str(b.config.fork)
    for key in ("served_models", "versions"):
        old, new = getattr(one, key), getattr(other, key)
        yield from [(key, old, new)] if old and new and old != new else []
    bases = ((a.tasks[i].base, b.tasks[i].base) for i in a.outcomes.keys() & b.outcomes.keys())
    if moved := sorted((old, new) for old, new in bases if old and new and old != new):
        yield f"image digest ({pluralize(len(moved), 'task')})", *moved[0]


def _covered_by_one(a: ComparedRun, b: ComparedRun) -> Iterator[str]:
    for name, run, other in (("A", a, b), ("B", b, a)):
        if alone := len(run.outcomes.keys() - other.outcomes.keys()):
            yield f"Left out, as only in {name}: {pluralize(alone, 'task')}."
