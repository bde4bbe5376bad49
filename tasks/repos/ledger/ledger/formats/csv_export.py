"""Expenses for a spreadsheet, in the columns the importer reads."""

import csv
import io

from ledger.core.book import Book
from ledger.core.entries import Expense
from ledger.formats.fields import format_weights

COLUMNS = ("date", "payer", "amount", "currency", "description", "category", "shared_by")


def export_csv(book: Book) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(COLUMNS)
    for expense in sorted(book.expenses, key=lambda expense: expense.day):
        writer.writerow(_row(expense))
    return out.getvalue()


def _row(expense: Expense) -> list[str]:
    return [
        expense.day.isoformat(),
        expense.payer,
        f"{expense.amount.minor / 100:.2f}",
        expense.amount.currency,
        expense.description,
        expense.category,
        format_weights(expense.weights),
    ]
