"""The scheduler: agents and graders side by side, each with its limit, until all is done.

It works for all the runs of a batch at once, from one queue in which they take turns at each task.
A run whose provider is down or whose scaffold fails is passed over, and the others go on.
"""

import logging
import signal
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from swe_eval.errors import Cancelled, DiskFull, InfrastructureError, PullLimited
from swe_eval.runner.attempt import agent_stage, grading_stage
from swe_eval.runner.backlog import Backlog, Job, Round
from swe_eval.runner.batch_progress import BatchProgress
from swe_eval.runner.budgeting import BudgetPlanner
from swe_eval.runner.context import RunContext
from swe_eval.runner.held_jobs import HeldJobs
from swe_eval.runner.planned import Batch
from swe_eval.sandbox.disk import require_space
from swe_eval.sandbox.pool import WorkspacePool
from swe_eval.sandbox.provider import base_name
from swe_eval.store.records import AttemptResult
from swe_eval.util.formatting import dollars
from swe_eval.util.option_names import option
from swe_eval.util.parallel import Finished, WorkerThreads
from swe_eval.util.stopping import forwarding_signals

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
MAX_SCAFFOLD_ERRORS = 10
# To save the sandboxes' files. A thread that takes longer is left in its call to the engine.
CLEAN_UP_SECONDS = 8


class _Stage(NamedTuple):
    job: Job
    is_grading: bool


