"""`compare` of two runs: whether one did better, and what might explain it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal

from swe_eval.analysis.findings import Blame
from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    ClusteredMean,
    Difference,
    clustered_mean,
    paired_difference,
    unpaired_difference,
)
from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import (
    NOT_PAIRED,
    ComparedRun,
    describe_left_out,
    find_shared_tasks,
    find_unfair_choice,
    pool_verdicts,
    read_compared_runs,
)
from swe_eval.report.compare.sides import Side, sum_up_side
from swe_eval.report.soundness import Soundness
from swe_eval.store.records import AttemptResult
from swe_eval.store.resume import comparable, differences
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import pluralize
from swe_eval.util.option_names import option

NEGLIGIBLE = 0.03  # a difference in resolve rates
MANY_TASKS = 100


class Pairing(Record):
    """How one shared task ended in each run."""

    task_id: str
    a: str  # how it ended
    b: str
    change: float  # in the share of attempts resolved
    attempt_a: int | None = None  # one of each that shows the change
    attempt_b: int | None = None
    task_verdict: Soundness = "not_audited"  # the worse of the two runs'
    # Of those attempts, if they failed.
    blame_a: Blame | None = None
    blame_b: Blame | None = None
    blame_reason_a: str | None = None
    blame_reason_b: str | None = None


class SettingChange(Record):
    """A setting that differs between the runs, with its value in each."""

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
    """Whether B did better than A, on which tasks, and what differs between them."""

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
    # The same, on the tasks that an audit found sound and none found otherwise.
    tasks_sound: int | None = None  # shared ones, if it is paired
    difference_sound: Difference | None = None

    def rows(self) -> list[dict[str, Any]]:
        """Give a flat dictionary for each shared task, or if there are none, for each run."""
        if self.paired:
            numbers = {"attempt_a", "attempt_b"}
            return [each.model_dump(exclude=numbers) for each in self.flipped + self.unchanged]
        fields = {"run", "attempts", "resolved", "mean_cost_usd"}
        return [
            side.model_dump(include=fields)
            | side.resolve_rate.model_dump()
            | {"value_graded": side.resolve_rate_graded.value if side.resolve_rate_graded else None}
            | {"value_sound": side.resolve_rate_sound.value if side.resolve_rate_sound else None}
            for side in (self.a, self.b)
        ]


def compare(run_a: AnyPath, run_b: AnyPath, *, unpaired: bool = False) -> Comparison:
    """Compare B with A, giving what `swe-eval compare --format json` prints.

    Each is a run, a saved report or a file of outcomes. They are compared on the tasks that they
    share, or on all of their own if they share none or `unpaired` is set.
    """
    a, b = read_compared_runs([run_a, run_b], unpaired)
    shared, changed = find_shared_tasks([a, b])
    if changed and not (shared or unpaired):
        raise InputError(
            f"Each task that {run_a} and {run_b} share has changed between them. "
            f"Run the same ones, or add {option('unpaired', True)}."
        )
    a, b = pool_verdicts([a, b], shared)
    caveats = [*a.caveats("A"), *b.caveats("B")]
    if unpaired or not shared:
        return _compare_unpaired(a, b, [NOT_PAIRED, *caveats])
    warnings = [*describe_left_out([a, b], shared, changed), *_covered_by_one(a, b), *caveats]
    return _compare_paired(a.limited_to(shared), b.limited_to(shared), warnings)


def _compare_paired(a: ComparedRun, b: ComparedRun, warnings: list[str]) -> Comparison:
    """Compare two runs that have the same tasks, and as many attempts at each."""
    changes = {task_id: b.share(task_id) - a.share(task_id) for task_id in a.outcomes}
    difference = paired_difference(list(changes.values()))
    clustered = clustered_mean(
        {task_id: float(change) for task_id, change in changes.items()},
        lambda task_id: a.repository(task_id) or b.repository(task_id),
        at_least=(difference.low, difference.high),
        within=(-1, 1),
    )
    verdict = _verdict(difference, clustered, len(changes))
    graded_changes = []
    if a.graded != a.outcomes or b.graded != b.outcomes:
        graded_changes = _graded_changes(a, b)
        verdict += _ungraded_caveat(difference, graded_changes)
    sound_changes = [changes[task_id] for task_id in a.sound]
    pairings = _pair_tasks(a, b, changes)
    side_a, side_b = sum_up_side(a), sum_up_side(b)
    return Comparison(
        a=side_a,
        b=side_b,
        paired=True,
        tasks=len(changes),
        difference=difference,
        difference_clustered=clustered,
        verdict=find_unfair_choice([a, b]) or verdict,
        flipped=sorted((each for each in pairings if each.change), key=lambda each: each.change),
        unchanged=[each for each in pairings if not each.change],
        settings=list(_changed_settings(a, b, side_a, side_b)),
        warnings=warnings,
        drop=_measure_drop(a, b),
        tasks_graded=len(graded_changes) or None,
        difference_graded=paired_difference(graded_changes) if graded_changes else None,
        tasks_sound=len(sound_changes),
        difference_sound=paired_difference(sound_changes) if sound_changes else None,
    )


def _compare_unpaired(a: ComparedRun, b: ComparedRun, warnings: list[str]) -> Comparison:
    difference = unpaired_difference(a.rate, b.rate)
    if difference.p_value < SIGNIFICANT:
        way = "higher" if difference.value > 0 else "lower"
        verdict = f"On its own tasks, B's rate is {way} than A's, by more than chance."
    else:
        verdict = _verdict(difference, None, min(a.rate.tasks, b.rate.tasks))
    side_a, side_b = sum_up_side(a), sum_up_side(b)
    sound_a, sound_b = a.rate_sound, b.rate_sound
    return Comparison(
        a=side_a,
        b=side_b,
        paired=False,
        tasks=0,
        difference=difference,
        difference_clustered=None,
        verdict=find_unfair_choice([a, b]) or verdict,
        flipped=[],
        unchanged=[],
        settings=list(_changed_settings(a, b, side_a, side_b)),
        warnings=warnings,
        difference_sound=unpaired_difference(sound_a, sound_b) if sound_a and sound_b else None,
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


def _measure_drop(a: ComparedRun, b: ComparedRun) -> Drop | None:
    """Measure what disguise cost, if just one of the runs is of the other's twins."""
    if bool(a.originals) == bool(b.originals):
        return None
    plain, disguised = (b, a) if a.originals else (a, b)
    records = (disguised.tasks[task_id] for task_id in disguised.outcomes)
    twins = [record.twin for record in records if record.twin]
    if not twins:
        return None
    targetings = [result.targeting for result in disguised.results]
    return Drop(
        twins="A" if a.originals else "B",
        how=sorted({twin.how for twin in twins}),
        difference=paired_difference([plain.share(t.of) - disguised.share(t.of) for t in twins]),
        stale_attempts=sum(each.recalls_old_path for each in targetings),
        suggested_attempts=sum(each.was_led_to_old_path for each in targetings),
    )


