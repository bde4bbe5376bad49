from datetime import date, datetime

from rota import find_gaps, find_short_rests, next_shift, on_call, parse_plan
from rota.model.span import Span

PLAN = parse_plan("""
[[duty]]
name = "Early"
hours = "06:00-14:00"
starts = 2026-03-02
people = ["ann", "bob"]

[[duty]]
name = "Late"
hours = "14:00-22:00"
starts = 2026-03-02
people = ["bob", "cat"]
""")


def at(day, hour):
    return datetime(2026, 3, day, hour)


def test_on_call():
    assert on_call(PLAN, at(2, 10)) == {"Early": "ann"}


def test_handover_belongs_to_the_incoming_person():
    assert on_call(PLAN, at(2, 14)) == {"Late": "bob"}


def test_nobody_out_of_hours():
    assert on_call(PLAN, at(2, 23)) == {}


def test_next_shift():
    assert next_shift(PLAN, "ann", at(2, 10)).span.start == at(4, 6)
    assert next_shift(PLAN, "dan", at(2, 10)) is None


def test_gaps():
    shifts = PLAN.shifts(date(2026, 3, 2), date(2026, 3, 3))
    assert find_gaps(shifts, Span(at(2, 12), at(3, 12))) == [Span(at(2, 22), at(3, 6))]


def test_short_rests():
    shifts = PLAN.shifts(date(2026, 3, 2), date(2026, 3, 3))
    assert find_short_rests(shifts) == [("bob", Span(at(2, 22), at(3, 6)))]
