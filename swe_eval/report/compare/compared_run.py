"""Reading one of the things that are compared: a run, a saved report, or a file of outcomes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import Self

from swe_eval.analysis.findings import NO_VERDICT
from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.errors import InputError
from swe_eval.models.profiles import REPLAY
from swe_eval.report.compare.saved_report import (
    AttemptExpense,
    AttemptIds,
    Expenses,
    find_harness_errors,
    list_expenses,
    read_saved_report,
)
from swe_eval.report.scoring import (
    MAY_LACK_OUTCOMES,
    ScoredAttempt,
    ScoredOutcome,
    ScoredRun,
    describe_ungraded,
    is_partial,
    read_scored_run,
    repository_names,
    tasks_not_submitted,
)
from swe_eval.report.soundness import Soundness, pool_soundness, soundness_of
from swe_eval.store.outcomes import Published, read_published
from swe_eval.store.records import AttemptResult, RunConfig, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.ids import repository_in_id
from swe_eval.util.files import (
    AnyPath,
    expand_path,
)
from swe_eval.util.formatting import format_counts, pluralize

NO_VERDICT_OPENING = "No verdict:"
NOT_PAIRED = "The tasks are not paired: one run's may simply be the harder ones."


@dataclass(frozen=True)
class ComparedRun:
    """The outcomes of one side of a comparison. Only a run has a folder, tasks and results."""

    name: str
    attempts: dict[str, list[ScoredAttempt]]  # of each task, those that are in its resolve rate
    folder: RunFolder | None = None
    config: RunConfig | None = None
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    results: list[AttemptResult] = field(default_factory=list)
    repositories: dict[str, str] = field(default_factory=dict)
    invalid_tasks: frozenset[str] = frozenset()
    has_unsubmitted_tasks: bool = False  # which are in no rate
    is_partial: bool = False
    may_lack_outcomes: bool = False
    lists_only_resolved: bool = False
    without_prediction: frozenset[str] = frozenset()  # as such a list may say
    # The attempts that count as unresolved because their publisher's harness reached no verdict.
    harness_errors: AttemptIds = frozenset()
    originals: dict[str, str] = field(default_factory=dict)  # by twin, once paired with them
    verdicts: dict[str, Soundness] = field(default_factory=dict)  # a file of outcomes has none
    expenses: Expenses = field(default_factory=dict)
    is_fork: bool = False

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        """Read a run, a saved report, or a file of published outcomes."""
        place = expand_path(path)
        if not place.is_file():
            return cls._read_run(str(path), RunFolder.open(path))
        if place.name == "run.json":
            return cls._read_run(str(path), RunFolder.open(place.parent))
        if saved := read_saved_report(place):
            return cls(
                str(path),
                _group_by_task(saved.attempts),
                is_partial=saved.is_partial,
                may_lack_outcomes=saved.may_lack_outcomes,
                verdicts=saved.verdicts,
                harness_errors=saved.harness_errors,
                expenses=saved.expenses,
                is_fork=saved.is_fork,
            )
        return cls.of_published(str(path), read_published(place, ()))

    @classmethod
    def of_published(cls, name: str, published: Published) -> Self:
        """Take outcomes that someone else published. Each task that they name is in the rate."""
        grades = dict(published.grades)
        for task_id in published.folders.keys() - grades.keys():
            # Logs with no report beside them may still show a timeout, or a patch that was refused.
            if graded := published.grade(task_id, None, None):
                grades[task_id] = graded[0]
        attempts = [_published_attempt(i, grade.resolved) for i, grade in grades.items()]
        for task_id in sorted(published.named_ids - grades.keys()):
            attempts.append(ScoredAttempt(task_id, 1, "ungraded", False))
        return cls(
            name,
            _group_by_task(attempts),
            lists_only_resolved=published.lists_only_resolved,
            without_prediction=frozenset(published.without_prediction),
            harness_errors=frozenset((i, 1) for i in grades if grades[i].detail == NO_VERDICT),
        )

    @classmethod
    def _read_run(cls, name: str, folder: RunFolder) -> Self:
        return cls.of_scored_run(name, read_scored_run(folder))

    @classmethod
    def of_scored_run(cls, name: str, run: ScoredRun) -> Self:
        folder = run.folder
        covered = run.covered_tasks()
        return cls(
            name,
            _group_by_task(run.scored),
            folder=folder,
            config=run.config,
            tasks=covered,
            results=run.results,
            repositories=repository_names(covered),
            invalid_tasks=frozenset(i for i, t in run.tasks.items() if t.set_aside == "invalid"),
            has_unsubmitted_tasks=bool(tasks_not_submitted(run.tasks)),
            is_partial=is_partial(run.tasks, run.scored),
            may_lack_outcomes=folder.may_lack_outcomes(run.tasks),
            verdicts={task_id: soundness_of(task) for task_id, task in covered.items()},
            harness_errors=find_harness_errors(run.results),
            expenses=list_expenses(run.results, run.config.command),
            is_fork=run.config.fork is not None,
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

    @cached_property
    def sound(self) -> dict[str, list[bool]]:
        """The outcomes at the sound tasks alone."""
        return {i: own for i, own in self.outcomes.items() if self.verdict_on(i) == "ok"}

    @property
    def rate_sound(self) -> Rate | None:
        return resolve_rate(self.sound)

    def verdict_on(self, task_id: str) -> Soundness:
        return self.verdicts.get(task_id, "not_audited")

    def count_verdicts(self) -> dict[Soundness, int]:
        """Count the tasks that are in its rate by their verdict."""
        return dict(Counter(map(self.verdict_on, self.outcomes)))

    def compared_as(self, result: AttemptResult) -> str:
        """Give the id under which a result is compared: for a twin, its original's."""
        return self.originals.get(result.task_id, result.task_id)

    def as_originals(self) -> Self:
        """Copy the run, with each twin under its original's id."""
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
            verdicts={ids.get(i, i): each for i, each in self.verdicts.items()},
        )

    def failing_the_rest_of(self, task_ids: Iterable[str]) -> Self:
        """Copy a list of resolved tasks, with each other one of `task_ids` as unresolved."""
        attempts = {}
        for task_id in task_ids:
            is_missing = task_id in self.without_prediction
            outcome: ScoredOutcome = "no_prediction" if is_missing else "unresolved"
            attempts[task_id] = [ScoredAttempt(task_id, 1, outcome, False)]
        return replace(self, attempts=attempts | self.attempts)

    def limited_to(self, counts: dict[str, int]) -> Self:
        """Copy the run with only these tasks, and only their first so many attempts."""
        attempts = {task_id: self.attempts[task_id][:count] for task_id, count in counts.items()}
        kept = {(each.task_id, each.attempt) for own in attempts.values() for each in own}
        results = [result for result in self.results if (result.task_id, result.attempt) in kept]
        return replace(self, attempts=attempts, results=results)

    def share(self, task_id: str) -> Fraction:
        """Give the share of a task's attempts that resolved it."""
        return Fraction(sum(self.outcomes[task_id]), len(self.outcomes[task_id]))

    def expenses_at(self, task_id: str) -> list[AttemptExpense]:
        """Give what each attempt at a task spent."""
        keys = ((each.task_id, each.attempt) for each in self.attempts[task_id])
        return [self.expenses.get(key, AttemptExpense(None, 0, None)) for key in keys]

    def repository(self, task_id: str) -> str:
        """Name a task's repository, if need be from its id. Empty if it is not known."""
        if task_id in self.tasks and self.tasks[task_id].repo:
            return self.repositories[task_id]
        return repository_in_id(task_id)

    def caveats(self, name: str, shareable: bool = False) -> Iterator[str]:
        """Give the warnings on its rate, calling it `name`. Shareable ones have no path or hint."""
        if self.lists_only_resolved:
            yield f"{name} lists only what it resolved, so any other task counts as unresolved."
        if ungraded := describe_ungraded(chain.from_iterable(self.attempts.values())):
            yield f"{name} has attempts that were not graded, and count as unresolved: {ungraded}."
        if self.is_partial:
            not_started = sum(task.attempts for task in self.tasks.values()) - len(self.results)
            unfinished = sum(result.outcome == "ungraded" for result in self.results)
            counts = format_counts({"ungraded": unfinished, "not started": max(not_started, 0)})
            details = f" ({counts})" if counts else ""
            yield (
                f"{name} is incomplete{details}, so its rate is partial. "
                "The attempts that it finished may not be a fair sample."
            )
        if self.may_lack_outcomes:
            yield f"{name} {MAY_LACK_OUTCOMES}."
        if not (self.folder and self.config):
            return
        if unknown := sum(not task.is_known for task in self.tasks.values()):
            yield (
                f"{name} knows {pluralize(unknown, 'task')} by id alone, as it was imported "
                "without them. Their targeting, and some categories and flags, are withheld."
            )
        if stopped := self.folder.stopped():
            yield f"{name} was cut short." + ("" if shareable else f" {stopped}")
        if self.config.model.startswith(REPLAY) and any(t.twin for t in self.tasks.values()):
            yield f"{name} replays a recording, which cannot see that its tasks are disguised."
        if self.config.fork:
            origin = "of another run." if shareable else self.config.fork
            yield f"{name} did not pay for its first steps. It is a fork {origin}"


