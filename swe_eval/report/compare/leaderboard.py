"""`compare` of more than two: a ranking, and which places the tasks can tell apart."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Any

from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    Rate,
    holm,
    paired_difference,
    unpaired_difference,
)
from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import (
    NOT_PAIRED,
    ComparedRun,
    describe_left_out,
    find_shared_tasks,
    find_unfair_choice,
    pool_verdicts,
    read_compared_runs,
)
from swe_eval.report.compare.documents import (
    describe_shared_verdicts,
    format_rate_of_tasks,
    has_mixed_verdicts,
    tasks_heading,
)
from swe_eval.report.document import (
    Block,
    Document,
    Paragraph,
    RateChart,
    Table,
    format_rate_cells,
    make_table,
)
from swe_eval.report.scoring import mean_cost
from swe_eval.report.soundness import Soundness
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import dollars, pluralize
from swe_eval.util.option_names import option


class Standing(Record):
    """One run's place on a leaderboard."""

    rank: int
    name: str
    run: str
    resolve_rate: Rate  # on the shared tasks
    resolve_rate_graded: Rate | None  # on those of them that it has graded
    resolve_rate_on_all: Rate  # that it was meant to cover
    mean_cost_usd: float | None
    p_value: float | None  # against the first, adjusted for the number of pairs
    behind_first: bool
    resolve_rate_sound: Rate | None = None  # on the shared tasks that are sound, if it is paired


class Leaderboard(Record):
    """Runs ranked by their resolve rate, the best first."""

    paired: bool
    tasks: int
    standings: list[Standing]
    warnings: list[str]
    verdicts: dict[Soundness, int] = {}  # of the shared tasks, each by the worst in any run

    def rows(self) -> list[dict[str, Any]]:
        """Give a flat dictionary for each run."""
        rows = []
        for each in self.standings:
            row = {key: value for key, value in each if not key.startswith("resolve_rate")}
            for key, value in each.resolve_rate:
                row["rate" if key == "value" else f"rate_{key}"] = value
            row["rate_graded"] = (
                each.resolve_rate_graded.value if each.resolve_rate_graded else None
            )
            row["rate_sound"] = each.resolve_rate_sound.value if each.resolve_rate_sound else None
            rows.append(row)
        return rows


def leaderboard(runs: Sequence[AnyPath], *, unpaired: bool = False) -> Leaderboard:
    """Rank runs, or files of outcomes, on the tasks that all of them cover."""
    if len(runs) < 2:
        raise InputError("Name at least two runs, as in: swe-eval compare RUN_A RUN_B")
    whole = read_compared_runs(runs, unpaired)
    shared, changed = find_shared_tasks(whole)
    if not (shared or unpaired):
        raise InputError(
            "No task is covered, and unchanged, in all of these. Leave one out, or add "
            f"{option('unpaired', True)}."
        )
    whole = pool_verdicts(whole, shared)
    compared = whole if unpaired else [run.limited_to(shared) for run in whole]
    ranked = sorted(compared, key=_exact_rate, reverse=True)
    rates = [_exact_rate(run) for run in ranked]
    rates_on_all = {run.name: run.rate for run in whole}
    p_values = _test_against_first(ranked, unpaired)
    unfair = find_unfair_choice(ranked)
    names = _short_names(whole)
    standings = [
        Standing(
            rank=rates.index(rate) + 1,
            name=names[run.name],
            run=run.name,
            resolve_rate=run.rate,
            resolve_rate_graded=run.rate_graded,
            resolve_rate_on_all=rates_on_all[run.name],
            mean_cost_usd=mean_cost(run.results),
            p_value=p_value,
            behind_first=not unfair and p_value is not None and p_value < SIGNIFICANT,
            resolve_rate_sound=None if unpaired else run.rate_sound,
        )
        for run, rate, p_value in zip(ranked, rates, p_values, strict=True)
    ]

    warnings = [unfair] if unfair else []
    if unpaired:
        warnings.append(NOT_PAIRED)
    else:
        warnings += describe_left_out(whole, shared, changed)
        if others := {task_id for run in whole for task_id in run.outcomes} - {*shared, *changed}:
            warnings.append(
                f"Left out, as missing from some run: {pluralize(len(others), 'task')}."
            )
    for run in whole:
        warnings += run.caveats(names[run.name])
    return Leaderboard(
        paired=not unpaired,
        tasks=0 if unpaired else len(shared),
        standings=standings,
        warnings=warnings,
        verdicts={} if unpaired else ranked[0].count_verdicts(),
    )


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


def _short_names(runs: Sequence[ComparedRun]) -> dict[str, str]:
    """Name each run by the last part of its path, unless two would then be alike."""
    names = {run.name: Path(run.name).resolve().name.removesuffix(".json") for run in runs}
    if len(set(names.values())) < len(names):
        return {path: path for path in names}
    return names


def leaderboard_document(board: Leaderboard) -> Document:
    is_mixed = has_mixed_verdicts(board.verdicts)
    blocks: list[Block] = [
        RateChart([(each.name, each.resolve_rate) for each in board.standings]),
        tasks_heading(board.paired, board.tasks),
        _standings_table(board.standings, with_sound=is_mixed and "ok" in board.verdicts),
        *([Paragraph(describe_shared_verdicts(board.verdicts), "quiet")] if is_mixed else []),
        *(Paragraph(warning, "warning") for warning in board.warnings),
    ]
    return Document("Leaderboard", blocks)


def _standings_table(standings: Sequence[Standing], with_sound: bool) -> Table:
    with_cost = any(each.mean_cost_usd is not None for each in standings)
    with_graded = any(each.resolve_rate_graded != each.resolve_rate for each in standings)
    rows = []
    for each in standings:
        rate, interval = format_rate_cells(each.resolve_rate)
        row = {"rank": each.rank, "run": each.name, "rate": rate, "95% interval": interval}
        if with_sound:
            row["on sound tasks"] = format_rate_of_tasks(each.resolve_rate_sound)
        if with_graded:
            row["graded alone"] = format_rate_of_tasks(each.resolve_rate_graded)
        row["on all its tasks"] = format_rate_of_tasks(each.resolve_rate_on_all)
        if with_cost:
            row["cost an attempt"] = dollars(each.mean_cost_usd)
        row["against the first"] = _describe_against_first(each)
        rows.append(row)
    headers = list(rows[0])
    numeric = set(headers) - {"run", "against the first"}
    return make_table(headers, (row.values() for row in rows), numeric)


def _describe_against_first(standing: Standing) -> str:
    if standing.p_value is None:
        return ""
    return f"{'behind' if standing.behind_first else 'cannot tell'} (p = {standing.p_value:.2g})"
