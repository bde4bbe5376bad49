"""A comparison as a person reads it in a terminal."""

import difflib
from collections.abc import Iterator

from rich.console import Console

from swe_eval.report.compare import Change, Comparison, Side
from swe_eval.report.terminal import counted, new_table, say, say_diff, styled
from swe_eval.runs.progress import dollars

MAX_FLIPS = 40


def print_comparison(console: Console, comparison: Comparison) -> None:
    a, b, difference = comparison.a, comparison.b, comparison.difference
    for name, side in (("A", a), ("B", b)):
        scaffold = f", scaffold {side.scaffold}" if side.scaffold else ""
        say(console, f"{name}  {side.run}: {side.model}{scaffold}", "bold")
    for change in comparison.settings:
        _print_change(console, change)
    say(console)
    table = new_table(
        f"on {counted(comparison.tasks, 'shared task')}", "A", "B", numeric=("A", "B")
    )
    for row in _rows(a, b):
        table.add_row(*map(styled, row))
    console.print(table)
    if flipped := comparison.flipped:
        say(console)
        table = new_table("flipped", "A", "B")
        half = MAX_FLIPS // 2
        for flip in flipped[:half] + flipped[half:][-half:]:
            ending = styled(flip.b, "green" if flip.change > 0 else "red")
            table.add_row(styled(flip.task_id), styled(flip.a), ending)
        console.print(table)
        if len(flipped) > MAX_FLIPS:
            say(console, f"{len(flipped) - MAX_FLIPS} more are in --format json.", "dim")
    better = sum(flip.change > 0 for flip in flipped)
    say(
        console,
        f"\nB less A: {100 * difference.value:+.1f} points (95% interval "
        f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}; p = "
        f"{difference.p_value:.3g}). B is better on {counted(better, 'task')} and worse on "
        f"{len(flipped) - better}.",
    )
    say(console, comparison.verdict, "bold")
    for warning in comparison.warnings:
        say(console, warning, "yellow")


def _rows(a: Side, b: Side) -> Iterator[tuple[object, ...]]:
    sides = (a, b)
    yield "resolve rate", *(f"{side.resolve_rate:.1%}" for side in sides)
    yield "attempts resolved", *(f"{side.resolved} of {side.attempts}" for side in sides)
    for category in a.failures | b.failures:
        yield f"  {category}", *(side.failures.get(category, 0) for side in sides)
    yield "steps an attempt", *(f"{side.mean_steps:.1f}" for side in sides)
    if a.mean_cost_usd is not None or b.mean_cost_usd is not None:
        yield "cost an attempt", *(dollars(side.mean_cost_usd) for side in sides)
    for tool in a.calls | b.calls:
        yield f"calls to {tool}", *(side.calls.get(tool, 0) for side in sides)
    for field in ("malformed_calls", "refused_calls", "replies_with_no_call"):
        if any(counts := [getattr(side, field) for side in sides]):
            yield field.replace("_", " "), *counts


def _print_change(console: Console, change: Change) -> None:
    if change.key.startswith("scaffold_code."):
        if change.a and change.b:
            say(console, f"   the code of {change.key.partition('.')[2]} differs")
    elif change.key.endswith("_prompt") and isinstance(change.a, str) and isinstance(change.b, str):
        say(console, f"   {change.key}:")
        lines = difflib.unified_diff(change.a.splitlines(), change.b.splitlines(), n=0, lineterm="")
        say_diff(console, [line for line in list(lines)[2:] if line[0] != "@"], indent="     ")
    else:
        say(console, f"   {change.key}: {_brief(change.a)} -> {_brief(change.b)}")


def _brief(value: object) -> str:
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
    return "none" if value is None else text[:100] + "..." * (len(text) > 100)
