"""From checked input to finished run folders: the steps that `run` and `grade` share."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from swe_eval.errors import InputError
from swe_eval.models.cost import CostTracker
from swe_eval.options import SandboxConfig
from swe_eval.patch.paths import storable
from swe_eval.runner.audits import current_audit
from swe_eval.runner.backlog import Backlog, Job, in_fair_order
from swe_eval.runner.budgeting import count_earlier_costs
from swe_eval.runner.context import RunContext
from swe_eval.runner.dry_run import describe_plan, describe_unsound
from swe_eval.runner.open_files import allow_open_files
from swe_eval.runner.planned import Batch, PlannedRun
from swe_eval.runner.program_check import require_program_runs
from swe_eval.runner.scheduler import Scheduler
from swe_eval.runner.shared_grades import SharedGrades
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.executors import open_pool
from swe_eval.sandbox.pool import WorkspacePool
from swe_eval.sandbox.provider import builds_base_early, uses_images
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.resume import outdated_tasks, register, task_record
from swe_eval.tasks.shown_tests import choose_shown
from swe_eval.tasks.task import Task
from swe_eval.util.formatting import dollars, join_truncated
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)


def run_batch(batch: Batch) -> None:
    """Make or resume the runs' folders, and do the attempts that they lack."""
    options, folders = batch.options, [run.folder for run in batch.runs]
    at_once = options.workers + (batch.graders or 0)
    allow_open_files(min(at_once, len(batch.jobs)))
    pool = open_pool(batch.sources, batch.sandboxes, options, batch.stop_signal.cancel, at_once)
    with closing(pool), ExitStack() as locks:
        jobs = in_fair_order(batch.jobs, options.seed)
        if not options.dry_run:
            _require_sandboxes_work(batch, jobs, pool)
        bases = pool.find_bases(batch.tasks)
        batch = replace(batch, runs=[_with_sandboxes(run, pool, bases) for run in batch.runs])

        outdated = _lock_and_find_outdated(batch, locks)
        backlog = Backlog.read(folders, jobs, outdated, has_agent=batch.runs[0].agent is not None)
        if not options.dry_run:
            for run, task_ids in zip(batch.runs, outdated, strict=True):
                register(run.folder, run.config, batch.tasks, run.records, task_ids, run.comes_back)
        _count_earlier_costs(batch)
        if options.dry_run:
            batch.observer.on_plan(describe_plan(batch, backlog, bases))
            return

        if unsound := describe_unsound(batch.runs[0].records):
            log.warning("%s", unsound)
        log.info("Writing to %s", batch.output)
        if batch.matrix and backlog.done < backlog.total:
            # It is about to be outdated, and not every ending of a batch writes a new one.
            batch.matrix.remove_comparison()
        for run in batch.runs:
            run.store_patches()
        grades = SharedGrades()
        contexts = [_open_context(run, batch, pool, grades) for run in batch.runs]
        Scheduler(batch, contexts, backlog, pool).complete()


def stored_sandbox_fields(sandboxes: SandboxConfig) -> dict[str, Any]:
    """Give the options that bear on results, as fields of a RunConfig."""
    has_images = uses_images(sandboxes)
    return {
        "sandbox": sandboxes.provider,
        "isolated": False,  # until the pool has said otherwise
        "image": sandboxes.image if has_images else None,
        "platform": sandboxes.platform if has_images else None,
        "time_multiplier": sandboxes.slowdown,
        "grading_capabilities": sandboxes.capabilities,
    }


def describe_task(task: Task, sources: Sources, config: RunConfig, attempts: int) -> TaskRecord:
    """Make the record that a run keeps of a task, with the tests that its agent is shown."""
    audit = current_audit(task, None if task.image_tree else sources.source(task))
    record = task_record(task, attempts).model_copy(update={"audit": audit})
    shown = task.spec.fail_to_pass if config.show_tests == "all" else []
    if task.image_tree:
        if config.show_tests == "half":
            raise InputError(
                f"{option('show_tests')}: a benchmark's tests cannot be halved. Use all or none."
            )
        return record.model_copy(update={"shown_targets": shown})
    if config.show_tests == "half" and task.spec.runner != "pytest":
        raise InputError(
            f"{option('show_tests')}: only pytest's tests can be halved, and {task.id} has the "
            f"runner '{task.spec.runner}'. Use all or none."
        )
    source = sources.source(task)
    if config.show_tests == "half":
        with source.open() as (trees, tree):
            shown = choose_shown(task, trees, tree, "half", config.seed).targets
    fix = {storable(path): change for path, change in sources.references[task.id].fix.items()}
    return record.model_copy(update={"commit": source.commit, "fix": fix, "shown_targets": shown})


