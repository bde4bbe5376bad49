# Scripted agent: makes a plausible but wrong fix in the right file.
steps:
  - say: Cents go missing when an expense is divided. I will look for the rounding.
    bash: grep -rniE --include='*.py' 'round|remainder|spare' .
  - say: One file hands out the spare cents. I will read it.
    bash: cat ledger/sharing/allocation.py
  - say: >-
      int() rounds towards zero, so a refund has a negative number of spare cents. Rounding down
      keeps that number positive.
    bash: |
      python - <<'EOF'
      from pathlib import Path

      path = Path("ledger/sharing/allocation.py")
      text = path.read_text()
      for old, new in [
          ("import Fraction\n", "import Fraction\nfrom math import floor\n"),
          ("int(value)", "floor(value)"),
      ]:
          assert text.count(old) == 1
          text = text.replace(old, new)
      path.write_text(text)
      EOF
  - say: I will check that the parts of a refund add up, and run the tests.
    bash: |
      python - <<'EOF'
      from ledger import Money
      from ledger.sharing.allocation import allocate

      parts = allocate(Money.of("-100.00", "EUR"), {"ann": 1, "bob": 1, "cat": 1})
      print(sum(part.minor for part in parts.values()))
      EOF
      pytest -q
  - say: The parts of a refund now add up to the whole.
    submit: true
