"""The summary of a run, as labelled lines. Each view picks the lines that it shows by their key."""

from collections.abc import Iterator, Sequence

from swe_eval.analysis.statistics import Rate
from swe_eval.report.diagnosis_lines import HOW_TO_UPDATE, failure_lines, premature_lines
from swe_eval.report.report import Report, Summary
from swe_eval.report.scoring import (
    MAY_LACK_OUTCOMES,
    ScoredAttempt,
    describe_ungraded,
    on_sound_tasks,
)
from swe_eval.report.soundness import describe_methods, describe_verdicts
from swe_eval.report.summary_line import LineKey, SummaryLine
from swe_eval.store.records import AttemptResult, Passes, known_cost_of
from swe_eval.trajectory.events import POLICY, Policy
from swe_eval.util.formatting import (
    dollars,
    format_counts,
    join_truncated,
    join_with_and,
    pluralize,
)

# These name no task, path, hint or provider's message.
_SAFE_TO_SHARE = {
    LineKey.SANDBOX,
    LineKey.IMPORTED,
    LineKey.NOT_GRADED,
    LineKey.OUTDATED,
    LineKey.UNFINISHED,
    LineKey.NOT_SUBMITTED,
    LineKey.UNFLAGGED,
    LineKey.NETWORK,
    LineKey.CUT_BACK,
    LineKey.RESTARTED,
    LineKey.SHOWN_TESTS,
    LineKey.NO_GOLD_PATCH,
    LineKey.NO_TASK,
    LineKey.TIMEOUTS,
    LineKey.DISCARDED,
}
_HOW_TO_RESUME = "running again with the same -o takes them up"


def summary_lines(report: Report) -> list[SummaryLine]:
    """List every line that this run calls for, in the order in which they are shown."""
    summary = report.summary
    lines = [
        *_setup_lines(report),
        *_rate_lines(report),
        *_irregularity_lines(report),
        *_coverage_lines(report),
        SummaryLine(LineKey.SHOWN_TESTS, _describe_shown_tests(report)),
        *failure_lines(summary),
        SummaryLine(LineKey.TARGETING, format_counts(summary.targeting)),
        *premature_lines(summary),
        SummaryLine(LineKey.FLAGS, format_counts(summary.flags)),
        *_cost_lines(report),
    ]
    return [line for line in lines if line.text]


def shareable_lines(report: Report) -> Iterator[SummaryLine]:
    """Give the caveats on the rate, in words that give away nothing of private tasks."""
    summary = report.summary
    yield from (line for line in summary_lines(report) if line.key in _SAFE_TO_SHARE)
    if summary.invalid_tasks:
        tasks = pluralize(len(summary.invalid_tasks), "more task")
        yield SummaryLine(LineKey.INVALID, f"{tasks}, invalid and in no rate")
    if summary.overruled:
        text = f"{summary.benchmark_resolved} resolved by its own rules"
        yield SummaryLine(LineKey.BENCHMARK, text)
    if summary.stopped:
        yield SummaryLine(LineKey.STOPPED, "The run was cut short")
    if report.run.fork:
        text = "Its first steps were copied from another run, perhaps with a hint"
        yield SummaryLine(LineKey.FORKED, text)
    if summary.chosen_as:
        text = "Its tasks were chosen for how they ended in another run"
        yield SummaryLine(LineKey.CHOSEN, text)


def _setup_lines(report: Report) -> Iterator[SummaryLine]:
    """Say what was run, where, and on which tasks."""
    run, summary = report.run, report.summary
    profile = f" ({run.profile})" if run.profile else ""
    window = f", in a window of {run.context_window:,} tokens" if run.context_window else ""
    yield SummaryLine(LineKey.MODEL, f"{run.model}{profile}{window}")
    if run.scaffold_name and run.scaffold_name != "default":
        yield SummaryLine(LineKey.SCAFFOLD, run.scaffold_name)
    if run.fork:
        yield SummaryLine(LineKey.FORKED, str(run.fork))
    if summary.chosen_as:
        reasons = "; ".join(summary.chosen_as)
        yield SummaryLine(LineKey.CHOSEN, f"as {reasons}, so the rate holds for these tasks alone")
    if run.sandbox:
        isolation = "" if run.isolated else ", NOT isolated"
        caps = f", with no cap on {join_with_and(run.missing_caps)}" if run.missing_caps else ""
        yield SummaryLine(LineKey.SANDBOX, f"{run.sandbox}{isolation}{caps}")
    else:
        yield SummaryLine(LineKey.IMPORTED, f"from {run.tool}; any outcomes are as published")
    yield SummaryLine(LineKey.DATASETS, ", ".join(map(str, summary.datasets)))


