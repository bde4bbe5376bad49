"""Codex's patches, applied by bash."""

import subprocess

import pytest

from swe_eval.trajectory.apply_patch import as_command


def apply(folder, *lines):
    command = as_command("\n".join(["*** Begin Patch", *lines, "*** End Patch"]))
    return subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize(
    ("old", "chunks", "new"),
    [
        ("a\nx\nb\nx\n", ["@@ b", "-x", "+it's $x \\n *"], "a\nx\nb\nit's $x \\n *\n"),
        ("x\nx\n", ["-x", "+1", "@@", "-x", "+2"], "1\n2\n"),
        ("x\nx\n", ["@@", "-x", "+last", "*** End of File"], "x\nlast\n"),
        ("  x\nx\n", ["@@", "-x", "+exact"], "  x\nexact\n"),
        ("  a \nb\n", ["@@", " a", "-b", "+c"], "  a \nc\n"),
        ("a \u2013 b\n", ["@@", "-a - b", "+c"], "c\n"),
        ("a\nb", ["@@ a", "+c"], "a\nb\nc\n"),
        ("a\n", ["@@", "-a", "+b", ""], "b\n"),
        ("a\r\nb\r\n", ["@@", "-a", "+c"], "c\r\nb\r\n"),
    ],
)
def test_a_chunk_goes_where_codex_puts_it(tmp_path, old, chunks, new):
    (tmp_path / "f").write_bytes(old.encode())
    assert apply(tmp_path, "*** Update File: f", *chunks) == 0
    assert (tmp_path / "f").read_bytes() == new.encode()


def test_files_are_added_moved_and_deleted(tmp_path):
    for name in ("old", "gone"):
        (tmp_path / name).write_text("a\n")
    moved = ["*** Update File: old", "*** Move to: d/moved", "@@", "-a", "+b"]
    assert apply(tmp_path, "*** Add File: d/n ew", "+n", *moved, "*** Delete File: gone") == 0
    files = {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"n ew": "n\n", "moved": "b\n"}


def test_a_chunk_that_is_not_there_fails_and_changes_nothing(tmp_path):
    (tmp_path / "f").write_text("a\n")
    assert apply(tmp_path, "*** Update File: f", "@@", "-a", "+b", "@@", "-z") == 1
    assert (tmp_path / "f").read_text() == "a\n"
