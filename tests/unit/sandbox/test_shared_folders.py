"""Temporary folders that processes share, and removing what a sandbox has left."""

import os

import pytest

from swe_eval.sandbox import shared_folders
from swe_eval.sandbox.shared_folders import release_idle, remove_if_unused, shared_folder
from swe_eval.util.ownership import temporary_folder


@pytest.fixture
def made():
    release_idle()
    yield []
    release_idle()


def use(parent, key, made):
    return shared_folder(parent, key, lambda folder: (folder.mkdir(), made.append(key)))


def test_a_folder_is_made_once_and_stays_while_anyone_uses_it(tmp_path, made):
    with use(tmp_path, "a", made) as first:
        with use(tmp_path, "a", made) as second:
            assert first == second
        release_idle()
        remove_if_unused(first.parent)
        assert first.is_dir() and made == ["a"]
    release_idle()
    assert list(tmp_path.iterdir()) == []


def test_only_the_folders_that_were_used_last_are_held_on_to(tmp_path, made, monkeypatch):
    monkeypatch.setattr(shared_folders, "MAX_IDLE", 2)
    for key in "abacab":
        with use(tmp_path, key, made):
            pass
    assert made == ["a", "b", "c", "b"] and len(list(tmp_path.iterdir())) == 2


def test_a_folder_that_nobody_holds_or_that_was_not_finished_is_made_anew(tmp_path, made):
    with use(tmp_path, "a", made) as folder:
        pass
    release_idle()
    (folder / "from before a crash").mkdir(parents=True)
    with (
        pytest.raises(ZeroDivisionError),
        shared_folder(tmp_path, "a", lambda f: f.mkdir() or 1 / 0),
    ):
        pass
    with use(tmp_path, "a", made):
        assert list(folder.iterdir()) == []


def test_a_temporary_folder_goes_however_deep_and_closed_it_is(tmp_path):
    (outside := tmp_path / "outside").mkdir(mode=0o500)
    with temporary_folder() as folder:
        (folder / "link").symlink_to(outside)
        parent = os.open(folder, os.O_RDONLY)
        for _ in range(1100):
            os.mkdir("d", dir_fd=parent)
            child = os.open("d", os.O_RDONLY, dir_fd=parent)
            os.close(parent)
            parent = child
        os.close(parent)
        (folder / "d").chmod(0)
    assert not folder.exists() and outside.stat().st_mode & 0o777 == 0o500