def _rate_lines(report: Report) -> Iterator[SummaryLine]:
    """Give the resolve rate, what is in it, and the other ways to count it."""
    summary, scored = report.summary, report.scored_attempts()
    yield SummaryLine(LineKey.RESOLVED, _describe_resolved(summary, scored))
    if summary.resolve_rate_sound and not summary.audit.is_all_sound:
        sound = on_sound_tasks(scored, report.tasks)
        text = f"{_describe_rate(summary.resolve_rate_sound, sound)}, on the sound tasks alone"
        yield SummaryLine(LineKey.SOUND, text)
    yield SummaryLine(LineKey.AUDIT, _describe_audits(summary))
    if ungraded := describe_ungraded(scored):
        if summary.resolve_rate_graded:
            graded = [attempt for attempt in scored if attempt.is_graded]
            yield SummaryLine(LineKey.GRADED, _describe_rate(summary.resolve_rate_graded, graded))
        text = f"counted as unresolved: {ungraded}"
        if summary.tasks_without_prediction:
            text += ". For a deliberate sample, use --submitted-only"
        yield SummaryLine(LineKey.NOT_GRADED, text)
    if summary.mean_reward is not None:
        yield SummaryLine(LineKey.REWARD, _describe_reward(report))
    if summary.may_lack_outcomes and summary.resolve_rate:
        yield SummaryLine(LineKey.OUTDATED, f"this run {MAY_LACK_OUTCOMES}")
    yield SummaryLine(LineKey.UNFINISHED, _describe_unfinished(report, scored))
    if summary.tasks_not_submitted:
        tasks = pluralize(len(summary.tasks_not_submitted), "task")
        yield SummaryLine(LineKey.NOT_SUBMITTED, f"{tasks} not submitted, and in no rate")
    if clustered := summary.resolve_rate_clustered:
        interval = f"95% interval {clustered.low:.0%} to {clustered.high:.0%}"
        text = f"{interval}, allowing for {clustered.repositories} repositories"
        yield SummaryLine(LineKey.CLUSTERED, text)
    if len(summary.pass_rates) > 1:
        rates = summary.pass_rates[-1]
        passes = f"pass@{rates.k} {rates.pass_at_k:.1%}, pass^{rates.k} {rates.pass_all_k:.1%}"
        text = f"{passes}, over {pluralize(rates.tasks, 'task')} with {rates.k} attempts"
        yield SummaryLine(LineKey.PASS_AT_K, text)
    if summary.benchmark_resolved is not None:
        yield SummaryLine(LineKey.BENCHMARK, _describe_benchmark_verdicts(report))
    if summary.flagged and summary.resolve_rate_unflagged:
        flagged = {(result.task_id, result.attempt) for result in report.attempts if result.flags}
        clean = [each for each in scored if (each.task_id, each.attempt) not in flagged]
        yield SummaryLine(LineKey.UNFLAGGED, _describe_rate(summary.resolve_rate_unflagged, clean))


def _describe_resolved(summary: Summary, scored: Sequence[ScoredAttempt]) -> str:
    if not summary.resolve_rate:
        return "0 of 0 graded attempts, so there is no rate yet"
    note = ", partial" if summary.resolve_rate_partial else ""
    if summary.may_lack_outcomes:
        note += " at least"
    rate = _describe_rate(summary.resolve_rate, scored, note)
    parts = [rate, *doubts_about_successes(summary), describe_other_tests(summary)]
    return ". ".join(filter(None, parts))


def _describe_audits(summary: Summary) -> str:
    audit = summary.audit
    unaudited = audit.verdicts.get("not_audited", 0)
    remedy = f"; {HOW_TO_UPDATE}" if unaudited and not summary.without_task else ""
    if not audit.audited:  # for tasks that are not known, another line says what is withheld
        return f"{pluralize(unaudited, 'task')} not audited{remedy}" if remedy else ""
    return f"of the tasks, {describe_verdicts(audit.verdicts)}{remedy}. {describe_methods(audit)}"


