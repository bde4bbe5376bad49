"""The `ledger` command."""

import argparse
import sys
from pathlib import Path

import ledger
from ledger.reports.render import render_statement, render_totals


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ledger", description=ledger.__doc__)
    parser.add_argument("book", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="start a book")
    init.add_argument("currency")
    init.add_argument("members", nargs="+")
    commands.add_parser("import", help="add expenses from CSV").add_argument("file", type=Path)
    commands.add_parser("export", help="print the expenses as CSV")
    commands.add_parser("settle", help="say who should pay whom")
    commands.add_parser("spending", help="totals by category").add_argument("period")
    statement = commands.add_parser("statement", help="one member's account")
    statement.add_argument("member")
    statement.add_argument("period")
    return parser


def _run(args: argparse.Namespace) -> str:
    if args.command == "init":
        if args.book.exists():
            raise ledger.LedgerError(f"{args.book} already exists")
        ledger.save(ledger.Book(args.currency, args.members), args.book)
        return f"Created {args.book}"
    book = ledger.load(args.book)
    if args.command == "import":
        count = ledger.import_csv(book, args.file.read_text(encoding="utf-8"))
        ledger.save(book, args.book)
        return f"Expenses added: {count}"
    if args.command == "export":
        return ledger.export_csv(book).rstrip("\n")
    if args.command == "settle":
        return "\n".join(map(str, ledger.suggest_transfers(book))) or "All square"
    period = ledger.Period.parse(args.period)
    if args.command == "spending":
        return render_totals(ledger.spending_by_category(book, period))
    return render_statement(ledger.build_statement(book, args.member, period))


def main(argv: list[str] | None = None) -> int:
    try:
        print(_run(_parser().parse_args(argv)))
    except (ledger.LedgerError, OSError) as error:
        print(f"ledger: {error}", file=sys.stderr)
        return 1
    return 0
