"""The first sentence of a failure: what a test wanted, and what the gold patch does for it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.cases import case
from support.files import diff
from support.logs import PYTEST, UNITTEST, log_of
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.analysis.failure.comparison import Clues, PatchComparison
from swe_eval.analysis.failure.differences import describe_difference
from swe_eval.analysis.failure.statements import read_statements
from swe_eval.analysis.proof import MissingHunk, Proof
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import FileDiff, Hunk, changes_in
from swe_eval.trajectory.formats.swe_agent import read_swe_agent

CODE = '''\
import math


def area(side):
    """Give the area of a square.

    It is never negative, whatever the side is.
    """
    return side + side


def label(side):
    return "square of " + str(side)
'''
FIXED = CODE.replace("side + side", "side * side")
WRONG = CODE.replace("side + side", "side * 3")
OLD_TESTS = "from calc import *\n\ndef test_label():\n    assert label(1) == 'square of 1'\n"
TESTS = f"{OLD_TESTS}\ndef test_area():\n    assert area(4) == 16\n"
FILES = {"calc.py": CODE, "test_calc.py": OLD_TESTS}
TARGET, OTHER = "test_calc.py::test_area", "test_calc.py::test_label"
BOTH = (
    "In area() in calc.py, the gold patch has `return side * side` "
    "where this patch has `return side * 3`."
)


def failure(
    *steps, own=WRONG, gold=FIXED, tests=TESTS, failing=(TARGET,), target=TARGET, log="", proof=None
):
    """Of an imported attempt. With no `failing`, only the verdict is known."""
    changes = own if isinstance(own, dict) else {"calc.py": own}
    patch = own if isinstance(own, bytes) else diff(FILES, changes)
    statuses = {test: "failed" if test in failing else "passed" for test in (target, OTHER)}
    grade = Grade(
        ending="finished",
        benchmark_resolved=False,
        changes=changes_in(patch),
        tests=statuses if failing else {},
        failing=list(failing),
    )
    plain = case(*steps, fix=["calc.py"])
    return diagnose(
        AttemptData(
            plain.task.model_copy(update={"fail_to_pass": [target]}),
            plain.events,
            grade,
            patch,
            diff(FILES, {"calc.py": gold}),
            diff(FILES, {"test_calc.py": tests}),
            is_imported=True,
            proof=proof,
            read_test_output=lambda: log,
        )
    ).failure


def cause(**given):
    return failure(**given).evidence[0].detail


def cause_in_log(folder, own, tests=TESTS, command=PYTEST, **given):
    log = log_of(command, {"calc.py": own, "test_calc.py": tests}, folder)
    return cause(own=own, tests=tests, log=log, **given)


def test_with_a_log_it_leads_with_what_the_test_wanted_and_what_it_got(tmp_path):
    lead = "test_area expects `16` and gets `12`, at `assert area(4) == 16`."
    assert cause_in_log(tmp_path, WRONG) == f"{lead} {BOTH}"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("'x' * 90 + label(1), expected", "expects `...xxxxxxxx"),
        ("expected, 'x' * 90 + label(1)", "expects `...xxxxxxxx"),
        ("'x' * 90 + label(1), '' + expected", "expects equal values and gets"),
    ],
)
def test_long_values_are_shown_where_they_differ(tmp_path, arguments, said):
    tests = (
        "import unittest\nfrom calc import *\nclass T(unittest.TestCase):\n  def test_a(self):\n"
        f"    expected = 'x' * 90 + 'cube of 1'\n    self.assertEqual({arguments})\n"
    )
    test = "test_a (test_calc.T.test_a)"
    found = cause_in_log(tmp_path, WRONG, tests, UNITTEST, failing=[test], target=test)
    assert found.startswith(f"test_a {said}")
    assert (found.index("xcube of 1`") < found.index("xsquare of 1`")) == ("equal" not in said)


def test_a_value_that_ends_in_a_quote_is_not_taken_for_the_other(tmp_path):
    wanted = "the columns that it has found are ['a']"
    own = f"def area(side):\n    return {wanted!r} + chr(39)\n"
    tests = f"from calc import *\ndef test_area():\n    assert area(4) == {wanted!r}\n"
    expected, actual = cause_in_log(tmp_path, own, tests).split("`")[1:4:2]
    assert expected.endswith("['a']") and actual.endswith("['a']'")


def test_an_error_in_the_patchs_own_line_leads_and_gives_the_step(tmp_path):
    own = WRONG.replace("str(side)", "text_of(side)")
    log = log_of(PYTEST, {"calc.py": own, "test_calc.py": TESTS}, tmp_path)
    lines = ("return side * 3", 'return "square of " + text_of(side)')
    steps = (f"sed -i '9c {line}' calc.py" for line in lines)
    first = failure(*steps, own=own, log=log, failing=[TARGET, OTHER]).evidence[0]
    assert first.step == 2
    assert first.detail.startswith(
        "test_label, which passed before, now raises NameError: name 'text_of' is not defined, "
        f"from the patch's own `{lines[1]}` (calc.py, line 13)"
    )


def test_a_failed_import_is_said_once_for_all_its_tests(tmp_path):
    tests = f"from calc import SIDES\n{TESTS}"
    found = cause_in_log(tmp_path, WRONG, tests, failing=[TARGET, OTHER])
    assert found.startswith("2 tests cannot start: ImportError: cannot import name 'SIDES'")


def test_an_error_of_the_network_does_not_hide_a_target_test():
    log = f"FAILED {OTHER} - ConnectionError: refused\nFAILED {TARGET} - assert 12 == 16"
    assert cause(log=log, failing=[OTHER, TARGET]).startswith("test_area expects equal values")


def test_a_listed_test_that_the_log_never_names_is_not_put_down_to_the_code():
    assert cause(log=f"PASSED {OTHER}") == (
        "test_area is not in the log, and so counts as failed; no listed test that ran fails."
    )


def test_with_no_log_a_tests_one_new_assertion_leads():
    lead = "test_area fails, and its one new assertion is `assert area(4) == 16`."
    assert cause() == f"{lead} {BOTH}"


def test_of_several_assertions_it_guesses_the_one_that_needs_the_gold_patchs_value():
    gold = CODE.replace("side + side", "side * side or math.inf")
    tests = f"{TESTS}    assert area(0) == math.inf\n    assert area(1) == 1\n"
    found = cause(gold=gold, tests=tests)
    assert found.startswith("test_area fails, probably at `assert area(0) == math.inf`.")


@pytest.mark.parametrize(
    ("gold", "line", "start"),
    [
        (f"{FIXED}\nSIDES = 4\n", "assert SIDES", "test_area needs `SIDES`"),
        (
            FIXED.replace("area(side)", "area(side, unit=1)"),
            "area(1, unit=2)",
            "test_area needs `unit=`",
        ),
    ],
)
def test_a_name_that_only_the_gold_patch_defines_leads(gold, line, start):
    assert cause(gold=gold, tests=f"{TESTS}    {line}\n").startswith(start)


def test_a_name_that_the_patch_defines_in_a_new_file_is_not_said_to_be_lacking():
    own = {"calc.py": WRONG, "sides.py": "SIDES = 4\n"}
    found = cause(own=own, gold=f"{FIXED}\nSIDES = 4\n", tests=f"{TESTS}    assert SIDES\n")
    assert found.startswith("test_area fails, perhaps at")


def test_the_gold_patch_is_quoted_by_its_code_and_not_its_imports_or_docstrings():
    gold = FIXED.replace("import math", "import math, operator, functools, itertools")
    gold = gold.replace("It is never negative", "The area of a square\n    is never negative")
    assert cause(gold=gold).endswith(BOTH)


def test_a_gold_patch_of_imports_alone_is_quoted_by_them():
    found = cause(gold=CODE.replace("import math", "import cmath"))
    assert "the gold patch changes `import math` to `import cmath`" in found


def test_a_patch_whose_last_lines_were_trimmed_is_still_compared():
    patch = diff(FILES, {"calc.py": WRONG})
    assert cause(own=patch[: patch.rindex(b"def label")].rstrip() + b"\n").endswith(BOTH)


def test_a_patch_too_large_to_read_is_not_said_to_lack_anything():
    own = "x = 1\n" * 4000 + WRONG
    assert cause(own=own).endswith("The patch is too large to compare with the gold patch.")


def test_the_quoted_condition_is_the_one_that_the_test_needs():
    cases = (
        "    if side == 1:\n        return 1\n    elif side == 4:\n        return int(16.0) + 0\n"
    )
    gold = CODE.replace("    return side + side\n", cases)
    own = CODE.replace("    return side + side\n", "    if side in [1]:\n        return 1\n")
    assert "the gold patch has `elif side == 4: return int(16.0) + 0`" in cause(gold=gold, own=own)


def test_a_function_that_the_patch_leaves_alone_is_named():
    assert cause(own=CODE.replace("str(side)", "repr(side)")).endswith(
        "In area() in calc.py, which this patch leaves alone, the gold patch changes "
        "`return side + side` to `return side * side`; this patch changes label()."
    )


def test_a_regression_with_no_log_names_the_change_that_the_gold_patch_does_not_make():
    found = cause(own=FIXED.replace("str(side)", "repr(side)"), failing=[OTHER])
    assert found.startswith("test_label passed before and now fails. The target tests pass.")
    assert 'to `return "square of " + repr(side)`, which the gold patch does not.' in found


def test_the_hunks_that_execution_found_take_the_place_of_a_guess():
    hunk = MissingHunk(path="calc.py", line=9, function="area", added=["    return side * side"])
    found = cause(proof=Proof(base="", steps=0, needed=["calc.py"], missing_hunks=[hunk]))
    assert found.startswith("test_area fails, and its one new assertion is `assert area(4) == 16`.")
    assert "It lacks `return side * side`" in found and BOTH not in found


@pytest.mark.parametrize(
    ("hunks", "proven"),
    [
        ([], "one of its other changes is in the way"),
        ([MissingHunk(path="calc.py", line=9, added=["x"], replaces_own=True)], "its own change"),
    ],
)
def test_the_patchs_own_code_is_still_quoted_if_execution_blames_it(hunks, proven):
    found = cause(proof=Proof(base="", steps=0, needed=["calc.py"], missing_hunks=hunks))
    assert BOTH in found and proven in found


def test_a_proofs_own_traceback_serves_as_a_log():
    traceback = "test_calc.py:7: in test_area\n    assert area(4) == 16\nE   assert 12 == 16"
    raised = {"test": TARGET, "exception": "AssertionError", "message": "", "path": None}
    ours = Grade(
        ending="finished",
        tests={TARGET: "failed"},
        failing=[TARGET],
        exceptions=[raised | {"traceback": traceback}],
    )
    found = cause(failing=(), proof=Proof(base="", steps=0, needed=["calc.py"], grade=ours))
    assert found == f"test_area expects `16` and gets `12`, at `assert area(4) == 16`. {BOTH}"


def test_a_bare_verdict_is_not_taken_for_a_failed_assertion():
    assert cause(failing=()) == (
        f"test_area checks `assert area(4) == 16`. {BOTH} Which tests failed is not on record."
    )


@pytest.mark.parametrize(
    ("own", "is_same"),
    [
        (FIXED, True),
        ({"calc.py": FIXED, "scratch.py": "print(1)\n"}, True),
        (FIXED.replace("    return side * side", "    # Squared.\n    return side * side"), True),
        (FIXED.replace("    return side * side", "return side * side"), False),
        (FIXED.replace("import math", "import cmath"), False),
    ],
)
def test_a_patch_that_equals_the_gold_patch_is_said_to(own, is_same):
    said = "The patch changes the source just as the gold patch does."
    assert cause(own=own).startswith(said) == is_same


@pytest.mark.parametrize(
    ("path", "heading", "lines", "place"),
    [
        ("a.py", "def f(x):", ["     y = 1", "+    z = 2"], "f()"),
        ("a.py", "def f(x):", ["     return x", " ", "+Z = 2"], ""),
        ("a.py", "def f(self):", ["         return 1", " ", "+    limit = 2"], ""),
        ("a.py", "class A:", ["     def g(self):", "+        z = 2"], "A.g()"),
        ("a.py", "class A:", ["         y = 1", "+        z = 2"], "class A"),
        ("a.py", "import os", ["     y = 1", "+    z = 2"], ""),
        ("a.py", "def f(", ["     x,", " ):", "+    z = 2"], "f()"),
        ("a.py", "def f():", ["     def g():", "         pass", "+    z = 2"], "f()"),
        ("a.py", "def f():", ["     pass", "+@cached", " def g():"], "g()"),
        ("a.go", "func (c *Cart) Total() int {", [" \tx := 1", "+\treturn x"], "Total()"),
        ("a.go", "func f() {", [" }", "+var (", "+\tx = 1", "+)"], ""),
        ("a.js", "class A {", ["   total(x) {", "     if (x) {", "+      y();"], "A.total()"),
    ],
)
def test_a_change_is_placed_in_the_function_that_encloses_it(path, heading, lines, place):
    hunk = Hunk(9, heading, [(line[0], line[1:]) for line in lines])
    [changed] = [s for s in read_statements(path, FileDiff(hunks=[hunk]), "+") if s.changed]
    assert changed.place == place


def test_a_nested_function_in_a_heading_is_known_to_have_ended_by_its_indentation():
    hunk = Hunk(9, "def inner(x):", [(" ", "        return x"), ("+", "    z = 2")])
    assert read_statements("a.py", FileDiff(hunks=[hunk]), "+", lambda _: 4)[-1].place == ""


PIECES = ["def f(a):", "def test_area():", "    ", "assert ", "x = (", ")", '"""', "'", "# c", "\\"]
PIECES += ["class A:", "@d", "if x:", "area(b=1)", "\n", "\n", "\n", "import a", "):"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map(lambda pieces: "".join(pieces) + "\n")


@settings(max_examples=25)
@given(TEXTS, TEXTS, TEXTS, st.sampled_from([(), (TARGET,), (OTHER,)]))
def test_any_patches_give_a_sentence(own, gold, tests, failing):
    assert cause(own=CODE + own, gold=gold + CODE, tests=tests, failing=failing).endswith(".")


@pytest.mark.parametrize("piece", ["x = f(\n", "def f():\n", "'\\", "assert a\n", "a b "])
def test_huge_patches_give_a_short_sentence(piece):
    text = piece * 1000
    assert len(cause(own=f"{FIXED}# a\n{text}b", gold=CODE + text, tests=TESTS + text)) < 1000


def test_a_stop_on_format_errors_quotes_the_reply_that_caused_it():
    replies = ['Let me look.\nbash{"command": "ls"}', "Exit due to repeated format errors"]
    steps = [{"action": "", "response": reply} for reply in replies]
    file = {"trajectory": steps, "info": {"exit_status": "exit_format"}}
    events = read_swe_agent(file, "a.traj").events
    found = diagnose(AttemptData(case().task, events, Grade(ending="empty_patch"))).failure
    assert (found.category, found.evidence[0].step) == ("tool_use", 1)
    assert found.evidence[0].detail == (
        'Its last reply had no usable call: `Let me look. bash{"command": "ls"}`. '
        "It exited with exit_format."
    )


@pytest.mark.parametrize(
    ("exception", "message", "said"),
    [
        ("FAIL", "got 12, want 16", "fails with `got 12, want 16`."),
        (
            "Error",
            "expect(received).toBe(expected) // Object.is equality Expected: 16 Received: 12",
            "expects `16` and gets `12`.",
        ),
        ("org.opentest4j.AssertionFailedError", "expected: <16>", "fails with `expected: <16>`."),
        ("panic", "index out of range", "raises panic: index out of range, in calc.py."),
    ],
)
def test_what_other_runners_recorded_leads_too(exception, message, said):
    raised = {"test": TARGET, "exception": exception, "message": message, "path": "calc.py"}
    ours = Grade(ending="finished", tests={TARGET: "failed"}, failing=[TARGET], exceptions=[raised])
    found = cause(failing=(), proof=Proof(base="", steps=0, needed=["calc.py"], grade=ours))
    assert found == f"test_area {said} {BOTH}"


CHECKS = {
    "assert not area(1) == 3": "fails with `assert not 3 == 3",
    "assert 'a == b' in label(1)": "fails with `assert 'a == b' in 'square of 1'",
    "assert area(1) == 1 and area(2) == 4": "fails with `assert (3 == 1",
    "assert [area(2)] == SIDES": "expects equal values as item 0",
    "assert [area(2)] == [4]": "expects `4` as item 0 and gets `6`",
    "assert unexpected == area(2)": "expects equal values",
    "assert checked(2) == 4": "raises AssertionError: 2 != 1, ",
    "T.assertAlmostEqual(area(2), 4)": "fails with `6 != 4 within 7 places",
    "T.assertIn('a != b', label(1))": "fails with `'a != b' not found in 'square of 1'`",
}


def test_only_the_two_sides_of_the_tests_own_check_are_called_expected_and_actual(tmp_path):
    own = f"{WRONG}\ndef checked(n):\n    assert n == 1, f'{{n}} != 1'\n"
    tests = "import unittest\nfrom calc import *\nT = unittest.TestCase()\nSIDES = [4]\n"
    tests += "unexpected = 1\n"
    tests += "".join(f"def test_{n}():\n    {line}\n" for n, line in enumerate(CHECKS))
    log = log_of(PYTEST, {"calc.py": own, "test_calc.py": tests}, tmp_path)
    for n, said in enumerate(CHECKS.values()):
        test = f"test_calc.py::test_{n}"
        found = cause(own=own, tests=tests, log=log, failing=[test], target=test)
        assert found.startswith(f"test_{n} {said}")


def test_a_failure_of_a_namesake_in_another_file_is_not_taken_for_the_tests(tmp_path):
    other = "def test_area():\n    raise KeyError\n"
    log = log_of(PYTEST, {"calc.py": WRONG, "test_calc.py": TESTS, "test_a.py": other}, tmp_path)
    assert cause(log=log).startswith("test_area expects `16` and gets `12`")


def test_an_exception_whose_name_pytest_cut_short_is_not_named():
    assert cause(log=f"FAILED {TARGET} - Asserti...").startswith("test_area fails, and its one")


def test_an_assertion_in_another_file_is_not_given_to_a_test_of_the_same_name():
    test = "test_other.py::test_area"
    assert "new assertion" not in cause(failing=[test], target=test)


def test_a_name_in_a_string_is_not_needed():
    assert "needs" not in cause(gold=f"{FIXED}\nSIDES = 4\n", tests=f"{TESTS}    label('SIDES')\n")


def test_a_missing_import_is_quoted_if_it_is_all_that_the_patch_lacks():
    found = cause(own=FIXED, gold=FIXED.replace("import math", "import math\nimport operator"))
    assert "the gold patch adds `import operator`" in found


def test_a_function_that_only_gets_an_import_is_not_said_to_be_left_alone():
    own = CODE.replace("    return side +", "    import os\n    return side +")
    assert "leaves alone" not in cause(own=own.replace("str(side)", "repr(side)"))


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("if side + side:\n        return side + side", "adds `if side + side:"),
        ("total = side + side\n    total.unit = side.unit\n    return total", "total.unit = side"),
    ],
)
def test_a_line_that_is_only_wrapped_or_named_is_not_the_change(body, said):
    gold = CODE.replace("return side + side", body)
    assert said in cause(own=CODE.replace("str(side)", "repr(side)"), gold=gold)


