"""What all the attempts of a run share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from swe_eval.agents.assembly import AgentWithModel
from swe_eval.errors import InfrastructureError
from swe_eval.patch.diff import changes_in
from swe_eval.runner.audits import current_audit
from swe_eval.runner.fork import Forks
from swe_eval.runner.shared_grades import SharedGrades
from swe_eval.sandbox.pool import WorkspacePool
from swe_eval.sandbox.workspace import Workspace
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.details import with_details
from swe_eval.tasks.task import Task
from swe_eval.util.option_names import option
from swe_eval.util.progress import Observer


@dataclass(frozen=True)
class RunContext:
    """A run's folder and settings, its agent, and the pool that its sandboxes come from."""

    folder: RunFolder
    config: RunConfig
    records: dict[str, TaskRecord]  # by task id, as they are stored
    pool: WorkspacePool
    grades: SharedGrades  # of the whole batch
    observer: Observer
    agent: AgentWithModel | None  # None: the patches are given
    forks: Forks | None
    keep_sandboxes: bool
    streamed_attempts: int  # the observer gets the events of those numbered up to this
    grades_gold: bool = False
    prefix: str = ""  # begins the messages about it, where a batch has several runs
    _detailed: dict[str, Task] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def workspace(self, task: Task, *, grading: bool) -> Iterator[Workspace]:
        """Open a workspace for the task, on the same base as the run's other attempts at it."""
        with self.pool.workspace(task, grading=grading) as workspace:
            self._require_same_base(task, workspace.base())
            if task.has_details_to_find and task.id not in self._detailed:
                self._store_details(with_details(task, workspace.details()))
            yield workspace

    def name_of(self, attempt: AttemptFolder) -> str:
        """Name one of its attempts in a message."""
        return f"{self.prefix}{attempt.task_id} #{attempt.number}"

    def with_details(self, task: Task) -> Task:
        """Give a task with what opening a workspace has found out about it."""
        return self._detailed.get(task.id, task)

    def _store_details(self, task: Task) -> None:
        """Store the patches and the test lists that running a task has given."""
        audit = current_audit(task, None)
        with self._lock:
            record, targets = self.records[task.id], task.spec.fail_to_pass
            found = {
                "fix": changes_in(task.require_gold_patch()),
                "fail_to_pass": targets,
                "shown_targets": targets if self.config.show_tests == "all" else [],
                "audit": audit.completed_by(record.audit),
            }
            self.records[task.id] = record.model_copy(update=found)
            self.folder.save_task(task, self.records[task.id])
            self._detailed[task.id] = task

    def _require_same_base(self, task: Task, base: str) -> None:
        # An image that is pulled late, or on another machine, has not been compared yet.
        with self._lock:
            record = self.records[task.id]
            if record.base is None:
                record = self.records[task.id] = record.model_copy(update={"base": base})
                self.folder.save_task_record(record)
        if record.base != base and self.pool.has_one_base(task):
            raise InfrastructureError(
                f"{task.id} began on {record.base}, and would now run on {base}. "
                f"Restore that image, or use {option('redo', True)}."
            )
