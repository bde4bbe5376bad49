from datetime import date

from rota import parse_plan, to_calendar


def calendar(notes="", name="Support", person=None):
    plan = parse_plan(f"""
[[duty]]
name = "{name}"
hours = "09:00-17:00"
starts = 2026-03-02
people = ["ann", "bob"]
notes = "{notes}"
""")
    return to_calendar(plan.shifts(date(2026, 3, 2), date(2026, 3, 3)), person)


def unfolded(text):
    return text.replace("\r\n ", "").split("\r\n")


def test_event_times():
    assert {"DTSTART:20260302T090000", "DTEND:20260302T170000"} <= set(unfolded(calendar()))


def test_events_have_their_own_ids():
    assert len({line for line in unfolded(calendar()) if line.startswith("UID:")}) == 2


def test_one_persons_calendar():
    summaries = [line for line in unfolded(calendar(person="bob")) if line.startswith("SUMMARY")]
    assert summaries == ["SUMMARY:Support: bob"]


def test_punctuation_is_escaped():
    assert r"DESCRIPTION:Phone\, then mail\; log it" in calendar("Phone, then mail; log it")


def test_long_lines_are_folded():
    notes = "Check the queue. " * 12
    text = calendar(notes)
    assert max(map(len, text.split("\r\n"))) <= 75
    assert f"DESCRIPTION:{notes}" in unfolded(text)
