"""A run's report as a document: a short one to read at once, and a full one to keep."""

from collections.abc import Iterable, Iterator, Sequence

from swe_eval.analysis.statistics import PassRates
from swe_eval.report.document import (
    Block,
    Cell,
    Document,
    Facts,
    Heading,
    LabelledText,
    Notes,
    Table,
    Tone,
    format_rate_cells,
    make_table,
)
from swe_eval.report.findings import at_step, describe_attempt, findings_of
from swe_eval.report.memorization.documents import memorization_blocks
from swe_eval.report.report import Report, has_no_trajectory
from swe_eval.report.scoring import DIMENSIONS, Group
from swe_eval.report.summary import SummaryLine, summary_lines
from swe_eval.store.records import AttemptResult, Outcome
from swe_eval.util.formatting import dollars

OUTCOME_TONES: dict[Outcome, Tone] = {
    "resolved": "good",
    "unresolved": "bad",
    "error": "warning",
    "ungraded": "quiet",
}


def short_report_blocks(report: Report) -> list[Block]:
    """List the attempts and their findings, and end with the summary, which stays on the screen."""
    return [_outcomes_table(report), *_attempt_notes(report), *summary_blocks(report)]


def full_report_document(report: Report, title: str) -> Document:
    """Give the summary, the results by kind of task, and each attempt's diagnosis."""
    blocks = summary_blocks(report)
    if len(report.summary.pass_rates) > 1:
        blocks += [Heading("With several attempts"), _pass_rates_table(report.summary.pass_rates)]
    for dimension, groups in report.summary.breakdowns.items():
        if len(groups) > 1:
            name = DIMENSIONS[dimension]
            blocks += [Heading(f"By {name}"), _groups_table(name, groups)]
    blocks += [Heading("Attempts"), _diagnoses_table(report.attempts)]
    return Document(title, blocks)


def summary_blocks(report: Report) -> list[Block]:
    """Give the summary's lines, and the evidence on memorization if it was weighed."""
    blocks: list[Block] = [as_facts(summary_lines(report))]
    if report.memorization:
        blocks += memorization_blocks(report.memorization)
    return blocks


def as_facts(lines: Iterable[SummaryLine]) -> Facts:
    return Facts("this run", [LabelledText(line.label, line.text) for line in lines])


def name_attempt(result: AttemptResult, with_number: bool) -> str:
    return f"{result.task_id} #{result.attempt}" if with_number else result.task_id


def has_repeats(report: Report) -> bool:
    """Tell whether some task has several attempts, so that each needs its number."""
    return any(result.attempt > 1 for result in report.attempts)


def _outcomes_table(report: Report) -> Table:
    with_numbers = has_repeats(report)
    with_cost = any(result.cost_usd is not None for result in report.attempts)
    headers = ["task", "outcome", "failure", "targeting", "steps"]
    if with_cost:
        headers.append("cost")
    rows = []
    for result in report.attempts:
        verdict = result.targeting.verdict
        row = [
            name_attempt(result, with_numbers),
            Cell(result.outcome + ("*" if result.flags else ""), OUTCOME_TONES[result.outcome]),
            result.failure.category if result.failure else "",
            Cell(verdict, "notable" if verdict == "premature" else "plain"),
            result.steps,
        ]
        if with_cost:
            row.append(dollars(result.cost_usd))
        rows.append(row)
    return make_table(headers, rows, numeric=("steps", "cost"))


def _attempt_notes(report: Report) -> Iterator[Notes]:
    with_numbers = has_repeats(report)
    for result in report.attempts:
        is_unclassified = result.failure and result.failure.category == "unclassified"
        if is_unclassified and has_no_trajectory(result):
            continue  # the summary counts these, and there is no more to say of each
        if lines := list(describe_attempt(result, brief=True)):
            yield Notes(name_attempt(result, with_numbers), lines)


def _pass_rates_table(pass_rates: Sequence[PassRates]) -> Table:
    headers = ["k", "pass@k", "pass^k", "tasks"]
    rows = (
        [rates.k, f"{rates.pass_at_k:.1%}", f"{rates.pass_all_k:.1%}", rates.tasks]
        for rates in pass_rates
    )
    return make_table(headers, rows, numeric=headers)


def _groups_table(dimension: str, groups: Sequence[Group]) -> Table:
    numeric = [
        "resolved",
        "rate",
        "95% interval",
        "uncounted",
        "premature",
        "flagged",
        "steps",
        "cost",
    ]
    rows = (
        [
            group.name,
            f"{group.resolved} of {group.attempts}",
            *format_rate_cells(group.resolve_rate),
            group.uncounted,
            "withheld" if group.premature is None else group.premature,
            group.flagged,
            f"{group.mean_steps:.1f}" if group.mean_steps else "",
            dollars(group.mean_cost_usd),
        ]
        for group in groups
    )
    return make_table([dimension, *numeric], rows, numeric)


def _diagnoses_table(results: Sequence[AttemptResult]) -> Table:
    headers = ["task", "attempt", "outcome", "targeting", "steps", "cost", "diagnosis"]
    rows = []
    for result in results:
        diagnosis = findings_of(result)[0]
        row = [
            result.task_id,
            result.attempt,
            result.outcome,
            result.targeting.verdict,
            result.steps,
            dollars(result.cost_usd),
            f"{diagnosis.kind}{at_step(diagnosis.step)}: {diagnosis.text}",
        ]
        rows.append(row)
    return make_table(headers, rows, numeric=("attempt", "steps", "cost"))