def _require_sandboxes_work(batch: Batch, jobs: Sequence[Job], pool: WorkspacePool) -> None:
    """Raise InputError if no task can get its base, or an agent's program cannot run in one."""
    folders, sandboxes = [run.folder for run in batch.runs], batch.sandboxes
    # A run that is over needs no image, and a disk cap may have removed them all.
    unfinished = Backlog.read(folders, jobs, [()] * len(folders), has_agent=False).to_grade
    # A Dockerfile is built in any case, to see if it has changed.
    built = [task for task in batch.tasks if builds_base_early(task, sandboxes)]
    tasks = [job.task for job in unfinished] + built
    pool.require_some_base(tasks)
    by_scaffold = {run.config.scaffold_name: run.agent.loaded for run in batch.runs if run.agent}
    for loaded in by_scaffold.values():
        if loaded.program:
            workers = batch.options.workers
            require_program_runs(loaded.program, tasks, pool, sandboxes, workers, batch.stop_signal)


def _with_sandboxes(run: PlannedRun, pool: WorkspacePool, bases: Mapping[str, str]) -> PlannedRun:
    """Complete what a run stores with what only the pool can tell."""
    records = {
        task_id: record.model_copy(update={"base": bases.get(task_id)})
        for task_id, record in run.records.items()
    }
    found = {"isolated": pool.isolated, "missing_caps": pool.missing_caps}
    config = run.config.model_copy(update=found)
    return replace(run, config=config, records=records)


def _lock_and_find_outdated(batch: Batch, locks: ExitStack) -> list[set[str]]:
    """Lock the folders, and give the tasks that have to start afresh in each run.

    Raises InputError if any run cannot be resumed, before another one has been changed or made.
    """
    options, outdated = batch.options, {}
    if batch.matrix and not options.dry_run:
        locks.enter_context(batch.matrix.writing())
    for run in sorted(batch.runs, key=lambda run: not run.folder.exists()):
        if not options.dry_run:
            locks.enter_context(run.folder.writing())
        outdated[run.folder] = outdated_tasks(
            run.folder, run.config, run.records, run.find_conflicts(), redo=options.redo
        )
    return [outdated[run.folder] for run in batch.runs]


def _count_earlier_costs(batch: Batch) -> None:
    """Charge the budget with all that has been spent in the folder, also on runs not named now."""
    for run in batch.runs:
        if run.agent and run.folder.exists():
            count_earlier_costs(run.folder, run.costs)
    named = {run.folder for run in batch.runs}
    stored = batch.matrix.runs() if batch.matrix else []
    others = [run for run in stored if run not in named and run.config().command == "run"]
    before = batch.budget.spent or 0
    for other in others:
        count_earlier_costs(other, CostTracker(batch.stop_signal, batch.budget))
    if others:
        names = join_truncated(other.path.name for other in others)
        cost = (batch.budget.spent or 0) - before
        counted = f" The {dollars(cost)} spent there counts toward any budget." if cost else ""
        log.info("Also in %s, and left alone: %s.%s", batch.output, names, counted)


def _open_context(
    run: PlannedRun, batch: Batch, pool: WorkspacePool, grades: SharedGrades
) -> RunContext:
    return RunContext(
        folder=run.folder,
        config=run.folder.config(),  # whose price may be an earlier command's
        records=run.folder.tasks(),
        pool=pool,
        grades=grades,
        observer=batch.observer,
        agent=run.agent,
        forks=run.forks,
        keep_sandboxes=batch.keep_sandboxes,
        streamed_attempts=batch.streamed_attempts,
        grades_gold=run.grades_gold,
        prefix=run.prefix,
    )
