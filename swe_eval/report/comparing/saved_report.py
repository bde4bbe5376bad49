"""Reading back the JSON or CSV that `report` wrote, to compare it without its run."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import AliasPath, Field

from swe_eval.files import Many, Record, read_json_values, validated
from swe_eval.grading.published import is_table, read_outcome_table
from swe_eval.report.scoring import ScoredAttempt, ScoredOutcome, score_attempts
from swe_eval.runs.stored.records import Outcome


@dataclass(frozen=True)
class SavedReport:
    attempts: list[ScoredAttempt]
    is_partial: bool
    may_lack_outcomes: bool = False


class _Attempt(Record):
    task_id: str
    attempt: int
    outcome: Outcome


class _Json(Record):
    command: str = Field(validation_alias=AliasPath("run", "command"))
    attempts: Many[_Attempt]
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


class _Row(Record):
    task_id: str
    attempt: int
    outcome: ScoredOutcome
    resolved: bool | None = None
    resolve_rate_partial: bool = False


def read_saved_report(path: Path) -> SavedReport | None:
    """Read one of our reports, or give None if the file is something else."""
    if is_table(path):
        rows = list(read_outcome_table(path))
        is_ours = rows and {"task_id", "attempt", "outcome", "resolved"} <= rows[0][1].keys()
        return _from_csv(rows) if is_ours else None
    for place, data in islice(read_json_values(path, "Use a whole copy."), 1):
        if isinstance(data, dict) and {"run", "summary", "attempts"} <= data.keys():
            return _from_json(data, place)
    return None


def _from_json(data: dict[str, Any], place: str) -> SavedReport:
    report = validated(_Json, data, place)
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
    return SavedReport(attempts, unfinished or report.not_started > 0, may_lack_outcomes)


def _from_csv(rows: list[tuple[str, dict[str, str]]]) -> SavedReport:
    attempts, is_partial = [], False
    for place, cells in rows:
        row = validated(_Row, {name: cell for name, cell in cells.items() if cell}, place)
        resolved = False if row.outcome == "error" else row.resolved
        attempts.append(ScoredAttempt(row.task_id, row.attempt, row.outcome, resolved))
        is_partial |= row.resolve_rate_partial
    return SavedReport(attempts, is_partial)
