"""A run's first page: its headline figures, its charts, and the list of its attempts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple
from urllib.parse import quote

from swe_eval.report.behaviours import questions_asked
from swe_eval.report.behaviours_document import BEHAVIOUR_NAMES
from swe_eval.report.diagnosis_lines import (
    describe_failures_without_kind,
    premature_lines,
    qualify_blame,
)
from swe_eval.report.document import Block, Heading, shorten
from swe_eval.report.findings import count_broken, diagnosis_of
from swe_eval.report.grid.documents import run_grid_blocks
from swe_eval.report.html.answer_cards import (
    behaviours_card,
    filter_fields,
    question_key,
    score_card,
)
from swe_eval.report.html.render import render_template
from swe_eval.report.html.search_page import search_page_name
from swe_eval.report.memorization.documents import memorization_blocks
from swe_eval.report.memorization.evidence import Memorization
from swe_eval.report.notes import view_notes
from swe_eval.report.questions import question_blocks
from swe_eval.report.real_score_document import DOUBTS, LOSSES, list_unmeasured
from swe_eval.report.report import Report
from swe_eval.report.run_document import (
    UNSOUND_HEADING,
    as_facts,
    has_repeats,
    name_attempt,
    unsound_table,
)
from swe_eval.report.scoring import DIMENSIONS, describe_models, on_sound_tasks
from swe_eval.report.soundness import describe_methods
from swe_eval.report.summary import describe_other_tests, doubts_about_successes, summary_lines
from swe_eval.report.summary_line import LineKey, SummaryLine
from swe_eval.report.terminal import escape_controls
from swe_eval.store.records import AttemptResult, known_cost_of
from swe_eval.util.formatting import dollars, pluralize

BINS = 10
BINNED_SHARE = 0.97  # of the attempts; the few outliers above it may share the last bin

# The page has a figure or a chart for each of these, and lists the other lines as text.
_CHARTED = {
    LineKey.MODEL,
    LineKey.RESOLVED,
    LineKey.SOUND,
    LineKey.AUDIT,
    LineKey.GRADED,
    LineKey.CLUSTERED,
    LineKey.PASS_AT_K,
    LineKey.FAILURES,
    LineKey.BLAME,
    LineKey.FAILURE_KINDS,
    LineKey.TARGETING,
    LineKey.PREMATURE,
    LineKey.PREMATURE_RESOLVED,
    LineKey.KNOWS_FIX,
    LineKey.GUESSES,
    LineKey.SIGNALS,
    LineKey.FLAGS,
    LineKey.COST,
}


class InComparison(NamedTuple):
    """What a run's summary says when it is one of a comparison's pages."""

    file_name: str  # of the comparison's own page
    command: str  # that writes the run's full pages


def render_overview(report: Report, name: str, pages_folder: str) -> str:
    """Draw the whole overview, whose attempts link to their pages in `pages_folder`."""
    return render_charts(
        report,
        name=name,
        model=describe_models(report.run, report.attempts),
        notes=(line for line in summary_lines(report) if line.key not in _CHARTED),
        memorization=report.memorization,
        pages_folder=pages_folder,
    )


def render_charts(
    report: Report,
    *,
    name: str,
    model: str,
    notes: Iterable[SummaryLine],
    memorization: Memorization | None,
    pages_folder: str | None,
    in_comparison: InComparison | None = None,
) -> str:
    """Draw a run's figures. Without a `pages_folder`, no attempt is listed or linked."""
    summary, scored = report.summary, report.scored_attempts()
    in_rate = [attempt for attempt in scored if attempt.resolved is not None]
    sound = on_sound_tasks(in_rate, report.tasks)
    histograms = _make_histograms(report)
    return render_template(
        "overview.html",
        name=name,
        model=model,
        in_comparison=in_comparison,
        summary=summary,
        attempts_in_rate=len(in_rate),
        resolved_in_rate=sum(bool(attempt.resolved) for attempt in in_rate),
        graded_in_rate=sum(attempt.is_graded for attempt in in_rate),
        no_prediction=sum(attempt.outcome == "no_prediction" for attempt in scored),
        clustered=summary.resolve_rate_clustered,
        doubts=list(doubts_about_successes(summary)),
        other_tests=describe_other_tests(summary),
        sound_in_rate=len(sound),
        sound_resolved=sum(bool(attempt.resolved) for attempt in sound),
        audit_methods=describe_methods(summary.audit) if summary.audit.audited else "",
        unsound=_unsound_blocks(report, pages_folder) if pages_folder else [],
        blame_caveats=qualify_blame(summary),
        known_cost=known_cost_of(report.attempts),
        notes=as_facts(notes),
        memorization=list(memorization_blocks(memorization)) if memorization else [],
        without_kind=describe_failures_without_kind(summary),
        targeting_notes=as_facts(premature_lines(summary)),
        histograms=histograms,
        dimensions=DIMENSIONS,
        score_card=score_card(summary),
        behaviours_card=behaviours_card(summary.behaviours),
        grid=_grid_blocks(report, pages_folder) if summary.resolve_rate else [],
        questions={
            question_key(n): text for n, text in enumerate(questions_asked(report.attempts))
        },
        question_blocks=list(question_blocks(summary.questions, summary.questions_cost_usd)),
        search_page=quote(f"{pages_folder}/{search_page_name(r.task_id for r in report.attempts)}"),
        noted=sum(bool(result.notes) for result in report.attempts),
        filter_names=_name_filters(report),
        rows=_attempt_rows(report, histograms, pages_folder) if pages_folder else None,
    )


