"""One attempt, from top to bottom: the agent makes a patch, it is graded, and it is diagnosed."""

import errno
import logging
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from swe_eval.agents.assembly import Agent
from swe_eval.agents.replay import Diverged
from swe_eval.analysis.targeting.verdict import baseline_of
from swe_eval.errors import Cancelled, DiskFull, InfrastructureError, InputError, ScaffoldError
from swe_eval.grading.grade import Grade
from swe_eval.models.base import Stopped
from swe_eval.runner.backlog import Job
from swe_eval.runner.fork import Forks
from swe_eval.runner.options import BatchOptions
from swe_eval.sandbox.base import OutOfDisk, OutOfMemory, SandboxBroken
from swe_eval.sandbox.checkpoint import NoCheckpoint
from swe_eval.sandbox.pool import Executor, MachineLost
from swe_eval.sandbox.workspace import Workspace
from swe_eval.store.records import AttemptResult, RunConfig
from swe_eval.store.results import work_out_result
from swe_eval.store.run_folder import AttemptFolder, RunFolder
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import POLICY, Event, Policy, Stop, StopReason
from swe_eval.trajectory.log import TrajectoryLog, replies
from swe_eval.util.formatting import pluralize
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import Halted

log = logging.getLogger(__name__)

MACHINES_TO_TRY = 4


@dataclass(frozen=True)
class Driver:
    agent: Agent
    config: RunConfig
    forks: Forks | None
    keep: bool
    streamed_attempts: int  # those numbered up to this have each event logged

    def drive(self, task: Task, attempt: AttemptFolder, workspace: Workspace) -> bool:
        """Whether there is now something to grade. Raises InfrastructureError for an `error`."""
        trajectory, failure = TrajectoryLog(attempt.trajectory_path), None
        shown = workspace.enter(self.config.show_tests, self.config.seed, self.keep)
        has_files = self._restore_files(attempt, workspace)
        try:
            self._begin(task, attempt, shown, workspace, trajectory)
            ending = Stopped(StopReason.SUBMITTED, "")
            try:
                search = workspace.find_in_changed_files
                self.agent.work(task, shown, workspace, trajectory, search, has_files)
            except Stopped as stopped:
                ending = stopped
                if POLICY[ending.reason] is not Policy.GRADE:
                    self._save_files(attempt, workspace, trajectory)
            except (Halted, Cancelled):
                self._save_files(attempt, workspace, trajectory)
                raise
            attempt.save_patch(*workspace.take_patch())
        except Halted as halted:
            ending = Stopped(StopReason.RUN_STOPPED, str(halted))
        except ScaffoldError as error:
            ending = Stopped(StopReason.AGENT_ERROR, str(error))
        except OutOfMemory as error:
            ending = Stopped(StopReason.OUT_OF_MEMORY, str(error))
        except OutOfDisk as error:
            ending = Stopped(StopReason.OUT_OF_DISK, str(error))
        except SandboxBroken as error:
            ending = Stopped(StopReason.SANDBOX_DESTROYED, str(error))
        except InfrastructureError as error:
            ending, failure = Stopped(StopReason.SANDBOX_ERROR, str(error)), error
        # Last, so that a trajectory with a Stop always has its patch beside it.
        step, reason, detail = len(replies(trajectory.events)), ending.reason, str(ending)
        trajectory.append(Stop(step=step, reason=reason, detail=detail))
        if not isinstance(failure, MachineLost) and (way_in := workspace.leave()):
            log.info("%s #%d is kept until 'swe-eval clean': %s", task.id, attempt.number, way_in)
        if POLICY[reason] is Policy.RETRY:
            raise failure or InfrastructureError(detail)
        return POLICY[reason] is Policy.GRADE

    def _save_files(self, attempt: AttemptFolder, workspace: Workspace, log: TrajectoryLog) -> None:
        """Keep the files of an attempt that will be resumed, so that no step has to run again."""
        if self.agent.can_use_checkpoint and replies(log.events):
            with suppress(MachineLost, OSError):  # a full disk may be why the run stops
                if checkpoint := workspace.save_checkpoint():
                    attempt.save_checkpoint(checkpoint)

    def _restore_files(self, attempt: AttemptFolder, workspace: Workspace) -> bool:
        """Give the sandbox the files that were kept, if any were. Raises NoCheckpoint."""
        if checkpoint := attempt.take_checkpoint():
            workspace.restore_checkpoint(checkpoint)
        return bool(checkpoint)

    def _begin(
        self,
        task: Task,
        attempt: AttemptFolder,
        shown: list[str],
        workspace: Workspace,
        trajectory: TrajectoryLog,
    ) -> None:
        if attempt.number <= self.streamed_attempts:
            trajectory.listener = _announce
        if not trajectory.events:
            start = self.agent.start(task, attempt.number, shown, self.config.forbid_test_use)
            events = self.forks.beginning(start, workspace.base()) if self.forks else [start]
            trajectory.replace(events)
        name = f"{task.id} #{attempt.number}"
        if steps := len(replies(trajectory.events)):
            log.info("%s: restoring the %s that it has paid for.", name, pluralize(steps, "step"))
        elif trajectory.listener:
            log.info("%s begins.", name)


