"""The `analyze` command."""

from dataclasses import replace

from typer import Exit

from swe_eval.cli.flags import Run, with_flags
from swe_eval.cli.progress import showing_progress
from swe_eval.cli.report import report
from swe_eval.options import AnalyzeOptions, ModelOptions, SandboxConfig, TaskLocation


@with_flags
def analyze(
    run: Run,
    options: AnalyzeOptions,
    location: TaskLocation,
    sandboxes: SandboxConfig,
    access: ModelOptions,
) -> None:
    """Recompute a run's diagnoses, or gather more evidence.

    Example: swe-eval analyze trajectories/first --execute -j 4
    """
    from swe_eval.runner.analyze import analyze_run

    if not options.execute:
        sandboxes = replace(sandboxes, mirror=None)  # which may come from the environment
    with showing_progress() as observer:
        problems = analyze_run(run, options, location, access, sandboxes, observer)
    report(run)
    raise Exit(1 if problems else 0)
