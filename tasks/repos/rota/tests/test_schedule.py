from datetime import date

import pytest

from rota import RotaError, parse_plan

DUTY = """
[[duty]]
name = "Support"
hours = "09:00-17:00"
starts = 2026-03-02
people = ["ann", "bob"]
"""


def march(text, first=2, last=8):
    shifts = parse_plan(text).shifts(date(2026, 3, first), date(2026, 3, last))
    return {shift.day.day: shift.person for shift in shifts}


def test_people_alternate():
    assert march(DUTY, first=3, last=5) == {3: "bob", 4: "ann", 5: "bob"}


def test_turn_length():
    assert march(DUTY + "turn_length = 2", last=4) == {2: "ann", 3: "ann", 4: "bob"}


def test_days_can_wrap_round_the_weekend():
    assert list(march(DUTY + 'days = "sat-mon"')) == [2, 7, 8]


def test_every_second_week():
    assert list(march(DUTY + 'days = "wed"\nevery_weeks = 2', last=31)) == [4, 18]


def test_holidays_are_skipped():
    text = 'holidays = ["03-03"]' + DUTY + "skip_holidays = true"
    assert march(text, last=4) == {2: "ann", 4: "bob"}


def test_next_in_line_stands_in_during_leave():
    leave = '[[leave]]\nperson = "bob"\nfirst = 2026-03-03\nlast = 2026-03-03'
    assert march(DUTY + leave, last=5) == {2: "ann", 3: "ann", 4: "ann", 5: "bob"}


def test_mistakes_say_where_they_are():
    with pytest.raises(RotaError, match="duty 1: 'funday'"):
        parse_plan(DUTY + 'days = "funday"')
