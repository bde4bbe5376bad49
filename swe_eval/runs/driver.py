"""The agent at work in its sandbox, and what each way of ending leaves in the attempt's folder."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from swe_eval.agent.assembly import Agent
from swe_eval.brake import Halted
from swe_eval.errors import Cancelled, InfrastructureError, ScaffoldError
from swe_eval.models.model import Stopped
from swe_eval.runs.machines.executor import MachineLost
from swe_eval.runs.machines.station import Station
from swe_eval.runs.policy import POLICY, Policy
from swe_eval.runs.revisiting.forking import Forks
from swe_eval.runs.stored.folder import AttemptFolder
from swe_eval.runs.stored.records import RunConfig
from swe_eval.sandbox.sandbox import OutOfDisk, OutOfMemory, SandboxBroken
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import Event, Stop, StopReason
from swe_eval.trajectory.log import TrajectoryLog
from swe_eval.trajectory.queries import replies
from swe_eval.wording import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Driver:
    agent: Agent
    config: RunConfig
    forks: Forks | None
    keep: bool
    streamed_attempts: int  # those numbered up to this have each event logged

    def drive(self, task: Task, attempt: AttemptFolder, station: Station) -> bool:
        """Whether there is now something to grade. Raises InfrastructureError for an `error`."""
        trajectory, failure = TrajectoryLog(attempt.trajectory_path), None
        shown = station.enter(self.config.show_tests, self.config.seed, self.keep)
        has_files = self._restore_files(attempt, station)
        try:
            self._begin(task, attempt, shown, station, trajectory)
            ending = Stopped(StopReason.SUBMITTED, "")
            try:
                search = station.find_in_changed_files
                self.agent.work(task, shown, station, trajectory, search, has_files)
            except Stopped as stopped:
                ending = stopped
                if POLICY[ending.reason] is not Policy.GRADE:
                    self._save_files(attempt, station, trajectory)
            except (Halted, Cancelled):
                self._save_files(attempt, station, trajectory)
                raise
            attempt.save_patch(*station.take_patch())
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
        if not isinstance(failure, MachineLost) and (way_in := station.leave()):
            log.info("%s #%d is kept until 'swe-eval clean': %s", task.id, attempt.number, way_in)
        if POLICY[reason] is Policy.RETRY:
            raise failure or InfrastructureError(detail)
        return POLICY[reason] is Policy.GRADE

    def _save_files(self, attempt: AttemptFolder, station: Station, log: TrajectoryLog) -> None:
        """Keep the files of an attempt that will be resumed, so that no step has to run again."""
        if self.agent.can_use_checkpoint and replies(log.events):
            with suppress(MachineLost, OSError):  # a full disk may be why the run stops
                if checkpoint := station.save_checkpoint():
                    attempt.save_checkpoint(checkpoint)

    def _restore_files(self, attempt: AttemptFolder, station: Station) -> bool:
        """Give the sandbox the files that were kept, if any were. Raises NoCheckpoint."""
        if checkpoint := attempt.take_checkpoint():
            station.restore_checkpoint(checkpoint)
        return bool(checkpoint)

    def _begin(
        self,
        task: Task,
        attempt: AttemptFolder,
        shown: list[str],
        station: Station,
        trajectory: TrajectoryLog,
    ) -> None:
        if attempt.number <= self.streamed_attempts:
            trajectory.listener = _announce
        if not trajectory.events:
            start = self.agent.start(task, attempt.number, shown, self.config.forbid_test_use)
            events = self.forks.beginning(start, station.base()) if self.forks else [start]
            trajectory.replace(events)
        name = f"{task.id} #{attempt.number}"
        if steps := len(replies(trajectory.events)):
            log.info("%s: restoring the %s that it has paid for.", name, counted(steps, "step"))
        elif trajectory.listener:
            log.info("%s begins.", name)


def _announce(event: Event) -> None:
    log.debug("%s", event.type, extra={"event": event})