def _announce(event: Event) -> None:
    log.debug("%s", event.type, extra={"event": event})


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
                with self._workspace(task, grading=False) as workspace:
                    return self._driver.drive(task, attempt, workspace)
            except NoCheckpoint as error:
                log.warning("%s #%d cannot use its saved files: %s", task.id, attempt.number, error)
            except Diverged as error:
                log.warning("%s #%d is cut back. %s", task.id, attempt.number, error)
                attempt.cut_back(error.kept, str(error))

    def grade(self, task: Task, attempt: AttemptFolder) -> None:
        attempt.clear_error()
        if attempt.grade():
            return
        with self._workspace(task, grading=True) as workspace:
            if self._driver and not self.run.baseline(task.id):
                baseline = baseline_of(self._records[task.id], workspace.files())
                self.run.save_baseline(task.id, baseline)
            if (patch := attempt.patch()) is None:
                attempt.save_grade(Grade(ending="sandbox_destroyed"))
            else:
                attempt.save_grade(*grade_with_left_out(workspace, attempt, patch))

    def diagnose(self, task: Task, attempt: AttemptFolder) -> AttemptResult:
        result = work_out_result(self.run, self._records[task.id], attempt)
        attempt.save_result(result)
        return result

    @contextmanager
    def _workspace(self, task: Task, *, grading: bool) -> Iterator[Workspace]:
        with self.executor.workspace(task, grading=grading) as workspace:
            self._require_same_base(task, workspace.base())
            yield workspace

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
    workspace: Workspace, attempt: AttemptFolder, patch: bytes
) -> tuple[Grade, str]:
    """Grade the patch. If it needs the ignored files that it left out, they become part of it."""
    ignored = attempt.left_out_patch()
    if ignored and patch.endswith(ignored):  # a kill came while they were being added
        attempt.add_left_out_to_patch()
        return workspace.grade(patch)
    grade, output = workspace.grade(patch)
    if not ignored or grade.resolved or grade.forged:
        return grade, output
    completed, completed_output = workspace.grade(patch + ignored)
    # The patch alone has to fail twice, or a flaky test would get a second chance.
    if not completed.resolved or workspace.grade(patch)[0].resolved:
        return grade, output
    attempt.add_left_out_to_patch()
    return completed, completed_output


def do_stage(stages: Stages, job: Job, *, grading: bool) -> AttemptResult | None:
    """The attempt's result, or None if it is now ready for grading."""
    attempt = stages.run.attempt(job.task.id, job.number)
    try:
        if _on_some_machine(stages, job.task, attempt, grading):
            return None
    except (InfrastructureError, InputError) as error:
        stages.executor.require_space()  # which may be the true cause
        attempt.save_error(str(error))
    except DiskFull:
        raise
    except Exception as error:  # a bug of ours must not take the other attempts with it
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"A disk is full ({error}). Make room on it.") from None
        attempt.save_error(redact(f"swe-eval itself failed.\n{traceback.format_exc()}"))
    return stages.diagnose(job.task, attempt)


def _on_some_machine(
    stages: Stages, task: Task, attempt: AttemptFolder, grading: bool
) -> bool | None:
    stage = stages.grade if grading else stages.make_patch
    for _ in range(MACHINES_TO_TRY - 1):
        try:
            return stage(task, attempt)
        except MachineLost as error:
            if not grading and attempt.agent_has_finished():
                return True
            log.warning("%s #%d moves to another node. %s", task.id, attempt.number, error)
    return stage(task, attempt)
