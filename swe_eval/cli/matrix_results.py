"""What `run` prints when a matrix has ended: a line for each run, and their comparison."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import swe_eval
from swe_eval.cli.report import passes_gate
from swe_eval.report.compare.writing import print_and_write_page
from swe_eval.report.report import Report
from swe_eval.report.terminal import LABEL_WIDTH, open_console, say
from swe_eval.store.matrix_folder import MatrixFolder
from swe_eval.util.formatting import join_truncated, pluralize

log = logging.getLogger(__name__)


def show_matrix(folders: Sequence[Path], least_rate: float | None) -> int:
    """Print the comparison of a matrix's runs, write its page, and give the exit status."""
    matrix, console = MatrixFolder(folders[0].parent), open_console()
    reports = {folder: swe_eval.read_report(folder) for folder in folders}
    compared = _choose_comparable(reports)
    lines = []
    if compared:
        page = print_and_write_page(compared, matrix.comparison_path)
        say(console, "")
        if left_out := [folder.name for folder in folders if folder not in compared]:
            lines.append(("Left out", f"{join_truncated(left_out)}, with no graded attempt yet"))
    else:
        matrix.remove_comparison()  # which would be of other attempts
        say(console, "There is nothing to compare yet: no task is graded in all the runs.")
    lacking = {folder.name: _describe_lacking(report) for folder, report in reports.items()}
    if len(set(lacking.values())) == 1:
        lacking = {"each run": lacking[folders[0].name]}
    unfinished = [f"{name}: {text}" for name, text in lacking.items() if text]
    lines += [("" if number else "Unfinished", text) for number, text in enumerate(unfinished)]
    lines.append(("Saved in", f"{matrix.path}, as {', '.join(folder.name for folder in folders)}"))
    if compared:
        lines.append(("Page", str(page)))
    for label, text in lines:
        say(console, f"{label:<{LABEL_WIDTH}}{text}")

    summaries = {folder.name: report.summary for folder, report in reports.items()}
    passed = [passes_gate(each, least_rate, f"{name}: ") for name, each in summaries.items()]
    is_whole = not any(each.errors or each.stopped for each in summaries.values())
    return 0 if all(passed) and is_whole else 1


def _choose_comparable(reports: Mapping[Path, Report]) -> list[Path]:
    """List the runs that have a graded attempt, if there are several and they share a task."""
    graded = {
        folder: task_ids
        for folder, report in reports.items()
        if (task_ids := {attempt.task_id for attempt in report.attempts if attempt.is_graded})
    }
    return list(graded) if len(graded) > 1 and set.intersection(*graded.values()) else []


def _describe_lacking(report: Report) -> str:
    """Say how many of a run's attempts have no grade."""
    summary, parts = report.summary, []
    if waiting := summary.ungraded + summary.not_started:
        parts.append(f"{pluralize(waiting, 'attempt')} to go")
    if summary.errors:
        parts.append(f"{pluralize(summary.errors, 'error')} to try again")
    return ", ".join(parts)