def _grid_blocks(report: Report, pages_folder: str | None) -> list[Block]:
    if not pages_folder:
        return run_grid_blocks(report)
    links = {(r.task_id, r.attempt): _page_of(r, pages_folder) for r in report.attempts}
    return run_grid_blocks(report, links)


def _name_filters(report: Report) -> dict[str, str]:
    """Word the filters that the cards' links set, each by its `key=value`."""
    names = {"score=undoubted": "no doubt found", "score=failed": "other failures"}
    names |= {f"score={key}": f"resting on {text}" for key, text in DOUBTS.items()}
    names |= {f"score={key}": f"lost to {text}" for key, text in LOSSES.items()}
    if missing := len(report.summary.tasks_without_prediction):
        tasks = pluralize(missing, "task")
        names["score=not_graded"] += f" (not listed: {tasks} with no prediction, and so no attempt)"
    for each in list_unmeasured(report.summary):
        names[f"unchecked={each.key}"] = f"not measured: {each.subject}"
    names |= {f"behaviour={kind}": text for kind, text in BEHAVIOUR_NAMES.items()}
    for position, question in enumerate(questions_asked(report.attempts)):
        names[f"behaviour={question_key(position)}"] = f"yes: {escape_controls(shorten(question))}"
    return names


def _unsound_blocks(report: Report, pages_folder: str) -> list[Block]:
    if not report.unsound_tasks():
        return []
    # Reversed, so that a task leads to its first attempt.
    links = {r.task_id: _page_of(r, pages_folder) for r in reversed(report.attempts)}
    return [Heading(UNSOUND_HEADING), unsound_table(report, links)]


def _page_of(result: AttemptResult, pages_folder: str) -> str:
    return quote(f"{pages_folder}/{result.task_id}/{result.attempt}.html")


class Bin(NamedTuple):
    label: str
    start: str  # as it is written on the axis
    outcomes: Counter[str]


@dataclass(frozen=True)
class Histogram:
    """Attempts counted by their steps or their cost, and by outcome."""

    bins: list[Bin]
    labels: dict[tuple[str, int], str]  # of each attempt's bin, by its task and number
    mean: float
    median: float

    @property
    def tallest(self) -> int:
        return max(each.outcomes.total() for each in self.bins)


def _make_histograms(report: Report) -> dict[str, Histogram]:
    with_steps = [result for result in report.attempts if result.steps]
    priced = [result for result in with_steps if result.cost_usd is not None]
    histograms = {}
    if with_steps:
        histograms["steps"] = _make_histogram(
            with_steps, lambda result: result.steps, "{:.0f}".format, min_width=1
        )
    if any(result.cost_usd for result in priced):
        histograms["cost"] = _make_histogram(
            priced, lambda result: result.cost_usd or 0, "${:.4g}".format, min_width=0.0001
        )
    return histograms


def _make_histogram(
    results: Sequence[AttemptResult],
    value_of: Callable[[AttemptResult], float],
    format_value: Callable[[float], str],
    min_width: float,
) -> Histogram:
    values = sorted(map(value_of, results))
    width = _round_up(max(values[int(BINNED_SHARE * len(values))] / BINS, min_width))

    def bin_number(value: float) -> int:
        return min(int(value / width + 1e-9), BINS)  # or 0.3 / 0.1 would fall short of 3

    bins = []
    for number in range(bin_number(values[-1]) + 1):
        start, end = format_value(number * width), format_value((number + 1) * width)
        if number == BINS:
            bins.append(Bin(f"{start} or more", f"{start}+", Counter()))
        else:
            bins.append(Bin(f"{start} to under {end}", start, Counter()))
    labels = {}
    for result in results:
        own = bins[bin_number(value_of(result))]
        own.outcomes[result.outcome] += 1
        labels[result.task_id, result.attempt] = own.label
    return Histogram(bins, labels, fmean(values), median(values))


def _round_up(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    unit: float = 10 ** math.floor(math.log10(value))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= value)


def _attempt_rows(
    report: Report, histograms: Mapping[str, Histogram], pages_folder: str
) -> list[dict[str, Any]]:
    """Give attempt_list.js what it needs to list, filter and sort the attempts."""
    with_numbers = has_repeats(report)
    fields = filter_fields(report)
    rows = []
    for result in report.attempts:
        diagnosis, *second = diagnosis_of(result)
        failure = result.failure
        row = {
            "name": escape_controls(name_attempt(result, with_numbers)),
            "page": _page_of(result, pages_folder),
            "outcome": result.outcome,
            "category": failure.category if failure else "",
            "kind": failure.kind if failure else None,
            "tag": [tag.kind for tag in failure.tags] if failure else [],
            "blame": failure.blame if failure else "",
            "targeting": result.targeting.verdict,
            "knowledge": result.targeting.knowledge,
            "other_tests": "broken" if count_broken(result.other_tests) else "",
            "flag": sorted({flag.kind for flag in result.flags}),
            "step_count": result.steps,
            "cost_usd": result.cost_usd,
            "dollars": "" if result.cost_usd is None else dollars(result.cost_usd),
            "diagnosis": escape_controls(shorten(diagnosis.text)),
            "second": escape_controls(shorten(second[0].text)) if second else "",
            "step": diagnosis.step,
            "notes": [escape_controls(shorten(str(note))) for note in view_notes(result)],
            "noted": "yes" if result.notes else "",
            **fields[result.task_id, result.attempt],
        }
        for dimension in DIMENSIONS:
            row[dimension] = getattr(report.tasks[result.task_id], dimension)
        for name, histogram in histograms.items():
            row[name] = histogram.labels.get((result.task_id, result.attempt), "")
        rows.append(row)
    return rows
