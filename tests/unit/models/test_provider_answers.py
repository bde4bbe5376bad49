"""Answers as servers really send them, and whose fault a failure is."""

import gc
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from weakref import WeakSet

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
from swe_eval import InputError
from swe_eval.agents.supervisor import AgentState
from swe_eval.models import litellm_setup, live, plain_chat
from swe_eval.models.base import ModelRequest, Stopped
from swe_eval.models.endpoint import Endpoint, RequestFailed
from swe_eval.models.history import History
from swe_eval.models.live import RateLimiter
from swe_eval.models.messages import assistant_message, mend_calls
from swe_eval.models.profiles import Price, Profile
from swe_eval.models.responses import (
    Meaning,
    billed_cost,
    error_in,
    find_answer,
    message_in,
    usage_in,
)
from swe_eval.trajectory.events import ExtraRequest, Reply, Restored, Start, Usage
from swe_eval.util.stopping import Halted, StopSignal

CLAUDE, GEMINI = "anthropic/claude-sonnet-5", "gemini/gemini-3.5-flash"
TOOLS = [{"name": "bash", "description": "Run it.", "parameters": {"type": "object"}}]
GEMINI_USAGE = {"promptTokenCount": 10, "candidatesTokenCount": 5, "thoughtsTokenCount": 50}
# litellm has three ways to call a server that speaks OpenAI's format, and each fails differently.
OPENAI_LIKE = ["openai/m", "openrouter/a/m", "deepseek/m"]
NO_CHOICES = SUBMITS | {"choices": []}


class Conversation:
    """Asks a live model as an attempt would, and keeps what it was charged on the way."""

    def __init__(self, provider, model="openai/scripted", price=None, seconds=600, **parameters):
        self.provider, self.brake, self.extra = provider, StopSignal(), []
        profile = Profile(model=model, api_base=provider.url)
        profile = profile.model_copy(update={"price": price and Price.parse(price)})
        endpoint = Endpoint(profile, parameters, seconds, self.brake.cancel)
        self.model = live.LiveModel(
            endpoint, RateLimiter(self.brake, None, 0), self.brake, retries=1
        )
        self.messages = [{"role": "system", "content": "Fix."}, {"role": "user", "content": "Bug."}]

    def ask(self, *answers, step=2, **more):
        self.provider.answers.extend(answers)
        start = Start(task_id="a", attempt=1, system_prompt="", task_prompt="", tools=[])
        messages = lambda: deepcopy(self.messages)  # noqa: E731
        question = ModelRequest(start, step, messages, TOOLS, 300, charge=self.extra.append, **more)
        reply = self.model.reply(question)
        self.messages.append(assistant_message(reply))
        self.messages += [
            {"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in reply.calls
        ]
        return reply

    def stop_reason(self, *answers, **more):
        with pytest.raises(Stopped) as stopped:
            self.ask(*answers, **more)
        return stopped.value.reason


@pytest.fixture
def talk(provider, monkeypatch):
    monkeypatch.setattr(live, "_BACKOFF", lambda state: 0)
    return lambda *model, **options: Conversation(provider, *model, **options)


def gemini(*parts):
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": GEMINI_USAGE}


@pytest.mark.parametrize("model", ["openai/m", "hosted_vllm/m", "openrouter/a/m", "deepseek/m"])
def test_content_in_parts_is_read_once_and_goes_back_as_text(talk, provider, model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thinking, {"type": "text", "text": "Listing."}]
    chat = talk(model, price="1000,0")
    reply = chat.ask(completion(bash("ls"), content=parts))
    assert (reply.text, reply.reasoning, reply.calls[0].command) == ("Listing.", "Hm.", "ls")
    assert (reply.cost_usd, len(provider.requests)) == (1, 1)
    chat.ask(SUBMITS)
    assert provider.requests[1]["messages"][2]["content"] == "Listing."


def test_reasoning_in_parts_and_a_calls_signature_are_kept(talk, provider):
    signed = bash("ls") | {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    parts = [{"type": "text", "text": "Hm."}]
    chat = talk()
    assert chat.ask(completion(signed, content=parts, reasoning_content=parts)).reasoning == "Hm."
    assert chat.ask(completion(bash("ls", "2"), reasoning_content=parts)).reasoning == "Hm."
    assert "c2ln" in json.dumps(provider.requests[1])


def test_a_gemini_call_with_no_args_is_read_and_its_signature_goes_back(talk, provider):
    chat = talk(GEMINI)
    reply = chat.ask(gemini({"functionCall": {"name": "submit"}, "thoughtSignature": "c2ln"}))
    assert (reply.calls[0].name, reply.calls[0].parsed_arguments()) == ("submit", {})
    assert reply.usage == Usage(input=10, output=55, reasoning=50) and reply.cost_usd > 0
    chat.ask(gemini({"text": "Done."}))
    assert provider.requests[1]["contents"][1]["parts"][0]["thoughtSignature"] == "c2ln"


def test_ids_and_names_go_back_as_a_strict_server_wants_them(talk, provider):
    chat = talk()
    chat.ask(completion(bash("ls", "same"), call("bash<|channel|>commentary", id="same")))
    chat.ask(completion(call("x" * 99, id="same"), {"id": 7, "function": {"arguments": "{}"}}))
    chat.ask(SUBMITS)
    before, after = (request["messages"] for request in provider.requests[1:])
    calls = [sent for message in after for sent in message.get("tool_calls", ())]
    ids = [sent["id"] for sent in calls]
    assert len(set(ids)) == 4 and ids == [m["tool_call_id"] for m in after if m["role"] == "tool"]
    assert all(re.fullmatch(r"[\w-]{1,64}", sent["function"]["name"]) for sent in calls)
    assert after[: len(before)] == before  # or the provider's cache would be lost


@given(st.lists(st.lists(st.sampled_from(["", "a", "b", "r00000001"]), max_size=3), max_size=6))
def test_any_ids_become_unique_and_keep_their_results(turns):
    messages = []
    for ids in turns:
        messages.append({"role": "assistant", "tool_calls": [call("bash", id=i) for i in ids]})
        messages += [{"role": "tool", "tool_call_id": i} for i in ids]
    mend_calls(messages, ["bash"])
    sent = [each["id"] for message in messages for each in message.get("tool_calls", ())]
    assert all(sent) and len(set(sent)) == len(sent)
    assert sent == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


ANSWER_KEYS = [
    *("choices", "message", "content", "tool_calls", "function", "text", "type", "error", "code"),
    *("candidates", "parts", "functionCall", "usageMetadata"),
    *("usage", "prompt_tokens", "total_tokens", "cost", "cost_details"),
]
ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["", "x", "thinking"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(ANSWER_KEYS), inner, max_size=3)
    ),
    max_leaves=12,
)


