"""Files appear whole or not at all, and a writer that is stopped leaves nothing behind."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.files import write_tree
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.atomic_write import move_atomically, write_atomically

PAUSING_WRITER = """
import os, signal, sys, threading, time
from pathlib import Path
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.stopping import handling_signals

def pause(event, arguments):
    if event == sys.argv[2]:
        print("paused", flush=True)
        time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[3] == "hidden":
    del os.O_TMPFILE
sys.addaudithook(pause)
writer = threading.Thread(target=write_atomically, args=(Path(sys.argv[1]), b"new"), daemon=True)
try:
    with handling_signals():
        writer.start()
        while True:
            time.sleep(0.01)
except KeyboardInterrupt:
    sys.exit(130)
"""
WAYS = ["unnamed", "hidden"]


@contextmanager
def paused_writer(path, before, way):
    """A process whose thread is writing `path`, and has stopped just before a system call."""
    command = [sys.executable, "-c", PAUSING_WRITER, path, before, way]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"paused\n"
            yield process
        finally:
            process.kill()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_file_cannot_be_seen_until_it_is_whole(tmp_path):
    with paused_writer(tmp_path / "result", "os.link", "unnamed"):
        assert contents(tmp_path) == {}
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_writer_that_is_stopped_leaves_only_the_old_file(tmp_path, way, number):
    write_tree(tmp_path, {"result": "old"})
    with paused_writer(tmp_path / "result", "os.rename", way) as process:
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert contents(tmp_path) == {"result": b"old"}


def test_the_next_write_removes_what_a_killed_writer_left_and_no_other_hidden_file(tmp_path):
    users = {".result.12-34": b"mine", ".swe-eval-unfinished-notes": b"mine"}
    write_tree(tmp_path, {"result": "old"} | users)
    with paused_writer(tmp_path / "result", "os.rename", "hidden"):
        pass
    assert len(contents(tmp_path)) == 4
    write_atomically(tmp_path / "result", b"newer")
    assert contents(tmp_path) == {"result": b"newer"} | users


@pytest.mark.parametrize("way", WAYS)
def test_opening_a_run_to_write_removes_a_file_only_once_its_writer_is_dead(tmp_path, way):
    attempt = write_tree(tmp_path, {"run.json": "", "attempts/a/1/result": "old"}) / "attempts/a/1"
    with paused_writer(attempt / "result", "os.rename", way), RunFolder(tmp_path).writing():
        assert sorted(contents(attempt).values()) == [b"new", b"old"]
    with RunFolder(tmp_path).writing():
        assert contents(attempt) == {"result": b"old"}


@pytest.mark.parametrize("way", WAYS)
def test_a_write_that_fails_leaves_nothing(tmp_path, monkeypatch, way):
    if way == "hidden":
        monkeypatch.delattr(os, "O_TMPFILE")
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "taken", b"new")
    assert list(tmp_path.iterdir()) == [tmp_path / "taken"]


def test_a_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_atomically(tmp_path / "ours", b"new")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_file_is_moved_between_file_systems(tmp_path, monkeypatch):
    def across(source, target):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    write_tree(tmp_path, {"source": "new"})
    monkeypatch.setattr(Path, "replace", across)
    move_atomically(tmp_path / "source", tmp_path / "target")
    assert contents(tmp_path) == {"target": b"new"}
