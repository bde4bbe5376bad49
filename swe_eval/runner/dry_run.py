"""What a dry run says: the attempts in their order, and the most that they can cost."""

from collections import Counter
from collections.abc import Mapping, Sequence

from swe_eval.models.cost import Budget
from swe_eval.runner.backlog import Backlog, Job
from swe_eval.runner.planned import Batch, PlannedRun
from swe_eval.sandbox.provider import base_name, builds_base
from swe_eval.store.records import TaskRecord
from swe_eval.util.formatting import dollars, format_counts, pluralize
from swe_eval.util.option_names import option


def describe_plan(batch: Batch, backlog: Backlog, bases: Mapping[str, str]) -> str:
    """Say what a batch would do, and what that could cost."""
    first, budget = batch.runs[0], batch.budget
    unsound = describe_unsound(first.records)
    lines = [unsound, ""] if unsound else []
    lines += [f"grade  {_describe_job(job, batch.runs[job.run])}" for job in backlog.to_grade]
    lines += [f"run    {_describe_job(job, batch.runs[job.run])}" for job in backlog.to_run]
    tasks = [job.task for job in (*backlog.to_grade, *backlog.to_run)]
    lacking = {base_name(task, batch.sandboxes): task for task in tasks if task.id not in bases}
    for name, task in lacking.items():
        action = "build" if builds_base(task, batch.sandboxes) else "pull"
        lines.append(f"{action:<7}{name}")
    lines.append("")
    if batch.matrix:
        for place, run in enumerate(batch.runs):
            lines += _describe_run(run, place, backlog)
    else:
        lines.append(f"Model      {_describe_model(first)}")
    lines.append(
        f"Attempts   {len(backlog.to_run)} to run, {len(backlog.to_grade)} only to grade, "
        f"{backlog.done} done; {batch.options.workers} at once"
    )
    if first.config.fork:
        lines.append(f"Forked     {first.config.fork}")
    if budget.spent is not None:
        lines.append(f"Spent      {dollars(budget.spent)} so far")
    paid = [batch.runs[job.run] for job in backlog.to_run if not batch.runs[job.run].costs.is_free]
    if cost := describe_cost([run.costs.cost_limit for run in paid], budget):
        lines.append(f"Cost       {cost}")
    folder = batch.matrix or first.folder
    state = "resumed" if folder.exists() else "new"
    lines.append(f"Folder     {folder.path} ({state}; nothing written)")
    return "\n".join(lines).lstrip()


def describe_unsound(records: Mapping[str, TaskRecord]) -> str:
    """Say how many of the tasks that will count are unfair, weak or broken, if any are."""
    counted = [r for r in records.values() if r.set_aside != "invalid" and not r.not_submitted]
    verdicts = Counter(r.audit.verdict for r in counted if r.audit and r.audit.flaws)
    if not verdicts:
        return ""
    return (
        f"Not sound, but still counted: {format_counts(dict(verdicts.most_common()))} of "
        f"{pluralize(len(counted), 'task')}. 'swe-eval tasks audit' says why."
    )


def describe_cost(limits: Sequence[float | None], budget: Budget) -> str | None:
    """Say the most that attempts with these cost limits can cost, or that the budget has left."""
    if not limits:
        return None
    known = [limit for limit in limits if limit]
    all_have_limits = len(known) == len(limits)
    if all_have_limits and budget.covers(sum(known)):
        return f"up to about {dollars(sum(known))} more"
    if budget.left is None:
        return f"no upper limit. Set one with {option('budget')}"
    text = f"up to about {dollars(budget.left)} more, which is what {option('budget')} leaves"
    if all_have_limits:
        enough_for = int(budget.left / (sum(known) / len(known)) + 1e-9)
        text += f": enough for {enough_for:,} of {len(limits):,} at the cost limit"
    return text


def _describe_job(job: Job, run: PlannedRun) -> str:
    audit = run.records[job.task.id].audit
    mark = f"  ({audit.verdict})" if audit and audit.flaws else ""
    return f"{run.prefix}{job.task.id} #{job.number}{mark}"


def _describe_model(run: PlannedRun) -> str:
    return run.config.model + (f" at {run.config.api_base}" if run.config.api_base else "")


def _describe_run(run: PlannedRun, place: int, backlog: Backlog) -> list[str]:
    """Say what one run of a matrix is, and its part of the work and of the cost."""
    to_run = sum(job.run == place for job in backlog.to_run)
    facts = [f"{to_run} to run", f"{backlog.counts[place].done} done"]
    if run.costs.total is not None:
        facts.append(f"{dollars(run.costs.total)} spent")
    if to_run and run.costs.cost_limit and not run.costs.is_free:
        facts.append(f"up to about {dollars(to_run * run.costs.cost_limit)} more")
    return [
        f"Run        {run.folder.path.name} ({'resumed' if run.folder.exists() else 'new'})",
        f"             {_describe_model(run)}, with the scaffold {run.config.scaffold_name}",
        f"             {', '.join(facts)}",
    ]
