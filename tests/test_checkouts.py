"""The tree is what git would check out: by .gitattributes, with submodules, and then set up."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import shop
from support.files import commit, diff, git, write_tree
from support.workspace import as_graded, bare_task, work
from swe_eval import InputError
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.applying import SetupConflict, apply_patch
from swe_eval.sandbox.source import Source, find_source
from swe_eval.sandbox.submodules import read_gitmodules, resolve_url
from swe_eval.sandbox.trees import Origin, open_trees
from swe_eval.tasks.diffs import changes_in, read_diff

RULES = "*.bat eol=crlf\n*.c ident\n*.txt working-tree-encoding=UTF-16LE\n*.md text filter=x\n"
CONVERTED = {
    ".gitattributes": RULES,
    "run.bat": b"one\r\ntwo\r\nthree\r\n",
    "main.c": "$Id$\none\n",
    "wide.txt": "one\ntwo\n".encode("utf-16-le"),
    "plain.dat": b"one\r\ntwo\n",
}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def cloned(bench, repo):
    folder = bench.new_path("clone")
    git(bench.folder, "-c", "protocol.file.allow=always", "clone", "--recursive", repo, folder)
    return folder


def checked_out(bench, source):
    source.check_out(folder := bench.new_path("checkout"))
    return folder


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


def test_a_hidden_test_is_written_by_the_references_attributes_and_not_the_agents(bench):
    gold, hidden = diff({}, {".gitattributes": "*.bat eol=crlf\n"}), diff({}, {"test.bat": "a\n"})
    repo = write_tree(bench.new_path("repo"), {"a": ""})
    environment = bench.environment(bare_task(bench, repo, gold=gold, hidden=hidden))
    assert as_graded(environment, hidden, "test.bat") == [b"a\r\n"]


def pin(repo, path, commit_id, url, files=None, more=""):
    """Commit a submodule without checking it out."""
    modules = f'[submodule "{path}"]\npath = {path}\nurl = {url}\n{more}'
    (repo / path).mkdir(parents=True, exist_ok=True)
    commit(repo, {".gitmodules": modules, **(files or {})})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit_id},{path}")
    git(repo, "commit", "--allow-empty", "-m", "Pin")
    return git(repo, "rev-parse", "HEAD").decode().strip()


@pytest.fixture
def nested(bench):
    """Give the commits of top, which holds lib, which holds leaf, and a later commit of lib."""
    leaf = commit(bench.folder / "leaf", {"leaf.py": "1\n"})
    lib = pin(bench.folder / "lib", "leaf", leaf, "../leaf", {"lib.py": "1\n", "gone.py": "1\n"})
    rules = {".gitignore": "*.json\n", ".gitattributes": "*.py eol=crlf\n"}
    top = pin(bench.folder / "top", "vendor/lib", lib, "../lib", rules)
    return top, commit(bench.folder / "lib", {"lib.py": "2\n", "gone.py": None})


@pytest.fixture
def served(bench):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    def publish(*names):
        for name in names:
            git(bench.folder, "clone", "--bare", name, f"served/{name}")
            git(bench.folder / "served" / name, "update-server-info")
        return f"http://me:hunter2@127.0.0.1:{server.server_port}"

    handler = partial(Quiet, directory=bench.folder / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield publish
        server.shutdown()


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


def test_a_local_clone_needs_no_remote_and_neither_does_its_copy_on_another_machine(bench, nested):
    clone = cloned(bench, bench.folder / "top")
    wanted = files_in(clone)
    git(clone, "rm", "vendor/lib")  # whose repository stays in .git/modules
    (bench.folder / "lib").rename(bench.folder / "moved")
    find_source(bare_task(bench, clone, nested[0])).copy_to(copy := bench.new_path("copy"))
    assert files_in(checked_out(bench, Source(copy, nested[0]))) == wanted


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
    with Source(copy, top).open() as (trees, tree):
        assert Reference.of(task, trees, tree).fix == {paths[0]: "modified", paths[1]: "deleted"}


def test_a_submodule_that_cannot_be_had_is_warned_of_and_used_once_it_can(bench, nested, caplog):
    task = bare_task(bench, bench.folder / "top", nested[0])
    (bench.folder / "lib").rename(bench.folder / "moved")
    assert work(bench.environment(task), "ls -A vendor/lib")[0] == ""
    assert "the submodule vendor/lib is not checked out" in caplog.text
    (bench.folder / "moved").rename(bench.folder / "lib")
    assert work(bench.environment(task), "cat vendor/lib/lib.py")[0] == "1\n"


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
    origin = Origin(tree=base, changed_by_setup=True)
    with open_trees(tmp_path / ".git/objects", origin=origin) as trees:
        apply = partial(apply_patch, trees, set_up, diff(files, {"file": by_patch}))
        if merged:
            assert trees.contents([trees.entries(apply())["file"]]) == [merged.encode()]
        else:
            with pytest.raises(SetupConflict):
                apply()
