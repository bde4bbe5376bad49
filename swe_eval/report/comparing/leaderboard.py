"""`compare` of more than two: a ranking, and which places the tasks can tell apart."""

import os
from collections.abc import Sequence
from typing import Any

from swe_eval.analysis.significance import holm, paired_difference, unpaired_difference
from swe_eval.analysis.statistics import Rate
from swe_eval.errors import InputError
from swe_eval.files import Record
from swe_eval.report.comparing.compare import SIGNIFICANT, unfair_choice
from swe_eval.report.comparing.entrant import read_entrants, shared_tasks
from swe_eval.report.groups import mean_cost
from swe_eval.report.terminal import counted


class Standing(Record):
    rank: int
    run: str
    resolve_rate: Rate  # on the shared tasks
    resolve_rate_on_all: Rate  # that it has graded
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
            each.model_dump(exclude={"resolve_rate", "resolve_rate_on_all"})
            | {f"rate_{key}".removesuffix("_value"): value for key, value in each.resolve_rate}
            for each in self.standings
        ]


def leaderboard(runs: Sequence[str | os.PathLike[str]], *, unpaired: bool = False) -> Leaderboard:
    """Rank runs, or files of outcomes, on the tasks that all of them have graded."""
    if len(runs) < 2:
        raise InputError("Name at least two runs, as in: swe-eval compare RUN_A RUN_B")
    whole = read_entrants(runs)
    shared, changed = shared_tasks(whole)
    paired = bool(shared) and not unpaired
    ranked = sorted(
        ((each.limited_to(shared) if paired else each, each) for each in whole),
        key=lambda pair: -pair[0].rate.value,
    )
    entrants = [each for each, _ in ranked]
    pairs = [(i, j) for i in range(len(entrants)) for j in range(i + 1, len(entrants))]
    # Every pair is tested, since which run comes first is itself a result.
    tests = [
        paired_difference([entrants[i].share(t) - entrants[j].share(t) for t in shared])
        if paired
        else unpaired_difference(entrants[j].rate, entrants[i].rate)
        for i, j in pairs
    ]
    adjusted = dict(zip(pairs, holm([test.p_value for test in tests]), strict=True))
    unfair, rates = unfair_choice(entrants), [each.rate.value for each in entrants]
    warnings = [unfair] if unfair else []
    if not paired:
        warnings.append("The tasks are not paired: one run's may simply be the harder ones.")
    elif others := len({i for each in whole for i in each.outcomes}) - len(shared):
        why = "missing from some run" + " or changed" * bool(changed)
        warnings.append(f"Left out, as {why}: {counted(others, 'task')}.")
    standings = [
        Standing(
            rank=rates.index(each.rate.value) + 1,
            run=each.name,
            resolve_rate=each.rate,
            resolve_rate_on_all=on_all.rate,
            mean_cost_usd=mean_cost(each.results),
            p_value=adjusted.get((0, place)),
            behind_first=not unfair and adjusted.get((0, place), 1) < SIGNIFICANT,
        )
        for place, (each, on_all) in enumerate(ranked)
    ]
    warnings += [caveat for each in whole for caveat in each.caveats(each.name)]
    return Leaderboard(
        paired=paired, tasks=len(shared) * paired, standings=standings, warnings=warnings
    )
