"""What the overview's cards on the score and on behaviours show, and the filters behind them."""

from collections import defaultdict
from typing import Any, NamedTuple

from swe_eval.report import behaviours_document as wording
from swe_eval.report.behaviours import (
    Among,
    BehaviourComparison,
    ComparedBehaviour,
    compared_among,
    questions_asked,
)
from swe_eval.report.document import shorten
from swe_eval.report.real_score import Points, RealScore
from swe_eval.report.real_score_document import (
    DOUBTS,
    LOSSES,
    REAL_SCORE_HEADING,
    Unmeasured,
    describe_real_score,
    format_other_failures,
    format_points,
    format_undoubted,
    list_unmeasured,
    name_undoubted,
)
from swe_eval.report.report import Report, Summary
from swe_eval.report.terminal import escape_controls
from swe_eval.store.records import AttemptResult
from swe_eval.util.formatting import capitalize

MAX_LINKED_STEPS = 12  # of one behaviour, in the list of attempts
MAX_DETAIL_LENGTH = 200

_AttemptKey = tuple[str, int]


class ScorePart(NamedTuple):
    key: str
    name: str
    points: str
    width: float  # in the bar, where a success with two doubts is drawn once


class ScoreCard(NamedTuple):
    heading: str
    paragraph: str
    parts: list[ScorePart]
    unmeasured: list[Unmeasured]


class BehaviourRow(NamedTuple):
    key: str
    name: str
    occurrences: str
    percents: dict[Among, str]
    contrast: str
    gap: str
    likely: str
    most: str
    compared: ComparedBehaviour


class BehavioursCard(NamedTuple):
    heading: str
    paragraph: str
    rows: list[BehaviourRow]
    remarks: str


def score_card(summary: Summary) -> ScoreCard | None:
    if not summary.real_score:
        return None
    unmeasured = [
        each._replace(subject=capitalize(each.subject)) for each in list_unmeasured(summary)
    ]
    parts = _score_parts(summary.real_score)
    return ScoreCard(REAL_SCORE_HEADING, describe_real_score(summary), parts, unmeasured)


def _score_parts(score: RealScore) -> list[ScorePart]:
    """Split the 100 points for the bar, from those beyond doubt to the plain failures."""
    parts = []
    if score.undoubted.attempts:
        points, width = format_undoubted(score), score.undoubted.points
        parts.append(ScorePart("undoubted", name_undoubted(score), points, width))
    in_doubt = score.successes.points - score.undoubted.points
    counted = sum(part.points for part in score.doubts.values())
    for doubt, part in score.doubts.items():
        width = part.points * in_doubt / counted
        parts.append(ScorePart(doubt, f"on {DOUBTS[doubt]}", format_points(part), width))
    for loss, part in score.losses.items():
        name = f"lost to {LOSSES[loss]}"
        parts.append(ScorePart(loss, name, format_points(part), part.points))
    if (failed := score.other_failures).attempts:
        name = "other failures" if score.losses else "failures"
        parts.append(ScorePart("failed", name, format_other_failures(score), failed.points))
    return parts


def behaviours_card(comparison: BehaviourComparison) -> BehavioursCard | None:
    if not (paragraph := wording.describe_what_to_fix(comparison)):
        return None
    questions = sorted(each.question for each in comparison.ranked if each.question)
    rows = [
        BehaviourRow(
            each.kind or question_key(questions.index(each.question or "")),
            capitalize(wording.name_behaviour(each)),
            wording.format_occurrences(each),
            {
                "failures": wording.format_percent(each.failures),
                "successes": wording.format_percent(each.successes),
            },
            wording.CONTRASTS[each.contrast],
            wording.format_gap(each),
            *wording.format_wins(each),
            each,
        )
        for each in wording.shown_behaviours(comparison)
    ]
    remarks = " ".join(wording.qualify_behaviours(comparison))
    return BehavioursCard(wording.BEHAVIOURS_HEADING, paragraph, rows, remarks)


def question_key(position: int) -> str:
    """Name a question in an address by its place among the run's questions, sorted."""
    return f"question_{position + 1}"


def filter_fields(report: Report) -> dict[_AttemptKey, dict[str, Any]]:
    """Give each attempt's values for the filters that the cards' links set."""
    questions = questions_asked(report.attempts)
    score = report.summary.real_score
    parts: dict[str, Points] = {}
    if score:
        parts = {"undoubted": score.undoubted, "failed": score.other_failures}
        parts |= {str(name): part for name, part in [*score.doubts.items(), *score.losses.items()]}
    in_parts = _keys_by_attempt(parts)
    unchecked = _keys_by_attempt({str(k): v for k, v in score.unchecked.items()} if score else {})
    fields = {}
    for result, scored in zip(report.attempts, report.scored_attempts(), strict=False):
        key = (result.task_id, result.attempt)
        fields[key] = {
            "score": in_parts[key],
            "unchecked": unchecked[key],
            "among": compared_among(result, scored),
            "behaviours": _behaviours_of(result),
            "untold": result.untold_behaviours,
            "answers": _answers_of(result, questions),
        }
    return fields


def _keys_by_attempt(parts: dict[str, Points]) -> defaultdict[_AttemptKey, list[str]]:
    keys = defaultdict(list)
    for name, part in parts.items():
        for attempt in part.attempts:
            keys[attempt].append(name)
    return keys


def _evidence(text: str, steps: list[int]) -> dict[str, Any]:
    return {
        "text": escape_controls(shorten(text, MAX_DETAIL_LENGTH)),
        "steps": steps[:MAX_LINKED_STEPS],
        "more": max(len(steps) - MAX_LINKED_STEPS, 0),
    }


def _behaviours_of(result: AttemptResult) -> dict[str, dict[str, Any]]:
    return {
        each.kind: _evidence(each.detail, each.steps[: each.count])
        for each in result.behaviours or ()
    }


def _answers_of(result: AttemptResult, questions: list[str]) -> dict[str, dict[str, Any]]:
    answers = {}
    for each in result.answers:
        evidence = _evidence(each.reason, [] if each.step is None else [each.step])
        key = question_key(questions.index(each.question))
        answers[key] = evidence | {"answer": each.answer or "no answer"}
    return answers
