"""A task format and a grader from an installed package, through the commands."""

import json

from support import shop
from support.bench import SUBMIT
from support.in_process import invoke
from support.task_plugins import write_bug


def succeed(*arguments):
    done = invoke(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run(bench, tasks, command):
    """Run an agent that runs one command. Gives the run's folder."""
    output = bench.new_path("run")
    succeed("run", tasks, "-m", bench.script(command, SUBMIT), "-o", output, *bench.flags())
    return output


def first_attempt(run):
    return json.loads(succeed("report", run, "--format", "json"))["attempts"][0]


def test_a_task_with_no_folder_is_validated_run_reported_and_analyzed(bench, task_plugins):
    bugs = write_bug(bench)
    assert "discount: valid" in succeed("tasks", "validate", bugs, "--repeats", 1, *bench.flags())
    assert first_attempt(run(bench, bugs, shop.FIX_COMMAND))["outcome"] == "resolved"

    failed = run(bench, bugs, "echo 'RATE = 1' >> shop/cart.py")
    succeed("analyze", failed, "--execute", *bench.flags())  # which finds the task's file again
    failure = first_attempt(failed)["failure"]
    assert failure["category"] == "wrong_file"
    assert any(each["detail"].startswith("Executed") for each in failure["evidence"])


def test_an_invalid_task_with_no_folder_is_remembered(bench, task_plugins):
    bugs = write_bug(bench, fix={"shop/prices.py": shop.BUGGY + "# no fix\n"})
    assert invoke("tasks", "validate", bugs, "--repeats", 1, *bench.flags()).returncode == 1
    assert "(invalid)" in succeed("tasks", "list", bugs)


def test_an_installed_grader_decides_the_outcome(bench, task_plugins):
    check = write_bug(bench) / "discount.check"
    check.write_text("test -e wanted.txt")
    assert first_attempt(run(bench, check, "echo 1 > wanted.txt"))["outcome"] == "resolved"
    assert first_attempt(run(bench, check, shop.FIX_COMMAND))["outcome"] == "unresolved"
