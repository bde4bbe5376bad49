"""`compare` of two runs: whether one did better, and what might explain it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal

from swe_eval.analysis.findings import Blame
from swe_eval.analysis.power import TasksToSettle, count_tasks_to_settle
from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    ClusteredMean,
    Difference,
    clustered_mean,
    paired_difference,
    unpaired_difference,
)
from swe_eval.errors import InputError
from swe_eval.report.compare.answer import (
    NamedRuns,
    describe_costs,
    describe_rates,
    describe_times,
    describe_unfinished,
    find_negligible_bound,
    join_sentences,
)
from swe_eval.report.compare.compared_run import (
    NOT_PAIRED,
    ComparedRun,
    describe_left_out,
    find_shared_tasks,
    find_unfair_choice,
    pool_verdicts,
)
from swe_eval.report.compare.coverage import Coverage, find_coverage
from swe_eval.report.compare.expenses import expense_columns
from swe_eval.report.compare.inputs import Lineup, read_lineup
from swe_eval.report.compare.settings import SettingChange, find_changed_settings
from swe_eval.report.compare.sides import Side, sum_up_side
from swe_eval.report.grid.grid import TaskGrid
from swe_eval.report.grid.reading import grid_of_comparison
from swe_eval.report.soundness import Soundness
from swe_eval.store.records import AttemptResult
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import pluralize
from swe_eval.util.option_names import option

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
    # The mean of its attempts, unless that of one is unknown.
    cost_usd_a: float | None = None
    cost_usd_b: float | None = None
    seconds_a: float | None = None
    seconds_b: float | None = None


class Drop(Record):
    """What disguise cost, where one run is of the other's twins."""

    twins: Literal["A", "B"]
    how: list[str]
    difference: Difference  # the originals less their twins
    stale_attempts: int
    suggested_attempts: int  # that asked for an old path only where something may have suggested it


class Comparison(Record):
    """Whether the second run, `b`, did better than the first, on which tasks, and what differs."""

    a: Side
    b: Side
    paired: bool
    tasks: int  # shared ones, if it is paired
    difference: Difference  # b less a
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
    answer: str = ""  # the verdict with its figures, and the costs
    headline: str = ""  # the start of that, on the rates alone
    coverage: Coverage | None = None
    to_settle: TasksToSettle | None = None  # if it is paired, and cannot tell
    grid: TaskGrid | None = None  # of every task that either run covers

    def rows(self) -> list[dict[str, Any]]:
        """Give a flat dictionary for each shared task, or if there are none, for each run."""
        if self.paired:
            numbers = {"attempt_a", "attempt_b"}
            names = {"name_a": self.a.name, "name_b": self.b.name}
            pairings = self.flipped + self.unchanged
            return [each.model_dump(exclude=numbers) | names for each in pairings]
        columns = ("run", "attempts", "resolved", "mean_cost_usd")
        return [
            {column: getattr(side, column) for column in columns}
            | side.resolve_rate.model_dump()
            | {"value_graded": side.resolve_rate_graded.value if side.resolve_rate_graded else None}
            | {"value_sound": side.resolve_rate_sound.value if side.resolve_rate_sound else None}
            | {"name": side.name}
            | expense_columns(side.cost_usd, side.seconds)
            for side in (self.a, self.b)
        ]


def compare(run_a: AnyPath, run_b: AnyPath, *, unpaired: bool = False) -> Comparison:
    """Compare a second run with a first, giving what `swe-eval compare --format json` prints.

    Each is a run, a saved report or a file of outcomes. They are compared on the tasks that they
    share, or on all of their own if they share none or `unpaired` is set.
    """
    return compare_lineup(read_lineup([run_a, run_b], unpaired), unpaired)


def compare_lineup(lineup: Lineup, unpaired: bool) -> Comparison:
    """Compare two runs that have been read."""
    a, b = whole = list(lineup.runs.values())
    shared, changed = find_shared_tasks(whole)
    if changed and not (shared or unpaired):
        raise InputError(
            f"Each task that {a.name} and {b.name} share has changed between them. "
            f"Run the same ones, or add {option('unpaired', True)}."
        )
    runs = dict(zip(lineup.runs, pool_verdicts(whole, shared), strict=True))
    coverage = find_coverage(runs, shared if shared and not unpaired else None)
    warnings = [*filter(None, [coverage.left_out]), *lineup.caveats()]
    if unpaired or not shared:
        comparison = _compare_unpaired(runs, [NOT_PAIRED, *warnings])
    else:
        runs = {name: run.limited_to(shared) for name, run in runs.items()}
        comparison = _compare_paired(runs, [*describe_left_out(whole, shared, changed), *warnings])
    grid = grid_of_comparison(lineup.runs)
    comparison = comparison.model_copy(update={"grid": grid, "coverage": coverage})
    if unfair := find_unfair_choice(runs, lineup.shareable):
        withheld = {"verdict": unfair, "answer": unfair, "headline": unfair, "to_settle": None}
        return comparison.model_copy(update=withheld)
    return comparison


