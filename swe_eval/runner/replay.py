"""`replay --execute` and `--shell`: a recorded attempt's actions, in a fresh sandbox."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from swe_eval.agents.replay import repeat
from swe_eval.errors import InputError
from swe_eval.runner.reopen import reopening
from swe_eval.sandbox.workspace import Workspace
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Operation, Start
from swe_eval.trajectory.log import origin_of, replies, start_of
from swe_eval.util.files import AnyPath, Record

log = logging.getLogger(__name__)


class ChangedOperation(Record):
    step: int
    then: Operation
    now: Operation


class Execution(Record):
    steps: int
    commands: int
    differences: list[ChangedOperation]
    differ_only_in_times: int  # or in addresses, or the names of temporary files
    same_patch: bool | None = None  # None: not every step was run, or it has no patch of ours


def execute_again(
    run: AnyPath,
    task: str,
    *,
    attempt: int = 1,
    step: int | None = None,
    tasks: AnyPath | None = None,
    **more: Any,
) -> Execution:
    """Run an attempt's recorded actions up to `step` again, and compare what they print.

    The other arguments are the command's long options, such as sandbox="local".
    """
    folder = RunFolder.open(run)
    with restoring(folder, task, attempt, step, tasks, more) as (execution, workspace):
        stored = folder.attempt(task, attempt)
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
    tasks: AnyPath | None,
    more: dict[str, Any],
) -> Iterator[tuple[Execution, Workspace]]:
    record, attempt = run.find(task_id, number)
    config, events = run.config(), attempt.events()
    if not start_of(events):
        raise InputError(f"{attempt.path}: has no trajectory, so there is nothing to execute.")
    if (steps := len(replies(events))) < (step := steps if step is None else step):
        raise InputError(f"--step: this attempt has {steps} steps.")
    with reopening(run, {task_id: record}, tasks, more, threading.Event()) as reopened:
        task = reopened.environment(record).task
        with reopened.environments.workspace(task, grading=False) as workspace:
            workspace.enter(config.show_tests, config.seed, keep=False)
            log.info("%s #%d: executing %d of its %d steps again.", task_id, number, step, steps)
            until = [e for e in events if isinstance(e, Start) or e.step <= step]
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
