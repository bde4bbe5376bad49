"""Saying what a command would do."""

import logging
from collections.abc import Mapping

from swe_eval.runs.batch.backlog import Backlog
from swe_eval.runs.batch.options import BatchOptions
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import RunConfig
from swe_eval.wording import dollars

log = logging.getLogger("swe_eval.dry_run")


def tell_plan(
    run: RunFolder,
    config: RunConfig,
    backlog: Backlog,
    bases: Mapping[str, str],
    options: BatchOptions,
    spent: float | None,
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
    if spent is not None:
        lines.append(f"Spent      {dollars(spent)} so far")
    if limit := (config.scaffold or {}).get("limits", {}).get("cost_usd"):
        lines.append(f"Cost       up to about {dollars(limit * len(backlog.to_drive))} more")
    lines.append(f"Folder     {run.path} ({'resumed' if run.exists() else 'new'}; nothing written)")
    log.info("%s", "\n".join(lines).lstrip())
