import pytest

from ledger.cli import main


@pytest.fixture
def path(tmp_path, capsys):
    path, rows = str(tmp_path / "flat.json"), tmp_path / "rows.csv"
    rows.write_text("date,payer,amount,description\n02.03.2026,ann,42,Groceries\n")
    main([path, "init", "EUR", "ann", "bob"])
    main([path, "import", str(rows)])
    capsys.readouterr()
    return path


def test_settle(path, capsys):
    assert main([path, "settle"]) == 0
    assert capsys.readouterr().out == "bob pays ann 21.00 EUR\n"


def test_statement(path, capsys):
    assert main([path, "statement", "bob", "2026-03"]) == 0
    assert capsys.readouterr().out.endswith("Closing balance  -21.00 EUR\n")


def test_init_keeps_an_existing_book(path, capsys):
    assert main([path, "init", "USD", "cat"]) == 1
    assert "already exists" in capsys.readouterr().err
