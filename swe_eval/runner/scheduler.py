"""The scheduler: agents and graders side by side, each with its limit, until all is done."""

import logging
import signal
import threading
import time
from collections import deque
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import NamedTuple

from swe_eval.errors import Cancelled, DiskFull, InfrastructureError
from swe_eval.models.cost import CostTracker
from swe_eval.runner.attempt import Stages, do_stage
from swe_eval.runner.backlog import Backlog, Job
from swe_eval.runner.options import BatchOptions
from swe_eval.store.records import AttemptResult
from swe_eval.util.formatting import dollars, pluralize
from swe_eval.util.stopping import StopSignal, forwarding_signals

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
HEARTBEAT_SECONDS = 60
MAX_SCAFFOLD_ERRORS = 10
# To save the sandboxes' files. A thread that takes longer is left in its call to the engine.
CLEAN_UP_SECONDS = 8


@dataclass(frozen=True)
class Progress:
    total: int
    done: int  # graded, or ended in error
    resolved: int
    errors: int
    running: int
    grading: int
    spent: float | None
    projected: float | None
    seconds_left: float | None
    paused: bool

    def __str__(self) -> str:
        parts = [f"{self.running} running", f"{self.grading} grading", f"{self.resolved} resolved"]
        parts.append(pluralize(self.errors, "error"))
        if self.spent is not None:
            projected = f" of about {dollars(self.projected)}" if self.projected else ""
            parts.append(dollars(self.spent) + projected * (self.done < self.total))
        if self.paused:
            parts.append("paused: the provider is down")
        elif self.seconds_left:
            parts.append(f"about {_duration(self.seconds_left)} left")
        return ", ".join(parts)


class Pace:
    """The mean time that a stage has taken."""

    def __init__(self) -> None:
        self._seconds, self._count = 0.0, 0

    def add(self, seconds: float) -> None:
        self._seconds += seconds
        self._count += 1

    def seconds_for(self, waiting: int, running: int, at_once: int) -> float:
        if not self._count or not waiting + running:
            return 0
        rounds = max((waiting + running / 2) / at_once, 1 if waiting else 0.5)
        return rounds * self._seconds / self._count


def outcome_line(result: AttemptResult) -> str:
    why = result.failure.category if result.failure else (result.error or "").partition("\n")[0]
    ending = f"{result.outcome} ({why:.200})" if why else result.outcome
    return f"{result.task_id} #{result.attempt}: {ending}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


class _Ended(NamedTuple):
    job: Job
    grading: bool
    outcome: AttemptResult | BaseException | None
    seconds: float


