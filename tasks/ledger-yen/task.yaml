repo: ../repos/ledger
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_currencies.py, tests/test_csv.py, tests/test_money.py]
fail_to_pass:
  - "tests/test_currencies.py::test_import[1200-JPY]"
  - "tests/test_currencies.py::test_import[1.234-KWD]"
  - "tests/test_currencies.py::test_export[1200-JPY]"
  - "tests/test_currencies.py::test_export[1.234-KWD]"
  - "tests/test_currencies.py::test_conversion[from-yen]"
  - "tests/test_currencies.py::test_conversion[into-yen]"
  - "tests/test_currencies.py::test_conversion[into-dinars]"
pass_to_pass:
  - "tests/test_currencies.py::test_import[12.50-USD]"
  - "tests/test_currencies.py::test_export[12.50-USD]"
  - "tests/test_csv.py::test_amount_notations[12.5-1250]"
  - "tests/test_csv.py::test_amount_notations[1,200-120000]"
  - "tests/test_csv.py::test_amount_notations[-3--300]"
  - "tests/test_csv.py::test_amount_notations[(3.00)--300]"
  - "tests/test_csv.py::test_bad_row_adds_nothing"
  - "tests/test_csv.py::test_missing_columns"
  - "tests/test_csv.py::test_round_trip"
  - "tests/test_money.py::test_held_in_minor_units[12.50-EUR-1250]"
  - "tests/test_money.py::test_held_in_minor_units[900-JPY-900]"
  - "tests/test_money.py::test_held_in_minor_units[1.5-KWD-1500]"
  - "tests/test_money.py::test_str"
  - "tests/test_money.py::test_currencies_do_not_mix"
  - "tests/test_money.py::test_conversion_uses_the_rate_in_force"
  - "tests/test_money.py::test_conversion_needs_a_rate"
created_at: 2026-12-25
visibility: public
