"""One attempt: sandbox, agent, patch, and then the hidden tests in a fresh sandbox."""

from swe_eval.agent.loop import Agent
from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.grading.patches import install, take_patch
from swe_eval.grading.visible_tests import choose_visible
from swe_eval.runs.folder import AttemptFolder
from swe_eval.runs.policy import POLICY, Policy
from swe_eval.runs.records import RunConfig
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import SandboxBroken
from swe_eval.trajectory.events import Stop, StopReason, replies, stop_of
from swe_eval.trajectory.log import TrajectoryLog


def run_attempt(
    attempt: AttemptFolder, environment: Environment, agent: Agent, config: RunConfig
) -> None:
    """Raises InfrastructureError for whatever is not the agent's doing."""
    if not agent_has_finished(attempt):
        attempt.start_over()
        stop = _drive_agent(attempt, environment, agent, config)
        if POLICY[stop.reason] is not Policy.GRADE:
            raise InfrastructureError(stop.detail)
    grade_attempt(attempt, environment)


def agent_has_finished(attempt: AttemptFolder) -> bool:
    stop = stop_of(attempt.events())
    return stop is not None and POLICY[stop.reason] is Policy.GRADE


def grade_attempt(attempt: AttemptFolder, environment: Environment) -> None:
    if (patch := attempt.patch()) is None:
        attempt.save_grade(Grade(ending="sandbox_destroyed"))
    else:
        attempt.save_grade(*grade_patch(environment, patch))


def _drive_agent(
    attempt: AttemptFolder, environment: Environment, agent: Agent, config: RunConfig
) -> Stop:
    task, log = environment.task, TrajectoryLog(attempt.trajectory_path)
    snapshot = environment.snapshot
    with environment.trees() as trees, environment.sandbox(network=task.spec.agent_network) as box:
        visible = choose_visible(task, trees, snapshot, config.show_tests, config.seed)
        install(box, trees, snapshot, visible.tree)
        before = box.scan()
        log.append(agent.start(task, attempt.number, visible.files, config.forbid_test_use))
        try:
            reason, detail = agent.work(task.problem_statement, box, log)
            attempt.save_patch(*take_patch(box, trees, snapshot, visible.tree, before))
        except SandboxBroken as error:
            reason, detail = StopReason.SANDBOX_DESTROYED, str(error)
        except InfrastructureError as error:
            reason, detail = StopReason.SANDBOX_ERROR, str(error)
    # Last, so that a trajectory with a Stop always has its patch beside it.
    stop = Stop(step=len(replies(log.events)), reason=reason, detail=detail)
    log.append(stop)
    return stop
