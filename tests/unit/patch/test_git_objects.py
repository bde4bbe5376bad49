"""What stores of git objects remember, and what they must not."""

import pytest

from support.files import commit
from swe_eval.patch import git_objects
from swe_eval.patch.git_objects import EMPTY_TREE, PLAIN, GitObjectStore, open_trees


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
