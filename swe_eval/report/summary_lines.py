"""The lines of a report's summary: the resolve rate, what is in it, and the diagnoses."""

from collections.abc import Iterator, Sequence

from swe_eval.analysis.statistics import Rate
from swe_eval.report.diagnoses import LONG_LISTING, Premature, Withheld
from swe_eval.report.findings import describe_calls
from swe_eval.report.report import Report, Summary
from swe_eval.report.scoring import MAY_LACK_OUTCOMES, ScoredAttempt, describe_ungraded
from swe_eval.util.formatting import dollars, format_counts, join_truncated, pluralize

_RULES = {
    "at_random": "at random",
    "by_keywords": "by the problem's keywords",
    "commonest_file": "as the file most often fixed",
}


def rate_lines(report: Report) -> Iterator[tuple[str, str]]:
    """Give each line's label and text. None of them names a task."""
    summary, scored = report.summary, report.scored_attempts()
    partial = ", partial" if summary.resolve_rate_partial else ""
    if summary.may_lack_outcomes:
        partial += " at least"
    if summary.resolve_rate:
        described = _describe_rate(summary.resolve_rate, scored, partial)
        yield "Resolved", ". ".join([described, *doubts_about_successes(summary)])
    else:
        yield "Resolved", "0 of 0 graded attempts, so there is no rate yet"
    if ungraded := describe_ungraded(scored):
        graded = [attempt for attempt in scored if attempt.is_graded]
        if summary.resolve_rate_graded:
            yield "Graded", _describe_rate(summary.resolve_rate_graded, graded)
        advice = ""
        if summary.tasks_without_prediction:
            advice = ". For a deliberate sample, use --submitted-only"
        yield "Not graded", f"counted as unresolved: {ungraded}{advice}"
    if summary.may_lack_outcomes and summary.resolve_rate:
        yield "Outdated", f"this run {MAY_LACK_OUTCOMES}"
    if unfinished := _describe_unfinished(report, scored):
        yield "Unfinished", unfinished
    if left_out := summary.tasks_not_submitted:
        yield "Left out", f"{pluralize(len(left_out), 'task')} not submitted, and in no rate"
    if clustered := summary.resolve_rate_clustered:
        span = f"{clustered.low:.0%} to {clustered.high:.0%}"
        yield (
            "Clustered",
            f"95% interval {span}, allowing for {clustered.repositories} repositories",
        )
    if len(summary.pass_rates) > 1:
        rates = summary.pass_rates[-1]
        passes = f"pass@{rates.k} {rates.pass_at_k:.1%}, pass^{rates.k} {rates.pass_all_k:.1%}"
        yield "Attempts", f"{passes}, over {pluralize(rates.tasks, 'task')} with {rates.k} attempts"
    if summary.benchmark_resolved is not None:
        yield "Benchmark", _by_the_benchmark(report)
    if summary.flagged and summary.resolve_rate_unflagged:
        flagged = {(result.task_id, result.attempt) for result in report.attempts if result.flags}
        clean = [each for each in scored if (each.task_id, each.attempt) not in flagged]
        rate = summary.resolve_rate_unflagged
        yield "Unflagged", _describe_rate(rate, clean)
    if count := summary.graded_with_network:
        yield "Network", f"{pluralize(count, 'attempt')} graded with the network on"
    if summary.cut_back:
        attempts = pluralize(summary.cut_back, "attempt")
        steps = pluralize(sum(result.dropped_steps for result in report.attempts), "step")
        resolved = summary.cut_back_resolved
        yield "Cut back", f"{attempts} lost {steps} on resume, and {resolved} then resolved"
    if summary.started_over:
        attempts = pluralize(summary.started_over, "attempt")
        resolved = summary.started_over_resolved
        yield "Restarted", f"{attempts} started over from step 1, of which {resolved} resolved"


def doubts_about_successes(summary: Summary) -> Iterator[str]:
    """Say how many of the successes may not be real."""
    if count := summary.resolved_flagged:
        yield f"{count:,} of the successes {'is' if count == 1 else 'are'} flagged"
    if count := summary.resolved_unchecked:
        yield f"{count:,} of the successes could not be checked for forgery"


def task_lines(report: Report) -> Iterator[tuple[str, str]]:
    """Name the tasks that have no attempt."""
    summary = report.summary
    if ids := summary.tasks_without_prediction:
        why = "with no prediction" if report.run.sandbox else "with nothing to import"
        yield "Missing", f"{pluralize(len(ids), 'task')} {why}: {join_truncated(ids)}"
    if ids := summary.invalid_tasks:
        yield (
            "Set aside",
            f"{pluralize(len(ids), 'task')} invalid, and in no rate: {join_truncated(ids)}",
        )


