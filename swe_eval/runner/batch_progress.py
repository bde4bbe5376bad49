"""How far a batch has come, and how much time and money the rest of it will take."""

from collections import Counter
from collections.abc import Collection, Iterable

from swe_eval.runner.backlog import Backlog, Job
from swe_eval.runner.held_jobs import HeldJobs
from swe_eval.runner.planned import Batch
from swe_eval.util.progress import AttemptCounts, Progress, RunProgress


class Pace:
    """The mean time that a stage has taken."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._count = 0

    def add(self, seconds: float) -> None:
        self._seconds += seconds
        self._count += 1

    def seconds_for(self, waiting: int, running: int, at_once: int) -> float:
        """Estimate how long these will take, if those that are running are half done."""
        if not self._count or not waiting + running:
            return 0
        least_rounds = 1 if waiting else 0.5
        rounds = max((waiting + running / 2) / at_once, least_rounds)
        return rounds * self._seconds / self._count


class BatchProgress:
    """Turns the scheduler's state into the Progress that an observer gets."""

    def __init__(self, batch: Batch, backlog: Backlog, graders: int) -> None:
        self._batch, self._backlog, self._graders = batch, backlog, graders
        self.agent_pace, self.grading_pace = Pace(), Pace()

    def measure(
        self,
        news: str,
        *,
        agents: Collection[Job],
        handed_over: Collection[Job],
        gradings: Collection[Job],
        held: HeldJobs,
        is_interrupted: bool,
    ) -> Progress:
        batch, backlog = self._batch, self._backlog
        running, grading = _count_by_run(agents), _count_by_run([*handed_over, *gradings])
        awaiting_image = _count_by_run(held.jobs)
        runs = tuple(
            RunProgress(
                name=run.folder.path.name,
                done=counts.done,
                total=counts.total,
                attempts=AttemptCounts(
                    running[n], grading[n], counts.resolved, counts.errors, awaiting_image[n]
                ),
                spent=run.costs.total,
                paused=run.stop_signal.paused,
                stopped=run.stop_signal.reason,
            )
            for n, (run, counts) in enumerate(zip(batch.runs, backlog.counts, strict=True))
        )
        to_run = [job for job in (*backlog.to_run, *held.agents) if not runs[job.run].stopped]
        to_grade = len(to_run) + len(agents) + len(handed_over) + len(backlog.to_grade)
        seconds_left = max(
            self.agent_pace.seconds_for(len(to_run), len(agents), batch.options.workers),
            self.grading_pace.seconds_for(to_grade, len(gradings), self._graders),
        )
        is_stopping = is_interrupted or all(run.stopped for run in runs)
        is_waiting = awaiting_image or any(run.paused for run in runs)
        return Progress(
            done=backlog.done,
            total=backlog.total,
            news=news,
            attempts=AttemptCounts(
                running=running.total(),
                grading=grading.total(),
                resolved=sum(counts.resolved for counts in backlog.counts),
                errors=sum(counts.errors for counts in backlog.counts),
                awaiting_image=awaiting_image.total(),
            ),
            spent=batch.budget.spent,
            projected=None if is_stopping else self._project(_count_by_run([*agents, *to_run])),
            seconds_left=None if is_stopping or is_waiting else seconds_left,
            paused=all(run.paused for run in runs),
            runs=runs if batch.matrix else (),
        )

    def _project(self, attempts_left: Counter[int]) -> float | None:
        """Estimate the total once these attempts are over, going by each run's finished ones."""
        if (total := self._batch.budget.spent) is None:
            return None
        for place, attempts in attempts_left.items():
            costs = self._batch.runs[place].costs
            if (mean := costs.mean_cost()) is None:
                return None
            total += costs.still_to_pay(attempts, mean)
        return total


def _count_by_run(jobs: Iterable[Job]) -> Counter[int]:
    return Counter(job.run for job in jobs)
