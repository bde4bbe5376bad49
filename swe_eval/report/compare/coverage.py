"""What a comparison was made on: its tasks' repositories and benchmark, and what is left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from swe_eval.report.compare.answer import NamedRuns, join_names, join_sentences
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.util.files import Record
from swe_eval.util.formatting import join_with_and, pluralize

MAX_REPOSITORIES = 6  # named in a sentence

# A data set's name may be a path or a private one's, so only these publishers' are repeated.
_PUBLIC_BENCHMARK = re.compile(
    r"(?:SWE-bench|princeton-nlp|ScaleAI|scaleapi|nebius)/(?P<name>SWE-[\w-]+)", re.IGNORECASE
)


class Coverage(Record):
    """The tasks that runs are compared on. Of unpaired runs, those that any of them has."""

    tasks: int
    repositories: dict[str, int]  # tasks in each, where that is known, the most first
    benchmarks: dict[str, int]  # the same, of the public ones that a run records by name
    left_out: str  # says why there are no more, or is empty


def find_coverage(runs: NamedRuns, shared: Collection[str] | None) -> Coverage:
    """Describe the tasks of whole runs, which are paired on the `shared` ones unless it is None."""
    every = list(runs.values())
    task_ids = sorted({i for run in every for i in run.outcomes} if shared is None else shared)
    repositories = (next(filter(None, (run.repository(i) for run in every)), "") for i in task_ids)
    benchmarks = (_find_benchmark(task_id, every) for task_id in task_ids)
    return Coverage(
        tasks=len(task_ids),
        repositories=dict(Counter(filter(None, repositories)).most_common()),
        benchmarks=dict(Counter(filter(None, benchmarks)).most_common()),
        left_out=_describe_left_out(runs, shared),
    )


def _find_benchmark(task_id: str, runs: Sequence[ComparedRun]) -> str:
    for run in runs:
        dataset = run.tasks[task_id].dataset if task_id in run.tasks else None
        if dataset and (public := _PUBLIC_BENCHMARK.fullmatch(dataset.name)):
            return f"{public['name'].replace('_', ' ')} {dataset.version or ''}".strip()
    return ""


def _describe_left_out(runs: NamedRuns, shared: Collection[str] | None) -> str:
    sentences = []
    if shared is not None and any(len(run.outcomes) > len(shared) for run in runs.values()):
        counts = _count_own_tasks(runs)
        sentences.append(f"{counts}, so they are compared on the {len(shared):,} that they share.")
    if names := [name for name, run in runs.items() if run.has_unsubmitted_tasks]:
        who = join_names(names, "or")
        sentences.append(f"Tasks that {who} did not submit are left out, not counted as failures.")
    if invalid := len({task_id for run in runs.values() for task_id in run.invalid_tasks}):
        verb = "is" if invalid == 1 else "are"
        sentences.append(f"{pluralize(invalid, 'invalid task')} {verb} left out.")
    return join_sentences(sentences)


def _count_own_tasks(runs: NamedRuns) -> str:
    """Say how many tasks each run has, naming together those that have as many."""
    names_by_count = defaultdict(list)
    for name, run in runs.items():
        names_by_count[len(run.outcomes)].append(name)
    (most, first), *others = sorted(names_by_count.items(), reverse=True)
    if not others:
        return f"Each run has results for {pluralize(most, 'task')}"
    verb = "has" if len(first) == 1 else "have"
    clauses = [f"{join_names(first)} {verb} results for {pluralize(most, 'task')}"]
    clauses += (f"{join_names(names)} for {count:,}" for count, names in others)
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def describe_origins(coverage: Coverage) -> str:
    """Say which repositories and benchmarks the tasks are from, as far as that is on record."""
    repositories, benchmarks = coverage.repositories, coverage.benchmarks
    sentences = []
    if repositories:
        parts = _with_counts(repositories)[:MAX_REPOSITORIES]
        if rest := list(repositories.values())[MAX_REPOSITORIES:]:
            others = "1 other repository" if len(rest) == 1 else f"{len(rest):,} other repositories"
            parts.append(f"{others} ({sum(rest):,})")
        if unknown := coverage.tasks - sum(repositories.values()):
            parts.append(f"repositories that are not on record ({unknown:,})")
        sentences.append(f"The tasks are from {join_with_and(parts)}.")
    if list(benchmarks.values()) == [coverage.tasks]:
        sentences.append(f"All are in {next(iter(benchmarks))}.")
    elif benchmarks:
        sentences.append(f"They include tasks of {join_with_and(_with_counts(benchmarks))}.")
    return join_sentences(sentences)


def _with_counts(counts: Mapping[str, int]) -> list[str]:
    return [f"{name} ({count:,})" for name, count in counts.items()]
