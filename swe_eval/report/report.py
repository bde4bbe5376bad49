"""A run's results, and the numbers that sum them up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from statistics import fmean
from typing import Any, get_args

from swe_eval.analysis.findings import Category, FailureKind, FlagKind, TagKind, Verdict
from swe_eval.analysis.statistics import (
    ClusteredMean,
    PassRates,
    Rate,
    clustered_rate,
    pass_rates,
    resolve_rate,
)
from swe_eval.files import AnyPath, Record
from swe_eval.grading.grade import Rule
from swe_eval.report.diagnoses import (
    Judged,
    Premature,
    Withheld,
    sum_up_opinions,
    sum_up_targeting,
    sum_up_withheld,
)
from swe_eval.report.findings import findings_of
from swe_eval.report.groups import (
    Group,
    TaskTraits,
    break_down,
    outcomes_by_task,
    repository_names,
    traits_of,
)
from swe_eval.report.memorization.evidence import Memorization, weigh
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import AttemptResult, Passes, RunConfig, TaskRecord
from swe_eval.runs.stored.results import result_of
from swe_eval.tasks.benchmark import Dataset
from swe_eval.trajectory.queries import bought

COLUMNS = (
    *("task_id", "attempt", "outcome", "resolved", "stop_reason", "category", "basis", "targeting"),
    *(
        "flags",
        "steps",
        "cost_usd",
        "prompt_tokens",
        "input_tokens",
        "cache_read_tokens",
        "cache_write_tokens",
    ),
    *("output_tokens", "repository", "language", "fix_size", "fix_lines", "fix_files"),
    *("visibility", "model", "diagnosis_step", "diagnosis"),
    *("kind", "tags", "signals", "opinion", "created_at", "twin_of", "fix_origin"),
)


class Summary(Record):
    tasks: int
    attempts: int
    resolved: int
    unresolved: int
    errors: int
    ungraded: int
    not_started: int
    resolve_rate: Rate | None
    flagged: int
    resolve_rate_unflagged: Rate | None
    failures: dict[Category, int]
    targeting: dict[Verdict, int]
    flags: dict[FlagKind, int]
    shown_tests: Passes | None
    unshown_tests: Passes | None
    cost_usd: float | None
    discarded_cost_usd: float | None = None
    stopped: str | None = None
    invalid_tasks: list[str]
    tasks_without_prediction: list[str]
    benchmark_resolved: int | None = None
    overruled: dict[Rule, int] = {}
    datasets: list[Dataset] = []
    skipped_files: dict[str, str] = {}
    unmatched_ids: list[str] = []
    chosen_as: list[str] = []
    resolve_rate_clustered: ClusteredMean | None = None
    pass_rates: list[PassRates] = []
    breakdowns: dict[str, list[Group]] = {}
    failure_kinds: dict[FailureKind, int] = {}
    failure_tags: dict[TagKind, int] = {}
    premature: Premature | None = None
    opinions: dict[str, Judged] = {}
    withheld: Withheld | None = None


class Report(Record):
    run: RunConfig
    summary: Summary
    attempts: list[AttemptResult]
    tasks: dict[str, TaskTraits] = {}
    memorization: Memorization | None = None

    def rows(self) -> list[dict[str, Any]]:
        """One flat dictionary for each attempt that has begun, as for a data frame."""
        return [self._row(result) for result in self.attempts]

    def _row(self, result: AttemptResult) -> dict[str, Any]:
        failure, diagnosis = result.failure, findings_of(result)[0]
        recalled = [signal for signal in result.targeting.signals if signal.origin == "recalled"]
        values = dict(result) | dict(self.tasks[result.task_id])
        values |= {f"{kind}_tokens": count for kind, count in result.tokens or ()}
        values |= {
            "resolved": result.outcome == "resolved" if result.is_graded else None,
            "stop_reason": result.stop_reason and result.stop_reason.value,
            "category": failure and failure.category,
            "basis": failure and failure.basis,
            "kind": failure and failure.kind,
            "tags": " ".join(tag.kind for tag in failure.tags) if failure else "",
            "signals": " ".join(dict.fromkeys(signal.kind for signal in recalled)),
            "opinion": result.opinions[-1].category if result.opinions else None,
            "targeting": result.targeting.verdict,
            "fix_origin": result.fix_origin and result.fix_origin.verdict,
            "flags": " ".join(dict.fromkeys(flag.kind for flag in result.flags)),
            "diagnosis": diagnosis.text,
            "diagnosis_step": diagnosis.step,
            "cost_usd": None if result.cost_usd is None else round(result.cost_usd, 8),
            "prompt_tokens": result.tokens and result.tokens.prompt,
            "model": self.run.model,
        }
        return {column: values.get(column) for column in COLUMNS}


def read_report(
    run: AnyPath,
    *,
    cutoff: date | str | None = None,
    others: Sequence[AnyPath] = (),
) -> Report:
    """What `report --format json` prints. The run may be unfinished.

    With a `cutoff`, or `others` (--with), it also weighs the evidence on memorization.
    """
    folder = RunFolder.open(run)
    tasks = folder.tasks()
    results = [
        result_of(folder, task, attempt)
        for task_id, task in tasks.items()
        if not task.set_aside
        for attempt in folder.attempts(task_id)
    ]
    discarded = (reply.cost_usd for old in folder.discarded() for reply in bought(old.events()))
    not_imported = folder.not_imported()
    live = {task_id: task for task_id, task in tasks.items() if not task.set_aside}
    names = repository_names(live)
    traits = {i: traits_of(task, names[i], folder.task_patches(i)[0]) for i, task in live.items()}
    outcomes = outcomes_by_task(results)
    shares = {task_id: fmean(resolved) for task_id, resolved in outcomes.items()}
    extras = {
        "resolve_rate_clustered": clustered_rate(
            _rate(results), shares, lambda i: traits[i].repository
        ),
        "pass_rates": pass_rates(outcomes),
        "breakdowns": break_down(live, traits, results),
        "premature": sum_up_targeting(results, live, {i: folder.baseline(i) for i in live}),
        "discarded_cost_usd": sum(filter(None, discarded)) or None,
        "stopped": folder.stopped(),
        "skipped_files": not_imported.skipped,
        "unmatched_ids": not_imported.unmatched_ids,
    }
    summary = _summarise(list(tasks.values()), results).model_copy(update=extras)
    return Report(
        run=folder.config(),
        summary=summary,
        attempts=results,
        tasks=traits,
        memorization=weigh([run, *others], cutoff) if cutoff or others else None,
    )


def _summarise(tasks: Sequence[TaskRecord], results: Sequence[AttemptResult]) -> Summary:
    outcomes = Counter(result.outcome for result in results)
    failed = [result.failure for result in results if result.failure]
    failures = Counter(failure.category for failure in failed)
    verdicts = Counter(result.targeting.verdict for result in results)
    flags = Counter(kind for result in results for kind in {flag.kind for flag in result.flags})
    costs = [result.cost_usd for result in results if result.steps]
    official = [result.benchmark_outcome for result in results if result.benchmark_outcome]
    return Summary(
        tasks=sum(not task.set_aside for task in tasks),
        attempts=len(results),
        resolved=outcomes["resolved"],
        unresolved=outcomes["unresolved"],
        errors=outcomes["error"],
        ungraded=outcomes["ungraded"],
        not_started=max(sum(task.attempts for task in tasks) - len(results), 0),
        resolve_rate=_rate(results),
        flagged=sum(bool(result.flags) for result in results),
        resolve_rate_unflagged=_rate(result for result in results if not result.flags),
        failures={category: failures[category] for category in get_args(Category)},
        targeting={verdict: verdicts[verdict] for verdict in get_args(Verdict)},
        flags={kind: flags[kind] for kind in get_args(FlagKind)},
        shown_tests=_total(result.shown_tests for result in results),
        unshown_tests=_total(result.unshown_tests for result in results),
        cost_usd=sum(cost or 0 for cost in costs) if costs and None not in costs else None,
        invalid_tasks=[task.id for task in tasks if task.set_aside == "invalid"],
        tasks_without_prediction=[task.id for task in tasks if task.set_aside == "no_prediction"],
        benchmark_resolved=official.count("resolved") if official else None,
        overruled=Counter(result.overruled_by for result in results if result.overruled_by),
        failure_kinds=dict(Counter(each.kind for each in failed if each.kind).most_common()),
        failure_tags=dict(Counter(tag.kind for each in failed for tag in each.tags).most_common()),
        opinions=sum_up_opinions(results),
        withheld=sum_up_withheld(results),
        chosen_as=list(dict.fromkeys(task.chosen_as for task in tasks if task.chosen_as)),
        datasets=list(dict.fromkeys(task.dataset for task in tasks if task.dataset)),
    )


def _rate(results: Iterable[AttemptResult]) -> Rate | None:
    return resolve_rate(outcomes_by_task(results))


def _total(parts: Iterable[Passes | None]) -> Passes | None:
    known = [part for part in parts if part]
    passed, total = sum(part.passed for part in known), sum(part.total for part in known)
    return Passes(passed=passed, total=total) if known else None
