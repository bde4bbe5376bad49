from datetime import date

import pytest

from ledger import Book, LedgerError, Money, Period, build_statement, spending_by_category


@pytest.fixture
def book():
    book = Book("EUR", ["ann", "bob"])
    book.spend(date(2026, 2, 27), "ann", Money.of(40, "EUR"), "Groceries", category="Food")
    book.spend(date(2026, 3, 31), "bob", Money.of(100, "EUR"), "Power")
    return book


@pytest.mark.parametrize(
    ("text", "last"),
    [("2028-02", date(2028, 2, 29)), ("2026-Q2", date(2026, 6, 30)), ("2026", date(2026, 12, 31))],
    ids=["month", "quarter", "year"],
)
def test_period_end(text, last):
    assert Period.parse(text).last == last


def test_bad_period():
    with pytest.raises(LedgerError):
        Period.parse("2026-13")


def test_statement(book):
    statement = build_statement(book, "Ann", Period.parse("2026-03"))
    assert statement.opening == Money.of(20, "EUR")
    assert [line.text for line in statement.lines] == ["Power"]
    assert statement.closing == Money.of(-30, "EUR")


def test_spending_by_category(book):
    totals = spending_by_category(book, Period.parse("2026-Q1"), "bob")
    assert totals == {"other": Money.of(50, "EUR"), "food": Money.of(20, "EUR")}