def test_a_quote_does_not_join_lines_that_other_code_parts():
    body = "if side:\n        {}\n    else:\n        {}"
    gold = CODE.replace("return side + side", body.format("a = 1", "b = area(4) or 16"))
    own = CODE.replace("return side + side", body.format("c = 1", "d = 2"))
    assert "the gold patch has `b = area(4) or 16` where" in cause(own=own, gold=gold)


def compared(files, own, gold, clues):
    plain = case(fix=list(gold))
    attempt = AttemptData(plain.task, plain.events, None, diff(files, own), diff(files, gold))
    return describe_difference(PatchComparison(attempt), clues, own_first=False)


def test_methods_of_one_name_in_two_classes_are_not_compared():
    code = "class A:\n    x = 1\n{}class B:\n    x = 1\n{}"
    own, gold = (f"    def size(self):\n        return {n}\n" for n in (1, 2))
    files = {"a.py": code.format("", "")}
    found = compared(
        files, {"a.py": code.format(own, "")}, {"a.py": code.format("", gold)}, Clues()
    )
    assert found.startswith("The gold patch adds B.size()") and found.endswith("adds A.size().")


def test_an_operator_in_the_assertion_points_to_its_method():
    code = "class A:\n    def __pow__(self):\n        {}\n    def __mul__(self):\n        {}\n"
    files = {"a.py": code.format("a", "b"), "b.py": "x = 1\n"}
    gold = {"a.py": code.format("first(second)", "third")}
    assert "__mul__" in compared(files, {"b.py": "x = 2\n"}, gold, Clues(close="assert p * q"))