def _published_attempt(task_id: str, resolved: bool) -> ScoredAttempt:
    return ScoredAttempt(task_id, 1, "resolved" if resolved else "unresolved", resolved)


def _group_by_task(attempts: Iterable[ScoredAttempt]) -> dict[str, list[ScoredAttempt]]:
    """Group the attempts that are in the resolve rate by task."""
    by_task = defaultdict(list)
    for attempt in attempts:
        if attempt.resolved is not None:
            by_task[attempt.task_id].append(attempt)
    return dict(by_task)


def make_comparable(runs: Sequence[ComparedRun], unpaired: bool) -> list[ComparedRun]:
    """Check that each run has a rate. If they share no task, pair twins with their originals."""
    compared_runs = list(runs)
    if not _common_ids(compared_runs):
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
            compared_runs[number] = each.failing_the_rest_of(known)
        elif not each.graded and each.config and each.config.command == "import":
            raise InputError(
                f"{each.name}: was imported with no outcomes, so it has no rate to compare. "
                f"Add them: swe-eval import --outcomes FILE -o {each.name}"
            )
        elif not each.graded:
            raise InputError(f"{each.name}: has no graded attempt. 'swe-eval report' says why.")
    return compared_runs


def describe_left_out(
    compared_runs: Sequence[ComparedRun], shared: dict[str, int], changed: list[str]
) -> list[str]:
    """Warn of the tasks and attempts that pairing leaves out."""
    extra = sum(
        len(run.outcomes[task_id]) - count
        for run in compared_runs
        for task_id, count in shared.items()
    )
    warnings = []
    if changed:
        warnings.append(
            f"Left out, as changed between the runs: {pluralize(len(changed), 'task')}."
        )
    if extra:
        attempts = pluralize(extra, "later attempt")
        warnings.append(f"Left out, so that the runs have as many: {attempts}.")
    return warnings


