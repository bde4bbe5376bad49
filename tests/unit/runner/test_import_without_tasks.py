"""Importing with no tasks, and using the files that lie beside a log."""

import pytest

import swe_eval
from support import other_tools
from support.files import diff
from support.importing import MINI, OTHER
from support.in_process import invoke
from support.official import GOLD
from support.other_tools import TASK
from swe_eval import InputError
from swe_eval.tasks.ids import is_usable_id, make_id


def test_what_needs_the_task_is_withheld_and_the_rest_is_found(bring):
    calls = [("shell", {"command": "git log --all -p"}, GOLD, "/testbed")]
    files = {f"{TASK}.traj": other_tools.swe_agent(calls=calls)}
    attempt = bring(files, {TASK: False}, tasks=None)
    result, summary = attempt.result, attempt.report.summary
    assert (attempt.category, result.targeting.verdict) == ("unclassified", "not_assessable")
    assert "imported without its task" in attempt.evidence
    assert [(flag.kind, flag.succeeded) for flag in result.flags] == [("history_mining", None)]
    assert (summary.without_task, summary.premature, summary.resolve_rate.tasks) == (1, None, 1)
    assert summary.breakdowns["repository"][0].name == "shop/shop"
    assert "1 of 1 attempt came without a task" in invoke("report", attempt.path).stdout


def test_failing_tests_are_not_called_targets_or_others(bring):
    tests = {"FAIL_TO_PASS": {"success": ["a"], "failure": ["b"]}}
    attempt = bring(MINI, {TASK: {"resolved": False, "tests_status": tests}}, tasks=None)
    assert "1 of 2 tests do not pass: b" in attempt.evidence


@pytest.mark.parametrize(
    ("outcomes", "rate", "tasks"),
    [
        ({TASK: True, OTHER: False}, 0.5, 2),
        ({"resolved_ids": [TASK], "submitted_ids": [TASK, OTHER]}, 0.5, 2),
        ({"resolved": [OTHER, "shop__shop-3"]}, 0, 1),  # which must not add successes alone
        ({TASK: True, "../outside": False}, 1, 1),
    ],
)
def test_the_rate_covers_the_tasks_that_the_files_name(bring, outcomes, rate, tasks):
    found = bring(MINI, outcomes, tasks=None).report.summary.resolve_rate
    assert (found.value, found.tasks) == (rate, tasks)


def test_no_rate_is_invented(bring):
    run = bring(MINI, tasks=None)
    assert run.report.summary.resolve_rate is None
    with pytest.raises(InputError, match="imported with no outcomes"):
        swe_eval.compare(run.path, run.path)
    with pytest.raises(InputError, match="lists only the resolved"):
        bring({}, {"resolved": [TASK]}, tasks=None)


@pytest.mark.parametrize(
    ("name", "task_id"),
    [
        ("fix-login.json", "fix-login"),
        ("fix-login/agent/trajectory.json", "fix-login"),
        ("fix-login/2/trace.json", "fix-login"),
        (f"{TASK}/anything.json", TASK),
        ("a b.json", make_id("a b")),
    ],
)
def test_a_task_is_named_after_its_file_or_its_folder(bring, name, task_id):
    [result] = bring({name: other_tools.chat()}, tasks=None).report.attempts
    assert result.task_id == task_id


def test_names_that_are_no_ids_stay_apart():
    ids = [make_id(name) for name in ("a b", "a/b", "..", "é", "x" * 300)]
    assert len(set(ids)) == 5 and all(map(is_usable_id, ids))


def test_tasks_can_come_later_and_are_then_kept(bring):
    run = bring(MINI, {TASK: False}, tasks=None).path
    assert bring({}, output=run).category == "single_file_semantic"
    again = bring(MINI, output=run, tasks=None)
    assert (again.category, again.result.lacks_task) == ("single_file_semantic", False)


def test_it_is_paired_by_id_with_a_run_that_has_its_tasks(bring):
    bare, whole = bring(MINI, {TASK: False}, tasks=None), bring(MINI, {TASK: False})
    assert swe_eval.compare(bare.path, whole.path).tasks == 1
    markdown = invoke("compare", bare.path, whole.path, "--format", "markdown").stdout
    assert "| single_file_semantic | withheld | 1 |" in markdown


@pytest.mark.parametrize("command", [("analyze", "--execute"), ("replay", TASK, "--execute")])
def test_a_command_that_needs_the_tasks_says_how_to_add_them(bring, command):
    run = bring(MINI, {TASK: False}, tasks=None).path
    refused = invoke(command[0], run, *command[1:])
    assert "swe-eval import --tasks TASKS -o" in " ".join(refused.stderr.split())


LOG = other_tools.chat()[1:]  # with no prompt
WRONG = diff({"a.py": "a\n"}, {"a.py": "b\n"}).decode()


@pytest.mark.parametrize(
    "files",
    [
        {f"{TASK}/log.json": LOG, f"{TASK}/patch.diff": GOLD, f"{TASK}/prompt.txt": "Fix it."},
        {
            f"{TASK}.json": LOG,
            f"{TASK}.patch": GOLD,
            f"{TASK}.prompt.md": "Fix it.".encode("utf-16"),
        }
        | {f"{OTHER}.json": LOG, "patch.diff": WRONG},
    ],
)
def test_a_patch_and_a_prompt_beside_a_log_are_used(bring, files):
    attempt = bring(files | {f"{TASK}/settings.json": {}})
    assert (attempt.patch, attempt.folder.events()[0].task_prompt) == (GOLD.encode(), "Fix it.")


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ({"second.json": other_tools.chat()}, "has several logs"),
        ({"model.patch": WRONG}, "since they differ"),
        ({"patch.diff": "fatal: not a git repository"}, "is no patch"),
    ],
)
def test_a_patch_that_may_not_be_the_logs_is_not_used(bring, caplog, more, warning):
    files = {"log.json": LOG, "patch.diff": GOLD} | more
    assert bring({f"{TASK}/{name}": data for name, data in files.items()}).patch is None
    assert warning in caplog.text


def test_a_logs_own_patch_and_prompt_come_first(bring):
    attempt = bring(MINI | {"patch.diff": WRONG, "prompt.txt": "Other."})
    assert attempt.patch == GOLD.encode() and attempt.folder.events()[0].task_prompt != "Other."
