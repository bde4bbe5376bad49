"""The real litellm, against a scripted provider."""

import json

import pytest

from support import shop
from support.provider import (
    DRIP,
    SUBMITS,
    USAGE,
    Refusal,
    anthropic_message,
    bash,
    call,
    completion,
    tool_use,
)
from swe_eval.trajectory.events import Usage
from swe_eval.trajectory.log import replies

FIXES = completion(bash(shop.FIX_COMMAND))


def test_a_live_model_resolves_a_task_and_is_charged_for_it(ask, provider):
    attempt = ask(FIXES, SUBMITS, price="3,15", overrides={"model_parameters.temperature": 0.5})
    assert attempt.outcome == "resolved", attempt
    assert attempt.result.tokens == Usage(input=2000, output=200)
    assert attempt.result.cost_usd == pytest.approx(0.009)
    request = provider.requests[1]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["bash", "submit"]
    assert [m["role"] for m in request["messages"]] == ["system", "user", "assistant", "tool"]
    assert request["temperature"] == 0.5 and "cache_control" not in str(request)


def test_an_unknown_price_is_null_and_a_limit_on_it_is_warned_of(ask, caplog):
    attempt = ask(FIXES, SUBMITS, overrides={"limits.cost_usd": 0.0001})
    assert (attempt.outcome, attempt.result.cost_usd) == ("resolved", None)
    assert attempt.report.summary.cost_usd is None
    assert "cannot be enforced" in caplog.text


@pytest.mark.parametrize(
    ("answer", "options", "cost"),
    [
        (SUBMITS, {"price": "0,0"}, 0),
        (completion(call("submit"), usage=USAGE | {"cost": 0.25}), {}, 0.25),
        (SUBMITS | {"model": "gpt-4o"}, {"model": "openai/gpt-4o"}, 0.0035),
        (completion(call("submit"), usage=None), {"price": "3,15"}, None),
    ],
    ids=["free", "billed", "listed", "no usage"],
)
def test_where_a_cost_comes_from(ask, answer, options, cost):
    assert ask(answer, **options).result.cost_usd == pytest.approx(cost)


def test_the_cost_limit_stops_the_agent_and_its_patch_is_graded(ask, provider):
    attempt = ask(FIXES, FIXES, SUBMITS, price="3,15", overrides={"limits.cost_usd": 0.005})
    assert (attempt.result.stop_reason, attempt.outcome) == ("cost_limit", "resolved")
    assert len(provider.requests) == 2


def test_cached_tokens_are_counted_and_priced_once_even_for_a_bad_call(ask):
    cached = {"cache_read_input_tokens": 3000, "cache_creation_input_tokens": 400}
    attempt = ask(
        anthropic_message(tool_use("nonsense"), **cached),
        model="anthropic/claude-sonnet-4-5",
        price="3,15,0.3,3.75",
        overrides={"limits.steps": 1},
    )
    assert "no tool 'nonsense'" in attempt.outputs[0]
    assert attempt.result.tokens == Usage(input=10, cache_read=3000, cache_write=400, output=20)
    assert attempt.result.cost_usd == pytest.approx((30 + 900 + 1500 + 300) / 1e6)


@pytest.mark.parametrize("caching", [True, False])
def test_claude_is_told_to_cache_up_to_the_last_message(ask, provider, caching):
    answers = [anthropic_message(tool_use("bash", command="ls"))] * 5
    settings = {"prompt_caching": caching, "limits.steps": 5}
    ask(*answers, model="anthropic/claude-sonnet-4-5", overrides=settings)
    for request in provider.requests:
        assert json.dumps(request).count("cache_control") == 2 * caching
        assert ("cache_control" in request["system"][-1]) == caching
        assert ("cache_control" in request["messages"][-1]["content"][-1]) == caching


def test_signed_and_redacted_thinking_go_back_unchanged_and_in_order(ask, provider):
    content = [
        {"type": "thinking", "thinking": "Look first.", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "b3BhcXVl"},
        {"type": "text", "text": "Listing."},
        tool_use("bash", command="ls"),
    ]
    interleaved = [
        {"type": "thinking", "thinking": "Where am I?", "signature": "b25l"},
        tool_use("bash", command="pwd") | {"id": "toolu_1"},
        {"type": "thinking", "thinking": "And who?", "signature": "dHdv"},
        {"type": "text", "text": "Asking."},
        tool_use("bash", command="id") | {"id": "toolu_2"},
    ]
    answers = content, interleaved, [tool_use("submit")]
    ask(*(anthropic_message(*blocks) for blocks in answers), model="anthropic/claude-sonnet-4-5")
    _, first, _, second, results = (m["content"] for m in provider.requests[2]["messages"])
    assert (first, second) == (content, interleaved)
    assert [result["tool_use_id"] for result in results] == ["toolu_1", "toolu_2"]


