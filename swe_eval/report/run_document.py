"""A run's report as a document: a short one to read at once, and a full one to keep."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from swe_eval.analysis.statistics import PassRates
from swe_eval.report.behaviours_document import behaviour_blocks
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
    shorten,
)
from swe_eval.report.findings import OFF_THE_AGENT, describe_attempt, diagnosis_of
from swe_eval.report.grid.documents import run_grid_blocks
from swe_eval.report.memorization.documents import memorization_blocks
from swe_eval.report.notes import view_notes
from swe_eval.report.real_score_document import real_score_blocks
from swe_eval.report.report import Report, has_no_trajectory
from swe_eval.report.scoring import DIMENSIONS, Group, counted_outcomes
from swe_eval.report.soundness import describe_flaws
from swe_eval.report.summary import summary_lines
from swe_eval.report.summary_line import LineKey, SummaryLine
from swe_eval.store.records import AttemptResult, Outcome
from swe_eval.util.formatting import dollars

OUTCOME_TONES: dict[Outcome, Tone] = {
    "resolved": "good",
    "unresolved": "bad",
    "error": "warning",
    "ungraded": "quiet",
}
UNSOUND_HEADING = "Tasks that are not sound"


def short_report_blocks(report: Report) -> list[Block]:
    """List the attempts and their findings, and end with what should stay on the screen."""
    return attempt_blocks(report) + summary_blocks(report) + answer_blocks(report)


def answer_blocks(report: Report) -> list[Block]:
    """Say how much of the score is real, which tasks can be won, and what should be fixed."""
    summary = report.summary
    if not summary.resolve_rate:
        return []
    return [
        *real_score_blocks(summary),
        *run_grid_blocks(report),
        *behaviour_blocks(summary.behaviours),
    ]


def attempt_blocks(report: Report) -> list[Block]:
    """List the attempts, their findings, and the tasks that are not sound."""
    blocks: list[Block] = [_outcomes_table(report), *_attempt_notes(report)]
    if unsound := report.unsound_tasks():
        lines = [
            f"{i} is {task.verdict}: {describe_flaws(task.flaws)}" for i, task in unsound.items()
        ]
        blocks.append(Notes(UNSOUND_HEADING, lines))
    return blocks


def full_report_document(report: Report, title: str) -> Document:
    """Give the summary, the results by kind of task, and each attempt's diagnosis."""
    blocks = summary_blocks(report, brief=False) + answer_blocks(report)
    if report.unsound_tasks():
        blocks += [Heading(UNSOUND_HEADING), unsound_table(report, links={})]
    if len(report.summary.pass_rates) > 1:
        blocks += [Heading("With several attempts"), _pass_rates_table(report.summary.pass_rates)]
    for dimension, groups in report.summary.breakdowns.items():
        if len(groups) > 1:
            name = DIMENSIONS[dimension]
            blocks += [Heading(f"By {name}"), _groups_table(name, groups)]
    if noted := [result for result in report.attempts if result.notes]:
        with_numbers = has_repeats(report)
        blocks.append(Heading("Analysts' notes"))
        blocks += [
            Notes(name_attempt(r, with_numbers), list(map(str, view_notes(r)))) for r in noted
        ]
    blocks += [Heading("Attempts"), _diagnoses_table(report.attempts)]
    return Document(title, blocks)


def summary_blocks(report: Report, *, brief: bool = True) -> list[Block]:
    """Give the summary's lines, and the evidence on memorization if it was weighed.

    If `brief`, an audit that found every task sound is not mentioned.
    """
    lines = summary_lines(report)
    if brief and report.summary.audit.is_all_sound:
        lines = [line for line in lines if line.key is not LineKey.AUDIT]
    blocks: list[Block] = [as_facts(lines)]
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


def unsound_table(report: Report, links: Mapping[str, str]) -> Table:
    """List the tasks that are not sound, and why. `links` lead from a task's id to a page."""
    outcomes = counted_outcomes(report.scored_attempts())
    rows = (
        [
            Cell(task_id, link=links.get(task_id)),
            Cell(task.verdict, "warning"),
            f"{sum(outcomes[task_id])} of {len(outcomes[task_id])}" if task_id in outcomes else "",
            describe_flaws(task.flaws),
        ]
        for task_id, task in report.unsound_tasks().items()
    )
    return make_table(["task", "verdict", "resolved", "reason"], rows, numeric=["resolved"])


def _blame_cell(result: AttemptResult) -> Cell:
    if not result.failure:
        return Cell("")
    blame = result.failure.blame
    return Cell(blame, "warning" if blame in OFF_THE_AGENT else "plain")


def _outcomes_table(report: Report) -> Table:
    with_numbers = has_repeats(report)
    with_cost = any(result.cost_usd is not None for result in report.attempts)
    headers = ["task", "outcome", "failure", "blame", "targeting", "steps"]
    if with_cost:
        headers.append("cost")
    rows = []
    for result in report.attempts:
        verdict = result.targeting.verdict
        row = [
            name_attempt(result, with_numbers),
            Cell(result.outcome + ("*" if result.flags else ""), OUTCOME_TONES[result.outcome]),
            result.failure.category if result.failure else "",
            _blame_cell(result),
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
    headers = ["task", "attempt", "outcome", "targeting", "steps", "cost", "blame", "diagnosis"]
    rows = []
    for result in results:
        row = [
            result.task_id,
            result.attempt,
            result.outcome,
            result.targeting.verdict,
            result.steps,
            dollars(result.cost_usd),
            _blame_cell(result),
            " ".join(shorten(str(finding)) for finding in diagnosis_of(result)),
        ]
        rows.append(row)
    return make_table(headers, rows, numeric=("attempt", "steps", "cost"))
