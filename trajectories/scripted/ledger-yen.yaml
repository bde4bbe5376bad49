# Scripted agent: follows three symptoms to three files and fixes them all.
steps:
  - say: A factor of 100 suggests that two decimals are assumed somewhere. I will search for that.
    bash: grep -rnE --include='*.py' '[*/] 100|def convert|def scale|def major' .
  - say: Two places hard-code 100. I will read them, the conversion, and the helpers they could use.
    bash: >-
      cat ledger/formats/amounts.py ledger/formats/csv_export.py ledger/core/rates.py
      ledger/core/money.py
  - say: The conversion also treats all minor units as the same size. I will reproduce all three.
    bash: &reproduce |
      python - <<'EOF'
      from datetime import date

      from ledger import Book, Money, export_csv, import_csv, net_positions

      book = Book("EUR", ["ann", "bob"])
      book.set_rate("JPY", date(2026, 4, 1), "0.006")
      book.spend(date(2026, 4, 3), "ann", Money.of(5000, "JPY"), "Ramen")
      print(net_positions(book)["bob"])
      print(export_csv(book).splitlines()[1])
      import_csv(book, "date,payer,amount,currency,description\n2026-04-04,bob,1200,JPY,Train\n")
      print(book.expenses[-1].amount)
      EOF
  - say: Reading and writing should both use the currency's own number of decimals.
    bash: |
      python - <<'EOF'
      from pathlib import Path

      for name, old, new in [
          ("ledger/formats/amounts.py", "* 100", "* currency.scale"),
          (
              "ledger/formats/csv_export.py",
              'f"{expense.amount.minor / 100:.2f}"',
              'f"{expense.amount.major:f}"',
          ),
      ]:
          path = Path(name)
          text = path.read_text()
          assert text.count(old) == 1
          path.write_text(text.replace(old, new))
      EOF
  - say: A rate prices one major unit, so the conversion has to go through major units.
    bash: |
      python - <<'EOF'
      from pathlib import Path

      path = Path("ledger/core/rates.py")
      old = "        minor = amount.minor * self.lookup(amount.currency, day)\n"
      new = (
          "        major = amount.major * self.lookup(amount.currency, day)\n"
          "        minor = major * get_currency(self.home).scale\n"
      )
      text = path.read_text()
      assert text.count(old) == 1
      path.write_text(text.replace(old, new))
      EOF
  - say: I will run the reproduction again.
    bash: *reproduce
  - say: All three values match the report. Now the test suite.
    bash: pytest -q
  - say: Import, export and conversion now respect each currency's decimals.
    submit: true