@given(st.dictionaries(st.sampled_from(ANSWER_KEYS), ANY_JSON, max_size=4))
def test_any_answer_is_read_without_a_crash_or_a_negative_bill(data):
    answer = find_answer([None, "Error code: 500", json.dumps(data)], None).body
    assert answer.keys() == data.keys()
    assert not (found := message_in(answer)) or found[0]["role"] == "assistant"
    assert not (error := error_in(answer)) or 400 <= error.status_code < 600
    assert (billed_cost(answer) or 0) >= 0
    assert all(count >= 0 for _, count in usage_in(answer) or ())


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.025, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.525),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": 0.025, "is_byok": True}, None),
        ({"cost": 0}, 0),
    ],
)
def test_a_router_with_ones_own_key_costs_what_the_provider_bills(talk, usage, cost):
    reply = talk("openrouter/a/m").ask(completion(bash("ls"), usage=USAGE | usage))
    assert reply.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1100},
        {"input_tokens": 1000, "output_tokens": 100},
    ],
    ids=["reasoning only in the total", "other names"],
)
def test_every_billed_token_is_counted_and_priced(talk, usage):
    reply = talk("openai/gpt-4o").ask(completion(bash("ls"), usage=usage) | {"model": "gpt-4o"})
    assert (reply.usage.input, reply.usage.output) == (1000, 100)
    assert reply.cost_usd == pytest.approx(0.0035)


@pytest.mark.parametrize(
    "answer",
    [
        NO_CHOICES,
        SUBMITS | {"choices": None},
        SUBMITS | {"choices": [{"index": 0, "finish_reason": "stop"}]},
        completion(content="", finish_reason="error"),
        SUBMITS | {"error": {"code": 502, "message": "Upstream failed."}},
    ],
)
def test_a_billed_answer_that_is_no_reply_is_charged_and_asked_again(talk, answer):
    chat = talk(price="1000,0")
    assert chat.ask(answer, SUBMITS).calls[0].name == "submit"
    assert [(each.kind, each.reply.cost_usd) for each in chat.extra] == [("failed", 1)]


def test_a_limit_is_checked_before_a_failed_request_is_bought_again(talk, provider):
    crash = SUBMITS | {"error": {"code": 502, "message": "Upstream failed."}}
    assert talk().stop_reason(crash, has_allowance=lambda: False) == "model_error"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("model", [*OPENAI_LIKE, GEMINI, CLAUDE])
