"""`tasks audit`: a verdict for each task, by each method that is asked for."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.options import AuditOptions, ModelOptions, SandboxConfig, require_option
from swe_eval.runner.audits import current_audit
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.source import SourceCommit, find_source
from swe_eval.store.audits import save_findings
from swe_eval.tasks.audit import AuditMethod, TaskFinding, TaskVerdict
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.files import Record
from swe_eval.util.option_names import option
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import Halted, StopSignal

log = logging.getLogger(__name__)


class AuditedTask(Record):
    """One task's verdict, and the findings that it follows from."""

    task_id: str
    verdict: TaskVerdict
    findings: list[TaskFinding]
    methods: list[AuditMethod]  # that were tried, now or by an earlier command
    read_old_code: bool
    errors: list[str] = []  # why a method that was asked for could not be tried


class AuditReport(Record):
    """What `tasks audit --format json` prints."""

    tasks: list[AuditedTask]


def audit_tasks(
    tasks: Sequence[Task],
    options: AuditOptions,
    access: ModelOptions,
    sandboxes: SandboxConfig,
    observer: Observer,
) -> AuditReport:
    """Read each task's text, gather the evidence that `options` ask for, and store that."""
    require_tasks(tasks)
    require_option(options.execute, option("execute", True), sandboxes.given())
    require_option(options.judge, option("judge", "MODEL"), access.given())
    auditor = _Auditor(tasks, options, observer)
    if options.execute:
        auditor.execute(sandboxes)
    return AuditReport(tasks=[auditor.result_of(task) for task in tasks])


class _Auditor:
    """Applies one method after another to some tasks, and notes where one could not be."""

    def __init__(self, tasks: Sequence[Task], options: AuditOptions, observer: Observer) -> None:
        self._tasks = tasks
        self._options = options
        self._observer = observer
        self._stop_signal = StopSignal()
        self._errors: dict[str, list[str]] = {task.id: [] for task in tasks}

    def execute(self, sandboxes: SandboxConfig) -> None:
        from swe_eval.authoring.audit.execution import audit_by_execution

        sources = Sources(self._tasks, sandboxes)
        cancel, workers = self._stop_signal.cancel, self._options.workers
        with closing(Environments(sources, sandboxes, cancel, workers)) as environments:
            environments.require_some_base(self._tasks)

            def find(task: Task) -> list[TaskFinding]:
                environments.require_space()
                environment = environments.of(replace(task, validation=None))
                return audit_by_execution(environment, self._options.repeats)

            self._apply("execution", find, "executed")

    def result_of(self, task: Task) -> AuditedTask:
        audit = current_audit(task, self._source_of(task))
        return AuditedTask(
            task_id=task.id,
            verdict=audit.verdict,
            findings=audit.findings,
            methods=audit.methods,
            read_old_code=audit.read_old_code,
            errors=self._errors[task.id],
        )

    def _source_of(self, task: Task) -> SourceCommit | None:
        if task.image_tree:
            return None
        try:
            return find_source(task)
        except InputError as error:
            self._errors[task.id].append(f"Its old code was not read. {error}")
            return None

    def _apply(
        self, method: AuditMethod, find: Callable[[Task], list[TaskFinding]], done: str
    ) -> None:
        """Store what `find` gives for each task as it is done, so an interruption loses none."""

        def work_on(task: Task) -> tuple[Task, str | None]:
            try:
                save_findings(task, method, find(task))
            except (InfrastructureError, InputError, Halted) as error:
                return task, str(error)
            return task, None

        counter = ProgressCounter(self._observer, len(self._tasks))
        workers = self._options.workers
        for task, error in in_parallel(work_on, self._tasks, workers, self._stop_signal):
            if error is not None:
                self._errors[task.id].append(f"It was not {done}. {error}")
            counter.advance(f"{task.id} {done if error is None else f'not {done}'}")
