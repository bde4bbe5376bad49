"""How often a plain rule for guessing would name a file of the fix."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from posixpath import splitext

from swe_eval.analysis.mentions import (
    name_key,
    words_in,
)
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.patch.paths import is_source
from swe_eval.util.files import FORMAT_VERSION, Record


class Baseline(Record):
    """The chance that one guess at a file of the fix hits, by plain rules."""

    format: int = FORMAT_VERSION
    source_files: int  # in the languages of the fix
    at_random: float
    by_keywords: float  # the path that shares the rarest words with the problem


def baseline_of(task: TaskFacts, files: Iterable[str]) -> Baseline:
    """Work out a task's baseline from the files of its repository."""
    targets = set(task.files_to_find)
    suffixes = {splitext(path)[1] for path in task.files_to_find}
    sources = [path for path in files if splitext(path)[1] in suffixes and is_source(path)]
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
        at_random=_chance_of_hit(sources, targets),
        by_keywords=_chance_of_hit(best, targets),
    )


def commonest_file_hits(tasks: Sequence[TaskFacts]) -> list[float]:
    """Give each task's chance of a hit by guessing the file that the others' fixes change most.

    The tasks are those of one repository.
    """
    if len(tasks) < 2:
        return []
    counts = Counter(path for task in tasks for path in task.files_to_find)
    hits = []
    for task in tasks:
        others = counts - Counter(task.files_to_find)
        most = max(others.values(), default=0)
        tied = [path for path, n in others.items() if n == most]
        hits.append(_chance_of_hit(tied, set(task.files_to_find)))
    return hits


def _chance_of_hit(tied: Sequence[str], targets: set[str]) -> float:
    return len(targets.intersection(tied)) / max(len(tied), 1)
