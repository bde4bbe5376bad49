"""Ending a command that made a run: its report, the gate on its rate, and its exit status."""

import logging
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import swe_eval
from swe_eval.errors import InputError
from swe_eval.wording import counted

if TYPE_CHECKING:
    from swe_eval.report.report import Summary

log = logging.getLogger(__name__)

MAX_LISTED_ATTEMPTS = 100


def parse_rate(text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
        if 0 <= rate <= 1:
            return rate
    raise InputError(f"--fail-under '{text}': give a rate such as 0.8, or 80% with its sign.")


def show_results(folder: Path, least_rate: float | None = None) -> int:
    """Print a run's report, and give the exit status."""
    from swe_eval.report.table import print_report, print_summary
    from swe_eval.report.terminal import open_console, say

    report, console = swe_eval.read_report(folder), open_console()
    if len(report.attempts) <= MAX_LISTED_ATTEMPTS:
        print_report(console, report)
    else:
        print_summary(console, report)
        log.info("To list each attempt: %s", shlex.join(["swe-eval", "report", str(folder)]))
    say(console, f"{'Saved in':<11}{folder}")
    passed = passes_gate(report.summary, least_rate)
    return 0 if passed and not report.summary.errors and not report.summary.stopped else 1


def passes_gate(summary: "Summary", least_rate: float | None) -> bool:
    """Check --fail-under, and say why if the run does not pass."""
    if least_rate is None:
        return True
    # The rate of what happened to finish proves nothing.
    if summary.resolve_rate_partial or not summary.resolve_rate:
        unfinished = counted(summary.ungraded + summary.not_started, "attempt")
        log.error("--fail-under: the run is incomplete, with %s not finished.", unfinished)
        return False
    rate, graded = summary.resolve_rate, summary.resolve_rate_graded
    if rate.value >= least_rate - 1e-9:
        return True
    problem = f"the resolve rate of {100 * rate.value:.4g}% is under {100 * least_rate:g}%."
    if graded and graded != rate:
        problem += f" Over graded attempts alone it is {100 * graded.value:.4g}%."
    log.error("--fail-under: %s", problem)
    return False
