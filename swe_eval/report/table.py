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
from swe_eval.report.summary import has_no_trajectory, summary_lines
from swe_eval.report.terminal import new_table, say, styled
from swe_eval.store.records import AttemptResult
from swe_eval.util.formatting import dollars

OUTCOME_STYLES = {"resolved": "green", "unresolved": "red", "error": "yellow", "ungraded": "dim"}
_ONLY_COUNTED = ("no_test_run", "false_success", "wrong_guess")  # most failures have them


def print_report(console: Console, report: Report) -> None:
    _print_attempts(console, report)
    print_summary(console, report)


def print_summary(console: Console, report: Report) -> None:
    for line in summary_lines(report):
        label, text = line.label, line.text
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
        if has_no_trajectory(result) and _is_unclassified(result):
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


def _is_unclassified(result: AttemptResult) -> bool:
    return result.failure is not None and result.failure.category == "unclassified"


def report_blocks(report: Report) -> Iterator[Block]:
    yield table(["", "this run"], ([x.label, x.text] for x in summary_lines(report)))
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