def _verdict(difference: Difference, clustered: ClusteredMean | None, tasks: int) -> str:
    """Say in a sentence what the difference shows."""
    if difference.p_value < SIGNIFICANT:
        verdict = f"B resolves {'more' if difference.value > 0 else 'fewer'}, by more than chance."
        if clustered and clustered.low <= 0 <= clustered.high:
            verdict += " That may not hold in other repositories than these."
        return verdict
    most = max(-difference.low, difference.high)
    if most < NEGLIGIBLE:
        return f"No sign of a difference. Any is likely under {math.ceil(100 * most)} points."
    if not difference.low <= 0 <= difference.high:
        return "Too few tasks to tell: it is borderline, and the exact test does not confirm it."
    if tasks >= MANY_TASKS:
        return (
            f"No clear difference: {tasks:,} tasks are too few to tell so small a gap from chance."
        )
    return f"Too few tasks to tell: with {tasks:,}, chance alone could well have given this."


def _pair_tasks(a: ComparedRun, b: ComparedRun, changes: Mapping[str, Fraction]) -> list[Pairing]:
    results_a, results_b = _results_by_task(a), _results_by_task(b)
    pairings = []
    for task_id, change in changes.items():
        example_a = _pick_example(results_a[task_id], resolved=change < 0)
        example_b = _pick_example(results_b[task_id], resolved=change > 0)
        blame_a, reason_a = _blame_of(example_a)
        blame_b, reason_b = _blame_of(example_b)
        pairing = Pairing(
            task_id=task_id,
            a=_describe_ending(a, task_id, example_a),
            b=_describe_ending(b, task_id, example_b),
            change=float(change),
            attempt_a=example_a.attempt if example_a else None,
            attempt_b=example_b.attempt if example_b else None,
            task_verdict=a.verdict_on(task_id),
            blame_a=blame_a,
            blame_b=blame_b,
            blame_reason_a=reason_a,
            blame_reason_b=reason_b,
        )
        pairings.append(pairing)
    return pairings


