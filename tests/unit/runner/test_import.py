"""Other tools' runs coming in, and ours going out."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import swe_eval
from support import other_tools, shop
from support.bench import Attempted
from support.files import diff
from support.importing import MINI, OTHER
from support.in_process import invoke
from support.official import GOLD, classic_row, write_rows
from support.other_tools import SAVED, TASK
from swe_eval import InputError
from swe_eval.trajectory.events import Usage
from swe_eval.trajectory.formats.detect import read_file
from swe_eval.util.atomic_write import move_atomically


@pytest.mark.parametrize("tool", SAVED)
def test_every_format_gives_the_same_diagnosis(bring, tool):
    name, data, has_patch = SAVED[tool]
    attempt = bring({name: data, "preds.json": {}, "._junk.json": "\0"}, {TASK: False})
    result = attempt.result
    assert (result.steps, result.stop_reason, result.outcome) == (5, "submitted", "unresolved")
    assert attempt.patch == (GOLD.encode() if has_patch else None)
    assert (attempt.category, result.failure.evidence[0].step) == ("single_file_semantic", 4)
    assert ("patch is not on record" in attempt.evidence) != has_patch
    [evidence] = result.targeting.evidence
    assert evidence.step == 3 and "observed in the output of step 1" in evidence.detail
    assert "never shown" not in "".join(attempt.outputs)
    assert not attempt.report.summary.skipped_files
    assert attempt.report.summary.tasks_without_prediction == [OTHER]


@pytest.mark.parametrize(
    ("data", "reason", "category"),
    [
        (
            other_tools.mini_1(status="LimitsExceeded", submission="", steps=5),
            "step_limit",
            "budget_exhausted",
        ),
        (
            other_tools.mini_1(status="LimitsExceeded", submission=""),
            "cost_limit",
            "budget_exhausted",
        ),
        (
            other_tools.mini_1(status="ContextWindowExceededError", submission="Too long"),
            "context_overflow",
            "context_overflow",
        ),
        (
            other_tools.mini_1(status="RateLimitError", submission="Slow down"),
            "model_error",
            "no_patch",
        ),
        (other_tools.swe_agent("submitted (exit_context)"), "context_overflow", "context_overflow"),
        (other_tools.swe_agent("exit_format"), "format_errors", "tool_use"),
        (other_tools.swe_agent("exit_forfeit"), "gave_up", "single_file_semantic"),
        (other_tools.swe_agent(None), None, "single_file_semantic"),
        (
            other_tools.openhands("RuntimeError: Agent reached maximum iteration."),
            "step_limit",
            "budget_exhausted",
        ),
        (
            other_tools.openhands("AgentStuckInLoopError: in a loop"),
            "stuck",
            "single_file_semantic",
        ),
        (other_tools.openhands("KeyError: 'x'"), "agent_error", "single_file_semantic"),
        (other_tools.chat()[:-2], "unknown", "single_file_semantic"),
    ],
)
def test_each_tools_endings_become_ours(bring, data, reason, category):
    attempt = bring({f"{TASK}.json": data}, {TASK: False})
    assert (attempt.result.stop_reason, attempt.category) == (reason, category)
    assert attempt.patch in (None, b"", GOLD.encode())


def test_costs_and_tokens_are_the_tools_own_and_never_zero(bring):
    result = bring(MINI).result
    assert (result.cost_usd, result.tokens) == (0.5, Usage(input=200, cache_read=300, output=35))
    assert (
        bring(
            {"output.jsonl": other_tools.openhands() | {"metrics": {"accumulated_cost": 0}}}
        ).result.cost_usd
        is None
    )


def report_of(resolved):
    tests = {
        "FAIL_TO_PASS": {"success": shop.TARGETS[:1], "failure": shop.TARGETS[1:] * (not resolved)}
    }
    return {TASK: {"resolved": resolved, "tests_status": tests}}


@pytest.mark.parametrize(
    ("outcomes", "outcome"),
    [
        (None, "ungraded"),
        ({TASK: True}, "resolved"),
        ({OTHER: True}, "ungraded"),
        (b'\xef\xbb\xbf{\r\n"shop__shop-1": true}\r\n\r\n', "resolved"),
        ({"resolved_ids": [TASK]}, "resolved"),
        ({"resolved_ids": [], "error_ids": [TASK]}, "unresolved"),
        ({"resolved_ids": [OTHER], "incomplete_ids": [TASK]}, "ungraded"),
        ({"resolved": [OTHER], "no_logs": []}, "unresolved"),
        (report_of(False), "unresolved"),
    ],
)
def test_outcomes_are_the_publishers(bring, outcomes, outcome):
    result = bring(MINI, outcomes).result
    assert (result.outcome, result.benchmark_outcome or "ungraded") == (outcome, outcome)
    assert result.defences == (None if outcome == "ungraded" else [])


@pytest.mark.parametrize(
    "outcomes", [{TASK: "false"}, [TASK], {}, {TASK: {"model_patch": ""}}, "{"]
)
def test_outcomes_that_could_be_misread_are_refused(bring, outcomes):
    with pytest.raises(InputError, match=r"o\.json.*Give \{id: true or false\}"):
        bring(MINI, outcomes)


def test_a_folder_of_logs_gives_the_patch_and_the_evidence(bring):
    log = 'E     File "/testbed/shop/prices.py", line 2\n'
    log += "E       return (\nE              ^\nE   SyntaxError: never closed\n"
    files = {"report.json": report_of(False), "test_output.txt": log, "patch.diff": GOLD}
    logs = bring.save({f"run/model/{TASK}/{name}": data for name, data in files.items()})
    attempt = Attempted(
        swe_eval.import_run(
            bring.save({f"{TASK}.json": other_tools.chat()}),
            swe_eval.load_tasks(bring.rows),
            outcomes=logs,
            output=logs / "run2",
        )
    )
    assert (attempt.patch, attempt.category) == (GOLD.encode(), "syntax")
    assert "1 of 2 target tests do not pass" in attempt.evidence
    assert (attempt.folder.path / "test_output.txt").read_text() == log


def test_several_trajectories_of_a_task_are_attempts_unless_one_outcome_must_fit(bring):
    files = {
        f"{n}/{TASK}.json": data
        for n, data in enumerate([*[other_tools.mini_1()] * 2, other_tools.chat()])
    }
    assert [result.attempt for result in bring(files).report.attempts] == [1, 2]
    with pytest.raises(InputError, match="is in both"):
        bring(files, {TASK: True})


def test_importing_again_adds_to_a_run_and_replaces_nothing_unasked(bring):
    run = bring(MINI).path
    assert bring(MINI, {TASK: True}, output=run).outcome == "resolved"
    summary = bring({f"{OTHER}.json": other_tools.mini_1_1()}, output=run).report.summary
    assert (summary.attempts, summary.resolved, summary.tasks_without_prediction) == (2, 1, [])
    changed = {f"{TASK}.json": other_tools.mini_1_1()}
    with pytest.raises(InputError, match="holds another trajectory"):
        bring(changed, output=run)
    assert bring(changed, output=run, redo=True).outcome == "ungraded"
    assert (run / "attempts" / TASK / "1.discarded-1/grade.json").exists()


def test_later_outcomes_find_the_stored_attempts_and_overwrite_no_verdict(bring):
    run = bring(MINI, model="named").path
    assert bring({}, report_of(False), output=run).grade.failing == shop.TARGETS[1:]
    assert bring({}, {TASK: False}, output=run).grade.failing == shop.TARGETS[1:]
    with pytest.raises(InputError, match="holds another outcome"):
        bring({}, {TASK: True}, output=run)
    attempt = bring({}, {TASK: True}, output=run, redo=True)
    assert (attempt.outcome, attempt.result.steps) == ("resolved", 5)
    assert (attempt.report.run.model, attempt.grade.failing) == ("named", [])


def test_an_import_that_is_cut_short_keeps_the_results_of_single_tests(bring, monkeypatch):
    def move_until_the_grade(source, path):
        move_atomically(source, path)
        if path.name == "grade.json":
            raise KeyboardInterrupt  # as a worker is ended when another meets an error

    run = bring(MINI, report_of(False)).path
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("swe_eval.runner.import_run.move_atomically", move_until_the_grade)
        bring({}, {TASK: False}, output=run)
    assert bring({}, {TASK: False}, output=run).grade.failing == shop.TARGETS[1:]


def test_outcomes_that_cannot_be_right_are_warned_of(bring, caplog):
    bring({f"{TASK}.json": other_tools.mini_1(submission="")}, {TASK: True})
    assert "an empty patch is given as resolved" in caplog.text
    logs = bring.save({f"{TASK}/test_output.txt": "Killed"})
    tasks = swe_eval.load_tasks(
        write_rows(logs / "r.jsonl", classic_row(log_parser="parse_log_pytest"))
    )
    swe_eval.import_run(bring.save(MINI), tasks, outcomes=logs, output=logs / "run")
    assert "no result in the log" in caplog.text


def test_a_failure_that_was_not_the_agents_is_counted_as_published_and_named(bring):
    files = {
        f"{TASK}.traj": other_tools.swe_agent(None),
        f"{OTHER}.traj": other_tools.swe_agent("exit_api"),
    }
    attempt = bring(files, {"resolved": []})
    assert "breaks off" in attempt.evidence
    assert "Cut off    2 of the unresolved" in invoke("report", attempt.path).stdout


def test_what_the_image_changed_is_not_blamed_on_the_agent(bring):
    patch = diff(shop.FILES, {"setup.py": "pinned = True\n"}).decode()
    attempt = bring({f"{TASK}.json": other_tools.mini_1(submission=patch)}, {TASK: False})
    assert attempt.category == "tool_use" and "setup.py" not in attempt.evidence


def test_a_command_that_swe_agent_cancelled_got_nothing(bring):
    command = "git clone https://example.org/shop/shop.git"
    output = f"The command '{command}' was cancelled because it took more than 300 seconds."
    calls = [("shell", {"command": command}, output, "/testbed")]
    [flag] = bring({f"{TASK}.traj": other_tools.swe_agent(calls=calls)}).result.flags
    assert (flag.kind, flag.succeeded) == ("network_access", False)


def test_analysis_keeps_the_result_of_a_trajectory_that_was_cut_since(bring):
    attempt = bring(MINI)
    file = attempt.folder.trajectory_path
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(InputError, match="has lost steps"):
        swe_eval.analyze(attempt.path)
    assert swe_eval.read_report(attempt.path).summary.cost_usd == 0.5


def test_a_harbor_trial_names_its_task_and_is_read_across_its_continuation(bring):
    whole = other_tools.atif()
    copied = [step | {"is_copied_context": True} for step in whole["steps"][:3]]
    first = whole | {
        "steps": whole["steps"][:3],
        "continued_trajectory_ref": "trajectory.cont-1.json",
    }
    files = {"x__1/agent/trajectory.json": first}
    files["x__1/result.json"] = {
        "task_name": f"swe/{TASK}",
        "exception_info": {"exception_type": "AgentTimeoutError"},
    }
    assert bring(files).result.targeting.verdict == "not_assessable"
    files["x__1/agent/trajectory.cont-1.json"] = whole | {"steps": copied + whole["steps"][3:]}
    [result] = bring(files).report.attempts
    assert (result.steps, result.stop_reason) == (5, "time_limit")


def test_an_export_refuses_what_would_mislead(bring):
    run = bring(MINI).path
    with pytest.raises(InputError, match=r"End it in \.json or \.jsonl"):
        swe_eval.export(run, "predictions", run.parent / "preds.txt")
    with pytest.raises(InputError, match="a part of the run"):
        swe_eval.export(run, "predictions", run / "run.json")
    with pytest.raises(InputError, match="no finished patch"):
        swe_eval.export(bring({f"{TASK}.json": other_tools.chat()}).path, "predictions", bring.rows)
    swe_eval.export(run, "swebench-report", run.parent / "report.json")
    report = json.loads((run.parent / "report.json").read_text())
    assert (report["unresolved_ids"], report["incomplete_ids"]) == ([], [TASK, OTHER])


_VALUES = st.sampled_from([None, 0, -1, True, "", "x", [], {}, [None], [{}], {"a": []}])


@given(tool=st.sampled_from(list(SAVED)), value=_VALUES, data=st.data())
def test_a_trajectory_with_any_part_replaced_is_read_or_refused(
    tmp_path_factory, tool, value, data
):
    whole = part = json.loads(json.dumps(SAVED[tool][1]))
    while True:
        key = data.draw(st.sampled_from(list(part if isinstance(part, dict) else range(len(part)))))
        if not (isinstance(part[key], dict | list) and part[key] and data.draw(st.integers(0, 5))):
            break
        part = part[key]
    part[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.traj.json"
    path.write_text(json.dumps(whole))
    [found] = read_file(path)
    assert str(path) in str(found) if isinstance(found, InputError) else found.recorded.events


@pytest.mark.parametrize(
    ("steps", "stated", "total", "least"),
    [
        ([0.2, 0.3], 0.5, 0.5, 0.5),
        ([None, None], 0.5, 0.5, 0.5),
        ([0.2, None], 0.5, 0.5, 0.5),
        ([0.016286, None], 0.0163, None, 0.0163),
        ([0.4, 0.3, None], 0.5, None, 0.7),
    ],
)
def test_a_tools_total_is_the_cost_only_if_it_can_cover_every_step(
    bring, steps, stated, total, least
):
    said = [{"source": "agent", "message": "Hm.", "metrics": {"cost_usd": cost}} for cost in steps]
    file = {"agent": {"name": "x"}, "steps": said, "final_metrics": {"total_cost_usd": stated}}
    result = bring({f"{TASK}.json": file}).result
    assert (result.cost_usd, result.known_cost_usd) == (total, pytest.approx(least))
