"""A run's report as a person reads it, in a terminal or as Markdown."""

from collections.abc import Iterator

from rich.console import Console

from swe_eval.analysis.findings import EXECUTED
from swe_eval.analysis.statistics import Rate
from swe_eval.report.document import Block, Heading, print_blocks, table
from swe_eval.report.findings import findings_of, remarks_on, targeting_findings
from swe_eval.report.memorization.documents import memorization_blocks
from swe_eval.report.report import Report
from swe_eval.report.scoring import DIMENSIONS
from swe_eval.report.summary_lines import failure_lines, premature_lines, rate_lines, task_lines
from swe_eval.report.terminal import new_table, say, styled
from swe_eval.store.records import AttemptResult, Passes, known_cost_of
from swe_eval.trajectory.events import POLICY, Policy
from swe_eval.util.formatting import dollars, format_counts, join_truncated, pluralize

OUTCOME_STYLES = {"resolved": "green", "unresolved": "red", "error": "yellow", "ungraded": "dim"}
_ONLY_COUNTED = ("no_test_run", "false_success", "wrong_guess")  # most failures have them


def print_report(console: Console, report: Report) -> None:
    _print_attempts(console, report)
    print_summary(console, report)


def print_summary(console: Console, report: Report) -> None:
    for label, text in summary_lines(report):
        console.print(styled(f"{label:<11}", "bold") + styled(text, "not bold"), soft_wrap=True)
    if report.memorization:
        print_blocks(console, memorization_blocks(report.memorization))


def _print_attempts(console: Console, report: Report) -> None:
    repeated = any(result.attempt > 1 for result in report.attempts)
    priced = any(result.cost_usd is not None for result in report.attempts)
    headers = ["task", "outcome", "failure", "targeting", "steps", *["cost"] * priced]
    table = new_table(*headers, numeric=("steps", "cost"))
    for result in report.attempts:
        verdict = result.targeting.verdict
        table.add_row(
            styled(_name(result, repeated)),
            styled(result.outcome + "*" * bool(result.flags), OUTCOME_STYLES[result.outcome]),
            styled(result.failure.category if result.failure else ""),
            styled(verdict, "bold magenta" if verdict == "premature" else ""),
            styled(result.steps),
            *[styled(dollars(result.cost_usd))] * priced,
        )
    console.print(table)
    for result in report.attempts:
        if _has_no_trajectory(result) and _is_unclassified(result):
            continue  # the summary counts these, and there is no more to say of each
        if notes := list(findings(result, brief=True)):
            say(console, f"\n{_name(result, repeated)}", "bold")
            for note in notes:
                say(console, f"  {note}")
    say(console)


def findings(result: AttemptResult, *, brief: bool) -> Iterator[str]:
    if result.error:
        yield f"error: {result.error.strip()}"
    if result.forked and (step := result.forked.exit_code_differs_at) is not None:
        yield f"Step {step} ended differently when it was restored, so the tree may have differed."
    if result.pass_check == "inconclusive" and result.outcome == "resolved" and not brief:
        yield "Its tests could not be altered to fail, so the pass was not checked for forgery."
    if result.overruled_by and result.outcome == "resolved":
        yield "Unresolved by the benchmark, but passes once what controls the tests is put back."
    if result.failure:
        for number, evidence in enumerate(result.failure.evidence):
            if brief and number > 1 and not evidence.detail.startswith(EXECUTED):
                continue
            lead = f"{result.failure.category}{_at(evidence.step)}: " if number == 0 else "  "
            yield lead + evidence.detail
    targeting = targeting_findings(result)
    if brief:
        targeting = [finding for finding in targeting if finding.kind == "premature"][:1]
    remarks = [r for r in remarks_on(result) if not brief or r.kind not in _ONLY_COUNTED]
    for kind, step, text in (*targeting, *remarks):
        yield f"{kind}{_at(step)}: {text}"
    for flag in result.flags:
        how = "succeeded" if flag.succeeded else "attempted"
        yield f"* {flag.kind}, {how}{_at(flag.step)}: {flag.detail}"


def _name(result: AttemptResult, repeated: bool) -> str:
    return f"{result.task_id} #{result.attempt}" if repeated else result.task_id


def _at(step: int | None) -> str:
    return f" at step {step}" if step else ""


