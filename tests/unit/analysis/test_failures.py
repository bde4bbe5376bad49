"""Kinds, sentences and tags of failures, from stored attempts that are written by hand."""

import ast
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import shop
from support.cases import Says, case
from support.files import diff
from support.logs import log_of
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.analysis.failure.compilers import compile_errors
from swe_eval.analysis.failure.syntax import hunk_error
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import Hunk, changes_in

GOLD = diff(shop.FILES, shop.FIX)
WRONG = {"shop/prices.py": shop.BUGGY.replace("- percent", "* percent")}
WRONG_PATCH = diff(shop.FILES, WRONG)
EDIT = "sed -i s/-/*/ shop/prices.py"


def failure(*steps, changes=WRONG, failing=None, log="", files=shop.FILES, gold=GOLD, **more):
    """Of an imported attempt. With no `failing`, only the verdict is known."""
    patch = WRONG_PATCH if changes is WRONG else diff(files, changes)
    listed = shop.TARGETS + shop.OTHERS if failing else []
    tests = {test: "failed" if test in failing else "passed" for test in listed}
    known = {"changes": changes_in(patch), "tests": tests, "failing": failing or []}
    grade = Grade(ending="finished", benchmark_resolved=False, **known)
    more |= {"patch": patch, "gold_patch": gold, "grade": grade, "fix": changes_in(gold)}
    return diagnose(case(*steps, is_imported=True, read_test_output=lambda: log, **more)).failure


@pytest.mark.parametrize(
    ("failing", "kind", "start"),
    [
        (shop.TARGETS, "no_target_passes", "test_discount fails."),
        (shop.TARGETS[:1], "some_targets_pass", "test_discount fails."),
        (shop.OTHERS[:1], "other_tests_broken", "test_tax passed before and now fails"),
        (None, None, "In discounted() in shop/prices.py, the gold patch has"),
    ],
)
def test_a_failure_in_one_file_goes_by_its_tests(failing, kind, start):
    found = failure(EDIT, failing=failing)
    assert (found.category, found.kind, found.basis) == ("single_file_semantic", kind, "inferred")
    assert found.evidence[0].detail.startswith(start)


@pytest.mark.parametrize(
    ("also", "changes", "kind"),
    [
        ("X = 1\n", WRONG, "missed_file"),
        ("X = 1\n", WRONG | {"shop/__init__.py": "X = 2\n"}, "wrong_logic"),
        ("# A shop.\n", WRONG, "no_target_passes"),
    ],
)
def test_a_fix_spans_the_files_whose_code_it_changes(also, changes, kind):
    gold = diff(shop.FILES, shop.FIX | {"shop/__init__.py": also})
    assert failure(changes=changes, gold=gold, failing=shop.TARGETS).kind == kind


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_a_caller_that_was_left_behind_is_read_from_pytests_log(tmp_path, style):
    changes = {"shop/prices.py": shop.FIXED.replace("with_tax(price)", "with_tax(price, rate)")}
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", f"--tb={style}"]
    log = log_of(command, shop.FILES | changes, tmp_path)
    found = failure(changes=changes, failing=shop.OTHERS, log=log)
    assert (found.kind, found.basis) == ("broken_caller", "inferred")
    assert found.evidence[0].detail.startswith(
        "Changed the signature of with_tax in shop/prices.py and left its caller in shop/cart.py; "
        "1 test that passed now fails there (TypeError"
    )


def test_a_caller_that_fails_at_import_takes_every_test_with_it(tmp_path):
    files = shop.FILES | {"shop/cart.py": "from shop.prices import with_tax\n"}
    changes = {"shop/prices.py": shop.FIXED.replace("with_tax", "taxed")}
    log = log_of([sys.executable, "-c", "import shop.cart"], files | changes, tmp_path)
    found = failure(files=files, changes=changes, failing=shop.TARGETS + shop.OTHERS, log=log)
    assert "Removed or renamed with_tax in shop/prices.py" in found.evidence[0].detail


