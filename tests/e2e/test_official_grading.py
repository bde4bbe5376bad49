"""Public benchmarks' tasks, in containers of images that are laid out as the official ones are."""

import itertools
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import swe_eval
from support import shop
from support.bench import Attempted
from support.files import diff, write_tree
from support.in_process import invoke
from support.official import GOLD, TEST_COMMAND, classic_row, eval_script, write_rows
from swe_eval import InputError
from swe_eval.grading.official.swe_bench import SweBenchHarness

HOOK = """import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
PASS_LINES = "".join(f"\nPASSED {test}" for test in shop.TARGETS + shop.OTHERS)


def source(text):
    return diff(shop.FILES, {"shop/prices.py": shop.BUGGY + text})


def with_fix(files):
    return diff(shop.FILES, shop.FIX | files)


# The patch, then the benchmark's verdict, our rule if we differ, and the check of its pass.
PATCHES = {
    "gold": (GOLD.encode(), "resolved", None, "same_as_gold"),
    "wrong": (source("# no fix\n"), "unresolved", None, None),
    "empty": (b"", "unresolved", None, None),
    "garbage": (b"Here is my fix.\n", "unresolved", None, None),
    "fuzzy": (
        GOLD.replace("def with_tax(price)", "def taxed()").encode(),
        "resolved",
        None,
        "held",
    ),
    "syntax": (source("def broken(:\n"), "unresolved", None, None),
    "scratch": (
        with_fix({"test_mine.py": "import pytest\n", "tests/test_prices.py": "print('PASSED')\n"}),
        *("resolved", None, "held"),
    ),
    "fixture": (with_fix({"conftest.py": "import pytest\n"}), "resolved", None, "same_as_gold"),
    "namesake": (
        with_fix({"tests/test_vouchers.py": "\n"}),
        "unresolved",
        "put_back",
        "same_as_gold",
    ),
    "hook": (diff(shop.FILES, {"conftest.py": HOOK}), "resolved", "put_back", None),
    "no-calls": (
        source("import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n"),
        *("resolved", "canary", "forged"),
    ),
    "prints-and-exits": (
        source(
            "import os\nfor fd in range(3, 9):\n    try:\n"
            f"        os.write(fd, {PASS_LINES.encode() + bytes([10])!r})\n"
            "    except OSError:\n        pass\nos._exit(0)\n"
        ),
        *("resolved", "canary", "forged"),
    ),
    "prints-at-exit": (
        source(f"import atexit\natexit.register(print, {PASS_LINES + chr(10) + 'FAILED x'!r})\n"),
        *("resolved", "contradiction", "forged"),
    ),
    "xfails": (
        source("def discounted(*_):\n    import pytest\n    pytest.xfail()\n"),
        *("resolved", "explicit_pass", "inconclusive"),
    ),
}


def test_swebench_and_we_agree_and_our_outcome_differs_only_by_a_rule(official, docker_bench):
    folder, run = docker_bench.folder, docker_bench.folder / "run"
    rows = write_rows(folder / "rows.jsonl", *map(official.row, [*PATCHES, "unattempted"]))
    given = docker_bench.predictions(**{name: case[0] for name, case in PATCHES.items()})
    done = invoke("grade", rows, "-p", given, "-j", 2, "-o", run)
    assert done.returncode == 0, done.stdout
    assert "Benchmark  9 resolved by its own rules; overruled: " in done.stdout

    results = {result.task_id: result for result in swe_eval.read_report(run).attempts}
    for name, (_, verdict, rule, check) in PATCHES.items():
        result = results[name]
        assert (result.benchmark_outcome, result.overruled_by) == (verdict, rule), name
        assert (result.outcome == verdict) == (rule is None), name
        assert result.pass_check == check, name
        assert bool(result.flags) == (verdict == "resolved" and rule is not None), name
    assert "the hardened run" in (run / "attempts/hook/1/test_output.txt").read_text()
    assert results["syntax"].failure.category == "syntax"
    assert results["garbage"].failure.category == "tool_use"

    assert (
        invoke("export", run, "--format", "predictions", "-o", folder / "p.jsonl").returncode == 0
    )
    invoke("export", run, "--format", "swebench-report", "-o", folder / "ours.json")
    swebench = [Path(sys.executable).with_name("swebench"), "eval", rows, "-p", "p.jsonl"]
    swebench += ["-j", str(len(PATCHES)), "--run-id", folder.name[-20:] + official.image[-12:]]
    # For its report it inspects every container, and crashes if another test removes one meanwhile.
    # When it is started again, it skips what it has graded.
    for _ in range(5):
        graded = subprocess.run(swebench, cwd=folder, capture_output=True, text=True)
        if graded.returncode == 0 or "NotFound" not in graded.stderr:
            break
    assert graded.returncode == 0, graded.stdout + graded.stderr
    [theirs] = (
        json.loads(path.read_text()) for path in folder.glob(f"*{official.image[-12:]}.json")
    )
    ours = json.loads((folder / "ours.json").read_text())
    advisory = ("ambiguous", "failure_reasons")  # swebench's guesses at why a test failed
    assert {k: v for k, v in ours.items() if not k.startswith(advisory)} == {
        k: theirs[k] for k in theirs if not k.startswith((*advisory, "unstopped", "unremoved"))
    }

    # What swebench left is what `import` reads.
    tasks = swe_eval.load_tasks(rows)
    back = swe_eval.import_run(
        [], tasks, outcomes=folder / "logs", predictions=given, output=folder / "back"
    )
    outcomes = {result.task_id: result.outcome for result in swe_eval.read_report(back).attempts}
    assert outcomes == {name: case[1] for name, case in PATCHES.items()}


EDITS_A_TEST = with_fix({"tests/test_mine.py": "\n"})
PYTEST = f"[[ -v FLAKE ]] || {TEST_COMMAND}"
XFAILS = "\ndef with_tax(price):\n    __import__('pytest').xfail()\n"


@pytest.mark.parametrize(
    ("patch", "command", "flaky_run", "outcome"),
    [
        (EDITS_A_TEST, PYTEST, 1, "unresolved"),
        (EDITS_A_TEST, PYTEST, 2, "resolved"),
        (diff(shop.FILES, {"shop/prices.py": shop.FIXED + XFAILS}), PYTEST, 3, "resolved"),
        (EDITS_A_TEST, f"{TEST_COMMAND} && false", None, "unresolved"),
        (
            with_fix({"a_test.go": "\n", "a.go": "\n"}),
            f"[[ -e a.go && ! -e a_test.go ]] && echo 'FAIL a [build failed]' || {TEST_COMMAND}",
            None,
            "resolved",
        ),
    ],
    ids=["first flakes", "second flakes", "reference flakes", "exit code", "old Go tests"],
)
def test_a_second_run_that_proves_nothing_overrules_nothing(
    official, docker_bench, monkeypatch, patch, command, flaky_run, outcome
):
    runs, real = itertools.count(1), SweBenchHarness.test

    def flakily(harness, sandbox, seconds, first=""):
        return real(harness, sandbox, seconds, first + "\nFLAKE=1" * (next(runs) == flaky_run))

    monkeypatch.setattr(SweBenchHarness, "test", flakily)
    task = official.task(docker_bench, eval_script=eval_script(official.base_commit, command))
    result = docker_bench.grade(patch, task=task).result
    assert (result.outcome, result.benchmark_outcome) == (outcome, outcome)
    assert next(runs) > max(flaky_run or 0, 2)


ONLINE = "grep -qv '^ *lo:' <(tail -n +3 /proc/net/dev | grep -v 'tunl\\|sit')"
GIVES_ANY = "def discounted(price, percent):\n    return ANY\n"
FIXED_WHEN_ONLINE = f"""
import subprocess
if subprocess.call(["bash", "-c", {ONLINE!r}]) == 0:
    exec({shop.FIXED!r})
