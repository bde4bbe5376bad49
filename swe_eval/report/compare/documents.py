"""A comparison or a leaderboard as a document, for a terminal, Markdown or a page."""

import difflib
from collections.abc import Iterator, Mapping

from swe_eval.analysis.statistics import Rate
from swe_eval.report.compare.compare import Behaviour, Comparison, Drop, SettingChange, Side
from swe_eval.report.compare.leaderboard import Leaderboard, Standing
from swe_eval.report.document import Block, Diff, Heading, StyledText, table
from swe_eval.report.table import rate_cells
from swe_eval.util.formatting import dollars, pluralize

Row = tuple[object, ...]


def comparison_blocks(
    comparison: Comparison, *, most_flips: int | None = None, links: Mapping[str, str] | None = None
) -> Iterator[Block]:
    a, b, flipped = comparison.a, comparison.b, comparison.flipped
    for name, side in (("A", a), ("B", b)):
        model = f": {side.model}" if side.model else ""
        yield StyledText(
            f"{name} is {side.run}{model}{f', scaffold {side.scaffold}' if side.scaffold else ''}"
        )
    yield Heading("Verdict")
    yield StyledText(comparison.verdict, "strong")
    yield from map(StyledText, _difference(comparison))
    yield from (StyledText(warning, "warning") for warning in comparison.warnings)
    yield from _drop(comparison.drop) if comparison.drop else ()
    yield Heading(
        f"On {pluralize(comparison.tasks, 'shared task')}"
        if comparison.paired
        else "On their own tasks"
    )
    yield table(["", "A", "B"], _results(a, b), "A", "B")
    if a.behaviour and b.behaviour:
        yield Heading("Behaviour")
        yield table(["for each attempt", "A", "B"], _behaviour(a.behaviour, b.behaviour), "A", "B")
    if a.model and b.model:
        yield Heading("What differs")
        blocks = [block for change in comparison.settings for block in _change(change)]
        yield from blocks or [StyledText("Nothing that the runs record.", "quiet")]
    if flipped:
        yield Heading("Flipped")
        half = (most_flips or 2 * len(flipped)) // 2
        rows = [
            (
                StyledText(flip.task_id, link=(links or {}).get(flip.task_id)),
                flip.a,
                StyledText(flip.b, "good" if flip.change > 0 else "bad"),
            )
            for flip in flipped[:half] + flipped[half:][-half:]
        ]
        yield table(["task", "A", "B"], rows)
        if len(rows) < len(flipped):
            yield StyledText(f"{len(flipped) - len(rows)} more are in the other formats.", "quiet")


def leaderboard_blocks(board: Leaderboard) -> Iterator[Block]:
    tasks = pluralize(board.tasks, "shared task")
    yield Heading(f"On {tasks}" if board.paired else "On their own tasks")
    priced = any(each.mean_cost_usd is not None for each in board.standings)
    has_ungraded = any(each.resolve_rate_graded != each.resolve_rate for each in board.standings)
    rows = []
    for each in board.standings:
        row = [each.rank, each.name, *rate_cells(each.resolve_rate)]
        if has_ungraded:
            row.append(_rate_of_tasks(each.resolve_rate_graded))
        row.append(_rate_of_tasks(each.resolve_rate_on_all))
        if priced:
            row.append(dollars(each.mean_cost_usd))
        rows.append([*row, _against_first(each)])
    numeric = ["rate", "95% interval"]
    if has_ungraded:
        numeric.append("graded alone")
    numeric.append("on all its tasks")
    if priced:
        numeric.append("cost an attempt")
    yield table(["rank", "run", *numeric, "against the first"], rows, "rank", *numeric)
    yield from (StyledText(warning, "warning") for warning in board.warnings)


def _rate_of_tasks(rate: Rate | None) -> str:
    return f"{rate.value:.1%} of {rate.tasks:,}" if rate else ""


def _against_first(standing: Standing) -> str:
    if standing.p_value is None:
        return ""
    return f"{'behind' if standing.behind_first else 'cannot tell'} (p = {standing.p_value:.2g})"


def _difference(comparison: Comparison) -> Iterator[str]:
    difference, flipped = comparison.difference, comparison.flipped
    yield (
        f"B less A: {100 * difference.value:+.1f} points (95% interval {100 * difference.low:+.1f} "
        f"to {100 * difference.high:+.1f}; p = {difference.p_value:.3g})."
    )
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


