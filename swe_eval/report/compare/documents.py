"""A comparison of two runs as a document."""

from collections.abc import Iterator, Sequence

from swe_eval.analysis.statistics import Difference
from swe_eval.report.compare.answer import describe_tasks_to_settle, format_points
from swe_eval.report.compare.blocks import (
    PageLinks,
    answer_blocks,
    chart_rates,
    describe_shared_verdicts,
    format_p_value,
    format_rate_of_tasks,
    has_mixed_verdicts,
    link_to_summaries,
    note_on_expenses,
    set_up_blocks,
    tasks_blocks,
)
from swe_eval.report.compare.compare import Comparison, Drop, Pairing
from swe_eval.report.compare.compared_run import NO_VERDICT_OPENING
from swe_eval.report.compare.expenses import format_cost, format_time
from swe_eval.report.compare.settings import setting_blocks
from swe_eval.report.compare.side_tables import Row, behaviour_blocks, failure_blocks, side_by_side
from swe_eval.report.compare.sides import Side
from swe_eval.report.document import (
    Block,
    Cell,
    Document,
    Folded,
    Heading,
    Notes,
    Paragraph,
    format_rate_cells,
    make_table,
    shorten,
    with_lines,
)
from swe_eval.report.grid.documents import comparison_grid_blocks
from swe_eval.report.soundness import UNSOUND, describe_verdicts
from swe_eval.util.formatting import pluralize

MAX_REASON_LENGTH = 200
MAX_OPEN_FLIPS = 30  # a longer list is folded
FLIPS_IN_A_TERMINAL = 6


def comparison_document(
    comparison: Comparison,
    *,
    brief: bool = False,
    summary_only: bool = False,
    links: PageLinks | None = None,
) -> Document:
    """Lay out a comparison, with its answer first.

    A `brief` one is for a terminal. With `summary_only` it has no task, setting or path, given a
    comparison that was made to be shared.
    """
    a, b = comparison.a, comparison.b
    coverage, links = comparison.coverage, links or PageLinks()
    assert coverage
    blocks: list[Block] = [
        *answer_blocks(comparison.answer, comparison.headline),
        *_qualify_answer(comparison),
        *link_to_summaries([a, b], links),
    ]
    if comparison.drop:
        blocks += _disguise_blocks(comparison.drop, a if comparison.drop.twins == "A" else b)
    blocks += [
        *tasks_blocks(comparison.paired, coverage),
        chart_rates([a, b]),
        side_by_side("", comparison, _result_rows(a, b)),
        *([] if brief else note_on_expenses([a, b])),
        *(Paragraph(text, "warning") for text in comparison.warnings if text != coverage.left_out),
        *_method_blocks(comparison),
    ]
    blocks += _settings_section(comparison, brief, summary_only)
    if comparison.flipped and not summary_only:
        blocks += _flip_blocks(comparison, brief, links)
    blocks += comparison_grid_blocks(
        comparison.grid, None if brief or summary_only else links.pairs
    )
    if not brief:
        blocks += failure_blocks(comparison)
    blocks += behaviour_blocks(comparison, brief, summary_only)
    return Document(f"{a.name} against {b.name}", blocks)


def _settings_section(comparison: Comparison, brief: bool, summary_only: bool) -> Iterator[Block]:
    a, b = comparison.a, comparison.b
    if not brief:
        yield from set_up_blocks([a, b], summary_only)
    if a.model and b.model and not summary_only:
        yield Heading(f"What differs, from {a.name} to {b.name}")
        unchanged = Paragraph("Nothing that the runs record.", "quiet")
        yield from setting_blocks(comparison.settings) or [unchanged]


