"""From checked input to a finished run folder: the steps that `run` and `grade` share."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from typing import Any

from swe_eval.agents.assembly import AgentWithModel
from swe_eval.errors import InputError
from swe_eval.models.cost import CostTracker
from swe_eval.options import BatchOptions, SandboxConfig
from swe_eval.patch.paths import storable
from swe_eval.runner.audits import current_audit
from swe_eval.runner.backlog import Backlog, Job, in_fair_order
from swe_eval.runner.context import RunContext
from swe_eval.runner.fork import Forks
from swe_eval.runner.program_check import require_program_runs
from swe_eval.runner.scheduler import Scheduler
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.executors import open_pool
from swe_eval.sandbox.provider import base_name, builds_base, builds_base_early, uses_images
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.resume import Conflict, outdated_tasks, register, task_record
from swe_eval.store.run_folder import AttemptFolder, RunFolder
from swe_eval.tasks.shown_tests import choose_shown
from swe_eval.tasks.task import Task
from swe_eval.trajectory.log import bought
from swe_eval.util.formatting import dollars, format_counts, pluralize
from swe_eval.util.option_names import option
from swe_eval.util.progress import Observer
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """All that `run` or `grade` has checked and means to do."""

    folder: RunFolder
    config: RunConfig
    tasks: Sequence[Task]
    records: Mapping[str, TaskRecord]
    jobs: Sequence[Job]
    sources: Sources
    options: BatchOptions
    sandboxes: SandboxConfig
    graders: int | None  # None: as many as there are workers, or CPUs if fewer
    stop_signal: StopSignal
    costs: CostTracker
    observer: Observer

    # Of `run`.
    agent: AgentWithModel | None = None
    forks: Forks | None = None
    keep_sandboxes: bool = False
    streamed_attempts: int = 0

    # Of `grade`. The functions are called once the folder is locked.
    grades_gold: bool = False
    find_conflicts: Callable[[], Sequence[Conflict]] = field(default=lambda: ())
    store_patches: Callable[[], None] = field(default=lambda: None)
    # Whether a stored attempt is among those that it is to grade, with the same steps and patch.
    comes_back: Callable[[AttemptFolder], bool] = field(default=lambda _: False)


def run_batch(batch: Batch) -> None:
    """Make or resume the run's folder, and do the attempts that it lacks."""
    folder, options, sandboxes = batch.folder, batch.options, batch.sandboxes
    at_once = options.workers + (batch.graders or 0)
    pool = open_pool(batch.sources, sandboxes, options, batch.stop_signal.cancel, at_once)
    with closing(pool):
        jobs = in_fair_order(batch.jobs, options.seed)
        config = batch.config.model_copy(update={"isolated": pool.isolated})
        if not options.dry_run:
            needing_a_base = _tasks_needing_a_base(batch, jobs)
            pool.require_some_base(needing_a_base)
            if batch.agent and (program := batch.agent.loaded.program):
                require_program_runs(
                    program, needing_a_base, pool, sandboxes, options.workers, batch.stop_signal
                )
        bases = pool.find_bases(batch.tasks)
        records = {
            task_id: record.model_copy(update={"base": bases.get(task_id)})
            for task_id, record in batch.records.items()
        }

        with nullcontext() if options.dry_run else folder.writing():
            conflicts = batch.find_conflicts()
            outdated = outdated_tasks(folder, config, records, conflicts, redo=options.redo)
            backlog = Backlog.read(folder, jobs, outdated, has_agent=batch.agent is not None)
            if not options.dry_run:
                register(folder, config, batch.tasks, records, outdated, batch.comes_back)
            if batch.agent and folder.exists():
                _count_earlier_costs(folder, batch.costs)
            if options.dry_run:
                batch.observer.on_plan(_describe_plan(batch, backlog, bases))
                return
            if unsound := _describe_unsound(records):
                log.warning("%s", unsound)
            log.info("Writing to %s", folder.path)
            batch.store_patches()
            run = RunContext(
                folder=folder,
                config=folder.config(),  # whose price may be an earlier command's
                records=folder.tasks(),
                pool=pool,
                observer=batch.observer,
                agent=batch.agent,
                forks=batch.forks,
                keep_sandboxes=batch.keep_sandboxes,
                streamed_attempts=batch.streamed_attempts,
                grades_gold=batch.grades_gold,
            )
            graders = batch.graders or min(options.workers, pool.cpus)
            Scheduler(
                run, backlog, options, sandboxes, graders, batch.stop_signal, batch.costs
            ).complete()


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


