"""Notes and answers on attempts that are graded again, or executed again."""

import shutil

import swe_eval
from support.in_process import invoke
from support.provider import completion


def test_notes_and_answers_follow_an_attempt_that_is_graded_again(varied_runs, tmp_path, provider):
    run = shutil.copytree(varied_runs.second, tmp_path / "run")
    swe_eval.add_note(run, "honest", "It gave up.", blame="task")
    provider.answers.append(completion(content='{"answer": "no"}', finish_reason="stop"))
    judge = {"judge": "openai/scripted", "api_base": provider.url}
    swe_eval.analyze(run, ask="Did it try?", ids=["honest"], **judge)
    tasks = swe_eval.tasks_from(run, ids=["honest"])
    options = {"output": tmp_path / "again", "sandbox": "local", "unsafe": True}
    again = swe_eval.grade(tasks, run, **options)
    swe_eval.add_note(again, "honest", "And again.")
    swe_eval.grade(tasks, run, time_multiplier=2, redo=True, **options)
    (result,) = swe_eval.read_report(again).attempts
    assert (again / "attempts/honest/1.discarded-1").exists()
    assert [note.text for note in result.notes] == ["It gave up.", "And again."]
    assert [answer.answer for answer in result.answers] == ["no"]
    assert result.corrected_blame == "task"
    assert "It gave up." in invoke("replay", run, "honest", "--execute", "--unsafe").stdout
