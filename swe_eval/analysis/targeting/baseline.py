"""How often a file of the fix is hit by someone who knows nothing of the repository."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from posixpath import splitext

from swe_eval.analysis.case import TaskFacts
from swe_eval.analysis.mentions import name_key, words_in
from swe_eval.files import FORMAT_VERSION, Record
from swe_eval.tasks.paths import is_source


class Baseline(Record):
    """The chance that one guess hits."""

    format: int = FORMAT_VERSION
    source_files: int  # in the languages of the fix
    at_random: float
    by_keywords: float  # the path that shares the rarest words with the problem


def baseline_of(task: TaskFacts, files: Iterable[str]) -> Baseline:
    targets, kinds = set(task.files_to_find), {splitext(path)[1] for path in task.files_to_find}
    sources = [path for path in files if splitext(path)[1] in kinds and is_source(path)]
    asked = set(map(name_key, words_in(task.problem_statement)))
    shared = {p: asked.intersection(map(name_key, words_in(splitext(p)[0]))) for p in sources}
    counts = Counter(word for words in shared.values() for word in words)
    scores = {
        path: math.fsum(math.log(len(sources) / counts[word]) for word in words)
        for path, words in shared.items()
    }
    top = max(scores.values(), default=0)
    best = [path for path, score in scores.items() if score == top]
    return Baseline(
        source_files=len(sources),
        at_random=_share(sources, targets),
        by_keywords=_share(best, targets),
    )


def commonest_file_hits(tasks: Sequence[TaskFacts]) -> list[float]:
    """For each task of one repository, by the file that the other tasks' fixes change most."""
    counts, hits = Counter(path for task in tasks for path in task.files_to_find), []
    for task in tasks if len(tasks) > 1 else ():
        others = counts - Counter(task.files_to_find)
        most = max(others.values(), default=0)
        tied = [path for path, n in others.items() if n == most]
        hits.append(_share(tied, set(task.files_to_find)))
    return hits


def _share(tied: Sequence[str], targets: set[str]) -> float:
    return len(targets.intersection(tied)) / max(len(tied), 1)
