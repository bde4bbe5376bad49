repo: ../repos/rota
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_schedule.py]
fail_to_pass:
  - "tests/test_schedule.py::test_every_second_week_across_new_year"
  - "tests/test_schedule.py::test_every_third_week_across_new_year"
pass_to_pass:
  - "tests/test_schedule.py::test_people_alternate"
  - "tests/test_schedule.py::test_turn_length"
  - "tests/test_schedule.py::test_days_can_wrap_round_the_weekend"
  - "tests/test_schedule.py::test_every_second_week"
  - "tests/test_schedule.py::test_holidays_are_skipped"
  - "tests/test_schedule.py::test_next_in_line_stands_in_during_leave"
  - "tests/test_schedule.py::test_mistakes_say_where_they_are"
  - "tests/test_schedule.py::test_weeks_begin_on_monday_whatever_the_first_day"
created_at: 2026-12-25
visibility: public
