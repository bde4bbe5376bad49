"""A comparison of two runs as a document."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from swe_eval.analysis.findings import Blame
from swe_eval.analysis.statistics import Difference, Rate
from swe_eval.report.compare.compare import Comparison, Drop, Pairing, SettingChange
from swe_eval.report.compare.sides import Behaviour, Side
from swe_eval.report.document import (
    Block,
    Cell,
    Diff,
    Document,
    Heading,
    Notes,
    Paragraph,
    RateChart,
    format_rate_cells,
    make_table,
    shorten,
)
from swe_eval.report.soundness import UNSOUND, Soundness, describe_verdicts
from swe_eval.util.formatting import dollars, pluralize

MAX_SETTING_LENGTH = 100
MAX_REASON_LENGTH = 200

Row = tuple[object, ...]
_ARROW = "\N{RIGHTWARDS ARROW}"


def comparison_document(
    comparison: Comparison, *, max_flips: int | None = None, links: Mapping[str, str] | None = None
) -> Document:
    """Lay out a comparison. `links` lead from a flipped task's id to its page."""
    a, b = comparison.a, comparison.b
    blocks: list[Block] = [
        RateChart([("A", a.resolve_rate), ("B", b.resolve_rate)]),
        _introduce("A", a),
        _introduce("B", b),
        Heading("Verdict"),
        Paragraph(comparison.verdict, "strong"),
        *map(Paragraph, _describe_difference(comparison)),
        *(Paragraph(warning, "warning") for warning in comparison.warnings),
    ]
    if comparison.drop:
        blocks += _disguise_blocks(comparison.drop)
    blocks.append(tasks_heading(comparison.paired, comparison.tasks))
    blocks.append(make_table(["", "A", "B"], _result_rows(a, b), numeric=("A", "B")))
    if a.behaviour and b.behaviour:
        rows = _behaviour_rows(a.behaviour, b.behaviour)
        blocks.append(Heading("Behaviour"))
        blocks.append(make_table(["for each attempt", "A", "B"], rows, numeric=("A", "B")))
    if a.model and b.model:
        changes = [block for change in comparison.settings for block in _setting_blocks(change)]
        blocks.append(Heading("What differs"))
        blocks += changes or [Paragraph("Nothing that the runs record.", "quiet")]
    if comparison.flipped:
        blocks += _flip_blocks(comparison.flipped, max_flips, links or {})
    return Document("Comparison", blocks)


def tasks_heading(paired: bool, shared_tasks: int) -> Heading:
    """Say which tasks the figures under this heading are on."""
    if not paired:
        return Heading("On their own tasks")
    return Heading(f"On {pluralize(shared_tasks, 'shared task')}")


def format_rate_of_tasks(rate: Rate | None) -> str:
    return f"{rate.value:.1%} of {rate.tasks:,}" if rate else ""


def _introduce(name: str, side: Side) -> Paragraph:
    model = f": {side.model}" if side.model else ""
    scaffold = f", scaffold {side.scaffold}" if side.scaffold else ""
    return Paragraph(f"{name} is {side.run}{model}{scaffold}")


def _describe_difference(comparison: Comparison) -> Iterator[str]:
    difference, flipped = comparison.difference, comparison.flipped
    yield f"B less A: {_format_difference(difference)}."
    if clustered := comparison.difference_clustered:
        span = f"{100 * clustered.low:+.1f} to {100 * clustered.high:+.1f}"
        yield f"Allowing for {clustered.repositories} repositories, the interval is {span}."
    if comparison.paired:
        better = sum(flip.change > 0 for flip in flipped)
        yield f"B is better on {pluralize(better, 'task')} and worse on {len(flipped) - better}."
    if graded := comparison.difference_graded:
        yield (
            f"On the {pluralize(comparison.tasks_graded or 0, 'task')} that both have graded, "
            f"the difference is {100 * graded.value:+.1f} points (p = {graded.p_value:.3g})."
        )
    yield from _describe_sound_difference(comparison)


def _format_difference(difference: Difference) -> str:
    return (
        f"{100 * difference.value:+.1f} points (95% interval {100 * difference.low:+.1f} "
        f"to {100 * difference.high:+.1f}; p = {difference.p_value:.3g})"
    )


