"""A run's report as a document, for Markdown."""

from collections.abc import Iterator

from swe_eval.analysis.statistics import Rate
from swe_eval.report.document import Block, Heading, table
from swe_eval.report.findings import findings_of
from swe_eval.report.groups import DIMENSIONS
from swe_eval.report.memorization.documents import memorization_blocks
from swe_eval.report.report import Report
from swe_eval.report.table import summary_lines
from swe_eval.wording import dollars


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
