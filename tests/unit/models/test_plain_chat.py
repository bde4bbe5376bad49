"""A request that is sent without litellm must fare just as it would through litellm."""

import gzip
import json
import os
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from copy import deepcopy
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.provider import SUBMITS, USAGE, Raw, Refusal, bash, call, completion
from swe_eval.agents.tools import NATIVE
from swe_eval.models import plain_chat
from swe_eval.models.endpoint import Endpoint, RequestFailed
from swe_eval.models.keys import find_login
from swe_eval.models.litellm_setup import load_litellm, may_be_listed
from swe_eval.models.messages import assistant_message
from swe_eval.models.profiles import Profile
from swe_eval.models.responses import retry_after

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")

MODELS = ["openai/Qwen/Qwen3-32B", "hosted_vllm/openai/gpt-oss-120b", "openrouter/z-ai/glm-5"]
LISTED = "openrouter/deepseek/deepseek-v4-pro"
TOOLS = list(NATIVE.values())
OPENING = [{"role": "system", "content": "Fix."}, {"role": "user", "content": "A bug: é\n"}]
NULLS = dict.fromkeys(("refusal", "annotations", "audio", "function_call"))
DETAILS = [{"type": "reasoning.encrypted", "data": "c2ln", "id": None}]
REAL_ANSWERS = {
    "vLLM": completion(bash("ls"), content="\n", reasoning="Hm.", **NULLS),
    "older vLLM": completion(
        content="Done.", tool_calls=[], reasoning_content=None, finish_reason="stop", **NULLS
    ),
    "SGLang": completion(
        bash("ls") | {"index": 0}, reasoning_content="Hm.", usage=USAGE | {"reasoning_tokens": 40}
    ),
    "OpenRouter": completion(
        bash("ls") | {"index": 0},
        content="",
        refusal=None,
        reasoning="Hm.",
        reasoning_details=DETAILS,
        usage=USAGE | {"cost": 0.25, "prompt_tokens_details": {"cached_tokens": 600}},
    ),
}


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    """Undo what this machine, or an earlier test, has done that would rule out plain requests."""
    monkeypatch.setattr(plain_chat, "is_imported_by_user", lambda: False)
    for variable in filter(plain_chat._SETTING.search, list(os.environ)):
        monkeypatch.delenv(variable)


def through_litellm():
    return patch.object(plain_chat, "is_imported_by_user", lambda: True)


def talk(provider, profile, answers, parameters, tools):
    """Give each reply or failure, and each request that the provider got."""
    endpoint = Endpoint(profile, parameters, 60, threading.Event())
    messages, seen, first = deepcopy(OPENING), [], len(provider.requests)
    provider.answers.extend(answers)
    while provider.answers:
        try:
            reply = endpoint.ask(deepcopy(messages), deepcopy(tools))
        except RequestFailed as failed:
            seen.append((failed.meaning, failed.detail, failed.billed, retry_after(failed.error)))
            continue
        seen.append(reply.model_copy(update={"seconds": 0}))
        messages.append(assistant_message(reply))
        messages += [{"role": "tool", "tool_call_id": c.id, "content": ""} for c in reply.calls]
    names = ("authorization", "content-type", "cookie", "x-team", "openai-organization")
    headers = [[each.get_all(name) for name in names] for each in provider.headers[first:]]
    facts = endpoint.bare_name, endpoint.listing.window(), endpoint.listing.has_price()
    return seen, provider.requests[first:], provider.paths[first:], headers, facts


def compare(provider, model, *answers, parameters=None, tools=TOOLS, **profile):
    """Check that both ways agree. Gives how many requests we sent, and how many litellm read."""
    profile = Profile(model=model, **{"api_base": f"{provider.url}/v1"} | profile)
    litellm, first = load_litellm(), len(provider.requests)
    with patch.object(litellm, "completion", wraps=litellm.completion) as asked:
        ours = talk(provider, profile, answers, parameters or {}, tools)
    sent = sum("swe-eval" in each["user-agent"] for each in provider.headers[first:])
    with through_litellm():
        assert ours == talk(provider, profile, answers, parameters or {}, tools)
    return sent, asked.call_count


