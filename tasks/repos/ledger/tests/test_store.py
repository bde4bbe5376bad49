from datetime import date

from ledger import Book, Money, load, save


def test_round_trip(tmp_path):
    book = Book("EUR", ["ann", "bob"])
    book.set_rate("USD", date(2026, 1, 1), "0.90")
    book.spend(date(2026, 3, 2), "ann", Money.of(20, "USD"), "Lunch", {"bob": 1}, "food")
    book.repay(date(2026, 3, 9), "bob", "ann", Money.of(18, "EUR"))
    save(book, tmp_path / "book.json")

    loaded = load(tmp_path / "book.json")
    assert loaded.expenses == book.expenses
    assert loaded.repayments == book.repayments
    assert list(loaded.rates) == list(book.rates)


def test_saving_leaves_one_file(tmp_path):
    save(Book("EUR", ["ann"]), tmp_path / "book.json")
    assert [path.name for path in tmp_path.iterdir()] == ["book.json"]
