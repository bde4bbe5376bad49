"""Listing a tree's files with GNU find and without it."""

import os
import shutil
import sys
import threading

import pytest

from swe_eval.errors import InfrastructureError
from swe_eval.sandbox import base, scan
from swe_eval.sandbox.base import SandboxBroken
from swe_eval.sandbox.process import ProcessSandbox
from swe_eval.sandbox.scan import FileStamp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU find and stat")

FILES = ["a", "-rf", "new\nline", "\udcff", ".hid/den", "[m]*/in/x", "[m]*/y", "m/z", "m/in/a b"]
FILES += [f"many/{n}" for n in range(scan.BATCH + 1)]
TOOLS = ["bash", "cat", "stat", "sleep", "rm", "mkdir"]
FINDS = {
    "no find": None,
    "a find that says nothing": "exit 0",
    "a find that stops halfway": f'{shutil.which("find")} "$@" | {shutil.which("head")} -c 99; '
    "[ $2 = -maxdepth ]",
}


@pytest.fixture
def tree(tmp_path):
    tree = tmp_path / "tree"
    for name in FILES:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(os.fsencode(name))
    (tree / "link").symlink_to("m")
    (tree / "broken").symlink_to("nowhere")
    (tree / "empty").mkdir()
    os.mkfifo(tree / "pipe")
    return tree


def open_sandbox(tree, **scripts):
    """One with only the TOOLS, and with `scripts` in place of the programs that they name."""
    tools = tree.parent / "bin"
    tools.mkdir()
    for name in set(TOOLS) - set(scripts):
        (tools / name).symlink_to(shutil.which(name))
    for name, script in scripts.items():
        if script:
            (tools / name).write_text(f"#!/bin/sh\n{script}\n")
            (tools / name).chmod(0o755)
    variables = {"PATH": str(tools)}
    return ProcessSandbox(str(tree), str(tree.parent), threading.Event(), variables=variables)


def require_right_scans(sandbox, tree):
    statuses = {name: (tree / name).lstat() for name in (*FILES, "link", "broken")}
    stamps = {n: FileStamp(s.st_size, s.st_ino, s.st_ctime_ns) for n, s in statuses.items()}
    assert sandbox.scan() == stamps
    skipping = sandbox.scan(["[m]*", "m/in", "link", "a"])
    assert stamps.keys() - skipping.keys() == {"[m]*/in/x", "[m]*/y", "m/in/a b"}
    assert sandbox.scan_folders(["[m]*", "m", "empty"]) == {n: stamps[n] for n in ("[m]*/y", "m/z")}
    assert sandbox.scan_folders([]) == {}


def test_find_alone_lists_each_file_and_link(tree):
    with open_sandbox(tree, find=f'exec {shutil.which("find")} "$@"', stat=None) as sandbox:
        require_right_scans(sandbox, tree)


@pytest.mark.parametrize("find", FINDS.values(), ids=FINDS)
def test_bash_and_stat_list_the_same(tree, find):
    with open_sandbox(tree, find=find) as sandbox:
        require_right_scans(sandbox, tree)


@pytest.mark.parametrize("stat", ["exit 0", "exit 1", "echo mine"])
def test_a_scan_that_nothing_can_make_is_not_taken_for_an_empty_tree(tree, stat):
    with open_sandbox(tree, stat=stat) as sandbox, pytest.raises(SandboxBroken):
        sandbox.scan()


def test_the_clock_parts_earlier_changes_from_later_ones(tree):
    with open_sandbox(tree) as sandbox:
        time = sandbox.clock()
        (tree / "a").chmod(0o700)
        assert [path for path, stamp in sandbox.scan().items() if stamp.changed > time] == ["a"]


def test_a_clock_of_whole_seconds_is_not_used():
    assert scan.read_clock(b"81a4 0 7 60 1970-01-01 00:01:00.000000002 +0000\n") == 60 * 10**9 + 2
    assert scan.read_clock(b"81a4 0 7 60 1970-01-01 00:01:00.000000000 +0000\n") is None
    assert scan.read_clock(b"failed\n") is None


def test_a_chore_gets_more_time_only_if_it_makes_progress(tree, monkeypatch):
    with open_sandbox(tree) as sandbox:
        monkeypatch.setattr(base, "CHORE_SECONDS", 1)
        slow = "for n in {1..15}; do printf %100000s; sleep 0.1; done"
        assert len(sandbox.chore(slow)) == 1_500_000
        with pytest.raises(InfrastructureError, match="too long"):
            sandbox.chore("while echo; do sleep 0.1; done")


def test_a_chore_that_is_fed_for_ever_still_ends(tree, monkeypatch):
    with open_sandbox(tree) as sandbox:
        monkeypatch.setattr(base, "CHORE_SECONDS", 0.2)
        with pytest.raises(InfrastructureError, match="too long"):
            sandbox.chore("for n in {1..200}; do printf %100000s; sleep 0.05; done")
