"""Tables with a column for each of two runs: how they failed, and how their agents behaved."""

from collections.abc import Iterable, Iterator
from typing import get_args

from swe_eval.analysis.findings import Blame
from swe_eval.report.compare.compare import Comparison
from swe_eval.report.compare.sides import ActivityTotals, Side
from swe_eval.report.document import Block, Folded, Heading, Table, make_table

TOOLS_IN_A_TERMINAL = 3

Row = tuple[object, ...]


def side_by_side(subject: str, comparison: Comparison, rows: Iterable[Row]) -> Table:
    names = (comparison.a.name, comparison.b.name)
    return make_table([subject, *names], rows, numeric=names)


def failure_blocks(comparison: Comparison) -> Iterator[Block]:
    """Count each run's failures by category and by blame, and its doubtful attempts."""
    if rows := list(_failure_rows(comparison.a, comparison.b)):
        yield Heading("Failures and flags")
        yield side_by_side("attempts", comparison, rows)


def behaviour_blocks(comparison: Comparison, brief: bool, summary_only: bool) -> Iterator[Block]:
    """Say what each agent did per attempt. A `brief` table has only the rows that differ."""
    a, b = comparison.a.behaviour, comparison.b.behaviour
    if not (a and b):
        return
    rows = list(_behaviour_rows(a, b))
    # A model can make up the name of a tool, so a summary has none.
    tools = [] if summary_only else _tool_rows(a, b)
    if brief:
        is_same_agent = a.calls.keys() & b.calls.keys() or not (a.calls and b.calls)
        rows += tools[:TOOLS_IN_A_TERMINAL] if is_same_agent else []
        rows = [row for row in rows if row[1] != row[2]]
    if rows:
        yield Heading("Behaviour")
        yield side_by_side("for each attempt", comparison, rows)
    if tools:
        yield Folded("Calls to each tool", [side_by_side("for each attempt", comparison, tools)])


def _failure_rows(a: Side, b: Side) -> Iterator[Row]:
    sides = (a, b)
    for category in a.failures | b.failures:
        yield category, *(_count_failures(side, category) for side in sides)
    for blame in get_args(Blame):
        if blame in a.blame | b.blame:
            yield f"blame: {blame}", *(_count_blame(side, blame) for side in sides)
    counts = {"premature": (a.premature, b.premature), "flagged": (a.flagged, b.flagged)}
    for label, pair in counts.items():
        if any(pair):
            yield label, *("" if count is None else count for count in pair)


def _count_failures(side: Side, category: str) -> int | str:
    if side.lacks_gold_patches and (category == "wrong_file" or category.endswith("semantic")):
        return "withheld"
    return side.failures.get(category, 0) if side.model else ""


def _count_blame(side: Side, blame: Blame) -> int | str:
    """Give a count, or nothing for a file of outcomes or a run with no blame on record."""
    is_on_record = side.model and (side.blame or not side.failures)
    return side.blame.get(blame, 0) if is_on_record else ""


def _behaviour_rows(a: ActivityTotals, b: ActivityTotals) -> Iterator[Row]:
    yield "steps", *_per_attempt(a, b, a.steps, b.steps)
    mishaps = {
        "malformed calls": (a.malformed_calls, b.malformed_calls),
        "refused calls": (a.refused_calls, b.refused_calls),
        "timed out calls": (a.timed_out_calls, b.timed_out_calls),
        "replies with no call": (a.replies_with_no_call, b.replies_with_no_call),
        "cut off replies": (a.cut_off_replies, b.cut_off_replies),
    }
    for label, totals in mishaps.items():
        if any(totals):
            yield label, *_per_attempt(a, b, *totals)
    runs_a, never_a = _format_testing(a, _digits(a, b))
    runs_b, never_b = _format_testing(b, _digits(a, b))
    yield "test runs", runs_a, runs_b
    yield "never started a test runner", never_a, never_b
    if a.attempts_not_understood or b.attempts_not_understood:
        shares = (f"{side.attempts_not_understood} of {side.attempts}" for side in (a, b))
        yield "not understood, so testing is unknown", *shares


def _tool_rows(a: ActivityTotals, b: ActivityTotals) -> list[Row]:
    """Give a row for each tool, those whose use differs most first."""
    calls = {tool: (a.calls.get(tool, 0), b.calls.get(tool, 0)) for tool in a.calls | b.calls}
    tools = sorted(calls, key=lambda t: -abs(calls[t][0] / a.attempts - calls[t][1] / b.attempts))
    return [(f"calls to {tool}", *_per_attempt(a, b, *calls[tool])) for tool in tools]


def _per_attempt(a: ActivityTotals, b: ActivityTotals, total_a: int, total_b: int) -> list[str]:
    return [f"{mean:.{_digits(a, b)}f}" for mean in (total_a / a.attempts, total_b / b.attempts)]


def _digits(a: ActivityTotals, b: ActivityTotals) -> int:
    """Give the decimals with which a single event shows in a mean."""
    return 2 if max(a.attempts, b.attempts) <= 100 else 3


def _format_testing(side: ActivityTotals, digits: int) -> tuple[str, str]:
    """Write the test runs per attempt, and the share of attempts with none."""
    understood = side.attempts - side.attempts_not_understood
    if not understood:
        return "not known", "not known"
    return (
        f"{side.test_runs / understood:.{digits}f}",
        f"{side.attempts_with_no_test_run / understood:.0%}",
    )
