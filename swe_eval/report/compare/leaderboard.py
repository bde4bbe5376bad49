"""`compare` of more than two: a ranking, and which places the tasks can tell apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from math import comb
from typing import Any

from swe_eval.analysis.power import TasksToSettle, count_tasks_to_settle
from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    Rate,
    holm,
    paired_difference,
    unpaired_difference,
)
from swe_eval.errors import InputError
from swe_eval.report.compare.answer import (
    NamedRuns,
    describe_costs,
    describe_lead,
    describe_tasks_to_settle,
    describe_times,
    describe_unfinished,
    find_negligible_bound,
    join_sentences,
)
from swe_eval.report.compare.blocks import (
    PageLinks,
    answer_blocks,
    chart_rates,
    describe_shared_verdicts,
    format_rate_of_tasks,
    has_mixed_verdicts,
    link_to_summaries,
    note_on_expenses,
    set_up_blocks,
    tasks_blocks,
)
from swe_eval.report.compare.compare import doubt_of_ungraded
from swe_eval.report.compare.compared_run import (
    NOT_PAIRED,
    ComparedRun,
    describe_left_out,
    find_shared_tasks,
    find_unfair_choice,
    pool_verdicts,
)
from swe_eval.report.compare.coverage import Coverage, find_coverage
from swe_eval.report.compare.expenses import (
    expense_columns,
    format_cost,
    format_time,
)
from swe_eval.report.compare.inputs import Lineup, find_runs, read_lineup
from swe_eval.report.compare.settings import SettingChange, find_changed_settings, setting_blocks
from swe_eval.report.compare.sides import RunFigures, sum_up_figures
from swe_eval.report.document import (
    Block,
    Document,
    Folded,
    Paragraph,
    Table,
    format_rate_cells,
    make_table,
    with_lines,
)
from swe_eval.report.grid.documents import comparison_grid_blocks
from swe_eval.report.grid.grid import TaskGrid
from swe_eval.report.grid.reading import grid_of_comparison
from swe_eval.report.soundness import Soundness
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.option_names import option

_PLAIN_COLUMNS = ("rank", "name", "run", "mean_cost_usd", "p_value", "behind_first")


class Standing(RunFigures):
    """One run's place on a leaderboard. Its figures are on the shared tasks."""

    rank: int
    resolve_rate_on_all: Rate  # that it was meant to cover
    p_value: float | None  # against the first, adjusted for the number of pairs
    behind_first: bool
    resolve_rate_sound: Rate | None = None  # on the shared tasks that are sound, if it is paired
    settings: list[SettingChange] = []  # that differ from the first run's, which is `a` in each


class Leaderboard(Record):
    """Runs ranked by their resolve rate, the best first."""

    paired: bool
    tasks: int
    standings: list[Standing]
    warnings: list[str]
    verdicts: dict[Soundness, int] = {}  # of the shared tasks, each by the worst in any run
    answer: str = ""
    headline: str = ""  # the start of that, on the rates alone
    coverage: Coverage | None = None
    to_settle: TasksToSettle | None = None  # between the first two, if it cannot tell them apart
    grid: TaskGrid | None = None  # of every task that any run covers, with the runs as given

    def rows(self) -> list[dict[str, Any]]:
        """Give a flat dictionary for each run."""
        rows = []
        for each in self.standings:
            row = {column: getattr(each, column) for column in _PLAIN_COLUMNS}
            for key, value in each.resolve_rate:
                row["rate" if key == "value" else f"rate_{key}"] = value
            row["rate_graded"] = (
                each.resolve_rate_graded.value if each.resolve_rate_graded else None
            )
            row["rate_sound"] = each.resolve_rate_sound.value if each.resolve_rate_sound else None
            row |= each.model_dump(include={"model", "scaffold", "tool"})
            rows.append(row | expense_columns(each.cost_usd, each.seconds))
        return rows


def leaderboard(runs: Sequence[AnyPath], *, unpaired: bool = False) -> Leaderboard:
    """Rank runs, or files of outcomes, on the tasks that all of them cover.

    A folder of runs stands for each run in it.
    """
    return rank_lineup(read_lineup(find_runs(runs), unpaired), unpaired)


