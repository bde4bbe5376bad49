repo: ../repos/ledger
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_split.py, tests/test_settle.py]
fail_to_pass:
  - "tests/test_split.py::test_uneven_refund_adds_up"
  - "tests/test_split.py::test_refund_mirrors_the_expense[one spare cent]"
  - "tests/test_split.py::test_refund_mirrors_the_expense[two spare cents]"
  - "tests/test_split.py::test_refund_mirrors_the_expense[with weights]"
pass_to_pass:
  - "tests/test_split.py::test_even"
  - "tests/test_split.py::test_weighted"
  - "tests/test_split.py::test_spare_cent_goes_to_the_first_listed"
  - "tests/test_split.py::test_spare_cent_goes_to_the_largest_remainder"
  - "tests/test_split.py::test_refund"
  - "tests/test_split.py::test_somebody_has_to_share"
  - "tests/test_settle.py::test_payer_is_owed_the_other_shares"
  - "tests/test_settle.py::test_later_entries_can_be_left_out"
  - "tests/test_settle.py::test_foreign_expense"
  - "tests/test_settle.py::test_transfers"
  - "tests/test_settle.py::test_misspelt_member"
created_at: 2026-12-25
visibility: public