@pytest.mark.parametrize(
    ("path", "log"),
    [
        ("a/b.go", "# example.com/m/a\na/b.go:2:37: undefined: x\nFAIL"),
        ("a/b.go", "# example.com/m/a\n./b.go:2:34: syntax error: unexpected }"),
        ("a/b.js", "# /testbed/a/b.js:2\n# f(;\n#   ^\n# SyntaxError: Unexpected token ';'"),
        ("a/b.js", "    SyntaxError: /testbed/a/b.js: Unexpected token (2:32)"),
        ("a/b.rs", "error[E0308]: mismatched types\n --> a/b.rs:2:5\n"),
        ("a/B.java", "a/B.java:2: error: cannot find symbol"),
        ("a/B.java", "[ERROR] /testbed/a/B.java:[2,9] incompatible types: int to String"),
        ("a/b.c", "../a/b.c:2:5: error: expected ';' before '}' token"),
        ("a/B.cs", "/testbed/a/B.cs(2,5): error CS1002: ; expected [/testbed/a/a.csproj]"),
        ("a/B.kt", "e: file:///testbed/a/B.kt:2:5 Unresolved reference: x"),
        ("a/B.scala", "[error] /testbed/a/B.scala:2:5: type mismatch;"),
        ("a/b.rb", "/testbed/a/b.rb:2: syntax error, unexpected end-of-input"),
        ("a/b.php", "PHP Parse error:  unexpected token in /testbed/a/b.php on line 2"),
        ("a/b.ts", "a/b.ts(2,46): error TS1109: Expression expected."),
        (
            "a/b.ts",
            "\x1b[96ma/b.ts\x1b[0m:2:46 - \x1b[91merror\x1b[0m TS1109: Expression expected.",
        ),
    ],
)
def test_each_compilers_complaint_in_a_log_is_inferred_syntax(path, log):
    files, gold = {path: "1\n"}, diff({path: "1\n"}, {path: "2\n"})
    found = failure(files=files, changes={path: "3\n"}, gold=gold, log=log)
    assert (found.category, found.basis) == ("syntax", "inferred")
    assert found.evidence[0].detail.startswith(f"{path}, line 2 no longer compiles")


@pytest.mark.parametrize(
    ("path", "log"),
    [
        ("a/b_test.go", "a/b_test.go:2:9: undefined: NewThing"),  # which hidden tests replaced
        ("a/b.go", "a/b.go:2:2: fmt.Printf format %d has arg s of wrong type string"),
        ("a/b.c", "a/b.c:2:5: warning: unused variable 'x'"),
        ("a/b.py", "a/b.py:2: error: Incompatible return value type"),
        ("b.go", "other/b.go:2:9: undefined: x"),
        ("a/b.js", "/testbed/a/b.js:2\n  throw new SyntaxError('x')\n  ^\n\nSyntaxError: x"),
    ],
)
def test_what_only_looks_like_a_compilers_complaint_is_no_syntax_failure(path, log):
    files, gold = {path: "1\n"}, diff({path: "1\n"}, {path: "2\n"})
    found = failure(files=files, changes={path: "3\n"}, gold=gold, log=log)
    assert found.category == "single_file_semantic"


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_nodes_own_complaint_is_read(tmp_path):
    [error] = compile_errors(log_of(["node", "a.js"], {"a.js": "\nf(;\n"}, tmp_path))
    assert (error.path, error.line) == ("a.js", 2)


def test_a_go_caller_that_no_longer_compiles_is_a_failure_across_files():
    files = {"a/get.go": "func Get(a int) {}\n"}
    found = failure(
        files=files,
        changes={"a/get.go": "func Get(a, b int) {}\n"},
        gold=diff(files, {"a/get.go": "func Get(a int) { f() }\n"}),
        failing=shop.OTHERS,
        log="a/use.go:2:29: not enough arguments in call to Get\n",
    )
    assert "signature of Get in a/get.go and left its caller in a/use.go" in str(found)