def _qualify_answer(comparison: Comparison) -> Iterator[Paragraph]:
    """Give the interval behind the answer, and what would settle one that is open."""
    if comparison.verdict.startswith(NO_VERDICT_OPENING):
        return
    difference = comparison.difference
    first, second = comparison.a.name, comparison.b.name
    changes = [flip.change < 0 for flip in comparison.flipped]
    wins, losses = changes.count(True), changes.count(False)
    if difference.value > 0:
        first, second, wins, losses = second, first, losses, wins
    span = _describe_span(comparison, difference.low, difference.high)
    text = f"With 95% confidence, {span} ({format_p_value(difference.p_value)})."
    if comparison.paired and not changes:
        text += " They had the same result on every task."
    elif comparison.paired:
        text += f" It did better on {pluralize(wins, 'task')}, and {second} on {losses:,}."
    yield Paragraph(text)
    if comparison.to_settle:
        yield Paragraph(describe_tasks_to_settle(comparison.to_settle, first, second))
    if sound := _describe_sound_difference(comparison):
        yield Paragraph(sound)


def _describe_span(comparison: Comparison, low: float, high: float) -> str:
    """Put an interval of the second run's rate less the first's in words, for the one ahead."""
    leader = comparison.b.name
    if comparison.difference.value <= 0:
        leader, low, high = comparison.a.name, -high, -low
    if low >= 0:
        return f"{leader} is {100 * low:.1f} to {format_points(high)} ahead"
    return f"{leader} is between {format_points(low)} behind and {format_points(high)} ahead"


def _describe_gap(comparison: Comparison, difference: Difference) -> str:
    if not difference.value:
        return "they resolved the same share"
    leader = comparison.b if difference.value > 0 else comparison.a
    gap = format_points(difference.value)
    return f"{leader.name} is {gap} ahead ({format_p_value(difference.p_value)})"


def _describe_sound_difference(comparison: Comparison) -> str | None:
    is_mixed = any(has_mixed_verdicts(side.verdicts) for side in (comparison.a, comparison.b))
    if not (is_mixed and comparison.difference_sound):
        return None
    tasks = "each run's own sound tasks"
    if comparison.paired:
        tasks = f"the {pluralize(comparison.tasks_sound or 0, 'sound task')} alone"
    gap = _describe_gap(comparison, comparison.difference_sound)
    return f"On {tasks}, in which an audit found no flaw, {gap}."


def _method_blocks(comparison: Comparison) -> Iterator[Block]:
    """Fold away the other ways to count, which matter to few readers."""
    a, b = comparison.a, comparison.b
    lines = []
    if clustered := comparison.difference_clustered:
        span = _describe_span(comparison, clustered.low, clustered.high)
        lines.append(
            f"Allowing for the tasks being from {clustered.repositories} repositories, {span}."
        )
    if graded := comparison.difference_graded:
        tasks = pluralize(comparison.tasks_graded or 0, "task")
        lines.append(f"On the {tasks} that both have graded, {_describe_gap(comparison, graded)}.")
    if has_mixed_verdicts(a.verdicts) or has_mixed_verdicts(b.verdicts):
        if comparison.paired:
            lines.append(describe_shared_verdicts(a.verdicts))
        else:
            lines += (f"The tasks of {s.name}: {describe_verdicts(s.verdicts)}." for s in (a, b))
    rows = list(_further_rows(a, b))
    inside: list[Block] = [side_by_side("", comparison, rows)] if rows else []
    if inside := [*inside, *map(Paragraph, lines)]:
        yield Folded("Other ways to count", inside)


def _disguise_blocks(drop: Drop, twins: Side) -> Iterator[Block]:
    difference = drop.difference
    yield Heading("Disguise")
    yield Paragraph(
        f"{twins.name} ran twins ({', '.join(drop.how)}), each paired here with its original. The "
        f"drop is {100 * difference.value:.1f} points (95% interval {100 * difference.low:.1f} to "
        f"{100 * difference.high:.1f}).",
        "strong",
    )
    if "rename" in drop.how:
        attempts = pluralize(drop.stale_attempts, "attempt")
        yield Paragraph(f"{attempts} asked for an old path that nothing suggested.")
        if count := drop.suggested_attempts:
            yield Paragraph(f"{count} more did where a name may have suggested it: read those.")
    yield Paragraph(
        "A disguise can make any task harder. Only what exceeds the drop on unseen tasks points "
        "to memory: 'swe-eval report --with' sets the two side by side."
    )


