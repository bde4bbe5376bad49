repo: ../repos/rota
image: python:3.12-slim
setup: [pip install -e . pytest]
runner: pytest
test_args: [tests/test_overnight.py, tests/test_queries.py, tests/test_calendar.py]
fail_to_pass:
  - "tests/test_overnight.py::test_on_call_after_midnight"
  - "tests/test_overnight.py::test_handover_of_a_24_hour_duty"
  - "tests/test_overnight.py::test_event_ends_the_next_day[night]"
  - "tests/test_overnight.py::test_event_ends_the_next_day[24h]"
pass_to_pass:
  - "tests/test_overnight.py::test_on_call_before_midnight"
  - "tests/test_overnight.py::test_nobody_once_the_night_is_over"
  - "tests/test_overnight.py::test_agenda_lists_a_night_once"
  - "tests/test_queries.py::test_on_call"
  - "tests/test_queries.py::test_handover_belongs_to_the_incoming_person"
  - "tests/test_queries.py::test_nobody_out_of_hours"
  - "tests/test_queries.py::test_next_shift"
  - "tests/test_queries.py::test_gaps"
  - "tests/test_queries.py::test_short_rests"
  - "tests/test_calendar.py::test_event_times"
  - "tests/test_calendar.py::test_events_have_their_own_ids"
  - "tests/test_calendar.py::test_one_persons_calendar"
  - "tests/test_calendar.py::test_punctuation_is_escaped"
  - "tests/test_calendar.py::test_long_lines_are_folded"
created_at: 2026-12-25
visibility: public
