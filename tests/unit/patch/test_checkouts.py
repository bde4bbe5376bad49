"""Checking out a tree with its attributes and submodules, and merging changes to it."""

from functools import partial

import pytest

from support.checkouts import CONVERTED, checked_out, cloned, files_in, pin
from support.files import commit, diff, git, write_tree
from support.workspace import bare_task
from swe_eval.patch.applying import SetupConflict, apply_patch
from swe_eval.patch.git_objects import BugCommit, open_trees
from swe_eval.sandbox.mirrors import read_gitmodules, resolve_url
from swe_eval.sandbox.source import SourceCommit, find_source


def test_a_plain_folder_keeps_its_bytes_and_takes_patches_in_either_form(bench):
    files = CONVERTED | {"main.c": "one\n"}
    repo = write_tree(bench.new_path("repo"), files)
    source = find_source(bare_task(bench, repo))
    assert files_in(checked_out(bench, source)) == files_in(repo)
    change = {"run.bat": b"one\r\n2\r\nthree\r\n"}
    patches = diff(files, change), diff({"run.bat": files["run.bat"]}, change)
    with source.open() as (trees, tree):
        assert patches[0] != patches[1]
        assert apply_patch(trees, tree, patches[0]) == apply_patch(trees, tree, patches[1]) != tree


def test_a_local_clone_needs_no_remote_and_neither_does_its_copy_on_another_machine(bench, nested):
    clone = cloned(bench, bench.folder / "top")
    wanted = files_in(clone)
    git(clone, "rm", "vendor/lib")  # whose repository stays in .git/modules
    (bench.folder / "lib").rename(bench.folder / "moved")
    find_source(bare_task(bench, clone, nested[0])).copy_to(copy := bench.new_path("copy"))
    assert files_in(checked_out(bench, SourceCommit(copy, nested[0]))) == wanted


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_remote_repository_cannot_name_a_path_on_this_machine(bench, served, caplog, scheme):
    private = commit(bench.folder / "private", {"secret": "1\n"})
    top = pin(bench.folder / "top", "lib", private, f"{scheme}{bench.folder}/private")
    source = find_source(bare_task(bench, f"{served('top')}/top", top))
    assert list(files_in(checked_out(bench, source))) == [".gitmodules"]
    assert "may not name" in caplog.text and "hunter2" not in caplog.text


def test_a_submodules_name_cannot_lead_out_of_its_place(tmp_path):
    names = ["../../out", "/out", "a", "a/hooks"]
    text = "".join(f'[submodule "{n}"]\npath = p{i}\nurl = ./u\n' for i, n in enumerate(names))
    head = commit(tmp_path, {".gitmodules": text})
    assert list(read_gitmodules(tmp_path / ".git", head)) == ["p2"]


@pytest.mark.parametrize("base", ["https://host/a/b.git/", "me@host:a/b", "me@host:b", "/a/b"])
def test_relative_urls_are_resolved_as_git_resolves_them(tmp_path, base):
    pin(tmp_path, "lib", "1" * 40, "./../lib.git")
    git(tmp_path, "remote", "add", "origin", base)
    git(tmp_path, "submodule", "init")  # which only writes the URL down
    wanted = git(tmp_path, "config", "submodule.lib.url").decode().strip()
    assert resolve_url(base, "./../lib.git") == wanted


def test_a_plain_folder_has_the_files_of_repositories_inside_it(bench):
    repo = write_tree(bench.new_path("repo"), {"a": "1\n", "new/b": "1\n"})
    commit(repo / "lib", {"c": "1\n"})
    git(repo / "new", "init")
    assert files_in(checked_out(bench, find_source(bare_task(bench, repo)))) == files_in(repo)


@pytest.mark.parametrize(
    ("by_setup", "by_patch", "merged"),
    [
        ("a\nB\nc\n", "a\nb\nC\n", "a\nB\nC\n"),
        ("a\nB\nc\n", "a\nb\nnew\nc\n", "a\nB\nnew\nc\n"),
        ("a\nB\nc\n", "a\nB\nc\n", "a\nB\nc\n"),
        ("a\nb\nc\nx\n", "a\nb\nc\ny\n", None),
        ("a\nB\nc\n", "a\nc\n", None),
        (None, "a\nB\nc\n", None),
    ],
)
def test_only_changes_to_the_same_lines_conflict(tmp_path, by_setup, by_patch, merged):
    files = {"file": "a\nb\nc\n"}
    base, set_up = commit(tmp_path, files), commit(tmp_path, {"file": by_setup})
    origin = BugCommit(tree=base, changed_by_setup=True)
    with open_trees(tmp_path / ".git/objects", origin=origin) as trees:
        apply = partial(apply_patch, trees, set_up, diff(files, {"file": by_patch}))
        if merged:
            assert trees.contents([trees.entries(apply())["file"]]) == [merged.encode()]
        else:
            with pytest.raises(SetupConflict):
                apply()