def test_a_thought_signature_goes_back_unchanged(ask, provider):
    def answer(part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return {"candidates": [candidate], "usageMetadata": usage}

    signed = {"functionCall": {"name": "bash", "args": {"command": "ls"}}}
    signed["thoughtSignature"] = "c2lnbmVk"
    submits = {"functionCall": {"name": "submit", "args": {}}}
    ask(answer(signed), answer(submits), model="gemini/gemini-3-pro-preview")
    assert provider.requests[1]["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Look first."},
        {"reasoning": "Look.", "reasoning_details": [{"type": "encrypted", "data": "b3Bh"}]},
    ],
)
def test_reasoning_fields_go_back_unchanged(ask, provider, fields):
    attempt = ask(completion(bash("ls"), **fields), SUBMITS)
    assert provider.requests[1]["messages"][2].items() >= fields.items()
    assert replies(attempt.events)[0].reasoning.startswith("Look")


def test_malformed_calls_run_nothing_and_each_call_gets_its_result_in_order(ask, provider):
    calls = [
        bash("echo one", "a"),
        call("bash", '{"command": "touch made', "b"),
        call("bash", '["touch", "made"]', "c"),
        call("shell", '{"command": "touch made"}', "d"),
        bash("exit 4", "e"),
        bash("echo last", "f"),
    ]
    attempt = ask(completion(*calls), SUBMITS)
    sent, *results = provider.requests[1]["messages"][2:]
    assert [result["tool_call_id"] for result in results] == list("abcdef")
    expected = ["one", "JSON object", "JSON object", "no tool 'shell'", "code 4", "last"]
    assert all(text in result["content"] for text, result in zip(expected, results, strict=True))
    assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in sent["tool_calls"])
    assert replies(attempt.events)[0].calls[1].arguments == '{"command": "touch made'
    assert attempt.patch == b""


def test_overflow_in_a_providers_own_words_is_not_resent_and_keeps_the_patch(ask, provider):
    refusal = Refusal(400, "request (9000 tokens) exceeds the available context size (8192)")
    attempt = ask(FIXES, refusal, SUBMITS)
    assert (attempt.result.stop_reason, attempt.outcome) == ("context_overflow", "resolved")
    assert len(provider.requests) == 2


def test_one_layer_retries_and_waits_as_long_as_it_is_told(ask, provider):
    attempt = ask(Refusal(429, "Slow down.", {"Retry-After": "3"}), SUBMITS)
    assert (attempt.result.stop_reason, len(provider.requests)) == ("submitted", 2)
    assert provider.times[1] - provider.times[0] >= 3  # our own first wait is at most 2


def test_an_outage_is_an_error_and_no_hidden_layer_multiplies_the_retries(ask, provider):
    down = Refusal(503, "Down.", {"Retry-After": "0.01"})
    attempt = ask(*[down] * 9, overrides={"limits.retries": 2})
    assert (attempt.outcome, attempt.result.stop_reason) == ("error", "model_error")
    assert len(provider.requests) == 3
    assert attempt.report.summary.resolve_rate_graded is None


def test_a_server_that_is_not_there_is_named(bench, provider, closed_port):
    url = f"http://127.0.0.1:{closed_port}/v1"
    result = bench.run(model="openai/x", api_base=url, overrides={"limits.retries": 0}).result
    assert result.error.startswith(f"Cannot connect to {url}. Check --api-base")
    assert result.targeting.verdict == "not_assessable"


def test_a_reply_that_never_ends_meets_our_own_deadline(ask):
    attempt = ask(DRIP, overrides={"limits.request_seconds": 2, "limits.retries": 0})
    assert (attempt.outcome, attempt.result.error) == ("error", "No reply within 2 s.")


def test_a_rejected_key_stops_the_batch_and_it_resumes(ask, bench, provider):
    options = {"attempts": 3, "output": bench.new_path("run")}
    summary = ask(Refusal(401, "Bad key."), **options).report.summary
    assert (summary.errors, summary.not_started, len(provider.requests)) == (1, 2, 1)
    summary = ask(*[SUBMITS] * 3, **options).report.summary
    assert (summary.errors, summary.not_started, summary.unresolved) == (0, 0, 3)


def test_answers_with_no_choices_are_charged_and_are_not_the_agents_fault(ask):
    empty = SUBMITS | {"choices": []}
    attempt = ask(empty, SUBMITS)
    assert (attempt.result.stop_reason, attempt.result.tokens.input) == ("submitted", 2000)
    assert ask(*[empty] * 5).outcome == "error"


def test_truncation_is_named_when_all_tokens_went_on_reasoning(ask, provider):
    attempt = ask(*[completion(finish_reason="length", reasoning_content="Hm")] * 5)
    assert (attempt.category, attempt.result.tokens.output) == ("tool_use", 500)
    assert "cut off" in attempt.evidence
    assert "cut off" in provider.requests[1]["messages"][-1]["content"]


def test_litellm_uses_its_bundled_price_list(ask):
    ask(SUBMITS)
    from litellm.litellm_core_utils.get_model_cost_map import get_model_cost_map_source_info

    assert get_model_cost_map_source_info()["is_env_forced"]
