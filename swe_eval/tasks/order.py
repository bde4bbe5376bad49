"""A seeded order of tasks in which every beginning is a fair sample."""

import random
from collections import defaultdict
from collections.abc import Iterable

from swe_eval.tasks.task import Task


def fair_order(tasks: Iterable[Task], seed: int) -> list[Task]:
    """Each repository's tasks are shuffled, and spread evenly from a random offset."""
    repositories = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.id):
        repositories[task.repository_folder or task.spec.repo].append(task)
    chance, placed = random.Random(seed), []
    for members in repositories.values():
        chance.shuffle(members)
        offset = chance.random()
        placed += [((rank + offset) / len(members), task) for rank, task in enumerate(members)]
    return [task for _, task in sorted(placed, key=lambda pair: pair[0])]