@pytest.mark.parametrize(("test", "backend"), [("test_a", "sqlite"), ("test_oracle", "oracle")])
def test_code_for_a_database_server_is_quoted_only_if_the_test_names_it(test, backend):
    files = {"oracle/a.py": "x = 1\n", "sqlite/a.py": "x = 1\n", "b.py": "x = 1\n"}
    gold = {"oracle/a.py": "x = one(two)\n", "sqlite/a.py": "x = three\n"}
    assert f"In {backend}/" in compared(files, {"b.py": "x = 2\n"}, gold, Clues(test))


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"calc.py": None}, "deletes or renames that file."),
        (
            b"diff --git a/calc.py b/calc.py\nGIT binary patch\nliteral 3\nKcmZQzWB>pF5C8!H\n\n",
            "has a change with no lines of text to that file.",
        ),
    ],
)
def test_a_deleted_or_binary_file_is_not_compared_by_its_lines(own, said):
    assert cause(own=own).endswith(said)


def test_a_table_below_a_function_is_not_in_that_function():
    hunk = Hunk(20, "def enable(run):", [(" ", '    "-a": 1,'), ("+", '    "-v": 2,'), (" ", "}")])
    statements = read_statements("options.py", FileDiff(hunks=[hunk]), "+")
    assert [each.place for each in statements if each.changed] == [""]


def test_a_function_is_not_said_to_be_left_alone_because_two_tools_head_its_lines_differently():
    def patch(heading, new):
        hunk = f"@@ -40,2 +40,2 @@ {heading}\n         x = 1\n-        return x\n+        {new}\n"
        return f"--- a/calc.py\n+++ b/calc.py\n{hunk}".encode()

    attempt = case(
        fix=["calc.py"],
        patch=patch("def outer(text):", "return x or 0"),
        gold_patch=patch("def inner(node):", "return [x]"),
    )
    said = describe_difference(PatchComparison(attempt), Clues(), own_first=False)
    assert "return [x]" in said and "leaves alone" not in said