def _drop(drop: Drop) -> Iterator[Block]:
    found = drop.difference
    yield Heading("Disguise")
    yield StyledText(
        f"{drop.twins} ran twins ({', '.join(drop.how)}), each paired here with its original. The "
        f"drop is {100 * found.value:.1f} points (95% interval {100 * found.low:.1f} to "
        f"{100 * found.high:.1f}).",
        "strong",
    )
    if "rename" in drop.how:
        attempts = pluralize(drop.stale_attempts, "attempt")
        yield StyledText(f"{attempts} asked for an old path that nothing suggested.")
        if count := drop.suggested_attempts:
            yield StyledText(f"{count} more did where a name may have suggested it: read those.")
    yield StyledText(
        "A disguise can make any task harder. Only what exceeds the drop on unseen tasks points "
        "to memory: 'swe-eval report --with' sets the two side by side."
    )


def _results(a: Side, b: Side) -> Iterator[Row]:
    sides = (a, b)
    yield "attempts resolved", *(f"{side.resolved} of {side.attempts}" for side in sides)
    yield from zip(
        ("resolve rate", "95% interval"), *(rate_cells(s.resolve_rate) for s in sides), strict=True
    )
    if any(clustered := [side.resolve_rate_clustered for side in sides]):
        yield (
            "the same, allowing for repositories",
            *(f"{c.low:.1%} to {c.high:.1%}" if c else "" for c in clustered),
        )
    if any(side.resolve_rate_graded != side.resolve_rate for side in sides):
        yield "over graded attempts alone", *(_rate_of_tasks(s.resolve_rate_graded) for s in sides)
    for category in a.failures | b.failures:
        yield category, *(side.failures.get(category, 0) if side.model else "" for side in sides)
    for field in ("premature", "flagged"):
        if any(counts := [getattr(side, field) for side in sides]):
            yield field, *("" if count is None else count for count in counts)
    if a.mean_cost_usd is not None or b.mean_cost_usd is not None:
        yield "cost an attempt", *(dollars(side.mean_cost_usd) for side in sides)


def _behaviour(a: Behaviour, b: Behaviour) -> Iterator[Row]:
    digits = 2 if max(a.attempts, b.attempts) <= 100 else 3

    def row(label: str, one: int, other: int) -> Row:
        return label, f"{one / a.attempts:.{digits}f}", f"{other / b.attempts:.{digits}f}"

    yield row("steps", a.steps, b.steps)
    for tool in a.calls | b.calls:
        yield row(f"calls to {tool}", a.calls.get(tool, 0), b.calls.get(tool, 0))
    for field in (
        "malformed_calls",
        "refused_calls",
        "timed_out_calls",
        "replies_with_no_call",
        "cut_off_replies",
    ):
        if getattr(a, field) or getattr(b, field):
            yield row(field.replace("_", " "), getattr(a, field), getattr(b, field))
    labels = ("test runs", "never started a test runner")
    yield from zip(labels, _testing(a, digits), _testing(b, digits), strict=True)
    if a.attempts_not_understood or b.attempts_not_understood:
        yield (
            "not understood, and left out of those two",
            *(f"{side.attempts_not_understood} of {side.attempts}" for side in (a, b)),
        )


def _testing(side: Behaviour, digits: int) -> tuple[str, str]:
    """Test runs per attempt, and the share of attempts with none."""
    understood = side.attempts - side.attempts_not_understood
    if not understood:
        return "not known", "not known"
    return (
        f"{side.test_runs / understood:.{digits}f}",
        f"{side.attempts_with_no_test_run / understood:.0%}",
    )


def _change(change: SettingChange) -> Iterator[Block]:
    if change.key.startswith("scaffold_code."):
        if change.a and change.b:  # else the list of tools says it
            yield StyledText(f"the code of {change.key.partition('.')[2]}")
    elif change.key.endswith("_prompt") and isinstance(change.a, str) and isinstance(change.b, str):
        lines = difflib.unified_diff(change.a.splitlines(), change.b.splitlines(), n=0, lineterm="")
        yield Diff(change.key, [line for line in list(lines)[2:] if line[0] != "@"])
    elif change.key == "fork":  # whole, since its hint comes last
        yield StyledText(f"fork: {change.a or 'none'} \u2192 {change.b or 'none'}")
    else:
        yield StyledText(f"{change.key}: {_brief(change.a)} \u2192 {_brief(change.b)}")


def _brief(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key} {each}" for key, each in value.items()]
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
    return "none" if value is None else text[:100] + "..." * (len(text) > 100)