def _compare_paired(runs: NamedRuns, warnings: list[str]) -> Comparison:
    """Compare two runs that have the same tasks, and as many attempts at each."""
    a, b = runs.values()
    changes = {task_id: b.share(task_id) - a.share(task_id) for task_id in a.outcomes}
    difference = paired_difference(list(changes.values()))
    clustered = clustered_mean(
        {task_id: float(change) for task_id, change in changes.items()},
        lambda task_id: a.repository(task_id) or b.repository(task_id),
        at_least=(difference.low, difference.high),
        within=(-1, 1),
    )
    is_clear = difference.p_value < SIGNIFICANT
    doubts = []
    if is_clear and clustered and clustered.low <= 0 <= clustered.high:
        doubts.append("That may not hold in other repositories than these.")
    if is_clear:
        doubts.append(doubt_of_ungraded(a, b, difference.value))
    is_settled = is_clear or find_negligible_bound(difference)
    graded_changes = _graded_changes(a, b) if _has_ungraded(a, b) else []
    sound_changes = [changes[task_id] for task_id in a.sound]
    pairings = _pair_tasks(a, b, changes)
    side_a, side_b = (sum_up_side(name, run) for name, run in runs.items())
    headline, answer = _answer(runs, difference, doubts, paired=True)
    return Comparison(
        a=side_a,
        b=side_b,
        paired=True,
        tasks=len(changes),
        difference=difference,
        difference_clustered=clustered,
        verdict=join_sentences([_verdict(runs, difference, len(changes)), *doubts]),
        flipped=sorted((each for each in pairings if each.change), key=lambda each: each.change),
        unchanged=[each for each in pairings if not each.change],
        settings=list(find_changed_settings(a, b, (side_a, side_b))),
        warnings=warnings,
        drop=_measure_drop(a, b),
        tasks_graded=len(graded_changes) or None,
        difference_graded=paired_difference(graded_changes) if graded_changes else None,
        tasks_sound=len(sound_changes),
        difference_sound=paired_difference(sound_changes) if sound_changes else None,
        answer=answer,
        headline=headline,
        to_settle=None if is_settled else count_tasks_to_settle(list(changes.values())),
    )


def _compare_unpaired(runs: NamedRuns, warnings: list[str]) -> Comparison:
    (name_a, a), (name_b, b) = runs.items()
    difference = unpaired_difference(a.rate, b.rate)
    if difference.p_value < SIGNIFICANT:
        way = "higher" if difference.value > 0 else "lower"
        verdict = f"On its own tasks, {name_b} has a {way} rate than {name_a}, by more than chance."
    else:
        verdict = _verdict(runs, difference, min(a.rate.tasks, b.rate.tasks))
    side_a, side_b = sum_up_side(name_a, a), sum_up_side(name_b, b)
    sound_a, sound_b = a.rate_sound, b.rate_sound
    headline, answer = _answer(runs, difference, [], paired=False)
    return Comparison(
        a=side_a,
        b=side_b,
        paired=False,
        tasks=0,
        difference=difference,
        difference_clustered=None,
        verdict=verdict,
        flipped=[],
        unchanged=[],
        settings=list(find_changed_settings(a, b, (side_a, side_b))),
        warnings=warnings,
        difference_sound=unpaired_difference(sound_a, sound_b) if sound_a and sound_b else None,
        answer=answer,
        headline=headline,
    )


def _answer(
    runs: NamedRuns, difference: Difference, doubts: Sequence[str], paired: bool
) -> tuple[str, str]:
    """Give the sentence on the rates, and the whole answer that starts with it."""
    ranked = dict(reversed(list(runs.items()))) if difference.value > 0 else runs
    rates, costs = describe_rates(ranked, difference, paired), describe_costs(ranked, paired)
    times = describe_times(ranked) if paired else ""
    return rates, join_sentences([rates, *doubts, costs, times, describe_unfinished(ranked)])


def _has_ungraded(a: ComparedRun, b: ComparedRun) -> bool:
    return a.graded != a.outcomes or b.graded != b.outcomes


def _graded_changes(a: ComparedRun, b: ComparedRun) -> list[Fraction]:
    """Give the share of `b` less that of `a` for each task that both have graded."""
    changes = []
    for task_id in sorted(a.graded.keys() & b.graded.keys()):
        pairs = list(zip(a.graded[task_id], b.graded[task_id], strict=False))
        changes.append(Fraction(sum(new - old for old, new in pairs), len(pairs)))
    return changes


def doubt_of_ungraded(a: ComparedRun, b: ComparedRun, gap: float) -> str:
    """Qualify a clear `gap`, `b` less `a`, if it rests on errors or missing predictions."""
    if not _has_ungraded(a, b):
        return ""
    if graded_changes := _graded_changes(a, b):
        graded = paired_difference(graded_changes)
        if graded.p_value < SIGNIFICANT and graded.value * gap > 0:
            return ""
    return "That rests on attempts that were not graded: the graded ones alone do not show it."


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


def _verdict(runs: NamedRuns, difference: Difference, tasks: int) -> str:
    """Say in a sentence, with no figures, what the difference shows."""
    name_a, name_b = runs
    if difference.p_value < SIGNIFICANT:
        way = "more" if difference.value > 0 else "fewer"
        return f"{name_b} resolves {way} than {name_a}, by more than chance."
    if bound := find_negligible_bound(difference):
        return f"No sign of a difference. Any is likely under {pluralize(bound, 'point')}."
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
        spent_a, spent_b = a.expenses_at(task_id), b.expenses_at(task_id)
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
            cost_usd_a=_mean_if_known([each.cost_usd for each in spent_a]),
            cost_usd_b=_mean_if_known([each.cost_usd for each in spent_b]),
            seconds_a=_mean_if_known([each.seconds for each in spent_a]),
            seconds_b=_mean_if_known([each.seconds for each in spent_b]),
        )
        pairings.append(pairing)
    return pairings


def _mean_if_known(amounts: Sequence[float | None]) -> float | None:
    return None if None in amounts else round(sum(filter(None, amounts)) / len(amounts), 8)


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
