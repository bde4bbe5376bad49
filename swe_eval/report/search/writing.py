"""Writing what a search finds, in each format."""

from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.report.output import (
    Format,
    choose_format,
    open_output,
    refuse_to_overwrite,
    write_csv,
    write_document,
    write_json,
)
from swe_eval.report.search import documents as search_text
from swe_eval.report.search.search import RunSearch
from swe_eval.util.files import expand_path
from swe_eval.util.option_names import option


def write_search(searching: RunSearch, format: Format | None, output: Path | None) -> None:
    """Carry out a search, and write what it finds. A table and CSV are written as it goes."""
    path = expand_path(output) if output else None
    format = choose_format(format, path, default="table")
    refuse_to_overwrite(path, [searching.run.path])
    if format == "html":
        raise InputError(
            f"{option('output', str(path))}: a search is written as a table, JSON, CSV or "
            "Markdown. 'swe-eval report RUN --format html' writes pages that can be searched."
        )
    with open_output(path) as file:
        if format == "table":
            search_text.print_search(file, searching)
        elif format == "csv":
            if searching.only_counts:
                counted = searching.result(list(searching.hits()))
                write_csv(file, search_text.COUNT_COLUMNS, search_text.count_rows(counted))
            else:
                rows = map(search_text.hit_row, searching.hits())
                write_csv(file, search_text.HIT_COLUMNS, rows)
            file.flush()
            search_text.log_counts(searching.result([]))  # CSV has no place for sentences
        elif format == "json":
            write_json(file, searching.result(list(searching.hits())))
        else:
            found = searching.result(list(searching.hits()))
            write_document(file, format, search_text.search_document(found))