@pytest.mark.parametrize(
    ("line", "failing", "category"),
    [
        ("return (price", None, "syntax"),
        ("if price:\n    return 1", shop.TARGETS + shop.OTHERS, "syntax"),
        ("return (price", shop.TARGETS, "single_file_semantic"),  # so the module was imported
        ("print 'Python 2'", None, "single_file_semantic"),
        ("type Price[T] = list[T]", None, "single_file_semantic"),
    ],
)
def test_with_no_log_the_diff_may_show_broken_syntax(line, failing, category):
    changes = {"shop/prices.py": shop.BUGGY.replace("return price - percent", line)}
    assert failure(changes=changes, failing=failing).category == category


@pytest.mark.parametrize(
    ("path", "old", "new", "category"),
    [
        ("a.py", '"""Text."""\n\nX = 1\n', r'"""Text."""\n\nX = 2\n', "syntax"),
        ("a.py", '"""Text."""\n\nX = 1\n', "X = 2", "single_file_semantic"),
        ("a.go", "package a\nvar X = 1\n", "package b\nfunc f( {\n", "syntax"),
    ],
)
def test_a_file_that_is_written_anew_is_parsed_whole(path, old, new, category):
    files = {path: old}
    found = failure(files=files, changes={path: new}, gold=diff(files, {path: f"{old}\n"}))
    assert found.category == category


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (
            "a/a_test.go:2:9: undefined: New\nFAIL a [build failed]",
            "a/a_test.go, line 2: undefined",
        ),
        ("error[E0061]: takes 2 arguments\n --> tests/a.rs:2:5", "tests/a.rs, line 2: takes 2"),
        ("t.c:(.text+0x1): undefined reference to `f'", "t.c:(.text+0x1): undefined reference"),
    ],
)
def test_hidden_tests_that_do_not_build_say_nothing_of_the_logic(log, said):
    files = {"a/a.go": "var A = 1\n", "a/b.go": "var B = 1\n"}
    gold, own = (dict.fromkeys(files, f"var X = {value}\n") for value in (2, 3))
    found = failure(files=files, changes=own, gold=diff(files, gold), failing=shop.TARGETS, log=log)
    assert (found.category, found.kind) == ("multi_file_semantic", None)
    assert found.evidence[0].detail.startswith(f"The tests did not build: {said}")


def test_the_step_is_the_first_edit_of_which_some_code_stays():
    first, last = "def discounted(price, share):", "    return price * share"
    edits = ["import os", "    print(price)", first, last]
    steps = [f"sed -i '1c {line}' shop/prices.py" for line in edits]
    code = "\n".join(["import os", first, last, *shop.BUGGY.split("\n")[2:]])
    assert failure(*steps, changes={"shop/prices.py": code}).evidence[0].step == 3


def test_a_syntax_error_that_the_agent_saw_counts_only_if_it_did_no_more():
    sees = ("python a.py", 'File "/testbed/shop/prices.py", line 9\n  (\nSyntaxError: bad', 1)
    assert failure(EDIT, sees, "ls").category == "syntax"
    assert failure(EDIT, sees, EDIT).category == "single_file_semantic"


BLOCKS = ["x = f(a,\n      b)", "if a:\n    b()\nelse:\n    c()", "return [\n    1,\n]", "y = 2"]
BLOCKS += ["try:\n    a()\nexcept E:\n    pass", '"""Text (\nif you like.\n"""', "# (", ""]


@given(st.lists(st.sampled_from(BLOCKS), min_size=2, max_size=8), st.data())
def test_no_valid_insertion_looks_like_broken_syntax(blocks, data):
    new = data.draw(st.integers(0, len(blocks) - 1))
    lines = [(" ", "def f():"), (" ", "    pass")]
    for number, block in enumerate(blocks):
        lines += [("+" if number == new else " ", f"    {line}") for line in block.split("\n")]
    ast.parse("\n".join(text for _, text in lines))
    added = [number for number, (sign, _) in enumerate(lines) if sign == "+"]
    assert hunk_error(Hunk(1, "", lines[max(added[0] - 3, 0) : added[-1] + 4])) is None