def rank_lineup(lineup: Lineup, unpaired: bool) -> Leaderboard:
    """Rank runs that have been read."""
    runs = list(lineup.runs.values())
    shared, changed = find_shared_tasks(runs)
    if not (shared or unpaired):
        raise InputError(
            "No task is covered, and unchanged, in all of these. Leave one out, or add "
            f"{option('unpaired', True)}."
        )
    whole = dict(zip(lineup.runs, pool_verdicts(runs, shared), strict=True))
    compared = {name: run if unpaired else run.limited_to(shared) for name, run in whole.items()}
    ranked = dict(sorted(compared.items(), key=lambda each: _exact_rate(each[1]), reverse=True))
    first, *_ = in_order = list(ranked.values())
    rates = [_exact_rate(run) for run in in_order]
    p_values = _test_against_first(in_order, unpaired)
    unfair = find_unfair_choice(ranked, lineup.shareable)
    standings = [
        Standing(
            rank=rates.index(rate) + 1,
            **dict(sum_up_figures(name, run)),
            resolve_rate_on_all=whole[name].rate,
            p_value=p_value,
            behind_first=not unfair and p_value is not None and p_value < SIGNIFICANT,
            resolve_rate_sound=None if unpaired else run.rate_sound,
            settings=list(find_changed_settings(first, run)),
        )
        for (name, run), rate, p_value in zip(ranked.items(), rates, p_values, strict=True)
    ]
    warnings = [*([unfair] if unfair else []), *lineup.warnings]
    warnings += [NOT_PAIRED] if unpaired else describe_left_out(runs, shared, changed)
    coverage = find_coverage(whole, None if unpaired else shared)
    warnings += filter(None, [coverage.left_out])
    headline, answer = _answer(ranked, standings, paired=not unpaired)
    is_open = not (unfair or unpaired or standings[1].behind_first)
    return Leaderboard(
        paired=not unpaired,
        tasks=0 if unpaired else len(shared),
        standings=standings,
        warnings=[*warnings, *lineup.caveats()],
        verdicts={} if unpaired else first.count_verdicts(),
        answer=unfair or answer,
        headline=unfair or headline,
        coverage=coverage,
        to_settle=_plan_to_settle(in_order) if is_open else None,
        grid=grid_of_comparison(lineup.runs),
    )


def _answer(ranked: NamedRuns, standings: Sequence[Standing], paired: bool) -> tuple[str, str]:
    """Say which run leads. The whole answer, which is given second, adds cost and time.

    Those are of the runs that could be the best, or of the first two.
    """
    first, second, *_ = ranked
    contenders = [each.name for each in standings[1:] if not each.behind_first]
    in_question = {name: ranked[name] for name in (first, *(contenders or [second]))}
    doubt = ""
    if paired and standings[1].behind_first:
        doubt = doubt_of_ungraded(ranked[second], ranked[first], gap=1)
    among = "those that may be the best" if contenders else "the first two"
    lead = describe_lead(ranked, contenders, paired)
    costs = describe_costs(in_question, paired, among if len(in_question) < len(ranked) else "")
    times = describe_times(in_question) if paired else ""
    return lead, join_sentences([lead, doubt, costs, times, describe_unfinished(ranked)])


def _plan_to_settle(ranked: Sequence[ComparedRun]) -> TasksToSettle | None:
    """Count the tasks that would tell the first two apart, unless any gap is negligible."""
    first, second, *_ = ranked
    changes = [first.share(task_id) - second.share(task_id) for task_id in first.outcomes]
    if find_negligible_bound(paired_difference(changes)):
        return None
    return count_tasks_to_settle(changes, pairs=comb(len(ranked), 2))


def _exact_rate(run: ComparedRun) -> Fraction:
    """Give the resolve rate as a fraction, so that rounding breaks no tie."""
    return sum(map(run.share, run.outcomes), Fraction()) / len(run.outcomes)


