"""Writing the report of a run, of probes or of an audit in each format."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from swe_eval.report.audit import AUDIT_COLUMNS, audit_document, audit_rows
from swe_eval.report.document import Document
from swe_eval.report.memorization.answers import COLUMNS as PROBE_COLUMNS
from swe_eval.report.memorization.documents import probe_blocks
from swe_eval.report.memorization.evidence import ProbeReport, read_probes
from swe_eval.report.output import (
    Format,
    choose_format,
    explaining_write_errors,
    open_output,
    refuse_to_overwrite,
    require_page,
    write_csv,
    write_document,
    write_json,
)
from swe_eval.report.report import Report, read_report
from swe_eval.report.run_document import full_report_document, short_report_blocks
from swe_eval.store.audits import AuditReport
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import AnyPath, expand_path
from swe_eval.util.progress import GuardedObserver, Observer

ROWS_IN_A_TERMINAL = 20


def write_report(
    run: AnyPath,
    format: Format | None = None,
    output: AnyPath | None = None,
    *,
    summary_only: bool = False,
    workers: int = 1,
    cutoff: date | str | None = None,
    others: Sequence[AnyPath] = (),
    observer: Observer | None = None,
) -> Path | None:
    """Write the report of a run, or of a folder of probes, as `swe-eval report` does.

    Returns the file that was written, or None if it went to stdout. The `observer` is told of
    each attempt's HTML page.
    """
    report = read_any(run, cutoff, others)
    return write_read_report(
        report, [run, *others], format, output, summary_only, workers, observer
    )


def read_any(
    run: AnyPath, cutoff: date | str | None, others: Sequence[AnyPath]
) -> Report | ProbeReport:
    """Read the report of a run or of probes, whichever the folder holds."""
    read = read_probes if ProbeFolder(expand_path(run)).exists() else read_report
    return read(run, cutoff=cutoff, others=others)


def write_read_report(
    report: Report | ProbeReport,
    sources: Sequence[AnyPath],
    format: Format | None,
    output: AnyPath | None,
    summary_only: bool,
    workers: int,
    observer: Observer | None = None,
) -> Path | None:
    """Write a report that has been read from the folders `sources`, its own being the first."""
    folder = RunFolder(expand_path(sources[0]))
    path = expand_path(output) if output else None
    format = choose_format(format, path, default="html" if summary_only else "table")
    refuse_to_overwrite(path, sources)
    require_page(format, summary_only)
    if format == "html":
        from swe_eval.report.html import site  # the other formats need not wait for jinja2

        target = path or folder.pages_path
        with explaining_write_errors(path):
            if isinstance(report, ProbeReport):
                return site.write_probe_page(report, target, summary_only)
            if summary_only:
                return site.write_summary_page(report, target)
            return site.write_run_pages(folder, report, target, workers, GuardedObserver(observer))
    with open_output(path) as file:
        if format == "json":
            write_json(file, report)
        elif format == "csv":
            columns = report.columns() if isinstance(report, Report) else PROBE_COLUMNS
            write_csv(file, columns, report.rows())
        else:
            title = folder.path.resolve().name
            write_document(file, format, _report_document(report, title, format))
    return path


def _report_document(report: Report | ProbeReport, title: str, format: Format) -> Document:
    if isinstance(report, ProbeReport):
        max_tasks = ROWS_IN_A_TERMINAL if format == "table" else None
        return Document(title, list(probe_blocks(report, max_tasks=max_tasks)))
    if format == "table":
        return Document(title, short_report_blocks(report))
    return full_report_document(report, title)


def write_audit(report: AuditReport, format: Format | None, output: Path | None) -> Path | None:
    """Write what `tasks audit` found. Gives the file that was written, or None for stdout."""
    path = expand_path(output) if output else None
    format = choose_format(format, path, default="table")
    if format == "html":
        from swe_eval.report.html import site

        with explaining_write_errors(path):
            return site.write_document_page(audit_document(report), path or Path("audit.html"))
    with open_output(path) as file:
        if format == "json":
            write_json(file, report)
        elif format == "csv":
            write_csv(file, AUDIT_COLUMNS, audit_rows(report))
        else:
            write_document(file, format, audit_document(report))
    return path
