"""Saying what a command would do."""

import logging
from collections.abc import Mapping

from swe_eval.runs.batch.backlog import Backlog
from swe_eval.runs.batch.options import BatchOptions
from swe_eval.runs.batch.spending import Spending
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
    spending: Spending,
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
    if spending.total is not None:
        lines.append(f"Spent      {dollars(spending.total)} so far")
    limit = (config.scaffold or {}).get("limits", {}).get("cost_usd")
    if cost := _describe_cost(len(backlog.to_drive), limit, spending):
        lines.append(f"Cost       {cost}")
    lines.append(f"Folder     {run.path} ({'resumed' if run.exists() else 'new'}; nothing written)")
    log.info("%s", "\n".join(lines).lstrip())


def _describe_cost(attempts: int, limit: float | None, spending: Spending) -> str | None:
    """Say the most that the attempts can cost: by their limit, or by what the budget has left."""
    left = max(spending.budget - (spending.total or 0), 0) if spending.budget else None
    if limit and (left is None or limit * attempts <= left):
        return f"up to about {dollars(limit * attempts)} more"
    if left is None or not attempts:
        return None
    text = f"up to about {dollars(left)} more, which is what --budget leaves"
    if limit:
        text += f": enough for {int(left / limit + 1e-9):,} of {attempts:,} at the cost limit"
    return text
