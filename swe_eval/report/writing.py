"""Writing reports and comparisons in each format, to a file or to stdout."""

import csv
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import IO, Any, Literal, get_args

from swe_eval.errors import InputError
from swe_eval.report.audit import AUDIT_COLUMNS, audit_document, audit_rows
from swe_eval.report.compare.compare import Comparison, compare_lineup
from swe_eval.report.compare.documents import comparison_document
from swe_eval.report.compare.inputs import find_runs, read_lineup
from swe_eval.report.compare.leaderboard import Leaderboard, leaderboard_document, rank_lineup
from swe_eval.report.document import Document
from swe_eval.report.markdown import render_markdown
from swe_eval.report.memorization.answers import COLUMNS as PROBE_COLUMNS
from swe_eval.report.memorization.documents import probe_blocks
from swe_eval.report.memorization.evidence import ProbeReport, read_probes
from swe_eval.report.report import Report, read_report
from swe_eval.report.run_document import full_report_document, short_report_blocks
from swe_eval.report.search import documents as search_text
from swe_eval.report.search.search import RunSearch
from swe_eval.report.terminal import escape_controls, open_console, print_blocks
from swe_eval.store.audits import AuditReport
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import AnyPath, Record, expand_path
from swe_eval.util.option_names import option
from swe_eval.util.progress import GuardedObserver, Observer

log = logging.getLogger(__name__)

Format = Literal["table", "json", "csv", "markdown", "html"]

ROWS_IN_A_TERMINAL = 20
_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
}
_FORMULA_SIGNS = ("=", "+", "-", "@")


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
    format = _choose_format(format, path, default="html" if summary_only else "table")
    _refuse_to_overwrite(path, sources)
    _require_page(format, summary_only)
    if format == "html":
        from swe_eval.report.html import site  # the other formats need not wait for jinja2

        target = path or folder.pages_path
        with _explaining_write_errors(path):
            if isinstance(report, ProbeReport):
                return site.write_probe_page(report, target, summary_only)
            if summary_only:
                return site.write_summary_page(report, target)
            return site.write_run_pages(folder, report, target, workers, GuardedObserver(observer))
    with _open_output(path) as file:
        if format == "json":
            _write_json(file, report)
        elif format == "csv":
            columns = report.columns() if isinstance(report, Report) else PROBE_COLUMNS
            _write_csv(file, columns, report.rows())
        else:
            title = folder.path.resolve().name
            _write_document(file, format, _report_document(report, title, format))
    return path


def _report_document(report: Report | ProbeReport, title: str, format: Format) -> Document:
    if isinstance(report, ProbeReport):
        max_tasks = ROWS_IN_A_TERMINAL if format == "table" else None
        return Document(title, list(probe_blocks(report, max_tasks=max_tasks)))
    if format == "table":
        return Document(title, short_report_blocks(report))
    return full_report_document(report, title)


def write_comparison(
    runs: Sequence[AnyPath],
    format: Format | None = None,
    output: AnyPath | None = None,
    *,
    unpaired: bool = False,
    summary_only: bool = False,
    observer: Observer | None = None,
) -> Path | None:
    """Write a comparison of two runs, or a leaderboard of more, as `swe-eval compare` does.

    A folder of runs stands for each run in it. With `summary_only` it is one page that has no
    task, prompt or path. Returns the file that was written, or None if it went to stdout. The
    `observer` is told of each HTML page that shows two attempts side by side.
    """
    path = expand_path(output) if output else None
    format = _choose_format(format, path, default="html" if summary_only else "table")
    _require_page(format, summary_only)
    runs = find_runs(runs)
    _refuse_to_overwrite(path, runs)
    lineup, brief = read_lineup(runs, unpaired, shareable=summary_only), format == "table"
    result: Comparison | Leaderboard
    if len(runs) == 2:
        result, kind = compare_lineup(lineup, unpaired), "comparison"
        document = comparison_document(result, brief=brief, summary_only=summary_only)
    else:
        result, kind = rank_lineup(lineup, unpaired), "leaderboard"
        document = leaderboard_document(result, brief=brief, summary_only=summary_only)
    if format == "html":
        from swe_eval.report.html import site
        from swe_eval.report.html.comparison_site import write_comparison_pages

        with _explaining_write_errors(path):
            if summary_only:
                target = path or Path(f"{kind}-summary.html")
                return site.write_document_page(document, target, "summary.html")
            target = path or Path(f"{kind}.html")
            return write_comparison_pages(result, lineup, target, GuardedObserver(observer))
    with _open_output(path) as file:
        if format == "json":
            _write_json(file, result)
        elif format == "csv":
            rows = result.rows()
            _write_csv(file, list(rows[0]), rows)
            for warning in result.warnings:  # CSV has no place for them
                log.warning("%s", warning)
        else:
            _write_document(file, format, document)
    return path


