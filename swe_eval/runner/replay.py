"""`replay --execute` and `--shell`: a recorded attempt's actions, in a fresh sandbox."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from swe_eval.agents.replay import repeat
from swe_eval.errors import InputError
from swe_eval.options import SandboxConfig, TaskLocation
from swe_eval.runner.reopen import reopening
from swe_eval.sandbox.workspace import Workspace
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.as_shell import as_commands
from swe_eval.trajectory.events import Operation, Start
from swe_eval.trajectory.log import has_foreign_tools, origin_of, replies, start_of
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import join_truncated
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)


class ChangedOperation(Record):
    """A command whose output was not the same when it was executed again."""

    step: int
    then: Operation
    now: Operation


class Execution(Record):
    """How executing an attempt again compared with its record."""

    steps: int
    commands: int
    differences: list[ChangedOperation]
    differ_only_in_times: int  # or in addresses, or the names of temporary files
    same_patch: bool | None = None  # None: not every step was run, or it has no patch of ours


def execute_attempt(
    run: AnyPath,
    task_id: str,
    number: int,
    step: int | None,
    location: TaskLocation,
    sandboxes: SandboxConfig,
) -> Execution:
    """Run an attempt's recorded actions up to `step` again, and compare what they print."""
    folder = RunFolder.open(run)
    with restoring(folder, task_id, number, step, location, sandboxes) as (execution, workspace):
        stored = folder.attempt(task_id, number)
        events, patch = stored.events(), stored.patch()
        if patch is None or origin_of(events) or execution.steps < len(replies(events)):
            return execution
        same = workspace.take_patch().matches(patch, stored.left_out())
        return execution.model_copy(update={"same_patch": same})


@contextmanager
def restoring(
    run: RunFolder,
    task_id: str,
    number: int,
    step: int | None,
    location: TaskLocation,
    sandboxes: SandboxConfig,
) -> Iterator[tuple[Execution, Workspace]]:
    """Execute an attempt's actions up to `step`, and keep its sandbox open during the block."""
    record, attempt = run.find(task_id, number)
    config, events = run.config(), attempt.events()
    if not start_of(events):
        raise InputError(f"{attempt.path}: has no trajectory, so there is nothing to execute.")
    steps = len(replies(events))
    if step is None:
        step = steps
    elif step > steps:
        raise InputError(f"{option('step')}: this attempt has {steps} steps.")
    with reopening(run, {task_id: record}, location, sandboxes, threading.Event()) as reopened:
        task = reopened.environment(record).task
        with reopened.environments.workspace(task, grading=False) as workspace:
            workspace.enter(config.show_tests, config.seed, keep=False)
            log.info("%s #%d: executing %d of its %d steps again.", task_id, number, step, steps)
            until = [e for e in events if isinstance(e, Start) or e.step <= step]
            if has_foreign_tools(events) and (lost := as_commands(until)[1]):
                log.warning(
                    "Its calls to %s have no equivalent in a shell and are left out, so the files "
                    "may differ from what it had.",
                    join_truncated(sorted(lost)),
                )
            repeats = list(repeat(until, workspace, task.root, config.command_limits()))
            same = [each for each in repeats if not (each.output_differs or each.wrapped)]
            execution = Execution(
                steps=step,
                commands=len(repeats),
                differences=[
                    ChangedOperation(step=each.step, then=each.then, now=each.now)
                    for each in repeats
                    if each.output_differs
                ],
                differ_only_in_times=sum(each.then != each.now for each in same),
            )
            yield execution, workspace
