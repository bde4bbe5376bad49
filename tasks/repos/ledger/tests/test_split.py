from datetime import date

import pytest

from ledger import Book, LedgerError, Money
from ledger.sharing.allocation import shares_of

DAY = date(2026, 3, 2)


def split(major, weights=None):
    book = Book("EUR", ["ann", "bob", "cat"])
    expense = book.spend(DAY, "ann", Money.of(major, "EUR"), "Dinner", weights)
    return [share.minor for share in shares_of(book, expense).values()]


def test_even():
    assert split("30.00") == [1000, 1000, 1000]


def test_weighted():
    assert split("30.00", {"ann": 2, "bob": 1}) == [2000, 1000]


def test_spare_cent_goes_to_the_first_listed():
    assert split("10.00") == [334, 333, 333]


def test_spare_cent_goes_to_the_largest_remainder():
    assert split("1.00", {"ann": 1, "bob": 2}) == [33, 67]


def test_refund():
    assert split("-30.00") == [-1000, -1000, -1000]


def test_somebody_has_to_share():
    with pytest.raises(LedgerError):
        split("30.00", {"ann": 0})
