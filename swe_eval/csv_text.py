"""CSV as spreadsheets save it: with any usual delimiter, a title and empty rows."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from swe_eval.errors import InputError

MAX_CSV_CHARACTERS = 32 * 1024 * 1024  # of a line, and of a cell
MAX_TITLE_LINES = 100
SPREADSHEET_CELL = 32_767  # characters, where Excel cuts a cell off without a word
_DELIMITERS = ",;\t|"


def parse_csv(
    lines: Iterator[str], path: Path, wanted: Sequence[Sequence[str]], unique: Sequence[str] | None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Give each row with its place. The header has one name from each group of `wanted`."""
    csv.field_size_limit(MAX_CSV_CHARACTERS)
    if not (found := _find_header(lines, path, wanted)):
        return
    header_number, header_line, delimiter = found
    reader = csv.reader(
        chain([header_line], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header = next(reader)
        names = [_column_name(cell) for cell in header]
        counts = Counter(names)
        for name in names if unique is None else unique:
            if name and counts[name] > 1:
                raise InputError(f"{path}: has two columns named '{name}'. Keep one.")
        for number, cells in enumerate(reader, header_number + 1):
            # The header comes again where files were joined.
            if any(map(str.strip, cells)) and cells != header:
                place = f"{path}, row {number}"
                yield place, _by_column(names, cells, place)
    except csv.Error as error:
        place = f"{path}, line {header_number - 1 + reader.line_num}"
        raise InputError(f"{place}: not CSV ({error}). Use the original file.") from None


def _find_header(
    lines: Iterator[str], path: Path, wanted: Sequence[Sequence[str]]
) -> tuple[int, str, str] | None:
    """The number, text and delimiter of the first line that names the `wanted` columns.

    None if the file is blank.
    """
    first = ""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        first = first or line.strip()
        start = line[:SPREADSHEET_CELL].rstrip("\r\n")
        for delimiter in sorted(_DELIMITERS, key=start.count, reverse=True):
            cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True), [])
            names = set(map(_column_name, cells))
            if all(names.intersection(group) for group in wanted):
                return number, line, delimiter
    if first or next(lines, None):
        columns = " or no ".join(f"{group[0]} column" for group in wanted)
        raise InputError(
            f"{path}: has no {columns}. A line above the rows must name the columns, "
            f"and the file begins with {first[:80]!r}."
        )
    return None


def _column_name(cell: str) -> str:
    return "_".join(cell.lower().split())


def _by_column(names: list[str], cells: list[str], place: str) -> dict[str, str]:
    if any(names[len(cells) :]) or any(cells[len(names) :]):
        raise InputError(
            f"{place}: has {len(cells)} cells under {len(names)} columns. Remove it if it is a "
            "note. If a spreadsheet broke a cell of over "
            f"{SPREADSHEET_CELL:,} characters, use the original file."
        )
    return dict(zip(names, cells, strict=False))
