"""Sub-agents, compaction and other agents' calls, in `replay`, the pages and ATIF."""

import json
import shutil

import pytest
from harbor.models.trajectories import Trajectory
from hypothesis import given, settings
from hypothesis import strategies as st

import swe_eval
from support.conversations import Script
from support.files import RELEASED
from support.in_process import invoke
from swe_eval.report.attempt_view import read_attempt_view
from swe_eval.report.browser import views
from swe_eval.report.call_text import format_call
from swe_eval.report.steps import read_steps
from swe_eval.store.results import work_out_result
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.conversations import SubAgents
from swe_eval.trajectory.events import Compaction, ExtraRequest, Reply, ToolCall, Usage
from swe_eval.trajectory.log import TrajectoryLog

PAID = Reply(usage=Usage(input=900, output=30), cost_usd=0.25)


def interleaved():
    """Two sub-agents work at once, and begin in the other order than they were asked."""
    script = Script().says("", ("Agent", {"prompt": "Find <it>."}), ("Agent", {"prompt": "Test."}))
    script.begins("b", "Today is Monday.\nTest.").begins("a", "Find <it>.")
    script.says("", ("Bash", {"command": "pytest"}), by="b")
    script.runs("grep -r x .", "shop/prices.py", by="a").gets("1 failed", by="b")
    script.says("One test fails.", by="b").says("It is in shop/prices.py.", by="a")
    script.gets("It is in shop/prices.py.").gets("One test fails.")
    script.add(Compaction(step=5, through=1, summary="Two were asked.", reply=PAID))
    script.add(ExtraRequest(step=5, kind="side", detail="A title.", reply=PAID))
    return script.says("Bye.").stops()


@pytest.fixture
def run(tmp_path):
    folder = RunFolder.open(shutil.copytree(RELEASED / "format-1/run", tmp_path / "run"))
    task, attempt = folder.find("discount", 1)
    TrajectoryLog(attempt.trajectory_path).replace(interleaved().events)
    attempt.save_result(work_out_result(folder, task, attempt))
    return folder


def test_each_result_and_note_goes_to_the_step_of_its_own_conversation():
    _, asks, tests, greps, _, reports, last = read_steps(interleaved().events)
    assert [(call.starts.name, call.starts.steps, call.output) for call in asks.calls] == [
        ("sub-agent 2", [3, 5], "It is in shop/prices.py."),
        ("sub-agent 1", [2, 4], "One test fails."),
    ]
    assert (tests.calls[0].output, greps.calls[0].output) == ("1 failed", "shop/prices.py")
    assert [note.text for note in tests.briefing] == ["Test.", "Today is Monday."]
    assert (reports.is_report, last.is_report) == (True, False)
    assert (asks.has_compaction, asks.compacted_after, tests.compacted_after) == (True, 1, None)


def test_a_context_is_that_of_one_conversation():
    script = Script("p" * 4000).starts("a", "q" * 400).runs("cat x", "x" * 40_000, by="a")
    script.reports("a", "Done.").runs("ls").add(Compaction(step=4, through=4, summary="s" * 40))
    contexts = [step.context for step in read_steps(script.says("Bye.").events)[1:]]
    assert contexts == pytest.approx([1000, 100, 10_100, 1100, 1010], abs=10)


def test_replay_says_whose_each_line_is(run):
    printed = invoke("replay", run.path, "discount", "--plain").stdout
    for part in (
        "The agent's program: scripted 1.2",
        "| Sub-agent 2 was asked in step 1 by the main agent:\n|     Find <it>.",
        "| --- sub-agent 1, step 2, continued ",
        "| $ pytest\n|     1 failed",
        "| Sub-agent 1 reported:\n| One test fails.",
        "\nFrom sub-agent 1:\n    One test fails.",
        "Summarised the main agent's steps up to 1.\n    Two were asked.",
        "apart from its work (900 tokens in, 30 out, $0.25). A title.",
    ):
        assert part in printed


def test_one_step_of_a_sub_agent_is_printed_with_what_it_was_asked(run):
    printed = invoke("replay", run.path, "discount", "--step", "2").stdout
    assert "Sub-agent 1 was asked" in printed and "| $ pytest\n|     1 failed" in printed
    assert "grep" not in printed and "continued" not in printed


