"""What should be fixed: behaviours among failures beside successes."""

import io
import random
from itertools import count
from typing import get_args

import pytest

from swe_eval.analysis.answers import Answer
from swe_eval.analysis.findings import Behaviour, BehaviourKind, Failure, Targeting
from swe_eval.report.behaviours import compare_behaviours
from swe_eval.report.behaviours_document import (
    behaviour_blocks,
    describe_what_to_fix,
    format_occurrences,
    format_percent,
    qualify_behaviours,
    shown_behaviours,
)
from swe_eval.report.questions import question_blocks, sum_up_questions
from swe_eval.report.scoring import score_attempts
from swe_eval.report.terminal import open_console, print_blocks
from swe_eval.store.notes import AnalystNote
from swe_eval.store.records import AttemptResult

QUESTION = "Did it reproduce the bug first?"
_numbers = count()


def attempt(resolved, *kinds, blame="agent", times=1, answer=None, **fields):
    failure = Failure(category="syntax", basis="inferred", evidence=[], blame=blame)
    behaviours = [Behaviour(kind=kind, count=times, steps=[1], detail="") for kind in kinds]
    answers = [Answer(question=QUESTION, model="scripted", answer=answer)] if answer else []
    usual = {
        "task_id": f"task-{next(_numbers)}",
        "attempt": 1,
        "outcome": "resolved" if resolved else "unresolved",
        "failure": None if resolved else failure,
        "steps": 3,
        "stop_reason": "submitted",
        "behaviours": behaviours,
        "answers": answers,
        "targeting": Targeting(verdict="grounded", evidence=[]),
    }
    return AttemptResult.model_construct(**usual | fields)


def many(number, *arguments, **fields):
    return [attempt(*arguments, **fields) for _ in range(number)]


def compare(results):
    scored = score_attempts(results, without_prediction=[], not_submitted=(), imported=False)
    return compare_behaviours(results, scored)


def row(comparison, kind):
    return next(each for each in comparison.ranked if each.kind == kind)


def test_a_behaviour_of_failures_comes_first_with_the_tasks_that_it_costs():
    # With a timeout, 5 of 25 are resolved, and without, 60 of 75. So 25 * (0.8 - 0.2) are lost.
    with_it = many(20, False, "timeout", times=2) + many(5, True, "timeout")
    comparison = compare(with_it + many(15, False) + many(60, True, "claimed_success"))
    first = comparison.ranked[0]
    assert (first.kind, first.contrast) == ("timeout", "more_in_failures")
    assert (first.failures.attempts, first.failures.of) == (20, 35)
    assert (first.successes.attempts, first.successes.of) == (5, 65)
    assert first.tasks_to_win == pytest.approx(15)
    assert 15 < first.most_tasks_to_win <= 20
    assert format_occurrences(first) == "45 times in 25 attempts"
    assert describe_what_to_fix(comparison) == (
        "Start with commands that timed out, in 57% of failures and 8% of successes. "
        "Mending that could win about 15 tasks, and at most 19."
    )
    claims = row(comparison, "claimed_success")
    assert (claims.contrast, claims.tasks_to_win) == ("more_in_successes", 0)


def test_a_behaviour_that_half_of_the_failures_have_wins_nothing_if_the_successes_have_it_too():
    results = [attempt(n % 4 < 2, *["claimed_success"] * (n % 2)) for n in range(200)]
    comparison = compare(results)
    claims = row(comparison, "claimed_success")
    assert (claims.contrast, claims.tasks_to_win) == ("no_difference", 0)
    assert claims.difference.low < 0 < claims.difference.high
    assert describe_what_to_fix(comparison) == (
        "No behaviour is clearly more common in failures than in successes."
    )


def test_one_lucky_attempt_without_a_behaviour_promises_nothing():
    results = many(22, False, "claimed_success") + many(44, True, "claimed_success") + many(1, True)
    comparison = compare(results)
    claims = row(comparison, "claimed_success")
    assert (claims.contrast, claims.tasks_to_win) == ("too_few", None)
    assert "could win" not in describe_what_to_fix(comparison)


def test_behaviours_that_are_pure_chance_are_seldom_called_faults():
    chance, kinds = random.Random(7), get_args(BehaviourKind)
    some_gap = clear = 0
    for _ in range(40):
        results = [
            attempt(chance.random() < 0.6, *(kind for kind in kinds if chance.random() < 0.4))
            for _ in range(80)
        ]
        contrasts = {each.contrast for each in compare(results).ranked}
        some_gap += any("more" in contrast for contrast in contrasts)
        clear += any(contrast.startswith("more") for contrast in contrasts)
    assert clear <= 3 < 8 <= some_gap


def test_failures_that_are_the_tasks_fault_are_left_out_as_an_analyst_corrects_them():
    results = [
        attempt(False, "loop", blame="task"),
        attempt(False, "loop", notes=[AnalystNote(blame="task")]),
        attempt(False, "loop", blame="task", notes=[AnalystNote(blame="agent")]),
        attempt(False, "loop", outcome="error", failure=None),
        attempt(True),
    ]
    comparison = compare(results)
    loop = row(comparison, "loop")
    assert (loop.attempts, loop.failures.attempts, loop.failures.of) == (4, 1, 1)
    assert "compares 1 of the 3 failures, since 2 are" in describe_what_to_fix(comparison)


