"""The `tasks audit` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from swe_eval.cli.flags import Tasks, load_chosen, with_flags
from swe_eval.cli.progress import showing_progress
from swe_eval.cli.report import FormatOption, name_page
from swe_eval.options import AuditOptions, ModelOptions, SandboxConfig, TaskChoice


@with_flags
def audit(
    tasks: Tasks,
    options: AuditOptions,
    choice: TaskChoice,
    sandboxes: SandboxConfig,
    access: ModelOptions,
    format: FormatOption = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="In place of stdout.")
    ] = None,
) -> None:
    """Find the tasks that are unfair, weak or broken.

    Example: swe-eval tasks audit verified --with trajectories/first
    """
    from swe_eval.authoring.audit.audit import audit_tasks
    from swe_eval.report.writing import write_audit

    if not options.execute:
        sandboxes = replace(sandboxes, mirror=None)  # which may come from the environment
    with showing_progress() as observer:
        report = audit_tasks(load_chosen(tasks, choice), options, access, sandboxes, observer)
    name_page(write_audit(report, format, output))
    raise Exit(1 if any(task.errors for task in report.tasks) else 0)