def write_audit(report: AuditReport, format: Format | None, output: Path | None) -> Path | None:
    """Write what `tasks audit` found. Gives the file that was written, or None for stdout."""
    path = expand_path(output) if output else None
    format = _choose_format(format, path, default="table")
    if format == "html":
        from swe_eval.report.html import site

        with _explaining_write_errors(path):
            return site.write_document_page(audit_document(report), path or Path("audit.html"))
    with _open_output(path) as file:
        if format == "json":
            _write_json(file, report)
        elif format == "csv":
            _write_csv(file, AUDIT_COLUMNS, audit_rows(report))
        else:
            _write_document(file, format, audit_document(report))
    return path


def write_search(searching: RunSearch, format: Format | None, output: Path | None) -> None:
    """Carry out a search, and write what it finds. A table and CSV are written as it goes."""
    path = expand_path(output) if output else None
    format = _choose_format(format, path, default="table")
    _refuse_to_overwrite(path, [searching.run.path])
    if format == "html":
        raise InputError(
            f"{option('output', str(path))}: a search is written as a table, JSON, CSV or "
            "Markdown. 'swe-eval report RUN --format html' writes pages that can be searched."
        )
    with _open_output(path) as file:
        if format == "table":
            search_text.print_search(file, searching)
        elif format == "csv":
            if searching.only_counts:
                counted = searching.result(list(searching.hits()))
                _write_csv(file, search_text.COUNT_COLUMNS, search_text.count_rows(counted))
            else:
                rows = map(search_text.hit_row, searching.hits())
                _write_csv(file, search_text.HIT_COLUMNS, rows)
            file.flush()
            search_text.log_counts(searching.result([]))  # CSV has no place for sentences
        elif format == "json":
            _write_json(file, searching.result(list(searching.hits())))
        else:
            found = searching.result(list(searching.hits()))
            _write_document(file, format, search_text.search_document(found))


def _choose_format(format: Format | None, path: Path | None, default: Format) -> Format:
    if format is None:
        return _FORMAT_BY_SUFFIX.get(path.suffix.lower(), default) if path else default
    if format not in get_args(Format):
        choices = ", ".join(get_args(Format))
        raise InputError(f"{option('format', format)}: choose one of {choices}.")
    return format


def _require_page(format: Format, summary_only: bool) -> None:
    if summary_only and format != "html":
        raise InputError(
            f"{option('summary_only', True)} makes a page. Use {option('format', 'html')}, or "
            f"{option('output', 'FILE.html')}."
        )


def _refuse_to_overwrite(path: Path | None, sources: Sequence[AnyPath]) -> None:
    """Raise if `path` is one of the `sources`, or a file that one of them stores."""
    if not (path and path.is_file()):
        return
    target = path.resolve()
    for source in (expand_path(each).resolve() for each in sources):
        if (
            source == target
            or RunFolder(source).stores(target)
            or ProbeFolder(source).stores(target)
        ):
            raise InputError(
                f"{option('output', str(path))}: is what is being read. Name another file."
            )


@contextmanager
def _explaining_write_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path or error.filename}: cannot be written ({error.strerror}). "
            f"Name another with {option('output')}."
        ) from None


@contextmanager
def _open_output(path: Path | None) -> Iterator[IO[str]]:
    if not path:
        yield sys.stdout
        return
    with _explaining_write_errors(path):
        file = path.open("w", encoding="utf-8", newline="")
    with file:
        yield file


def _write_document(file: IO[str], format: Format, document: Document) -> None:
    if format == "markdown":
        file.write(render_markdown(document))
    else:
        print_blocks(open_console(file), document.blocks)


def _write_json(file: IO[str], record: Record) -> None:
    file.write(record.model_dump_json(indent=2, ensure_ascii=True) + "\n")


def _write_csv(file: IO[str], columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _escape_cell(value) for name, value in row.items()} for row in rows)


def _escape_cell(value: object) -> object:
    """Put text on one line, and keep a spreadsheet from taking it for a formula."""
    if not isinstance(value, str):
        return value
    text = " ".join(escape_controls(value).split())
    return f"'{text}" if text.startswith(_FORMULA_SIGNS) else text
