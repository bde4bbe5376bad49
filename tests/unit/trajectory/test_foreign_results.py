"""What other agents' programs make of a call's result, and of one reply."""

import json

import pytest

from support.agent_logs import claude_output, read_events, said, write_log
from support.conversations import Script
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.grading.grade import Grade
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.log import calls_with_results, replies, total_cost
from swe_eval.trajectory.outputs import calls_with_rejections

OF_VIBE = '{"result":{"type":"error","error":{"name":"InvalidToolCall","message":"unsupported"}}}'


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("<tool_use_error>Error: No such tool available: fix</tool_use_error>", "malformed"),
        ("unsupported call: fix", "malformed"),
        (OF_VIBE, "malformed"),
        ("<tool_use_error>Blocked.</tool_use_error>", "ran"),
    ],
)
def test_a_call_that_a_program_turns_down_counts_as_it_would_in_our_loop(output, status):
    script = Script().says("", ("fix", {})).gets(output).says("Done.")
    [(_, result)] = calls_with_rejections(script.events)
    assert (result.status, result.refused) == (status, status == "ran")
    attempt = script.attempt(grade=Grade(ending="finished", benchmark_resolved=False))
    assert diagnose(attempt).failure.category == "tool_use"


def test_vibes_result_gives_its_output_and_exit_code_without_the_command_that_it_repeats():
    result = {"command": "ls a.py", "returncode": 2, "stderr": "none\n", "stdout": ""}
    script = Script().says("", ("bash", {"command": "ls a.py"}))
    [call] = interpret_calls(script.gets(json.dumps(result, separators=(",", ":"))).events)
    assert (call.result.output, call.result.exit_code) == ("none\n", 2)


@pytest.mark.parametrize(("model", "cost"), [("claude-sonnet-5", 0.5), ("kimi-k2.5", None)])
def test_claude_codes_cost_counts_only_for_a_model_whose_price_it_knows(tmp_path, model, cost):
    used = {model: {"inputTokens": 1}}
    events = claude_output(said("1", "Done."), total_cost_usd=0.5, modelUsage=used)
    assert total_cost(read_events(write_log(tmp_path / "log.jsonl", events))) == cost


def test_a_reply_that_harbor_split_into_its_words_and_its_calls_is_one_step(tmp_path):
    def words(time, text):
        metrics = {"prompt_tokens": 10, "completion_tokens": 1}
        return {"source": "agent", "timestamp": time, "message": text, "metrics": metrics}

    def call(time, id):
        made = {"tool_call_id": id, "function_name": "Bash", "arguments": {"command": id}}
        results = [{"source_call_id": id, "content": f"ran {id}"}]
        step = {"source": "agent", "timestamp": time, "message": f"Executed Bash {id}"}
        return step | {"tool_calls": [made], "observation": {"results": results}}

    steps = [
        words("1", "Look."),
        call("1", "a"),
        call("1", "b"),
        call("2", "c"),
        words("3", "Done."),
    ]
    (tmp_path / "t.json").write_text(json.dumps({"agent": {"name": "claude-code"}, "steps": steps}))
    events = read_events(tmp_path / "t.json")
    assert [(reply.text, len(reply.calls)) for reply in replies(events)] == [
        *(("Look.", 2), ("", 1), ("Done.", 0)),
    ]
    assert [result.output for _, result in calls_with_results(events)] == [
        "ran a",
        "ran b",
        "ran c",
    ]


@pytest.mark.parametrize(
    ("more", "output", "exit_code"),
    [
        ({}, "Ran 12 tests\n\nOK", 0),
        ({}, "Exit code 2\nFAILED", 2),
        ({}, "<tool_use_error>Blocked.</tool_use_error>", 1),
        ({}, "Command running in background with ID: b1", None),
        ({"run_in_background": True}, "", None),
    ],
)
def test_a_command_of_claude_codes_that_ended_with_no_exit_code_succeeded(more, output, exit_code):
    script = Script().says("", ("Bash", {"command": "python runtests.py"} | more)).gets(output)
    [call] = interpret_calls(script.events)
    assert call.result.exit_code == exit_code
