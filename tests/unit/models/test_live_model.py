"""Keys, and what a provider's errors mean."""

import importlib.metadata
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import swe_eval
from support.files import PROJECT
from support.provider import (
    Refusal,
)
from swe_eval.models.endpoint import Endpoint, RequestFailed
from swe_eval.models.profiles import Profile
from swe_eval.models.responses import Meaning, meaning_of, retry_after

KEY = "sk-dummy-0123456789abcdef"
CLAUDE, GEMINI = "anthropic/claude-sonnet-5", "gemini/gemini-3.5-flash"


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


def test_retry_after_may_be_a_date():
    date = formatdate(time.time() + 500, usegmt=True)
    assert 400 < retry_after(SimpleNamespace(litellm_response_headers={"retry-after": date})) <= 500


def test_the_compromised_litellm_releases_cannot_be_installed():
    requirements = map(Requirement, importlib.metadata.requires("swe-eval"))
    [allowed] = [r.specifier for r in requirements if r.name == "litellm"]
    assert list(allowed.filter(["1.82.7", "1.82.8", "1.114.2"])) == ["1.114.2"]
    assert "\nlitellm==" in (PROJECT / "constraints.txt").read_text()
