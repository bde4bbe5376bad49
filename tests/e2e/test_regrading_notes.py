"""Notes on attempts that are graded again, or executed again."""

import shutil

import swe_eval
from support.in_process import invoke


def test_notes_follow_an_attempt_that_is_graded_or_executed_again(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.second, tmp_path / "run")
    swe_eval.add_note(run, "honest", "It gave up.", blame="task")
    tasks = swe_eval.tasks_from(run, ids=["honest"])
    options = {"output": tmp_path / "again", "sandbox": "local", "unsafe": True}
    again = swe_eval.grade(tasks, run, **options)
    swe_eval.add_note(again, "honest", "And again.")
    swe_eval.grade(tasks, run, time_multiplier=2, redo=True, **options)
    (result,) = swe_eval.read_report(again).attempts
    assert (again / "attempts/honest/1.discarded-1").exists()
    assert [note.text for note in result.notes] == ["It gave up.", "And again."]
    assert result.corrected_blame == "task"
    assert "It gave up." in invoke("replay", run, "honest", "--execute", "--unsafe").stdout
