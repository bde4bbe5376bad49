"""One attempt, from top to bottom: the agent makes a patch, it is graded, and it is diagnosed.

The scheduler calls `agent_stage` and later `grading_stage`, so that agents and graders can each
have a limit of their own. Each step starts from the attempt's folder and ends in it, so a kill
loses none of the steps before.

Why the agent stopped decides what follows, by the table POLICY:

- It submitted, reached one of its own limits, or broke its sandbox (memory and disk included).
  That is the agent's doing, so the attempt is graded. With no patch, it is unresolved.
- The sandbox, the model or the scaffold failed. That is an `error`, which a resume tries again.
- The whole run stopped, as when its budget is spent. It is `ungraded`, and a resume goes on.
"""

import errno
import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from swe_eval.agents.replay import Diverged
from swe_eval.analysis.targeting.baseline import baseline_of
from swe_eval.errors import (
    Cancelled,
    DiskFull,
    InfrastructureError,
    InputError,
    PullLimited,
    ScaffoldError,
)
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.models.base import Stopped
from swe_eval.runner.context import RunContext
from swe_eval.sandbox.base import OutOfDisk, OutOfMemory, SandboxBroken
from swe_eval.sandbox.checkpoint import NoCheckpoint
from swe_eval.sandbox.pool import MachineLost
from swe_eval.sandbox.workspace import Workspace
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import AttemptResult
from swe_eval.store.results import work_out_result
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import POLICY, Policy, Stop, StopReason
from swe_eval.trajectory.log import TrajectoryLog, replies
from swe_eval.util.formatting import pluralize
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import Halted

log = logging.getLogger(__name__)

MACHINES_TO_TRY = 4
_Result = TypeVar("_Result")

# The errors that end an agent's work, subclasses first. POLICY says what each reason leads to.
STOP_REASONS: dict[type[Exception], StopReason] = {
    Halted: StopReason.RUN_STOPPED,
    ScaffoldError: StopReason.AGENT_ERROR,
    OutOfMemory: StopReason.OUT_OF_MEMORY,
    OutOfDisk: StopReason.OUT_OF_DISK,
    SandboxBroken: StopReason.SANDBOX_DESTROYED,
    InfrastructureError: StopReason.SANDBOX_ERROR,
}


def agent_stage(run: RunContext, task: Task, attempt: AttemptFolder) -> AttemptResult | None:
    """Let the agent work. Gives None if the attempt is now ready for `grading_stage`.

    Otherwise it gives the result: an `error`, or `ungraded` for one that a resume will go on with.
    """
    with _saving_errors(run, attempt):
        if _on_any_machine(make_patch, run, task, attempt):
            return None
    return diagnose(run, task, attempt)


def grading_stage(run: RunContext, task: Task, attempt: AttemptFolder) -> AttemptResult:
    """Grade the attempt's patch, and diagnose the attempt."""
    with _saving_errors(run, attempt):
        _on_any_machine(grade, run, task, attempt)
    return diagnose(run, task, attempt)


def make_patch(run: RunContext, task: Task, attempt: AttemptFolder) -> bool:
    """Run the agent in a fresh sandbox, and say whether there is now something to grade.

    A resumed or forked attempt gets its files from a checkpoint, or else the agent executes its
    earlier steps again. If that fails, the loop starts over with less to restore, down to nothing.
    """
    if attempt.agent_has_finished():  # and then its machine was lost
        return True
    assert run.agent
    if run.agent.can_resume:
        attempt.prepare_resume(run.config.price)  # keeps the steps that an earlier try paid for
    else:
        attempt.start_over()  # what an earlier try cost stays on record
    while True:
        try:
            with run.workspace(task, grading=False) as workspace:
                reason = run_agent(run, run.with_details(task), attempt, workspace)
            return POLICY[reason] is Policy.GRADE
        except NoCheckpoint as error:
            log.warning("%s cannot use its saved files: %s", run.name_of(attempt), error)
        except Diverged as error:  # its commands no longer do what they did
            log.warning("%s is cut back. %s", run.name_of(attempt), error)
            attempt.cut_back(error.kept, str(error))


def run_agent(
    run: RunContext, task: Task, attempt: AttemptFolder, workspace: Workspace
) -> StopReason:
    """Start the sandbox, let the agent work in it, and save its patch and why it stopped.

    Raises InfrastructureError if the attempt ends in an `error`, which a resume tries again.
    """
    trajectory = TrajectoryLog(attempt.trajectory_path)
    assert run.agent
    config, program = run.config, run.agent.program_files
    shown_tests = workspace.enter(config.show_tests, config.seed, run.keep_sandboxes, program)
    if checkpoint := attempt.take_checkpoint():
        workspace.restore_checkpoint(checkpoint)

    failure = None
    try:
        _begin_trajectory(run, task, attempt, workspace, trajectory, shown_tests)
        stop = _solve(run, task, attempt, workspace, trajectory, shown_tests, bool(checkpoint))
        attempt.save_patch(*workspace.take_patch())
    except tuple(STOP_REASONS) as error:
        reason = next(reason for kind, reason in STOP_REASONS.items() if isinstance(error, kind))
        stop, failure = Stopped(reason, str(error)), error
    # Last, so that a kill cannot leave an attempt that looks finished and has lost its patch.
    steps = len(replies(trajectory.events))
    trajectory.append(Stop(step=steps, reason=stop.reason, detail=str(stop)))

    if isinstance(failure, MachineLost):
        raise failure
    if way_in := workspace.leave():
        log.info("%s is kept until 'swe-eval clean': %s", run.name_of(attempt), way_in)
    elif run.keep_sandboxes and not failure:
        log.warning("%s: its provider does not keep sandboxes.", run.name_of(attempt))
    if POLICY[stop.reason] is Policy.RETRY:
        raise InfrastructureError(str(stop))
    return stop.reason


