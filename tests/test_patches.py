"""Taking a patch from the agent's tree, and applying it to a fresh one."""

import io
import os
import shlex
import tarfile

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from support import shop
from support.files import Executable, Link, commit, diff, git, write_tree
from swe_eval import InputError
from swe_eval.cli import doctor
from swe_eval.grading.patches import install, take_patch
from swe_eval.sandbox import capture
from swe_eval.sandbox.source import find_git_dir
from swe_eval.tasks.diffs import mend_patch


def applied(bench, patch):
    """The shop after the user's own `git apply`."""
    folder = write_tree(bench.new_path("applied"), shop.FILES)
    (folder / "patch").write_bytes(patch)
    git(folder, "init")
    git(folder, "apply", "patch")
    return folder


def test_committed_staged_and_untracked_work_is_all_taken(each_bench):
    attempt = each_bench.run(
        f"{shop.FIX_COMMAND} && git commit -qam Fix",
        "echo '# staged' >>shop/cart.py && git add shop; echo 'NEW = 1' >shop/new.py",
    )
    changes = {"shop/prices.py": "modified", "shop/cart.py": "modified", "shop/new.py": "added"}
    assert (attempt.grade.changes, attempt.outcome) == (changes, "resolved"), attempt


@pytest.mark.parametrize(
    "mischief",
    [
        "rm -rf .git",
        "git config color.ui always; git config diff.noprefix true; echo '* -diff' >.gitattributes",
        "git update-index --assume-unchanged shop/prices.py; echo '*' >>.gitignore",
        "touch -r shop/cart.py shop/prices.py",
    ],
)
def test_the_agents_git_has_no_say_in_the_patch(bench, mischief):
    assert bench.run(shop.FIX_COMMAND, mischief).outcome == "resolved"


def test_the_users_git_config_has_no_say_either(bench, monkeypatch):
    config = "[core]\nautocrlf = true\n[diff]\nnoprefix = true\n[apply]\nwhitespace = error\n"
    monkeypatch.setenv("HOME", str(write_tree(bench.new_path("home"), {".gitconfig": config})))
    attempt = bench.run(shop.FIX_COMMAND, r"printf 'four \r\n' >>data/windows.txt")
    assert attempt.outcome == "resolved"
    assert b"+++ b/data/windows.txt\n" in attempt.patch and b"+four \r\n" in attempt.patch


def test_nor_have_the_users_git_variables(bench, monkeypatch):
    task = bench.task()
    monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=0")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(bench.new_path("objects")))
    assert bench.run(shop.FIX_COMMAND, task=task).outcome == "resolved"


def test_a_sha_256_repository_is_refused_as_such(tmp_path):
    git(tmp_path, "init", "--object-format=sha256")
    with pytest.raises(InputError, match="SHA-256"):
        find_git_dir(tmp_path)


@pytest.mark.parametrize(("version", "state"), [("2.30.2", "FAILED"), ("2.100.0 (Apple)", "ok")])
def test_doctor_knows_a_git_that_is_too_old_to_ignore_config(tmp_path, monkeypatch, version, state):
    write_tree(tmp_path, {"git": Executable(f"#!/bin/sh\necho 'git version {version}'\n".encode())})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert doctor._git().state == state


def test_a_nested_repository_is_taken_and_ignored_files_are_listed(bench):
    attempt = bench.run(
        "git init -q scratch; echo x >scratch/note.txt",
        "mkdir generated; echo 'X = 1' >generated/rates.py; python -m pytest",
    )
    assert attempt.grade.changes == {"scratch/note.txt": "added"}
    assert attempt.result.left_out == {"generated/rates.py": "ignored"}
    assert "generated/rates.py (ignored)" in attempt.evidence


def test_a_file_written_in_a_submodule_is_taken(docker_bench):
    repo = docker_bench.new_path("repository")
    first = commit(repo, shop.FILES)
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{first},vendor/library")
    git(repo, "commit", "-m", "Add a submodule")
    head = git(repo, "rev-parse", "HEAD").decode().strip()
    task = docker_bench.task(repo=str(repo), base_commit=head)
    attempt = docker_bench.run(shop.FIX_COMMAND, "echo 'X = 1' >vendor/library/code.py", task=task)
    assert attempt.outcome == "resolved", attempt
    assert attempt.grade.changes["vendor/library/code.py"] == "added"


