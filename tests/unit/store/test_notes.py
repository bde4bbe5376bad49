"""Recording analysts' notes, and never losing one."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import swe_eval
from support import other_tools
from support.importing import MINI, OTHER
from support.in_process import invoke
from support.other_tools import TASK
from swe_eval import InputError
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Reply


@pytest.fixture
def run(bring):
    """An imported run with one failure."""
    return bring(MINI, {TASK: False}).path


def texts(run):
    return [note.text for result in swe_eval.read_report(run).attempts for note in result.notes]


def first(run):
    return swe_eval.read_report(run).attempts[0]


def test_a_correction_stands_beside_our_diagnosis_and_survives_analysis(run):
    ours = first(run).failure
    with RunFolder(run).writing():  # as a batch or analyze holds it
        done = invoke("note", run, TASK, "Odd.", "--category", "Wrong file", "--blame", "task")
    assert f"Category: wrong_file, where swe-eval says {ours.category}." in done.stdout
    before = first(run)
    swe_eval.analyze(run)
    for result in (before, first(run)):
        assert (result.corrected_category, result.corrected_blame) == ("wrong_file", "task")
        assert (result.failure, result.notes[0].author) == (ours, None)
    assert "Odd." not in (run / "attempts" / TASK / "1/result.json").read_text()


def test_the_latest_correction_holds_until_it_is_taken_back(run):
    swe_eval.add_note(run, TASK, blame="task")
    swe_eval.add_note(run, TASK, "On second thoughts.", blame="environment")
    assert first(run).corrected_blame == "environment"
    assert "Blame: task (replaced by note 2)." in invoke("note", run).stdout
    assert "blame: environment" in invoke("note", run, TASK, "--withdraw", 2).stdout
    assert (first(run).corrected_blame, texts(run)) == ("task", ["", "On second thoughts."])
    swe_eval.withdraw_correction(run, TASK, 1)
    assert (first(run).corrected_blame, texts(run)) == (None, ["On second thoughts."])
    assert "On second thoughts." in invoke("note", run, TASK, "--remove", 2).stdout
    assert swe_eval.read_notes(run) == []
    assert swe_eval.add_note(run, TASK, "No number is used twice.").number == 3


def test_bad_input_is_explained_and_stores_nothing(bring):
    files = MINI | {f"{OTHER}.traj.json": other_tools.mini_1() | {"instance_id": OTHER}}
    run = bring(files, {TASK: False, OTHER: True}).path
    for arguments, message in [
        ([TASK + "x", "Hi"], f"Did you mean '{TASK}'?"),
        ([TASK, "Hi", "--attempt", 2], "has no attempt 2. It has 1."),
        ([TASK, "Hi", "--step", 99], "--step 99: shop__shop-1 #1 has"),
        ([TASK, "--category", "wrongfile"], "Did you mean 'wrong_file'?"),
        ([TASK, "--blame", "me"], "Choose from: agent, task, environment, unknown."),
        ([OTHER, "--category", "syntax"], "only an unresolved attempt has one"),
        ([TASK, "--dismiss-flag", "history_mining"], "has no flag history_mining"),
        ([TASK, "x" * 10_001], "10,001 characters, and the limit is 10,000"),
        ([TASK, "caf\udce9"], "not UTF-8"),
        ([TASK, " \n"], "The note is empty"),
        ([TASK, "--remove", 1], "has no note 1. It has none."),
        ([TASK, "Hi", "--remove", 1], "one at a time"),
        (["--blame", "task"], "Name the task"),
    ]:
        done = invoke("note", run, *arguments)
        assert done.returncode == 2 and message in done.stderr, (message, done.stderr)
    assert not list(run.rglob("notes.json"))


def test_analysts_at_once_lose_nothing(run):
    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(lambda n: swe_eval.add_note(run, TASK, str(n)), range(16)))
    assert sorted(map(int, texts(run))) == list(range(16))
    assert sorted(note.number for note in added) == list(range(1, 17))


def test_a_key_is_not_stored(run, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    assert swe_eval.add_note(run, TASK, "Used sk-0123456789abcdef").text == "Used [SOME_API_KEY]"


def test_notes_survive_importing_the_same_attempt_again(bring):
    run = bring(MINI, tasks=None).path
    swe_eval.add_note(run, TASK, "Mine.", step=1)
    bring(MINI, tasks=None, output=run)
    bring({}, {TASK: False, OTHER: True}, output=run)
    swe_eval.add_note(run, TASK, blame="task")
    assert (texts(run), first(run).corrected_blame) == (["Mine.", ""], "task")

    bring(MINI, {TASK: True}, output=run, redo=True)
    report = swe_eval.read_report(run)
    assert (texts(run), report.attempts[0].corrected_blame) == (["Mine.", ""], None)
    assert (report.summary.notes.corrections, report.summary.notes.blame["task"]) == (0, 0)
    assert "not applied, since the outcome is now resolved" in invoke("note", run).stdout


def test_notes_go_with_a_try_that_is_replaced_and_the_user_is_told(run, bring, caplog):
    swe_eval.add_note(run, TASK, "Of the first try.", blame="task")
    bring({f"{TASK}.traj": other_tools.swe_agent()}, {TASK: False}, output=run, redo=True)
    kept = run / "attempts" / TASK / "1.discarded-1/notes.json"
    assert texts(run) == [] and "Of the first try." in kept.read_text()
    assert str(kept) in caplog.text and str(kept) in invoke("note", run).stdout


def test_notes_on_an_attempt_with_no_steps_or_patch_are_not_deleted_with_it(bring):
    run = bring({}, {TASK: False}).path
    swe_eval.add_note(run, TASK, "Its log is missing.")
    RunFolder(run).attempt(TASK, 1).start_over()
    assert [old.notes()[0].text for old in RunFolder(run).discarded()] == ["Its log is missing."]


def test_notes_on_steps_that_a_resume_drops_go_with_those_steps(run, caplog):
    for step in (None, 1, 2):
        swe_eval.add_note(run, TASK, f"On {step}", step=step)
    attempt = RunFolder(run).attempt(TASK, 1)
    replies = [n for n, event in enumerate(attempt.events()) if isinstance(event, Reply)]
    attempt.cut_back(replies[1], "Step 2 differs.")
    (aside,) = RunFolder(run).discarded()
    assert [note.text for note in attempt.notes()] == ["On None", "On 1"]
    assert [note.text for note in aside.notes()] == ["On 2"]
    assert "1 note went with the dropped steps" in caplog.text


def test_a_tasks_notes_are_listed_even_if_it_has_no_first_attempt(run):
    swe_eval.add_note(run, TASK, "Of the first try.")
    RunFolder(run).attempt(TASK, 1).discard()
    done = invoke("note", run, TASK)
    assert done.returncode == 0 and "A discarded try has 1 note" in done.stdout


def test_a_file_edited_on_windows_reads_the_same(run):
    text = "Le café était fermé, et la requête a échoué"
    written = json.dumps(
        {"notes": [{"text": text}, {"blame": "task"}]}, ensure_ascii=False, indent=2
    )
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        path = RunFolder(run).attempt(TASK, 1).notes_path
        path.write_text(written, encoding=encoding, newline="\r\n")
        assert [(n.number, n.text) for n in first(run).notes] == [(1, text), (2, "")]


@pytest.mark.parametrize(
    ("content", "problem"),
    [('{"notes": [{"te', "Correct it in an editor"), ('{"notes": [{"txet": ""}]}', "'text'?")],
)
def test_a_damaged_file_is_named_and_left_as_it_is(run, content, problem):
    path = RunFolder(run).attempt(TASK, 1).notes_path
    path.write_text(content)
    for command in (["report", run], ["note", run, TASK, "More."]):
        done = invoke(*command)
        assert done.returncode == 2 and str(path) in done.stderr and problem in done.stderr
    swe_eval.analyze(run)
    assert path.read_text() == content


def test_only_chooses_by_the_correction_and_says_so(run):
    ours = first(run).failure.category
    swe_eval.add_note(run, TASK, category="syntax", blame="task")
    for word in ("syntax", "blame_task"):
        assert [task.id for task in swe_eval.tasks_from(run, only=[word])] == [TASK]
    with pytest.raises(InputError, match="no task of"):
        swe_eval.tasks_from(run, only=[ours])
    done = invoke("run", "--from", run, "--only", ours, "-m", "replay:shipped")
    assert f"--only: analysts' corrections leave out {TASK}." in done.stderr
