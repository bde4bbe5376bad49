"""How one of two runs went, and how its agent behaved."""

from collections import Counter
from statistics import fmean

from swe_eval.analysis.actions import read_actions
from swe_eval.analysis.activity import runs_tests
from swe_eval.analysis.statistics import ClusteredMean, Rate, clustered_rate
from swe_eval.files import Record
from swe_eval.report.comparing.entrant import Entrant
from swe_eval.report.groups import mean_cost
from swe_eval.trajectory.queries import calls_with_results, replies, start_of


class Behaviour(Record):
    """Totals over the attempts that have a trajectory."""

    attempts: int = 0
    steps: int = 0
    calls: dict[str, int] = {}  # by tool
    malformed_calls: int = 0
    refused_calls: int = 0  # by a tool, as the model's mistake
    timed_out_calls: int = 0
    replies_with_no_call: int = 0
    cut_off_replies: int = 0
    attempts_not_understood: int = 0  # and left out of the next two
    test_runs: int = 0
    attempts_with_no_test_run: int = 0


class Side(Record):
    """Of the attempts that are compared."""

    run: str
    model: str | None
    scaffold: str | None
    attempts: int
    resolved: int
    resolve_rate: Rate
    resolve_rate_graded: Rate | None
    resolve_rate_partial: bool
    resolve_rate_clustered: ClusteredMean | None
    failures: dict[str, int]
    premature: int | None  # None if no attempt could be assessed
    flagged: int | None
    mean_cost_usd: float | None
    behaviour: Behaviour | None
    served_models: list[str]
    versions: list[str]


def side_of(entrant: Entrant) -> Side:
    results, config = [r for r in entrant.results if r.is_graded], entrant.config
    counts, calls, served, versions = Counter[str](), Counter[str](), set[str](), set[str]()
    for result in results:
        assert entrant.folder
        events = entrant.folder.attempt(result.task_id, result.attempt).events()
        if not (start := start_of(events)):
            continue
        origin = start.origin
        version = f"{origin.tool} {origin.version or ''}" if origin else start.version
        versions.update(filter(None, [version and version.strip()]))
        for reply in replies(events):
            served.update(filter(None, [reply.model]))
            counts["steps"] += 1
            counts["cut_off_replies"] += reply.finish_reason == "length"
            counts["replies_with_no_call"] += not reply.calls and start.action_format != "agent"
        for call, answer in calls_with_results(events):
            calls[call.name] += answer.status != "malformed" and call.name != "submit"
            counts["malformed_calls"] += answer.status == "malformed"
            counts["timed_out_calls"] += answer.status == "timed_out"
            counts["refused_calls"] += answer.refused
        counts["attempts"] += 1
        if result.has_gaps:
            counts["attempts_not_understood"] += 1
        else:
            runs = sum(any(map(runs_tests, action.commands)) for action in read_actions(events))
            counts.update(test_runs=runs, attempts_with_no_test_run=int(not runs))
    outcomes, verdicts = entrant.outcomes, [result.targeting.verdict for result in results]
    shares = {task_id: fmean(resolved) for task_id, resolved in outcomes.items()}
    return Side(
        run=entrant.name,
        model=config.model if config else None,
        scaffold=config.scaffold_name if config else None,
        attempts=sum(map(len, outcomes.values())),
        resolved=sum(map(sum, outcomes.values())),
        resolve_rate=entrant.rate,
        resolve_rate_graded=entrant.rate_graded,
        resolve_rate_partial=entrant.is_partial,
        resolve_rate_clustered=clustered_rate(entrant.rate, shares, entrant.repository),
        failures=dict(Counter(r.failure.category for r in results if r.failure).most_common()),
        premature=verdicts.count("premature") if set(verdicts) - {"not_assessable"} else None,
        flagged=sum(bool(result.flags) for result in results) if config else None,
        mean_cost_usd=mean_cost(entrant.results),
        behaviour=Behaviour(calls=dict((+calls).most_common()), **counts) if counts else None,
        served_models=sorted(served),
        versions=sorted(versions),
    )
