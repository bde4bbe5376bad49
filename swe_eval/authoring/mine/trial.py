"""Running a candidate's tests with and without its fix, to find those that tell the two apart.

Such an id is the same in every repeat and gone some day, after which no patch resolves the task.
Ids and test files are read in the same way, for the values in them that are close to the present.
An id lasts if each of its values is also written in the files.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache

from swe_eval.authoring.mine.collection import Dropped, Reason
from swe_eval.grading.grade import Grade
from swe_eval.grading.native import TestPlan, last_words
from swe_eval.grading.runners.base import TestRun
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import is_test
from swe_eval.sandbox.base import BaseSandbox, SandboxBroken
from swe_eval.sandbox.capture import install
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task

# Without the fix, the tests get ten times what they took with it, and this much more.
PATIENCE_SECONDS = 30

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


@dataclass
class TestedSide:
    """One tree in one sandbox. Its first run is as fresh as a grader's."""

    sandbox: BaseSandbox
    installed: str
    submitted: str
    seconds: float
    runs: list[TestRun] = field(default_factory=list)


class CandidateTester:
    def __init__(self, environment: Environment, trees: GitObjectStore, repeats: int) -> None:
        self._environment, self._trees, self._repeats = environment, trees, repeats
        self._reference = GoldTree.of(environment.task, trees, environment.snapshot)
        self.test_seconds = 0.0
        self.symptoms = TestRun()  # without the fix
        self.flaky: list[str] = []

    def with_test_lists(self, look_around: Callable[[BaseSandbox], None]) -> Task:
        """Raises Dropped. `look_around` is given a sandbox, once the task is known to be good."""
        task, start = self._environment.task, self._environment.snapshot
        seconds = self._environment.test_seconds
        with self._side(self._reference.fixed, seconds) as after:
            plan = self._prepare(after, task)
            self._require_sound(plan.judge(first := self._run(after, plan)))
            passing = self._lasting(first, plan)
            if not passing:
                raise Dropped(
                    Reason.NONE_PASS, _first_problem(first, plan) or last_words(first.output)
                )
            with self._side(start, min(seconds, 10 * first.seconds + PATIENCE_SECONDS)) as before:
                self.symptoms = self._run(before, self._prepare(before, task))
                targets = [t for t in passing if self.symptoms.statuses.get(t) != "passed"]
                if not targets:
                    problem = _first_problem(first, plan)
                    raise Dropped(Reason.NO_TARGET, problem and f"with the fix too, {problem}")
                task = _listing(task, targets, passing)
                self.flaky = sorted(self._unsteady(after, task) | self._unsteady(before, task))
            if not (targets := [test for test in targets if test not in self.flaky]):
                raise Dropped(Reason.FLAKY, self.flaky[0])
            look_around(after.sandbox)
        return _listing(task, targets, [test for test in passing if test not in self.flaky])

    @contextmanager
    def _side(self, submitted: str, seconds: float) -> Iterator[TestedSide]:
        with self._environment.sandbox(network=False) as sandbox:
            yield TestedSide(sandbox, self._environment.snapshot, submitted, seconds)

    def _prepare(self, side: TestedSide, task: Task) -> TestPlan:
        start = self._environment.snapshot
        plan = TestPlan.of(task, self._trees, self._reference, start, side.submitted)
        install(side.sandbox, self._trees, side.installed, plan.tree)
        side.installed = plan.tree
        return plan

    def _run(self, side: TestedSide, plan: TestPlan) -> TestRun:
        try:
            run = plan.run(side.sandbox, side.seconds)
        except SandboxBroken as error:
            raise Dropped(Reason.UNFINISHED, str(error)) from None
        self.test_seconds += run.seconds
        side.runs.append(run)
        if run.timed_out and side.submitted == self._environment.snapshot:
            raise Dropped(Reason.HANGS)
        return run

    def _lasting(self, run: TestRun, plan: TestPlan) -> list[str]:
        """The tests that passed, and that a grader will find under the same id on another day."""
        passed = [t for t, status in run.statuses.items() if status == "passed" and "\0" not in t]
        dated = made_from_calendar(passed, self._trees, plan.tree, datetime.now(UTC), run.seconds)
        return [test for test in passed if test not in dated]

    def _unsteady(self, side: TestedSide, task: Task) -> set[str]:
        """The repeats are of the task as it will be written, and judged as a grader would."""
        plan, first = self._prepare(side, task), side.runs[0].statuses
        grades = [plan.judge(self._run(side, plan)) for _ in range(self._repeats - 1)]
        if side.submitted != self._environment.snapshot:
            for grade in grades:
                self._require_sound(grade)
        statuses = (pair for grade in grades for pair in grade.tests.items())
        return {test for test, status in statuses if status != first.get(test, "missing")}

    @staticmethod
    def _require_sound(grade: Grade) -> None:
        if grade.ending != "finished":
            detail = "they outlast --test-seconds" if grade.ending == "timed_out" else grade.detail
            raise Dropped(Reason.UNFINISHED, detail)
        if grade.forged:
            raise Dropped(Reason.TRIPS, grade.intruder or "")


