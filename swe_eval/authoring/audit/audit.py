"""`tasks audit`: a verdict for each task, by each method that is asked for."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from swe_eval.analysis.audit.runs import with_other_runs
from swe_eval.analysis.audit.task_text import TaskText
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.options import AuditOptions, ModelOptions, SandboxConfig, require_option
from swe_eval.runner.audits import current_audit
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.source import SourceCommit, find_source
from swe_eval.store.audits import AuditedTask, AuditReport, save_audit, stored_audit
from swe_eval.store.other_runs import read_other_runs
from swe_eval.tasks.details import UnfitTask
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.option_names import option
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import Halted, StopSignal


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
    if options.others:
        auditor.compare_runs(options.others)
    # The judge comes first, so that a wrong name or key shows before hours of execution.
    cost = auditor.judge(options.judge, access) if options.judge else None
    if options.execute:
        auditor.execute(sandboxes)
    return AuditReport(tasks=[auditor.result_of(task) for task in tasks], judge_cost_usd=cost)


class _Auditor:
    """Applies one method after another to some tasks, and notes where one could not be."""

    def __init__(self, tasks: Sequence[Task], options: AuditOptions, observer: Observer) -> None:
        self._tasks = tasks
        self._options = options
        self._observer = observer
        self._errors: dict[str, list[str]] = {task.id: [] for task in tasks}

    def compare_runs(self, paths: Sequence[Path]) -> None:
        texts = {task.id: TaskText.of(task, None) for task in self._tasks}
        others = read_other_runs(paths, texts, {task.id: task for task in self._tasks})
        for task in self._tasks:
            audit = stored_audit(task.content_hash, task.audit_path)
            updated = with_other_runs(audit, others[task.id], task.spec.fail_to_pass)
            if updated != audit:
                save_audit(task, updated)

    def judge(self, name: str, access: ModelOptions) -> float | None:
        """Have a model read each task, and give what that cost."""
        from swe_eval.authoring.audit.judge import judge_task
        from swe_eval.models.factory import create_one_shot_model

        stop_signal = StopSignal()  # its own, since a spent budget is no reason not to execute
        model = create_one_shot_model(name, access, stop_signal, given_as="judge")
        self._do_each(self._tasks, partial(judge_task, model), "judged", stop_signal)
        return model.spent

    def execute(self, sandboxes: SandboxConfig) -> None:
        from swe_eval.authoring.audit.execution import audit_by_execution
        from swe_eval.authoring.validate import record_unfit

        sources = Sources(self._tasks, sandboxes)
        stop_signal = StopSignal()
        cancel, workers = stop_signal.cancel, self._options.workers
        with closing(Environments(sources, sandboxes, cancel, workers)) as environments:
            environments.require_some_base(self._tasks)

            def execute(task: Task) -> None:
                environments.require_space()
                try:
                    environment = environments.of(replace(task, validation=None))
                except UnfitTask as error:
                    if task.refusal:  # which is no fault of the task's
                        raise
                    record_unfit(task, error.problem)
                    return
                findings, tried = audit_by_execution(environment, self._options.repeats)
                audit = stored_audit(task.content_hash, task.audit_path)
                audit = audit.with_findings("execution", findings)
                save_audit(task, audit.model_copy(update={"wrong_fixes_tried": tried}))

            self._do_each(environments.ready_first(self._tasks), execute, "executed", stop_signal)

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

    def _do_each(
        self,
        tasks: Sequence[Task],
        work: Callable[[Task], None],
        done: str,
        stop_signal: StopSignal,
    ) -> None:
        """Do `work`, which stores what it finds, on each task. One that fails stops no other."""

        def work_on(task: Task) -> tuple[Task, str | None]:
            try:
                work(task)
            except Halted as error:
                return task, stop_signal.reason or str(error)
            except (InfrastructureError, InputError) as error:
                return task, str(error)
            return task, None

        counter = ProgressCounter(self._observer, len(self._tasks))
        workers = self._options.workers
        for task, error in in_parallel(work_on, tasks, workers, stop_signal):
            if error is not None:
                self._errors[task.id].append(f"It was not {done}. {error}")
            counter.advance(f"{task.id} {done if error is None else f'not {done}'}")
