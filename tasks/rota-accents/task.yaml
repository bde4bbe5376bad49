repo: ../repos/rota
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_calendar.py]
fail_to_pass:
  - "tests/test_calendar.py::test_lines_fit_in_75_bytes[french]"
  - "tests/test_calendar.py::test_lines_fit_in_75_bytes[japanese]"
  - "tests/test_calendar.py::test_lines_fit_in_75_bytes[emoji]"
  - "tests/test_calendar.py::test_long_duty_name_fits_too"
pass_to_pass:
  - "tests/test_calendar.py::test_event_times"
  - "tests/test_calendar.py::test_events_have_their_own_ids"
  - "tests/test_calendar.py::test_one_persons_calendar"
  - "tests/test_calendar.py::test_punctuation_is_escaped"
  - "tests/test_calendar.py::test_long_lines_are_folded"
  - "tests/test_calendar.py::test_lines_fit_in_75_bytes[ascii]"
  - "tests/test_calendar.py::test_short_accented_line_is_left_whole"
created_at: 2026-12-25
visibility: public
