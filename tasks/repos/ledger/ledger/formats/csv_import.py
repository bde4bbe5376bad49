"""Expenses from a spreadsheet."""

import csv
import io

from ledger.core.book import Book
from ledger.core.errors import LedgerError, ParseError, RowError
from ledger.formats.amounts import parse_amount
from ledger.formats.fields import parse_day, parse_weights

REQUIRED = ("date", "payer", "amount", "description")


def import_csv(book: Book, text: str) -> int:
    """Add every row to the book, or none if one is bad. Returns how many were added."""
    # Spreadsheet programs often put a byte order mark first.
    reader = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")), restval="")
    reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
    missing = [name for name in REQUIRED if name not in reader.fieldnames]
    if missing:
        raise ParseError(f"missing columns: {', '.join(missing)}")

    before = len(book.expenses)
    for row in reader:
        try:
            _add_row(book, row)
        except LedgerError as error:
            del book.expenses[before:]
            raise RowError(reader.line_num, error) from error
    return len(book.expenses) - before


def _add_row(book: Book, row: dict[str, str]) -> None:
    book.spend(
        parse_day(row["date"]),
        row["payer"],
        parse_amount(row["amount"], row.get("currency") or book.currency),
        row["description"].strip(),
        weights=parse_weights(row.get("shared_by", "")),
        category=row.get("category", "").strip(),
    )
