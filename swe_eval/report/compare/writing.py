"""Writing a comparison or a leaderboard in each format."""

import logging
from collections.abc import Sequence
from pathlib import Path

from swe_eval.report.compare.compare import Comparison, compare_lineup
from swe_eval.report.compare.documents import comparison_document
from swe_eval.report.compare.inputs import find_runs, read_lineup
from swe_eval.report.compare.leaderboard import Leaderboard, leaderboard_document, rank_lineup
from swe_eval.report.document import Document, Paragraph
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
from swe_eval.report.terminal import open_console, print_blocks
from swe_eval.util.files import AnyPath, expand_path
from swe_eval.util.option_names import option
from swe_eval.util.progress import GuardedObserver, Observer

log = logging.getLogger(__name__)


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
    format = choose_format(format, path, default="html" if summary_only else "table")
    require_page(format, summary_only)
    runs = find_runs(runs)
    refuse_to_overwrite(path, runs)
    lineup = read_lineup(runs, unpaired, shareable=summary_only)
    result = compare_lineup(lineup, unpaired) if len(runs) == 2 else rank_lineup(lineup, unpaired)
    kind = "comparison" if isinstance(result, Comparison) else "leaderboard"
    if format == "html":
        from swe_eval.report.html import site
        from swe_eval.report.html.comparison_site import write_comparison_pages

        with explaining_write_errors(path):
            if summary_only:
                target = path or Path(f"{kind}-summary.html")
                document = _lay_out(result, summary_only=True)
                return site.write_document_page(document, target, "summary.html")
            target = path or Path(f"{kind}.html")
            return write_comparison_pages(result, lineup, target, GuardedObserver(observer))
    with open_output(path) as file:
        if format == "json":
            write_json(file, result)
        elif format == "csv":
            rows = result.rows()
            write_csv(file, list(rows[0]), rows)
            for warning in result.warnings:  # CSV has no place for them
                log.warning("%s", warning)
        elif format == "markdown":
            write_document(file, format, _lay_out(result))
        else:
            hint = f"\nFor the chart and the details, add {option('output', f'{kind}.html')}"
            blocks = [*_lay_out(result, brief=True).blocks, Paragraph(hint, "quiet")]
            print_blocks(open_console(file), blocks)
    return path


def print_and_write_page(runs: Sequence[Path], page: Path) -> Path:
    """Print a comparison and write its page, reading the runs once. Gives the page's path."""
    from swe_eval.report.html.comparison_site import write_comparison_pages

    lineup = read_lineup(runs, unpaired=False, shareable=False)
    result = compare_lineup(lineup, False) if len(runs) == 2 else rank_lineup(lineup, False)
    print_blocks(open_console(), _lay_out(result, brief=True).blocks)
    with explaining_write_errors(page):
        return write_comparison_pages(result, lineup, page, GuardedObserver(None))


def _lay_out(
    result: Comparison | Leaderboard, *, brief: bool = False, summary_only: bool = False
) -> Document:
    if isinstance(result, Comparison):
        return comparison_document(result, brief=brief, summary_only=summary_only)
    return leaderboard_document(result, brief=brief, summary_only=summary_only)
