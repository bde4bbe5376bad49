from datetime import date

import pytest

from ledger import Book, LedgerError, Money


@pytest.mark.parametrize(
    ("major", "code", "minor"), [("12.50", "EUR", 1250), ("900", "JPY", 900), ("1.5", "KWD", 1500)]
)
def test_held_in_minor_units(major, code, minor):
    assert Money.of(major, code).minor == minor


def test_str():
    assert str(Money.of("-0.5", "eur")) == "-0.50 EUR"


def test_currencies_do_not_mix():
    with pytest.raises(LedgerError):
        Money.of(1, "EUR") + Money.of(1, "USD")


def test_conversion_uses_the_rate_in_force():
    book = Book("EUR", ["ann"])
    book.set_rate("USD", date(2026, 1, 1), "0.90")
    book.set_rate("USD", date(2026, 3, 1), "0.80")
    assert book.in_home_currency(Money.of(10, "USD"), date(2026, 2, 28)) == Money.of(9, "EUR")
    assert book.in_home_currency(Money.of(10, "USD"), date(2026, 3, 1)) == Money.of(8, "EUR")


def test_conversion_needs_a_rate():
    with pytest.raises(LedgerError, match="no USD rate"):
        Book("EUR", ["ann"]).in_home_currency(Money.of(10, "USD"), date(2026, 1, 1))
