"""New files that .gitignore covers, and binary stubs: neither may cost a right fix its pass."""

import pytest

import swe_eval
from support import shop
from support.bench import Attempted
from support.files import commit, diff, git, write_tree
from support.workspace import bare_task, work
from swe_eval.grading.grade import Grade
from swe_eval.grading.patches import TakenPatch, apply_submission
from swe_eval.runs.attempt import grade_with_left_out
from swe_eval.runs.stored import folder as stored
from swe_eval.sandbox import capture
from swe_eval.sandbox.trees import open_trees
from swe_eval.tasks.diffs import changes_in, split_stubs


def test_which_ignored_files_are_in_the_patch_and_which_are_stored_beside_it(bench, monkeypatch):
    monkeypatch.setattr(capture, "MAX_IGNORED_BYTES", 100)
    files = {".gitignore": "*.json\n*.csv\n"}
    gold = diff(files, {"gold.json": "1\n", "data.egg-info/PKG-INFO": "1\n"})
    repo = write_tree(bench.new_path("repo"), files)
    environment = bench.environment(bare_task(bench, repo, gold=gold, setup=["touch made.json"]))

    _, taken = work(
        environment,
        "mkdir data.egg-info __pycache__; seq 99 >large.json; "
        "for f in {gold,staged,committed,other,made}.json lifted.csv hidden.txt __pycache__/a "
        "data.egg-info/PKG-INFO; do echo 2 >$f; done; "
        "git add -f committed.json; git commit -qm More; git add -f staged.json made.json __py*; "
        r"printf '*.json\n*.txt\n' >.gitignore",
    )
    assert set(changes_in(taken.patch)) == {
        *(".gitignore", "gold.json", "data.egg-info/PKG-INFO"),
        *("staged.json", "committed.json", "lifted.csv", "hidden.txt"),
    }
    assert taken.left_out == dict.fromkeys(["other.json", "large.json", "made.json"], "ignored")
    assert changes_in(taken.left_out_patch) == {"other.json": "added"}

    for damage in ("rm -rf .git", "echo junk >.git/index", "rm .git/index; mkfifo .git/index"):
        _, taken = work(environment, f"echo 2 >gold.json; echo 2 >other.json; {damage}")
        assert (list(changes_in(taken.patch)), list(taken.left_out)) == (
            ["gold.json"],
            ["other.json"],
        )


def test_a_fix_that_needs_an_ignored_file_is_resolved_and_replays_to_the_same_patch(bench):
    attempt = bench.run(
        "mkdir generated; echo 'WHOLE = 100' >generated/rates.py",
        "sed -i.log 's|price - percent|price - price * percent // WHOLE|' shop/prices.py",
        "echo 'from generated.rates import WHOLE' >>shop/prices.py",
    )
    assert (attempt.outcome, attempt.result.left_out) == ("resolved", {}), attempt
    assert changes_in(attempt.patch)["generated/rates.py"] == "added"
    assert swe_eval.execute_again(attempt.path, "discount", **bench.where).same_patch


PATCH, IGNORED = diff({}, {"a.py": "1\n"}), diff({}, {"é b.json": "1\n"})
LEFT_OUT = {"é b.json": "ignored", "core": "too_large"}
PASSES, FAILS = Grade(ending="finished"), Grade(ending="finished", failing=["a::b"])


class ScriptedStation:
    def __init__(self, *grades):
        self.grades, self.patches = list(grades), []

    def grade(self, patch):
        self.patches.append(patch)
        return self.grades.pop(0), ""


@pytest.fixture
def attempt(tmp_path):
    folder = stored.AttemptFolder(tmp_path, "task", 1)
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
    station = ScriptedStation(*grades)
    assert grade_with_left_out(station, attempt, PATCH)[0] == grades[0]
    assert station.patches == [PATCH, PATCH + IGNORED, PATCH][: len(grades)]
    assert (attempt.patch(), attempt.left_out()) == (PATCH, LEFT_OUT)


def test_a_kill_while_ignored_files_join_the_patch_adds_them_once(attempt, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(stored, "write_record", killed)
        grade_with_left_out(ScriptedStation(FAILS, PASSES, FAILS), attempt, PATCH)
    assert grade_with_left_out(ScriptedStation(PASSES), attempt, attempt.patch())[0].resolved
    assert (attempt.patch(), attempt.left_out_patch()) == (PATCH + IGNORED, b"")
    assert attempt.left_out() == {"core": "too_large"}


def test_the_same_work_is_known_wherever_its_ignored_files_went():
    assert TakenPatch(PATCH, LEFT_OUT, IGNORED).matches(PATCH, LEFT_OUT)
    assert TakenPatch(PATCH, LEFT_OUT, IGNORED).matches(PATCH + IGNORED, {})
    assert TakenPatch(PATCH + IGNORED, {}, b"").matches(PATCH, LEFT_OUT)  # as release 0.1 stored it
    assert not TakenPatch(PATCH + IGNORED, {}, b"").matches(PATCH, {})
    assert not TakenPatch(PATCH, {}, b"").matches(PATCH + IGNORED, {})


def test_stubs_are_left_out_and_one_that_deletes_is_honoured(tmp_path):
    pictures = {"changed.png": b"a\0", "gone.png": b"b\0"}
    start = commit(tmp_path, {"code.py": "1\n", **pictures})
    new = {"changed.png": b"c\0", "gone.png": None, "é and ö.png": b"d\0", "code.py": "2\n"}
    commit(tmp_path, new)
    patch = git(tmp_path, "diff", "HEAD~")
    with open_trees(tmp_path / ".git/objects") as trees:
        submitted = apply_submission(trees, start, patch)
        assert trees.statuses(start, submitted) == {"code.py": "M", "gone.png": "D"}
        only_stub = git(tmp_path, "diff", "HEAD~", "--", "changed.png")
        assert apply_submission(trees, start, only_stub) == start
    assert split_stubs(patch).lost == ["changed.png", "é and ö.png"]


def test_stubs_from_diff_ru_are_told_from_the_hunks_around_them():
    hunk = b"--- a/x\n+++ b/x\n@@ -1 +1 @@\n-Binary files a and b differ\n+2\n"
    stub = b"Binary files old/this and that.png and new/this and that.png differ\n"
    assert split_stubs(stub + hunk + stub) == (hunk, [], ["this and that.png"] * 2)
    assert split_stubs(b"Only in new: y\n" + stub).rest == b""


def test_a_prediction_with_a_stub_is_resolved_and_the_file_is_listed(bench):
    stub = b"diff --git a/plot.png b/plot.png\nnew file mode 100644\nindex 0000000..20b5be9\n"
    stub += b"Binary files /dev/null and b/plot.png differ\n"
    task, patch = bench.task(), stub + diff(shop.FILES, shop.FIX)
    predictions, output = bench.predictions(discount=patch), bench.new_path("run")
    for _ in range(2):  # the second time, it finds its own patch there
        attempt = Attempted(swe_eval.grade([task], predictions, output=output, **bench.where))
    assert (attempt.outcome, attempt.patch) == ("resolved", patch)
    assert attempt.result.left_out == {"plot.png": "binary_stub"}