def _describe_sound_difference(comparison: Comparison) -> Iterator[str]:
    a, b = comparison.a, comparison.b
    if not (has_mixed_verdicts(a.verdicts) or has_mixed_verdicts(b.verdicts)):
        return
    if comparison.difference_sound:
        tasks = "each run's own sound tasks"
        if comparison.paired:
            tasks = f"the {pluralize(comparison.tasks_sound or 0, 'sound task')} alone"
        yield f"On {tasks}, the difference is {_format_difference(comparison.difference_sound)}."
    if comparison.paired:
        yield describe_shared_verdicts(a.verdicts)
    else:
        yield f"A's tasks: {describe_verdicts(a.verdicts)}. B's: {describe_verdicts(b.verdicts)}."


def has_mixed_verdicts(verdicts: Mapping[Soundness, int]) -> bool:
    """Tell whether a rate on sound tasks would add anything: not if all are, or none is audited."""
    return set(verdicts) not in ({"ok"}, {"not_audited"}, set())


def describe_shared_verdicts(verdicts: Mapping[Soundness, int]) -> str:
    return (
        f"Of the shared tasks, by the worst verdict in any run: {describe_verdicts(verdicts)}. "
        "An audit can miss a flaw."
    )


def _disguise_blocks(drop: Drop) -> Iterator[Block]:
    difference = drop.difference
    yield Heading("Disguise")
    yield Paragraph(
        f"{drop.twins} ran twins ({', '.join(drop.how)}), each paired here with its original. The "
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
    clustered = [side.resolve_rate_clustered for side in sides]
    if any(clustered):
        intervals = (f"{each.low:.1%} to {each.high:.1%}" if each else "" for each in clustered)
        yield "the same, allowing for repositories", *intervals
    if any(side.resolve_rate_graded != side.resolve_rate for side in sides):
        rates = (format_rate_of_tasks(side.resolve_rate_graded) for side in sides)
        yield "over graded attempts alone", *rates
    if any(side.resolve_rate_sound and has_mixed_verdicts(side.verdicts) for side in sides):
        sound = [side.resolve_rate_sound for side in sides]
        yield "on sound tasks alone", *map(format_rate_of_tasks, sound)
        yield "its 95% interval", *(format_rate_cells(rate)[1] for rate in sound)
    for category in a.failures | b.failures:
        yield category, *(_count_failures(side, category) for side in sides)
    for blame in get_args(Blame):
        if blame in a.blame | b.blame:
            yield f"blame: {blame}", *(_count_blame(side, blame) for side in sides)
    counts = {"premature": (a.premature, b.premature), "flagged": (a.flagged, b.flagged)}
    for label, pair in counts.items():
        if any(pair):
            yield label, *("" if count is None else count for count in pair)
    if a.mean_cost_usd is not None or b.mean_cost_usd is not None:
        yield "cost an attempt", *(dollars(side.mean_cost_usd) for side in sides)


def _count_failures(side: Side, category: str) -> int | str:
    if side.lacks_gold_patches and (category == "wrong_file" or category.endswith("semantic")):
        return "withheld"
    return side.failures.get(category, 0) if side.model else ""


def _count_blame(side: Side, blame: Blame) -> int | str:
    """Give a count, or nothing for a file of outcomes or a run with no blame on record."""
    is_on_record = side.model and (side.blame or not side.failures)
    return side.blame.get(blame, 0) if is_on_record else ""


def _behaviour_rows(a: Behaviour, b: Behaviour) -> Iterator[Row]:
    digits = 2 if max(a.attempts, b.attempts) <= 100 else 3  # so that a single one shows

    def per_attempt(label: str, total_a: int, total_b: int) -> Row:
        return label, f"{total_a / a.attempts:.{digits}f}", f"{total_b / b.attempts:.{digits}f}"

    yield per_attempt("steps", a.steps, b.steps)
    for tool in a.calls | b.calls:
        yield per_attempt(f"calls to {tool}", a.calls.get(tool, 0), b.calls.get(tool, 0))
    mishaps = {
        "malformed calls": (a.malformed_calls, b.malformed_calls),
        "refused calls": (a.refused_calls, b.refused_calls),
        "timed out calls": (a.timed_out_calls, b.timed_out_calls),
        "replies with no call": (a.replies_with_no_call, b.replies_with_no_call),
        "cut off replies": (a.cut_off_replies, b.cut_off_replies),
    }
    for label, totals in mishaps.items():
        if any(totals):
            yield per_attempt(label, *totals)
    runs_a, never_a = _format_testing(a, digits)
    runs_b, never_b = _format_testing(b, digits)
    yield "test runs", runs_a, runs_b
    yield "never started a test runner", never_a, never_b
    if a.attempts_not_understood or b.attempts_not_understood:
        shares = (f"{side.attempts_not_understood} of {side.attempts}" for side in (a, b))
        yield "not understood, and left out of those two", *shares


def _format_testing(side: Behaviour, digits: int) -> tuple[str, str]:
    """Write the test runs per attempt, and the share of attempts with none."""
    understood = side.attempts - side.attempts_not_understood
    if not understood:
        return "not known", "not known"
    return (
        f"{side.test_runs / understood:.{digits}f}",
        f"{side.attempts_with_no_test_run / understood:.0%}",
    )


def _setting_blocks(change: SettingChange) -> Iterator[Block]:
    if change.key.startswith("scaffold_code."):
        if change.a and change.b:  # else the list of tools says it
            yield Paragraph(f"the code of {change.key.removeprefix('scaffold_code.')}")
    elif change.key.endswith("_prompt") and isinstance(change.a, str) and isinstance(change.b, str):
        lines = difflib.unified_diff(change.a.splitlines(), change.b.splitlines(), n=0, lineterm="")
        hunks = list(lines)[2:]  # without the two files' names
        yield Diff(change.key, [line for line in hunks if not line.startswith("@")])
    elif change.key == "fork":  # whole, since its hint comes last
        yield Paragraph(f"fork: {change.a or 'none'} {_ARROW} {change.b or 'none'}")
    else:
        old, new = _format_setting(change.a), _format_setting(change.b)
        yield Paragraph(f"{change.key}: {old} {_ARROW} {new}")


def _format_setting(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, dict):
        value = [f"{key} {each}" for key, each in value.items()]
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
    return f"{text[:MAX_SETTING_LENGTH]}..." if len(text) > MAX_SETTING_LENGTH else text


def _flip_blocks(
    flips: Sequence[Pairing], max_flips: int | None, links: Mapping[str, str]
) -> Iterator[Block]:
    shown = flips
    if max_flips and len(flips) > max_flips:
        half = max_flips // 2  # they are sorted, so this keeps the worst and the best
        shown = [*flips[:half], *flips[-half:]]
    columns: dict[str, Sequence[Cell | str]] = {
        "task": [Cell(flip.task_id, link=links.get(flip.task_id)) for flip in shown],
        "A": [flip.a for flip in shown],
        "B": [Cell(flip.b, "good" if flip.change > 0 else "bad") for flip in shown],
        "task is": [flip.task_verdict if flip.task_verdict in UNSOUND else "" for flip in shown],
        "blame for the failure": [_describe_blame(flip) for flip in shown],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    # A terminal, which is where flips are limited, has no room for sentences in a table.
    reasons = columns.pop("blame for the failure", ()) if max_flips else ()
    yield Heading("Flipped")
    yield make_table(list(columns), zip(*columns.values(), strict=True))
    if len(shown) < len(flips):
        yield Paragraph(f"{len(flips) - len(shown)} more are in the other formats.", "quiet")
    if reasons:
        pairs = zip(shown, reasons, strict=True)
        yield Notes("Blame for each failure", [f"{f.task_id}, {why}" for f, why in pairs if why])


def _describe_blame(flip: Pairing) -> str:
    """Give the blame for the failure of the side that did worse."""
    blame, reason = flip.blame_b, flip.blame_reason_b
    if flip.change > 0:
        blame, reason = flip.blame_a, flip.blame_reason_a
    return f"{blame}: {shorten(reason, MAX_REASON_LENGTH)}" if reason else ""