def _describe_rate(rate: Rate, scored: Sequence[ScoredAttempt], note: str = "") -> str:
    in_rate = [attempt for attempt in scored if attempt.resolved is not None]
    outcomes = [bool(attempt.resolved) for attempt in in_rate]
    noun = "graded attempt" if all(attempt.is_graded for attempt in in_rate) else "attempt"
    count = f"{sum(outcomes):,} of {pluralize(len(outcomes), noun)}"
    interval = f"95% interval {rate.low:.0%} to {rate.high:.0%}"
    if len(outcomes) == rate.tasks:
        return f"{count}: {rate.value:.1%}{note} ({interval})"
    # With several attempts at a task, the rate need not be the quotient of the counts.
    mean = f"the mean over {pluralize(rate.tasks, 'task')}"
    return f"{count}: {rate.value:.1%}{note} ({mean}; {interval})"


def _describe_unfinished(report: Report, scored: Sequence[ScoredAttempt]) -> str:
    run, summary = report.run, report.summary
    left_out = set(summary.tasks_not_submitted)
    ungraded = sum(
        attempt.outcome == "ungraded" and attempt.resolved is None
        for attempt in scored
        if attempt.task_id not in left_out
    )
    if not (counts := format_counts({"ungraded": ungraded, "not started": summary.not_started})):
        return ""
    if not run.sandbox:
        return f"{counts}; import with --outcomes, or give this run to 'swe-eval grade -p'"
    return f"{counts}, and not in the rate; running again with the same -o takes them up"


def _by_the_benchmark(report: Report) -> str:
    summary = report.summary
    resolved = summary.benchmark_resolved or 0
    text = f"{resolved} resolved by its own rules"
    if summary.overruled:
        text += (
            f"; overruled: {format_counts({f'by {r}': n for r, n in summary.overruled.items()})}"
        )
    every = len({*report.tasks, *summary.tasks_not_submitted, *summary.invalid_tasks})
    in_rate = summary.resolve_rate.tasks if summary.resolve_rate else 0
    if in_rate < every and all(result.attempt == 1 for result in report.attempts):
        text += (
            f". A leaderboard would show {resolved:,} of {every:,} ({resolved / every:.1%}), "
            f"counting the other {pluralize(every - in_rate, 'task')} as unresolved"
        )
    return text


def failure_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    if summary.failure_kinds:
        yield (
            "Kinds",
            "; ".join(filter(None, [format_counts(summary.failure_kinds), without_kind(summary)])),
        )
    if summary.failure_tags:
        text = f"of the failures, {format_counts(summary.failure_tags)}"
        if summary.withheld and (left_out := summary.withheld.failures):
            text += f"; no_test_run is withheld for {left_out} of {sum(summary.failures.values())}"
        yield "Tags", text
    if withheld := summary.withheld:
        yield "Withheld", _describe_withheld(withheld, summary.attempts)
    for model, judged in summary.opinions.items():
        cost = "" if judged.cost_usd is None else f", for {dollars(judged.cost_usd)}"
        yield "Judge", f"{model}{cost}: {format_counts(judged.categories)}"


def _describe_withheld(withheld: Withheld, attempts: int) -> str:
    reasons = []
    if count := withheld.with_unknown_calls:
        calls = describe_calls(withheld.unknown_calls)
        reasons.append(f"{count} made calls that are not understood ({calls})")
    if count := withheld.with_own_agent:
        reasons.append(f"{count} ran an agent whose work is not recorded")
    return (
        f"of {pluralize(attempts, 'attempt')}, {' and '.join(reasons)}. They get no targeting "
        "verdict and no finding on what they never did or saw, and a flag may have been missed"
    )


def without_kind(summary: Summary) -> str:
    wrong = summary.failures["single_file_semantic"] + summary.failures["multi_file_semantic"]
    unknown = wrong - sum(summary.failure_kinds.values())
    return f"{unknown} more with no kind on record" if unknown else ""


def premature_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    if not (found := summary.premature):
        return
    if count := summary.targeting["premature"]:
        text = f"{count} of {pluralize(found.attempts, 'attempt')}, {_rate(found.rate)}"
        text += ": a sign of knowing the repository, and no proof of knowing the fix"
        yield "Premature", text
        if found.resolve_rate_premature and found.resolve_rate_others:
            rates = _rate(found.resolve_rate_premature), _rate(found.resolve_rate_others)
            yield "Resolving", "{} of premature attempts, {} of the others".format(*rates)
    if found.right_guesses or found.wrong_guesses:
        yield "Guesses", _guesses(found)
    signs = [format_counts(found.signals)]
    if found.repeated_fixes:
        signs.append(f"{found.repeated_fixes} repeated the reference fix without having seen it")
    if found.retrieved:
        signs.append(f"{found.retrieved} looked up the fix's file or text")
    if found.from_long_listings:
        signs.append(f"{found.from_long_listings} first saw its file among {LONG_LISTING} or more")
    if any(signs):
        yield "Signals", "; ".join(filter(None, signs))


def _guesses(found: Premature) -> str:
    right, wrong = found.right_guesses, found.wrong_guesses
    text = f"the fix has {right} of {pluralize(right + wrong, 'path')} that nothing suggested"
    rules = (f"{hits.share:.0%} {_RULES[rule]}" for rule, hits in found.baselines.items())
    return text + (f"; one guess would hit {', '.join(rules)}" if found.baselines else "")


def _rate(rate: Rate) -> str:
    return f"{rate.value:.1%} (95% interval {rate.low:.0%} to {rate.high:.0%})"
