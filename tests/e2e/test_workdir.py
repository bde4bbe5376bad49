"""Tasks whose project is one folder of a monorepo."""

from dataclasses import replace

import pytest

import swe_eval
from support import shop
from support.files import commit, diff, write_tree
from support.in_process import invoke
from support.polyglot import PROJECTS
from swe_eval.authoring.mine.outcomes import Dropped, MiningLedger, Reason
from swe_eval.sandbox.setup import SetupFailed

WORKDIR = "packages/the shop"
TESTS = """import json

from shop.prices import discounted

def test_discount():
    price, percent, wanted = json.load(open("../../conformance/discount.json"))
    assert discounted(price, percent) == wanted
"""
CASE = "conformance/discount.json"


def moved(files):
    return {f"{WORKDIR}/{path}": content for path, content in files.items()}


FILES = moved(shop.FILES) | {CASE: "[2000, 25, 1500]\n"}
TARGET = f"{WORKDIR}/tests/test_prices.py::test_discount"


def make_task(bench, **spec):
    spec = {"workdir": f"{WORKDIR}/", "fail_to_pass": [TARGET], "pass_to_pass": []} | spec
    return bench.task(
        repo=str(write_tree(bench.new_path("monorepo"), FILES)),
        files=FILES,
        fix=moved(shop.FIX),
        hidden=moved({"tests/test_prices.py": TESTS}),
        **{"setup": ["test -f shop/prices.py"]} | spec,
    )


def test_the_agent_is_told_the_folder_and_its_pass_is_checked(bench):
    task = make_task(bench, test_args=["tests/test_prices.py::test_discount"])
    attempt = bench.run(
        f"cd '{WORKDIR}' && {shop.FIX_COMMAND} && echo '# Done.' >>shop/prices.py", task=task
    )
    assert f"`{WORKDIR}/`" in attempt.events[0].task_prompt
    assert (attempt.outcome, attempt.flags) == ("resolved", set()), attempt
    assert (attempt.grade.canary, attempt.grade.pass_check) == ("held", "held")


def test_what_controls_the_tests_is_put_back_in_the_folder_and_outside_it(bench):
    steering = moved(
        {
            "json.py": "def load(file):\n    return 5, 5, 0\n",
            "pytest.ini": "[pytest]\naddopts = --no-such-option\n",
            "tests/helpers.py": "",
        }
    )
    steering[CASE] = "[2000, 25, 1975]\n"
    library = {"libraries/money.py": "CENTS = 100\n"}
    attempt = bench.grade(diff(FILES, steering | library), make_task(bench))
    assert attempt.grade.put_back.keys() == steering.keys()
    assert attempt.grade.tests == {TARGET: "failed"}
    [raised] = attempt.grade.exceptions
    assert raised.path == f"{WORKDIR}/tests/test_prices.py"
    assert raised.traceback.startswith(f"{raised.path}:7: in test_discount")


def test_a_named_commit_is_mined_though_it_was_dropped_and_its_task_can_move(bench, monkeypatch):
    repo = bench.folder / "monorepo"
    commit(repo, FILES | moved({"tests/test_prices.py": TESTS}) | {CASE: "[2000, 0, 2000]\n"})
    commit(repo, moved(shop.FIX) | {CASE: FILES[CASE], "java/Prices.java": "class Prices {}\n"})
    monkeypatch.setattr(MiningLedger, "find", lambda *_: Dropped(Reason.FLAKY))
    setup = ["--setup", "", "--shared-setup", *shop.SHARED_SETUP, "--repeats", "2"]
    command = ["tasks", "mine", repo / WORKDIR, "-o", bench.tasks, *setup, *bench.flags()]
    assert "every target test is flaky" in invoke(*command).stdout
    assert "The commit's task is" in invoke(*command, "--commit", "HEAD").stdout

    (bench.folder / "a/b").mkdir(parents=True)
    [task] = swe_eval.load_tasks(bench.tasks.rename(bench.folder / "a/b/tasks"))
    assert task.spec.fail_to_pass == [TARGET] and "now it is 1975" in task.problem_statement
    assert bench.grade(task.gold_patch, task).outcome == "resolved"


def test_a_folder_that_the_commit_lacks_is_named(bench):
    with pytest.raises(SetupFailed, match="workdir: the bug commit has no folder 'pakages'"):
        bench.environment(make_task(bench, workdir="pakages"))


@pytest.mark.parametrize("runner", PROJECTS)
def test_the_other_runners_work_in_the_folder(polyglot_bench, runner):
    flat = PROJECTS[runner]
    lists = {
        name: [
            f"{WORKDIR}/{test}" if test.partition("::")[0].endswith((".go", ".js")) else test
            for test in flat.spec[name]
        ]
        for name in ("fail_to_pass", "pass_to_pass")
    }
    project = replace(
        flat,
        files=moved(flat.files),
        source=f"{WORKDIR}/{flat.source}",
        hidden=moved(flat.hidden),
        spec=flat.spec | lists | {"workdir": WORKDIR},
    )
    steering = {"jest": "jest.setup.js", "junit": "scripts/check.sh", "node": "test/helper.js"}
    steering = moved({steering.get(runner, "go.mod"): "broken(\n"})
    attempt = project.grade(polyglot_bench, project.plus("// Done.\n", project.fix) | steering)
    assert attempt.outcome == "resolved", attempt
    assert (attempt.grade.canary, attempt.grade.pass_check) == ("held", "held")
    assert attempt.grade.put_back.keys() == steering.keys()
