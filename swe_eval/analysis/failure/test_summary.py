"""The hidden tests' outcome in a few sentences."""

import re
from collections.abc import Iterator

from swe_eval.analysis.case import Case
from swe_eval.grading.grade import Grade
from swe_eval.tasks.paths import is_test

_MISSING_NAME = re.compile(
    r"(?:(?:cannot import name|has no attribute|No module named|an export named) '|^undefined: "
    r"|^(?=[\w.]+ is not a (?:function|constructor)))([\w.]+)"
)


def describe_tests(case: Case, grade: Grade) -> Iterator[str]:
    if grade.overruled_by:
        yield f"The benchmark counts it as resolved. {grade.detail}"
    elif grade.pass_check == "forged":
        yield grade.detail
    if grade.forged:
        yield "The test results were forged, so they do not count."
        return
    if grade.ending == "timed_out":
        yield "The tests ran out of time."
    elif grade.ending == "out_of_memory":
        yield "The tests ran out of memory."
    elif grade.ending in ("cut_short", "out_of_disk"):
        yield f"The test run ended early. {grade.detail}".strip()
    elif grade.ending == "finished" and grade.detail and grade.benchmark_resolved is None:
        yield f"The task may be at fault: {grade.detail} Run 'swe-eval tasks validate'."
    elif grade.ending == "finished" and grade.detail and not grade.overruled_by:
        yield grade.detail
    if not grade.failing:
        return
    targets = set(case.task.fail_to_pass)
    still = [test for test in grade.failing if test in targets]
    broken = [test for test in grade.failing if test not in targets]
    if still:
        yield f"{len(still)} of {len(targets)} target tests do not pass: {_first(grade, still)}"
    if broken:
        others = len(grade.tests) - len(targets)
        yield f"{len(broken)} of {others} other tests no longer pass: {_first(grade, broken)}"
    excused = all(grade.tests[test] in ("skipped", "xfailed") for test in grade.failing)
    if excused and grade.benchmark_resolved is None:
        yield "If the reference fix skips these too, 'swe-eval tasks validate' will record that."
    if name := _unmentioned_name(case, grade):
        yield (
            f"The task may be underspecified: its tests need '{name}', which the reference fix "
            "adds and the problem statement never mentions."
        )


def _first(grade: Grade, tests: list[str]) -> str:
    test, more = tests[0], ", ..." if len(tests) > 1 else "."
    for raised in grade.exceptions:
        if test == raised.test.rpartition("::")[2] or f"{test}::".startswith(f"{raised.test}::"):
            return f"{test} ({raised.exception}: {raised.message[:120]}".rstrip(": ") + f"){more}"
    return f"{test} ({grade.tests[test]}){more}"


def _unmentioned_name(case: Case, grade: Grade) -> str | None:
    for raised in grade.exceptions:
        if (match := _MISSING_NAME.search(raised.message)) and is_test(raised.path or ""):
            name = match[1].rpartition(".")[2]
            added = re.search(rb"^\+.*\b%b\b" % re.escape(name.encode()), case.gold_patch, re.M)
            if added and name not in case.task.problem_statement:
                return name
    return None
