"""What kind of task each is, and a run's results by kind."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from posixpath import splitext
from statistics import fmean

from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.files import Record
from swe_eval.report.scoring import ScoredAttempt, counted_outcomes, graded_outcomes
from swe_eval.runs.stored.records import AttemptResult, TaskRecord
from swe_eval.tasks.diffs import read_diff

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
_BY_ENDING = {ending: name for name, endings in _LANGUAGES.items() for ending in endings.split()}
FIX_SIZES = {"1 to 4 lines": 4, "5 to 14 lines": 14, "15 to 49 lines": 49, "50 lines or more": None}
DIMENSIONS = {
    "repository": "repository",
    "language": "language",
    "fix_size": "size of fix",
    "visibility": "visibility",
}


class TaskTraits(Record):
    repository: str
    language: str
    fix_size: str
    fix_lines: int  # added and removed, in source files
    fix_files: int
    visibility: str
    created_at: date | None = None
    twin_of: str | None = None


class Group(Record):
    name: str
    attempts: int  # that are in the resolve rate
    resolved: int
    uncounted: int  # unfinished and not started
    resolve_rate: Rate | None
    resolve_rate_graded: Rate | None = None
    failures: dict[str, int]
    premature: int
    flagged: int
    mean_steps: float | None
    mean_cost_usd: float | None


def repository_names(tasks: Mapping[str, TaskRecord]) -> dict[str, str]:
    """By task. With no host or folder of someone's machine, and numbered if two are alike."""
    names, taken = dict[str, str](), Counter[str]()
    for task in tasks.values():
        if (repo := _normal(task.repo)) not in names:
            address = re.fullmatch(r"(?:(?!file:)\w+://[^/]+/|[\w.-]+@[\w.-]+:)(.+)", repo)
            parts = re.split(r"[/\\]", address[1] if address else repo)
            name = "/".join(parts[-2:] if address or task.family else parts[-1:])
            taken[name] += 1
            names[repo] = name if taken[name] == 1 else f"{name} ({taken[name]})"
    return {task_id: names[_normal(task.repo)] for task_id, task in tasks.items()}


def _normal(repo: str) -> str:
    return repo.rstrip("/").removesuffix(".git").rstrip("/")


def traits_of(task: TaskRecord, repository: str, gold_patch: bytes) -> TaskTraits:
    sources, diffs = task.fix_sources, read_diff(gold_patch)
    lines = sum(len(diffs[path].added + diffs[path].removed) for path in sources if path in diffs)
    languages = Counter(filter(None, (_BY_ENDING.get(splitext(path)[1]) for path in sources)))
    return TaskTraits(
        repository=repository,
        language=max(languages, key=languages.__getitem__, default="other"),
        fix_size=next(name for name, most in FIX_SIZES.items() if not most or lines <= most),
        fix_lines=lines,
        fix_files=len(sources),
        visibility=task.visibility or "not stated",
        created_at=task.created_at,
        twin_of=task.twin.of if task.twin else None,
    )


def outcomes_by_task(results: Iterable[AttemptResult]) -> dict[str, list[bool]]:
    """Group the outcomes of the graded attempts by task."""
    outcomes = defaultdict(list)
    for result in results:
        if result.is_graded:
            outcomes[result.task_id].append(result.outcome == "resolved")
    return outcomes


def mean_cost(results: Iterable[AttemptResult]) -> float | None:
    costs = [result.cost_usd for result in results if result.steps]
    return fmean(cost or 0 for cost in costs) if costs and None not in costs else None


def break_down(
    tasks: Mapping[str, TaskRecord],
    traits: Mapping[str, TaskTraits],
    results: Sequence[AttemptResult],
    scored: Sequence[ScoredAttempt],
) -> dict[str, list[Group]]:
    """Sum up the run for each repository, language, size of fix and visibility."""
    breakdowns = {}
    begun = Counter(attempt.task_id for attempt in scored)
    for dimension in DIMENSIONS:
        group_of = {task_id: getattr(each, dimension) for task_id, each in traits.items()}
        results_in, scored_in, asked = defaultdict(list), defaultdict(list), Counter[str]()
        for task_id, name in group_of.items():
            asked[name] += max(tasks[task_id].attempts, begun[task_id])
        for result in results:
            results_in[group_of[result.task_id]].append(result)
        for attempt in scored:
            scored_in[group_of[attempt.task_id]].append(attempt)
        names = [name for name, _ in asked.most_common()]
        names = [name for name in FIX_SIZES if name in asked] if dimension == "fix_size" else names
        breakdowns[dimension] = [
            _group(name, results_in[name], scored_in[name], asked[name]) for name in names
        ]
    return breakdowns


def _group(
    name: str, results: Sequence[AttemptResult], scored: Sequence[ScoredAttempt], asked: int
) -> Group:
    counted = [attempt for attempt in scored if attempt.resolved is not None]
    return Group(
        name=name,
        attempts=len(counted),
        resolved=sum(attempt.outcome == "resolved" for attempt in counted),
        uncounted=asked - len(counted),
        resolve_rate=resolve_rate(counted_outcomes(counted)),
        resolve_rate_graded=resolve_rate(graded_outcomes(counted)),
        failures=Counter(result.failure.category for result in results if result.failure),
        premature=sum(result.targeting.verdict == "premature" for result in results),
        flagged=sum(bool(result.flags) for result in results),
        mean_steps=fmean(steps) if (steps := [r.steps for r in results if r.steps]) else None,
        mean_cost_usd=mean_cost(results),
    )
