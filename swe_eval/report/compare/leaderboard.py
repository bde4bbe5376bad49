"""`compare` of more than two: a ranking, and which places the tasks can tell apart."""

from collections.abc import Sequence
from fractions import Fraction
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
from swe_eval.report.compare.compare import unfair_choice
from swe_eval.report.compare.compared_run import ComparedRun, left_out, read_entrants, shared_tasks
from swe_eval.report.compare.documents import format_rate_of_tasks, tasks_heading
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
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import dollars, pluralize


class Standing(Record):
    rank: int
    name: str
    run: str
    resolve_rate: Rate  # on the shared tasks
    resolve_rate_graded: Rate | None  # on those of them that it has graded
    resolve_rate_on_all: Rate  # that it was meant to cover
    mean_cost_usd: float | None
    p_value: float | None  # against the first, adjusted for the number of pairs
    behind_first: bool


class Leaderboard(Record):
    paired: bool
    tasks: int
    standings: list[Standing]
    warnings: list[str]

    def rows(self) -> list[dict[str, Any]]:
        return [
            each.model_dump(exclude={"resolve_rate", "resolve_rate_graded", "resolve_rate_on_all"})
            | {f"rate_{key}".removesuffix("_value"): value for key, value in each.resolve_rate}
            | {"rate_graded": each.resolve_rate_graded and each.resolve_rate_graded.value}
            for each in self.standings
        ]


def leaderboard(runs: Sequence[AnyPath], *, unpaired: bool = False) -> Leaderboard:
    """Rank runs, or files of outcomes, on the tasks that all of them cover."""
    if len(runs) < 2:
        raise InputError("Name at least two runs, as in: swe-eval compare RUN_A RUN_B")
    whole, paired = read_entrants(runs, unpaired), not unpaired
    shared, changed = shared_tasks(whole)
    if paired and not shared:
        raise InputError(
            "No task is covered, and unchanged, in all of these. Leave one out, or add --unpaired."
        )
    ranked = [(each.limited_to(shared) if paired else each, each) for each in whole]
    ranked.sort(key=lambda pair: -_exact_rate(pair[0]))
    compared_runs = [each for each, _ in ranked]
    pairs = [(i, j) for i in range(len(compared_runs)) for j in range(i + 1, len(compared_runs))]
    # Every pair is tested, since which run comes first is itself a result.
    tests = [
        paired_difference([compared_runs[i].share(t) - compared_runs[j].share(t) for t in shared])
        if paired
        else unpaired_difference(compared_runs[j].rate, compared_runs[i].rate)
        for i, j in pairs
    ]
    adjusted = dict(zip(pairs, holm([test.p_value for test in tests]), strict=True))
    unfair, rates = unfair_choice(compared_runs), list(map(_exact_rate, compared_runs))
    warnings = [unfair] if unfair else []
    if not paired:
        warnings.append("The tasks are not paired: one run's may simply be the harder ones.")
    else:
        warnings += left_out(whole, shared, changed)
        if others := len({i for each in whole for i in each.outcomes} - {*shared, *changed}):
            warnings.append(f"Left out, as missing from some run: {pluralize(others, 'task')}.")
    names = {each.name: Path(each.name).resolve().name.removesuffix(".json") for each in whole}
    names = names if len(set(names.values())) == len(names) else {name: name for name in names}
    standings = [
        Standing(
            rank=rates.index(rates[place]) + 1,
            name=names[each.name],
            run=each.name,
            resolve_rate=each.rate,
            resolve_rate_graded=each.rate_graded,
            resolve_rate_on_all=on_all.rate,
            mean_cost_usd=mean_cost(each.results),
            p_value=adjusted.get((0, place)),
            behind_first=not unfair and adjusted.get((0, place), 1) < SIGNIFICANT,
        )
        for place, (each, on_all) in enumerate(ranked)
    ]
    warnings += [caveat for each in whole for caveat in each.caveats(names[each.name])]
    return Leaderboard(
        paired=paired, tasks=len(shared) * paired, standings=standings, warnings=warnings
    )


def _exact_rate(compared_run: ComparedRun) -> Fraction:
    """So that a tie is one."""
    return sum(map(compared_run.share, compared_run.outcomes), Fraction()) / len(
        compared_run.outcomes
    )


def leaderboard_document(board: Leaderboard) -> Document:
    blocks: list[Block] = [
        RateChart([(each.name, each.resolve_rate) for each in board.standings]),
        tasks_heading(board.paired, board.tasks),
        _standings_table(board.standings),
        *(Paragraph(warning, "warning") for warning in board.warnings),
    ]
    return Document("Leaderboard", blocks)


def _standings_table(standings: Sequence[Standing]) -> Table:
    with_cost = any(each.mean_cost_usd is not None for each in standings)
    with_graded = any(each.resolve_rate_graded != each.resolve_rate for each in standings)
    rows = []
    for each in standings:
        rate, interval = format_rate_cells(each.resolve_rate)
        row = {"rank": each.rank, "run": each.name, "rate": rate, "95% interval": interval}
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