def _blame_of(result: AttemptResult | None) -> tuple[Blame | None, str | None]:
    if not (result and result.failure and result.failure.blame_reason):
        return None, None
    return result.failure.blame, result.failure.blame_reason


def _results_by_task(run: ComparedRun) -> defaultdict[str, list[AttemptResult]]:
    results = defaultdict(list)
    for result in run.results:
        results[run.compared_as(result)].append(result)
    return results


def _pick_example(results: Sequence[AttemptResult], resolved: bool) -> AttemptResult | None:
    """Pick the first attempt that did, or did not, resolve its task; failing that, the first."""
    for result in results:
        if (result.outcome == "resolved") == resolved:
            return result
    return results[0] if results else None


def _describe_ending(run: ComparedRun, task_id: str, example: AttemptResult | None) -> str:
    outcomes = run.outcomes[task_id]
    if len(outcomes) > 1:
        return f"{outcomes.count(True)} of {len(outcomes)} resolved"
    if example and example.failure:
        return example.failure.category
    return run.attempts[task_id][0].outcome


def _changed_settings(
    a: ComparedRun, b: ComparedRun, side_a: Side, side_b: Side
) -> Iterator[SettingChange]:
    """List what differs between two runs, as it might explain a difference in their results."""
    if not (a.config and b.config):
        return
    ignored = {"scaffold_name", "profile", "format", "command", "fork"}
    if not (a.config.scaffold and b.config.scaffold):  # one is imported, and all of it would differ
        ignored |= {"scaffold", "scaffold_code"}
    settings_a, settings_b = comparable(a.config, ignored), comparable(b.config, ignored)
    programs = [(each.get("scaffold") or {}).get("program") for each in (settings_a, settings_b)]
    if len({program and program["protocol"] for program in programs}) > 1:
        # They are different agents, so each line of their commands and variables would differ.
        for settings, program in zip((settings_a, settings_b), programs, strict=True):
            if program:
                settings["scaffold"] = settings["scaffold"] | {"program": program["files"]}
    for key, old, new in differences(settings_a, settings_b):
        yield SettingChange(key=key, a=old, b=new)
    if a.config.fork != b.config.fork:
        fork_a, fork_b = (str(fork) if fork else None for fork in (a.config.fork, b.config.fork))
        yield SettingChange(key="fork", a=fork_a, b=fork_b)
    observed = {
        "served_models": (side_a.served_models, side_b.served_models),
        "versions": (side_a.versions, side_b.versions),
    }
    for key, (old, new) in observed.items():
        if old and new and old != new:
            yield SettingChange(key=key, a=old, b=new)
    images = ((a.tasks[i].base, b.tasks[i].base) for i in a.outcomes.keys() & b.outcomes.keys())
    if changed := sorted((old, new) for old, new in images if old and new and old != new):
        old, new = changed[0]
        yield SettingChange(key=f"image digest ({pluralize(len(changed), 'task')})", a=old, b=new)


def _covered_by_one(a: ComparedRun, b: ComparedRun) -> Iterator[str]:
    for name, run, other in (("A", a, b), ("B", b, a)):
        if alone := len(run.outcomes.keys() - other.outcomes.keys()):
            yield f"Left out, as only in {name}: {pluralize(alone, 'task')}."
