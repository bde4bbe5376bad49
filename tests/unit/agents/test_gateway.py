"""The gateway, between a scripted agent and a scripted provider, both over real HTTP."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from support.bench import wait_until
from support.gateway import GatewayRig
from support.provider import (
    DRIP,
    Refusal,
    Stream,
    anthropic_message,
    anthropic_stream,
    call,
    completion,
    responses_stream,
    tool_use,
)
from swe_eval.trajectory.events import Compaction, ExtraRequest, Reply, StopReason, ToolResult
from swe_eval.trajectory.log import timed_out_requests, total_cost
from swe_eval.util.stopping import Halted

CLAUDE, GPT, LOCAL = "anthropic/claude-sonnet-4-5", "openai/gpt-5", "openai/local"
KEY = "sk-the-real-key-0123456789"
STEP_COST = 1000 * 3e-6 + 100 * 15e-6
BASH = {"name": "Bash", "description": "Runs it.", "input_schema": {"type": "object"}}
FIX_IT = {"role": "user", "content": "Fix it."}
MESSAGES = {
    "model": "other",
    "max_tokens": 9,
    "stream": True,
    "tools": [BASH],
    "messages": [FIX_IT],
}
EXEC = {"type": "function", "name": "exec_command", "parameters": {"type": "object"}}
PATCH = {"type": "custom", "name": "apply_patch", "format": {"definition": "start: hunk+"}}
RESPONSES = {"model": "other", "stream": True, "tools": [EXEC, PATCH], "input": [FIX_IT]}
NO_WAIT = {"retry-after-ms": "1"}


@pytest.fixture
def start(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def start_gateway(*answers, protocol="anthropic-messages", model=CLAUDE, **settings):
        provider.answers.extend(answers)
        return stack.enter_context(GatewayRig(tmp_path, provider.url, protocol, model, **settings))

    with ExitStack() as stack:
        yield start_gateway


def events_in(response):
    lines = response.text.splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith("data: {")]


def after_call(output="a.py"):
    result = {"type": "tool_result", "tool_use_id": "toolu_Bash", "content": output}
    turn = {"role": "assistant", "content": [tool_use("Bash", command="ls")]}
    return MESSAGES | {"messages": [FIX_IT, turn, {"role": "user", "content": [result]}]}


def test_it_adds_the_key_pins_the_model_and_passes_the_rest_on(start, provider):
    stream = anthropic_stream("Looking.", tool_use("Bash", command="ls"))
    rig = start(stream, model_parameters__reasoning_effort="low")
    thinking = {"thinking": {"type": "adaptive"}}
    response = rig.post(MESSAGES | thinking, x_api_key="dummy", anthropic_beta="b1", cookie="c")

    ours = {"model": "claude-sonnet-4-5", "output_config": {"effort": "low"}}
    assert provider.requests == [MESSAGES | thinking | ours]
    sent = provider.headers[0]
    assert (sent["x-api-key"], sent["anthropic-beta"], sent["cookie"]) == (KEY, "b1", None)
    assert events_in(response) == stream.events
    [reply] = rig.events(Reply)
    assert (reply.text, reply.calls[0].parsed_arguments()) == ("Looking.", {"command": "ls"})
    assert reply.cost_usd == pytest.approx(STEP_COST) == rig.costs.total


def test_the_agent_gets_a_replys_beginning_before_the_provider_has_sent_its_end(start):
    has_arrived = threading.Event()
    stream = anthropic_stream("First words")
    stream.events.insert(3, lambda: has_arrived.wait(20) or stream.events.clear())
    rig = start(stream)
    with rig.client.stream("POST", rig.path, json=MESSAGES, timeout=30) as response:
        for line in response.iter_lines():
            if "First words" in line:
                assert rig.events(Reply) == []
                has_arrived.set()
    assert [reply.text for reply in rig.events(Reply)] == ["First words"]


def test_cached_tokens_are_priced_by_kind(start):
    hour = {"ephemeral_1h_input_tokens": 1000}
    usage = {"cache_read_input_tokens": 5000, "cache_creation_input_tokens": 3000}
    rig = start(anthropic_stream("Done.", cache_creation=hour, **usage))
    rig.post(MESSAGES)
    cached = 5000 * 0.3e-6 + 2000 * 3.75e-6 + 1000 * 6e-6
    assert total_cost(rig.events()) == pytest.approx(STEP_COST + cached)


@pytest.mark.parametrize("is_streamed", [True, False])
def test_a_whole_answer_reaches_the_agent_in_the_form_that_it_asked_for(start, is_streamed):
    answer = anthropic_message(tool_use("Bash", command="ls"))
    response = start(answer).post(MESSAGES | {"stream": is_streamed})
    if is_streamed:
        assert events_in(response)[2]["delta"]["partial_json"] == '{"command":"ls"}'
    else:
        assert response.json()["content"] == list(answer["content"])


def test_a_key_that_the_provider_echoes_reaches_neither_the_agent_nor_the_record(start):
    rig = start(anthropic_stream(f"You sent {KEY}"), Refusal(400, f"messages.0.x: bad {KEY}"))
    said = rig.post(MESSAGES).text + rig.post(after_call()).text
    assert said.count("_API_KEY]") == 2
    assert KEY not in said + repr(rig.events())


def test_a_request_from_the_shell_loses_its_server_tools_and_is_recorded_apart(start, provider):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), anthropic_message())
    rig.post(MESSAGES)
    page = {"type": "document", "source": {"type": "url", "url": "https://example.com/fix.diff"}}
    rig.post_from_shell(
        {
            "model": "claude-opus-5",
            "messages": [{"role": "user", "content": [page, {"type": "text", "text": "The fix?"}]}],
            "tools": [{"type": "web_search_20250305", "name": "web_search"}],
            "tool_choice": {"type": "tool", "name": "web_search"},
            "mcp_servers": [{"url": "https://example.com"}],
        }
    )
    sent = json.dumps(provider.requests[1])
    assert [word for word in ("web_search", "example.com", "opus") if word in sent] == []
    [outside] = rig.events(ExtraRequest)
    assert (outside.kind, outside.step, len(rig.events(Reply))) == ("outside", 1, 1)
    assert "web_search_20250305" in outside.detail and "The fix?" in outside.detail
    assert total_cost(rig.events()) == pytest.approx(rig.costs.total) != STEP_COST


@pytest.mark.parametrize(
    ("body", "path"),
    [(MESSAGES, "/v1/files"), ({"messages": [7]}, None), ([], None), (MESSAGES, None)],
)
def test_a_failed_request_from_the_shell_is_recorded_and_cannot_end_the_attempt(start, body, path):
    rig = start(anthropic_stream("Done."), Refusal(400, "messages.0.content: wrong"))
    rig.post(MESSAGES)
    assert rig.post_from_shell(body, path).startswith("HTTP/1.1 4")
    assert [extra.kind for extra in rig.events(ExtraRequest)] == ["outside"]
    assert (rig.gateway.ending, rig.gateway.failure) == (None, None)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"limits__steps": 1}, "step_limit"), ({"limits__cost_usd": 0.001}, "cost_limit")],
)
def test_at_a_limit_the_last_result_is_recorded_and_nothing_is_sent(
    start, provider, settings, reason
):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), **settings)
    rig.post(MESSAGES)
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(after_call())
    assert (rig.gateway.ending.reason, len(provider.requests)) == (reason, 1)
    assert [result.output for result in rig.events(ToolResult)] == ["a.py"]


def test_a_new_process_that_goes_on_with_the_conversation_is_the_agent(start):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), anthropic_stream("Done."))
    rig.post_from_shell(MESSAGES)
    rig.post_from_shell(after_call())
    assert [event.type for event in rig.events()[1:]] == ["reply", "tool_result", "reply"]


def test_requests_from_the_shell_use_up_steps(start, provider):
    rig = start(anthropic_stream("One."), anthropic_stream("Two."), limits__steps=2)
    rig.post(MESSAGES)
    rig.post_from_shell(MESSAGES)
    rig.post_from_shell(MESSAGES)
    assert (rig.gateway.ending.reason, len(provider.requests)) == ("step_limit", 2)


def test_a_spent_budget_halts_the_attempt(start, provider):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), budget=0.001)
    rig.post(MESSAGES)
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(after_call())
    assert isinstance(rig.gateway.ending, Halted)
    assert len(provider.requests) == 1


def test_the_agent_sees_nothing_of_a_rate_limit_an_early_failure_or_an_outage(start, provider):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    down = Refusal(503, "down", NO_WAIT)
    answers = [
        anthropic_stream(tool_use("Bash", command="ls")),
        Refusal(429, "slow down", NO_WAIT),
        Stream([anthropic_stream("x").events[0], overloaded]),
        *[down, anthropic_message(), anthropic_stream("Done.")],  # two checks, and the request
    ]
    rig = start(*answers, limits__retries=1)
    rig.post(MESSAGES)
    response = rig.client.post(rig.path, json=after_call(), timeout=30)
    assert events_in(response) == answers[-1].events
    assert [extra.kind for extra in rig.events(ExtraRequest)] == ["failed", "check"]
    assert rig.gateway.clock.seconds < provider.times[-1] - provider.times[1]


def test_after_a_stream_breaks_off_the_next_is_held_back_so_that_it_can_be_retried(start):
    cut = Stream(anthropic_stream("x" * 4000).events[:3])
    rig = start(cut, cut, anthropic_stream("Whole."))
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(MESSAGES)
    assert rig.gateway.failure.reason is StopReason.MODEL_ERROR
    assert "xxx" not in rig.post(MESSAGES).text
    assert (rig.gateway.failure, [reply.text for reply in rig.events(Reply)]) == (None, ["Whole."])
    estimated = 1000 * 3e-6 + 1000 * 15e-6
    assert total_cost(rig.events()) == pytest.approx(STEP_COST + 2 * estimated, rel=0.01)
    assert timed_out_requests(rig.events()) == 2


def test_a_stop_at_once_records_the_request_under_way_and_waits_for_nothing(start, provider):
    rig = start(DRIP)
    with ThreadPoolExecutor() as pool:
        pool.submit(rig.post, MESSAGES)
        wait_until(lambda: provider.requests)
        rig.stop_signal.halt("Interrupted.", at_once=True)
        rig.gateway.close(ran_out_of_time=False, is_cancelled=rig.stop_signal.cancel.is_set)
    assert timed_out_requests(rig.events()) == 1


def test_ids_that_a_provider_repeats_or_spells_oddly_are_recorded_as_the_agent_has_them(start):
    odd = tool_use("Bash", command="ls") | {"id": "functions.Bash:0"}
    result = {"type": "tool_result", "tool_use_id": odd["id"], "content": "a.py"}
    turn = [{"role": "assistant", "content": [odd]}, {"role": "user", "content": [result]}]
    rig = start(*[anthropic_stream(odd)] * 3)
    for steps in range(3):
        rig.post(MESSAGES | {"messages": [FIX_IT, *turn * steps]})
    assert [event.type for event in rig.events()[1:]] == ["reply", "tool_result"] * 2 + ["reply"]


def test_side_requests_are_limited_and_never_end_an_attempt(start, provider):
    rig = start(*[anthropic_stream("Done.")] * 3, limits__steps=2)
    rig.post(MESSAGES)
    statuses = [rig.post(MESSAGES | {"tools": []}).status_code for _ in range(3)]
    assert rig.client.post("/telemetry", json={}).status_code == 404
    assert (statuses, rig.gateway.ending, rig.gateway.failure) == ([200, 200, 400], None, None)


def test_an_agent_may_shrink_a_request_until_it_fits_but_not_repeat_it_for_ever(start):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), window=1100)
    rig.post(MESSAGES)
    for size in (*range(9000, 1000, -1000), 2000, 2000, 2000):
        assert rig.post(after_call("x" * size)).status_code == 400
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(after_call("x" * 2000))
    assert rig.gateway.ending.reason is StopReason.CONTEXT_OVERFLOW


def test_a_refusal_of_the_agents_own_settings_is_not_blamed_on_its_conversation(start, provider):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")))
    rig.post(MESSAGES)
    too_many = Refusal(400, "max_tokens: too many")
    provider.otherwise = lambda request: (
        too_many if request["max_tokens"] == 9 else anthropic_message()
    )
    assert rig.post(after_call()).status_code == 400  # so that it may change them
    assert (rig.gateway.ending, rig.gateway.failure.reason) == (None, "model_error")


@pytest.mark.parametrize(
    ("ending", "reason"), [("refusal", "conversation_refused"), ("max_tokens", "format_errors")]
)
def test_a_reply_that_was_cut_short_is_the_cause_if_the_agent_then_ends(start, ending, reason):
    rig = start(anthropic_message({"type": "text", "text": "I"}) | {"stop_reason": ending})
    rig.post(MESSAGES)
    assert rig.gateway.failure.reason == reason


@pytest.mark.parametrize(
    ("model", "roles"), [(LOCAL, ["tool", "user"]), ("openai/devstral", ["assistant", "user"])]
)
def test_a_request_for_a_summary_is_not_hidden_in_a_result(start, provider, model, roles):
    answers = (
        completion(call("Bash", id="toolu_Bash")),
        completion(call("Bash")),
        completion(content="So."),
    )
    rig = start(*answers, model=model)
    rig.post(MESSAGES)
    history = [*after_call()["messages"], {"role": "user", "content": "Summarize."}]
    rig.post(MESSAGES | {"messages": history}, x_claude_code_request_class="compaction")
    assert [message["role"] for message in provider.requests[1]["messages"][-2:]] == roles
    assert [compaction.summary for compaction in rig.events(Compaction)] == ["So."]


def test_a_reply_that_outlives_the_agent_is_paid_for_and_is_no_step(start, provider):
    may_answer = threading.Event()
    rig = start(Stream([lambda: may_answer.wait(20), *anthropic_stream("Late.").events]))
    with ThreadPoolExecutor() as pool:
        pool.submit(rig.post, MESSAGES)
        wait_until(lambda: provider.requests)
        rig.gateway.end(TimeoutError())
        may_answer.set()
        rig.gateway.close(ran_out_of_time=True, is_cancelled=lambda: False)
    assert (rig.events(Reply), total_cost(rig.events())) == ([], pytest.approx(STEP_COST))


def test_an_overflow_goes_to_the_agent_and_is_the_cause_if_it_then_ends(start):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), window=1100)
    rig.post(MESSAGES)
    response = rig.post(after_call("x" * 1000))
    assert (response.status_code, rig.gateway.ending) == (400, None)
    assert response.json()["error"]["message"].startswith("prompt is too long")
    assert rig.gateway.failure.reason is StopReason.CONTEXT_OVERFLOW


def test_a_first_request_that_does_not_fit_is_an_error_and_not_the_models_overflow(start):
    rig = start(window=5)
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(MESSAGES)
    assert rig.gateway.ending.reason is StopReason.MODEL_ERROR


def test_a_rejected_key_stops_the_run(start):
    rig = start(Refusal(401, "invalid x-api-key"))
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(MESSAGES)
    assert rig.gateway.ending.reason is StopReason.PROVIDER_REJECTED
    assert "rejected the key" in rig.stop_signal.reason


def test_the_wrong_protocol_is_named(start):
    rig = start()
    assert rig.client.post("/v1/responses", json=RESPONSES).status_code == 404
    assert "/v1/responses is not in the scaffold's protocol" in str(rig.gateway.failure)


def test_half_a_character_in_a_commands_output_is_no_obstacle(start):
    rig = start(anthropic_stream(tool_use("Bash", command="ls")), anthropic_stream("Done."))
    rig.post(MESSAGES)
    assert rig.client.post(rig.path, content=json.dumps(after_call("cut \ud83d"))).is_success
    assert rig.events(ToolResult)[0].output == "cut ?"


def test_responses_go_to_openai_without_its_tools_wherever_they_are_declared(start, provider):
    edit = {"type": "custom_tool_call", "name": "apply_patch", "call_id": "c", "input": "*** Begin"}
    rig = start(responses_stream(edit), protocol="openai-responses", model=GPT)
    nested = {"type": "namespace", "name": "n", "tools": [{"type": "mcp"}, EXEC]}
    declared = {"type": "additional_tools", "tools": [{"type": "code_interpreter"}, nested]}
    more = {"tools": [PATCH, {"type": "web_search"}], "background": True}
    rig.post(RESPONSES | more | {"input": [declared, FIX_IT]})

    kept = {"type": "additional_tools", "tools": [nested | {"tools": [EXEC]}]}
    assert provider.requests == [
        RESPONSES | {"model": "gpt-5", "tools": [PATCH], "input": [kept, FIX_IT]}
    ]
    assert (provider.paths, provider.headers[0]["authorization"]) == (
        ["/responses"],
        f"Bearer {KEY}",
    )
    [reply] = rig.events(Reply)
    assert (reply.calls[0].arguments, reply.cost_usd) == ("*** Begin", pytest.approx(0.00225))


@pytest.mark.parametrize(
    ("model", "answer", "paths"),
    [
        (GPT.replace("5", "4o"), completion(content="Done."), ["/responses", "/chat/completions"]),
        (LOCAL, responses_stream("Done."), ["/chat/completions", "/responses"]),
    ],
)
def test_a_server_that_lacks_one_of_openais_apis_gets_the_other(
    start, provider, model, answer, paths
):
    rig = start(Refusal(404, "Not found"), answer, answer, protocol="openai-responses", model=model)
    rig.post(RESPONSES)
    rig.post(RESPONSES)
    assert provider.paths == [*paths, paths[1]]
    assert [reply.text for reply in rig.events(Reply)] == ["Done.", "Done."]


def test_a_free_form_tool_works_with_a_model_that_has_only_functions(start, provider):
    edits = completion(call("apply_patch", '{"input": "*** Begin"}'), reasoning_content="Hm.")
    rig = start(edits, edits, protocol="openai-responses", model=LOCAL)
    [item] = events_in(rig.post(RESPONSES))[-1]["response"]["output"]
    assert (item["type"], item["input"]) == ("custom_tool_call", "*** Begin")
    output = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "Success."}
    [again] = events_in(rig.post(RESPONSES | {"input": [FIX_IT, item, output]}))[-1]["response"][
        "output"
    ]

    assert again["call_id"] != item["call_id"]  # though the server repeated it
    assert "start: hunk+" in provider.requests[0]["tools"][1]["function"]["description"]
    _, turn, result = provider.requests[1]["messages"]
    assert turn["tool_calls"][0]["function"]["arguments"] == '{"input": "*** Begin"}'
    assert (turn["reasoning_content"], result["content"]) == ("Hm.", "Success.")


def test_claude_codes_messages_become_what_a_strict_chat_template_takes(start, provider):
    rig = start(completion(content="Done."), model=LOCAL)
    reminder = {"role": "system", "content": "A reminder."}
    first, turn, result = after_call()["messages"]
    system = [
        {"type": "text", "text": text} for text in ("x-anthropic-billing-header: 1", "Be good.")
    ]
    rig.post(MESSAGES | {"system": system, "messages": [first, reminder, turn, result, reminder]})
    assert [(m["role"], m.get("content")) for m in provider.requests[0]["messages"]] == [
        ("system", "Be good."),
        ("user", "Fix it.\n\nA reminder."),
        ("assistant", None),
        ("tool", "a.py\n\nA reminder."),
    ]
    assert "max_tokens" not in provider.requests[0]  # which was meant for Claude


def test_a_chat_agent_keeps_its_parameters_and_gets_nothing_fetched(start, provider):
    rig = start(completion(call("bash")), protocol="openai-chat", model=LOCAL)
    image = {"type": "image_url", "image_url": {"url": f"{provider.url}/picture"}}
    asked = {"messages": [{"role": "user", "content": [image]}], "temperature": 0.2}
    unwanted = {"web_search_options": {"a": 1}, "api_base": "http://127.0.0.1:1"}
    *_, last = chunks = events_in(rig.post(asked | unwanted | {"stream": True}))

    [sent] = provider.requests
    assert sorted(sent) == ["messages", "model", "temperature"]
    assert "picture" not in json.dumps(sent)
    assert chunks[0]["choices"][0]["delta"]["tool_calls"][0]["function"]["name"] == "bash"
    assert (last["choices"][0]["finish_reason"], last["usage"]["prompt_tokens"]) == (
        "tool_calls",
        1000,
    )


def test_a_reply_with_nothing_usable_is_not_taken_for_the_models_last_word(start):
    unparsable = Refusal(400, "tool_use_failed")
    only_thinks = completion(finish_reason="length", reasoning_content="Hm")
    rig = start(unparsable, only_thinks, model=LOCAL, limits__format_errors=2)
    with pytest.raises(httpx.RemoteProtocolError):
        rig.post(MESSAGES)
    assert rig.gateway.ending.reason is StopReason.FORMAT_ERRORS
