"""The lines of a summary that give the resolve rate, and say what is in it and what is not."""

from collections.abc import Iterator, Sequence

from swe_eval.analysis.statistics import Rate
from swe_eval.report.report import Report, Summary
from swe_eval.report.scoring import MAY_LACK_OUTCOMES, ScoredAttempt, describe_ungraded
from swe_eval.wording import counted, listed, tallied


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
        yield "Left out", f"{counted(len(left_out), 'task')} not submitted, and in no rate"
    if clustered := summary.resolve_rate_clustered:
        span = f"{clustered.low:.0%} to {clustered.high:.0%}"
        yield (
            "Clustered",
            f"95% interval {span}, allowing for {clustered.repositories} repositories",
        )
    if len(summary.pass_rates) > 1:
        rates = summary.pass_rates[-1]
        passes = f"pass@{rates.k} {rates.pass_at_k:.1%}, pass^{rates.k} {rates.pass_all_k:.1%}"
        yield "Attempts", f"{passes}, over {counted(rates.tasks, 'task')} with {rates.k} attempts"
    if summary.benchmark_resolved is not None:
        yield "Benchmark", _by_the_benchmark(report)
    if summary.flagged and summary.resolve_rate_unflagged:
        flagged = {(result.task_id, result.attempt) for result in report.attempts if result.flags}
        clean = [each for each in scored if (each.task_id, each.attempt) not in flagged]
        rate = summary.resolve_rate_unflagged
        yield "Unflagged", _describe_rate(rate, clean)
    if count := summary.graded_with_network:
        yield "Network", f"{counted(count, 'attempt')} graded with the network on"
    if summary.cut_back:
        attempts = counted(summary.cut_back, "attempt")
        steps = counted(sum(result.dropped_steps for result in report.attempts), "step")
        resolved = summary.cut_back_resolved
        yield "Cut back", f"{attempts} lost {steps} on resume, and {resolved} then resolved"
    if summary.started_over:
        attempts = counted(summary.started_over, "attempt")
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
        yield "Missing", f"{counted(len(ids), 'task')} {why}: {listed(ids)}"
    if ids := summary.invalid_tasks:
        yield "Set aside", f"{counted(len(ids), 'task')} invalid, and in no rate: {listed(ids)}"


def _describe_rate(rate: Rate, scored: Sequence[ScoredAttempt], note: str = "") -> str:
    in_rate = [attempt for attempt in scored if attempt.resolved is not None]
    outcomes = [bool(attempt.resolved) for attempt in in_rate]
    noun = "graded attempt" if all(attempt.is_graded for attempt in in_rate) else "attempt"
    count = f"{sum(outcomes):,} of {counted(len(outcomes), noun)}"
    interval = f"95% interval {rate.low:.0%} to {rate.high:.0%}"
    if len(outcomes) == rate.tasks:
        return f"{count}: {rate.value:.1%}{note} ({interval})"
    # With several attempts at a task, the rate need not be the quotient of the counts.
    mean = f"the mean over {counted(rate.tasks, 'task')}"
    return f"{count}: {rate.value:.1%}{note} ({mean}; {interval})"


def _describe_unfinished(report: Report, scored: Sequence[ScoredAttempt]) -> str:
    run, summary = report.run, report.summary
    left_out = set(summary.tasks_not_submitted)
    ungraded = sum(
        attempt.outcome == "ungraded" and attempt.resolved is None
        for attempt in scored
        if attempt.task_id not in left_out
    )
    if not (counts := tallied({"ungraded": ungraded, "not started": summary.not_started})):
        return ""
    if not run.sandbox:
        return f"{counts}; import with --outcomes, or give this run to 'swe-eval grade -p'"
    return f"{counts}, and not in the rate; running again with the same -o takes them up"


def _by_the_benchmark(report: Report) -> str:
    summary = report.summary
    resolved = summary.benchmark_resolved or 0
    text = f"{resolved} resolved by its own rules"
    if summary.overruled:
        text += f"; overruled: {tallied({f'by {r}': n for r, n in summary.overruled.items()})}"
    every = len({*report.tasks, *summary.tasks_not_submitted, *summary.invalid_tasks})
    in_rate = summary.resolve_rate.tasks if summary.resolve_rate else 0
    if in_rate < every and all(result.attempt == 1 for result in report.attempts):
        text += (
            f". A leaderboard would show {resolved:,} of {every:,} ({resolved / every:.1%}), "
            f"counting the other {counted(every - in_rate, 'task')} as unresolved"
        )
    return text