class Batch:
    """Its state belongs to the thread that calls `complete`. Workers only send it messages."""

    def __init__(
        self,
        backlog: Backlog,
        stages: Stages,
        options: BatchOptions,
        stop_signal: StopSignal,
        costs: CostTracker,
    ) -> None:
        self._backlog, self._stages = backlog, stages
        self._run, self._executor = stages.run, stages.executor
        self._options, self._stop_signal, self._spending = options, stop_signal, costs
        self._graders = options.graders or min(options.workers, self._executor.cpus)
        self._driving: list[Job] = []
        self._handed_over: deque[Job] = deque()
        self._grading: list[Job] = []
        self._driving_pace, self._grading_pace = Pace(), Pace()
        self._messages = SimpleQueue[_Ended | signal.Signals]()
        self._errors = 0
        self._scaffold_errors = 0  # in a row
        self._raised: BaseException | None = None  # once the workers have stopped
        self._last_line = time.monotonic()

    def complete(self) -> None:
        backlog, run = self._backlog, self._run
        run.save_stopped(None)
        if backlog.done:
            log.info("Resuming: %d of %d attempts are done.", backlog.done, backlog.total)
        try:
            with forwarding_signals(self._messages.put):
                self._work()
        except BaseException:
            self._stop_signal.halt("swe-eval itself failed.", at_once=True)
            raise
        finally:
            log.debug("Over.", extra={"progress": None})
        if self._stop_signal.reason and backlog.done - self._errors < backlog.total:
            self._tell_stopped(self._stop_signal.reason)
        if self._raised:
            raise self._raised

    def _work(self) -> None:
        while not self._stop_signal.cancel.is_set():
            self._watch_disk()
            self._start_what_fits()
            if not self._driving and not self._grading:
                break
            self._receive(TICK_SECONDS)
            self._tell_progress()
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while (self._driving or self._grading) and time.monotonic() < deadline:
            self._receive(TICK_SECONDS)
        if self._raised:
            self._stop_signal.halt("It was interrupted.")

    def _start_what_fits(self) -> None:
        if self._stop_signal.cancel.is_set():
            return
        for queue in (self._handed_over, deque() if self._raised else self._backlog.to_grade):
            while queue and len(self._grading) < self._graders:
                self._start(queue.popleft(), grading=True)
        while self._backlog.to_drive and self._has_room_for_agent():
            self._start(self._backlog.to_drive.popleft(), grading=False)

    def _has_room_for_agent(self) -> bool:
        workers = self._options.workers
        return (
            not (self._raised or self._stop_signal.reason or self._stop_signal.paused)
            and len(self._driving) < workers
            # Agents far ahead of the graders would save no time, and would pin images on disk.
            and len(self._handed_over) < 2 * workers
            and self._spending.allows_another(len(self._driving))
        )

    def _start(self, job: Job, *, grading: bool) -> None:
        def work() -> None:
            began = time.monotonic()
            outcome: AttemptResult | BaseException | None
            try:
                outcome = do_stage(self._stages, job, grading=grading)
            except BaseException as error:
                outcome = error
            self._messages.put(_Ended(job, grading, outcome, time.monotonic() - began))

        (self._grading if grading else self._driving).append(job)
        threading.Thread(target=work, daemon=True).start()

    def _receive(self, seconds: float) -> None:
        try:
            message = self._messages.get(timeout=seconds)
        except Empty:
            return
        if isinstance(message, _Ended):
            self._on_ended(*message)
        elif message is signal.SIGTERM:
            self._raised = SystemExit(128 + message)
            self._stop_signal.halt("It was terminated.", at_once=True)
        elif self._raised:
            self._stop_signal.halt("It was interrupted.", at_once=True)
        else:
            self._raised = KeyboardInterrupt()
            log.warning("Letting the running attempts finish. Ctrl-C again stops at once.")

    def _on_ended(
        self, job: Job, grading: bool, outcome: AttemptResult | BaseException | None, seconds: float
    ) -> None:
        (self._grading if grading else self._driving).remove(job)
        if not grading:
            attempt = self._run.attempt(job.task.id, job.number)
            self._spending.settle(attempt, finished=outcome is None)
        if outcome is None:
            self._driving_pace.add(seconds)
            self._handed_over.append(job)
        elif isinstance(outcome, DiskFull):
            self._stop_signal.halt(str(outcome), at_once=True)
        elif isinstance(outcome, BaseException):
            if not isinstance(outcome, Cancelled):
                self._watch_disk()
                if not self._stop_signal.cancel.is_set():
                    raise outcome
        elif outcome.outcome != "ungraded":
            self._backlog.done += 1
            self._backlog.resolved += outcome.outcome == "resolved"
            self._errors += outcome.outcome == "error"
            self._watch_scaffold(outcome)
            if grading:
                self._grading_pace.add(seconds)
            self._tell_progress(outcome_line(outcome))
            self._trim_images()

    def _watch_scaffold(self, result: AttemptResult) -> None:
        """Mending a plug-in outdates the steps that were bought with it."""
        failed = result.stop_reason == "agent_error" and result.outcome == "error"
        self._scaffold_errors = self._scaffold_errors + 1 if failed else 0
        if self._scaffold_errors >= MAX_SCAFFOLD_ERRORS:
            self._stop_signal.halt(
                f"The scaffold failed in {MAX_SCAFFOLD_ERRORS} attempts in a row."
            )

    def _watch_disk(self) -> None:
        try:
            self._options.require_space([self._run.path])
            self._executor.require_space()
        except DiskFull as error:
            self._stop_signal.halt(str(error), at_once=True)

    def _trim_images(self) -> None:
        if self._options.disk_cap is None or self._stop_signal.cancel.is_set():
            return
        name, backlog = self._options.base_name, self._backlog
        waiting = [*backlog.to_grade, *backlog.to_drive]
        # What starts next would only pull its image again.
        busy = (*self._driving, *self._handed_over, *self._grading, *waiting[:1])
        try:
            self._executor.trim({name(job.task) for job in busy}, {name(j.task) for j in waiting})
        except InfrastructureError as error:
            log.warning("No image could be removed. %s", error)

    def _tell_progress(self, news: str = "") -> None:
        backlog, now = self._backlog, time.monotonic()
        driving, waiting = len(self._driving), len(backlog.to_drive)
        to_grade = waiting + driving + len(self._handed_over) + len(backlog.to_grade)
        seconds_left = max(
            self._driving_pace.seconds_for(waiting, driving, self._options.workers),
            self._grading_pace.seconds_for(to_grade, len(self._grading), self._graders),
        )
        progress = Progress(
            total=backlog.total,
            done=backlog.done,
            resolved=backlog.resolved,
            errors=self._errors,
            running=driving,
            grading=len(self._handed_over) + len(self._grading),
            spent=self._spending.total,
            projected=self._spending.projected(driving, waiting),
            seconds_left=None if self._raised or self._stop_signal.reason else seconds_left,
            paused=self._stop_signal.paused,
        )
        level = logging.DEBUG
        if news or now - self._last_line > HEARTBEAT_SECONDS:
            level, self._last_line = logging.INFO, now
        count = f"[{progress.done}/{progress.total}]"
        headline = f"{count} {news}" if news else ""
        line = f"{headline} | {progress}" if news else f"{count} {progress}"
        log.log(level, "%s", line, extra={"progress": progress, "headline": headline})

    def _tell_stopped(self, reason: str) -> None:
        log.warning("Stopped. %s To resume, repeat the command with -o %s.", reason, self._run.path)
        try:
            self._run.save_stopped(reason)
        except OSError as error:  # the run would otherwise pass for one that had finished
            raise DiskFull(f"{self._run.path} cannot be written ({error.strerror}).") from None
