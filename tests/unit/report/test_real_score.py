"""How much of a score is real."""

import json
import shutil

import pytest

import swe_eval
from support import audited
from support.audited import IDS, change_part, change_result
from support.files import RELEASED
from support.in_process import invoke
from support.reports import written
from swe_eval.analysis.findings import Flag
from swe_eval.analysis.proof import OtherTests
from swe_eval.report.html.answer_cards import score_card
from swe_eval.report.real_score import Points, RealScore, break_down_score
from swe_eval.report.real_score_document import describe_real_score, list_unmeasured
from swe_eval.report.scoring import read_scored_run
from swe_eval.report.summary import doubts_about_successes
from swe_eval.store.run_folder import RunFolder

FLAG = Flag(kind="history_mining", step=1, detail="Looked ahead.", succeeded=True)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Of eight tasks, four are resolved: a weak one, one with no audit, and two that are sound."""
    return audited.import_run(tmp_path_factory.mktemp("score"))


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "run")


def summary_of(run):
    return swe_eval.read_report(run).summary


def points(parts):
    return {name: part.points for name, part in parts.items()}


def change_audit(run, task_id, **fields):
    folder = RunFolder.open(run)
    task = folder.tasks()[task_id]
    folder.save_task_record(task.model_copy(update={"audit": task.audit.model_copy(update=fields)}))


def test_the_paragraph_accounts_for_every_point(run):
    change_result(run, IDS[4], flags=[FLAG])
    change_part(run, IDS[5], "targeting", knowledge="fix")
    change_part(run, IDS[2], "failure", blame_reason="Probably: nobody solves it.")
    assert describe_real_score(summary_of(run)) == (
        "The score is 50.0 points out of 100 (95% interval 21.5 to 78.5). Of these, 12.5 rest on "
        "attempts flagged for cheating, 12.5 on fixes that seem recalled from memory and 12.5 on "
        "weak tests. That leaves 12.5 points that no check has put in doubt. Of the 50.0 points "
        "that it missed, 12.5 were lost to unfair or broken tasks, 12.5 to tasks that few other "
        "runs solve (unfair, or only hard) and 12.5 to errors and missing predictions or outcomes. "
        "The rest were the agent's own fault."
    )


def test_a_success_with_two_doubts_is_taken_off_once(run):
    broken = OtherTests(base="", compared=3, broken=["test_total"])
    change_result(run, IDS[1], flags=[FLAG], other_tests=broken)
    summary = summary_of(run)
    doubts = dict.fromkeys(["flagged", "weak_tests", "breaks_other_tests"], 12.5)
    assert points(summary.real_score.doubts) == doubts
    assert "That leaves 37.5 points" in describe_real_score(summary)


def test_an_attempt_is_worth_its_share_of_its_task(run):
    folder = RunFolder.open(run)
    flagged = folder.attempt(IDS[4], 1).result().model_copy(update={"attempt": 2, "flags": [FLAG]})
    folder.attempt(IDS[4], 2).save_result(flagged)
    summary = summary_of(run)
    assert summary.real_score.doubts["flagged"].points == pytest.approx(100 / 8 / 2)
    assert summary.real_score.successes.points == pytest.approx(100 * summary.resolve_rate.value)


def test_an_analyst_can_dismiss_a_flag_and_move_a_blame(run):
    change_result(run, IDS[4], flags=[FLAG])
    swe_eval.add_note(run, IDS[4], dismiss_flag="history_mining")
    swe_eval.add_note(run, IDS[0], blame="agent")
    score = summary_of(run).real_score
    assert "flagged" not in score.doubts
    assert score.losses["unfair_task"].attempts == [(IDS[2], 1)]


def test_weak_tests_are_absent_only_where_wrong_fixes_were_tried(run):
    change_audit(run, IDS[1], findings=[])
    change_audit(run, IDS[4], methods=["text", "execution"])  # as validation alone leaves it
    summary = summary_of(run)
    assert "Weak tests were not looked for." in describe_real_score(summary)
    unmeasured = {each.key: each for each in list_unmeasured(summary)}
    assert unmeasured["weak_tests"].points == "50.0"
    assert unmeasured["weak_tests"].commands[0] == "swe-eval tasks audit TASKS --execute"

    change_audit(run, IDS[4], wrong_fixes_tried=3)
    summary = summary_of(run)
    assert "or on weak tests, as far as that was checked." in describe_real_score(summary)
    assert summary.real_score.unchecked["weak_tests"].points == 37.5


def test_cheating_is_not_called_absent_where_no_step_is_on_record(run):
    for task_id in audited.WINS:
        change_result(run, task_id, steps=0)
        change_part(run, task_id, "targeting", verdict="not_assessable")
    paragraph = describe_real_score(summary_of(run))
    assert "None were found" not in paragraph
    assert "cheating and fixes that seem recalled from memory were not looked for" in paragraph


def test_a_task_that_the_model_gave_back_in_a_probe_counts_as_recalled(run):
    probed = {IDS[4]: True, IDS[5]: False, IDS[6]: True}  # the last is a failure
    score = break_down_score(read_scored_run(RunFolder.open(run)), probed)
    assert score.doubts["recalled"].attempts == [(IDS[4], 1)]
    assert score.unchecked["probes"].attempts == [(IDS[1], 1), (IDS[3], 1)]


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_each_format_has_the_answers_and_the_commands(run, format):
    text = " ".join(written(run, format).read_text().split())
    parts = ["The score is 50.0 points", "swe-eval grade TASKS -p RUN", "What should we fix?"]
    assert all(part in text for part in parts)
    score = json.loads(written(run, "json").read_text())["summary"]["real_score"]
    assert score["doubts"]["weak_tests"] == {"points": 12.5, "attempts": [[IDS[1], 1]]}


def test_a_run_of_release_0_1_claims_no_check_that_it_did_not_make():
    summary = summary_of(RELEASED / "format-1/run")
    assert "outdated" in summary.real_score.unchecked
    assert "recalled from memory and weak tests were not looked for" in describe_real_score(summary)


def test_the_missed_points_add_up_after_rounding(run):
    def worth(count):  # of 68 tasks
        return Points(points=100 * count / 68, attempts=[(str(n), 1) for n in range(count)])

    score = RealScore(
        successes=worth(45),
        undoubted=worth(45),
        doubts={},
        losses={"unfair_task": worth(1)},
        other_failures=worth(22),
        unchecked={"blame": worth(22)},
    )
    summary = summary_of(run).model_copy(update={"real_score": score})
    assert (
        "Of the 33.8 points that it missed, 1.5 were lost to unfair or broken tasks; for 32.3 "
    ) in describe_real_score(summary)
    assert list_unmeasured(summary)[0].points == "32.3"


def test_the_headline_and_the_paragraph_agree_on_a_dismissed_flag(run):
    change_result(run, IDS[4], flags=[FLAG])
    swe_eval.add_note(run, IDS[4], dismiss_flag="history_mining")
    summary = summary_of(run)
    assert list(doubts_about_successes(summary)) == [
        "1 of the successes is flagged (1 since cleared by an analyst)"
    ]
    paragraph = describe_real_score(summary)
    assert "None were found to rest on attempts flagged" in paragraph
    assert paragraph.endswith("Analysts' corrections of blame and flags are applied.")


def test_the_commands_for_a_bare_import_fill_its_gaps_and_keep_its_score(stored, tmp_path):
    run, given = tmp_path / "bare", stored.parent
    swe_eval.import_run([], outcomes=given / "outcomes.json", output=run)
    before = summary_of(run)
    unmeasured = {each.key: each.commands for each in list_unmeasured(before)}
    assert all(unmeasured.values())  # so none is said to be beyond every command
    assert "model" in unmeasured and "probes" not in unmeasured
    assert "None were found" not in describe_real_score(before)

    places = {"RUN": run, "TASKS": given / "rows.jsonl", "TRAJECTORIES": given / "theirs"}
    for key in ("task", "trajectory"):
        _, *words = unmeasured[key][0].split()
        invoke(*(str(places.get(word, word)) for word in words))
        after = summary_of(run)
        assert key not in after.real_score.unchecked
        assert after.resolve_rate == before.resolve_rate


def test_a_check_that_was_inconclusive_is_not_recommended_again(run):
    for task_id in audited.WINS:
        change_result(run, task_id, other_tests=OtherTests(base="", doubt="None passes."))
    unmeasured = {each.key: each for each in list_unmeasured(summary_of(run))}
    assert (unmeasured["other_tests"].points, unmeasured["other_tests"].commands) == ("50.0", [])


@pytest.mark.parametrize(
    ("of_run", "of_attempt", "is_probed"),
    [
        ("scripted", None, True),
        ("other", "scripted", False),  # as after `import --model other`
        ("other, scripted", "scripted", True),
        ("other, scripted", "other", False),
        ("a/other, openai/scripted", None, False),
    ],
)
def test_probes_count_only_for_the_model_that_made_the_attempt(
    tmp_path, of_run, of_attempt, is_probed
):
    run = shutil.copytree(RELEASED / "format-1/forked", tmp_path / "run")
    config = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(config | {"model": of_run}))
    change_result(run, "discount", model=of_attempt)
    report = swe_eval.read_report(run, others=[RELEASED / "format-1/probes"])
    assert ("probes" not in report.summary.real_score.unchecked) == is_probed


def test_the_bar_does_not_vouch_for_successes_that_nothing_checked(stored, tmp_path):
    bare = swe_eval.import_run([], outcomes=stored.parent / "outcomes.json", output=tmp_path / "r")
    assert score_card(summary_of(bare)).parts[0].name == "resolved, but not checked"
    assert score_card(summary_of(stored)).parts[0].name == "with no doubt found"


def test_the_list_of_lost_attempts_says_what_it_cannot_show(run):
    assert "not listed: 1 task with no prediction" in written(run, "html").read_text()


def test_a_try_at_cheating_that_found_nothing_is_told_from_one_that_may_have(run):
    change_result(run, IDS[4], flags=[FLAG.model_copy(update={"succeeded": False})])
    assert "attempts flagged for cheating" not in describe_real_score(summary_of(run))
    change_result(run, IDS[5], flags=[FLAG.model_copy(update={"succeeded": None})])
    doubts = summary_of(run).real_score.doubts
    assert doubts["tried_to_cheat"].attempts == [(IDS[4], 1)]
    assert doubts["flagged"].attempts == [(IDS[5], 1)]


def test_a_page_says_how_many_attempts_each_model_of_an_import_made(run):
    folder = RunFolder.open(run)
    folder.save_config(folder.config().model_copy(update={"model": "large, small"}))
    for number, task_id in enumerate(IDS[:-1]):
        change_result(run, task_id, model="small" if number else "large")
    assert "small (6 attempts), large (1 attempt)" in written(run, "html").read_text()