def test_a_binary_is_kept_and_an_oversized_one_is_listed(bench):
    size = capture.MAX_FILE_BYTES + 1
    attempt = bench.run(shop.FIX_COMMAND, f"cp /bin/ls tool; head -c {size} /dev/zero >core")
    assert attempt.outcome == "resolved"
    assert attempt.result.left_out == {"core": "too_large"}
    assert (applied(bench, attempt.patch) / "tool").stat().st_size > 10_000


def test_a_20_mb_change_arrives_whole(docker_bench):
    attempt = docker_bench.run(shop.FIX_COMMAND, "seq -f %0999g 20000 >data/large.txt")
    assert attempt.outcome == "resolved"
    assert (applied(docker_bench, attempt.patch) / "data/large.txt").stat().st_size == 20_000_000


def test_more_files_than_one_command_can_name_all_arrive(bench):
    attempt = bench.run(r'for n in {1..900}; do echo $n >"data/\n$n"; done')
    assert set(attempt.grade.changes) == {rf"data/\n{n}" for n in range(1, 901)}


def test_bytes_modes_names_and_blank_context_survive(each_bench):
    attempt = each_bench.run(
        shop.FIX_COMMAND,
        r"printf 'one\r\nTWO\r\nthree\r\n' >data/windows.txt",
        r"printf 'caf\xe9!\nna\xefve\n' >data/latin1.txt",
        r"printf 'FIRST\nsecond\n\n\n' >data/spaced.txt; printf 'no newline' >'data/é a.txt'",
        "chmod +x shop/cart.py; mv tox.ini a.ini",
    )
    assert attempt.outcome == "resolved", attempt
    tree = applied(each_bench, attempt.patch)
    assert (tree / "data/windows.txt").read_bytes() == b"one\r\nTWO\r\nthree\r\n"
    assert (tree / "data/latin1.txt").read_bytes() == b"caf\xe9!\nna\xefve\n"
    assert (tree / "data/spaced.txt").read_text() == "FIRST\nsecond\n\n\n"
    assert (tree / "data/é a.txt").read_text() == "no newline"
    assert os.access(tree / "shop/cart.py", os.X_OK)
    assert (tree / "a.ini").exists() and not (tree / "tox.ini").exists()


def test_a_patch_that_ends_in_blank_context_is_not_trimmed(bench):
    attempt = bench.run(r"printf 'FIRST\nsecond\n\n\n' >data/spaced.txt")
    assert attempt.patch.endswith(b" second\n \n \n")


def test_setup_that_keeps_the_hidden_tests_from_applying_is_found_before_the_agent(docker_bench):
    task = docker_bench.task(setup=["echo '# by setup' >tests/test_prices.py"])
    attempt = docker_bench.run("ls", task=task)
    assert (attempt.outcome, attempt.events) == ("error", [])
    assert (
        "test.patch: does not apply, since setup changed tests/test_prices.py"
        in attempt.result.error
    )


def test_what_setup_changed_is_not_the_agents_patch(docker_bench):
    setup = ["echo '# by setup' >>tox.ini; mkdir build; echo x >build/made.txt"]
    attempt = docker_bench.run("cat tox.ini build/made.txt", task=docker_bench.task(setup=setup))
    assert "# by setup\nx\n" in attempt.outputs[0]
    assert (attempt.patch, attempt.category) == (b"", "no_patch")


def test_a_link_out_of_the_tree_is_taken_as_a_link(bench):
    secret = write_tree(bench.new_path("host"), {"secret.txt": "not for the run"})
    attempt = bench.run(f"ln -s {secret}/secret.txt file; rm -r data; ln -s {secret} data")
    assert b"not for the run" not in attempt.patch
    assert attempt.patch.count(b"new file mode 120000") == 2
    assert list(secret.iterdir()) == [secret / "secret.txt"]


