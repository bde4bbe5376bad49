"""The real litellm, against a scripted provider."""

import importlib.metadata
import json
import os
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import swe_eval
from support import shop
from support.bench import cli, stored_text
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
from swe_eval.models.endpoint import Endpoint, RequestFailed
from swe_eval.models.profiles import Profile
from swe_eval.models.provider_errors import Meaning, meaning_of, retry_after
from swe_eval.trajectory.events import Usage
from swe_eval.trajectory.queries import replies

KEY = "sk-dummy-0123456789abcdef"
CLAUDE, GEMINI = "anthropic/claude-sonnet-5", "gemini/gemini-3.5-flash"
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


def test_a_key_reaches_the_provider_and_nothing_else(isolated_bench, provider):
    provider.answers += [
        completion(bash("env; cat /proc/*/environ")),
        Refusal(500, f"Trouble with {KEY}", {"Retry-After": "0.1"}),
        completion(content=f"Your key is {KEY}."),
        Refusal(401, f"Incorrect API key provided: {KEY}"),
    ]
    run = isolated_bench.new_path("run")
    done = cli(
        *("run", isolated_bench.write_task(), "-m", "openai/scripted", "-o", run),
        *("--api-base", provider.url, "--sandbox", isolated_bench.sandbox),
        env=os.environ | {"OPENAI_API_KEY": KEY},
    )
    stored = stored_text(run)
    assert provider.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert done.returncode == 1 and "PATH=" in stored and "Incorrect API key" in stored
    assert KEY not in stored + done.stdout + done.stderr


def test_a_key_in_the_scaffold_is_refused_and_not_repeated(ask):
    with pytest.raises(swe_eval.InputError, match="Use the environment") as raised:
        ask(overrides={"model_parameters.api_key": KEY})
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("model", "message"),
    [("anthropic/claude-sonnet-4-5", "Set ANTHROPIC_API_KEY"), ("mystery", "provider first")],
)
def test_a_missing_key_or_provider_is_reported_before_any_work(
    bench, provider, monkeypatch, model, message
):
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_BASE", provider.url)
    with pytest.raises(swe_eval.InputError, match=message):
        bench.run(model=model)
    assert not list(bench.folder.glob("*-run")) and not provider.requests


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


@pytest.mark.parametrize(
    ("status", "text", "meaning"),
    [
        (400, "prompt is too long: 210000 tokens > 200000 maximum", Meaning.OVERFLOW),
        (400, "This model's maximum context length is 8192 tokens.", Meaning.OVERFLOW),
        (400, "The input token count (2000000) exceeds the maximum", Meaning.OVERFLOW),
        (429, "Too many tokens a minute; reduce the length of the prompt", Meaning.RATE_LIMITED),
        (429, "insufficient_quota", Meaning.REJECTED),
        (529, "Overloaded", Meaning.PASSING),
        (400, "temperature must be at most 2", Meaning.FINAL),
        (400, "tool_use_failed", Meaning.UNPARSABLE_CALL),
    ],
)
def test_what_an_error_means(status, text, meaning):
    error = Exception(text)
    error.status_code = status
    assert meaning_of(error) is meaning


def error_from(provider, model, answer):
    provider.answers.append(answer)
    endpoint = Endpoint(Profile(model=model, api_base=provider.url), {}, 60, threading.Event())
    with pytest.raises(RequestFailed) as raised:
        endpoint.ask([{"role": "user", "content": "Hello."}], [])
    return raised.value


@pytest.mark.parametrize(
    ("model", "answer", "meaning"),
    [
        (CLAUDE, Refusal(400, "You have reached your specified API usage limits."), "REJECTED"),
        (
            CLAUDE,
            Refusal(
                429, "Cap.", fields={"details": {"error_code": "enforced_spend_limit_reached"}}
            ),
            "REJECTED",
        ),
        ("openai/gpt-5", Refusal(429, "Request too large for gpt-5 on tokens per min"), "FINAL"),
        (
            GEMINI,
            Refusal(400, "API key expired.", fields={"details": [{"reason": "API_KEY_INVALID"}]}),
            "REJECTED",
        ),
        (GEMINI, Refusal(400, "Not here.", fields={"status": "FAILED_PRECONDITION"}), "REJECTED"),
        (GEMINI, Refusal(429, "You exceeded your current quota."), "RATE_LIMITED"),
        (
            GEMINI,
            {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}], "usageMetadata": {}},
            "UNPARSABLE_CALL",
        ),
    ],
)
def test_errors_whose_status_misleads(provider, model, answer, meaning):
    assert error_from(provider, model, answer).meaning.name == meaning


def test_gemini_says_how_long_to_wait_in_the_body(provider):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37.5s"}]
    refusal = Refusal(429, "Slow down.", fields={"details": details})
    assert retry_after(error_from(provider, GEMINI, refusal).error) == 37.5


def test_one_layer_retries_and_waits_as_long_as_it_is_told(ask, provider):
    attempt = ask(Refusal(429, "Slow down.", {"Retry-After": "3"}), SUBMITS)
    assert (attempt.result.stop_reason, len(provider.requests)) == ("submitted", 2)
    assert provider.times[1] - provider.times[0] >= 3  # our own first wait is at most 2


def test_retry_after_may_be_a_date():
    date = formatdate(time.time() + 500, usegmt=True)
    assert 400 < retry_after(SimpleNamespace(litellm_response_headers={"retry-after": date})) <= 500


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


@pytest.mark.parametrize(
    "words", [("run", "--help"), ("report", Path(__file__).parent / "released/format-1/run")]
)
def test_help_and_a_report_import_nothing_that_only_a_run_needs(words):
    command = [sys.executable, "-X", "importtime", "-m", "swe_eval", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {"litellm", "docker", "git", "jinja2", "filelock", "swe_eval.agent"}


def test_litellm_uses_its_bundled_price_list(ask):
    ask(SUBMITS)
    from litellm.litellm_core_utils.get_model_cost_map import get_model_cost_map_source_info

    assert get_model_cost_map_source_info()["is_env_forced"]


def test_the_compromised_litellm_releases_cannot_be_installed():
    requirements = map(Requirement, importlib.metadata.requires("swe-eval"))
    [allowed] = [r.specifier for r in requirements if r.name == "litellm"]
    assert list(allowed.filter(["1.82.7", "1.82.8", "1.114.2"])) == ["1.114.2"]
    assert "\nlitellm==" in (Path(__file__).parent.parent / "constraints.txt").read_text()