def _listing(task: Task, targets: list[str], passing: list[str]) -> Task:
    known = set(targets)
    lists = {"fail_to_pass": targets, "pass_to_pass": [t for t in passing if t not in known]}
    return replace(task, spec=task.spec.model_copy(update=lists))


def _first_problem(run: TestRun, plan: TestPlan) -> str:
    raised = (f"{e.exception}: {e.message}" for e in run.exceptions if not plan.is_canary(e.test))
    return next(raised, "")[:200]


def made_from_calendar(
    tests: Collection[str], trees: GitObjectStore, tree: str, now: datetime, seconds: float
) -> set[str]:
    """Those of `tests` whose ids will change. They ran in `tree`, for `seconds` up to `now`."""
    present, entries, known = _Present(now, seconds), trees.entries(tree), set(tests)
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
            name, places = test, [test_files]
        values = {*present.values_in(name.lower()), *present.parts_in(test, known)}
        return any(all(value not in written_in(paths) for paths in places) for value in values)

    return set(filter(will_change, tests))


def _small_numbers(text: str) -> set[str]:
    return {str(int(digits)) for digits in re.findall(r"(?<!\d)\d\d?(?!\d)", text)}


class _Present:
    """The time at which the tests ran, and the ways to write it or a time close to it."""

    def __init__(self, now: datetime, seconds: float) -> None:
        self._today, self._timestamp = now.date(), now.timestamp()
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
        """The dates, years, names, times and timestamps near the present, in lower-case `text`."""
        for readings in _DATE_FORMS:
            for match in [match for form in readings for match in form.finditer(text)]:
                if (day := self._date_of(match)) and self._is_near(day, len(match["year"])):
                    yield day.isoformat()
            # A date is one value: a literal 2026-01-05 does not vouch for an id with 2026.
            for form in readings:
                text = form.sub(self._without_date, text)
        for token in set(_TOKEN.findall(text)):
            if token in self._tokens or self._is_timestamp(token):
                yield token

    def parts_in(self, test: str, all_tests: Collection[str]) -> Iterator[str]:
        """The small numbers in an id that may be the month, the day or the like."""
        text = test.lower()
        for readings in _DATE_FORMS:
            for form in readings:
                text = form.sub(self._without_date, text)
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
            number, before, after = int(match[0]), test[: match.start()], test[match.end() :]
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

    def _without_date(self, match: re.Match[str]) -> str:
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
        """Whether it is a time near ours since 1970, in seconds or down to nanoseconds."""
        if not token.isdecimal() or len(token) not in (10, 13, 16, 19):
            return False
        return abs(int(token[:10]) - self._timestamp) <= NEAR_YEARS * 366 * _DAY_SECONDS
