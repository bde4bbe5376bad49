"""Which attempts count in a run's resolve rate, and a run's results by kind of task.

The rate is over every task that the run was meant to cover. An error or a missing prediction
counts as unresolved, as on a leaderboard. Only what a stopped run never finished stays out.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from posixpath import splitext
from statistics import fmean
from typing import Literal, Protocol

from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.patch.diff import read_diff
from swe_eval.report.soundness import Soundness, soundness_of
from swe_eval.store.records import UNKNOWN_MODEL, AttemptResult, Outcome, RunConfig, TaskRecord
from swe_eval.store.results import results_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import TaskFinding
from swe_eval.util.files import Record
from swe_eval.util.formatting import pluralize

ScoredOutcome = Outcome | Literal["no_prediction"]

MAY_LACK_OUTCOMES = (
    "was imported by release 0.1, which dropped outcomes that had no trajectory, so its rate is "
    "only a lower bound. Repeat the import with the same -o"
)

_REMOTE_ADDRESS = re.compile(r"(?:(?!file:)\w+://[^/]+/|[\w.-]+@[\w.-]+:)(?P<path>.+)")
_LANGUAGES = {
    "Python": ".py .pyi .pyx",
    "Go": ".go",
    "JavaScript": ".js .jsx .mjs .cjs",
    "TypeScript": ".ts .tsx .mts",
    "Java": ".java",
    "Ruby": ".rb",
    "Rust": ".rs",
    "PHP": ".php",
    "C or C++": ".c .h .cc .cpp .hpp",
}
_LANGUAGE_BY_SUFFIX = {
    suffix: name for name, suffixes in _LANGUAGES.items() for suffix in suffixes.split()
}
# Each with its largest number of lines.
FIX_SIZES = {
    "1 to 4 lines": 4,
    "5 to 14 lines": 14,
    "15 to 49 lines": 49,
    "50 lines or more": math.inf,
}
NO_GOLD_PATCH = "no gold patch"  # in place of the language and the size of a fix
NO_REPOSITORY = "not known"  # of a task that is known only by its id
# The fields of TaskTraits by which results are broken down, and what a report calls each.
DIMENSIONS = {
    "repository": "repository",
    "language": "language",
    "fix_size": "size of fix",
    "visibility": "visibility",
    "verdict": "task's verdict",
}


class HasOutcome(Protocol):
    """What scoring needs of an attempt, from a run or from a saved report."""

    @property
    def task_id(self) -> str: ...
    @property
    def attempt(self) -> int: ...
    @property
    def outcome(self) -> Outcome: ...


@dataclass(frozen=True)
class ScoredAttempt:
    """An attempt as it counts in the resolve rate."""

    task_id: str
    attempt: int
    outcome: ScoredOutcome
    resolved: bool | None  # None: it is not in the resolve rate

    @property
    def is_graded(self) -> bool:
        return self.outcome in ("resolved", "unresolved")


def score_attempts(
    results: Sequence[HasOutcome],
    *,
    without_prediction: Iterable[str],
    not_submitted: Collection[str],
    imported: bool,
) -> list[ScoredAttempt]:
    """Score each result, in order, and then each attempt that has no prediction."""
    # Before any attempt has ended, the missing ones alone would make a rate of 0.
    # So would the errors of an imported run that nobody graded.
    without_verdict = ("ungraded", "error") if imported else ("ungraded",)
    has_rate = any(result.outcome not in without_verdict for result in results)
    scored = []
    for result in results:
        resolved: bool | None = result.outcome == "resolved"
        # No resume will finish an imported attempt, so one with no verdict is a failure.
        is_unfinished = result.outcome in without_verdict and not (imported and has_rate)
        if is_unfinished or result.task_id in not_submitted:
            resolved = None
        scored.append(ScoredAttempt(result.task_id, result.attempt, result.outcome, resolved))

    # A missing task fails as often as the others were tried, or pass@k would leave it out.
    tries = min(Counter(result.task_id for result in results).values(), default=1)
    for task_id in without_prediction:
        for number in range(1, tries + 1):
            missing = ScoredAttempt(task_id, number, "no_prediction", False if has_rate else None)
            scored.append(missing)
    return scored


@dataclass(frozen=True)
class ScoredRun:
    """A run's stored results, and how each counts in the resolve rate."""

    folder: RunFolder
    config: RunConfig
    tasks: dict[str, TaskRecord]  # also those that are set aside
    results: list[AttemptResult]
    scored: list[ScoredAttempt]

    def covered_tasks(self) -> dict[str, TaskRecord]:
        """Give the tasks that were to be attempted, and then those that have no prediction."""
        attempted = {task_id: task for task_id, task in self.tasks.items() if not task.set_aside}
        return attempted | {i: self.tasks[i] for i in tasks_without_prediction(self.tasks)}


