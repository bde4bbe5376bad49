"""Budgets, rate limits and outages, which all the workers of a batch share."""

import errno
import itertools
import threading
import time

import pytest

import swe_eval
from support import shop
from support.in_process import invoke
from support.provider import SUBMITS, Refusal, following
from swe_eval.errors import DiskFull
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.log import replies

DOLLAR_A_STEP = "1000,0"
DOWN = Refusal(503, "Down.", {"Retry-After": "0.01"})
ONE_RETRY = {"limits.retries": 1}


@pytest.fixture
def batch(bench, provider):
    bench.write_task()
    output = bench.new_path("run")

    def go(**options):
        run = bench.run_all("openai/scripted", api_base=provider.url, output=output, **options)
        return swe_eval.read_report(run)

    go.folder = output
    return go


def is_probe(request):
    return len(request["messages"]) == 1


def test_the_budget_counts_resumes_and_buys_no_step_twice_and_blames_no_model(batch, provider):
    provider.otherwise = following("ls", shop.FIX_COMMAND)
    same = {"price": DOLLAR_A_STEP, "attempts": 3}
    report = batch(budget=5, **same)
    first, cut_off = report.attempts
    assert (first.outcome, len(provider.requests)) == ("resolved", 5)
    assert (cut_off.outcome, cut_off.stop_reason, cut_off.failure) == (
        "ungraded",
        "run_stopped",
        None,
    )
    assert report.summary.resolve_rate.value == 1 and "budget of $5" in report.summary.stopped

    assert batch(budget=5, **same).summary.stopped and len(provider.requests) == 5
    summary = batch(budget=6, **same).summary
    assert (summary.resolved, summary.not_started, len(provider.requests)) == (2, 1, 6)
    summary = batch(budget=9, **same).summary
    assert (summary.resolved, summary.stopped, len(provider.requests)) == (3, None, 9)
    assert (summary.cost_usd, summary.discarded_cost_usd) == (9, None)


def test_a_refused_conversation_is_graded_and_gets_no_second_try(batch, provider):
    agent = provider.otherwise = following(shop.FIX_COMMAND)
    wrong = following("echo '# wrong' >>tox.ini")
    for first_step in (wrong, agent):
        provider.answers += [first_step({"messages": []}), Refusal(400, "Not this one."), SUBMITS]
    for _ in ("run", "resume"):
        report = batch(price=DOLLAR_A_STEP, attempts=2)
        assert [attempt.outcome for attempt in report.attempts] == ["unresolved", "resolved"]
    assert {attempt.stop_reason for attempt in report.attempts} == {"conversation_refused"}
    assert (report.summary.cost_usd, len(provider.requests)) == (4, 6)  # with the two checks
    assert "2 attempts ended when the provider refused" in invoke("report", batch.folder).stdout


def test_a_small_budget_with_many_workers_buys_a_result(batch, provider):
    provider.otherwise = following("ls", shop.FIX_COMMAND)
    summary = batch(price=DOLLAR_A_STEP, attempts=8, workers=8, budget=4).summary
    assert (summary.resolved, summary.cost_usd, summary.resolve_rate_partial) == (1, 4, True)


def test_answers_that_are_billed_and_fail_count_toward_the_cost_limit(batch, provider):
    provider.otherwise = lambda request: SUBMITS | {"choices": []}
    [attempt] = batch(price=DOLLAR_A_STEP, overrides={"limits.cost_usd": 2}).attempts
    assert (attempt.cost_usd, attempt.steps, len(provider.requests)) == (3, 0, 3)  # with the check
    assert attempt.outcome == "error"  # the provider's doing, since the check failed too


def test_a_stop_that_a_full_disk_cannot_record_does_not_pass_for_an_end(
    batch, provider, monkeypatch
):
    def save_stopped(self, reason):
        if reason:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(RunFolder, "save_stopped", save_stopped)
    with pytest.raises(DiskFull, match="No space left"):
        batch(min_free_disk=10**9)


def test_near_the_end_of_the_budget_few_attempts_are_cut_off(batch, provider):
    provider.otherwise = following("ls", "ls")
    batch(price=DOLLAR_A_STEP)
    summary = batch(price=DOLLAR_A_STEP, attempts=9, workers=8, budget=10).summary
    assert (summary.unresolved, summary.ungraded, len(provider.requests)) == (3, 1, 10)


