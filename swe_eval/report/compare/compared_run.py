"""Reading one of the things that are compared: a run, a saved report, or a file of outcomes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from pydantic import AliasPath, Field

from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.errors import InputError
from swe_eval.models.profiles import REPLAY
from swe_eval.report.scoring import (
    MAY_LACK_OUTCOMES,
    ScoredAttempt,
    ScoredOutcome,
    describe_ungraded,
    is_partial,
    repository_names,
    score_attempts,
    tasks_not_submitted,
    tasks_without_prediction,
)
from swe_eval.store.outcomes import is_table, read_outcome_table, read_published
from swe_eval.store.records import AttemptResult, Outcome, RunConfig, TaskRecord
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import (
    AnyPath,
    Many,
    Record,
    expand_path,
    read_json_values,
    validate_fields,
)
from swe_eval.util.formatting import format_counts, pluralize

# As in django__django-11099, and SWE-bench Pro's instance_owner__name-COMMIT-vVERSION.
_BENCHMARK_ID = re.compile(r"(?:instance_)?(.+?)__(.+?)-(?:\d+|[0-9a-f]{40}(?:-v\w+)?)")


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


class _CsvRow(Record):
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
    report = validate_fields(_Json, data, place)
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
        row = validate_fields(_CsvRow, {name: cell for name, cell in cells.items() if cell}, place)
        resolved = False if row.outcome == "error" else row.resolved
        attempts.append(ScoredAttempt(row.task_id, row.attempt, row.outcome, resolved))
        is_partial |= row.resolve_rate_partial
    return SavedReport(attempts, is_partial)


@dataclass(frozen=True)
class ComparedRun:
    name: str
    attempts: dict[str, list[ScoredAttempt]]  # of each task, those that are in its resolve rate
    folder: RunFolder | None = None
    config: RunConfig | None = None
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    results: list[AttemptResult] = field(default_factory=list)
    repositories: dict[str, str] = field(default_factory=dict)
    set_aside: int = 0  # tasks that are invalid, or were not submitted
    is_partial: bool = False
    may_lack_outcomes: bool = False
    lists_only_resolved: bool = False
    originals: dict[str, str] = field(default_factory=dict)  # by twin, once paired with them

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        place = expand_path(path)
        if not place.is_file() or place.name == "run.json":
            return cls._of_run(str(path), RunFolder.open(place.parent if place.is_file() else path))
        if saved := read_saved_report(place):
            return cls(
                str(path),
                _by_task(saved.attempts),
                is_partial=saved.is_partial,
                may_lack_outcomes=saved.may_lack_outcomes,
            )
        published = read_published(place, ())
        attempts = [_verdict(i, grade.resolved) for i, grade in published.grades.items()]
        listed = published.without_verdict | (published.submitted or set())
        for task_id in sorted(listed - published.ids):
            attempts.append(ScoredAttempt(task_id, 1, "ungraded", False))
        return cls(str(path), _by_task(attempts), lists_only_resolved=published.lists_only_resolved)

    @classmethod
    def _of_run(cls, name: str, folder: RunFolder) -> Self:
        every, config = folder.tasks(), folder.config()
        results = [
            result_of(folder, task, attempt)
            for task_id, task in every.items()
            if not task.set_aside
            for attempt in folder.attempts(task_id)
        ]
        missing, not_submitted = set(tasks_without_prediction(every)), tasks_not_submitted(every)
        scored = score_attempts(
            results,
            without_prediction=sorted(missing),
            not_submitted=set(not_submitted),
            imported=config.command == "import",
        )
        tasks = {i: task for i, task in every.items() if not task.set_aside or i in missing}
        return cls(
            name,
            _by_task(scored),
            folder,
            config,
            tasks,
            results,
            repository_names(tasks),
            set_aside=sum(i not in tasks or bool(t.not_submitted) for i, t in every.items()),
            is_partial=is_partial(every, scored),
            may_lack_outcomes=folder.may_lack_outcomes(every),
        )

    @cached_property
    def outcomes(self) -> dict[str, list[bool]]:
        return {i: [bool(each.resolved) for each in own] for i, own in self.attempts.items()}

    @cached_property
    def graded(self) -> dict[str, list[bool]]:
        """The outcomes of the graded attempts alone."""
        graded = {
            task_id: [bool(each.resolved) for each in own if each.is_graded]
            for task_id, own in self.attempts.items()
        }
        return {task_id: outcomes for task_id, outcomes in graded.items() if outcomes}

    @property
    def rate(self) -> Rate:
        rate = resolve_rate(self.outcomes)
        assert rate
        return rate

    @property
    def rate_graded(self) -> Rate | None:
        return resolve_rate(self.graded)

    def compared_as(self, result: AttemptResult) -> str:
        return self.originals.get(result.task_id, result.task_id)

    def as_originals(self) -> Self:
        """With each twin under its original's id."""
        originals = {i: task.twin.of for i, task in self.tasks.items() if task.twin}
        ids = {i: originals.get(i, i) for i in self.tasks}
        if twice := [i for i, count in Counter(ids.values()).items() if count > 1]:
            raise InputError(
                f"{self.name}: has {twice[0]} in two forms, so it cannot be paired. Run each "
                "kind of twin into a folder of its own, or use 'swe-eval report --with'."
            )
        return replace(
            self,
            originals=originals,
            attempts={ids.get(i, i): each for i, each in self.attempts.items()},
            tasks={ids[i]: each for i, each in self.tasks.items()},
            repositories={ids[i]: each for i, each in self.repositories.items()},
        )

    def limited_to(self, counts: dict[str, int]) -> Self:
        """With only these tasks, and only their first so many attempts."""
        attempts = {task_id: self.attempts[task_id][:count] for task_id, count in counts.items()}
        kept = {(each.task_id, each.attempt) for own in attempts.values() for each in own}
        results = [result for result in self.results if (result.task_id, result.attempt) in kept]
        return replace(self, attempts=attempts, results=results)

    def share(self, task_id: str) -> Fraction:
        return Fraction(sum(self.outcomes[task_id]), len(self.outcomes[task_id]))

    def repository(self, task_id: str) -> str:
        if task_id in self.tasks:
            return self.repositories[task_id]
        return "/".join(found.groups()) if (found := _BENCHMARK_ID.fullmatch(task_id)) else ""

    def caveats(self, name: str) -> Iterator[str]:
        if self.lists_only_resolved:
            yield f"{name} lists only what it resolved, so any other task counts as unresolved."
        if ungraded := describe_ungraded(chain.from_iterable(self.attempts.values())):
            yield f"{name} has attempts that were not graded, and count as unresolved: {ungraded}."
        if self.is_partial:
            not_started = sum(task.attempts for task in self.tasks.values()) - len(self.results)
            unfinished = sum(result.outcome == "ungraded" for result in self.results)
            counts = format_counts({"ungraded": unfinished, "not started": max(not_started, 0)})
            yield (
                f"{name} is incomplete{f' ({counts})' if counts else ''}, so its rate is partial. "
                "The attempts that it finished may not be a fair sample."
            )
        if self.may_lack_outcomes:
            yield f"{name} {MAY_LACK_OUTCOMES}."
        if not (self.folder and self.config):
            return
        if self.set_aside:
            tasks = pluralize(self.set_aside, "task")
            yield f"{name} leaves out {tasks}, as invalid or not submitted."
        if stopped := self.folder.stopped():
            yield f"{name} was cut short. {stopped}"
        if self.config.model.startswith(REPLAY) and any(t.twin for t in self.tasks.values()):
            yield f"{name} replays a recording, which cannot see that its tasks are disguised."
        if self.config.fork:
            yield f"{name} did not pay for its first steps. It is a fork {self.config.fork}"