@pytest.mark.parametrize("body", [b" \n", b'{"choices": [{"mess', b"<html>Bad gateway</html>"])
def test_an_answer_that_is_garbled_is_asked_for_again(talk, model, body):
    answers = {
        GEMINI: gemini({"functionCall": {"name": "submit"}}),
        CLAUDE: anthropic_message(tool_use("submit")),
    }
    assert talk(model).ask(body, answers.get(model, SUBMITS)).calls[0].name == "submit"


@pytest.mark.parametrize("model", OPENAI_LIKE)
@pytest.mark.parametrize(
    ("answer", "meaning"),
    [
        (Refusal(400, "Content risk."), Meaning.FINAL),
        (Refusal(402, "No balance."), Meaning.REJECTED),
        (Refusal(429, "Slow down."), Meaning.RATE_LIMITED),
        (Refusal(502, "Too many tokens."), Meaning.PASSING),
        (Refusal(400, "Too many tokens."), Meaning.OVERFLOW),
        ({"error": {"code": 400, "message": "Provider returned error"}}, Meaning.EMPTY),
        ({"error": {"message": "Too many tokens."}}, Meaning.PASSING),
    ],
)
def test_an_error_means_the_same_from_any_provider(provider, model, answer, meaning):
    provider.answers.append(answer)
    endpoint = Endpoint(Profile(model=model, api_base=provider.url), {}, 60, threading.Event())
    with pytest.raises(RequestFailed) as failed:
        endpoint.ask([{"role": "user", "content": "Hello."}], [])
    assert failed.value.meaning is meaning


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (GEMINI, gemini() | {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
        (GEMINI, gemini({"functionCall": {"name": "bash", "args": {"command": "NESTED"}}})),
        (CLAUDE, anthropic_message(tool_use("bash", command="NESTED"))),
    ],
)
def test_a_call_that_cannot_be_parsed_is_the_models_step_and_is_paid_for(talk, model, answer):
    text = json.dumps(answer).replace('"NESTED"', "[" * 5000 + "]" * 5000)
    reply = talk(model).ask(text.encode())
    assert reply.finish_reason == "unparsable_call" and reply.cost_usd > 0


def test_a_request_that_is_abandoned_is_recorded(talk):
    chat = talk(seconds=0.5)
    assert chat.stop_reason(DRIP, DRIP) == "model_error"
    assert [each.kind for each in chat.extra] == ["timed_out", "timed_out", "given_up"]


@pytest.mark.parametrize(
    "answers",
    [
        [Refusal(400, "The response was filtered by our content management policy.")],
        [Refusal(413, "Payload too big.")],
        [Refusal(403, "<html>This request was blocked.</html>")],
        [NO_CHOICES] * 5,
    ],
    ids=["content policy", "413", "firewall", "no choices"],
)
@pytest.mark.parametrize("step", [1, 2])
def test_a_refusal_is_the_conversations_if_the_provider_answers_another(talk, answers, step):
    chat = talk()
    assert chat.stop_reason(*answers, SUBMITS, step=step) == "conversation_refused"
    assert not chat.brake.reason and chat.extra[-1].kind == "check"


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Refusal(400, "System messages are not supported."), "model_error"),
        (NO_CHOICES, "model_error"),
        (Refusal(403, "Not from this region."), "provider_rejected"),
        (Refusal(503, "Too many tokens in flight."), "model_error"),
        (Refusal(500, "Too many tokens in flight."), "model_error"),
        ({"error": {"message": "Upstream failed."}}, "model_error"),
        (completion(content="", finish_reason="error"), "model_error"),
    ],
)
def test_a_failure_of_every_request_is_not_the_agents(talk, provider, answer, reason):
    provider.otherwise = lambda request: answer
    chat = talk()
    assert chat.stop_reason() == reason
    assert bool(chat.brake.reason) == (reason == "provider_rejected")


def test_a_complaint_about_a_field_of_our_request_is_not_the_agents(talk):
    refusal = Refusal(400, "messages.2.reasoning_content: Extra inputs are not permitted")
    assert talk().stop_reason(refusal, SUBMITS) == "model_error"


def test_a_server_error_that_outlasts_a_resume_is_the_conversations(talk):
    crash = Refusal(500, "Crashed.")
    assert talk().stop_reason(crash, crash) == "model_error"
    reason = talk().stop_reason(crash, crash, SUBMITS, has_failed_before=True)
    assert reason == "conversation_refused"


