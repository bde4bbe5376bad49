"""Reading how each test failed from its runner's log."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.logs import PYTEST, UNITTEST, log_of
from swe_eval.analysis.failure.logs import failures_of, read_failures
from swe_eval.grading import grade

CODE = """\
def half(x):
    return x / 2

def parse(text):
    try:
        return int(text)
    except ValueError as error:
        raise KeyError("no number") from error
"""
TESTS = """\
import pytest
from calc import half, parse

@pytest.mark.parametrize("name", ["a b"])
def test_half(name):
    print("TypeError: only printed")
    assert half(4) == 3

class TestParse:
    def test_word(self):
        parse("x")
"""
CASES = '''\
import unittest, calc

class T(unittest.TestCase):
    def test_half(self):
        """Halves a number."""
        with self.subTest(x=4):
            self.assertEqual([calc.half(4)], [3])

    def test_word(self):
        calc.parse("x")

class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        calc.half("x")

    def test_any(self): pass
'''


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_pytest_gives_the_assertion_the_origin_and_the_cause(tmp_path, style):
    log = log_of([*PYTEST, f"--tb={style}"], {"calc.py": CODE, "test_a.py": TESTS}, tmp_path)
    failing = ["test_a.py::test_half[a", "test_a.py::TestParse::test_word"]
    wrong, raised = read_failures(log, failing)
    assert [wrong.test, raised.test] == failing
    assert (wrong.exception, wrong.assertion) == ("AssertionError", "assert half(4) == 3")
    assert wrong.message.startswith("assert 2.0 == 3")
    assert (raised.exception, raised.message) == ("KeyError", "'no number'")
    assert (raised.origin.path, raised.origin.line, raised.origin.function) == (
        "calc.py",
        8,
        "parse",
    )
    assert (raised.assertion, raised.cause.exception) == ('parse("x")', "ValueError")


def test_pytests_summary_serves_where_there_is_no_traceback():
    log = "FAILED t.py::test_a - assert 1 == 2\nFAILED t.py::test_b - os.OSError: full\n"
    found = read_failures(log, ["t.py::test_a", "t.py::test_b"])
    assert [(each.exception, each.message) for each in found] == [
        ("AssertionError", "assert 1 == 2"),
        ("OSError", "full"),
    ]


@pytest.mark.parametrize(
    ("command", "test"),
    [
        (PYTEST, "test_a.py::test_x"),
        (UNITTEST, "test_x (test_a.T)"),
        ([sys.executable, "test_a.py"], "test_x"),
    ],
)
@pytest.mark.parametrize(("code", "exception"), [("", "ImportError"), ("f(", "SyntaxError")])
def test_a_failed_import_takes_the_tests_of_its_file(tmp_path, command, test, code, exception):
    log = log_of(command, {"calc.py": code, "test_a.py": "from calc import half\n"}, tmp_path)
    [failure] = read_failures(log, [test])
    assert (failure.test, failure.exception, failure.before_test) == (test, exception, True)
    assert failure.origin.path == ("calc.py" if code else "test_a.py")


def test_unittest_gives_subtests_docstrings_and_classes_that_were_not_set_up(tmp_path):
    log = log_of(UNITTEST, {"calc.py": CODE, "test_a.py": CASES}, tmp_path)
    failing = ["Halves a number.", "test_word (test_a.T.test_word)", "test_any (test_a.Unready)"]
    half, word, unready = sorted(read_failures(log, failing), key=lambda f: failing.index(f.test))
    assert (half.case, half.assertion) == ("(x=4)", "self.assertEqual([calc.half(4)], [3])")
    assert half.message.endswith("- [2.0]\n+ [3]")
    assert (word.exception, word.origin.function) == ("KeyError", "parse")
    assert (unready.exception, unready.before_test) == ("TypeError", True)


SYMPY = f"""\
{"_" * 80}
______ calc/tests/test_a.py:test_short ______
  File "/testbed/calc/tests/test_a.py", line 8, in test_short
    assert half(4) == 3
AssertionError
{"_" * 80}
 calc/tests/test_a.py:test_long
Traceback (most recent call last):
  File "/testbed/calc/tests/test_a.py", line 9, in test_long
    half(x)
ValueError: odd

= tests finished: 1 failed, 1 exceptions, in 1 seconds =
"""
GO = """\
=== RUN   TestHalf
    half_test.go:9: got 2, want 3
--- FAIL: TestHalf (0.00s)
--- FAIL: TestParse (0.00s)
panic: index out of range [recovered]
goroutine 7 [running]:
\t/testbed/calc/parse.go:4 +0x1d
\t/testbed/calc/half_test.go:14 +0x1d
"""
JEST = """\
  ● calc › halves

    expect(received).toBe(expected)

    Expected: 3
    Received: 2

      2 | test("halves", () => {
    > 3 |   expect(half(4)).toBe(3);
        |                   ^

      at Object.toBe (calc.test.js:3:19)
"""  # noqa: RUF001


@pytest.mark.parametrize(
    ("log", "test", "exception", "message", "path"),
    [
        (SYMPY, "test_short", "AssertionError", "", "calc/tests/test_a.py"),
        (SYMPY, "test_long", "ValueError", "odd", "calc/tests/test_a.py"),
        (GO, "calc/half_test.go::TestHalf", "FAIL", "got 2, want 3", "half_test.go"),
        (GO, "TestParse", "panic", "index out of range", "calc/parse.go"),
        (
            JEST,
            "calc.test.js::calc > halves",
            "AssertionError",
            "expect(received).toBe(expected)\nExpected: 3\nReceived: 2",
            "calc.test.js",
        ),
    ],
)
def test_other_runners_logs(log, test, exception, message, path):
    [failure] = read_failures(log, [test])
    assert (failure.exception, failure.message, failure.origin.path) == (exception, message, path)


def test_a_traceback_that_a_passing_test_printed_is_no_failure():
    log = 'Traceback (most recent call last):\n  File "a.py", line 1\nOSError: x\nRan 2 tests in 1s'
    assert read_failures(log, ["test_missing (a.T)"]) == []


def test_what_our_runner_recorded_stands_in_for_a_log():
    raised = grade.TestException(test="t.py", exception="ImportError", message="x", path="a.py")
    graded = grade.Grade(ending="finished", failing=["t.py::a", "u.py::b"], exceptions=[raised])
    [failure] = failures_of(graded, "")
    assert (failure.test, failure.origin.path, failure.before_test) == ("t.py::a", "a.py", True)


PIECES = [
    "\n",
    "\n",
    "_ t _",
    "FAIL: t (a.T)",
    "E   ",
    ">   ",
    "    ",
    "TypeError",
    ": ",
    "a.py:1:",
]
PIECES += [
    'File "a.py", line 1',
    " in f",
    "--- FAIL: t",
    "panic: ",
    "a.go:1",
    "  ● t",
    "  at a:1:1",
]
PIECES += ["Traceback (most recent call last):", "During handling of the above exception", "+ x"]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_log_gives_failures_of_listed_tests_alone(pieces):
    assert {failure.test for failure in read_failures("".join(pieces), ["t"])} <= {"t"}


@pytest.mark.parametrize(
    "piece", ["_", " ", "a.", "E   a", "a.go:1: ", "=", "FAILED a - ", "_ a _\n"]
)
def test_a_huge_log_is_read(piece):
    assert read_failures(f"_ t _\n{piece * 30_000}\n" * 3, ["other"]) == []
