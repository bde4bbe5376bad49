"""What a run's diagnoses come to, taken together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from swe_eval.analysis.findings import SignalKind
from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.analysis.targeting.verdict import Baseline, commonest_file_hits
from swe_eval.report.scoring import outcomes_by_task
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.util.files import Record

LONG_LISTING = 100  # files


class Hits(Record):
    """How often one guess by some plain rule would be a file of the fix."""

    share: float
    tasks: int


class Premature(Record):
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


class Judged(Record):
    categories: dict[str, int]
    cost_usd: float | None


class Withheld(Record):
    """The attempts whose findings on what the agent never did or never saw were withheld."""

    attempts: int
    failures: int  # those of them that are unresolved
    with_unknown_calls: int
    with_own_agent: int
    unknown_calls: dict[str, int]  # calls, by the name of their tool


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
    assessed = [result for result in results if result.targeting.verdict != "not_assessable"]
    early = [result for result in assessed if result.targeting.verdict == "premature"]
    others = [result for result in assessed if result.targeting.verdict != "premature"]
    by_task = defaultdict(list)
    for result in assessed:
        by_task[result.task_id].append(result.targeting.verdict == "premature")
    if not (rate := resolve_rate(by_task)):
        return None
    found = [result.targeting for result in assessed]
    grounds = [[file.grounding for file in each.files if file.grounding] for each in found]
    return Premature(
        attempts=len(assessed),
        rate=rate,
        resolve_rate_premature=resolve_rate(outcomes_by_task(early)),
        resolve_rate_others=resolve_rate(outcomes_by_task(others)),
        # Only paths count as guesses, since a wrong module cannot be told from an everyday import.
        right_guesses=sum(f.is_unexplained and f.by == "path" for t in found for f in t.files),
        wrong_guesses=sum(len(each.wrong_guesses) for each in found),
        from_long_listings=sum(
            any((g.candidates or 0) >= LONG_LISTING for g in each) for each in grounds
        ),
        signals=Counter(
            kind for t in found for kind in {s.kind for s in t.signals if s.origin == "recalled"}
        ),
        repeated_fixes=sum(r.fix_origin.verdict == "recalled" for r in assessed if r.fix_origin),
        retrieved=sum(
            "retrieved" in [*(s.origin for s in t.signals), *(g.source for g in each)]
            for t, each in zip(found, grounds, strict=True)
        ),
        baselines=dict(_baselines([tasks[task_id] for task_id in by_task], baselines)),
    )


def _baselines(
    tasks: Sequence[TaskRecord], baselines: Mapping[str, Baseline | None]
) -> Iterator[tuple[str, Hits]]:
    known, by_repository = [b for task in tasks if (b := baselines[task.id])], defaultdict(list)
    for task in tasks:
        by_repository[task.repo].append(task)
    shares = {
        "at_random": [baseline.at_random for baseline in known],
        "by_keywords": [baseline.by_keywords for baseline in known],
        "commonest_file": [x for each in by_repository.values() for x in commonest_file_hits(each)],
    }
    return ((rule, Hits(share=fmean(x), tasks=len(x))) for rule, x in shares.items() if x)


def sum_up_opinions(results: Sequence[AttemptResult]) -> dict[str, Judged]:
    """By judge. Each attempt's latest answer counts, and all that were paid for are in the cost."""
    judged = {}
    for model in sorted({opinion.model for result in results for opinion in result.opinions}):
        given = [[o for o in result.opinions if o.model == model] for result in results]
        latest = Counter(own[-1].category or "no_answer" for own in given if own)
        costs = [opinion.cost_usd for own in given for opinion in own]
        cost = None if None in costs else sum(filter(None, costs))
        judged[model] = Judged(categories=dict(latest.most_common()), cost_usd=cost)
    return judged
