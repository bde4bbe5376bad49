"""Runs of changed lines, and applying some of them."""

import random

from support.edits import edits_of
from swe_eval.patch.edits import LineEdit, apply_edits

LINES = [b"a\n", b"b\n", b"\n", b"c\r\n", b"-- x\n", b"++ y\n", b"@@ -1 +1 @@\n", b"caf\xe9\x0c\n"]


def test_all_edits_of_a_file_give_its_new_content():
    rng = random.Random(0)

    def text():
        return b"".join(rng.choices(LINES, k=rng.randrange(25))) + rng.choice([b"", b"no end"])

    old, new = ({f"dir/f {number}.txt": text() for number in range(200)} for _ in range(2))
    files = edits_of(old, new)
    assert len(files) > 190
    for file in files:
        assert apply_edits(file.old, file.edits) == new[file.path]


def test_changes_that_share_their_context_are_separate_edits():
    [file] = edits_of({"a": "1\n2\n3\n4\n"}, {"a": "0\n1\n2\nthree\n4\n"})
    assert file.edits == [LineEdit(0, (), (b"0\n",), 0), LineEdit(2, (b"3\n",), (b"three\n",), 3)]
    assert apply_edits(file.old, file.edits[1:]) == b"1\n2\nthree\n4\n"


def test_a_binary_file_has_no_edits():
    [file] = edits_of({"a.png": b"\0one"}, {"a.png": b"\0two"})
    assert (file.edits, file.new) == ([], b"\0two")