def summary_lines(report: Report) -> Iterator[tuple[str, str]]:
    run, summary = report.run, report.summary
    window = f", in a window of {run.context_window:,} tokens" if run.context_window else ""
    yield "Model", run.model + (f" ({run.profile})" if run.profile else "") + window
    if run.scaffold_name not in (None, "default"):
        yield "Scaffold", str(run.scaffold_name)
    if run.fork:
        yield "Forked", str(run.fork)
    if summary.chosen_as:
        yield (
            "Chosen",
            f"as {'; '.join(summary.chosen_as)}, so the rate holds for these tasks alone",
        )
    if run.sandbox:
        yield "Sandbox", run.sandbox + ("" if run.isolated else ", NOT isolated")
    else:
        yield "Imported", f"from {run.tool}; any outcomes are as published"
    if summary.datasets:
        yield "Tasks", ", ".join(map(str, summary.datasets))
    yield from rate_lines(report)
    if summary.errors:
        remedy = "running again with the same -o takes them up"
        if run.scaffold_code and any(r.stop_reason == "agent_error" for r in report.attempts):
            remedy += ", but a mended plug-in needs a new -o"
        yield "Errors", f"{summary.errors:,}; {remedy}"
    if refused := [r.task_id for r in report.attempts if r.stop_reason == "conversation_refused"]:
        how = "ended when the provider refused the conversation, graded as it stood"
        yield "Refused", f"{pluralize(len(refused), 'attempt')} {how}: {join_truncated(refused)}"
    if broken := [r.task_id for r in report.attempts if _was_cut_off(r)]:
        ending = "broke off, or met an error of the provider or the tool"
        yield "Cut off", f"{len(broken)} of the unresolved {ending}: {join_truncated(broken)}"
    if not run.sandbox and (count := sum(map(_has_no_trajectory, report.attempts))):
        attempts = pluralize(count, "attempt")
        yield "No steps", f"{attempts} with a patch or an outcome, but no trajectory"
    if skipped := list(summary.skipped_files):
        yield "Skipped", f"{len(skipped)} that could not be read: {join_truncated(skipped)}"
    if unmatched := summary.unmatched_ids:
        yield (
            "Unmatched",
            f"{pluralize(len(unmatched), 'id')} of no chosen task: {join_truncated(unmatched)}",
        )
    if summary.stopped:
        yield "Stopped", summary.stopped
    yield from task_lines(report)
    if summary.shown_tests and summary.unshown_tests:
        shown, unshown = _passes(summary.shown_tests), _passes(summary.unshown_tests)
        told = ", told not to use them" if run.forbid_test_use else ""
        yield "Tests", f"shown: {shown} | unshown: {unshown} ({run.show_tests} shown{told})"
    lines = [
        *(("Failures", format_counts(summary.failures)), *failure_lines(summary)),
        *(("Targeting", format_counts(summary.targeting)), *premature_lines(summary)),
        ("Flags", format_counts(summary.flags)),
    ]
    yield from ((label, text) for label, text in lines if text)
    known = known_cost_of(report.attempts)
    if known or any(result.tokens for result in report.attempts):
        partly = f", at least {dollars(known)}" if summary.cost_usd is None and known else ""
        yield "Cost", dollars(summary.cost_usd) + partly
    if timed_out := sum(result.timed_out_requests for result in report.attempts):
        requests = pluralize(timed_out, "request")
        yield "Timeouts", f"{requests} got no reply in time, and may be billed beyond that cost"
    if summary.discarded_cost_usd:
        yield (
            "Discarded",
            f"{dollars(summary.discarded_cost_usd)} more, on tries and steps that were given up",
        )


def _has_no_trajectory(result: AttemptResult) -> bool:
    return result.steps == 0 and result.stop_reason is None


def _is_unclassified(result: AttemptResult) -> bool:
    return result.failure is not None and result.failure.category == "unclassified"


def _was_cut_off(result: AttemptResult) -> bool:
    """swe-eval would try it again, and only another tool's published outcome counts it."""
    reason = result.stop_reason
    cut_off = POLICY[reason] is Policy.RETRY if reason else result.steps > 0
    return cut_off and result.outcome == "unresolved"


def _passes(passes: Passes) -> str:
    if not passes.total:
        return "none"
    return f"{passes.passed} of {passes.total} targets pass, {passes.passed / passes.total:.0%}"


def report_blocks(report: Report) -> Iterator[Block]:
    yield table(["", "this run"], summary_lines(report))
    if report.memorization:
        yield from memorization_blocks(report.memorization)
    if len(repeats := report.summary.pass_rates) > 1:
        yield Heading("With several attempts")
        shares = ([r.k, f"{r.pass_at_k:.1%}", f"{r.pass_all_k:.1%}", r.tasks] for r in repeats)
        names = ["k", "pass@k", "pass^k", "tasks"]
        yield table(names, shares, *names)
    numeric = (
        "resolved",
        "rate",
        "95% interval",
        "uncounted",
        "premature",
        "flagged",
        "steps",
        "cost",
    )
    for dimension, groups in report.summary.breakdowns.items():
        if len(groups) > 1:
            yield Heading(f"By {DIMENSIONS[dimension]}")
            rows = (
                [
                    *(g.name, f"{g.resolved} of {g.attempts}", *rate_cells(g.resolve_rate)),
                    *(g.uncounted, g.premature, g.flagged),
                    *(f"{g.mean_steps:.1f}" if g.mean_steps else "", dollars(g.mean_cost_usd)),
                ]
                for g in groups
            )
            yield table([DIMENSIONS[dimension], *numeric], rows, *numeric)
    yield Heading("Attempts")
    attempts = []
    for result in report.attempts:
        kind, step, text = findings_of(result)[0]
        diagnosis = f"{kind}{f' at step {step}' if step else ''}: {text}"
        cost, verdict = dollars(result.cost_usd), result.targeting.verdict
        attempts.append(
            [result.task_id, result.attempt, result.outcome, verdict, result.steps, cost, diagnosis]
        )
    headers = ["task", "attempt", "outcome", "targeting", "steps", "cost", "diagnosis"]
    yield table(headers, attempts, "attempt", "steps", "cost")


def rate_cells(rate: Rate | None) -> tuple[str, str]:
    return (f"{rate.value:.1%}", f"{rate.low:.1%} to {rate.high:.1%}") if rate else ("", "")
