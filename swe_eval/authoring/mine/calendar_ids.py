"""Finding the tests whose ids are made from the calendar, such as test_due[2026-12-29].

Such an id is the same in every repeat and gone some day, after which no patch resolves the task.
Ids and test files are read in the same way, for the values in them that are close to the present.
An id lasts if each of its values is also written in the files.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache

from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import is_test

NEAR_YEARS = 2
NEAR_DAYS = 31  # for forms that other numbers easily pass for, such as 26-12-29
_DAY_SECONDS = 24 * 60 * 60

# Not those of the calendar module, which follow our locale and not the tests'.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH_NUMBERS = {name: n for n, month in enumerate(_MONTHS, 1) for name in (month, month[:3])}

_GAP = r"[-/._, ]{1,3}"
_MONTH = rf"(?P<month>\d\d?|(?<![a-z])(?:{'|'.join(_MONTH_NUMBERS)}))"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_COMPACT = r"(?P<month>\d\d)(?P<day>\d\d)"
# In order of precedence. Patterns in one row are readings of the same text.
_DATE_FORMS = [
    [re.compile(rf"(?<!\d){form}(?!\d)") for form in row]
    for row in (
        [rf"(?P<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}"],
        [
            rf"{_DAY}{_GAP}{_MONTH}{_GAP}(?P<year>\d{{4}})",
            rf"{_MONTH}{_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
        ],
        [
            rf"(?P<year>\d{{4}}){_COMPACT}(?:\d\d){{0,3}}",  # perhaps with the time
            rf"{_COMPACT}(?P<year>\d{{4}})",
            r"(?P<day>\d\d)(?P<month>\d\d)(?P<year>\d{4})",
        ],
        [
            rf"(?P<year>\d\d){_GAP}{_MONTH}{_GAP}{_DAY}",
            rf"{_DAY}{_GAP}{_MONTH}{_GAP}(?P<year>\d\d)",
            rf"{_MONTH}{_GAP}{_DAY}{_GAP}(?P<year>\d\d)",
            rf"(?P<year>\d\d){_COMPACT}",
        ],
    )
]
_TOKEN = re.compile(r"\d\d?:\d\d(?!\d)|\d\d/\d\d(?!\d)|\d+|[a-z]+")
_SMALL_NUMBER = re.compile(r"(?<![a-z\d.:])\d\d?(?![a-z\d.:])")
_COMMENT = re.compile(r"(?:^|[ \t])(?:#|//) .*|^.*(?:copyright|©).*", re.MULTILINE)
_DATA = re.compile(r"(^|/)(data|fixtures?|test[-_]data)/.*\.(jsonl?|ya?ml|toml|[ct]sv|txt|xml)$")
_TEST_MODULE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$|\.(test|spec)\.[cm]?[jt]sx?$")


def made_from_calendar(
    tests: Collection[str], trees: GitObjectStore, tree: str, now: datetime, seconds: float
) -> set[str]:
    """Find the `tests` whose ids will change. They ran in `tree`, for `seconds` up to `now`."""
    present = _Present(now, seconds)
    entries = trees.entries(tree)
    known = set(tests)
    test_files = tuple(path for path in entries if is_test(path) or _DATA.search(path))
    helpers_and_data = tuple(path for path in test_files if not _TEST_MODULE.search(path))

    @cache
    def written_in(paths: tuple[str, ...]) -> set[str]:
        contents = trees.contents([entries[path] for path in paths])
        texts = (content.decode(errors="replace") for content in contents if b"\0" not in content)
        # A year in a comment or a licence header makes no id.
        code = (_COMMENT.sub("", text.lower()) for text in texts)
        return {
            value
            for text in ("\n".join(paths).lower(), *code)
            for value in (*present.values_in(text), *_small_numbers(text))
        }

    def will_change(test: str) -> bool:
        file, _, name = test.partition("::")
        if file in entries:  # what another test module writes says nothing of this one
            places = [(file,), helpers_and_data]
        else:
            name = test
            places = [test_files]
        values = {*present.values_in(name.lower()), *present.parts_in(test, known)}
        return any(all(value not in written_in(paths) for paths in places) for value in values)

    return set(filter(will_change, tests))


def _small_numbers(text: str) -> set[str]:
    return {str(int(digits)) for digits in re.findall(r"(?<!\d)\d\d?(?!\d)", text)}


class _Present:
    """The time at which the tests ran, and the ways to write it or a time close to it."""

    def __init__(self, now: datetime, seconds: float) -> None:
        self._today = now.date()
        self._timestamp = now.timestamp()
        # These also cover today in every time zone.
        self._days = [self._today + timedelta(days=offset) for offset in (-1, 0, 1)]
        self._months = [(now.month + offset - 1) % 12 + 1 for offset in (-1, 0, 1)]
        names = [_MONTHS[month - 1] for month in self._months]
        names += [_WEEKDAYS[day.weekday()] for day in self._days]
        self._tokens = {*names, *(name[:3] for name in names)}
        for year in range(now.year - NEAR_YEARS, now.year + NEAR_YEARS + 1):
            self._tokens.add(str(year))
            for month in range(1, 13):
                self._tokens |= {f"{year}{month:02}", f"{month:02}/{year % 100:02}"}
        for day in self._days:
            since_epoch = (day - date(1970, 1, 1)).days
            self._tokens |= {str(day.toordinal()), str(since_epoch), f"{day:%Y%j}", f"{day:%m/%d}"}
        for ago in range(int(seconds / 60) + 2):
            minute = (now - timedelta(minutes=ago)).minute
            self._tokens |= {f"{h:0{width}}:{minute:02}" for h in range(24) for width in (1, 2)}

    def values_in(self, text: str) -> Iterator[str]:
        """Yield the dates, years, names, times and timestamps near the present in `text`.

        The text is in lower case.
        """
        for readings in _DATE_FORMS:
            for match in [match for form in readings for match in form.finditer(text)]:
                day = self._date_of(match)
                if day and self._is_near(day, len(match["year"])):
                    yield day.isoformat()
            # A date is one value: a literal 2026-01-05 does not vouch for an id with 2026.
            for form in readings:
                text = form.sub(self._blank_date, text)
        for token in set(_TOKEN.findall(text)):
            if token in self._tokens or self._is_timestamp(token):
                yield token

    def parts_in(self, test: str, all_tests: Collection[str]) -> Iterator[str]:
        """Yield the small numbers in an id that may be the month, the day or the like."""
        text = test.lower()
        for readings in _DATE_FORMS:
            for form in readings:
                text = form.sub(self._blank_date, text)
        # Such numbers are common, so all but two need a word that says what they are.
        suspects = {self._today.month, self._today.day}
        if "month" in text:
            suspects |= set(self._months)
        if re.search("day|tomorrow", text):
            suspects |= {
                n for day in self._days for n in (day.day, day.weekday(), day.isoweekday())
            }
        if "week" in text:
            suspects |= {day.isocalendar().week for day in self._days}
        if "year" in text:
            suspects |= {(self._today.year + offset) % 100 for offset in (-1, 0, 1)}
        for match in _SMALL_NUMBER.finditer(text):
            number = int(match[0])
            before, after = test[: match.start()], test[match.end() :]
            # One of a series, as from range(40), is there in every month.
            is_counted = any(f"{before}{number + step}{after}" in all_tests for step in (-3, 3))
            if number in suspects and not is_counted:
                yield str(number)

    def _date_of(self, match: re.Match[str]) -> date | None:
        year = int(match["year"]) + (2000 if len(match["year"]) == 2 else 0)
        with suppress(ValueError):
            month = _MONTH_NUMBERS.get(match["month"]) or int(match["month"])
            return date(year, month, int(match["day"]))
        return None

    def _blank_date(self, match: re.Match[str]) -> str:
        """Blank out a match if it is a date."""
        day = self._date_of(match)
        is_date = day and (
            self._is_near(day, len(match["year"])) or 1900 <= int(match["year"]) < 2100
        )
        return "~" * len(match[0]) if is_date else match[0]

    def _is_near(self, day: date, year_digits: int) -> bool:
        if year_digits == 2:
            return abs((day - self._today).days) <= NEAR_DAYS
        # Today in another year is how a test writes the birthday of someone who has just turned 18.
        is_anniversary = any((day.month, day.day) == (near.month, near.day) for near in self._days)
        return abs(day.year - self._today.year) <= NEAR_YEARS or is_anniversary

    def _is_timestamp(self, token: str) -> bool:
        """Tell whether it is a time near ours since 1970, in seconds or down to nanoseconds."""
        if not token.isdecimal() or len(token) not in (10, 13, 16, 19):
            return False
        return abs(int(token[:10]) - self._timestamp) <= NEAR_YEARS * 366 * _DAY_SECONDS
