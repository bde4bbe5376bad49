repo: ../repos/ledger
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_reports.py, tests/test_cli.py]
fail_to_pass:
  - "tests/test_reports.py::test_last_period_of_the_year[month]"
  - "tests/test_reports.py::test_last_period_of_the_year[quarter]"
  - "tests/test_reports.py::test_december_statement_stops_at_new_year"
pass_to_pass:
  - "tests/test_reports.py::test_period_end[month]"
  - "tests/test_reports.py::test_period_end[quarter]"
  - "tests/test_reports.py::test_period_end[year]"
  - "tests/test_reports.py::test_bad_period"
  - "tests/test_reports.py::test_statement"
  - "tests/test_reports.py::test_spending_by_category"
  - "tests/test_reports.py::test_november"
  - "tests/test_cli.py::test_settle"
  - "tests/test_cli.py::test_statement"
  - "tests/test_cli.py::test_init_keeps_an_existing_book"
created_at: 2026-12-25
visibility: public
