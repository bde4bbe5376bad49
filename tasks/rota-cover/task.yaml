repo: ../repos/rota
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_changes.py, tests/test_cli.py]
fail_to_pass:
  - "tests/test_changes.py::test_override_in_the_middle"
  - "tests/test_changes.py::test_two_overrides_in_one_shift"
  - "tests/test_changes.py::test_hours_go_to_whoever_worked_them[start]"
  - "tests/test_changes.py::test_hours_go_to_whoever_worked_them[middle]"
pass_to_pass:
  - "tests/test_changes.py::test_override_of_a_whole_shift"
  - "tests/test_changes.py::test_override_of_the_morning"
  - "tests/test_changes.py::test_override_of_the_afternoon"
  - "tests/test_changes.py::test_later_override_wins"
  - "tests/test_changes.py::test_swap"
  - "tests/test_changes.py::test_swap_respects_leave"
  - "tests/test_changes.py::test_hours_go_to_whoever_worked_them[whole]"
  - "tests/test_cli.py::test_who"
  - "tests/test_cli.py::test_agenda"
  - "tests/test_cli.py::test_hours"
  - "tests/test_cli.py::test_missing_plan"
created_at: 2026-12-25
visibility: public
