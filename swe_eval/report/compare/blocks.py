"""The parts that a comparison of two runs and a leaderboard of more have in common."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from swe_eval.analysis.statistics import Rate
from swe_eval.report.compare.coverage import Coverage, describe_origins
from swe_eval.report.compare.names import shorten_model, shorten_scaffold
from swe_eval.report.compare.sides import RunFigures
from swe_eval.report.document import (
    Block,
    Cell,
    CostChart,
    CostPoint,
    Folded,
    Heading,
    Links,
    Paragraph,
    RateChart,
    make_table,
)
from swe_eval.report.soundness import Soundness, describe_verdicts
from swe_eval.store.records import UNKNOWN_MODEL
from swe_eval.util.formatting import pluralize

NOT_ON_RECORD = "not on record"


@dataclass(frozen=True)
class PageLinks:
    """The addresses of a comparison's other pages."""

    summaries: Mapping[str, str] = field(default_factory=dict)  # by a run's name
    # Of two attempts side by side, by a task's id and the column of a run that is shown there.
    pairs: Mapping[tuple[str, int], str] = field(default_factory=dict)


def answer_blocks(answer: str, headline: str) -> Iterator[Paragraph]:
    """Give the answer, with the `headline` that it starts with in bold."""
    yield Paragraph(headline, "strong")
    if rest := answer.removeprefix(headline).strip():
        yield Paragraph(rest)


def link_to_summaries(runs: Sequence[RunFigures], links: PageLinks) -> Iterator[Links]:
    """Lead to each run's own answers to the questions that a comparison leaves open."""
    pages = {run.name: links.summaries[run.name] for run in runs if run.name in links.summaries}
    questions = {"real": "How much of the score is real?", "fix": "What should we fix?"}
    for anchor, question in questions.items() if pages else ():
        yield Links(question, [Cell(name, link=f"{page}#{anchor}") for name, page in pages.items()])


def tasks_blocks(paired: bool, coverage: Coverage) -> Iterator[Block]:
    """Say, under a heading, which tasks the figures that follow are on."""
    yield Heading(
        f"On {pluralize(coverage.tasks, 'shared task')}" if paired else "On their own tasks"
    )
    if origins := describe_origins(coverage):
        yield Paragraph(origins)
    if coverage.left_out:
        yield Paragraph(coverage.left_out, "quiet")


def chart_rates(runs: Sequence[RunFigures]) -> CostChart | RateChart:
    """Chart the rates against cost, or alone if no cost is known."""
    if not any(run.cost_usd for run in runs):
        return RateChart([(run.name, run.resolve_rate) for run in runs])
    points = [
        CostPoint(run.name, run.resolve_rate, cost.per_attempt, cost.is_lower_bound)
        if (cost := run.cost_usd)
        else CostPoint(run.name, run.resolve_rate, None)
        for run in runs
    ]
    return CostChart(points)


def note_on_expenses(runs: Sequence[RunFigures]) -> Iterator[Paragraph]:
    """Explain the figures for cost and time, if there are any."""
    expenses = [each for run in runs for each in (run.cost_usd, run.seconds) if each]
    if not expenses:
        return
    text = "Figures per resolved task include what the failed attempts took."
    if any(run.seconds for run in runs):
        text += " Time is the agent's own, without grading, and depends on the machine."
    if any(each.is_lower_bound for each in expenses):
        text += " 'At least' marks a figure of which a part is not on record."
    yield Paragraph(text, "quiet")


def set_up_blocks(runs: Sequence[RunFigures], shareable: bool) -> list[Block]:
    """Say what each short name stands for. `shareable` blocks have no path."""
    if not any(run.model for run in runs):
        files = make_table(["run", "read from"], [[run.name, run.run] for run in runs])
        return [] if shareable else [Folded("The files that were compared", [files])]
    rows = []
    for run in runs:
        model, scaffold = _describe_model(run, shareable), run.scaffold or run.tool or NOT_ON_RECORD
        if shareable:
            rows.append([run.name, model, shorten_scaffold(scaffold)])
        else:
            rows.append([run.name, model, scaffold, run.run])
    headers = ["run", "model", "scaffold", *([] if shareable else ["read from"])]
    return [Heading("The set-ups"), replace(make_table(headers, rows), stacked_under=1)]


def _describe_model(run: RunFigures, shareable: bool) -> str:
    if not run.model_description or run.model == UNKNOWN_MODEL:
        return NOT_ON_RECORD
    return shorten_model(run.model_description) if shareable else run.model_description


def format_rate_of_tasks(rate: Rate | None) -> str:
    return f"{rate.value:.1%} of {rate.tasks:,}" if rate else ""


def format_p_value(p_value: float) -> str:
    """Write a p-value, with a third figure where two could hide its side of 0.05."""
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.{3 if 0.049 < p_value < 0.051 else 2}g}"


def has_mixed_verdicts(verdicts: Mapping[Soundness, int]) -> bool:
    """Tell whether a rate on sound tasks would add anything: not if all are, or none is audited."""
    return set(verdicts) not in ({"ok"}, {"not_audited"}, set())


def describe_shared_verdicts(verdicts: Mapping[Soundness, int]) -> str:
    return (
        f"Of the shared tasks, by the worst verdict in any run: {describe_verdicts(verdicts)}. "
        "An audit can miss a flaw."
    )
