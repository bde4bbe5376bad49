from datetime import date

import pytest

from ledger import Book, LedgerError, Money, net_positions, suggest_transfers


@pytest.fixture
def book():
    book = Book("EUR", ["ann", "bob", "cat"])
    book.spend(date(2026, 3, 2), "ann", Money.of(90, "EUR"), "Groceries")
    return book


def test_payer_is_owed_the_other_shares(book):
    assert [net.minor for net in net_positions(book).values()] == [6000, -3000, -3000]


def test_later_entries_can_be_left_out(book):
    book.repay(date(2026, 3, 9), "bob", "ann", Money.of(30, "EUR"))
    assert net_positions(book, until=date(2026, 3, 8))["bob"] == Money.of(-30, "EUR")


def test_foreign_expense(book):
    book.set_rate("GBP", date(2026, 1, 1), "1.20")
    book.spend(date(2026, 3, 3), "bob", Money.of(25, "GBP"), "Taxi")
    assert net_positions(book)["bob"] == Money.of(-10, "EUR")


def test_transfers(book):
    book.repay(date(2026, 3, 9), "bob", "ann", Money.of(10, "EUR"))
    assert [str(transfer) for transfer in suggest_transfers(book)] == [
        "cat pays ann 30.00 EUR",
        "bob pays ann 20.00 EUR",
    ]


def test_misspelt_member(book):
    with pytest.raises(LedgerError, match="did you mean 'bob'"):
        book.repay(date(2026, 3, 9), "bobb", "ann", Money.of(10, "EUR"))
