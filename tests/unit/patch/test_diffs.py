"""Mending diffs, and their binary stubs."""

from hypothesis import given, settings

from support.files import commit, diff, git
from support.patches import LINES
from swe_eval.patch.diff import mend_patch, split_stubs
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