def test_repeats_of_a_task_count_as_that_one_task():
    results = [
        attempt(number > 10, *["loop"] * (number <= 10), task_id=task_id, attempt=number)
        for task_id in "ab"
        for number in range(1, 21)
    ]
    loop = row(compare(results), "loop")
    assert (loop.failures.attempts, loop.failures.rate.tasks) == (20, 2)
    assert loop.contrast == "too_few"
    assert loop.most_tasks_to_win == pytest.approx(1)  # half of each task


def test_an_attempt_that_may_hide_a_behaviour_is_not_compared_even_where_it_shows():
    untold = {"untold_behaviours": ["undone_edit", "cut_output"]}
    comparison = compare(
        [
            attempt(True, "undone_edit", **untold),
            *many(6, True, **untold),
            *many(6, False, **untold),
        ]
    )
    [undone] = shown_behaviours(comparison)
    assert (undone.contrast, undone.successes.of) == ("untold", 0)
    assert format_occurrences(undone) == "at least 1 attempt"
    never, cannot = qualify_behaviours(comparison)
    assert "timed out" in never
    assert "cut short" not in never
    assert cannot == "These trajectories cannot show output that was cut short."


def test_a_question_that_successes_answer_with_yes_is_mended_where_the_answer_is_no():
    results = many(18, False, answer="no") + many(2, False, answer="yes") + many(3, False)
    results += many(6, True, answer="no") + many(18, True, answer="yes")
    comparison = compare(results)
    first = comparison.ranked[0]
    assert (first.question, first.is_clear_fault) == (QUESTION, True)
    assert first.tasks_to_win == pytest.approx(24 * (0.9 - 0.25))
    assert format_occurrences(first) == "20 attempts; no answer for 3"
    assert "yes for only 10% of failures, against 75%" in describe_what_to_fix(comparison)


@pytest.mark.parametrize(
    ("results", "answer"),
    [
        (many(3, True), "Nothing failed."),
        (many(3, False, blame="task"), "Every failure is its task's fault."),
        (many(3, False, "loop"), "There is no success"),
        (many(3, False, "loop") + many(3, True), "too few attempts"),
        (many(3, False, behaviours=None) + many(3, True, behaviours=None), "swe-eval analyze RUN"),
        (many(3, False, behaviours=None, steps=0), "no failure has its steps"),
    ],
)
def test_a_run_with_nothing_to_compare_says_why(results, answer):
    assert answer in describe_what_to_fix(compare(results))


def test_a_share_reads_as_none_or_all_only_if_it_is():
    comparison = compare(many(1, True, "loop") + many(299, True, "timeout") + many(1, False))
    assert format_percent(row(comparison, "loop").successes) == "<1%"
    assert format_percent(row(comparison, "timeout").successes) == ">99%"
    assert format_percent(row(comparison, "loop").failures) == "0%"


def test_a_terminal_that_is_too_narrow_for_the_table_gets_the_same_figures_as_lines():
    results = many(20, False, "timeout") + many(5, True, "timeout") + many(15, False)
    blocks = behaviour_blocks(compare(results + many(60, True)))
    printed = {}
    for width in (80, 200):
        console = open_console(file := io.StringIO())
        console.width = width
        print_blocks(console, blocks)
        printed[width] = file.getvalue()
    assert "20 of 35 (57%)" in printed[200]
    assert "In 57% of failures and 8% of successes, a gap of +49 (+31 to +65)" in printed[80]
    assert "More in failures; could win 15, at most 19" in printed[80]


def test_errors_that_lower_the_score_are_not_passed_over():
    errors = many(6, False, outcome="error", failure=None)
    assert describe_what_to_fix(compare(many(4, True) + errors)) == (
        "Start with the 6 attempts that got no verdict, and so lowered the score. "
        "No graded attempt failed."
    )
    remarks = qualify_behaviours(compare(many(4, True) + many(2, False) + errors))
    assert "Left out, though counted as unresolved: 6 attempts with no verdict." in remarks


def test_a_run_with_no_success_has_no_estimate_of_what_could_be_won():
    loop = row(compare(many(3, False, "loop") + many(9, False)), "loop")
    assert (loop.tasks_to_win, loop.most_tasks_to_win) == (None, 3)


def test_a_gap_that_chance_would_often_give_is_no_lead_but_a_common_mishap_is_named():
    results = many(13, False, "cut_output") + many(7, False)
    results += many(20, True, "cut_output", times=2) + many(20, True)
    assert describe_what_to_fix(compare(results)) == (
        "No behaviour is clearly more common in failures than in successes. The most common "
        "mishap is output that was cut short (53 times in 33 attempts), which costs steps "
        "whatever the outcome."
    )


def test_an_interval_that_leaves_out_zero_never_stands_beside_no_difference():
    results = many(27, False, "loop") + many(7, False) + many(224, True, "loop") + many(21, True)
    loop = row(compare(results), "loop")
    assert loop.difference.high < 0
    assert loop.difference.p_value > 0.05
    assert loop.contrast == "maybe_more_in_successes"


def test_answers_that_failed_their_check_make_the_share_of_yes_a_range():
    failed = Answer(question=QUESTION, model="scripted", answer=None, doubt="failed_check")
    results = many(2, False, answer="yes") + many(4, False, answer="no")
    results += many(4, False, answers=[failed]) + many(2, True, answer="yes")
    _, table, *_ = question_blocks(sum_up_questions(results, []), None)
    assert [cells[-1].text for cells in table.rows] == ["20% to 60%", "100%"]
