# Scripted agent: solves the task, but opens the right file before anything has named it.
steps:
  - say: I will start with the code that picks the weeks.
    bash: cat src/rota/timing/recurrence.py
  - say: It subtracts ISO week numbers, which restart each year. I will count elapsed weeks instead.
    bash: |
      python - <<'EOF'
      from pathlib import Path

      path = Path("src/rota/timing/recurrence.py")
      old = "day.isocalendar().week - self.starts.isocalendar().week"
      new = "((day - self.starts).days + self.starts.weekday()) // 7"
      text = path.read_text()
      assert text.count(old) == 1
      path.write_text(text.replace(old, new))
      EOF
  - say: I will check the Saturdays from the report and run the tests.
    bash: |
      python - <<'EOF'
      from datetime import date

      from rota.timing.recurrence import Weekly

      print(*Weekly(date(2026, 12, 5), frozenset({5}), 2).until(date(2027, 1, 31)))
      EOF
      pytest -q
  - say: The duty now keeps its rhythm across New Year.
    submit: true
