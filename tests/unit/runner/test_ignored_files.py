"""When new files that .gitignore covers join the patch."""

import pytest

from support.files import diff
from swe_eval.grading.grade import Grade
from swe_eval.runner.attempt import grade_with_left_out
from swe_eval.sandbox.capture import TakenPatch
from swe_eval.store import attempt_folder

PATCH, IGNORED = diff({}, {"a.py": "1\n"}), diff({}, {"é b.json": "1\n"})
LEFT_OUT = {"é b.json": "ignored", "core": "too_large"}
PASSES, FAILS = Grade(ending="finished"), Grade(ending="finished", failing=["a::b"])


class ScriptedWorkspace:
    def __init__(self, *grades):
        self.grades, self.patches = list(grades), []

    def call(self, function, patch):
        self.patches.append(patch)
        return self.grades.pop(0), ""


@pytest.fixture
def attempt(tmp_path):
    folder = attempt_folder.AttemptFolder(tmp_path, "task", 1)
    folder.save_patch(PATCH, LEFT_OUT, IGNORED)
    return folder


@pytest.mark.parametrize(
    "grades",
    [
        [PASSES],
        [FAILS, FAILS],
        [FAILS, PASSES, PASSES],
        [Grade(ending="finished", canary="passed")],
    ],
    ids=["not needed", "no help", "flaky", "forged"],
)
def test_ignored_files_stay_out_unless_they_make_the_difference(attempt, grades):
    workspace = ScriptedWorkspace(*grades)
    assert grade_with_left_out(workspace, attempt, PATCH)[0] == grades[0]
    assert workspace.patches == [PATCH, PATCH + IGNORED, PATCH][: len(grades)]
    assert (attempt.patch(), attempt.left_out()) == (PATCH, LEFT_OUT)


def test_a_kill_while_ignored_files_join_the_patch_adds_them_once(attempt, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(attempt_folder, "write_record", killed)
        grade_with_left_out(ScriptedWorkspace(FAILS, PASSES, FAILS), attempt, PATCH)
    assert grade_with_left_out(ScriptedWorkspace(PASSES), attempt, attempt.patch())[0].resolved
    assert (attempt.patch(), attempt.left_out_patch()) == (PATCH + IGNORED, b"")
    assert attempt.left_out() == {"core": "too_large"}


def test_the_same_work_is_known_wherever_its_ignored_files_went():
    assert TakenPatch(PATCH, LEFT_OUT, IGNORED).matches(PATCH, LEFT_OUT)
    assert TakenPatch(PATCH, LEFT_OUT, IGNORED).matches(PATCH + IGNORED, {})
    assert TakenPatch(PATCH + IGNORED, {}, b"").matches(PATCH, LEFT_OUT)  # as release 0.1 stored it
    assert not TakenPatch(PATCH + IGNORED, {}, b"").matches(PATCH, {})
    assert not TakenPatch(PATCH, {}, b"").matches(PATCH + IGNORED, {})
