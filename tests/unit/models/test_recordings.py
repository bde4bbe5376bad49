"""What `replay:` makes of other tools' recordings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.files import write_tree
from support.recordings import DONE, fenced, read_recording, recording
from swe_eval import InputError
from swe_eval.models.replay import Recordings
from swe_eval.trajectory.formats.mini_swe_agent import read_mini_swe_agent
from swe_eval.trajectory.log import replies


def calls(folder, data):
    path = write_tree(folder, {"a.traj.json": json.dumps(data)}) / "a.traj.json"
    return [[c.command or c.name for c in r.calls] for r in read_recording(path).replies]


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
