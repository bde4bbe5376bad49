"""What stores of git objects remember, and what they must not."""

import random

import pytest
from git import GitCommandError

from support.files import commit
from swe_eval.patch import git_objects
from swe_eval.patch.git_objects import (
    ABSENT,
    EMPTY_TREE,
    EXECUTABLE,
    PLAIN,
    SUBMODULE,
    SYMLINK,
    Entry,
    GitObjectStore,
    open_trees,
    run_git,
)


def read_files(trees, tree):
    entries = trees.entries(tree)
    return dict(zip(entries, trees.contents(list(entries.values())), strict=True))


def test_a_second_store_reads_the_same_objects_without_git(tmp_path, monkeypatch):
    files = {"a": b"same\n", "b": b"same\n", "empty": b""}
    head = commit(tmp_path, files)
    with open_trees(tmp_path / ".git/objects") as trees:
        assert trees.contents([trees.entries(head)["b"]]) == [b"same\n"]
        assert read_files(trees, head) == files
    monkeypatch.delattr(git_objects, "run_git")
    with open_trees(tmp_path / ".git/objects") as trees:
        assert read_files(trees, head) == files


def test_a_file_that_one_repository_lacks_is_not_taken_from_another(tmp_path):
    head = commit(tmp_path, {"a": "text\n"})
    with open_trees(tmp_path / ".git/objects") as trees:
        entries = list(trees.entries(head).values())
        assert trees.contents(entries) == [b"text\n"]
    with open_trees() as trees, pytest.raises(ValueError, match="missing"):
        trees.contents(entries)


def test_a_branch_is_read_again_once_it_has_moved(tmp_path):
    for text in (b"old\n", b"new\n"):
        commit(tmp_path, {"a": text})
        assert read_files(GitObjectStore(tmp_path / ".git"), "main") == {"a": text}


def test_an_edit_that_is_made_again_can_be_built_upon():
    with open_trees() as trees:
        a, b, c = trees.store((name, PLAIN, b"") for name in "abc")
        trees.edit(EMPTY_TREE, [a])
        trees.edit(EMPTY_TREE, [b])
        assert list(trees.entries(trees.edit(trees.edit(EMPTY_TREE, [a]), [c]))) == ["a", "c"]


def test_an_edited_tree_is_listed_as_git_lists_it():
    rng = random.Random(0)
    # Files that replace folders, names that sort around a slash, and names that git drops.
    paths = ["a", "a/b", "a.b", "a0", "a/b/c", "é", "\udcff", "z", ".git/config", "sub"]
    with open_trees() as trees:
        blobs = [entry.blob for entry in trees.store(("", PLAIN, text) for text in (b"1", b"2"))]
        tree = trees.edit(EMPTY_TREE, [Entry(path, PLAIN, blobs[0]) for path in ("a.b", "z")])
        trees = GitObjectStore(trees.git_dir)  # to which that tree is one that it did not make
        for _ in range(25):
            modes = (ABSENT, PLAIN, EXECUTABLE, SYMLINK, SUBMODULE)
            edits = [Entry(p, rng.choice(modes), rng.choice(blobs)) for p in rng.sample(paths, 3)]
            tree = trees.edit(tree, edits)
            by_git = GitObjectStore(trees.git_dir).entries(tree)
            assert list(trees.entries(tree).items()) == list(by_git.items())


def test_a_stored_file_is_read_back_without_git(monkeypatch):
    with open_trees() as trees:
        entries = trees.store([("a", PLAIN, b"text\n"), ("empty", PLAIN, b"")])
        monkeypatch.delattr(git_objects, "run_git")
        assert trees.contents(entries) == [b"text\n", b""]


def test_a_repository_that_is_gone_gives_gits_own_error(tmp_path):
    with pytest.raises(GitCommandError, match="not a git repository"):
        run_git(tmp_path / "gone", "rev-parse", "HEAD")
