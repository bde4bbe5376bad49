"""A Harbor job as it lies on disk."""

import pytest

from support import other_tools
from support.importing import OTHER
from support.in_process import invoke
from support.official import GOLD
from support.other_tools import TASK
from swe_eval.trajectory.events import Usage

ATIF = {"agent/trajectory.json": other_tools.atif()}
RAW = {"agent/mini-swe-agent.trajectory.json": other_tools.mini_1()}
TOTALS = {"n_input_tokens": 100, "n_cache_tokens": 60, "n_output_tokens": 7, "cost_usd": 0.25}


def trial(name, files=ATIF, task=TASK, reward=1, exception=None, **more):
    result = {"task_name": f"swe/{task}", "trial_name": name, "agent_info": {"name": "scripted"}}
    result["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
    result["exception_info"] = exception and {"exception_type": exception}
    return {
        f"job/{name}/{path}": data
        for path, data in (files | {"result.json": result | more}).items()
    }


def test_each_trial_is_one_attempt_in_the_order_they_began(bring):
    files = trial("a", ATIF | RAW, started_at="2026-01-03")
    files |= trial("b", RAW, reward=0, started_at="2026-01-02")
    files |= trial("c", {}, reward=0.5, started_at="2026-01-01")
    files |= trial("d", task=OTHER) | {"job/result.json": {"n_total_trials": 4}}
    report = bring(files, tasks=None).report
    found = [(r.task_id, r.attempt, r.steps, r.outcome) for r in report.attempts]
    assert found == [
        (TASK, 1, 0, "unresolved"),
        (TASK, 2, 5, "unresolved"),
        (TASK, 3, 5, "resolved"),
        (OTHER, 1, 5, "resolved"),
    ]
    summary = report.summary
    assert (summary.mean_reward, summary.without_trajectory, summary.skipped_files) == (
        0.625,
        1,
        {},
    )


@pytest.mark.parametrize(
    ("exception", "reason"),
    [
        ("AgentTimeoutError", "time_limit"),
        ("NonZeroAgentExitCodeError", "agent_crashed"),
        ("ApiRateLimitError", "model_error"),
        ("AgentSetupTimeoutError", "sandbox_error"),
        ("VerifierTimeoutError", "submitted"),
        ("KeyError", "agent_error"),
    ],
)
def test_an_exception_is_the_stop_reason_and_the_totals_are_harbors(bring, exception, reason):
    result = bring(trial("a", RAW, exception=exception, agent_result=TOTALS)).result
    assert (result.stop_reason, result.outcome, result.cost_usd) == (reason, "resolved", 0.25)
    assert result.tokens == Usage(input=40, cache_read=60, output=7)


def test_the_verifiers_exception_is_not_the_agents(bring):
    result = bring(trial("a", reward=None, exception="RewardFileNotFoundError")).result
    assert result.stop_reason in ("submitted", "unknown")


def test_a_trial_with_no_trajectory_keeps_its_ending_and_cost_and_gets_no_diagnosis(bring):
    attempt = bring(trial("a", {}, reward=None, exception="AgentTimeoutError", agent_result=TOTALS))
    result = attempt.result
    assert (result.stop_reason, result.cost_usd, result.reward) == ("time_limit", 0.25, 0)
    assert (attempt.category, result.targeting.verdict) == ("unclassified", "not_assessable")
    assert "No steps   1 attempt" in invoke("report", attempt.path).stdout


def test_a_reward_that_harbor_calls_invalid_is_an_error_and_in_no_mean(bring):
    files = trial("a", reward_valid=True)
    files |= trial("b", task=OTHER, exception="ApiRateLimitError", reward_valid=False)
    run = bring(files, tasks=None).path
    summary = bring({}, output=run).report.summary  # which adds the tasks, and must keep it
    assert (summary.errors, summary.mean_reward, summary.resolve_rate_graded.value) == (1, 1, 1)
    assert summary.resolve_rate.value == 0.5


def test_a_job_that_was_not_verified_has_no_rate(bring):
    unverified = {"reward": None, "config": {"verifier": {"disable": True}}}
    files = trial("a", **unverified) | trial("b", exception="AgentTimeoutError", **unverified)
    assert bring(files).report.summary.resolve_rate is None


def test_an_unfinished_trial_is_named_and_in_no_rate(bring):
    unfinished = ATIF | {"config.json": {}, "trial.log": ""}
    files = trial("a") | {f"job/{OTHER}/{name}": data for name, data in unfinished.items()}
    summary = bring(files, tasks=None).report.summary
    assert (summary.attempts, summary.resolve_rate.value) == (1, 1)
    assert "has not finished" in "".join(summary.skipped_files.values())


def test_the_raw_log_stands_in_for_a_damaged_trajectory(bring):
    attempt = bring(trial("a", RAW | {"agent/trajectory.json": '{"agent'}))
    assert attempt.result.steps == 5 and len(attempt.report.summary.skipped_files) == 1


def test_the_steps_of_a_task_are_one_attempt_with_the_patch_that_it_saved(bring):
    files = {f"steps/{name}/agent/trajectory.json": other_tools.atif() for name in "ab"}
    steps = [{"step_name": name, "agent_result": TOTALS} for name in "ab"]
    attempt = bring(trial("a", files | {"artifacts/model.patch": GOLD}, step_results=steps))
    assert (attempt.result.steps, attempt.result.cost_usd) == (10, 0.5)
    assert attempt.patch == GOLD.encode()
