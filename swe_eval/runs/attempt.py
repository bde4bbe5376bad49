"""One attempt, from top to bottom: the agent makes a patch, it is graded, and it is diagnosed."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from swe_eval.agent.restoring import Diverged
from swe_eval.analysis.targeting.baseline import baseline_of
from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import Grade
from swe_eval.runs.batch.options import BatchOptions
from swe_eval.runs.driver import Driver
from swe_eval.runs.machines.executor import Executor
from swe_eval.runs.machines.station import Station
from swe_eval.runs.stored.folder import AttemptFolder, RunFolder
from swe_eval.runs.stored.records import AttemptResult
from swe_eval.runs.stored.results import work_out_result
from swe_eval.sandbox.checkpoint import NoCheckpoint
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


class Stages:
    """Each stage starts from the attempt's folder and ends in it, so a kill loses none before."""

    def __init__(
        self, run: RunFolder, executor: Executor, options: BatchOptions, driver: Driver | None
    ) -> None:
        """With no `driver`, the patches are given."""
        self.run, self.executor, self._options, self._driver = run, executor, options, driver
        self._records, self._price = run.tasks(), run.config().price
        self._recording = threading.Lock()

    def make_patch(self, task: Task, attempt: AttemptFolder) -> bool:
        """Whether there is now something to grade."""
        assert self._driver
        attempt.take_up(self._price)
        while True:  # each new round has less to restore
            try:
                with self._station(task, grading=False) as station:
                    return self._driver.drive(task, attempt, station)
            except NoCheckpoint as error:
                log.warning("%s #%d cannot use its saved files: %s", task.id, attempt.number, error)
            except Diverged as error:
                log.warning("%s #%d is cut back. %s", task.id, attempt.number, error)
                attempt.cut_back(error.kept, str(error))

    def grade(self, task: Task, attempt: AttemptFolder) -> None:
        attempt.clear_error()
        if attempt.grade():
            return
        with self._station(task, grading=True) as station:
            if self._driver and not self.run.baseline(task.id):
                baseline = baseline_of(self._records[task.id], station.files())
                self.run.save_baseline(task.id, baseline)
            if (patch := attempt.patch()) is None:
                attempt.save_grade(Grade(ending="sandbox_destroyed"))
            else:
                attempt.save_grade(*grade_with_left_out(station, attempt, patch))

    def diagnose(self, task: Task, attempt: AttemptFolder) -> AttemptResult:
        result = work_out_result(self.run, self._records[task.id], attempt)
        attempt.save_result(result)
        return result

    @contextmanager
    def _station(self, task: Task, *, grading: bool) -> Iterator[Station]:
        with self.executor.station(task, grading=grading) as station:
            self._require_same_base(task, station.base())
            yield station

    def _require_same_base(self, task: Task, base: str) -> None:
        """An image that is pulled late, or on another node, has not been compared yet."""
        with self._recording:
            record = self._records[task.id]
            if record.base is None:
                record = self._records[task.id] = record.model_copy(update={"base": base})
                self.run.save_task(task, record)
        each_node_builds = self._options.executor == "ray" and self._options.builds_base(task)
        if record.base != base and not each_node_builds:
            raise InfrastructureError(
                f"{task.id} began on {record.base}, and would now run on {base}. "
                "Restore that image, or use --redo."
            )


def grade_with_left_out(
    station: Station, attempt: AttemptFolder, patch: bytes
) -> tuple[Grade, str]:
    """Grade the patch. If it needs the ignored files that it left out, they become part of it."""
    ignored = attempt.left_out_patch()
    if ignored and patch.endswith(ignored):  # a kill came while they were being added
        attempt.add_left_out_to_patch()
        return station.grade(patch)
    grade, output = station.grade(patch)
    if not ignored or grade.resolved or grade.forged:
        return grade, output
    completed, completed_output = station.grade(patch + ignored)
    # The patch alone has to fail twice, or a flaky test would get a second chance.
    if not completed.resolved or station.grade(patch)[0].resolved:
        return grade, output
    attempt.add_left_out_to_patch()
    return completed, completed_output
