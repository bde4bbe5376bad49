"""Sub-agents in ATIF, and what Harbor's converter adds to Claude Code's messages."""

import json

import pytest

from support.agent_logs import answered, claude_output, outline, read_events, said, write_log
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.events import ImportedFrom, Notice, Reply, Start, ToolCall, ToolResult
from swe_eval.trajectory.formats.atif import read_atif
from swe_eval.trajectory.formats.atif_export import as_atif
from swe_eval.trajectory.log import total_cost

ADDED = 'Saved to a file.\n\n[stdout]\nsecret.py\n[metadata] {"file": "secret.py"}'
ASKS = ("Task", {"prompt": "Find it."})
IN_ORDER = ["reply 1", "sub_agent 1 s", "reply 2 s", "tool_result 2 s", "reply 3 s"]


def says(source, text):
    return {"source": source, "message": text}


def calls(name, arguments, content, **result):
    return says("agent", "") | {
        "tool_calls": [{"tool_call_id": "c", "function_name": name, "arguments": arguments}],
        "observation": {"results": [{"source_call_id": "c", "content": content, **result}]},
    }


def document(*steps, name="claude-code", **fields):
    return {"agent": {"name": name}, "steps": list(steps), **fields}


SUB_STEPS = [
    says("user", "Find it."),
    calls("Bash", {"command": "ls"}, "x.py"),
    says("agent", "x.py"),
]


@pytest.fixture
def read(tmp_path):
    return lambda data: read_atif(data, "place", tmp_path / "trajectory.json").events


@pytest.mark.parametrize(
    ("content", "extra", "shown", "exit_code"),
    [
        (ADDED, None, "Saved to a file.", None),
        ("Exit code 2\nNo.\n\n[error] tool reported failure", None, "Exit code 2\nNo.", 2),
        ('{"type": "text", "text": "a\\nb"}\n\n[metadata] {}', None, "a\nb", None),
        (
            ADDED,
            {"tool_result_metadata": {"raw_tool_result": {"content": "As it was"}}},
            "As it was",
            None,
        ),
    ],
)
def test_only_what_claudes_model_saw_is_stored(read, content, extra, shown, exit_code):
    result = read(document(calls("Bash", {"command": "ls"}, content, extra=extra)))[2]
    assert (result.output, result.exit_code) == (shown, exit_code)


def test_another_agents_output_is_not_cut(read):
    [only] = interpret_calls(read(document(calls("bash", {"command": "ls"}, ADDED), name="other")))
    assert only.result.output == ADDED


@pytest.mark.parametrize("sub_agent_comes_first", [False, True])
def test_a_sidechain_is_a_conversation_whose_report_comes_after_its_steps(
    read, sub_agent_comes_first
):
    marked = [step | {"extra": {"is_sidechain": True, "agent_id": "s"}} for step in SUB_STEPS]
    steps = [says("user", "Fix it."), calls(*ASKS, "x.py"), *marked, says("agent", "Done.")]
    steps = [step | {"timestamp": f"2026-01-01T00:00:0{n}Z"} for n, step in enumerate(steps)]
    if sub_agent_comes_first:
        steps.sort(key=lambda step: "extra" not in step)
    events = read(document(*steps))
    assert outline(events) == [*IN_ORDER, "tool_result 1", "reply 4", "stop 4"]
    assert (events[0].task_prompt, events[2].prompt) == ("Fix it.", "Find it.")


@pytest.mark.parametrize("reference", [{"trajectory_id": "s"}, {"trajectory_path": "s.json"}, None])
def test_a_sub_agents_trajectory_is_read_at_its_call(read, tmp_path, reference):
    child = document(*SUB_STEPS, trajectory_id="s")
    (tmp_path / "s.json").write_text(json.dumps(child))
    embedded = [] if reference and "trajectory_path" in reference else [child]
    asking = calls(*ASKS, "x.py", subagent_trajectory_ref=reference and [reference])
    events = read(document(asking, says("agent", "Done."), subagent_trajectories=embedded))
    assert outline(events) == [*IN_ORDER, "tool_result 1", "reply 4", "stop 4"]
    assert all(each.effect for each in interpret_calls(events))


def test_a_report_that_harbor_left_out_still_reaches_the_parent(read):
    children = [document(*SUB_STEPS, trajectory_id="s")]
    events = read(document(calls(*ASKS, "Started."), subagent_trajectories=children))
    assert [(e.conversation, e.text) for e in events if isinstance(e, Notice)] == [("", "x.py")]


def test_the_root_is_where_claude_began_and_its_output_gives_the_ending_and_the_cost(
    read, tmp_path
):
    write_log(
        tmp_path / "claude-code.txt", claude_output(subtype="error_max_turns", total_cost_usd=2)
    )
    data = document(says("agent", "Hm.") | {"extra": {"cwd": "/app"}})
    data["agent"]["extra"] = {"cwds": ["/app/tests", "/app"]}
    events = read(data)
    assert (events[0].root, events[-1].reason, total_cost(events)) == ("/app", "step_limit", 2)


def test_an_export_with_a_sub_agent_comes_back_the_same(read, tmp_path):
    within = {"parent_tool_use_id": "sub-agent-1"}
    log = claude_output(
        said("1", ("sub-agent-1", *ASKS)),
        said("2", ("a", "Bash", {"command": "false"}), **within),
        answered("a", "Exit code 3", is_error=True, **within),
        answered("sub-agent-1", "x.py"),
        said("3", "Done."),
        is_error=False,
    )
    events = read_events(write_log(tmp_path / "log.jsonl", log))
    back = read(json.loads(json.dumps(as_atif(events[0], events, "m", None, {}))))
    assert [e.model_dump(exclude={"model"}) for e in back[1:]] == [
        e.model_dump(exclude={"model"}) for e in events[1:]
    ]


def test_a_run_that_was_stored_with_harbors_additions_is_interpreted_without_them():
    prompts = {"system_prompt": "", "task_prompt": "", "tools": []}
    start = Start(task_id="t", attempt=1, origin=ImportedFrom(tool="claude-code"), **prompts)
    reply = Reply(step=1, calls=[ToolCall(id="c", name="bash", arguments='{"command": "ls"}')])
    result = ToolResult(step=1, call_id="c", status="ran", output=ADDED)
    assert interpret_calls([start, reply, result])[0].result.output == "Saved to a file."
