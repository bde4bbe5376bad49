"""Reports and comparisons in each format, to a file or to stdout."""

import csv
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from pathlib import Path
from typing import IO, Any, Literal, get_args

from swe_eval.errors import InputError
from swe_eval.report.document import as_markdown, print_blocks
from swe_eval.report.memorization.answers import COLUMNS as PROBE_COLUMNS
from swe_eval.report.memorization.documents import probe_blocks
from swe_eval.report.memorization.evidence import ProbeReport, read_probes
from swe_eval.report.report import COLUMNS, Report, read_report
from swe_eval.report.table import print_report, report_blocks
from swe_eval.report.terminal import inert, open_console
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import AnyPath, expand_path

log = logging.getLogger(__name__)

Format = Literal["table", "json", "csv", "markdown", "html"]

_BY_ENDING: dict[str, Format] = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
}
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
) -> Path | None:
    """As `report`. Gives the file that was written, or None if it went to stdout."""
    report = read_any(run, cutoff, others)
    return write_read_report(report, [run, *others], format, output, summary_only, workers)


def read_any(
    run: AnyPath, cutoff: date | str | None, others: Sequence[AnyPath]
) -> Report | ProbeReport:
    read = read_probes if ProbeFolder(expand_path(run)).exists() else read_report
    return read(run, cutoff=cutoff, others=others)


def write_read_report(
    report: Report | ProbeReport,
    places: Sequence[AnyPath],
    format: Format | None,
    output: AnyPath | None,
    summary_only: bool,
    workers: int,
) -> Path | None:
    """`places` are the folders that it was read from, its own first."""
    folder = RunFolder(expand_path(places[0]))
    path = expand_path(output) if output else None
    format = _format(format, path, "html" if summary_only else "table")
    _require_harmless(path, places)
    if summary_only and format != "html":
        raise InputError("--summary-only makes a page. Use --format html, or -o FILE.html.")
    if format == "html":
        from swe_eval.report.html import site

        with _refusing(path):
            if isinstance(report, ProbeReport):
                return site.write_probe_page(report, path or folder.pages_path, summary_only)
            if summary_only:
                return site.write_summary_page(report, path or folder.pages_path)
            return site.write_run_pages(folder, report, path or folder.pages_path, workers)
    with _opened(path) as file:
        if format == "json":
            file.write(report.model_dump_json(indent=2, ensure_ascii=True) + "\n")
        elif format == "csv":
            _write_csv(
                file, COLUMNS if isinstance(report, Report) else PROBE_COLUMNS, report.rows()
            )
        elif format == "markdown":
            blocks = report_blocks(report) if isinstance(report, Report) else probe_blocks(report)
            file.write(as_markdown(folder.path.resolve().name, blocks))
        elif isinstance(report, Report):
            print_report(open_console(file), report)
        else:
            print_blocks(open_console(file), probe_blocks(report, most_tasks=ROWS_IN_A_TERMINAL))
    return path


def write_comparison(
    runs: Sequence[AnyPath],
    format: Format | None = None,
    output: AnyPath | None = None,
    *,
    unpaired: bool = False,
) -> Path | None:
    """As `compare`. Gives the file that was written, or None if it went to stdout."""
    # Here, so that a report does not wait for them.
    from swe_eval.report.compare.compare import Comparison, compare
    from swe_eval.report.compare.documents import comparison_blocks, leaderboard_blocks
    from swe_eval.report.compare.leaderboard import Leaderboard, leaderboard

    path = expand_path(output) if output else None
    format = _format(format, path, "table")
    _require_harmless(path, runs)
    result: Comparison | Leaderboard
    if len(runs) == 2:
        result = compare(runs[0], runs[1], unpaired=unpaired)
        most = ROWS_IN_A_TERMINAL if format == "table" else None
        title, blocks = "Comparison", comparison_blocks(result, most_flips=most)
    else:
        result = leaderboard(runs, unpaired=unpaired)
        title, blocks = "Leaderboard", leaderboard_blocks(result)
    if format == "html":
        from swe_eval.report.html.site import write_comparison_pages

        with _refusing(path):
            return write_comparison_pages(result, path or Path(f"{title.lower()}.html"))
    with _opened(path) as file:
        if format == "json":
            file.write(result.model_dump_json(indent=2, ensure_ascii=True) + "\n")
        elif format == "csv":
            _write_csv(file, list((rows := result.rows())[0]), rows)
            for warning in result.warnings:
                log.warning("%s", warning)
        elif format == "markdown":
            file.write(as_markdown(title, blocks))
        else:
            print_blocks(open_console(file), blocks)
    return path


def _require_harmless(path: Path | None, inputs: Sequence[AnyPath]) -> None:
    for given in (expand_path(each).resolve() for each in inputs):
        stored = (RunFolder(given).stores, ProbeFolder(given).stores, given.__eq__)
        if path and path.is_file() and any(holds(path.resolve()) for holds in stored):
            raise InputError(f"-o {path}: is what is being read. Name another file.")


def _format(format: Format | None, path: Path | None, otherwise: Format) -> Format:
    if format not in (None, *get_args(Format)):
        raise InputError(f"--format '{format}': choose one of {', '.join(get_args(Format))}.")
    return format or _BY_ENDING.get(path.suffix.lower() if path else "", otherwise)


@contextmanager
def _refusing(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = path or error.filename
        raise InputError(
            f"{place}: cannot be written ({error.strerror}). Name another with -o."
        ) from None


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[str]]:
    with _refusing(path):
        opened = path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout)
    with opened as file:
        yield file


def _write_csv(file: IO[str], columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> None:
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: object) -> object:
    """A spreadsheet takes text that starts with one of these signs for a formula."""
    if not isinstance(value, str):
        return value
    text = " ".join(inert(value).split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
