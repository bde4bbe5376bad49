"""A whole book as one JSON file."""

import json
from datetime import date
from pathlib import Path

from ledger.core.book import Book
from ledger.core.money import Money


def save(book: Book, path: str | Path) -> None:
    data = {
        "currency": book.currency,
        "members": list(book.members),
        "rates": [[code, since.isoformat(), str(rate)] for code, since, rate in book.rates],
        "expenses": [
            {
                "day": expense.day.isoformat(),
                "payer": expense.payer,
                "minor": expense.amount.minor,
                "currency": expense.amount.currency,
                "description": expense.description,
                "weights": expense.weights,
                "category": expense.category,
            }
            for expense in book.expenses
        ],
        "repayments": [
            {
                "day": repayment.day.isoformat(),
                "sender": repayment.sender,
                "receiver": repayment.receiver,
                "minor": repayment.amount.minor,
            }
            for repayment in book.repayments
        ],
    }
    # Written aside and then moved, so a crash cannot leave half a book.
    draft = Path(f"{path}.tmp")
    draft.write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")
    draft.replace(path)


def load(path: str | Path) -> Book:
    data = json.loads(Path(path).read_text(encoding="utf-8"))
    book = Book(data["currency"], data["members"])
    for code, since, rate in data["rates"]:
        book.set_rate(code, date.fromisoformat(since), rate)
    for item in data["expenses"]:
        book.spend(
            date.fromisoformat(item["day"]),
            item["payer"],
            Money(item["minor"], item["currency"]),
            item["description"],
            weights=item["weights"],
            category=item["category"],
        )
    for item in data["repayments"]:
        amount = Money(item["minor"], book.currency)
        book.repay(date.fromisoformat(item["day"]), item["sender"], item["receiver"], amount)
    return book
