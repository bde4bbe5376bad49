"""The environments of a stored run's tasks, for executing its attempts again."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from swe_eval.files import AnyPath, validated
from swe_eval.runs.machines.environments import Environments
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.revisiting.stored_tasks import require_same_base, require_unchanged, tasks_from
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import RunConfig, TaskRecord
from swe_eval.runs.stored.registration import task_record
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.machine import Machine
from swe_eval.tasks.task import Task


@dataclass(frozen=True)
class Reopened:
    config: RunConfig
    tasks: Mapping[str, Task]
    environments: Environments
    accepts_any_base: bool

    def environment(self, record: TaskRecord) -> Environment:
        environment = self.environments.of(self.tasks[record.id])
        if not self.accepts_any_base:
            require_same_base(record, environment.base)
        return environment


@contextmanager
def reopening(
    run: RunFolder,
    records: Mapping[str, TaskRecord],
    source: AnyPath | None,
    options: Mapping[str, Any],
    cancel: threading.Event,
    workers: int = 1,
) -> Iterator[Reopened]:
    """`options` replace the run's own. Raises InputError if a task is not what it was."""
    given = {name: value for name, value in options.items() if value is not None}
    place = {name: given.pop(name, None) for name in ("split", "scripts")}
    tasks, config = tasks_from(run.path, source, ids=list(records), **place), run.config()
    kept = {"sandbox", "image", "platform", "time_multiplier"}
    machine = validated(
        Machine, config.model_dump(include=kept, exclude_none=True) | given, "options"
    )
    sources = Sources(tasks, machine, run.path)
    for task in tasks:
        now = task_record(task, 1).model_copy(update={"commit": sources.commit(task)})
        require_unchanged(run, records[task.id], now)
    with closing(Environments(sources, machine, cancel, workers)) as environments:
        environments.require_some_base(tasks)
        any_base = bool(given.keys() & {"sandbox", "image"})
        yield Reopened(config, {task.id: task for task in tasks}, environments, any_base)