def read_scored_run(folder: RunFolder) -> ScoredRun:
    """Read the result of each attempt that has begun, and score them."""
    config, tasks = folder.config(), folder.tasks()
    results = results_of(folder, {i: task for i, task in tasks.items() if not task.set_aside})
    scored = score_attempts(
        results,
        without_prediction=tasks_without_prediction(tasks),
        not_submitted=set(tasks_not_submitted(tasks)),
        imported=config.command == "import",
    )
    return ScoredRun(folder, config, tasks, results, scored)


def is_partial(tasks: Mapping[str, TaskRecord], scored: Sequence[ScoredAttempt]) -> bool:
    """Tell whether the resolve rate leaves out attempts that are unfinished or not started."""
    in_rate = Counter(attempt.task_id for attempt in scored if attempt.resolved is not None)
    return any(in_rate[i] < task.attempts for i, task in tasks.items() if not task.not_submitted)


def tasks_without_prediction(tasks: Mapping[str, TaskRecord]) -> list[str]:
    """List the tasks that the run was meant to cover, and has nothing for."""
    return [
        task_id
        for task_id, task in tasks.items()
        if task.set_aside == "no_prediction" and not task.not_submitted
    ]


def tasks_not_submitted(tasks: Mapping[str, TaskRecord]) -> list[str]:
    """List the chosen tasks that the run was not meant to cover."""
    return [
        task_id
        for task_id, task in tasks.items()
        if task.not_submitted and task.set_aside != "invalid"
    ]


def counted_outcomes(attempts: Iterable[ScoredAttempt]) -> dict[str, list[bool]]:
    """Group the attempts that are in the resolve rate by task."""
    outcomes = defaultdict(list)
    for attempt in attempts:
        if attempt.resolved is not None:
            outcomes[attempt.task_id].append(attempt.resolved)
    return dict(outcomes)


def task_weights(attempts: Iterable[ScoredAttempt]) -> dict[str, float]:
    """Give, for each task in the resolve rate, the part of it that one attempt stands for."""
    return {task_id: 1 / len(own) for task_id, own in counted_outcomes(attempts).items()}


def graded_outcomes(attempts: Iterable[ScoredAttempt]) -> dict[str, list[bool]]:
    """Group the graded attempts by task."""
    return counted_outcomes(attempt for attempt in attempts if attempt.is_graded)


def on_sound_tasks(
    attempts: Iterable[ScoredAttempt], traits: Mapping[str, "TaskTraits"]
) -> list[ScoredAttempt]:
    """Keep the attempts at tasks that were audited, and have no flaw."""
    return [attempt for attempt in attempts if traits[attempt.task_id].verdict == "ok"]


def describe_ungraded(attempts: Iterable[ScoredAttempt]) -> str:
    """Say which attempts count as unresolved without having been graded, if any do."""
    counts = Counter(attempt.outcome for attempt in attempts if attempt.resolved is False)
    reasons: dict[ScoredOutcome, str] = {
        "no_prediction": "with no prediction",
        "error": "ended in error",
        "ungraded": "with no published outcome",
    }
    return ", ".join(f"{counts[key]:,} {reason}" for key, reason in reasons.items() if counts[key])


class TaskTraits(Record):
    """What kind of task it is, for breaking results down."""

    repository: str
    language: str
    fix_size: str
    fix_lines: int | None  # added and removed, in source files; None with no gold patch
    fix_files: int | None
    visibility: str
    created_at: date | None = None
    twin_of: str | None = None
    verdict: Soundness = "not_audited"
    flaws: list[TaskFinding] = []  # the worst first


class Group(Record):
    """The results on the tasks that share a trait, such as their repository."""

    name: str
    attempts: int  # that are in the resolve rate
    resolved: int
    uncounted: int  # unfinished and not started
    resolve_rate: Rate | None
    resolve_rate_graded: Rate | None = None
    failures: dict[str, int]
    premature: int | None  # None: its tasks have no gold patch
    flagged: int
    mean_steps: float | None
    mean_cost_usd: float | None


def repository_names(tasks: Mapping[str, TaskRecord]) -> dict[str, str]:
    """Name each task's repository without its host or folder, numbering those that are alike."""
    names = {"": NO_REPOSITORY}
    taken = Counter[str]()
    for task in tasks.values():
        repo = _normalise_repo(task.repo)
        if repo in names:
            continue
        remote = _REMOTE_ADDRESS.fullmatch(repo)
        parts = re.split(r"[/\\]", remote["path"] if remote else repo)
        has_owner = remote or task.family or not task.is_known
        name = "/".join(parts[-2:]) if has_owner else parts[-1]
        taken[name] += 1
        names[repo] = name if taken[name] == 1 else f"{name} ({taken[name]})"
    return {task_id: names[_normalise_repo(task.repo)] for task_id, task in tasks.items()}


def _normalise_repo(repo: str) -> str:
    return repo.rstrip("/").removesuffix(".git").rstrip("/")


