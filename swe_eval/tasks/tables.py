"""The rows of a JSON, JSON Lines, CSV, Parquet or Arrow file."""

import csv
import io
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from swe_eval.errors import InputError
from swe_eval.files import MIB, opened, read_instances

SUFFIXES = (".parquet", ".arrow", ".jsonl", ".json", ".csv", ".tsv")
SPREADSHEET_CELL = 32_767  # characters, where Excel cuts a cell off without a word
MAX_CSV_CHARACTERS = 32 * MIB  # of a line, and of a cell
MAX_UNPACKED_BYTES = 2048 * MIB
_VALUE_BYTES = 64  # about what Python needs for a value, apart from its text
_TEXT_COLUMNS = (  # that are read, of rows and of issues
    *("problem_statement", "requirements", "interface", "patch", "test_patch", "eval_script"),
    *("title", "summary", "body", "description"),
)
_TEXTS = ("string", "binary")

Rows = Iterator[tuple[str, Any]]  # each after its place


def read_table(path: Path, keys: Sequence[str] = ("instance_id",)) -> Rows:
    """One of `keys` names each row."""
    match path.suffix.lower():
        case ".parquet" | ".arrow":
            return _read_columns(path)
        case ".csv" | ".tsv":
            return _read_csv(path, keys)
        case ".json" | ".jsonl":
            return read_instances(path, "row", keys)
    raise InputError(
        f"{path}: is not a file of rows. Name a task's folder, or a file that ends in one of "
        f"{', '.join(SUFFIXES)}."
    )


def _read_columns(path: Path) -> Rows:
    import pyarrow.parquet

    try:
        with opened(path) as file:
            if path.suffix.lower() == ".arrow":
                _require_small(path, map(_size, chain.from_iterable(pyarrow.ipc.open_stream(file))))
                file.seek(0)
                batches = pyarrow.ipc.open_stream(file)
            else:
                _check_parquet(path, file)
                batches = pyarrow.parquet.ParquetFile(file).iter_batches(100, use_threads=False)
            for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
                yield f"{path}, row {number}", row
    except (pyarrow.ArrowException, OverflowError, LookupError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Download it again; in a clone, run 'git lfs pull'."
        ) from None


def _check_parquet(path: Path, file: io.BufferedReader) -> None:
    """Its footer tells what compression hides, but not how often a stored text is repeated."""
    from pyarrow.parquet import ParquetFile

    whole = ParquetFile(file)
    groups = [whole.metadata.row_group(number) for number in range(whole.num_row_groups)]
    _require_small(path, (g.total_byte_size + g.num_rows * _VALUE_BYTES for g in groups))
    whole.scan_contents()  # raises on a damaged footer, where column() would abort the process
    parts = [group.column(number) for group in groups for number in range(group.num_columns)]
    _require_small(path, (part.num_values * _VALUE_BYTES for part in parts))
    packed = ParquetFile(file, read_dictionary={part.path_in_schema for part in parts})
    tables = (packed.read_row_group(number, use_threads=False) for number in range(len(groups)))
    _require_small(path, (_size(a) for table in tables for column in table for a in column.chunks))


def _size(array: Any) -> int:
    """In bytes, once each of its values is written out."""
    from pyarrow import DictionaryArray, StructArray, compute

    if isinstance(array, StructArray):
        own = sum(map(_size, array.flatten()))
    elif isinstance(array, DictionaryArray) and str(array.type.value_type).endswith(_TEXTS):
        own = compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    else:
        own = _size(array.values) if hasattr(array, "values") else array.nbytes
    return own + len(array) * _VALUE_BYTES


def _require_small(path: Path, sizes: Iterable[int]) -> None:
    if any(total > MAX_UNPACKED_BYTES for total in accumulate(sizes)):
        raise InputError(
            f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES // MIB} MiB. "
            "Save only the rows that you need."
        )


def _lines(path: Path) -> Generator[str]:
    with opened(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", newline="") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_CSV_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_CSV_CHARACTERS:
                raise InputError(
                    f"{path}, line {number}: longer than the limit of "
                    f"{MAX_CSV_CHARACTERS // MIB} MiB. Save the rows as JSON Lines."
                )
            yield line


def _read_csv(path: Path, keys: Sequence[str]) -> Rows:
    csv.field_size_limit(MAX_CSV_CHARACTERS)
    with closing(_lines(path)) as file:
        lines = (line for line in file if line.strip() and not line.startswith("sep="))
        header = next(lines, "")
        delimiter = max(",;\t", key=header.count)
        reader = csv.reader(
            chain([header], file), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            names = ["_".join(name.lower().split()) for name in next(reader, [])]
            if header and not set(keys) & set(names):
                raise InputError(
                    f"{path}: has no {keys[0]} column. Its first line must name the columns, "
                    f"and is {header.strip()[:80]!r}."
                )
            # Jira repeats columns such as Comment, which nothing here reads.
            read, counts = names if "instance_id" in keys else keys, Counter(names)
            if twice := [name for name in read if name and counts[name] > 1]:
                raise InputError(f"{path}: has two columns named '{twice[0]}'. Keep one.")
            for number, cells in enumerate(reader, 2):
                if any(map(str.strip, cells)):
                    place = f"{path}, row {number}"
                    yield place, _named(names, cells, place)
        except csv.Error as error:
            place = f"{path}, line {reader.line_num}"
            raise InputError(f"{place}: not CSV ({error}). Use the original file.") from None


def _named(names: list[str], cells: list[str], place: str) -> dict[str, str]:
    if len(cells) < len(names) - names.count("") or any(cells[len(names) :]):
        raise InputError(
            f"{place}: has {len(cells)} cells under {len(names)} columns. A spreadsheet breaks "
            f"a cell of over {SPREADSHEET_CELL:,} characters: use the original file."
        )
    row = dict(zip(names, cells, strict=False))
    for name, cell in row.items():
        if len(cell) == SPREADSHEET_CELL:
            raise InputError(
                f"{place}: {name}: has been cut at a spreadsheet's limit of {SPREADSHEET_CELL:,} "
                "characters. Use the original file."
            )
        if cell == "#NAME?" and name in _TEXT_COLUMNS:
            raise InputError(
                f"{place}: {name}: is #NAME?, since a spreadsheet took its text for a formula. "
                "Use the original file."
            )
    return row
