"""The `tasks audit` command."""

from dataclasses import replace

from typer import Exit, echo

from swe_eval.cli.flags import Tasks, load_chosen, with_flags
from swe_eval.cli.progress import showing_progress
from swe_eval.options import AuditOptions, ModelOptions, SandboxConfig, TaskChoice


@with_flags
def audit(
    tasks: Tasks,
    options: AuditOptions,
    choice: TaskChoice,
    sandboxes: SandboxConfig,
    access: ModelOptions,
) -> None:
    """Find the tasks that are unfair, weak or broken.

    Example: swe-eval tasks audit verified --with trajectories/first
    """
    from swe_eval.authoring.audit.audit import audit_tasks

    if not options.execute:
        sandboxes = replace(sandboxes, mirror=None)  # which may come from the environment
    with showing_progress() as observer:
        report = audit_tasks(load_chosen(tasks, choice), options, access, sandboxes, observer)
    echo(report.model_dump_json(indent=2))
    raise Exit(1 if any(task.errors for task in report.tasks) else 0)
