"""Making a trajectory of a program's requests, and reading the APIs that they come in."""

from itertools import count

import orjson
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from swe_eval.agents.program.agent import APIS
from swe_eval.agents.program.recorder import Recorder
from swe_eval.agents.scaffold import resolve
from swe_eval.agents.supervisor import Supervisor
from swe_eval.models.protocols.base import WRONG_SHAPE, AgentRequest, read_server_events
from swe_eval.models.protocols.translation import Translator
from swe_eval.trajectory.events import ENCRYPTED, Reply, Start, ToolCall
from swe_eval.trajectory.log import TrajectoryLog, calls_with_results

TOOLS = [{"type": "function", "function": {"name": "bash"}}]


class Agent:
    """A scripted agent that sends chat messages, and says nothing of what they are for."""

    def __init__(self, folder):
        self.log = TrajectoryLog(folder / "trajectory.jsonl")
        self.log.append(Start(task_id="t", attempt=1, system_prompt="", task_prompt="", tools=[]))
        limits = resolve("default", {}).scaffold.limits
        self.recorder = Recorder(Supervisor(self.log, None, None, limits, None))
        self._numbers = count(1)

    def ask(self, history, text="", *, tools=TOOLS, **hints):
        """Send `history`, and give it with the reply. A reply with no `text` has a call."""
        request = APIS["openai-chat"].read_request({"messages": history, "tools": tools}, {})
        vars(request).update(hints)
        conversation = self.recorder.take_in(request)
        call = ToolCall(id=f"c{next(self._numbers)}", name="bash", arguments="{}")
        reply = Reply(text=text, calls=[] if text else [call])
        if conversation and request.purpose == "summary":
            self.recorder.add_summary(conversation, request, reply)
        elif conversation:
            self.recorder.add_step(conversation, request, reply)
        return [*history, APIS["openai-chat"].write_answer(reply, request)["choices"][0]["message"]]

    def story(self):
        def line(event):
            words = [getattr(event, name, None) for name in ("text", "output", "prompt", "summary")]
            return " ".join(filter(None, [event.type, str(event.step), event.conversation, *words]))

        return list(map(line, self.log.events[1:]))


def user(text):
    return {"role": "user", "content": text}


def with_result(history, output):
    call_id = history[-1]["tool_calls"][0]["id"]
    return [*history, {"role": "tool", "tool_call_id": call_id, "content": output}]


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


OPENING = [{"role": "system", "content": "Be good."}, user("Fix it.")]


def test_only_what_is_new_in_a_request_is_recorded(agent):
    history = agent.ask([*with_result(agent.ask(OPENING), "a.py"), user("Hurry.")])
    agent.ask([*with_result(history, "b.py"), user("Hurry.")], "Done.")
    start = agent.log.events[0]
    assert (start.system_prompt, start.task_prompt) == ("Be good.", "Fix it.")
    assert agent.story() == [
        *("reply 1", "tool_result 1 a.py", "notice 1 Hurry."),
        *("reply 2", "tool_result 2 b.py", "notice 2 Hurry.", "reply 3 Done."),
    ]


def test_a_sub_agent_and_a_side_question_are_told_apart_without_headers(agent):
    waiting = agent.ask(OPENING)
    agent.ask([user("Write a title.")], "A title", tools=[])
    agent.ask(with_result(agent.ask([user("Find it.")]), "a.py"), "In a.py.")
    agent.ask(with_result(waiting, "In a.py."), "Done.")
    assert agent.story() == [
        *("reply 1", "sub_agent 1 sub-agent-1 Find it.", "reply 2 sub-agent-1"),
        *("tool_result 2 sub-agent-1 a.py", "reply 3 sub-agent-1 In a.py."),
        *("tool_result 1 In a.py.", "reply 4 Done."),
    ]


def test_a_sub_agent_that_inherits_a_history_repeats_none_of_it(agent):
    history = agent.ask(with_result(agent.ask(OPENING), "a.py"))
    agent.ask([*with_result(history, "aborted"), user("Look.")], "Seen.", sub_agent="s")
    agent.ask(with_result(history, "started"), "Done.")
    assert agent.story()[3:] == [
        *("sub_agent 2 s Look.", "reply 3 s Seen.", "tool_result 2 started", "reply 4 Done."),
    ]
    assert agent.log.events[4].inherits_history


