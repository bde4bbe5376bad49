"""What `replay:` makes of other tools' recordings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import shop
from support.files import write_tree
from swe_eval import InputError
from swe_eval.models.recordings import Recordings
from swe_eval.trajectory.formats.mini_swe_agent import read_mini_swe_agent
from swe_eval.trajectory.queries import replies

DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def fenced(*commands):
    blocks = "".join(f"\n```bash\n{command}\n```" for command in commands)
    return {"role": "assistant", "content": f"THOUGHT: next.{blocks}"}


def recording(*messages, status="Submitted", **more):
    return {"info": {"exit_status": status}, "messages": [*messages], **more}


def read_recording(path):
    return Recordings(path, ["any"], {}).find("any", 1)


def calls(folder, data):
    path = write_tree(folder, {"a.traj.json": json.dumps(data)}) / "a.traj.json"
    return [[c.command or c.name for c in r.calls] for r in read_recording(path).replies]


def test_a_mini_swe_agent_recording_really_runs(bench):
    data = recording(fenced("rm -r shop", "ls"), fenced(shop.FIX_COMMAND), fenced(DONE))
    folder = write_tree(bench.new_path("runs"), {"x/discount.traj.json": json.dumps(data)})
    attempt = bench.run(model=f"replay:{folder}")
    assert (attempt.outcome, attempt.result.steps) == ("resolved", 2)
    assert attempt.result.stop_reason == "submitted"


def test_work_done_by_the_submitting_command_is_kept(tmp_path):
    last = f"rm scratch.py && {DONE}"
    assert calls(tmp_path, recording(fenced(last))) == [[last, "submit"]]


def test_a_run_that_never_submitted_does_not_submit(tmp_path):
    assert calls(tmp_path, recording(fenced("ls"), status="LimitsExceeded")) == [["ls"]]


def test_the_newer_format_gives_its_actions_and_its_text_is_not_parsed(tmp_path):
    acts = {"extra": {"actions": [{"command": "ls"}, {"command": "pwd"}]}}
    data = recording(fenced("no"), acts, status=None, trajectory_format="mini-swe-agent-1.1")
    assert calls(tmp_path, data) == [["ls", "pwd"]]


@given(st.lists(st.text("ab \n'`$\\é", min_size=1).map(str.strip).filter(bool), max_size=4))
def test_any_fenced_command_is_read_whole(commands):
    commands = [command.replace("```", "`") for command in commands]
    events = read_mini_swe_agent(recording(*map(fenced, commands), status=None), "a").events
    assert [[call.command for call in r.calls] for r in replies(events)] == [[c] for c in commands]


def test_a_missing_or_doubled_recording_is_refused(tmp_path):
    files = dict.fromkeys(["x/a.traj.json", "y/a.traj.json"], json.dumps(recording(fenced("ls"))))
    index = Recordings(write_tree(tmp_path, files), ["a", "b"], {})
    with pytest.raises(InputError, match="recorded in both"):
        index.find("a", 1)
    with pytest.raises(InputError, match="no recording of b"):
        index.find("b", 1)


def test_real_recordings_give_one_call_for_each_command_that_ran(corpus):
    paths = sorted((corpus / "trajectories/mini-swe-agent").rglob("*.traj.json"))
    assert len(paths) > 300
    for path in paths:
        data = json.loads(path.read_bytes())
        said = [m for m in data["messages"][2:] if m.get("role") != "assistant"]
        results = [str(m.get("content") or m.get("output")) for m in said]
        ran = sum(
            "<returncode>" in text or "timed out and has been killed" in text for text in results
        )
        made = [call for reply in read_recording(path).replies for call in reply.calls]
        submitted = data["info"]["exit_status"] == "Submitted"
        assert (made[-1].name == "submit") == submitted, path
        # The command that submits has no result, and is replayed only if it does other work.
        # Nor has one in which the agent crashed.
        is_unanswered = submitted or data["messages"][-1].get("role") == "assistant"
        assert sum(call.name == "bash" for call in made) - ran in (0, is_unanswered), path
