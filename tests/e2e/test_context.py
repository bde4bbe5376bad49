"""Surviving a full context, against a scripted provider that refuses what is too long."""

import json

import pytest

from support import shop
from support.provider import SUBMITS, Refusal, bash, completion
from swe_eval.agents.loop import DROPPED
from swe_eval.trajectory.events import Compaction

WINDOW = 3000
COMMANDS = [*(f"seq {n}000 {n}400" for n in range(1, 10)), shop.FIX_COMMAND]


@pytest.fixture
def cramped(provider):
    """Each step is two calls, and about a sixth of the window."""
    waiting = list(COMMANDS)

    def answer(request):
        if (tokens := len(json.dumps(request["messages"])) // 4) > WINDOW:
            provider.refusals += 1
            return Refusal(400, f"prompt is too long: {tokens} tokens > {WINDOW} maximum")
        usage = {"prompt_tokens": tokens, "completion_tokens": 1}
        if "tools" not in request:
            return completion(content=provider.summary, usage=usage, finish_reason="stop")
        if not waiting:
            return SUBMITS
        step = len(COMMANDS) - len(waiting) + 1
        return completion(bash(waiting.pop(0), f"a{step}"), bash(":", f"b{step}"), usage=usage)

    provider.otherwise, provider.refusals, provider.summary = answer, 0, "I have counted."
    return provider


def compactions(attempt):
    return [event for event in attempt.events if isinstance(event, Compaction)]


def test_the_default_overflows_where_the_others_do_not(ask, cramped):
    assert ask().category == "context_overflow"


@pytest.mark.parametrize("window", [WINDOW, None], ids=["known", "unknown"])
@pytest.mark.parametrize("policy", ["drop_output", "summary"])
def test_a_full_context_is_survived_with_calls_and_results_in_pairs(ask, cramped, policy, window):
    settings = {
        "overrides": {"context.policy": policy},
        "max_context": window,
        "price": "0,1000000",
    }
    attempt = ask(scaffold="compact", **settings)
    assert (attempt.outcome, attempt.result.steps) == ("resolved", 11), attempt
    assert (cramped.refusals == 0) == bool(window)
    made = compactions(attempt)
    assert 1 <= len(made) <= 4 and all(c.tokens_after < 0.6 * c.tokens_before for c in made)
    for messages in (request["messages"] for request in cramped.requests):
        called = [call["id"] for message in messages for call in message.get("tool_calls", ())]
        assert called == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        assert shop.STATEMENT in str(messages)
    last = str(cramped.requests[-1]["messages"])
    assert "1399" not in last and "9399" in last and "1399" in attempt.outputs[0]
    assert (DROPPED if policy == "drop_output" else "I have counted.") in last
    assert attempt.result.cost_usd == 10 + 100 + len(made) * (policy == "summary")


def test_output_is_dropped_when_the_summary_is_empty(ask, cramped):
    cramped.summary = ""
    attempt = ask(scaffold="compact", overrides={"context.policy": "summary"})
    assert attempt.outcome == "resolved" and DROPPED in str(cramped.requests[-1])
    assert all(made.reply and not made.summary for made in compactions(attempt))


@pytest.mark.parametrize("policy", ["drop_output", "summary"])
def test_it_still_overflows_once_there_is_nothing_left_to_remove(ask, provider, policy):
    provider.otherwise = lambda request: Refusal(400, "prompt is too long")
    attempt = ask(*[completion(bash("seq 500"))] * 2, overrides={"context.policy": policy})
    assert attempt.category == "context_overflow"
    assert [made.through for made in compactions(attempt)] == [1, 2]