def describe_other_tests(summary: Summary) -> str:
    """Say how many successes break the project's other tests, if any were tried on them."""
    counts = summary.other_tests
    if not (counts.checked or counts.inconclusive):
        return ""
    text = (
        f"The project's other tests were checked on {counts.checked:,} of the "
        f"{summary.resolved:,} resolved"
    )
    if counts.checked:
        breaking = f"{counts.breaking:,} {'breaks' if counts.breaking == 1 else 'break'} some"
        text += f", and {breaking if counts.breaking else 'none breaks any'}"
    if counts.all_listed:
        text += f"; for {counts.all_listed:,} of those checked, the task already lists every test"
    if counts.inconclusive:
        text += f"; on {counts.inconclusive:,} they could not be compared"
    return text


def _describe_reward(report: Report) -> str:
    rewarded = pluralize(sum(result.reward is not None for result in report.attempts), "attempt")
    return f"{report.summary.mean_reward:.3f}, the mean over the {rewarded} that got one"


def doubts_about_successes(summary: Summary) -> Iterator[str]:
    """Say how many of the successes may not be real."""
    if count := summary.resolved_flagged:
        text = f"{count:,} of the successes {'is' if count == 1 else 'are'} flagged"
        cleared = summary.notes.cleared_successes
        yield f"{text} ({cleared:,} since cleared by an analyst)" if cleared else text
    if count := summary.resolved_unchecked:
        yield f"{count:,} of the successes could not be checked for forgery"


def _describe_rate(rate: Rate, scored: Sequence[ScoredAttempt], note: str = "") -> str:
    in_rate = [attempt for attempt in scored if attempt.resolved is not None]
    resolved = sum(bool(attempt.resolved) for attempt in in_rate)
    noun = "graded attempt" if all(attempt.is_graded for attempt in in_rate) else "attempt"
    count = f"{resolved:,} of {pluralize(len(in_rate), noun)}"
    interval = f"95% interval {rate.low:.0%} to {rate.high:.0%}"
    if len(in_rate) == rate.tasks:
        return f"{count}: {rate.value:.1%}{note} ({interval})"
    # With several attempts at a task, the rate need not be the quotient of the counts.
    mean = f"the mean over {pluralize(rate.tasks, 'task')}"
    return f"{count}: {rate.value:.1%}{note} ({mean}; {interval})"


def _describe_unfinished(report: Report, scored: Sequence[ScoredAttempt]) -> str:
    not_submitted = set(report.summary.tasks_not_submitted)
    ungraded = sum(
        attempt.outcome == "ungraded" and attempt.resolved is None
        for attempt in scored
        if attempt.task_id not in not_submitted
    )
    counts = format_counts({"ungraded": ungraded, "not started": report.summary.not_started})
    if not counts:
        return ""
    if not report.run.sandbox:
        return f"{counts}; import with --outcomes, or give this run to 'swe-eval grade -p'"
    return f"{counts}, and not in the rate; {_HOW_TO_RESUME}"


def _describe_benchmark_verdicts(report: Report) -> str:
    summary = report.summary
    resolved = summary.benchmark_resolved or 0
    text = f"{resolved} resolved by its own rules"
    if summary.overruled:
        by_rule = {f"by {rule}": count for rule, count in summary.overruled.items()}
        text += f"; overruled: {format_counts(by_rule)}"
    total = len({*report.tasks, *summary.tasks_not_submitted, *summary.invalid_tasks})
    in_rate = summary.resolve_rate.tasks if summary.resolve_rate else 0
    if in_rate < total and all(result.attempt == 1 for result in report.attempts):
        text += (
            f". A leaderboard would show {resolved:,} of {total:,} ({resolved / total:.1%}), "
            f"counting the other {pluralize(total - in_rate, 'task')} as unresolved"
        )
    return text