def test_a_summary_is_no_step_and_is_not_taken_for_something_shown(agent):
    history = with_result(agent.ask(OPENING), "a.py")
    agent.ask([*history, user("Summarize.")], "<s>It is in b.py.</s>", purpose="summary")
    agent.ask([OPENING[0], user("So far: It is in b.py."), user("c.py was changed.")], "Done.")
    assert agent.story()[2:] == [
        *("compaction 1 <s>It is in b.py.</s>", "notice 1 c.py was changed.", "reply 2 Done."),
    ]


def test_a_history_that_is_cut_unannounced_is_a_compaction(agent):
    agent.ask([*with_result(agent.ask(OPENING), "a.py"), user("Summarize.")], "It is in b.py.")
    agent.ask([*OPENING, user("So far: It is in b.py.")], "Done.")
    assert agent.story()[4:] == ["compaction 2 So far: It is in b.py.", "reply 3 Done."]


def test_a_call_is_never_lost_though_its_reply_or_its_result_was(agent):
    history = with_result(agent.ask(OPENING), "a.py")
    unseen = {"id": "lost", "function": {"name": "bash", "arguments": '{"command": "rm a.py"}'}}
    agent.ask(with_result([*history, {"role": "assistant", "tool_calls": [unseen]}], "removed"))
    agent.recorder.close("timed_out")
    assert [(c.id, r.status, r.output) for c, r in calls_with_results(agent.log.events)] == [
        *(("c1", "ran", "a.py"), ("lost", "ran", "removed"), ("c2", "timed_out", "")),
    ]


def test_a_message_that_only_the_provider_can_read_is_marked():
    parts = [{"type": "encrypted_content", "encrypted_content": t} for t in ("gAAA" * 30, "Look.")]
    request = APIS["openai-responses"].read_request({"input": [{"content": parts}]}, {})
    assert [part["text"] for part in request.messages[0]["content"]] == [ENCRYPTED, "Look."]


ARGUMENTS = st.dictionaries(st.text(max_size=5), st.text(max_size=9), max_size=2)


@pytest.mark.parametrize("protocol", ["anthropic-messages", "openai-responses"])
@hypothesis_settings(max_examples=30)
@given(st.text(max_size=30), st.lists(ARGUMENTS, max_size=3), st.integers(1, 50), st.booleans())
def test_a_reply_survives_a_stream_however_that_is_cut(protocol, text, arguments, size, crlf):
    api = APIS[protocol]
    written = (orjson.dumps(each).decode() for each in arguments)
    calls = [ToolCall(id=f"c{n}", name="bash", arguments=each) for n, each in enumerate(written)]
    stream = api.write_stream(
        api.write_answer(Reply(text=text, calls=calls), AgentRequest({}, {}, []))
    )
    stream = stream.replace(b"\n", b"\r\n") if crlf else stream
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    read = api.read_answer(api.collect(map(orjson.loads, filter(None, read_server_events(chunks)))))
    assert (read.text, read.calls) == (text, calls)


WORDS = st.sampled_from(
    [
        "type",
        "text",
        "role",
        "user",
        "assistant",
        "tool",
        "content",
        "name",
        "id",
        "input",
        "tool_use",
        "tool_result",
        "tool_use_id",
        "call_id",
        "function",
        "tools",
        "namespace",
        "tool_calls",
        "tool_call_id",
        "function_call_output",
        "source",
    ]
)
NONSENSE = st.recursive(
    WORDS | st.integers(0, 1) | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=10,
)


@hypothesis_settings(max_examples=60)
@given(st.lists(st.fixed_dictionaries({"role": WORDS, "content": NONSENSE}) | NONSENSE, max_size=2))
def test_any_request_is_refused_or_else_can_be_passed_on(messages):
    for api in APIS.values():
        try:
            request = api.read_request({"messages": messages, "input": messages}, {})
        except WRONG_SHAPE:
            continue
        assert all("role" in message for message in Translator("m").to_chat(request))
