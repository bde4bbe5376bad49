from datetime import date

import pytest

from rota import RotaError, parse_plan, swap

MONDAY, TUESDAY = date(2026, 3, 2), date(2026, 3, 3)
DUTY = """
[[duty]]
name = "Support"
hours = "09:00-17:00"
starts = 2026-03-02
people = ["ann", "bob"]
"""


def override(person, start, end):
    return f"""
[[override]]
duty = "Support"
person = "{person}"
start = 2026-03-02T{start}:00
end = 2026-03-02T{end}:00
"""


def monday(text):
    shifts = parse_plan(text).shifts(MONDAY, MONDAY)
    return [(shift.person, shift.span.start.hour, shift.span.end.hour) for shift in shifts]


def test_override_of_a_whole_shift():
    assert monday(DUTY + override("cat", "00:00", "23:00")) == [("cat", 9, 17)]


def test_override_of_the_morning():
    assert monday(DUTY + override("cat", "09:00", "12:00")) == [("cat", 9, 12), ("ann", 12, 17)]


def test_override_of_the_afternoon():
    assert monday(DUTY + override("cat", "13:00", "17:00")) == [("ann", 9, 13), ("cat", 13, 17)]


def test_later_override_wins():
    text = DUTY + override("cat", "09:00", "17:00") + override("dan", "09:00", "17:00")
    assert monday(text) == [("dan", 9, 17)]


def test_swap():
    plan = parse_plan(DUTY)
    swap(plan, *plan.shifts(MONDAY, TUESDAY))
    assert [shift.person for shift in plan.shifts(MONDAY, TUESDAY)] == ["bob", "ann"]


def test_swap_respects_leave():
    plan = parse_plan(DUTY + '[[leave]]\nperson = "ann"\nfirst = 2026-03-03\nlast = 2026-03-04')
    with pytest.raises(RotaError, match="ann is on leave"):
        swap(plan, *plan.shifts(MONDAY, TUESDAY))
    assert plan.overrides == []