def test_a_busy_server_is_never_the_conversations_fault(talk):
    busy = Refusal(503, "Too many tokens in flight.")
    assert talk().stop_reason(busy, busy, SUBMITS, has_failed_before=True) == "model_error"


def test_only_retries_that_ran_out_at_this_step_count_as_a_failure_before():
    tally = AgentState(Start(task_id="a", attempt=1, system_prompt="", task_prompt="", tools=[]))
    seen = []
    for event in (Restored(step=1), ExtraRequest(kind="given_up"), Restored(step=1), Reply()):
        tally.add(event)
        seen.append(tally.next_step_has_failed)
    assert seen == [False, True, True, False]


def test_a_check_that_meets_a_passing_error_is_sent_again(talk):
    answers = Refusal(400, "Content risk."), Refusal(429, "Slow down."), SUBMITS
    assert talk().stop_reason(*answers) == "conversation_refused"


def test_a_server_that_takes_no_tool_result_is_not_the_agents_fault(talk, provider):
    def answer(request):
        has_result = any(message["role"] == "tool" for message in request["messages"])
        return Refusal(400, "Unknown role: tool") if has_result else completion(bash("ls"))

    provider.otherwise = answer
    chat = talk()
    chat.ask(step=1)
    assert chat.stop_reason(step=2) == "model_error"


def test_a_provider_that_takes_no_second_step_stops_the_run(talk):
    chat = talk()
    for _ in range(live.MAX_REFUSED_AT_FIRST):
        assert not chat.brake.reason
        chat.stop_reason(Refusal(400, "Unknown role."), SUBMITS)
    assert "settings are probably at fault" in chat.brake.reason


@pytest.mark.parametrize(
    "text",
    [
        "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 129024]",
        "max_tokens must be at least 1, got -213.",
        "'max_tokens' or 'max_completion_tokens' is too large: 4096.",
    ],
)
def test_more_wordings_of_an_overflow(talk, text):
    assert talk().stop_reason(Refusal(400, text)) == "context_overflow"


def test_max_tokens_that_fills_the_window_is_the_settings_fault(talk):
    too_long = Refusal(400, "The maximum context length is 32768 tokens.")
    with pytest.raises(Halted, match=r"Lower model_parameters\.max_tokens"):
        talk(max_tokens=32768).ask(too_long, too_long, step=1)
    assert talk(max_tokens=32600).stop_reason(too_long, SUBMITS, step=1) == "model_error"
    assert talk().stop_reason(too_long, SUBMITS, step=1) == "context_overflow"
    with pytest.raises(Halted):  # as in a fork
        talk(max_tokens=32768).ask(too_long, too_long, step=6)
    assert talk(max_tokens=32000).stop_reason(too_long, SUBMITS, step=2) == "model_error"
    assert talk(max_tokens=600).stop_reason(too_long, SUBMITS, step=2) == "context_overflow"


def test_thinking_that_is_bound_to_another_history_is_dropped_once_and_for_all(talk, provider):
    def thinks(signature):
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": signature}
        return anthropic_message(thinking, tool_use("bash", command="ls"))

    text = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to "
    chat = talk(CLAUDE)
    chat.ask(thinks("b2xk"))
    chat.ask(Refusal(400, f"{text}a different conversation."), thinks("bmV3"))
    chat.ask(thinks("bGFzdA"))
    sent = [json.dumps(request["messages"]) for request in provider.requests]
    assert ["b2xk" in each for each in sent] == [False, True, False, False]
    assert "bmV3" in sent[3]


def test_claude_is_asked_for_no_more_than_can_arrive_before_the_deadline(talk, provider, caplog):
    for options in ({}, {"seconds": 3600}, {"max_tokens": 64000}):
        talk(CLAUDE, **options).ask(anthropic_message(tool_use("submit")))
    assert [request["max_tokens"] for request in provider.requests] == [21333, 128000, 64000]
    assert caplog.text.count("Raise limits.request_seconds") == 1


def test_a_parameter_that_the_model_does_not_take_is_refused_before_any_request(talk, provider):
    with pytest.raises(InputError, match=r"does not support temperature=0.*drop_params"):
        talk(CLAUDE, temperature=0)
    with pytest.raises(InputError, match=r"model_parameters: .*hihg"):
        talk(CLAUDE, reasoning_effort="hihg")
    talk(CLAUDE, temperature=0, drop_params=True).ask(anthropic_message(tool_use("submit")))
    assert "temperature" not in provider.requests[0]