def _test_against_first(ranked: Sequence[ComparedRun], unpaired: bool) -> list[float | None]:
    """Give each run's p-value against the first, which itself has none.

    Which run comes first is itself a result, so the values are adjusted for every pair.
    """
    p_values = []
    for higher, lower in combinations(ranked, 2):  # the first run's pairs come first
        if unpaired:
            difference = unpaired_difference(lower.rate, higher.rate)
        else:
            changes = [higher.share(task_id) - lower.share(task_id) for task_id in higher.outcomes]
            difference = paired_difference(changes)
        p_values.append(difference.p_value)
    return [None, *holm(p_values)[: len(ranked) - 1]]


def leaderboard_document(
    board: Leaderboard,
    *,
    brief: bool = False,
    summary_only: bool = False,
    links: PageLinks | None = None,
) -> Document:
    """Lay out a leaderboard, with its answer first. The options are as for a comparison of two."""
    standings = board.standings
    first, second, *_ = standings
    coverage, links = board.coverage, links or PageLinks()
    assert coverage
    said = (board.answer, coverage.left_out)
    blocks: list[Block] = list(answer_blocks(board.answer, board.headline))
    if board.to_settle:
        blocks.append(Paragraph(describe_tasks_to_settle(board.to_settle, first.name, second.name)))
    blocks += [
        *link_to_summaries(standings, links),
        *tasks_blocks(board.paired, coverage),
        chart_rates(standings),
        _standings_table(standings, brief),
        *([] if brief else note_on_expenses(standings)),
        *(Paragraph(warning, "warning") for warning in board.warnings if warning not in said),
        Folded("Other ways to count", list(_method_blocks(board))),
        *comparison_grid_blocks(board.grid, None if brief or summary_only else links.pairs),
    ]
    if brief:
        return Document("Leaderboard", blocks)
    blocks += set_up_blocks(standings, summary_only)
    for each in [] if summary_only else standings:
        if changes := setting_blocks(each.settings):
            blocks.append(Folded(f"What differs, from {first.name} to {each.name}", changes))
    return Document("Leaderboard", blocks)


def _standings_table(standings: Sequence[Standing], brief: bool) -> Table:
    rows = []
    for each in standings:
        rate, interval = format_rate_cells(each.resolve_rate)
        row: dict[str, object] = {
            "#" if brief else "rank": each.rank,
            "run": each.name,
            "rate": rate,
            "95% interval": interval,
            "against the first": _describe_against_first(each),
        }
        if any(other.cost_usd for other in standings):
            if not brief:  # it is the chart's axis, and a terminal has no chart
                row["cost per attempt"] = format_cost(each.cost_usd, per_attempt=True)
            row["cost per resolved task"] = format_cost(each.cost_usd)
        if any(other.seconds for other in standings):
            row["time per resolved task"] = format_time(each.seconds)
        rows.append(row)
    return replace(with_lines(_table_of(rows), naming_columns=2), stacked_under=2)


def _method_blocks(board: Leaderboard) -> Iterator[Block]:
    standings, is_mixed = board.standings, has_mixed_verdicts(board.verdicts)
    rows = []
    for each in standings:
        row: dict[str, object] = {"run": each.name}
        if is_mixed and "ok" in board.verdicts:
            row["on sound tasks"] = format_rate_of_tasks(each.resolve_rate_sound)
        if any(other.resolve_rate_graded != other.resolve_rate for other in standings):
            row["graded alone"] = format_rate_of_tasks(each.resolve_rate_graded)
        row["on all its tasks"] = format_rate_of_tasks(each.resolve_rate_on_all)
        if any(other.seconds for other in standings):
            row["time per attempt"] = format_time(each.seconds, per_attempt=True)
        rows.append(row)
    yield replace(_table_of(rows), stacked_under=1)
    if is_mixed:
        yield Paragraph(describe_shared_verdicts(board.verdicts), "quiet")


def _table_of(rows: Sequence[dict[str, object]]) -> Table:
    headers = list(rows[0])
    numeric = {each for each in headers if not each.startswith(("run", "against"))}
    return make_table(headers, (row.values() for row in rows), numeric)


def _describe_against_first(standing: Standing) -> str:
    if standing.p_value is None:
        return ""
    return "behind" if standing.behind_first else "cannot tell"
