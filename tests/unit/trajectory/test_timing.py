"""How long an attempt took, by our own events and by other tools' files."""

import json

import pytest

from swe_eval.trajectory.events import Fork, ImportedFrom, Reply, Start, SubAgent, ToolResult
from swe_eval.trajectory.formats.atif_export import as_atif
from swe_eval.trajectory.formats.detect import read_file
from swe_eval.trajectory.timing import seconds_spanned, working_seconds

START = Start(task_id="t", attempt=1, system_prompt="", task_prompt="Fix it.", tools=[])


def ran(seconds, conversation=""):
    return ToolResult(
        step=1, conversation=conversation, call_id="", status="ran", output="", seconds=seconds
    )


def seconds_in(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    [found] = read_file(path)
    return working_seconds(found.recorded.events)


def test_replies_and_commands_add_up_but_not_those_that_a_fork_copied():
    steps = [Reply(seconds=2), ran(10), Reply(seconds=3)]
    assert working_seconds([START, *steps]) == 15
    assert working_seconds([START, *steps, Fork(step=2, start=START), Reply(seconds=4)]) == 4


def test_sub_agents_that_work_side_by_side_count_once():
    begun = [START, Reply(seconds=2), *(SubAgent(step=1, conversation=c) for c in "xy")]
    work = [Reply(conversation="x", seconds=20), Reply(conversation="y", seconds=30)]
    waited_in_a_call = [*begun, *work, ran(15), ran(15), Reply(seconds=1)]
    assert working_seconds(waited_in_a_call) == 33
    in_the_background = [*begun, ran(0), Reply(seconds=1), *work]
    assert working_seconds(in_the_background) == 32


def test_a_time_that_is_not_on_record_is_unknown():
    imported = START.model_copy(update={"origin": ImportedFrom(tool="codex")})
    assert working_seconds([imported, Reply(), ran(5)]) is None
    assert working_seconds([START]) is None
    assert seconds_spanned([None, "", "soon", 0, float("nan"), 10**400, 1700000000]) is None
    assert seconds_spanned(["2026-01-01T01:00:30+01:00", "2026-01-01T00:00:00Z", {}]) == 30


@pytest.mark.parametrize(
    "stamp",
    [lambda t: {"timestamp": t}, lambda t: {"extra": {"response": {"created": t}}}],
    ids=["its own", "the provider's"],
)
def test_mini_swe_agents_times_are_imported(tmp_path, stamp):
    replies = [{"role": "assistant", "content": "Hm", **stamp(t)} for t in (1700000000, 1700000090)]
    messages = [{"role": "system", "content": ""}, {"role": "user", "content": "Fix"}, *replies]
    file = {"messages": messages, "info": {"exit_status": "Submitted"}}
    assert seconds_in(tmp_path / "t.traj.json", file) == 90


def test_claude_codes_duration_is_imported_unless_it_is_of_one_turn_among_several(tmp_path):
    said = {"type": "assistant", "message": {"id": "m", "content": [{"type": "text", "text": "."}]}}
    result = {"type": "result", "subtype": "success", "duration_ms": 61500}
    turn = [row | {"session_id": "s"} for row in (said, result)]
    assert seconds_in(tmp_path / "one.jsonl", *turn) == 61.5
    assert seconds_in(tmp_path / "two.jsonl", *turn, *turn) is None


def test_an_export_keeps_its_time(tmp_path):
    exported = as_atif(START, [START, Reply(step=1, text="Done", seconds=7)], "m", None, {})
    assert seconds_in(tmp_path / "trajectory.json", exported) == 7
