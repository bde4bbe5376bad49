"""What a batch still has to do, going by its run folder."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import fair_order
from swe_eval.tasks.task import Task


class Job(NamedTuple):
    task: Task
    number: int


def in_fair_order(jobs: Sequence[Job], seed: int) -> list[Job]:
    """First attempts come first, so that a run cut short has touched as many tasks as it could."""
    tasks = fair_order({job.task.id: job.task for job in jobs}.values(), seed)
    places = {task.id: place for place, task in enumerate(tasks)}
    return sorted(jobs, key=lambda job: (job.number, places[job.task.id]))


@dataclass
class Backlog:
    total: int
    done: int = 0
    resolved: int = 0
    to_drive: deque[Job] = field(default_factory=deque)
    to_grade: deque[Job] = field(default_factory=deque)  # they have a patch from before

    @classmethod
    def of(
        cls, run: RunFolder, jobs: Sequence[Job], outdated: Collection[str], *, has_agent: bool
    ) -> Self:
        backlog, last = cls(len(jobs)), []
        for job in jobs:
            attempt, current = run.attempt(job.task.id, job.number), job.task.id not in outdated
            result = attempt.result() if current else None
            if result and result.is_graded:
                backlog.done += 1
                backlog.resolved += result.outcome == "resolved"
            elif not has_agent or (current and attempt.agent_has_finished()):
                backlog.to_grade.append(job)
            elif result and result.stop_reason == "agent_error":
                last.append(job)  # they are likely to fail again, which may stop the batch
            else:
                backlog.to_drive.append(job)
        backlog.to_drive += last
        return backlog
