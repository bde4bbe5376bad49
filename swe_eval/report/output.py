"""Where a report goes and in which format: a file or stdout, as text, JSON or CSV."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal, get_args

from swe_eval.errors import InputError
from swe_eval.report.document import Document
from swe_eval.report.markdown import render_markdown
from swe_eval.report.terminal import escape_controls, open_console, print_blocks
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import AnyPath, Record, expand_path
from swe_eval.util.option_names import option

Format = Literal["table", "json", "csv", "markdown", "html"]

_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".html": "html",
    ".htm": "html",
}
_FORMULA_SIGNS = ("=", "+", "-", "@")


def choose_format(format: Format | None, path: Path | None, default: Format) -> Format:
    """Give the format that was asked for, or else the one that the ending of `path` stands for."""
    if format is None:
        return _FORMAT_BY_SUFFIX.get(path.suffix.lower(), default) if path else default
    if format not in get_args(Format):
        choices = ", ".join(get_args(Format))
        raise InputError(f"{option('format', format)}: choose one of {choices}.")
    return format


def require_page(format: Format, summary_only: bool) -> None:
    """Raise if a summary is asked for in a format other than HTML."""
    if summary_only and format != "html":
        raise InputError(
            f"{option('summary_only', True)} makes a page. Use {option('format', 'html')}, or "
            f"{option('output', 'FILE.html')}."
        )


def refuse_to_overwrite(path: Path | None, sources: Sequence[AnyPath]) -> None:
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
def explaining_write_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path or error.filename}: cannot be written ({error.strerror}). "
            f"Name another with {option('output')}."
        ) from None


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[str]]:
    """Open `path` for writing, or give stdout if there is none."""
    if not path:
        yield sys.stdout
        return
    with explaining_write_errors(path):
        file = path.open("w", encoding="utf-8", newline="")
    with file:
        yield file


def write_document(file: IO[str], format: Format, document: Document) -> None:
    """Write a document as Markdown, or else as a terminal shows it."""
    if format == "markdown":
        file.write(render_markdown(document))
    else:
        print_blocks(open_console(file), document.blocks)


def write_json(file: IO[str], record: Record) -> None:
    file.write(record.model_dump_json(indent=2, ensure_ascii=True) + "\n")


def write_csv(file: IO[str], columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _escape_cell(value) for name, value in row.items()} for row in rows)


def _escape_cell(value: object) -> object:
    """Put text on one line, and keep a spreadsheet from taking it for a formula."""
    if not isinstance(value, str):
        return value
    text = " ".join(escape_controls(value).split())
    return f"'{text}" if text.startswith(_FORMULA_SIGNS) else text
