"""From checked input to a finished run folder: the steps that `run` and `grade` share."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field

from swe_eval.brake import Brake
from swe_eval.runs.attempt import Stages
from swe_eval.runs.batch.backlog import Backlog, Job, in_fair_order
from swe_eval.runs.batch.dry_run import tell_plan
from swe_eval.runs.batch.options import BatchOptions
from swe_eval.runs.batch.scheduler import Batch
from swe_eval.runs.batch.spending import Spending
from swe_eval.runs.driver import Driver
from swe_eval.runs.machines.executor import open_executor
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import RunConfig, TaskRecord
from swe_eval.runs.stored.registration import Conflict, outdated_tasks, register
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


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
    brake: Brake,
    spending: Spending,
) -> None:
    with closing(open_executor(sources, options, brake.cancel)) as executor:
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
                spending.take_over(run)
            if options.dry_run:
                tell_plan(run, config, backlog, bases, options, spending)
                return
            log.info("Writing to %s", run.path)
            work.store_patches()
            stages = Stages(run, executor, options, work.driver)
            Batch(backlog, stages, options, brake, spending).complete()
