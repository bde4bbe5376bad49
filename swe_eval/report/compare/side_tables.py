"""Tables with a column for each of two runs: how they failed, and how their agents behaved."""

from collections.abc import Iterable, Iterator
from typing import get_args

from swe_eval.analysis.findings import BehaviourKind, Blame
from swe_eval.report.behaviours_document import BEHAVIOUR_NAMES
from swe_eval.report.compare.compare import Comparison
from swe_eval.report.compare.sides import ActivityTotals, BehaviourCount, Side
from swe_eval.report.document import Block, Folded, Heading, Table, make_table, with_lines
from swe_eval.util.formatting import format_share

TOOLS_IN_A_TERMINAL = 3

Row = tuple[object, ...]


def side_by_side(subject: str, comparison: Comparison, rows: Iterable[Row]) -> Table:
    names = (comparison.a.name, comparison.b.name)
    return with_lines(make_table([subject, *names], rows, numeric=names))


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
    rows, shares = list(_behaviour_rows(a, b)), list(_share_rows(a, b))
    # A model can make up the name of a tool, so a summary has none.
    tools = [] if summary_only else _tool_rows(a, b)
    if brief:
        is_same_agent = a.calls.keys() & b.calls.keys() or not (a.calls and b.calls)
        rows += tools[:TOOLS_IN_A_TERMINAL] if is_same_agent else []
        rows = [row for row in rows if row[1] != row[2]]
        shares = [row for row in shares if row[1] != row[2]]
    if rows or shares:
        yield Heading("Behaviour")
    if rows:
        yield side_by_side("for each attempt", comparison, rows)
    if shares:
        yield side_by_side("attempts with", comparison, shares)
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
    # Each with a behaviour that a record hides whenever it hides the mishap.
    mishaps: list[tuple[str, int, int, BehaviourKind]] = [
        ("refused calls", a.refused_calls, b.refused_calls, "edit_did_nothing"),
        ("cut off replies", a.cut_off_replies, b.cut_off_replies, "rejected_reply"),
    ]
    for label, total_a, total_b, kind in mishaps:
        if total_a or total_b:
            mean_a, mean_b = _per_attempt(a, b, total_a, total_b)
            yield (
                label,
                mean_a if total_a or a.behaviours[kind].of else "not known",
                mean_b if total_b or b.behaviours[kind].of else "not known",
            )
    yield "test runs", *(_format_test_runs(side, _digits(a, b)) for side in (a, b))


def _share_rows(a: ActivityTotals, b: ActivityTotals) -> Iterator[Row]:
    """Give a row for each behaviour that either run has."""
    for kind, name in BEHAVIOUR_NAMES.items():
        counts = (a.behaviours[kind], b.behaviours[kind])
        if any(count.attempts for count in counts):
            yield name, *map(_format_share, counts)


def _format_share(count: BehaviourCount) -> str:
    if not count.of:
        return "not known"
    return f"{count.attempts:,} of {count.of:,} ({format_share(count.attempts, count.of)})"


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


def _format_test_runs(side: ActivityTotals, digits: int) -> str:
    """Write the test runs per attempt, over those whose calls are all understood."""
    understood = side.attempts - side.attempts_not_understood
    return f"{side.test_runs / understood:.{digits}f}" if understood else "not known"