class Scheduler:
    """Works a backlog off. Its state belongs to the thread that calls `complete`."""

    def __init__(
        self, batch: Batch, contexts: Sequence[RunContext], backlog: Backlog, pool: WorkspacePool
    ) -> None:
        """`contexts` has one for each of the batch's runs."""
        self._batch, self._contexts, self._backlog, self._pool = batch, contexts, backlog, pool
        self._runs, self._stop_signal = batch.runs, batch.stop_signal
        self._workers = batch.options.workers
        self._graders = batch.graders or min(self._workers, pool.cpus)
        self._planner = BudgetPlanner(batch.budget, [run.costs for run in batch.runs], backlog)
        self._progress = BatchProgress(batch, backlog, self._graders)
        self._threads = WorkerThreads(self._do_stage)
        self._handed_over: deque[Job] = deque()  # by their agents, and waiting for a grader
        self._held = HeldJobs(backlog, pool, batch.sandboxes)
        self._latest_round: Round | None = None  # of the agent that was started last
        self._scaffold_errors = Counter[int]()  # in a row, by run
        self._stopped_alone: set[int] = set()  # the runs of which that has been said
        self._signals: deque[signal.Signals] = deque()
        self._interruption: BaseException | None = None  # raised once the workers have stopped

    def complete(self) -> None:
        """Do the backlog, or stop and record why. Raises for Ctrl-C and SIGTERM."""
        backlog = self._backlog
        for run in self._runs:
            run.folder.save_stopped(None)
        if backlog.done:
            log.info("Resuming: %d of %d attempts are done.", backlog.done, backlog.total)
        try:
            with forwarding_signals(self._queue_signal):
                self._work()
        except BaseException:
            self._stop_signal.halt("swe-eval itself failed.", at_once=True)
            raise
        self._record_stops()
        if self._interruption:
            raise self._interruption

    def _work(self) -> None:
        while not self._stop_signal.cancel.is_set():
            self._watch_disk()
            self._held.release_due()
            self._start_what_fits()
            if not (self._threads.running or self._waits_for_images()):
                break
            self._wait_one_tick()
            self._warn_of_stopped_runs()
            self._report_progress()
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while self._threads.running and time.monotonic() < deadline:
            self._wait_one_tick()
        if self._interruption:
            self._stop_signal.halt("It was interrupted.")
        elif self._batch.budget.limit and any(self._ready_jobs()):
            self._stop_signal.halt(self._describe_shortfall())

    def _describe_shortfall(self) -> str:
        """Say why the budget allows no more. It is stored, so it names the flag to every reader."""
        budget = self._batch.budget
        reason = f"The budget of ${budget.limit:g} has {dollars(budget.left)} left, which is"
        if any(run.stop_signal.reason for run in self._runs):
            return f"{reason} kept for the runs that stopped earlier to catch up. Resume them."
        return f"{reason} too little to take every run through another task. Raise --budget."

    def _waits_for_images(self) -> bool:
        """Say whether a batch with nothing else to do goes on waiting. Halts one that gives up."""
        has_stopped = (self._runs[job.run].stop_signal.reason for job in self._held.jobs)
        if self._interruption or all(has_stopped):
            return False
        if reason := self._held.reason_to_give_up():
            self._stop_signal.halt(reason)
        return not reason

    def _do_stage(self, stage: _Stage) -> AttemptResult | None:
        """Run one stage of one attempt, in a worker's thread."""
        task, number, place = stage.job
        run = self._contexts[place]
        do = grading_stage if stage.is_grading else agent_stage
        return do(run, task, run.folder.attempt(task.id, number))

    @property
    def _gradings(self) -> list[Job]:
        return [stage.job for stage in self._threads.running if stage.is_grading]

    @property
    def _agents(self) -> list[Job]:
        return [stage.job for stage in self._threads.running if not stage.is_grading]

    def _start_what_fits(self) -> None:
        if self._stop_signal.cancel.is_set():
            return
        self._start_gradings(self._handed_over)
        if not self._interruption:
            self._start_gradings(self._backlog.to_grade)
        while job := self._choose_next():
            self._backlog.to_run.remove(job)
            self._backlog.begun.add(job.round)
            self._latest_round = job.round
            self._threads.start(_Stage(job, is_grading=False))

    def _start_gradings(self, jobs: deque[Job]) -> None:
        while jobs and len(self._gradings) < self._graders:
            self._threads.start(_Stage(jobs.popleft(), is_grading=True))

    def _choose_next(self) -> Job | None:
        """Give the job to start now, if there is room for one."""
        job = next(self._ready_jobs(), None)
        if job and not self._agents and not self._has_room_for(job):
            # The budget allows no new round, but has kept money for the retries that wait last.
            job = next((j for j in self._ready_jobs() if j.round in self._backlog.begun), None)
        return job if job and self._has_room_for(job) else None

    def _ready_jobs(self) -> Iterator[Job]:
        """Yield the waiting jobs of the runs that can go on, in their order.

        After Ctrl-C, those are only the rest of the latest round, so that the runs end in step.
        """
        for job in self._backlog.to_run:
            stop_signal = self._runs[job.run].stop_signal
            is_wanted = not self._interruption or job.round == self._latest_round
            if is_wanted and not (stop_signal.reason or stop_signal.paused):
                yield job

    def _has_room_for(self, job: Job) -> bool:
        agents = self._agents
        # Those that wait for one provider would soon hold every worker, and starve the other runs.
        working = sum(not self._runs[agent.run].stop_signal.paused for agent in agents)
        return (
            working < self._workers
            # Agents far ahead of the graders would save no time, and would pin images on disk.
            and len(self._handed_over) < 2 * self._workers
            and self._planner.allows(job, agents, is_idle=not working)
        )

    def _queue_signal(self, number: signal.Signals) -> None:
        self._signals.append(number)
        self._threads.wake()

    def _wait_one_tick(self) -> None:
        if finished := self._threads.wait(TICK_SECONDS):
            self._on_finished(finished)
        while self._signals:
            self._on_signal(self._signals.popleft())

    def _on_signal(self, number: signal.Signals) -> None:
        if number is signal.SIGTERM:
            self._interruption = SystemExit(128 + number)
            self._stop_signal.halt("It was terminated.", at_once=True)
        elif self._interruption:
            self._stop_signal.halt("It was interrupted.", at_once=True)
        else:
            self._interruption = KeyboardInterrupt()
            rest = list(self._ready_jobs())
            more = f", and {len(rest)} more so that every run has {rest[0].task.id}" if rest else ""
            log.warning("Letting the running attempts finish%s. Ctrl-C again stops at once.", more)

    def _on_finished(self, finished: Finished[_Stage, AttemptResult | None]) -> None:
        job, is_grading = finished.item
        outcome = finished.outcome
        if not is_grading:
            self._runs[job.run].costs.settle(job.task.id, job.number, finished=outcome is None)
        if isinstance(outcome, PullLimited):
            self._held.hold(job, outcome, is_grading=is_grading)
            return
        self._held.note_finished(job)
        if outcome is None:
            self._progress.agent_pace.add(finished.seconds)
            self._handed_over.append(job)
        elif isinstance(outcome, BaseException):
            self._on_raised(outcome)
        elif outcome.outcome != "ungraded":
            if is_grading:
                self._progress.grading_pace.add(finished.seconds)
            self._on_result(job, outcome)

    def _on_raised(self, error: BaseException) -> None:
        if isinstance(error, DiskFull):
            self._stop_signal.halt(str(error), at_once=True)
        elif not isinstance(error, Cancelled):
            self._watch_disk()  # which may be the true cause
            if not self._stop_signal.cancel.is_set():
                raise error

    def _on_result(self, job: Job, result: AttemptResult) -> None:
        counts = self._backlog.counts[job.run]
        counts.done += 1
        if result.outcome == "resolved":
            counts.resolved += 1
        elif result.outcome == "error":
            counts.errors += 1
        self._watch_scaffold(job.run, result)
        self._report_progress(self._runs[job.run].prefix + _describe_outcome(result))
        self._trim_images()

    def _watch_scaffold(self, place: int, result: AttemptResult) -> None:
        """Stop a run whose scaffold keeps failing, since mending it outdates what was bought."""
        failed = result.stop_reason == "agent_error" and result.outcome == "error"
        self._scaffold_errors[place] = self._scaffold_errors[place] + 1 if failed else 0
        if self._scaffold_errors[place] >= MAX_SCAFFOLD_ERRORS:
            self._runs[place].stop_signal.halt(
                f"The scaffold failed in {MAX_SCAFFOLD_ERRORS} attempts in a row."
            )

    def _watch_disk(self) -> None:
        try:
            require_space([self._batch.output], self._batch.sandboxes.min_free_disk)
            self._pool.require_space()
        except DiskFull as error:
            self._stop_signal.halt(str(error), at_once=True)

    def _trim_images(self) -> None:
        cap = self._batch.options.disk_cap
        if cap is None or self._stop_signal.cancel.is_set():
            return
        waiting = [*self._backlog.to_grade, *self._backlog.to_run, *self._held.jobs]
        # What starts next counts as busy, since it would only pull its image again.
        upcoming = [*self._backlog.to_grade, *self._ready_jobs(), *waiting][:1]
        busy = [*self._agents, *self._gradings, *self._handed_over, *upcoming]
        try:
            self._pool.trim(cap, self._bases(busy), self._bases(waiting))
        except InfrastructureError as error:
            log.warning("No image could be removed. %s", error)

    def _bases(self, jobs: Sequence[Job]) -> set[str]:
        return {base_name(job.task, self._batch.sandboxes) for job in jobs}

    def _report_progress(self, news: str = "") -> None:
        progress = self._progress.measure(
            news,
            agents=self._agents,
            handed_over=self._handed_over,
            gradings=self._gradings,
            held=self._held,
            is_interrupted=bool(self._interruption),
        )
        self._batch.observer.on_progress(progress)

    def _warn_of_stopped_runs(self) -> None:
        """Say at once that a run has stopped while others go on, which may take hours."""
        if self._stop_signal.reason or all(run.stop_signal.reason for run in self._runs):
            return
        for place, run in enumerate(self._runs):
            if run.stop_signal.reason and place not in self._stopped_alone:
                self._stopped_alone.add(place)
                log.warning(
                    "%sStopped, and the others go on. %s", run.prefix, run.stop_signal.reason
                )

    def _record_stops(self) -> None:
        """Say and store why each run that has work left has stopped."""
        stopped = [
            (run, reason)
            for run, counts in zip(self._runs, self._backlog.counts, strict=True)
            if (reason := run.stop_signal.reason) and counts.done - counts.errors < counts.total
        ]
        if not stopped:
            return
        reasons = dict.fromkeys(
            reason if reason == self._stop_signal.reason else run.prefix + reason
            for run, reason in stopped
        )
        same_output = option("output", str(self._batch.output))
        log.warning(
            "Stopped. %s To resume, repeat the command with %s.", "\n".join(reasons), same_output
        )
        for run, reason in stopped:
            try:
                run.folder.save_stopped(reason)
            except OSError as error:  # the run would otherwise pass for one that had finished
                raise DiskFull(f"{run.folder.path} cannot be written ({error.strerror}).") from None


def _describe_outcome(result: AttemptResult) -> str:
    why = result.failure.category if result.failure else (result.error or "").partition("\n")[0]
    ending = f"{result.outcome} ({why:.200})" if why else result.outcome
    return f"{result.task_id} #{result.attempt}: {ending}"
