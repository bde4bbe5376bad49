"""Finding where a test patch has each failing test."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swe_eval.report.diffs import MAX_DIFF_LINES, mark_tests

PYTHON = [
    "class Old(TestCase):",
    "    def test_sum(self):",
    "class New(TestCase):",
    "    def test_sum(self):",
    '        """Sums are rounded."""',
    "def test_sum(n):",
    "    test_sum_twice()",
]


def new_file(path, lines):
    body = "".join(f"+{line}\n" for line in lines)
    return f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{len(lines)} @@\n{body}".encode()


def marked(patch, *test_ids):
    return [line.number for line, tests in mark_tests(patch, test_ids) if tests]


@pytest.mark.parametrize(
    ("test_id", "numbers"),
    [
        ("tests/test_a.py::New::test_sum", [4]),
        ("tests/test_a.py::test_sum[a.b::c]", [6]),
        ("test_sum (tests.test_a.New)", [4]),
        ("test_sum (tests.test_a.Old.test_sum)", [2]),
        ("Sums are rounded.", [5]),
        ("tests/test_b.py::New::test_sum", []),
        ("tests/test_a.py::Third::test_sum", []),
        ("test_sum_twice", []),
    ],
)
def test_a_python_test_is_told_from_its_namesakes(test_id, numbers):
    assert marked(new_file("tests/test_a.py", PYTHON), test_id) == numbers


@pytest.mark.parametrize(
    ("line", "test_id"),
    [
        ("func TestSum(t *testing.T) {", "example.com/shop::TestSum/of_none"),
        ("  it('rounds a sum', () => {", "test/a.js::cart > rounds a sum"),
        ('test("rounds a sum", async () => {', "cart rounds a sum"),
        ("    fn rounds() {", "cart::tests::rounds"),
        ("  public void rounds() {", "shop.CartTest#rounds"),
    ],
)
def test_a_test_is_found_in_other_languages(line, test_id):
    assert marked(new_file("a", ["// rounds a sum", line]), test_id) == [2]


def test_a_change_inside_a_test_is_marked_at_its_heading():
    patch = b"--- a/t.py\n+++ b/t.py\n@@ -9,0 +9 @@ def test_sum():\n+    assert 1\n"
    assert [line.kind for line, tests in mark_tests(patch, ["test_sum"]) if tests] == ["hunk"]


@pytest.mark.parametrize("heading", ["def test_old(self):", "class Meta:"])
def test_a_heading_from_inside_a_class_does_not_end_it(heading):
    patch = f"--- a/t.py\n+++ b/t.py\n@@ -8,0 +9 @@ {heading}\n+    def test_sum(self):\n"
    assert marked(patch.encode(), "test_sum (t.Sums)") == [9]


def test_a_large_fixture_does_not_crowd_out_the_failing_test():
    patch = new_file("data.txt", ["1"] * 2 * MAX_DIFF_LINES) + new_file("t.py", PYTHON)
    lines = mark_tests(patch, ["t.py::test_sum"])
    assert lines[7].tests == ["t.py::test_sum"] and "more lines" in lines[MAX_DIFF_LINES].line.text


PIECES = st.sampled_from(["def ", "it('", "')", "class ", "a", " ", "(", ")", ".py::", "[", "/"])
TEXTS = st.lists(st.lists(PIECES, max_size=6).map("".join), max_size=5)


@given(TEXTS, TEXTS)
@settings(max_examples=100, derandomize=True)
def test_any_text_keeps_its_lines_and_marks_each_given_test_at_most_once(lines, test_ids):
    shown = mark_tests(new_file("a.py", lines), test_ids)
    assert [line.text[1:] for line, _ in shown if line.kind == "added"] == lines
    found = [test for _, tests in shown for test in tests]
    assert len(found) == len(set(found)) and set(found) <= set(test_ids)
