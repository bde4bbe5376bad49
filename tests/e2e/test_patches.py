"""What goes into an attempt's patch, whatever git and setup did."""

import pytest

from support import shop
from support.files import commit, diff, git, write_tree
from support.patches import applied
from swe_eval.sandbox import capture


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


def test_a_nested_repository_is_taken_and_ignored_files_are_listed(bench):
    attempt = bench.run(
        "git init -q scratch; echo x >scratch/note.txt",
        "mkdir generated; echo 'X = 1' >generated/rates.py; python -m pytest",
    )
    assert attempt.grade.changes == {"scratch/note.txt": "added"}
    assert attempt.result.left_out == {"generated/rates.py": "ignored"}
    assert "generated/rates.py (ignored)" in attempt.evidence


def test_a_file_written_in_a_submodule_is_taken(bubblewrap_bench):
    repo = bubblewrap_bench.new_path("repository")
    first = commit(repo, shop.FILES)
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{first},vendor/library")
    git(repo, "commit", "-m", "Add a submodule")
    head = git(repo, "rev-parse", "HEAD").decode().strip()
    task = bubblewrap_bench.task(repo=str(repo), base_commit=head)
    attempt = bubblewrap_bench.run(
        shop.FIX_COMMAND, "echo 'X = 1' >vendor/library/code.py", task=task
    )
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


def test_a_patch_that_ends_in_blank_context_is_not_trimmed(bench):
    attempt = bench.run(r"printf 'FIRST\nsecond\n\n\n' >data/spaced.txt")
    assert attempt.patch.endswith(b" second\n \n \n")


def test_setup_that_keeps_the_hidden_tests_from_applying_is_found_before_the_agent(
    bubblewrap_bench,
):
    task = bubblewrap_bench.task(setup=["echo '# by setup' >tests/test_prices.py"])
    attempt = bubblewrap_bench.run("ls", task=task)
    assert (attempt.outcome, attempt.events) == ("error", [])
    assert (
        "test.patch: does not apply, since setup changed tests/test_prices.py"
        in attempt.result.error
    )


def test_what_setup_changed_is_not_the_agents_patch(bubblewrap_bench):
    setup = ["echo '# by setup' >>tox.ini; mkdir build; echo x >build/made.txt"]
    attempt = bubblewrap_bench.run(
        "cat tox.ini build/made.txt", task=bubblewrap_bench.task(setup=setup)
    )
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
