"""Reading back a run's report that was saved as JSON or CSV, to compare it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AliasPath, Field

from swe_eval.analysis.findings import NO_VERDICT, NO_VERDICT_REASON
from swe_eval.report.scoring import (
    ScoredAttempt,
    ScoredOutcome,
    score_attempts,
)
from swe_eval.report.soundness import Soundness
from swe_eval.store.outcomes import is_table, read_outcome_table
from swe_eval.store.records import AttemptResult, Outcome
from swe_eval.util.files import (
    Many,
    Record,
    read_json_values,
    validate_fields,
)

AttemptIds = frozenset[tuple[str, int]]  # each is a task's id and an attempt's number


class AttemptExpense(NamedTuple):
    cost_usd: float | None
    known_cost_usd: float  # the least that it cost
    seconds: float | None


Expenses = dict[tuple[str, int], AttemptExpense]  # by a task's id and an attempt's number
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class SavedReport:
    """What a comparison needs of a report that was saved as JSON or CSV."""

    attempts: list[ScoredAttempt]
    is_partial: bool
    may_lack_outcomes: bool = False
    verdicts: dict[str, Soundness] = field(default_factory=dict)
    harness_errors: AttemptIds = frozenset()
    expenses: Expenses = field(default_factory=dict)
    is_fork: bool = False


class _SavedTask(Record):
    verdict: Soundness = "not_audited"


class _SavedEvidence(Record):
    detail: str = ""


class _SavedFailure(Record):
    evidence: Many[_SavedEvidence] = []


class _SavedAttempt(Record):
    task_id: str
    attempt: int
    outcome: Outcome
    failure: _SavedFailure | None = None
    steps: int | None = None
    cost_usd: _Amount | None = None
    known_cost_usd: _Amount = 0
    seconds: _Amount | None = None


class _SavedJson(Record):
    command: str = Field(validation_alias=AliasPath("run", "command"))
    fork: Any = Field(None, validation_alias=AliasPath("run", "fork"))
    attempts: Many[_SavedAttempt]
    tasks: dict[str, _SavedTask] = {}
    not_started: int = Field(validation_alias=AliasPath("summary", "not_started"))
    without_prediction: Many[str] = Field(
        validation_alias=AliasPath("summary", "tasks_without_prediction")
    )
    not_submitted: Many[str] = Field(
        [], validation_alias=AliasPath("summary", "tasks_not_submitted")
    )
    may_lack_outcomes: bool | None = Field(  # None: release 0.1 wrote the report
        None, validation_alias=AliasPath("summary", "may_lack_outcomes")
    )


class _SavedCsvRow(Record):
    task_id: str
    attempt: int
    outcome: ScoredOutcome
    resolved: bool | None = None
    resolve_rate_partial: bool = False
    task_verdict: Soundness = "not_audited"
    blame_reason: str = ""
    cost_usd: _Amount | None = None
    seconds: _Amount | None = None


def read_saved_report(path: Path) -> SavedReport | None:
    """Read one of our reports, or give None if the file is something else."""
    if is_table(path):
        rows = list(read_outcome_table(path))
        is_ours = rows and {"task_id", "attempt", "outcome", "resolved"} <= rows[0][1].keys()
        return _read_csv_report(rows) if is_ours else None
    for place, data in islice(read_json_values(path, "Use a whole copy."), 1):
        if isinstance(data, dict) and {"run", "summary", "attempts"} <= data.keys():
            return _read_json_report(data, place)
    return None


def _read_json_report(data: dict[str, Any], place: str) -> SavedReport:
    report = validate_fields(_SavedJson, data, place)
    not_submitted = set(report.not_submitted)
    attempts = score_attempts(
        report.attempts,
        without_prediction=report.without_prediction,
        not_submitted=not_submitted,
        imported=report.command == "import",
    )
    unfinished = any(a.resolved is None and a.task_id not in not_submitted for a in attempts)
    may_lack_outcomes = report.may_lack_outcomes
    if may_lack_outcomes is None:
        may_lack_outcomes = report.command == "import" and bool(report.without_prediction)
    verdicts = {task_id: task.verdict for task_id, task in report.tasks.items()}
    is_partial = unfinished or report.not_started > 0
    errors = find_harness_errors(report.attempts)
    expenses = list_expenses(report.attempts, report.command)
    return SavedReport(
        attempts, is_partial, may_lack_outcomes, verdicts, errors, expenses, bool(report.fork)
    )


def list_expenses(results: Iterable[AttemptResult | _SavedAttempt], command: str) -> Expenses:
    """Give what each attempt spent, in a run that `command` made."""
    expenses = {}
    for each in results:
        expense = AttemptExpense(each.cost_usd, each.known_cost_usd, each.seconds)
        # Ours ended before it spent more. In another tool's, the steps may be missing.
        if command == "run" and each.steps == 0:
            expense = expense._replace(cost_usd=each.known_cost_usd, seconds=0)
        expenses[each.task_id, each.attempt] = expense
    return expenses


def find_harness_errors(results: Iterable[AttemptResult | _SavedAttempt]) -> AttemptIds:
    """Find the imported attempts that are unresolved since their harness reached no verdict."""
    return frozenset(
        (result.task_id, result.attempt)
        for result in results
        if result.failure and any(NO_VERDICT in each.detail for each in result.failure.evidence)
    )


def _read_csv_report(rows: list[tuple[str, dict[str, str]]]) -> SavedReport:
    attempts = []
    verdicts = {}
    errors = set()
    expenses = {}
    is_partial = False
    for place, cells in rows:
        row = validate_fields(
            _SavedCsvRow, {name: cell for name, cell in cells.items() if cell}, place
        )
        resolved = False if row.outcome == "error" else row.resolved
        attempts.append(ScoredAttempt(row.task_id, row.attempt, row.outcome, resolved))
        is_partial |= row.resolve_rate_partial
        verdicts[row.task_id] = row.task_verdict
        expenses[row.task_id, row.attempt] = AttemptExpense(row.cost_usd, 0, row.seconds)
        if row.blame_reason == NO_VERDICT_REASON:
            errors.add((row.task_id, row.attempt))
    return SavedReport(
        attempts, is_partial, verdicts=verdicts, harness_errors=frozenset(errors), expenses=expenses
    )
