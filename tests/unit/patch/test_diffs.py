"""Reading and mending diffs, and their binary stubs."""

from hypothesis import given, settings
from hypothesis import strategies as st

from support.files import commit, diff, git
from support.patches import LINES
from swe_eval.patch.diff import changes_in, mend_patch, parse_diff, read_diff, split_stubs
from swe_eval.patch.git_objects import open_trees
from swe_eval.sandbox.capture import apply_submission


def test_stubs_are_left_out_and_one_that_deletes_is_honoured(tmp_path):
    pictures = {"changed.png": b"a\0", "gone.png": b"b\0"}
    start = commit(tmp_path, {"code.py": "1\n", **pictures})
    new = {"changed.png": b"c\0", "gone.png": None, "é and ö.png": b"d\0", "code.py": "2\n"}
    commit(tmp_path, new)
    patch = git(tmp_path, "diff", "HEAD~")
    with open_trees(tmp_path / ".git/objects") as trees:
        submitted = apply_submission(trees, start, patch)
        assert trees.statuses(start, submitted) == {"code.py": "M", "gone.png": "D"}
        only_stub = git(tmp_path, "diff", "HEAD~", "--", "changed.png")
        assert apply_submission(trees, start, only_stub) == start
    assert split_stubs(patch).lost == ["changed.png", "é and ö.png"]


def test_stubs_from_diff_ru_are_told_from_the_hunks_around_them():
    hunk = b"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-Binary files a and b differ\n+2\n"
    stub = b"Binary files old/this and that.png and new/this and that.png differ\n"
    assert split_stubs(stub + hunk + stub) == (hunk, [], ["this and that.png"] * 2)
    assert split_stubs(b"Only in new: y\n" + stub).rest == b""


@settings(max_examples=25)
@given(LINES, LINES)
def test_mending_changes_nothing_in_a_patch_that_git_wrote(old, new):
    patch = diff({"file": b"\n".join(old)}, {"file": b"\n".join(new)})
    assert mend_patch(patch) == patch
    assert mend_patch(patch.removesuffix(b"\n")) == patch


PIECES = (
    *(b"diff --git a/x b/x", b"--- a/x", b"+++ b/x", b"@@ -1,2 +1 @@", b"@@", b"-a", b"+b", b" c"),
    *(b"", b"\r", b"\\ No newline", b"rename to \xff", b"Binary files a and b differ"),
)


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8)))
def test_any_text_is_read_and_none_of_it_is_lost(lines):
    patch = b"\n".join(lines)
    assert b"".join(part.source for part in parse_diff(patch)) == patch


def test_a_hunk_that_miscounts_names_its_file_and_hides_no_other():
    patch = b"--- a/x\n+++ b/x\n@@ -1,9 +1,9 @@\n-1\n+2\n--- a/y\n+++ b/y\n@@ -1 +1 @@\n-3\n+4\n"
    assert changes_in(patch) == {"x": "modified", "y": "modified"}
    assert {path: diff.added for path, diff in read_diff(patch).items()} == {"y": ["4"]}


def test_changed_lines_that_look_like_a_header_are_not_one():
    patch = b"--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- old\n+++ new\n@@ -9 +9 @@\n-1\n+2\n"
    assert changes_in(patch) == {"x": "modified"}
    assert read_diff(patch)["x"].added == ["++ new", "2"]
