"""The `analyze` command."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path

from typer import Exit

import swe_eval
from swe_eval.cli.flags import Run, with_flags
from swe_eval.cli.progress import showing_progress
from swe_eval.cli.report import report
from swe_eval.options import AnalyzeOptions, ModelOptions, SandboxConfig, TaskLocation

log = logging.getLogger(__name__)


@with_flags
def analyze(
    run: Run,
    options: AnalyzeOptions,
    location: TaskLocation,
    sandboxes: SandboxConfig,
    access: ModelOptions,
) -> None:
    """Recompute a run's diagnoses, gather more evidence, or ask your own question.

    Example: swe-eval analyze trajectories/first --execute -j 4
    """
    from swe_eval.runner.analyze import analyze_run

    if not options.execute:
        sandboxes = replace(sandboxes, mirror=None)  # which may come from the environment
    with showing_progress() as observer:
        problems = analyze_run(run, options, location, access, sandboxes, observer)
    if options.ask or options.drop_questions:
        _show_answers(run, options.ask)
    if not options.has_only_questions:
        report(run)
    raise Exit(1 if problems else 0)


def _show_answers(run: Path, asked: list[str] | None) -> None:
    """Print the totals of the questions that were `asked`, or else of all."""
    from swe_eval.report.questions import question_blocks
    from swe_eval.report.terminal import open_console, print_blocks

    summary = swe_eval.read_report(run).summary
    shown = [each for each in summary.questions if not asked or each.question in asked]
    print_blocks(open_console(), question_blocks(shown, summary.questions_cost_usd))
    if shown:
        pages = shlex.join(["swe-eval", "report", str(run), "--format", "html"])
        log.info("To see each answer beside its step: %s", pages)
