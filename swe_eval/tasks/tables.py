"""The rows of a JSON, JSON Lines, CSV, Parquet or Arrow file."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from swe_eval.errors import InputError
from swe_eval.files import MAX_JSON_BYTES, read_instances, reading

SUFFIXES = (".parquet", ".arrow", ".jsonl", ".json", ".csv", ".tsv")
SPREADSHEET_CELL = 32_767  # characters, where Excel cuts a cell off without a word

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
        with reading(path), path.open("rb") as file:
            if path.suffix.lower() == ".arrow":
                batches = pyarrow.ipc.open_stream(file)
            else:
                batches = pyarrow.parquet.ParquetFile(file).iter_batches(100, use_threads=False)
            for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
                yield f"{path}, row {number}", row
    except pyarrow.ArrowException as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Download it again; in a clone, run 'git lfs pull'."
        ) from None


def _read_csv(path: Path, keys: Sequence[str]) -> Rows:
    csv.field_size_limit(MAX_JSON_BYTES)
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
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
            read = names if "instance_id" in keys else keys
            if twice := [name for name in read if name and names.count(name) > 1]:
                raise InputError(f"{path}: has two columns named '{twice[0]}'. Keep one.")
            for number, cells in enumerate(reader, 2):
                if any(map(str.strip, cells)):
                    place = f"{path}, row {number}"
                    yield place, _named(names, cells, place)
        except csv.Error as error:
            place = f"{path}, line {reader.line_num}"
            raise InputError(f"{place}: not CSV ({error}). Use a whole copy.") from None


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
    return row