def traits_of(task: TaskRecord, repository: str, gold_patch: bytes) -> TaskTraits:
    """Describe a task by the source files that its gold patch changes."""
    sources = task.fix_sources
    diffs = read_diff(gold_patch)
    lines = sum(len(diffs[path].added + diffs[path].removed) for path in sources if path in diffs)
    languages = Counter(
        filter(None, (_LANGUAGE_BY_SUFFIX.get(splitext(path)[1]) for path in sources))
    )
    traits = TaskTraits(
        repository=repository,
        language=languages.most_common(1)[0][0] if languages else "other",
        fix_size=next(name for name, most in FIX_SIZES.items() if lines <= most),
        fix_lines=lines,
        fix_files=len(sources),
        visibility=task.visibility or "not stated",
        created_at=task.created_at,
        twin_of=task.twin.of if task.twin else None,
        verdict=soundness_of(task),
        flaws=task.audit.flaws if task.audit else [],
    )
    if task.has_gold_patch:
        return traits
    unknown = {"language": NO_GOLD_PATCH, "fix_size": NO_GOLD_PATCH}
    return traits.model_copy(update=unknown | {"fix_lines": None, "fix_files": None})


def outcomes_by_task(results: Iterable[AttemptResult]) -> dict[str, list[bool]]:
    """Group the outcomes of the graded attempts by task."""
    outcomes = defaultdict(list)
    for result in results:
        if result.is_graded:
            outcomes[result.task_id].append(result.outcome == "resolved")
    return outcomes


def describe_models(config: RunConfig, results: Sequence[AttemptResult]) -> str:
    """Name a run's model. For an import of several, say how many attempts each made."""
    if config.model == UNKNOWN_MODEL and config.tool:
        return f"{config.tool} (its model is not on record)"
    names = config.model.split(", ")
    made = Counter(result.model for result in results if result.model in names)
    if len(names) == 1 or not made:
        return config.model
    return ", ".join(f"{name} ({pluralize(n, 'attempt')})" for name, n in made.most_common())


def sum_costs(costs: Sequence[float | None]) -> float | None:
    """Add up costs. The total is unknown if there are none, or if any of them is unknown."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if costs and len(known) == len(costs) else None


def mean_cost(results: Iterable[AttemptResult]) -> float | None:
    """Give the mean cost of the attempts that have steps, unless one of them is unknown."""
    costs = [result.cost_usd for result in results if result.steps]
    known = [cost for cost in costs if cost is not None]
    return fmean(known) if costs and len(known) == len(costs) else None


def break_down(
    tasks: Mapping[str, TaskRecord],
    traits: Mapping[str, TaskTraits],
    results: Sequence[AttemptResult],
    scored: Sequence[ScoredAttempt],
) -> dict[str, list[Group]]:
    """Sum up the run for each repository, language, size of fix, visibility and verdict."""
    breakdowns = {}
    begun = Counter(attempt.task_id for attempt in scored)
    for dimension in DIMENSIONS:
        group_of = {task_id: getattr(each, dimension) for task_id, each in traits.items()}
        results_in, scored_in = defaultdict(list), defaultdict(list)
        asked = Counter[str]()
        for task_id, name in group_of.items():
            asked[name] += max(tasks[task_id].attempts, begun[task_id])
        for result in results:
            results_in[group_of[result.task_id]].append(result)
        for attempt in scored:
            scored_in[group_of[attempt.task_id]].append(attempt)
        if dimension == "fix_size":
            names = [name for name in (*FIX_SIZES, NO_GOLD_PATCH) if name in asked]
        else:
            names = [name for name, _ in asked.most_common()]
        breakdowns[dimension] = [
            _sum_up_group(name, results_in[name], scored_in[name], asked[name]) for name in names
        ]
    return breakdowns


def _sum_up_group(
    name: str, results: Sequence[AttemptResult], scored: Sequence[ScoredAttempt], asked: int
) -> Group:
    counted = [attempt for attempt in scored if attempt.resolved is not None]
    steps = [result.steps for result in results if result.steps]
    return Group(
        name=name,
        attempts=len(counted),
        resolved=sum(attempt.outcome == "resolved" for attempt in counted),
        uncounted=asked - len(counted),
        resolve_rate=resolve_rate(counted_outcomes(counted)),
        resolve_rate_graded=resolve_rate(graded_outcomes(counted)),
        failures=Counter(result.failure.category for result in results if result.failure),
        premature=_count_premature(results),
        flagged=sum(bool(result.flags) for result in results),
        mean_steps=fmean(steps) if steps else None,
        mean_cost_usd=mean_cost(results),
    )


def _count_premature(results: Sequence[AttemptResult]) -> int | None:
    if results and all(result.lacks_gold_patch for result in results):
        return None
    return sum(result.targeting.verdict == "premature" for result in results)