@pytest.mark.parametrize("variable", ["AZURE_API_KEY", "AZURE_OPENAI_API_KEY"])
def test_azure_needs_no_version_and_is_sent_its_key(talk, provider, monkeypatch, variable):
    monkeypatch.delenv("AZURE_API_VERSION", raising=False)
    monkeypatch.setenv(variable, f"dummy-{variable}")
    talk("azure/deployment").ask(SUBMITS)
    assert provider.headers[0]["api-key"] == f"dummy-{variable}"
    monkeypatch.setenv("AZURE_API_BASE", provider.url)
    endpoint = Endpoint(Profile(model="azure/deployment"), {}, 60, threading.Event())
    provider.answers.append(SUBMITS)
    assert endpoint.ask([{"role": "user", "content": "Hello."}], []).calls


def test_azure_is_sent_a_token_if_there_is_no_key(talk, provider, monkeypatch):
    monkeypatch.setenv("AZURE_AD_TOKEN", "dummy-token")
    talk("azure/deployment").ask(SUBMITS)
    assert provider.headers[0]["authorization"] == "Bearer dummy-token"


@pytest.mark.parametrize(
    "model", [CLAUDE, "azure_ai/claude-sonnet-5", "openrouter/anthropic/claude-sonnet-5"]
)
@pytest.mark.parametrize("first", [0, 1], ids=["system prompt", "none"])
def test_cache_marks_that_we_set_are_those_that_litellm_would(provider, monkeypatch, model, first):
    monkeypatch.setenv("AZURE_AI_API_KEY", "dummy-key")
    messages = [
        {"role": "system", "content": "Fix."},
        {"role": "user", "content": "Bug."},
        {"role": "assistant", "content": None, "tool_calls": [bash("ls")]},
        {"role": "tool", "tool_call_id": "call_1", "content": "a.py"},
    ][first:]
    provider.otherwise = lambda _: SUBMITS | anthropic_message(tool_use("submit"))
    profile = Profile(model=model, api_base=provider.url)
    endpoint = Endpoint(profile, {}, 60, threading.Event(), caching=True)
    endpoint.ask(deepcopy(messages), TOOLS)
    endpoint.ask(History(["bash"], messages), TOOLS)
    by_litellm, by_us = provider.requests
    assert by_us == by_litellm and json.dumps(by_us).count("cache_control") == 2 - first
    assert provider.headers[0].items() == provider.headers[1].items()


@pytest.mark.parametrize("model", ["openai/m", "openai/gpt-4o", CLAUDE])
def test_more_than_a_hundred_requests_can_be_in_flight(provider, model):
    endpoint = Endpoint(Profile(model=model, api_base=provider.url), {}, 60, threading.Event())
    together = threading.Barrier(101, timeout=30)

    def ask(_):
        return endpoint.ask([{"role": "user", "content": "Hello."}], []).calls[0].name

    def answer(_):
        if len(provider.requests) > 1:
            together.wait()
        return SUBMITS | anthropic_message(tool_use("submit"))

    provider.otherwise = answer
    ask(0)  # or litellm would make a client for each of the first requests
    with ThreadPoolExecutor(together.parties) as pool:
        assert set(pool.map(ask, range(together.parties))) == {"submit"}


@pytest.mark.parametrize(
    ("model", "answer", "most_left"),
    [
        ("openai/m", SUBMITS, 1),
        ("openai/m", Refusal(429, "Slow down."), 3),
        (CLAUDE, anthropic_message(tool_use("submit")), 3),
        (CLAUDE, Refusal(429, "Slow down."), 3),
    ],
)
def test_requests_do_not_pile_up_until_python_collects_them(
    provider, monkeypatch, model, answer, most_left
):
    monkeypatch.setattr(plain_chat, "plain_provider", {"openai/m": "openai"}.get)
    monkeypatch.setattr(litellm_setup, "TOKENS_BETWEEN_COLLECTIONS", 25)
    provider.otherwise = lambda _: answer
    endpoint = Endpoint(Profile(model=model, api_base=provider.url), {}, 60, threading.Event())
    sent, send = WeakSet(), httpx.Client.send
    monkeypatch.setattr(
        httpx.Client, "send", lambda c, r, **more: sent.add(r) or send(c, r, **more)
    )
    gc.disable()
    try:
        for _ in range(7):
            with suppress(RequestFailed):
                endpoint.ask([{"role": "user", "content": "Hello."}], [])
        assert len(provider.requests) == 7 and len(sent) <= most_left
    finally:
        gc.enable()