def fail_both_ways(profile):
    """Give what a request that cannot be sent means and says: sent by us, and by litellm."""

    def fail():
        with pytest.raises(RequestFailed) as failed:
            Endpoint(profile, {}, 60, threading.Event()).ask(deepcopy(OPENING), TOOLS)
        return failed.value.meaning, failed.value.detail

    ours = fail()
    with through_litellm():
        return ours, fail()


@contextmanager
def new_litellm_clients():
    """litellm keeps its clients, and they keep the proxy and the certificates that they found."""
    clients = load_litellm().in_memory_llm_clients_cache
    clients.flush_cache()
    try:
        yield
    finally:
        clients.flush_cache()


@pytest.mark.parametrize("model", MODELS)
def test_what_real_servers_answer_needs_no_litellm(provider, model):
    answers = [*REAL_ANSWERS.values(), SUBMITS]
    assert compare(provider, model, *answers, headers={"X-Team": "a"}) == (5, 0)


@pytest.mark.parametrize("model", [*MODELS, LISTED])
@pytest.mark.parametrize("tools", [TOOLS, []], ids=["tools", "none"])
def test_plain_parameters_are_sent_alike(provider, model, tools):
    parameters = dict.fromkeys(plain_chat._NUMBERS, 1) | {
        **{"temperature": 0, "top_p": 0.5, "reasoning_effort": "high"},
        **{"tool_choice": "required", "parallel_tool_calls": False},
        "extra_body": {"chat_template_kwargs": {"enable_thinking": False}, "provider": {}},
    }
    counts = compare(provider, model, SUBMITS, parameters=parameters, tools=tools, price="3,15")
    assert counts == (1, 0)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("ending", ["", "/", "/a/v1/"])
def test_the_address_and_the_key_are_the_same(provider, monkeypatch, model, ending):
    if ending:
        monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_KEY", "dummy-key")
    assert compare(provider, model, SUBMITS, api_base=provider.url + ending) == (1, 0)


@pytest.mark.parametrize("model", MODELS)
def test_a_failure_is_sent_once_and_is_worded_by_litellm(provider, model):
    failures = [
        Refusal(400, "This model's maximum context length is 8 tokens."),
        Refusal(401, "No such key."),
        Refusal(404, "No such model."),
        Refusal(429, "Slow down.", {"Retry-After": "7"}),
        Refusal(503, "Overloaded."),
        SUBMITS | {"error": {"code": 502, "message": "Upstream failed."}},
        SUBMITS | {"choices": []},
        b'{"usage": {"prompt_tokens": 5}, "choices": [{"mess',
    ]
    assert compare(provider, model, *failures, price="3,15") == (8, 8)


def test_a_request_that_litellm_mends_after_a_refusal_is_sent_again(provider):
    refusal = Refusal(400, "Last message must have role `user`")
    assert compare(provider, MODELS[0], refusal, SUBMITS) == (1, 1)


@pytest.mark.parametrize("model", MODELS)
def test_a_server_that_is_down_is_reported_alike(provider, model):
    provider.close()
    ours, litellms = fail_both_ways(Profile(model=model, api_base=provider.url))
    assert ours == litellms


@pytest.mark.parametrize("model", MODELS)
def test_a_proxy_and_a_redirect_are_followed(provider, monkeypatch, model):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", provider.url)
    with new_litellm_clients():
        moved = Refusal(307, "Moved.", {"Location": f"{provider.url}/moved"})
        assert compare(provider, model, moved, SUBMITS) == (2, 0)
    assert provider.paths[:2] == [f"{provider.url}/v1/chat/completions", f"{provider.url}/moved"]


