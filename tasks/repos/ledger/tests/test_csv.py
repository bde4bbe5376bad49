import pytest

from ledger import Book, LedgerError, Money, export_csv, import_csv

HEADER = "date,payer,amount,currency,description,category,shared_by\n"


@pytest.fixture
def book():
    return Book("EUR", ["ann", "bob"])


@pytest.mark.parametrize(
    ("cell", "minor"), [("12.5", 1250), ("1,200", 120000), ("-3", -300), ("(3.00)", -300)]
)
def test_amount_notations(book, cell, minor):
    import_csv(book, f'{HEADER}2026-03-02,ann,"{cell}",,Rent,,\n')
    assert book.expenses[0].amount == Money(minor, "EUR")


def test_bad_row_adds_nothing(book):
    with pytest.raises(LedgerError, match="line 3"):
        import_csv(book, f"{HEADER}2026-03-02,ann,5,,Tea,,\n2026-03-03,bob,1.234,,Milk,,\n")
    assert book.expenses == []


def test_missing_columns(book):
    with pytest.raises(LedgerError, match="amount, description"):
        import_csv(book, "Date,Payer\n")


def test_round_trip(book):
    text = f"{HEADER}2026-03-02,ann,12.50,USD,Lunch,food,ann:2;bob\n"
    assert import_csv(book, text) == 1
    assert export_csv(book) == text