def _irregularity_lines(report: Report) -> Iterator[SummaryLine]:
    """Count the attempts that did not simply run from start to end."""
    summary, results = report.summary, report.attempts
    if summary.graded_with_network:
        attempts = pluralize(summary.graded_with_network, "attempt")
        yield SummaryLine(LineKey.NETWORK, f"{attempts} graded with the network on")
    if summary.cut_back:
        attempts = pluralize(summary.cut_back, "attempt")
        steps = pluralize(sum(result.dropped_steps for result in results), "step")
        text = f"{attempts} lost {steps} on resume, and {summary.cut_back_resolved} then resolved"
        yield SummaryLine(LineKey.CUT_BACK, text)
    if summary.started_over:
        attempts = pluralize(summary.started_over, "attempt")
        resolved = summary.started_over_resolved
        text = f"{attempts} started over from step 1, of which {resolved} resolved"
        yield SummaryLine(LineKey.RESTARTED, text)
    if summary.errors and not report.run.sandbox:
        ids = sorted({result.task_id for result in results if result.outcome == "error"})
        text = f"{summary.errors:,} that its tool gave no valid score: {join_truncated(ids)}"
        yield SummaryLine(LineKey.ERRORS, text)
    elif summary.errors:
        text = f"{summary.errors:,}; {_HOW_TO_RESUME}"
        if (report.run.scaffold or {}).get("program"):
            text += ", but changed settings need --redo or a new -o"
        elif report.run.scaffold_code and any(r.stop_reason == "agent_error" for r in results):
            text += ", but a mended plug-in needs a new -o"
        yield SummaryLine(LineKey.ERRORS, text)
    if ids := [r.task_id for r in results if r.stop_reason == "conversation_refused"]:
        how = "ended when the provider refused the conversation, graded as it stood"
        text = f"{pluralize(len(ids), 'attempt')} {how}: {join_truncated(ids)}"
        yield SummaryLine(LineKey.REFUSED, text)
    if ids := [result.task_id for result in results if _was_cut_off(result)]:
        how = "broke off, or met an error of the provider or the tool"
        text = f"{len(ids)} of the unresolved {how}: {join_truncated(ids)}"
        yield SummaryLine(LineKey.CUT_OFF, text)


def _was_cut_off(result: AttemptResult) -> bool:
    """Tell whether another tool counted as a failure what swe-eval would have tried again."""
    if result.outcome != "unresolved":
        return False
    if result.stop_reason:
        return POLICY[result.stop_reason] is Policy.RETRY
    return result.steps > 0


def _coverage_lines(report: Report) -> Iterator[SummaryLine]:
    """Say what the run lacks: trajectories, files that were not read, and whole tasks."""
    summary, is_imported = report.summary, not report.run.sandbox
    if summary.without_trajectory:
        attempts = pluralize(summary.without_trajectory, "attempt")
        text = f"{attempts} with a patch or an outcome, but no trajectory"
        yield SummaryLine(LineKey.NO_TRAJECTORY, text)
    if files := summary.skipped_files:
        text = f"{len(files)} that could not be read: {join_truncated(files)}"
        yield SummaryLine(LineKey.SKIPPED, text)
    if ids := summary.unmatched_ids:
        text = f"{pluralize(len(ids), 'id')} of no chosen task: {join_truncated(ids)}"
        yield SummaryLine(LineKey.UNMATCHED, text)
    if summary.stopped:
        yield SummaryLine(LineKey.STOPPED, summary.stopped)
    if ids := summary.tasks_without_prediction:
        why = "with nothing to import" if is_imported else "with no prediction"
        text = f"{pluralize(len(ids), 'task')} {why}: {join_truncated(ids)}"
        yield SummaryLine(LineKey.MISSING, text)
    if ids := summary.invalid_tasks:
        text = f"{pluralize(len(ids), 'task')} invalid, and in no rate: {join_truncated(ids)}"
        yield SummaryLine(LineKey.INVALID, text)


def _describe_shown_tests(report: Report) -> str:
    run, summary = report.run, report.summary
    if not (summary.shown_tests and summary.unshown_tests):
        return ""
    shown, unshown = _describe_passes(summary.shown_tests), _describe_passes(summary.unshown_tests)
    told = ", told not to use them" if run.forbid_test_use else ""
    return f"shown: {shown} | unshown: {unshown} ({run.show_tests} shown{told})"


def _describe_passes(passes: Passes) -> str:
    if not passes.total:
        return "none"
    return f"{passes.passed} of {passes.total} targets pass, {passes.passed / passes.total:.0%}"


def _cost_lines(report: Report) -> Iterator[SummaryLine]:
    summary, known_cost = report.summary, known_cost_of(report.attempts)
    if known_cost or any(result.tokens for result in report.attempts):
        text = dollars(summary.cost_usd)
        if summary.cost_usd is None and known_cost:
            text += f", at least {dollars(known_cost)}"
        yield SummaryLine(LineKey.COST, text)
    if timed_out := sum(result.timed_out_requests for result in report.attempts):
        requests = pluralize(timed_out, "request")
        text = f"{requests} got no reply in time, and may be billed beyond that cost"
        yield SummaryLine(LineKey.TIMEOUTS, text)
    if summary.discarded_cost_usd:
        text = f"{dollars(summary.discarded_cost_usd)} more, on tries and steps that were given up"
        yield SummaryLine(LineKey.DISCARDED, text)
