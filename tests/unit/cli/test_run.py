"""What `run` refuses before it spends anything."""

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT
from support.files import commit, diff
from support.refusals import refusal
from swe_eval import InputError

FIX = diff(shop.FILES, shop.FIX)


def test_wrong_repositories_commits_and_patches_are_reported_together(bench, closed_port):
    commit(bench.folder / "git", shop.FILES)
    bench.write_task("a", repo="../nowhere")
    bench.write_task("b", repo="../../git", base_commit="deadbeef")
    bench.write_task("c", repo="../../git")
    bench.write_task("d", repo=f"http://me:hunter2@127.0.0.1:{closed_port}/x", base_commit="abcd")
    (bench.write_task("e") / "gold.patch").write_bytes(FIX.replace(b"- percent", b"+ percent"))
    (bench.write_task("f") / "test.patch").write_text("not a patch")
    bench.write_task("g", repo="..")
    expected = [
        "a/task.yaml: repo:",
        "has no commit deadbeef",
        "c/task.yaml: base_commit: is missing",
        "cannot be fetched",
        "e/gold.patch: does not apply",
        "f/test.patch: does not apply",
        "the agent would see the reference fix",
    ]
    said = refusal(bench)
    assert all(text in line for text, line in zip(expected, said.splitlines(), strict=True))
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-c", "limits.step=3"], "Did you mean 'steps'?"),
        (["-c", "task_prompt={{ problem }}"], "'problem' is undefined"),
        (["-c", "task_prompt=Fix it."], "never shows the problem"),
        (["-s", "defualt"], "Did you mean 'default'?"),
        (["--fail-under", "80"], "80% with its sign"),
        (["--budget", "0"], "budget: Input should be greater than 0"),
        (["--platform", "arm"], "Write it as linux/amd64"),
        (["--mirror", "https://127.0.0.1:1"], "with no https://"),
        (["--ray-address", "127.0.0.1:1"], "Add --executor ray"),
        (["--price", "3"], "INPUT,OUTPUT"),
        (["-m", "replay:another"], "another: no such file"),
        (["--price", "1,2", "--price", "3,4"], "is given 2 times"),
    ],
)
def test_a_wrong_option_is_refused(bench, options, message):
    bench.write_task()
    assert message in refusal(bench, *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attempts": 0}, "attempts"),
        ({"show_tests": "Half"}, "show_tests"),
        ({"budgt": 5}, "Did you mean 'budget'"),
        ({"tasks": "tasks"}, "load_tasks"),
        ({"model": "replay:nowhere"}, "no such file or folder"),
    ],
)
def test_the_python_api_refuses_wrong_arguments(bench, options, message):
    with pytest.raises(InputError, match=message):
        swe_eval.run(**{"tasks": [bench.task()], "model": bench.script(SUBMIT)} | options)
