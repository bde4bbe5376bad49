"""The numbers behind the overview's charts, and the rows that its bars lead to."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, NamedTuple
from urllib.parse import quote

from swe_eval.report.findings import findings_of
from swe_eval.report.groups import DIMENSIONS
from swe_eval.report.report import Report
from swe_eval.report.terminal import inert
from swe_eval.runs.stored.records import AttemptResult
from swe_eval.wording import dollars

BINS = 10


class Bin(NamedTuple):
    label: str
    start: str
    outcomes: Counter[str]


@dataclass(frozen=True)
class Histogram:
    bins: list[Bin]
    labels: dict[tuple[str, int], str]  # of each attempt's bin
    mean: float
    median: float

    @property
    def tallest(self) -> int:
        return max(each.outcomes.total() for each in self.bins)


def histograms(report: Report) -> dict[str, Histogram]:
    stepped = [result for result in report.attempts if result.steps]
    priced = [result for result in stepped if result.cost_usd is not None]
    made = {"steps": _histogram(stepped, lambda r: r.steps, "{:.0f}".format, 1)} if stepped else {}
    if any(result.cost_usd for result in priced):
        made["cost"] = _histogram(priced, lambda r: r.cost_usd or 0, "${:.4g}".format, 0.0001)
    return made


def _histogram(
    results: Sequence[AttemptResult],
    value_of: Callable[[AttemptResult], float],
    written: Callable[[float], str],
    finest: float,
) -> Histogram:
    values = sorted(map(value_of, results))
    rough = max(values[int(0.97 * len(values))] / BINS, finest)  # a few outliers share the last bin
    unit = 10 ** math.floor(math.log10(rough))
    width = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    last = min(int(values[-1] / width + 1e-9), BINS)
    bins, labels = [], {}
    for number in range(last + 1):
        start, end = written(number * width), written((number + 1) * width)
        label = f"{start} or more" if number == BINS else f"{start} to under {end}"
        bins.append(Bin(label, start + "+" * (number == BINS), Counter()))
    for result in results:
        own = bins[min(int(value_of(result) / width + 1e-9), last)]
        own.outcomes[result.outcome] += 1
        labels[result.task_id, result.attempt] = own.label
    return Histogram(bins, labels, fmean(values), median(values))


def attempt_rows(report: Report, made: dict[str, Histogram], folder: str) -> list[dict[str, Any]]:
    rows, repeated = [], any(result.attempt > 1 for result in report.attempts)
    for result in report.attempts:
        finding, traits = findings_of(result)[0], report.tasks[result.task_id]
        key = (result.task_id, result.attempt)
        rows.append(
            {
                "name": inert(result.task_id) + f" #{result.attempt}" * repeated,
                "page": quote(f"{folder}/{result.task_id}/{result.attempt}.html"),
                "outcome": result.outcome,
                "category": result.failure.category if result.failure else "",
                "kind": result.failure and result.failure.kind,
                "tag": [tag.kind for tag in result.failure.tags] if result.failure else [],
                "targeting": result.targeting.verdict,
                "flag": sorted({flag.kind for flag in result.flags}),
                "step_count": result.steps,
                "cost_usd": result.cost_usd,
                "dollars": "" if result.cost_usd is None else dollars(result.cost_usd),
                "diagnosis": inert(finding.text[:300]),
                "step": finding.step,
                **{dimension: getattr(traits, dimension) for dimension in DIMENSIONS},
                **{name: histogram.labels.get(key, "") for name, histogram in made.items()},
            }
        )
    return rows
