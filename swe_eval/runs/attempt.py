"""The two stages of an attempt: the agent makes a patch, and the hidden tests judge it."""

import logging

from swe_eval.agent.loop import Agent
from swe_eval.brake import Halted
from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import Grade
from swe_eval.runs.executor import MachineLost
from swe_eval.runs.folder import AttemptFolder
from swe_eval.runs.policy import POLICY, Policy
from swe_eval.runs.records import RunConfig
from swe_eval.runs.station import Station
from swe_eval.sandbox.sandbox import OutOfMemory, SandboxBroken
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import Stop, StopReason, replies
from swe_eval.trajectory.log import TrajectoryLog

log = logging.getLogger(__name__)


def drive_agent(
    agent: Agent,
    config: RunConfig,
    keep: bool,
    task: Task,
    attempt: AttemptFolder,
    station: Station,
) -> bool:
    """Whether there is now something to grade. Raises InfrastructureError if it is an `error`."""
    trajectory = TrajectoryLog(attempt.trajectory_path)
    shown = station.enter(config.show_tests, config.seed, keep)
    trajectory.append(agent.start(task, attempt.number, shown, config.forbid_test_use))
    failure = None
    try:
        reason, detail = agent.work(task.problem_statement, station, trajectory)
        attempt.save_patch(*station.take_patch())
    except Halted as halted:
        reason, detail = StopReason.RUN_STOPPED, str(halted)
    except OutOfMemory as error:
        reason, detail = StopReason.OUT_OF_MEMORY, str(error)
    except SandboxBroken as error:
        reason, detail = StopReason.SANDBOX_DESTROYED, str(error)
    except InfrastructureError as error:
        reason, detail, failure = StopReason.SANDBOX_ERROR, str(error), error
    # Last, so that a trajectory with a Stop always has its patch beside it.
    trajectory.append(Stop(step=len(replies(trajectory.events)), reason=reason, detail=detail))
    if not isinstance(failure, MachineLost) and (way_in := station.leave()):
        log.info("%s #%d is kept until 'swe-eval clean': %s", task.id, attempt.number, way_in)
    if POLICY[reason] is Policy.RETRY:
        raise failure or InfrastructureError(detail)
    return POLICY[reason] is Policy.GRADE


def grade_attempt(attempt: AttemptFolder, station: Station) -> None:
    if (patch := attempt.patch()) is None:
        attempt.save_grade(Grade(ending="sandbox_destroyed", protections=[]))
    else:
        attempt.save_grade(*station.grade(patch))
