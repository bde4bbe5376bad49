"""What a run's diagnoses come to, taken together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from swe_eval.analysis.findings import Grounding, SignalKind, Targeting
from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.analysis.targeting.baseline import Baseline, commonest_file_hits
from swe_eval.report.findings import count_broken
from swe_eval.report.scoring import outcomes_by_task, sum_costs
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.util.files import Record

LONG_LISTING = 100  # files


class Hits(Record):
    """How often one guess by some plain rule would be a file of the fix."""

    share: float
    tasks: int


class Premature(Record):
    """How often the agent named a file of the fix that nothing had suggested."""

    attempts: int  # that could be assessed
    rate: Rate
    resolve_rate_premature: Rate | None
    resolve_rate_others: Rate | None
    right_guesses: int
    wrong_guesses: int
    from_long_listings: int
    signals: dict[SignalKind, int]  # attempts, of what was recalled
    repeated_fixes: int  # attempts whose fix_origin is recalled
    retrieved: int
    baselines: dict[str, Hits]
    # Attempts. Both are None if some were analysed before the two were told apart.
    knows_layout_only: int | None = None  # of the premature ones
    knows_fix: int | None = None  # of all that could be assessed


class OtherTestCounts(Record):
    """The successes whose patches were run against the project's other tests."""

    checked: int = 0
    breaking: int = 0  # those of them that fail a test which passes with the gold patch
    inconclusive: int = 0  # tried in vain, and so not among the checked
    all_listed: int = 0  # those of the checked whose task already lists every test


class Judged(Record):
    """A judge's categories for the failures, and what they cost."""

    categories: dict[str, int]
    cost_usd: float | None


class Withheld(Record):
    """The attempts whose findings on what the agent never did or never saw were withheld."""

    attempts: int
    failures: int  # those of them that are unresolved
    with_unknown_calls: int
    with_own_agent: int
    unknown_calls: dict[str, int]  # calls, by the name of their tool


def sum_up_other_tests(successes: Sequence[AttemptResult]) -> OtherTestCounts:
    tried = [result.other_tests for result in successes if result.other_tests]
    counts = [count for each in tried if (count := count_broken(each)) is not None]
    return OtherTestCounts(
        checked=len(counts),
        breaking=sum(map(bool, counts)),
        inconclusive=len(tried) - len(counts),
        all_listed=sum(each.all_listed for each in tried),
    )


def sum_up_withheld(results: Sequence[AttemptResult]) -> Withheld | None:
    affected = [result for result in results if result.has_gaps]
    if not affected:
        return None
    calls = Counter[str]()
    for result in affected:
        calls.update(result.unknown_calls)
    return Withheld(
        attempts=len(affected),
        failures=sum(result.failure is not None for result in affected),
        with_unknown_calls=sum(bool(result.unknown_calls) for result in affected),
        with_own_agent=sum(result.runs_own_agent for result in affected),
        unknown_calls=dict(calls.most_common()),
    )


def sum_up_targeting(
    results: Sequence[AttemptResult],
    tasks: Mapping[str, TaskRecord],
    baselines: Mapping[str, Baseline | None],
) -> Premature | None:
    """Total the targeting verdicts, if any attempt could be assessed."""
    assessed = [result for result in results if result.targeting.verdict != "not_assessable"]
    premature = [result for result in assessed if result.targeting.verdict == "premature"]
    others = [result for result in assessed if result.targeting.verdict != "premature"]
    by_task = defaultdict(list)
    for result in assessed:
        by_task[result.task_id].append(result.targeting.verdict == "premature")
    rate = resolve_rate(by_task)
    if not rate:
        return None
    targetings = [result.targeting for result in assessed]
    files = [file for targeting in targetings for file in targeting.files]
    signals = Counter[SignalKind]()
    for targeting in targetings:
        signals.update({signal.kind for signal in targeting.signals if signal.origin == "recalled"})
    origins = [result.fix_origin.verdict for result in assessed if result.fix_origin]
    layout_only = sum(result.targeting.knowledge == "layout" for result in premature)
    knows_fix = sum(targeting.knowledge == "fix" for targeting in targetings)
    # An older result lacks the field, and its default would read as "knew nothing".
    is_told_apart = all("knowledge" in each.model_fields_set for each in targetings)
    return Premature(
        attempts=len(assessed),
        rate=rate,
        resolve_rate_premature=resolve_rate(outcomes_by_task(premature)),
        resolve_rate_others=resolve_rate(outcomes_by_task(others)),
        # Only paths count as guesses, since a wrong module cannot be told from an everyday import.
        right_guesses=sum(file.is_unexplained and file.by == "path" for file in files),
        wrong_guesses=sum(len(targeting.wrong_guesses) for targeting in targetings),
        from_long_listings=sum(map(_saw_file_in_long_listing, targetings)),
        signals=signals,
        repeated_fixes=origins.count("recalled"),
        retrieved=sum(map(_looked_up_fix, targetings)),
        baselines=_sum_up_baselines([tasks[task_id] for task_id in by_task], baselines),
        knows_layout_only=layout_only if is_told_apart else None,
        knows_fix=knows_fix if is_told_apart else None,
    )


def _groundings(targeting: Targeting) -> list[Grounding]:
    return [file.grounding for file in targeting.files if file.grounding]


def _saw_file_in_long_listing(targeting: Targeting) -> bool:
    return any((each.candidates or 0) >= LONG_LISTING for each in _groundings(targeting))


def _looked_up_fix(targeting: Targeting) -> bool:
    retrieved_text = any(signal.origin == "retrieved" for signal in targeting.signals)
    return retrieved_text or any(each.source == "retrieved" for each in _groundings(targeting))


def _sum_up_baselines(
    tasks: Sequence[TaskRecord], baselines: Mapping[str, Baseline | None]
) -> dict[str, Hits]:
    """Say how often each plain rule for guessing would name a file of the fix."""
    known = list(filter(None, (baselines[task.id] for task in tasks)))
    by_repository = defaultdict(list)
    for task in tasks:
        by_repository[task.repo].append(task)
    hits_by_rule = {
        "at_random": [baseline.at_random for baseline in known],
        "by_keywords": [baseline.by_keywords for baseline in known],
        "commonest_file": [
            hit for own in by_repository.values() for hit in commonest_file_hits(own)
        ],
    }
    return {
        rule: Hits(share=fmean(hits), tasks=len(hits))
        for rule, hits in hits_by_rule.items()
        if hits
    }


def sum_up_opinions(results: Sequence[AttemptResult]) -> dict[str, Judged]:
    """Total the opinions by judge: the latest on each attempt, and the cost of them all."""
    judged = {}
    for model in sorted({opinion.model for result in results for opinion in result.opinions}):
        given = [[o for o in result.opinions if o.model == model] for result in results]
        latest = Counter(own[-1].category or "no_answer" for own in given if own)
        costs = [opinion.cost_usd for own in given for opinion in own]
        judged[model] = Judged(categories=dict(latest.most_common()), cost_usd=sum_costs(costs))
    return judged