def test_a_budget_with_no_price_stops_and_the_price_can_be_added(batch, provider):
    provider.otherwise = following("ls")
    assert "Give --price" in batch(budget=3).summary.stopped
    summary = batch(budget=2, price=DOLLAR_A_STEP, attempts=2).summary
    assert (summary.unresolved, summary.not_started, len(provider.requests)) == (1, 1, 2)
    assert summary.cost_usd == 2


def test_one_workers_rate_limit_holds_the_others_too(batch, provider):
    together, arrivals, agent = threading.Barrier(3), itertools.count(), following("sleep 1")

    def answer(request):
        if (number := next(arrivals)) < 3:
            together.wait(60)
        return agent(request) if number else Refusal(429, "Slow down.", {"Retry-After": "3"})

    provider.otherwise = answer
    assert batch(attempts=3, workers=3).summary.unresolved == 3
    assert min(provider.times[3:]) - provider.times[2] >= 3


def test_many_rate_limits_do_not_cost_an_attempt(batch, provider):
    slow_down = Refusal(429, "Slow down.", {"Retry-After": "0.01"})
    provider.answers += [following("ls")({"messages": []}), *[slow_down] * 4, SUBMITS]
    assert batch(overrides=ONE_RETRY).attempts[0].stop_reason == "submitted"
    assert not any(map(is_probe, provider.requests))


def test_an_outage_pauses_the_batch_with_its_sandboxes_and_clocks(batch, provider, caplog):
    agent, probes = following("touch $HOME/mine", f"ls $HOME/mine && {shop.FIX_COMMAND}"), []

    def answer(request):
        probes.extend([time.monotonic()] * is_probe(request))
        return DOWN if len(request["messages"]) != 2 and len(probes) < 4 else agent(request)

    provider.otherwise = answer
    limits = ONE_RETRY | {"limits.attempt_seconds": 6}
    report = batch(attempts=3, workers=2, overrides=limits)
    assert [(a.outcome, a.stop_reason) for a in report.attempts] == [("resolved", "submitted")] * 3
    assert not list(batch.folder.glob("attempts/*/*.discarded-*"))
    assert probes[3] - probes[0] > 6 and caplog.text.count("Paused") == 1
    during = zip(provider.requests, provider.times, strict=True)
    assert all(is_probe(request) for request, at in during if probes[2] < at < probes[3])


def test_an_outage_that_does_not_end_stops_the_run_resumably(batch, provider):
    agent = following("ls")
    provider.otherwise = lambda request: agent(request) if len(provider.requests) < 2 else DOWN
    summary = batch(attempts=2, overrides=ONE_RETRY, outage_minutes=0.02).summary
    assert (summary.ungraded, summary.not_started, summary.errors) == (1, 1, 0)
    assert "down for 0.02 minutes" in summary.stopped
    provider.otherwise = agent
    assert batch(attempts=2, overrides=ONE_RETRY).summary.unresolved == 2


def test_one_conversation_that_the_provider_cannot_take_is_no_outage(batch, provider):
    agent = following("ls")
    provider.answers += [agent({"messages": []}), DOWN, DOWN]
    provider.otherwise = agent
    report = batch(attempts=2, overrides=ONE_RETRY)
    assert [attempt.outcome for attempt in report.attempts] == ["error", "unresolved"]


def test_a_provider_that_has_never_answered_is_not_waited_for(batch, provider):
    provider.otherwise = lambda request: DOWN
    summary = batch(attempts=9, overrides=ONE_RETRY).summary
    assert (summary.errors, summary.not_started) == (3, 6)
    assert "has not answered a single request" in summary.stopped


@pytest.mark.parametrize("refusal", [Refusal(401, "Bad key."), Refusal(429, "insufficient_quota")])
def test_a_rejected_key_or_spent_credit_stops_the_other_workers_too(batch, provider, refusal):
    agent, arrivals = following(*["sleep 0.2"] * 200), itertools.count()
    provider.otherwise = lambda request: refusal if next(arrivals) == 8 else agent(request)
    report = batch(attempts=5, workers=3)
    assert sorted(attempt.outcome for attempt in report.attempts) == ["error", *["ungraded"] * 2]
    assert refusal.message in report.summary.stopped and len(provider.requests) <= 11


def test_a_smaller_window_overflows_by_the_providers_count_and_keeps_the_patch(bench, provider):
    provider.otherwise = following(shop.FIX_COMMAND, "seq 500", "ls")
    attempt = bench.run(model="openai/scripted", api_base=provider.url, max_context=1200)
    assert (attempt.result.stop_reason, attempt.outcome) == ("context_overflow", "resolved")
    assert len(replies(attempt.events)) == len(provider.requests) == 2
    assert attempt.report.run.context_window == 1200
