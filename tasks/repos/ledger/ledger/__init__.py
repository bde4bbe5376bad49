"""Bookkeeping for shared expenses."""

from ledger.core.book import Book
from ledger.core.errors import LedgerError
from ledger.core.money import Money
from ledger.formats.csv_export import export_csv
from ledger.formats.csv_import import import_csv
from ledger.formats.store import load, save
from ledger.reports.categories import spending_by_category
from ledger.reports.periods import Period
from ledger.reports.statement import build_statement
from ledger.sharing.balances import net_positions
from ledger.sharing.settle import suggest_transfers

__all__ = [
    "Book",
    "LedgerError",
    "Money",
    "Period",
    "build_statement",
    "export_csv",
    "import_csv",
    "load",
    "net_positions",
    "save",
    "spending_by_category",
    "suggest_transfers",
]
