"""The built-in agent's messages are kept up to date, and equal those that are made afresh."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from swe_eval.agents import loop
from swe_eval.agents.loop import GrowingHistory, to_messages, visible_turns
from swe_eval.agents.tools import NATIVE
from swe_eval.models.history import History
from swe_eval.trajectory.events import (
    Compaction,
    ExtraRequest,
    Fork,
    Notice,
    Reply,
    Start,
    ToolCall,
    ToolResult,
)

START = Start(task_id="a", attempt=1, system_prompt="S", task_prompt="T", tools=[NATIVE["bash"]])
CALLS = [ToolCall(id="same", name=name, arguments='{"command": "ls"}') for name in ("bash", "b?")]
KINDS = ["calls", "text", "empty", "failed", "dropped", "summary", "fork", "text fork"]


def happening(kind, step):
    """Give the events between one request and the next."""
    results = [ToolResult(step=step, call_id="same", status="ran", output="o" * 300)] * 2
    notice = Notice(step=step, text="Call a tool.")
    as_text = START.model_copy(update={"action_format": "text"})
    return {
        "calls": [Reply(step=step, calls=CALLS), *results],
        "text": [Reply(step=step, text="Hm."), notice],
        "empty": [Reply(step=step), notice],
        "failed": [ExtraRequest(kind="timed_out")],
        "dropped": [Compaction(step=step, through=step - 1)],
        "summary": [Compaction(step=step, through=step - 1, summary="So far.")],
        "fork": [Fork.model_construct(step=step, start=START, hint="Look again.")],
        "text fork": [Fork.model_construct(step=step, start=as_text, hint=None)],
    }[kind]


def requests(kinds):
    """Give the events, and the history that is sent, at each request."""
    attempt = SimpleNamespace(events=[START], state=SimpleNamespace(start=START))
    history = GrowingHistory(attempt)
    yield attempt, history.current()
    for step, kind in enumerate(kinds, 1):
        attempt.events += happening(kind, step)
        if isinstance(fork := attempt.events[-1], Fork):
            attempt.state.start = fork.start
        yield attempt, history.current()


@given(st.lists(st.sampled_from(KINDS), max_size=8))
def test_it_equals_the_whole_conversation_converted_afresh(kinds):
    for attempt, history in requests(kinds):
        afresh = History(["bash"], to_messages(visible_turns(attempt.events)))
        assert history.to_list() == afresh.to_list()


def test_each_reply_is_converted_once(monkeypatch):
    converted, convert = [], loop.assistant_message
    monkeypatch.setattr(loop, "assistant_message", lambda r: converted.append(r.step) or convert(r))
    list(requests(["calls", "text", "failed", "calls"]))
    assert converted == [1, 2, 4]
