"""The several files of an OpenHands run give each instance once."""

import json

import pytest

import swe_eval
from support import other_tools
from support.files import write_tree
from support.official import classic_row, write_rows
from swe_eval import InputError
from swe_eval.models.replay import Recordings
from swe_eval.trajectory.formats.detect import candidate_files, read_file


def finished(name):
    return other_tools.openhands_sdk() | {"instance_id": name}


def errored(name, error="Instance failed after 3 retries"):
    return {"instance_id": name, "test_result": {}, "error": error, "history": [], "metadata": None}


def save(folder, files):
    lines = {name: "".join(json.dumps(row) + "\n" for row in rows) for name, rows in files.items()}
    return write_tree(folder, lines)


def places(path):
    """Each instance that is found, with its file and line."""
    return [
        (found.recorded.start.task_id, found.place.rpartition("/")[2])
        for file in candidate_files(path)
        for found in read_file(file)
    ]


RUN = {
    "output.jsonl": [finished("won"), finished("retried")],
    "output_errors.jsonl": [errored("retried"), errored("lost", "first"), errored("lost", "last")],
    "output.critic_attempt_1.jsonl": [
        finished("won"),
        errored("retried"),
        errored("lost", "first"),
    ],
    "output.critic_attempt_2.jsonl": [finished("retried"), errored("lost", "last")],
    "output.with_completions.jsonl": [finished("won")],
    "output.swebench.jsonl": [{"instance_id": "won", "model_patch": ""}],
}


@pytest.mark.parametrize("named", ["", "output.jsonl"])
def test_an_instance_is_read_once_from_the_file_that_has_its_last_try(tmp_path, named):
    assert places(save(tmp_path, RUN) / named) == [
        ("won", "output.jsonl, line 1"),
        ("retried", "output.jsonl, line 2"),
        ("lost", "output_errors.jsonl, line 3"),
    ]


@pytest.mark.parametrize("named", [[""], ["output.jsonl", "output_errors.jsonl"]])
def test_an_errored_instance_is_imported_as_an_attempt(tmp_path, named):
    folder = save(tmp_path / "theirs", RUN)
    rows = write_rows(tmp_path / "r.jsonl", *map(classic_row, ["won", "retried", "lost"]))
    paths = [folder / name for name in named]
    run = swe_eval.import_run(paths, swe_eval.load_tasks(rows), output=tmp_path / "run")
    assert sorted(
        (each.task_id, each.stop_reason) for each in swe_eval.read_report(run).attempts
    ) == [
        ("lost", "agent_error"),
        ("retried", "submitted"),
        ("won", "submitted"),
    ]


@pytest.mark.parametrize("output", [{}, {"output.jsonl": []}])
def test_a_run_of_nothing_but_errors_is_read(tmp_path, output):
    without_history = {"instance_id": "a", "test_result": {}, "error": "last"}
    files = {"output_errors.jsonl": [errored("a"), without_history]} | output
    assert places(save(tmp_path, files)) == [("a", "output_errors.jsonl, line 2")]


def test_an_instance_that_was_left_out_for_having_no_patch_is_read(tmp_path):
    empty = finished("empty") | {"test_result": {"git_patch": ""}}
    files = {f"output.critic_attempt_{number}.jsonl": [empty] for number in (2, 9, 10)}
    assert places(save(tmp_path, files | {"output.jsonl": [finished("won")]})) == [
        ("won", "output.jsonl, line 1"),
        ("empty", "output.critic_attempt_10.jsonl, line 1"),
    ]


def test_a_round_that_is_named_is_read_whole(tmp_path):
    first_round = places(save(tmp_path, RUN) / "output.critic_attempt_1.jsonl")
    assert [name for name, _ in first_round] == ["won", "retried", "lost"]


def test_a_file_with_a_like_name_is_not_taken_for_a_copy(tmp_path):
    files = {"output.jsonl": [finished("a")], "output_part2.jsonl": [finished("b")]}
    assert [name for name, _ in places(save(tmp_path, files))] == ["a", "b"]


def test_records_may_be_saved_as_one_list(tmp_path):
    write_tree(tmp_path, {"all.json": json.dumps([finished("a"), errored("b")], indent=2)})
    assert places(tmp_path) == [("a", "all.json, record 1"), ("b", "all.json, record 2")]


def test_a_bad_line_among_the_errors_is_reported(tmp_path):
    write_tree(save(tmp_path, RUN), {"output_errors.jsonl": '{"instance_id": "lo'})
    [problem] = [f for f in read_file(tmp_path / "output.jsonl") if isinstance(f, InputError)]
    assert str(problem).startswith(f"{tmp_path}/output_errors.jsonl, line 1: not UTF-8 JSON")


def test_an_error_with_no_steps_is_no_recording(tmp_path):
    recordings = Recordings(save(tmp_path, RUN), ["won", "lost"], {})
    assert len(recordings.find("won", 1).replies) == 5
    with pytest.raises(InputError, match="has no recording of lost"):
        recordings.find("lost", 1)