def test_a_hunk_that_begins_inside_a_docstring_is_not_misread():
    old = ['"""', "import a", "class A:", '    """']
    new = ["def f():", '    """', "    Does it.", '    """']
    lines = [(" ", x) for x in old[:2]] + [("+", x) for x in new] + [(" ", x) for x in old[2:]]
    assert hunk_error(Hunk(4, "", lines)) is None


PIECES = [
    "_",
    "____ ",
    " ____",
    "\n",
    "E   ",
    "TypeError",
    ": ",
    'File "',
    '", line 1',
    "a.py",
    ":1:",
]


@given(st.lists(st.sampled_from([*PIECES, "FAIL: ", "/", "SyntaxError: ", "a.go:1:1: "])))
def test_any_log_leaves_the_category_to_the_patch(pieces):
    assert failure(log="".join(pieces)).category == "single_file_semantic"


def test_scratch_files_and_edits_that_were_undone_are_no_patch():
    steps = ("echo 1 >repro.py", "python repro.py", EDIT, "git checkout shop")
    found = failure(*steps, changes={"repro.py": "1\n"})
    assert (found.category, found.evidence[0].detail) == (
        "no_patch",
        "Stopped with no change but scratch files: repro.py. It undid its own edits at step 4.",
    )
    assert failure("python shop/new.py", changes={"shop/new.py": "1\n"}).category == "wrong_file"


@pytest.mark.parametrize(
    ("steps", "ending"),
    [
        (["ls"], "which none of its commands names."),
        (["ls", "cat shop/prices.py"], "which it looked at in step 2 and left alone."),
        ([EDIT, "git checkout shop"], "where its edit of step 1 did not stay."),
    ],
)
def test_the_wrong_file_says_how_near_it_came(steps, ending):
    assert failure(*steps, changes={"shop/cart.py": "1\n"}).evidence[1].detail.endswith(ending)


@pytest.mark.parametrize(("steps", "category"), [(99, "budget_exhausted"), (87, "wrong_file")])
def test_a_record_with_no_ending_that_stops_at_a_round_number_ran_out(steps, category):
    found = failure(*["ls"] * steps, changes={"shop/cart.py": "1\n"}, stop="unknown")
    assert found.category == category


@pytest.mark.parametrize(
    ("steps", "tags"),
    [
        ([EDIT, "pytest"], []),
        ([EDIT, "cd tests && python test_prices.py"], []),
        ([EDIT, "npm --prefix web test"], []),
        (["pytest", Says("None of the tests pass. Only 1 of 5 tests passes.")], []),
        ([EDIT, "python try.py"], ["no_test_run"]),
        ([EDIT, *["pytest"] * 5], ["loop"]),
        ([*[EDIT, "pytest"] * 5], ["loop"]),
        ([step for n in range(5) for step in (f"sed -i {n}d shop/prices.py", "pytest")], []),
        (["pytest", *(f"cat shop/{n}.py" for n in range(25))], ["endless_reading"]),
        (["pytest", Says("Good. The bug is now fixed.")], ["false_success"]),
        (["pytest", Says("I cannot tell whether the bug is fixed. Two tests pass, but...")], []),
    ],
)
def test_tags(steps, tags):
    assert [tag.kind for tag in failure(*steps).tags] == tags


@pytest.mark.parametrize(
    ("said", "is_claim"),
    [
        ("Implemented a check for missing prices.", True),
        ("Fixed `total(None)` so it doesn't fail if there is no price.", True),
        ("The bug is fixed, and None is no longer returned.", True),
        ("Implemented a message in place of “expected 1 but found 1”.", True),
        ("All tests pass with no regressions.", True),
        ("Implemented a check so that it works, but two tests still fail.", False),
        ("Fixed only one of the two cases.", False),
        ("No tests pass.", False),
        ("Otherwise, the issue is resolved.", False),
    ],
)
def test_a_claim_of_success_is_told_from_a_hedge(said, is_claim):
    assert [tag.kind for tag in failure("pytest", Says(said)).tags] == ["false_success"] * is_claim