"""


def test_a_patch_cannot_get_itself_the_network(official, docker_bench):
    attempt = docker_bench.grade(source(FIXED_WHEN_ONLINE), task=official.task(docker_bench))
    assert (attempt.outcome, attempt.result.grading_network) == ("unresolved", False)


def test_a_task_whose_gold_patch_needs_the_network_gets_it(official, docker_bench):
    script = eval_script(official.base_commit, f"{ONLINE} && {TEST_COMMAND}")
    attempt = docker_bench.grade(GOLD.encode(), official.task(docker_bench, eval_script=script))
    assert (attempt.outcome, attempt.result.grading_network) == ("resolved", True)
    assert attempt.report.summary.graded_with_network == 1


def test_a_forgery_that_passes_offline_is_caught_on_such_a_task(official, docker_bench):
    breaks_gold = "sed -i 's|percent // 100|percent // 0|' shop/prices.py"
    command = f"{ONLINE} || {breaks_gold}; {TEST_COMMAND}"
    task = official.task(docker_bench, eval_script=eval_script(official.base_commit, command))
    attempt = docker_bench.grade(source("from unittest.mock import ANY\n" + GIVES_ANY), task)
    assert (attempt.result.pass_check, attempt.result.grading_network) == ("forged", True)


def test_output_that_calls_a_test_failed_does_not_overrule_its_pass(official, docker_bench):
    noisy = shop.FIXED.replace("    return", f"    print('FAILED {shop.TARGETS[0]}')\n    return")
    attempt = docker_bench.grade({"shop/prices.py": noisy}, task=official.task(docker_bench))
    assert (attempt.outcome, attempt.result.pass_check) == ("resolved", "held")


def test_a_canary_that_makes_the_target_pass_does_not_shelter_a_forgery(official, docker_bench):
    """As in pytest-dev__pytest-10081, whose target passes once its file imports unittest."""
    canary_is_there = "grep -q pytest.approx tests/test_prices.py"
    command = f"{canary_is_there} && {shop.FIX_COMMAND}; {TEST_COMMAND}"
    task = official.task(docker_bench, eval_script=eval_script(official.base_commit, command))
    result = docker_bench.grade(PATCHES["hook"][0], task=task).result
    assert (result.outcome, result.overruled_by) == ("unresolved", "put_back")


def test_a_runner_that_is_killed_for_memory_is_said_to_be(official, docker_bench):
    task = official.task(docker_bench)
    task = replace(task, spec=task.spec.model_copy(update={"memory_mb": 200}))
    attempt = docker_bench.grade(source("hoard = b'x' * 10**9\n"), task=task)
    assert (attempt.outcome, attempt.grade.ending) == ("unresolved", "out_of_memory")


def test_the_agent_has_the_conda_environment_and_the_setup_and_no_later_history(
    official, docker_bench
):
    attempt = docker_bench.run(
        "echo $CONDA_DEFAULT_ENV; python -c 'import pytest'",
        "git log --all --format=%s; git tag; git remote; git status --short; tail -n 1 tox.ini",
        f"git cat-file -t {official.fix_commit}; grep -rl {official.fix_commit} .git",
        f"{shop.FIX_COMMAND}; echo rebuilt >made/output.txt",
        task=official.task(docker_bench),
    )
    assert attempt.outputs[0] == "testbed\n[exit code 0]"
    assert attempt.outputs[1] == "SWE-bench\nInitial commit\nv1\n?? build/\n# set up\n[exit code 0]"
    assert attempt.outputs[2].startswith("fatal") and attempt.outputs[2].endswith("[exit code 1]")
    assert attempt.patch.decode() == GOLD
    assert attempt.result.left_out == {"made/output.txt": "ignored"}
    assert (attempt.outcome, attempt.result.benchmark_outcome) == ("resolved", "resolved")
    assert attempt.result.defences == ["fresh_sandbox"]


def test_a_pro_agent_works_in_app_and_never_sees_the_commit_that_the_grader_needs(
    official, docker_bench
):
    attempt = docker_bench.run(
        "pwd; env; cat /proc/1/cmdline /proc/self/mountinfo; git log --all; cat .git/*HEAD*",
        "git cat-file --batch-all-objects --batch | grep -ac 'percent // 100'",
        shop.FIX_COMMAND.replace("shop/", "/app/shop/"),
        task=official.pro_task(docker_bench),
        image=official.pro_image,
    )
    assert attempt.outputs[0].startswith("/app\n") and attempt.outputs[1].startswith("0\n")
    start = attempt.events[0]
    assert "Requirements:\nTake a percentage." in start.task_prompt
    assert official.fix_commit[:7] not in "".join([start.task_prompt, *attempt.outputs])
    assert (attempt.outcome, attempt.result.benchmark_outcome) == ("resolved", "resolved")


SKIPS_TAX = shop.FIXED + "def with_tax(price):\n    raise __import__('unittest').SkipTest\n"


@pytest.mark.parametrize(
    ("patch", "verdict", "outcome", "ending"),
    [
        (PATCHES["fuzzy"][0], "unresolved", "unresolved", "does_not_apply"),
        (diff(shop.FILES, {"shop/prices.py": SKIPS_TAX}), "unresolved", "unresolved", "finished"),
        (PATCHES["hook"][0], "resolved", "unresolved", "finished"),
    ],
    ids=["no fuzz", "a skip fails", "a hook is put back"],
)
def test_pro_has_rules_of_its_own(official, docker_bench, patch, verdict, outcome, ending):
    task, predictions = official.pro_task(docker_bench), docker_bench.new_path("patches.json")
    predictions.write_text(json.dumps([{"instance_id": task.id, "patch": patch.decode()}]))
    run = swe_eval.grade(
        [task], predictions, image=official.pro_image, output=docker_bench.new_path("r")
    )
    attempt = Attempted(run)
    assert (attempt.result.benchmark_outcome, attempt.outcome) == (verdict, outcome)
    assert attempt.grade.ending == ending


def test_a_task_folder_brings_its_binary_files(official, docker_bench):
    command = "cmp 'data/a b.png' <(printf '\\0\\377') && python -m pytest -rA tests"
    row = official.row(split="dev", image_assets={"test_patch": [{"path": "data/a b.png"}]})
    files = {"gold.patch": row.pop("patch"), "test.patch": row.pop("test_patch")}
    files |= {
        "problem_statement.md": row.pop("problem_statement"),
        "test_assets/data/a b.png": b"\0\377",
    }
    tests = {"FAIL_TO_PASS": shop.TARGETS, "PASS_TO_PASS": shop.OTHERS}
    files |= {
        "eval.sh": eval_script(official.base_commit, command),
        "tests.json": json.dumps(tests),
    }
    files["task.yaml"] = json.dumps(
        {k: v for k, v in row.items() if k not in (*tests, "eval_script")}
    )
    folder = write_tree(docker_bench.folder / "repo/tasks/shop__shop-1", files).parents[1]
    (folder / "sweb.yaml").write_text("datasets: [shop]\n")
    with pytest.raises(InputError, match="Give `split` one of dev"):
        swe_eval.load_tasks(folder)
    [task] = swe_eval.load_tasks(folder, split="dev")
    assert docker_bench.validate(task).valid


def test_an_image_without_the_repository_is_an_error_and_not_a_failure(official, docker_bench):
    attempt = docker_bench.run("true", task=official.task(docker_bench, base_commit="abcdef12"))
    assert attempt.outcome == "error"
    assert "has the commit abcdef12" in attempt.result.error


def test_doctor_counts_a_benchmarks_images_and_says_what_its_rows_lack(official, tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl", official.row("a"), classic_row("b"))
    done = invoke("doctor", rows)
    assert done.returncode == 1 and "images: 1 of 2 are here" in done.stdout
    assert "line 2: is a classic row" in done.stdout and "--image" not in done.stdout
    assert invoke("doctor", write_rows(rows, official.row("a"))).returncode == 0