def _verdict(task_id: str, resolved: bool) -> ScoredAttempt:
    return ScoredAttempt(task_id, 1, "resolved" if resolved else "unresolved", resolved)


def _by_task(attempts: Iterable[ScoredAttempt]) -> dict[str, list[ScoredAttempt]]:
    """Group the attempts that are in the resolve rate by task."""
    by_task = defaultdict(list)
    for attempt in attempts:
        if attempt.resolved is not None:
            by_task[attempt.task_id].append(attempt)
    return dict(by_task)


def read_entrants(paths: Sequence[AnyPath], unpaired: bool) -> list[ComparedRun]:
    compared_runs = [ComparedRun.read(path) for path in paths]
    if not set.intersection(*(set(each.outcomes) for each in compared_runs)):
        compared_runs = [each.as_originals() for each in compared_runs]
    known = {i for each in compared_runs if not each.lists_only_resolved for i in each.outcomes}
    for number, each in enumerate(compared_runs):
        if each.lists_only_resolved:
            # If it names a task that the others lack, it may lack tasks that they have.
            if unpaired or not known or each.outcomes.keys() - known:
                raise InputError(
                    f"{each.name}: lists only resolved tasks, and may have run on others than the "
                    "rest did, so its rate is unknown. Give a file with both outcomes."
                )
            attempts = {task_id: [_verdict(task_id, False)] for task_id in known} | each.attempts
            compared_runs[number] = replace(each, attempts=attempts)
        elif not each.graded:
            raise InputError(f"{each.name}: has no graded attempt. 'swe-eval report' says why.")
    return compared_runs


def left_out(
    compared_runs: Sequence[ComparedRun], shared: dict[str, int], changed: list[str]
) -> list[str]:
    extra = sum(
        len(each.outcomes[i]) - count for each in compared_runs for i, count in shared.items()
    )
    reasons = {
        "as changed between the runs": (len(changed), "task"),
        "so that the runs have as many": (extra, "later attempt"),
    }
    return [f"Left out, {why}: {pluralize(*what)}." for why, what in reasons.items() if what[0]]


def shared_tasks(compared_runs: Sequence[ComparedRun]) -> tuple[dict[str, int], list[str]]:
    """Find the tasks in every rate, with the fewest attempts that any has; and changed ones."""
    counts, changed = {}, []
    for task_id in sorted(set.intersection(*(set(each.outcomes) for each in compared_runs))):
        records = [each.tasks[task_id] for each in compared_runs if task_id in each.tasks]
        commits = sorted((record.commit for record in records if record.id == task_id), key=len)
        hashes = {
            r.twin.content_hash if r.twin and r.id != task_id else r.content_hash for r in records
        }
        same_commit = all(commits[-1].startswith(commit) for commit in commits)
        if same_commit and len(hashes) <= 1:
            # The test needs shares that are alike in kind: 1 attempt against 10 would often differ.
            counts[task_id] = min(len(each.outcomes[task_id]) for each in compared_runs)
        else:
            changed.append(task_id)
    return counts, changed
