"""Writing the report of a run, of probes or of an audit in each format."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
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
    each attempt's HTML page that is written, which one that is up to date is not.
    """
    writer = ReportWriter(run, format, output, summary_only, cutoff, others)
    return writer.write(workers, observer)


class ReportWriter:
    """Writes the report of a run or of probes, which it reads only when it is needed."""

    def __init__(
        self,
        run: AnyPath,
        format: Format | None,
        output: AnyPath | None,
        summary_only: bool,
        cutoff: date | str | None,
        others: Sequence[AnyPath],
    ) -> None:
        self._folder = RunFolder(expand_path(run))
        self._path = expand_path(output) if output else None
        self._format = choose_format(format, self._path, "html" if summary_only else "table")
        self._run, self._cutoff, self._others = run, cutoff, others
        self._summary_only = summary_only
        refuse_to_overwrite(self._path, [run, *others])
        require_page(self._format, summary_only)
        self._is_probes = ProbeFolder(self._folder.path).exists()
        self._pages = None
        if self._format == "html" and not (self._is_probes or summary_only):
            from swe_eval.report.html.run_pages import RunPages  # only pages wait for jinja2

            target, has_others = self._path or self._folder.pages_path, bool(cutoff or others)
            with explaining_write_errors(self._path):
                self._pages = RunPages(RunFolder.open(run), target, has_other_sources=has_others)

    @cached_property
    def report(self) -> Report | ProbeReport:
        read = read_probes if self._is_probes else read_report
        return read(self._run, cutoff=self._cutoff, others=self._others)

    def write(self, workers: int, observer: Observer | None = None) -> Path | None:
        """Give the file that holds the report, or None if it went to stdout."""
        if self._pages and self._pages.are_current():
            return self._pages.index
        report = self.report
        if self._format == "html":
            with explaining_write_errors(self._path):
                return self._write_html(report, workers, GuardedObserver(observer))
        with open_output(self._path) as file:
            if self._format == "json":
                write_json(file, report)
            elif self._format == "csv":
                columns = report.columns() if isinstance(report, Report) else PROBE_COLUMNS
                write_csv(file, columns, report.rows())
            else:
                title = self._folder.path.resolve().name
                write_document(file, self._format, _report_document(report, title, self._format))
        return self._path

    def _write_html(self, report: Report | ProbeReport, workers: int, observer: Observer) -> Path:
        from swe_eval.report.html import site

        target = self._path or self._folder.pages_path
        if isinstance(report, ProbeReport):
            return site.write_probe_page(report, target, self._summary_only)
        if not self._pages:
            return site.write_summary_page(report, target)
        self._pages.write(report, workers, observer)
        return self._pages.index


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
