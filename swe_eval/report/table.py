"""The report as a person reads it in a terminal."""

from collections.abc import Iterator

from rich.console import Console

from swe_eval.analysis.findings import EXECUTED
from swe_eval.analysis.statistics import Rate
from swe_eval.report.diagnosis_lines import failure_lines, premature_lines
from swe_eval.report.document import print_blocks
from swe_eval.report.findings import remarks_on, targeting_findings
from swe_eval.report.memorization.documents import memorization_blocks
from swe_eval.report.report import Report
from swe_eval.report.terminal import new_table, say, styled
from swe_eval.runs.policy import POLICY, Policy
from swe_eval.runs.stored.records import AttemptResult, Passes, known_cost_of
from swe_eval.wording import counted, dollars, listed, tallied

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
    graded = counted(summary.resolved + summary.unresolved, "graded attempt")
    yield "Resolved", f"{summary.resolved} of {graded}{_rate(summary.resolve_rate)}"
    if clustered := summary.resolve_rate_clustered:
        span = f"{clustered.low:.0%} to {clustered.high:.0%}"
        yield (
            "Clustered",
            f"95% interval {span}, allowing for {clustered.repositories} repositories",
        )
    for rates in summary.pass_rates[1:][-1:]:
        passes = f"pass@{rates.k} {rates.pass_at_k:.1%}, pass^{rates.k} {rates.pass_all_k:.1%}"
        yield (
            "Attempts",
            f"{passes}, over {counted(rates.tasks, 'task')} with {rates.k} graded attempts",
        )
    if summary.benchmark_resolved is not None:
        yield "Benchmark", _by_the_benchmark(report)
    if summary.flagged and summary.resolve_rate:
        clean = [r.outcome for r in report.attempts if not r.flags]
        graded = counted(clean.count("resolved") + clean.count("unresolved"), "graded attempt")
        yield (
            "Unflagged",
            f"{clean.count('resolved')} of {graded}{_rate(summary.resolve_rate_unflagged)}",
        )
    uncounted = {
        "ended in error": summary.errors,
        "ungraded": summary.ungraded,
        "not started": summary.not_started,
    }
    if text := tallied(uncounted):
        remedy = "running again with the same -o takes them up"
        if run.scaffold_code and any(r.stop_reason == "agent_error" for r in report.attempts):
            remedy += ", but a mended plug-in needs a new -o"
        if not run.sandbox:
            remedy = "import with --outcomes, or give this run to 'swe-eval grade -p'"
        yield "Uncounted", f"{text}; {remedy}"
    if broken := [r.task_id for r in report.attempts if _was_cut_off(r)]:
        ending = "broke off, or met an error of the provider or the tool"
        yield "Cut off", f"{len(broken)} of the unresolved {ending}: {listed(broken)}"
    if skipped := list(summary.skipped_files):
        yield "Skipped", f"{len(skipped)} that could not be read: {listed(skipped)}"
    if unmatched := summary.unmatched_ids:
        yield "Unmatched", f"{counted(len(unmatched), 'id')} of no chosen task: {listed(unmatched)}"
    if summary.stopped:
        yield "Stopped", summary.stopped
    for why, ids in (
        ("invalid", summary.invalid_tasks),
        (
            "with no prediction" if run.sandbox else "with nothing to import",
            summary.tasks_without_prediction,
        ),
    ):
        if ids:
            yield "Set aside", f"{counted(len(ids), 'task')} {why}: {listed(ids)}"
    if summary.shown_tests and summary.unshown_tests:
        shown, unshown = _passes(summary.shown_tests), _passes(summary.unshown_tests)
        told = ", told not to use them" if run.forbid_test_use else ""
        yield "Tests", f"shown: {shown} | unshown: {unshown} ({run.show_tests} shown{told})"
    lines = [
        *(("Failures", tallied(summary.failures)), *failure_lines(summary)),
        *(("Targeting", tallied(summary.targeting)), *premature_lines(summary)),
        ("Flags", tallied(summary.flags)),
    ]
    yield from ((label, text) for label, text in lines if text)
    known = known_cost_of(report.attempts)
    if known or any(result.tokens for result in report.attempts):
        partly = f", at least {dollars(known)}" if summary.cost_usd is None and known else ""
        yield "Cost", dollars(summary.cost_usd) + partly
    if summary.discarded_cost_usd:
        yield (
            "Discarded",
            f"{dollars(summary.discarded_cost_usd)} more, on tries that were started over",
        )


def _was_cut_off(result: AttemptResult) -> bool:
    """swe-eval would try it again, and only another tool's published outcome counts it."""
    reason = result.stop_reason
    cut_off = POLICY[reason] is Policy.RETRY if reason else result.steps > 0
    return cut_off and result.outcome == "unresolved"


def _by_the_benchmark(report: Report) -> str:
    summary = report.summary
    text = f"{summary.benchmark_resolved} resolved by its own rules"
    if summary.overruled:
        text += f"; overruled: {tallied({f'by {r}': n for r, n in summary.overruled.items()})}"
    graded = summary.resolved + summary.unresolved
    every = summary.tasks + len(summary.tasks_without_prediction) + len(summary.invalid_tasks)
    if graded < every and all(result.attempt == 1 for result in report.attempts):
        text += ". A leaderboard would count every other task of the benchmark as unresolved"
    return text


def _rate(rate: Rate | None) -> str:
    if not rate:
        return ""
    over = counted(rate.tasks, "task")
    return f": {rate.value:.1%} over {over} (95% interval {rate.low:.0%} to {rate.high:.0%})"


def _passes(passes: Passes) -> str:
    if not passes.total:
        return "none"
    return f"{passes.passed} of {passes.total} targets pass, {passes.passed / passes.total:.0%}"
