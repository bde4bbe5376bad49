"""`tasks prepare`: pulling images and building environments ahead of a run."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.files import validated
from swe_eval.runs.machines.environments import BUILDS_AT_ONCE, Environments
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.parallel import in_parallel
from swe_eval.sandbox.machine import Machine
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


def prepare(
    tasks: Sequence[Task], *, workers: int = BUILDS_AT_ONCE, **more: Any
) -> dict[str, str | None]:
    """Make each task's environment ready. Gives, by id, None or why that failed.

    The arguments are the command's long options, such as mirror="registry.example".
    """
    require_tasks(tasks)
    machine, cancel = validated(Machine, more, "options"), threading.Event()
    with closing(
        Environments(Sources(tasks, machine), machine, cancel, workers, workers)
    ) as environments:

        def build(task: Task) -> tuple[str, str | None]:
            try:
                environments.require_space()
                environments.of(task)
            except (InfrastructureError, InputError) as error:
                return task.id, str(error)
            return task.id, None

        failures = {}
        for done, (task_id, failure) in enumerate(in_parallel(build, tasks, workers, cancel), 1):
            log.info(
                "[%d/%d] %s %s", done, len(tasks), task_id, "failed" if failure else "is ready"
            )
            failures[task_id] = failure
    return {task.id: failures[task.id] for task in tasks}
