"""What kind of task each is, and a run's results by kind."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from posixpath import splitext
from statistics import fmean

from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.files import Record
from swe_eval.runs.records import AttemptResult, TaskRecord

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


class Group(Record):
    name: str
    attempts: int
    resolved: int
    uncounted: int  # errors, ungraded and not started
    resolve_rate: Rate | None
    failures: dict[str, int]
    premature: int
    flagged: int
    mean_steps: float | None
    mean_cost_usd: float | None


def repository_of(task: TaskRecord) -> str:
    """Without a host, or the folders of someone's machine."""
    parts = re.split("[/:]", task.repo.rstrip("/").removesuffix(".git").rstrip("/"))
    return "/".join(parts[-2:] if task.family or ":" in task.repo else parts[-1:])


def traits_of(task: TaskRecord, gold_patch: bytes) -> TaskTraits:
    sources, lines = task.fix_sources, 0
    for part in re.split(r"(?m)^(?=--- .*\n\+\+\+ )", gold_patch.decode(errors="replace")):
        *names, body = ["", "", *part.split("\n", 2)][-3:]
        if any(path in name for path in sources for name in names):
            lines += len(re.findall(r"(?m)^[+-]", body))
    languages = Counter(filter(None, (_BY_ENDING.get(splitext(path)[1]) for path in sources)))
    return TaskTraits(
        repository=repository_of(task),
        language=max(languages, key=languages.__getitem__, default="other"),
        fix_size=next(name for name, most in FIX_SIZES.items() if not most or lines <= most),
        fix_lines=lines,
        fix_files=len(sources),
        visibility=task.visibility or "not stated",
    )


def outcomes_by_task(results: Iterable[AttemptResult]) -> dict[str, list[bool]]:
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
) -> dict[str, list[Group]]:
    breakdowns = {}
    for dimension in DIMENSIONS:
        members, asked = defaultdict(list), Counter[str]()
        for task_id, each in traits.items():
            asked[getattr(each, dimension)] += tasks[task_id].attempts
        for result in results:
            members[getattr(traits[result.task_id], dimension)].append(result)
        names = [name for name, _ in asked.most_common()]
        names = [name for name in FIX_SIZES if name in asked] if dimension == "fix_size" else names
        breakdowns[dimension] = [_group(name, members[name], asked[name]) for name in names]
    return breakdowns


def _group(name: str, results: Sequence[AttemptResult], asked: int) -> Group:
    graded = [result for result in results if result.is_graded]
    return Group(
        name=name,
        attempts=len(graded),
        resolved=sum(result.outcome == "resolved" for result in graded),
        uncounted=max(asked, len(results)) - len(graded),
        resolve_rate=resolve_rate(outcomes_by_task(graded)),
        failures=Counter(result.failure.category for result in graded if result.failure),
        premature=sum(result.targeting.verdict == "premature" for result in results),
        flagged=sum(bool(result.flags) for result in results),
        mean_steps=fmean(r.steps for r in graded) if any(r.steps for r in graded) else None,
        mean_cost_usd=mean_cost(graded),
    )