@pytest.mark.parametrize("model", MODELS[:2])
def test_a_certificate_is_trusted_only_if_the_user_names_it(provider, monkeypatch, tmp_path, model):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    command = [*make.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    accept = provider.get_request

    def accept_with_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    provider.get_request = accept_with_tls
    address = provider.url.replace("http", "https")
    ours, litellms = fail_both_ways(Profile(model=model, api_base=address))
    assert ours == litellms and not provider.requests
    with new_litellm_clients():
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert compare(provider, model, SUBMITS, api_base=address) == (1, 0)


@pytest.mark.parametrize(
    ("model", "answer"),
    [(LISTED, SUBMITS), (MODELS[0], SUBMITS | {"model": "gpt-4o-2099-01-01"})],
    ids=["the model that was asked", "the model that answered"],
)
def test_a_listed_price_is_litellms_to_work_out(provider, model, answer):
    assert compare(provider, model, answer) == (1, 1)


@pytest.mark.parametrize("model", MODELS)
def test_a_cost_or_a_count_in_another_form_is_litellms_to_read(provider, model):
    others = [
        {"cost": {"total_cost": 0.5}},  # Perplexity
        {"prompt_tokens_details": {"cache_creation_input_tokens": 300}},  # DashScope
        {"prompt_tokens_details": {"cache_creation_tokens": 300, "cache_write_tokens": 200}},
        {"prompt_tokens_details": {"cached_tokens": "500"}},
        {"completion_tokens_details": {"reasoning_tokens": "50"}},
        {"cost": "0.5"},
        {"total_tokens": "1500"},
    ]
    answers = [SUBMITS | {"usage": USAGE | other} for other in others]
    assert compare(provider, model, *answers) == (7, 7)


@pytest.mark.parametrize("model", MODELS)
def test_an_answer_is_read_as_utf8_whatever_its_header_says(provider, model):
    body = json.dumps(completion(content="é"), ensure_ascii=False).encode()
    mislabelled = Raw(body, {"Content-Type": "application/json; charset=iso-8859-1"})
    broken = body.replace("é".encode(), b"\xc3")
    assert compare(provider, model, mislabelled, broken) == (2, 1)


@pytest.mark.parametrize("model", MODELS)
def test_a_compressed_answer_is_read_alike(provider, model):
    answers = [SUBMITS, completion(content="<think>Hm.</think>So.")]
    packed = [gzip.compress(json.dumps(answer).encode()) for answer in answers]
    compressed = [Raw(body, {"Content-Encoding": "gzip"}) for body in packed]
    assert compare(provider, model, *compressed) == (2, 1)


@pytest.mark.parametrize("model", MODELS)
def test_a_cookie_is_sent_back_only_where_litellm_does_so(provider, model):
    with_cookie = Raw(json.dumps(SUBMITS).encode(), {"Set-Cookie": "server=1"})
    with new_litellm_clients():
        assert compare(provider, model, with_cookie, SUBMITS) == (2, 0)


@pytest.mark.parametrize(
    "special",
    [
        {"model": "openai/gpt-4o"},
        {"model": "openrouter/anthropic/claude-sonnet-5"},
        {"parameters": {"stop": list("abcde")}},
        {"parameters": {"extra_body": {"model": "another"}}},
        {"parameters": {"top_k": 1, "extra_body": {"top_k": 2}}},
        {"headers": {"Authorization": "Basic dummy"}},
        {"tools": [NATIVE["submit"] | {"strict": True}]},
        {"variable": "OPENAI_ORGANIZATION"},
        {"variable": "SSL_CERTIFICATE"},
    ],
    ids=str,
)
def test_anything_special_is_sent_by_litellm(provider, monkeypatch, special):
    special = {"model": MODELS[0]} | special
    if variable := special.pop("variable", None):
        monkeypatch.setenv(variable, "")
    assert compare(provider, special.pop("model"), SUBMITS, **special) == (0, 1)


TEXTS = st.sampled_from([None, "", "Hm.", "<think>Hm.</think>So.", '{"type": "function"}'])
COUNTS = st.sampled_from([None, 0, 30, 500])
CALLS = st.sampled_from(
    [
        *(bash("ls"), bash("ls") | {"index": 1}, bash("ls") | {"index": None}),
        *(call("no such tool", "{"), call("", ""), bash("ls", "a__thought__c2ln")),
        bash("ls") | {"extra_content": {"signature": "c2ln"}},
    ]
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.just("assistant")},
    optional={
        **dict.fromkeys(("content", "reasoning", "reasoning_content"), TEXTS),
        "tool_calls": st.none() | st.lists(CALLS, max_size=2),
        "reasoning_details": st.sampled_from([None, [], DETAILS]),
        "annotations": st.sampled_from([None, []]),
        "refusal": st.sampled_from([None, None, "No."]),
    },
)
USAGES = st.fixed_dictionaries(
    {"prompt_tokens": st.sampled_from([0, 1000]), "completion_tokens": st.sampled_from([0, 100])},
    optional={
        **dict.fromkeys(("total_tokens", "reasoning_tokens", "cost"), COUNTS),
        **dict.fromkeys(("prompt_cache_hit_tokens", "cache_creation_input_tokens"), COUNTS),
        "is_byok": st.booleans(),
        "prompt_tokens_details": st.none()
        | st.dictionaries(st.sampled_from(["cached_tokens", "cache_write_tokens"]), COUNTS),
        "completion_tokens_details": st.none()
        | st.fixed_dictionaries({"reasoning_tokens": COUNTS}),
    },
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    model=st.sampled_from(MODELS),
    message=MESSAGES,
    finish=st.sampled_from(["stop", "length", "tool_calls", "content_filter"]),
    usage=USAGES,
    price=st.sampled_from([None, "3,15,1,4"]),
)
def test_any_answer_is_read_and_sent_back_alike(provider, model, message, finish, usage, price):
    choice = {"index": 0, "message": message, "finish_reason": finish}
    answer = SUBMITS | {"choices": [choice], "usage": usage}
    sent, _ = compare(provider, model, answer, SUBMITS, price=price)
    assert sent >= 1