def _tasks_needing_a_base(batch: Batch, jobs: Sequence[Job]) -> list[Task]:
    """List the tasks with work left, and those whose Dockerfile is built to see if it changed."""
    # A run that is over needs no image, and a disk cap may have removed them all.
    unfinished = Backlog.read(batch.folder, jobs, outdated=(), has_agent=False).to_grade
    built = [task for task in batch.tasks if builds_base_early(task, batch.sandboxes)]
    return [job.task for job in unfinished] + built


def _count_earlier_costs(run: RunFolder, costs: CostTracker) -> None:
    """Count what earlier commands spent on the run, on tries that came to nothing too."""
    price = run.config().price
    current = [attempt for task_id in run.tasks() for attempt in run.attempts(task_id)]
    for attempt in (*run.discarded(), *current):
        task_id, number, result = attempt.task_id, attempt.number, attempt.result()
        if result and result.cost_usd is not None:
            copied_steps = result.forked.step if result.forked else 0
            costs.count_earlier(task_id, number, result.cost_usd, result.steps - copied_steps)
        else:
            for reply in bought(attempt.events()):
                at_later_price = price.of(reply.usage) if price and reply.usage else None
                costs.count_earlier(task_id, number, reply.cost_usd or at_later_price, replies=1)
        if attempt.is_discarded:
            costs.forget_progress(task_id, number)
        else:
            costs.settle(task_id, number, finished=bool(result and result.is_graded))


def _describe_unsound(records: Mapping[str, TaskRecord]) -> str:
    """Say how many of the tasks that will count are unfair, weak or broken, if any are."""
    counted = [r for r in records.values() if r.set_aside != "invalid" and not r.not_submitted]
    verdicts = Counter(r.audit.verdict for r in counted if r.audit and r.audit.flaws)
    if not verdicts:
        return ""
    return (
        f"Not sound, but still counted: {format_counts(dict(verdicts.most_common()))} of "
        f"{pluralize(len(counted), 'task')}. 'swe-eval tasks audit' says why."
    )


def _describe_job(job: Job, record: TaskRecord) -> str:
    mark = f"  ({record.audit.verdict})" if record.audit and record.audit.flaws else ""
    return f"{job.task.id} #{job.number}{mark}"


def _describe_plan(batch: Batch, backlog: Backlog, bases: Mapping[str, str]) -> str:
    """Say what a dry run would do, and what that could cost."""
    config, costs, folder = batch.config, batch.costs, batch.folder
    records = batch.records
    unsound = _describe_unsound(records)
    lines = [unsound, ""] if unsound else []
    lines += [f"grade  {_describe_job(job, records[job.task.id])}" for job in backlog.to_grade]
    lines += [f"run    {_describe_job(job, records[job.task.id])}" for job in backlog.to_run]
    tasks = [job.task for job in (*backlog.to_grade, *backlog.to_run)]
    lacking = {base_name(task, batch.sandboxes): task for task in tasks if task.id not in bases}
    for name, task in lacking.items():
        action = "build" if builds_base(task, batch.sandboxes) else "pull"
        lines.append(f"{action:<7}{name}")
    lines += [
        "",
        f"Model      {config.model}" + (f" at {config.api_base}" if config.api_base else ""),
        f"Attempts   {len(backlog.to_run)} to run, {len(backlog.to_grade)} only to grade, "
        f"{backlog.done} done; {batch.options.workers} at once",
    ]
    if config.fork:
        lines.append(f"Forked     {config.fork}")
    if costs.total is not None:
        lines.append(f"Spent      {dollars(costs.total)} so far")
    limit = (config.scaffold or {}).get("limits", {}).get("cost_usd")
    if cost := _describe_cost(len(backlog.to_run), limit, costs):
        lines.append(f"Cost       {cost}")
    state = "resumed" if folder.exists() else "new"
    lines.append(f"Folder     {folder.path} ({state}; nothing written)")
    return "\n".join(lines).lstrip()


def _describe_cost(attempts: int, limit: float | None, costs: CostTracker) -> str | None:
    """Say the most that the attempts can cost: by their limit, or by what the budget has left."""
    left = max(costs.budget - (costs.total or 0), 0) if costs.budget else None
    if limit and (left is None or limit * attempts <= left):
        return f"up to about {dollars(limit * attempts)} more"
    if left is None or not attempts:
        return None
    text = f"up to about {dollars(left)} more, which is what {option('budget')} leaves"
    if limit:
        text += f": enough for {int(left / limit + 1e-9):,} of {attempts:,} at the cost limit"
    return text