@pytest.mark.parametrize(
    "other",
    [
        diff({"tox.ini": "[tox]\n"}, {"tox.ini": shop.FILES["tox.ini"]}),
        diff({"tox.ini": "something else\n"}, {"tox.ini": "changed\n"}),
        b"--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n",
        b"--- /dev/null\n+++ b/%b\n@@ -0,0 +1 @@\n+x\n" % (b"n" * 300),
    ],
    ids=["already applied", "does not match", "outside the tree", "impossible name"],
)
def test_a_patch_applies_whole_or_not_at_all(bench, other):
    attempt = bench.grade(diff(shop.FILES, shop.FIX) + other)
    assert (attempt.outcome, attempt.category) == ("unresolved", "tool_use")
    assert (attempt.grade.ending, attempt.grade.tests) == ("does_not_apply", {})


LINES = st.lists(st.sampled_from([b"a", b"", b"\r", b"+++ b\r", b"++ x\r", b"\xe9", b" "]))


@settings(max_examples=25)
@given(LINES, LINES)
def test_mending_changes_nothing_in_a_patch_that_git_wrote(old, new):
    patch = diff({"file": b"\n".join(old)}, {"file": b"\n".join(new)})
    assert mend_patch(patch) == patch
    assert mend_patch(patch.removesuffix(b"\n")) == patch


ODD_NAMES = [
    "a",
    "a b",
    "é",
    "-rf",
    "$(x)",
    "*",
    "q'\"",
    "new\nline",
    "tab\t",
    "\\",
    "\udcff",
    ":!",
]
NAMES = st.sampled_from([*ODD_NAMES, "data", "windows.txt", "tox.ini", ".hidden", "n" * 120])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join) | st.sampled_from(list(shop.FILES))
BYTES = st.binary(max_size=60) | LINES.map(b"\n".join)
CONTENTS = BYTES | BYTES.map(Executable) | (NAMES | st.just("../..")).map(Link)
EDITS = st.one_of(
    st.tuples(st.just("write"), PATHS, CONTENTS),
    st.tuples(st.just("mv"), PATHS, PATHS),
    st.tuples(st.sampled_from(["rm -rf", "chmod +x"]), PATHS),
)


def as_command(kind, *operands):
    # Links are not followed, so that every edit stays inside the tree.
    paths = operands[: 1 if kind == "write" else 2]
    parents = {path[:end] for path in paths for end, c in enumerate(f"{path}/") if c == "/"}
    clear = "".join(f"[ -L {shlex.quote(p)} ] && rm -- {shlex.quote(p)}; " for p in sorted(parents))
    if kind != "write":
        return f"{clear}{kind} -- {shlex.join(operands)}"
    path, content = shlex.quote(f"./{operands[0]}"), operands[1]
    clear += f"mkdir -p {path} && rm -rf {path} && "
    if isinstance(content, Link):
        return f"{clear}ln -s -- {shlex.quote(content.target)} {path}"
    data = content.content if isinstance(content, Executable) else content
    escaped = "".join(f"\\x{byte:02x}" for byte in data)
    mode = 755 if isinstance(content, Executable) else 644
    return f"{clear}printf '{escaped}' >{path} && chmod {mode} {path}"


def files_of(sandbox):
    """By tar, and not by the code under test."""
    # Status 1 is "changed as we read it", which fuse-overlayfs says of folders for no reason.
    archive = io.BytesIO(sandbox.chore(f"tar -c -C {sandbox.root} --exclude=./.git .; (($? < 2))"))
    with tarfile.open(fileobj=archive) as tar:
        return {
            m.name: m.linkname if m.issym() else (m.mode & 0o100, tar.extractfile(m).read())
            for m in tar
            if not m.isdir()
        }


@settings(
    max_examples=12,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(edits=st.lists(EDITS, min_size=8, max_size=25))
def test_any_change_survives_being_taken_and_applied(isolated_bench, edits):
    environment = isolated_bench.environment()
    start = environment.snapshot
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        before = sandbox.scan()
        for edit in edits:
            sandbox.run(as_command(*edit), seconds=30)
        wanted = files_of(sandbox)
        patch, left_out, _ = take_patch(sandbox, trees, start, start, before)
    with environment.sandbox(network=False) as sandbox, environment.trees() as trees:
        install(sandbox, trees, start, trees.patched(start, patch))
        assert (files_of(sandbox), left_out) == (wanted, {})
