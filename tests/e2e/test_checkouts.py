"""The tree is what git would check out: by .gitattributes, with submodules, and then set up."""

import pytest

from support import shop
from support.checkouts import CONVERTED, checked_out, cloned, files_in, pin
from support.files import commit, diff, git, write_tree
from support.workspace import as_graded, bare_task, work
from swe_eval import InputError
from swe_eval.patch.diff import changes_in, read_diff
from swe_eval.sandbox.source import SourceCommit, find_source
from swe_eval.tasks.gold import GoldTree


def test_files_are_written_as_git_writes_them_and_edits_give_small_patches(bench):
    repo = bench.new_path("repo")
    commit(repo, {"old notes.md": b"a\r\nb\r\n", "old.bat": b"a\r\nb\r\n"})  # before the rules
    write_tree(repo, CONVERTED)
    git(repo, "add", *CONVERTED)
    git(repo, "commit", "-m", "Add rules")
    head = git(repo, "rev-parse", "HEAD").decode().strip()
    gold = diff(CONVERTED, {"run.bat": b"one\r\n2\r\nthree\r\n"})
    hidden = diff(CONVERTED, {"test.bat": "test\n", "test.txt": "é\n".encode("utf-16-le")})
    task = bare_task(bench, repo, head, gold=gold, hidden=hidden)
    assert files_in(checked_out(bench, find_source(task))) == files_in(cloned(bench, repo))

    environment = bench.environment(task)
    status, taken = work(
        environment,
        "touch *; git status --short; sed -i s/two/2/ run.bat plain.dat; sed -i s/b/c/ old.bat; "
        r"echo two >>main.c; printf 'x\0\n\0' >>wide.txt; printf '\377' >odd.txt",
    )
    assert status == ""
    added = {path: lines.added for path, lines in read_diff(taken.patch).items()}
    assert added.pop("odd.txt")
    assert added == {
        **{"run.bat": ["2"], "plain.dat": ["2"], "old.bat": ["c"]},
        **{"main.c": ["two"], "wide.txt": ["x"]},
    }
    *files, source = as_graded(
        environment, taken.patch, "run.bat", "plain.dat", "wide.txt", "odd.txt", "main.c"
    )
    wide = "one\ntwo\nx\n".encode("utf-16-le")
    assert files == [b"one\r\n2\r\nthree\r\n", b"one\r\n2\n", wide, b"\xff"]
    assert source.startswith(b"$Id: ")
    reference = as_graded(environment, None, "run.bat", "test.bat", "test.txt")
    assert reference == [b"one\r\n2\r\nthree\r\n", b"test\r\n", "é\n".encode("utf-16-le")]


def test_a_hidden_test_is_written_by_the_references_attributes_and_not_the_agents(bench):
    gold, hidden = diff({}, {".gitattributes": "*.bat eol=crlf\n"}), diff({}, {"test.bat": "a\n"})
    repo = write_tree(bench.new_path("repo"), {"a": ""})
    environment = bench.environment(bare_task(bench, repo, gold=gold, hidden=hidden))
    assert as_graded(environment, hidden, "test.bat") == [b"a\r\n"]


def test_submodules_come_from_relative_urls_with_no_login_and_no_later_commit(
    bench, nested, served
):
    top, later = nested
    url = served("top", "lib", "leaf")
    setup = {"setup": ["git submodule update --init --recursive"], "setup_network": False}
    environment = bench.environment(bare_task(bench, f"{url}/top", top, **setup))
    output, taken = work(
        environment,
        f"git status --short; grep -rl hunter2 . || git -C vendor/lib cat-file -e {later} || "
        "git submodule status --recursive | cut -c1,42-; cd vendor/lib; "
        "echo 2 >>leaf/leaf.py; echo 1 >new.json; rm gone.py",
    )
    assert output == "  vendor/lib (heads/main)\n  vendor/lib/leaf (heads/main)\n"
    paths = [f"vendor/lib/{name}" for name in ("leaf/leaf.py", "new.json", "gone.py")]
    assert set(changes_in(taken.patch)) == set(paths)
    assert as_graded(environment, taken.patch, *paths) == [b"1\n2\n", b"1\n", b"absent\n"]


def test_a_gold_patch_that_moves_the_pin_brings_its_files_and_the_agent_cannot_see_them(
    bench, nested
):
    top, later = nested
    pin(bench.folder / "top", "vendor/lib", later, "../lib")
    task = bare_task(bench, bench.folder / "top", top, gold=git(bench.folder / "top", "diff", top))
    environment = bench.environment(task)
    paths = [f"vendor/lib/{name}" for name in ("lib.py", "gone.py", "leaf/leaf.py")]
    assert as_graded(environment, task.gold_patch, *paths) == [b"2\n", b"absent\n", b"1\n"]
    assert work(environment, f"cat {paths[0]}; grep -rl {later} . || true")[0] == "1\n"
    find_source(task).copy_to(copy := bench.new_path("copy"))
    with SourceCommit(copy, top).open() as (trees, tree):
        assert GoldTree.of(task, trees, tree).fix == {paths[0]: "modified", paths[1]: "deleted"}


def test_a_submodule_that_cannot_be_had_is_warned_of_and_used_once_it_can(bench, nested, caplog):
    task = bare_task(bench, bench.folder / "top", nested[0])
    (bench.folder / "lib").rename(bench.folder / "moved")
    assert work(bench.environment(task), "ls -A vendor/lib")[0] == ""
    assert "the submodule vendor/lib is not checked out" in caplog.text
    (bench.folder / "moved").rename(bench.folder / "lib")
    assert work(bench.environment(task), "cat vendor/lib/lib.py")[0] == "1\n"


def test_patches_of_the_bug_commit_are_merged_with_what_setup_changed(bench):
    files = {"setup.cfg": "alpha\nbeta\n", "tests/data": "1\n2\n3\n"}
    gold = diff(files, {"setup.cfg": "alpha\nbeta\ngamma\n"})
    hidden = diff(files, {"tests/data": "1\n2\nthree\n"})
    repo = write_tree(bench.new_path("repo"), files)
    setup = ["sed -i 's/alpha/alpha<3/; s/1/one/' setup.cfg tests/data"]
    environment = bench.environment(bare_task(bench, repo, gold=gold, hidden=hidden, setup=setup))
    wanted = [b"alpha<3\nbeta\ngamma\n", b"one\n2\nthree\n"]
    assert as_graded(environment, None, *files) == wanted
    agents = work(environment, "echo gamma >>setup.cfg")[1].patch
    for patch in (gold, agents):
        assert as_graded(environment, patch, "setup.cfg") == wanted[:1]

    clashing = diff(files, {"setup.cfg": "alpha>1\nbeta\n"})
    with pytest.raises(
        InputError, match=r"gold\.patch: .* setup changed setup\.cfg .* base_commit"
    ):
        bench.environment(bare_task(bench, repo, gold=clashing, setup=setup))


def test_a_prediction_that_conflicts_with_setup_is_an_error_and_no_failure(bench):
    task = bench.task(setup=["sed -i s/py3/py311/ tox.ini"])
    attempt = bench.grade(shop.FIX | {"tox.ini": "[tox]\nenvlist = py312\n"}, task)
    assert attempt.outcome == "error" and "setup changed tox.ini" in attempt.result.error