def test_the_page_and_the_terminal_browser_mark_sub_agents(run, tmp_path):
    swe_eval.write_report(run.path, "html", tmp_path / "site")
    [page] = (tmp_path / "site").glob("**/discount/1.html")
    html = page.read_text()
    assert "Find &lt;it&gt;." in html and "<it>" not in html
    assert "2 sub-agents" in html and "scripted 1.2" in html and "$0.25" in html
    view = read_attempt_view(run, run.tasks()["discount"], 1)
    assert "└2 search" in views.step_label(view, view.steps[3]).plain
    assert "Sub-agent 2 reported" in views.step_text(view, view.steps[5], "").plain


def test_atif_embeds_each_sub_agent_and_points_at_it_from_its_call(run, tmp_path):
    swe_eval.export(run.path, "atif", tmp_path / "atif", attempt=1)
    main = Trajectory.model_validate_json(
        (tmp_path / "atif/discount/1/trajectory.json").read_text()
    )
    assert main.agent.version == "scripted 1.2"
    embedded = {each.trajectory_id: each for each in main.subagent_trajectories}
    asks, last = (step for step in main.steps if step.source == "agent")
    assert last.message == "Bye." and len(asks.observation.results) == 2
    for result in asks.observation.results:
        [reference] = result.subagent_trajectory_ref
        assert embedded[reference.trajectory_id].steps[-1].message == result.content


def test_a_start_in_the_background_is_no_report():
    script = Script().starts("a", "Look.").gets("Started.").runs("ls", by="a")
    assert not SubAgents(script.events).by_conversation["a"].report


SCRIPT = 'text(await tools.exec_command({cmd: "ls"}))'
PATCH = "*** Begin Patch\n*** Update File: a.py\n-x\n+y\n*** End Patch"


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("Bash", {"command": "ls -a", "description": "List"}, "$ ls -a"),
        ("exec_command", {"cmd": "ls", "workdir": "/testbed/src"}, "/testbed/src$ ls"),
        ("Read", {"file_path": "a.py", "limit": 9}, "Read a.py (limit=9)"),
        (
            "Edit",
            {"file_path": "a.py", "old_string": "x", "new_string": "y"},
            "Edit a.py\n- x\n+ y",
        ),
        ("write", {"filePath": "a.py", "content": "x\ny"}, "write a.py\n+ x\n+ y"),
        ("Grep", {"pattern": "x", "-n": True}, 'Grep(pattern="x", -n=true)'),
        ("Agent", {"description": "look", "prompt": "A\nB"}, 'Agent(description="look")\nA\nB'),
        ("apply_patch", PATCH, f"apply_patch\n{PATCH}"),
        ("apply_patch", {"input": PATCH}, f"apply_patch\n{PATCH}"),
        ("exec_command", {"cmd": "/bin/bash -lc 'ls -a'"}, "$ ls -a"),
        ("exec_command", {"cmd": "bash -lc 'ls' && pwd"}, "$ bash -lc 'ls' && pwd"),
        ("exec", SCRIPT, f"$ ls\n// by this script for exec:\n// {SCRIPT}"),
        ("exec", "await tools[name]()", "exec\nawait tools[name]()"),
        ("bash", '{"command": ', 'bash({"command": )'),
    ],
)
def test_another_agents_call_reads_as_what_it_does(name, arguments, text):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    assert format_call(ToolCall(id="c", name=name, arguments=written)) == text


KEYS = st.sampled_from(["command", "workdir", "file_path", "edits", "content", "prompt", "other"])
VALUES = st.recursive(
    st.sampled_from([None, 1, "", "a\nb"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=40)
@given(st.sampled_from(["Bash", "MultiEdit"]), st.dictionaries(KEYS, VALUES, max_size=4))
def test_arguments_of_any_shape_are_written(name, arguments):
    text = format_call(ToolCall(id="c", name=name, arguments=json.dumps(arguments)))
    assert text.startswith(name) or "$ " in text
