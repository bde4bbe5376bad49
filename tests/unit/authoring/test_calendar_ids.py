"""Which test ids mining takes to be made from the calendar."""

from datetime import UTC, datetime

import pytest

from support.files import commit
from swe_eval.authoring.mine.calendar_ids import made_from_calendar
from swe_eval.patch.git_objects import open_trees

NOW = datetime(2031, 12, 31, 14, 7, tzinfo=UTC)  # a Wednesday
FILE = "tests/test_a.py"


def ids(*parameters, name="test_a"):
    return {f"{FILE}::{name}[{parameter}]" for parameter in parameters}


@pytest.fixture
def dated(tmp_path):
    def find(tests, files=None):
        tip = commit(tmp_path, {FILE: "import datetime\n"} | (files or {}))
        with open_trees(tmp_path / ".git/objects") as trees:
            return made_from_calendar(tests, trees, tip, NOW, seconds=70)

    return find


def test_the_usual_ways_to_write_a_time_near_the_present_are_found(dated):
    tests = ids(
        *("2031", "2030", "2032", "FY2032", "2031-12", "203201", "12/33", "2031-W52", "2031365"),
        *("2032-01-01", "2031/12/30", "20320130", "20311231140700", "2032-01-01T00:00:00"),
        *("01/01/2032", "30.12.2031", "12/31/31", "311231", "1 Jan 2032", "January 1st, 2032"),
        *("2013-12-31", "December", "Jan", "Wednesday", "thu", "12", "31", "12-31", "12/31"),
        *("14:07", "14:06", "9:07", int(NOW.timestamp()), int(NOW.timestamp() + 86400) * 1000),
        *(NOW.toordinal(), int(NOW.timestamp() / 86400)),
    )
    tests |= ids(1, 11, name="test_month") | ids(30, name="test_day") | ids(32, name="test_year")
    tests |= {"prices::TestExpiry/1_Jan_2032", "card expires in 2032"}
    assert dated(tests) == tests


def test_other_numbers_and_dates_are_left_alone(dated):
    tests = ids("1999", "2048", "20310", "2020-02-12", "1000000000", "June", "10:30", "case12")
    tests |= ids("3.12", "11", "decimal") | ids(*range(40), name="test_series")
    assert dated(tests) == set()


@pytest.mark.parametrize(
    ("parameter", "files"),
    [
        ("2032", {FILE: "YEARS = [2031, 2032]"}),
        ("2032-01-01", {FILE: "DAY = date(2032, 1, 1)"}),
        ("December-12", {FILE: "CASES = [('December', 12)]"}),
        ("2031-12-31", {"tests/conftest.py": "DAY = '2031-12-31'"}),
        ("1956528000", {"tests/cases.json": '{"at": 1956528000}'}),
        ("2032-01-01", {"data/holidays.csv": "day\n2032-01-01\n"}),
        ("2031-12-30.log", {"tests/logs/2031-12-30.log": ""}),
    ],
)
def test_an_id_that_is_written_in_the_tests_or_their_data_lasts(dated, parameter, files):
    assert dated(ids(parameter)) == ids(parameter)
    assert dated(ids(parameter), files) == set()


def test_a_year_that_is_written_for_another_purpose_does_not_keep_an_id(dated):
    files = {
        FILE: '"""Copyright 2031 Shop."""\nDAY = "2031-03-04"  # added in 2031\nSIZE = 120315\n',
        "tests/test_other.py": "YEAR = 2031",
        "shop/version.py": "YEAR = 2031",
    }
    assert dated(ids("2031", "2031-03-04"), files) == ids("2031")


def test_a_literal_year_does_not_keep_a_date_in_that_year(dated):
    assert dated(ids("2032", "2032-01-01"), {FILE: "YEAR = 2032"}) == ids("2032-01-01")
