"""The attempts that a batch is to have, their order, and which of them are still to do."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import fair_order
from swe_eval.tasks.task import Task

# A task's id and an attempt's number. Runs are compared on the rounds that all of them have.
Round = tuple[str, int]


class Job(NamedTuple):
    """One attempt that a batch is to have."""

    task: Task
    number: int
    run: int = 0  # its place among the batch's runs

    @property
    def round(self) -> Round:
        return self.task.id, self.number


def in_fair_order(jobs: Sequence[Job], seed: int) -> list[Job]:
    """Order jobs so that a batch cut short has touched as many tasks as it could, in every run.

    First attempts come first, and the runs take turns at each task.
    """
    tasks = fair_order({job.task.id: job.task for job in jobs}.values(), seed)
    places = {task.id: place for place, task in enumerate(tasks)}
    return sorted(jobs, key=lambda job: (job.number, places[job.task.id], job.run))


@dataclass
class RunCounts:
    """How many attempts a run is to have, and how those that are over have ended."""

    total: int = 0
    done: int = 0  # graded, or ended in error
    resolved: int = 0
    errors: int = 0


@dataclass
class Backlog:
    """What a batch has done, and what it still has to do."""

    counts: list[RunCounts]  # of each run
    to_run: deque[Job] = field(default_factory=deque)
    to_grade: deque[Job] = field(default_factory=deque)  # they have a patch from before
    begun: set[Round] = field(default_factory=set)  # in at least one run

    @classmethod
    def read(
        cls,
        folders: Sequence[RunFolder],
        jobs: Sequence[Job],
        outdated: Sequence[Collection[str]],
        *,
        has_agent: bool,
    ) -> Self:
        """Sort `jobs` by what the runs' folders hold. Each run's `outdated` tasks start anew."""
        backlog = cls([RunCounts() for _ in folders])
        to_run = []
        likely_to_fail = []  # these go last, since they may stop their run
        for job in jobs:
            attempt = folders[job.run].attempt(job.task.id, job.number)
            counts = backlog.counts[job.run]
            counts.total += 1
            is_current = job.task.id not in outdated[job.run]
            if is_current and attempt.path.exists():
                backlog.begun.add(job.round)
            result = attempt.result() if is_current else None
            if result and result.is_graded:
                counts.done += 1
                if result.outcome == "resolved":
                    counts.resolved += 1
            elif not has_agent or (is_current and attempt.agent_has_finished()):
                backlog.to_grade.append(job)
            elif result and result.stop_reason == "agent_error":
                likely_to_fail.append(job)
            else:
                to_run.append(job)
        # The runs that are behind catch up before any run takes a new task.
        to_run.sort(key=lambda job: job.round not in backlog.begun)
        backlog.to_run += [*to_run, *likely_to_fail]
        return backlog

    @property
    def total(self) -> int:
        return sum(counts.total for counts in self.counts)

    @property
    def done(self) -> int:
        return sum(counts.done for counts in self.counts)