def _result_rows(a: Side, b: Side) -> Iterator[Row]:
    sides = (a, b)
    rate_a, interval_a = format_rate_cells(a.resolve_rate)
    rate_b, interval_b = format_rate_cells(b.resolve_rate)
    yield "attempts resolved", *(f"{side.resolved} of {side.attempts}" for side in sides)
    yield "resolve rate", rate_a, rate_b
    yield "95% interval", interval_a, interval_b
    if any(side.resolve_rate_graded != side.resolve_rate for side in sides):
        rates = (format_rate_of_tasks(side.resolve_rate_graded) for side in sides)
        yield "over graded attempts alone", *rates
    if _has_sound_rate(a, b):
        yield "on sound tasks alone", *(format_rate_of_tasks(s.resolve_rate_sound) for s in sides)
    if a.cost_usd or b.cost_usd:
        yield "cost per attempt", *(format_cost(s.cost_usd, per_attempt=True) for s in sides)
        yield "cost per resolved task", *(format_cost(side.cost_usd) for side in sides)
    if a.seconds or b.seconds:
        yield "time per resolved task", *(format_time(side.seconds) for side in sides)


def _further_rows(a: Side, b: Side) -> Iterator[Row]:
    sides = (a, b)
    clustered = [side.resolve_rate_clustered for side in sides]
    if any(clustered):
        intervals = (f"{each.low:.1%} to {each.high:.1%}" if each else "" for each in clustered)
        yield "95% interval, allowing for repositories", *intervals
    if _has_sound_rate(a, b):
        intervals = (format_rate_cells(side.resolve_rate_sound)[1] for side in sides)
        yield "95% interval on sound tasks", *intervals
    if a.seconds or b.seconds:
        yield "time per attempt", *(format_time(side.seconds, per_attempt=True) for side in sides)


def _has_sound_rate(a: Side, b: Side) -> bool:
    return any(side.resolve_rate_sound and has_mixed_verdicts(side.verdicts) for side in (a, b))


def _flip_blocks(comparison: Comparison, brief: bool, links: PageLinks) -> Iterator[Block]:
    shown = flips = comparison.flipped
    if brief and len(flips) > FLIPS_IN_A_TERMINAL:
        half = FLIPS_IN_A_TERMINAL // 2  # they are sorted, so this keeps the worst and the best
        shown = [*flips[:half], *flips[-half:]]
    reasons = [_describe_blame(flip) for flip in shown]
    columns: list[tuple[str, Sequence[Cell | str]]] = [
        ("task", [Cell(flip.task_id, link=links.pairs.get((flip.task_id, 0))) for flip in shown]),
        (comparison.a.name, [Cell(f.a, "good" if f.change < 0 else "plain") for f in shown]),
        (comparison.b.name, [Cell(f.b, "good" if f.change > 0 else "plain") for f in shown]),
        ("task is", [flip.task_verdict if flip.task_verdict in UNSOUND else "" for flip in shown]),
        # A terminal has no room for sentences in a table.
        ("blame for the failure", [] if brief else reasons),
    ]
    headers, cells = zip(*(column for column in columns if any(column[1])), strict=True)
    table = with_lines(make_table(headers, zip(*cells, strict=True)))
    yield Heading(f"{pluralize(len(flips), 'task')} on which they differ")
    if links.pairs:
        yield Paragraph("Each leads to both attempts, side by side.", "quiet")
    yield Folded("Show them", [table]) if len(shown) > MAX_OPEN_FLIPS else table
    if len(shown) < len(flips):
        yield Paragraph(f"{len(flips) - len(shown)} more are in the other formats.", "quiet")
    if brief and any(reasons):
        pairs = zip(shown, reasons, strict=True)
        yield Notes("Blame for the failures", [f"{f.task_id}, {why}" for f, why in pairs if why])


def _describe_blame(flip: Pairing) -> str:
    """Give the blame for the failure of the side that did worse, if it is known."""
    blame, reason = flip.blame_b, flip.blame_reason_b
    if flip.change > 0:
        blame, reason = flip.blame_a, flip.blame_reason_a
    return f"{blame}: {shorten(reason, MAX_REASON_LENGTH)}" if reason and blame != "unknown" else ""
