repo: ../repos/ledger
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_settle.py, tests/test_store.py]
fail_to_pass:
  - "tests/test_settle.py::test_foreign_repayment_clears_the_debt"
  - "tests/test_settle.py::test_foreign_repayment_uses_the_rate_of_its_day"
  - "tests/test_store.py::test_repayment_keeps_its_currency"
pass_to_pass:
  - "tests/test_settle.py::test_payer_is_owed_the_other_shares"
  - "tests/test_settle.py::test_later_entries_can_be_left_out"
  - "tests/test_settle.py::test_foreign_expense"
  - "tests/test_settle.py::test_transfers"
  - "tests/test_settle.py::test_misspelt_member"
  - "tests/test_store.py::test_round_trip"
  - "tests/test_store.py::test_saving_leaves_one_file"
  - "tests/test_store.py::test_older_file_still_opens"
created_at: 2026-12-25
visibility: public