@pytest.mark.parametrize("provider_name", plain_chat.PROVIDERS)
def test_whatever_litellm_has_a_window_or_a_price_for_may_be_listed(provider_name):
    litellm = load_litellm()
    own = [name for name, entry in litellm.model_cost.items() if provider_name in str(entry)]
    names = [name.removeprefix(f"{provider_name}/") for name in own[::3]]
    for name in [*names, "GPT-4O", "gpt-4o-2099-01-01", "google/gemini-9-pro", "Qwen/Qwen3-32B"]:
        if not may_be_listed(provider_name, name):
            with through_litellm():
                profile = Profile(model=f"{provider_name}/{name}", api_base="http://127.0.0.1")
                endpoint = Endpoint(profile, {}, 60, threading.Event())
            assert (endpoint.listing.window(), endpoint.listing.has_price()) == (None, False), name


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("key", [None, "", "dummy-key"])
def test_a_key_is_found_or_missed_alike(provider, monkeypatch, model, key):
    if key is not None:
        monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_KEY", key)
    profile = Profile(model=model, api_base=provider.url)
    ours = find_login(profile)
    with through_litellm():
        assert ours == find_login(profile)


PLAIN_PROGRAM = """
import sys, threading
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.keys import list_keys
from swe_eval.models.profiles import Profile
profile = Profile(model="openai/m", api_base=sys.argv[1])
endpoint = Endpoint(profile, {"reasoning_effort": "low"}, 60, threading.Event(), caching=True)
list_keys(profile), endpoint.listing.window(), endpoint.listing.has_price()
reply = endpoint.ask([{"role": "user", "content": "Hi."}], [])
print(reply.calls[0].name, "litellm" in sys.modules)
sys.modules["litellm"] = None  # as if a script had imported it
from swe_eval.models.plain_chat import plain_provider
print(plain_provider(profile.model))
"""


def test_a_plain_model_is_asked_without_importing_litellm_unless_the_user_has(provider):
    provider.answers.append(SUBMITS)
    command = [sys.executable, "-c", PLAIN_PROGRAM, provider.url]
    assert subprocess.check_output(command, text=True).split() == ["submit", "False", "None"]
