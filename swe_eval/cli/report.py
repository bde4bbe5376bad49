"""The `report` command, and the report that ends a command which made a run."""

import logging
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option, echo

import swe_eval
from swe_eval.cli.flags import FailUnder, Run
from swe_eval.errors import InputError
from swe_eval.util.formatting import pluralize

if TYPE_CHECKING:
    from swe_eval.report.report import Summary


log = logging.getLogger(__name__)

FormatOption = Annotated[
    Literal["table", "json", "csv", "markdown", "html"] | None,
    Option(help="By default table, or as the ending of -o says."),
]
FileOutputOption = Annotated[
    Path | None,
    Option(
        "-o", "--output", metavar="FILE", help="In place of stdout. For html, a folder will do."
    ),
]

MAX_LISTED_ATTEMPTS = 100
MIN_TASKS_FOR_ANSWERS = 20  # after a smaller run, they would push its attempts off the screen


def report(
    run: Run,
    format: FormatOption = None,
    output: FileOutputOption = None,
    summary_only: Annotated[
        bool, Option("--summary-only", help="One small page with no code, tasks or trajectories.")
    ] = False,
    fail_under: FailUnder = None,
    cutoff: Annotated[
        str | None, Option(metavar="DATE", help="Split the tasks at the model's training cutoff.")
    ] = None,
    others: Annotated[
        list[Path] | None,
        Option(
            "--with",
            metavar="RUN",
            help="Other runs or outcomes of these tasks, or the model's probes, twins or controls; "
            "repeatable.",
        ),
    ] = None,
) -> None:
    """Show a run's results, even if it is unfinished.

    --with shows which tasks other runs solve. It also weighs memorization, as --cutoff does.

    Example: swe-eval report trajectories/first --format html
    """
    from swe_eval.report.report import Report
    from swe_eval.report.writing import ReportWriter

    least_rate = parse_rate(fail_under)
    writer = ReportWriter(run, format, output, summary_only, cutoff, others or ())
    gated = None if least_rate is None else writer.report
    if gated and not isinstance(gated, Report):
        raise InputError(f"--fail-under: {run} holds probes, which resolve nothing. Leave it out.")
    name_page(writer.write(workers=os.cpu_count() or 1))
    if isinstance(gated, Report) and not passes_gate(gated.summary, least_rate):
        raise Exit(1)


def name_page(path: Path | None) -> None:
    """Print the path of a page that was written, so that it can be opened."""
    if path and path.suffix.lower() in (".html", ".htm"):
        echo(path)


def parse_rate(text: str | None) -> float | None:
    """Read the value of --fail-under."""
    if text is None:
        return None
    with suppress(ValueError):
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
        if 0 <= rate <= 1:
            return rate
    raise InputError(f"--fail-under '{text}': give a rate such as 0.8, or 80% with its sign.")


def show_results(folder: Path, least_rate: float | None = None) -> int:
    """Print a run's report, and give the exit status."""
    from swe_eval.report.document import Paragraph
    from swe_eval.report.run_document import answer_blocks, attempt_blocks, summary_blocks
    from swe_eval.report.terminal import LABEL_WIDTH, open_console, print_blocks, say

    report, console = swe_eval.read_report(folder), open_console()
    is_listed = len(report.attempts) <= MAX_LISTED_ATTEMPTS
    blocks = [*(attempt_blocks(report) if is_listed else ()), *summary_blocks(report)]
    if report.summary.tasks >= MIN_TASKS_FOR_ANSWERS:
        blocks += [*answer_blocks(report), Paragraph("")]
    print_blocks(console, blocks)
    if not is_listed:
        log.info("To list each attempt: %s", shlex.join(["swe-eval", "report", str(folder)]))
    say(console, f"{'Saved in':<{LABEL_WIDTH}}{folder}")
    passed = passes_gate(report.summary, least_rate)
    return 0 if passed and not report.summary.errors and not report.summary.stopped else 1


def passes_gate(summary: "Summary", least_rate: float | None, prefix: str = "") -> bool:
    """Check --fail-under, and say why if the run does not pass. `prefix` names one of several."""
    if least_rate is None:
        return True
    # The rate of what happened to finish proves nothing.
    if summary.resolve_rate_partial or not summary.resolve_rate:
        unfinished = pluralize(summary.ungraded + summary.not_started, "attempt")
        log.error(
            "--fail-under: %sthe run is incomplete, with %s not finished.", prefix, unfinished
        )
        return False
    rate, graded = summary.resolve_rate, summary.resolve_rate_graded
    if rate.value >= least_rate - 1e-9:
        return True
    problem = f"the resolve rate of {100 * rate.value:.4g}% is under {100 * least_rate:g}%."
    if graded and graded != rate:
        problem += f" Over graded attempts alone it is {100 * graded.value:.4g}%."
    log.error("--fail-under: %s%s", prefix, problem)
    return False
