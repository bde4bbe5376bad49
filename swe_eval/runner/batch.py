"""From checked input to a finished run folder: the steps that `run` and `grade` share."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field

from swe_eval.errors import InputError
from swe_eval.models.cost import CostTracker
from swe_eval.patch.paths import storable
from swe_eval.runner.attempt import Driver, Stages
from swe_eval.runner.backlog import Backlog, Job, in_fair_order
from swe_eval.runner.options import BatchOptions
from swe_eval.runner.scheduler import Batch
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.pool import open_executor
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.resume import Conflict, outdated_tasks, register, task_record
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.shown_tests import choose_shown
from swe_eval.tasks.task import Task
from swe_eval.util.formatting import dollars
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)

_dry_run_log = logging.getLogger("swe_eval.dry_run")


@dataclass(frozen=True)
class Work:
    config: RunConfig
    tasks: Sequence[Task]
    records: Mapping[str, TaskRecord]
    jobs: Sequence[Job]
    driver: Driver | None = None
    conflicts: Callable[[], Sequence[Conflict]] = field(default=list)
    store_patches: Callable[[], object] = field(default=list)


def launch(
    run: RunFolder,
    work: Work,
    sources: Sources,
    options: BatchOptions,
    stop_signal: StopSignal,
    costs: CostTracker,
) -> None:
    with closing(open_executor(sources, options, stop_signal.cancel)) as executor:
        jobs = in_fair_order(work.jobs, options.seed)
        config = work.config.model_copy(update={"isolated": executor.isolated})
        # A run that is over needs no image, and a disk cap may have removed them all.
        wanted = [job.task for job in Backlog.of(run, jobs, (), has_agent=False).to_grade]
        wanted += filter(options.builds_base, work.tasks)  # to see whether it has changed
        if not options.dry_run:
            executor.require_some_base(wanted)
        bases = executor.find_bases(work.tasks)
        records = {i: r.model_copy(update={"base": bases.get(i)}) for i, r in work.records.items()}

        with nullcontext() if options.dry_run else run.writing():
            outdated = outdated_tasks(run, config, records, work.conflicts(), redo=options.redo)
            backlog = Backlog.of(run, jobs, outdated, has_agent=work.driver is not None)
            if not options.dry_run:
                register(run, config, work.tasks, records, outdated)
            if work.driver and run.exists():
                costs.take_over(run)
            if options.dry_run:
                tell_plan(run, config, backlog, bases, options, costs)
                return
            log.info("Writing to %s", run.path)
            work.store_patches()
            stages = Stages(run, executor, options, work.driver)
            Batch(backlog, stages, options, stop_signal, costs).complete()


def describe_task(task: Task, sources: Sources, config: RunConfig, attempts: int) -> TaskRecord:
    record = task_record(task, attempts)
    shown = task.spec.fail_to_pass if config.show_tests == "all" else []
    if task.image_tree:
        if config.show_tests == "half":
            raise InputError("--show-tests: a benchmark's tests cannot be halved. Use all or none.")
        return record.model_copy(update={"shown_targets": shown})
    if config.show_tests == "half" and task.spec.runner != "pytest":
        raise InputError(
            f"--show-tests: only pytest's tests can be halved, and {task.id} has the runner "
            f"'{task.spec.runner}'. Use all or none."
        )
    source = sources.source(task)
    if config.show_tests == "half":
        with source.open() as (trees, tree):
            shown = choose_shown(task, trees, tree, "half", config.seed).targets
    fix = {storable(path): change for path, change in sources.references[task.id].fix.items()}
    return record.model_copy(update={"commit": source.commit, "fix": fix, "shown_targets": shown})


def tell_plan(
    run: RunFolder,
    config: RunConfig,
    backlog: Backlog,
    bases: Mapping[str, str],
    options: BatchOptions,
    costs: CostTracker,
) -> None:
    lines = [f"grade  {job.task.id} #{job.number}" for job in backlog.to_grade]
    lines += [f"run    {job.task.id} #{job.number}" for job in backlog.to_drive]
    tasks = {job.task.id: job.task for job in (*backlog.to_grade, *backlog.to_drive)}
    lacking = {options.base_name(task): task for task in tasks.values() if task.id not in bases}
    lines += [f"{'build' if options.builds_base(t) else 'pull':<7}{n}" for n, t in lacking.items()]
    lines += [
        "",
        f"Model      {config.model}" + (f" at {config.api_base}" if config.api_base else ""),
        f"Attempts   {len(backlog.to_drive)} to run, {len(backlog.to_grade)} only to grade, "
        f"{backlog.done} done; {options.workers} at once",
    ]
    if config.fork:
        lines.append(f"Forked     {config.fork}")
    if costs.total is not None:
        lines.append(f"Spent      {dollars(costs.total)} so far")
    limit = (config.scaffold or {}).get("limits", {}).get("cost_usd")
    if cost := _describe_cost(len(backlog.to_drive), limit, costs):
        lines.append(f"Cost       {cost}")
    lines.append(f"Folder     {run.path} ({'resumed' if run.exists() else 'new'}; nothing written)")
    _dry_run_log.info("%s", "\n".join(lines).lstrip())


def _describe_cost(attempts: int, limit: float | None, costs: CostTracker) -> str | None:
    """Say the most that the attempts can cost: by their limit, or by what the budget has left."""
    left = max(costs.budget - (costs.total or 0), 0) if costs.budget else None
    if limit and (left is None or limit * attempts <= left):
        return f"up to about {dollars(limit * attempts)} more"
    if left is None or not attempts:
        return None
    text = f"up to about {dollars(left)} more, which is what --budget leaves"
    if limit:
        text += f": enough for {int(left / limit + 1e-9):,} of {attempts:,} at the cost limit"
    return text
