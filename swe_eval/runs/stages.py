"""Doing one stage of one attempt, so that whatever goes wrong ends up in the right place."""

import errno
import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from swe_eval.agent.repetition import Diverged
from swe_eval.analysis.targeting.baseline import baseline_of
from swe_eval.errors import DiskFull, InfrastructureError, InputError
from swe_eval.redaction import redact
from swe_eval.runs.attempt import grade_attempt
from swe_eval.runs.backlog import Job
from swe_eval.runs.executor import Executor, MachineLost
from swe_eval.runs.folder import AttemptFolder, RunFolder
from swe_eval.runs.options import BatchOptions
from swe_eval.runs.records import AttemptResult
from swe_eval.runs.results import work_out_result
from swe_eval.runs.station import Station
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

Drive = Callable[[Task, AttemptFolder, Station], bool]

MACHINES_TO_TRY = 4


class Stages:
    def __init__(
        self, run: RunFolder, executor: Executor, options: BatchOptions, drive: Drive | None
    ) -> None:
        self._run, self._executor, self._options, self._drive = run, executor, options, drive
        self._records, self._price = run.tasks(), run.config().price
        self._recording = threading.Lock()

    def do(self, job: Job, *, grading: bool) -> AttemptResult | None:
        """The attempt's result, or None if it is now ready for grading."""
        attempt = self._run.attempt(job.task.id, job.number)
        try:
            if self._on_some_machine(job.task, attempt, grading):
                return None
        except (InfrastructureError, InputError, Diverged) as error:
            self._executor.require_space()  # which may be the true cause
            attempt.save_error(str(error))
        except DiskFull:
            raise
        except Exception as error:  # a bug of ours must not take the other attempts with it
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull(f"A disk is full ({error}). Make room on it.") from None
            attempt.save_error(redact(f"swe-eval itself failed.\n{traceback.format_exc()}"))
        result = work_out_result(self._run, self._records[job.task.id], attempt)
        attempt.save_result(result)
        return result

    def _on_some_machine(self, task: Task, attempt: AttemptFolder, grading: bool) -> bool:
        for _ in range(MACHINES_TO_TRY - 1):
            try:
                return self._at_station(task, attempt, grading)
            except MachineLost as error:
                if not grading and attempt.agent_has_finished():
                    return True
                log.warning("%s #%d moves to another node. %s", task.id, attempt.number, error)
        return self._at_station(task, attempt, grading)

    def _at_station(self, task: Task, attempt: AttemptFolder, grading: bool) -> bool:
        if self._drive and not grading:
            attempt.take_up(self._price)
            return self._drive_agent(self._drive, task, attempt)
        attempt.clear_error()
        if not attempt.grade():
            with self._station(task, grading=True) as station:
                if self._drive and not self._run.baseline(task.id):
                    baseline = baseline_of(self._records[task.id], station.files())
                    self._run.save_baseline(task.id, baseline)
                grade_attempt(attempt, station)
        return False

    def _drive_agent(self, drive: Drive, task: Task, attempt: AttemptFolder) -> bool:
        try:
            with self._station(task, grading=False) as station:
                return drive(task, attempt, station)
        except Diverged as error:
            log.warning("%s #%d starts over. %s", task.id, attempt.number, error)
        attempt.start_over()
        with self._station(task, grading=False) as station:
            return drive(task, attempt, station)

    @contextmanager
    def _station(self, task: Task, *, grading: bool) -> Iterator[Station]:
        with self._executor.station(task, grading=grading) as station:
            self._require_same_base(task, station.base())
            yield station

    def _require_same_base(self, task: Task, base: str) -> None:
        """An image that is pulled late, or on another node, has not been compared yet."""
        with self._recording:
            record = self._records[task.id]
            if record.base is None:
                record = self._records[task.id] = record.model_copy(update={"base": base})
                self._run.save_task(task, record)
        each_node_builds = self._options.executor == "ray" and self._options.builds_base(task)
        if record.base != base and not each_node_builds:
            raise InfrastructureError(
                f"{task.id} began on {record.base}, and would now run on {base}. "
                "Restore that image, or use --redo."
            )