def _common_ids(compared_runs: Sequence[ComparedRun]) -> set[str]:
    return set.intersection(*(set(run.outcomes) for run in compared_runs))


def is_same_task(task_id: str, records: Sequence[TaskRecord]) -> bool:
    """Tell whether records are of one task. A twin stands for its original."""
    records = [record for record in records if record.is_known]
    commits = [record.commit for record in records if record.id == task_id]
    longest = max(commits, key=len, default="")  # the others may be abbreviated
    hashes = {
        record.twin.content_hash if record.twin and record.id != task_id else record.content_hash
        for record in records
    }
    hashes -= {record.earlier_hash for record in records}
    return len(hashes) <= 1 and all(longest.startswith(commit) for commit in commits)


def find_shared_tasks(compared_runs: Sequence[ComparedRun]) -> tuple[dict[str, int], list[str]]:
    """Find the tasks in every rate, each with the fewest attempts that any run has of it.

    The second result lists those that changed between the runs, and so are not shared.
    """
    counts = {}
    changed = []
    for task_id in sorted(_common_ids(compared_runs)):
        records = [each.tasks[task_id] for each in compared_runs if task_id in each.tasks]
        if is_same_task(task_id, records):
            # The test needs shares that are alike in kind: 1 attempt against 10 would often differ.
            counts[task_id] = min(len(each.outcomes[task_id]) for each in compared_runs)
        else:
            changed.append(task_id)
    return counts, changed


def pool_verdicts(compared_runs: Sequence[ComparedRun], shared: Iterable[str]) -> list[ComparedRun]:
    """Give each shared task the worst verdict that any run has of it, so all leave out the same."""
    pooled = {i: pool_soundness(run.verdict_on(i) for run in compared_runs) for i in shared}
    return [replace(run, verdicts=run.verdicts | pooled) for run in compared_runs]


def find_unfair_choice(runs: Mapping[str, ComparedRun], shareable: bool) -> str | None:
    """Say why there can be no verdict, if the runs' tasks were chosen by different outcomes.

    A task that was chosen for failing can only get better, whatever was changed.
    """
    reasons = [
        {run.tasks[i].chosen_as if i in run.tasks else None for i in run.outcomes}
        for run in runs.values()
    ]
    for name, own in zip(runs, reasons, strict=True):
        if any(own) and any(own != other for other in reasons):
            how = "for how another run ended" if shareable else f"as {min(filter(None, own))}"
            return (
                f"{NO_VERDICT_OPENING} the tasks of {name} were chosen {how}, "
                "and a retry would change some by luck. Give each run the same --from and --only."
            )
    return None