def grade(run: RunContext, task: Task, attempt: AttemptFolder) -> None:
    """Apply the patch in a fresh sandbox, run the hidden tests there, and save the grade."""
    attempt.clear_error()
    if attempt.grade():
        return
    with run.workspace(task, grading=True) as workspace:
        # What finding the right file by chance would take, which the verdict on targeting needs.
        if run.agent and not run.folder.baseline(task.id):
            baseline = baseline_of(run.records[task.id], workspace.files())
            run.folder.save_baseline(task.id, baseline)
        if run.grades_gold and attempt.patch() is None:  # which its solution has only now given
            attempt.save_patch(run.with_details(task).require_gold_patch(), {}, b"")
        patch = attempt.patch()
        if patch is None:  # the agent broke its sandbox before the patch could be taken
            attempt.save_grade(Grade(ending="sandbox_destroyed"))
        else:
            test = partial(grade_with_left_out, workspace, attempt, patch)
            gold = run.with_details(task).gold_patch
            run.grades.save_grade(attempt, run.name_of(attempt), workspace.base(), gold, test)


def diagnose(run: RunContext, task: Task, attempt: AttemptFolder) -> AttemptResult:
    """Work out the outcome, the kind of failure and the flags from the stored files; save them."""
    result = work_out_result(run.folder, run.records[task.id], attempt)
    attempt.save_result(result)
    return result


def grade_with_left_out(
    workspace: Workspace, attempt: AttemptFolder, patch: bytes
) -> tuple[Grade, str]:
    """Grade the patch. If it needs the ignored files that it left out, they become part of it.

    Gives the grade and the tests' output.
    """

    def run_tests(patch: bytes) -> tuple[Grade, str]:
        return workspace.call(grade_patch, patch)

    ignored = attempt.left_out_patch()
    if ignored and patch.endswith(ignored):  # a kill came while they were being added
        attempt.add_left_out_to_patch()
        return run_tests(patch)
    alone, output = run_tests(patch)
    if not ignored or alone.resolved or alone.forged:
        return alone, output
    completed, completed_output = run_tests(patch + ignored)
    # The patch alone has to fail twice, or a flaky test would get a second chance.
    if not completed.resolved or run_tests(patch)[0].resolved:
        return alone, output
    attempt.add_left_out_to_patch()
    return completed, completed_output


def _begin_trajectory(
    run: RunContext,
    task: Task,
    attempt: AttemptFolder,
    workspace: Workspace,
    trajectory: TrajectoryLog,
    shown_tests: list[str],
) -> None:
    """Record a new attempt's prompts, and the steps that it copies if it is a fork."""
    assert run.agent
    if attempt.number <= run.streamed_attempts:
        trajectory.listener = partial(run.observer.on_event, task.id, attempt.number)
    if not trajectory.events:
        start = run.agent.start(task, attempt.number, shown_tests, run.config.forbid_test_use)
        trajectory.replace(run.forks.beginning(start, workspace.base()) if run.forks else [start])
    name = run.name_of(attempt)
    if steps := len(replies(trajectory.events)):
        log.info("%s: restoring the %s that it has paid for.", name, pluralize(steps, "step"))
    elif trajectory.listener:
        log.info("%s begins.", name)


def _solve(
    run: RunContext,
    task: Task,
    attempt: AttemptFolder,
    workspace: Workspace,
    trajectory: TrajectoryLog,
    shown_tests: list[str],
    files_are_restored: bool,
) -> Stopped:
    """Let the agent ask its model and run commands until it submits or is stopped."""
    agent = run.agent
    assert agent

    def save_checkpoint() -> None:
        """Keep the files of an attempt that will be resumed, so that no step has to run again."""
        if agent.can_use_checkpoint and replies(trajectory.events):
            with suppress(MachineLost, OSError):  # a full disk may be why the run stops
                if checkpoint := workspace.save_checkpoint():
                    attempt.save_checkpoint(checkpoint)

    try:
        agent.solve(task, shown_tests, workspace, trajectory, files_are_restored)
    except Stopped as stopped:  # by a limit, by its model or by itself
        if POLICY[stopped.reason] is not Policy.GRADE:
            save_checkpoint()
        return stopped
    except (Halted, Cancelled):  # the run stops: for its budget or an outage, or by a signal
        save_checkpoint()
        raise
    return Stopped(StopReason.SUBMITTED, "")


@contextmanager
def _saving_errors(run: RunContext, attempt: AttemptFolder) -> Iterator[None]:
    """Make a failure in the block this attempt's `error`, unless the scheduler has to act on it."""
    try:
        yield
    except (InfrastructureError, InputError) as error:
        run.pool.require_space()  # which may be the true cause
        attempt.save_error(str(error))
    except (DiskFull, PullLimited):
        raise
    except Exception as error:  # a bug of ours must not take the other attempts with it
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"A disk is full ({error}). Make room on it.") from None
        attempt.save_error(redact(f"swe-eval itself failed.\n{traceback.format_exc()}"))


def _on_any_machine(
    step: Callable[[RunContext, Task, AttemptFolder], _Result],
    run: RunContext,
    task: Task,
    attempt: AttemptFolder,
) -> _Result:
    """Do `step`, and again on another machine if its own is lost."""
    for _ in range(MACHINES_TO_TRY - 1):
        try:
            return step(run, task, attempt)
        except MachineLost as error:
            log.warning("%s moves to another node. %s", run.name_of(attempt), error)
    return step(run, task, attempt)
