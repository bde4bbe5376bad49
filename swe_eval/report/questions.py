"""The answers to users' own questions: their totals, their columns, and how they are printed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from swe_eval.analysis.answers import Answer, Doubt, StoredAnswer
from swe_eval.report.document import Block, Heading, Paragraph, make_table
from swe_eval.report.scoring import sum_costs
from swe_eval.store.records import AttemptResult
from swe_eval.util.files import Record
from swe_eval.util.formatting import dollars, pluralize

_DOUBTS: dict[Doubt, str] = {
    "cannot_tell": "the judge could not tell",
    "not_yes_or_no": "the judge found it no yes/no question",
    "failed_check": "the step or quotation failed the check",
    "unreadable": "the reply could not be read",
    "not_all_seen": "the judge could not read all the steps",
    "not_recorded": "some steps are not on record",
}
# Each column's name begins with one of these. None of ours has a colon, and none begins a formula.
_COLUMNS = {
    "answer": "answer",
    "answer_step": "step",
    "answer_quote": "quote",
    "answer_reason": "reason",
}


class AnswerCounts(Record):
    """How a question was answered for a group of attempts."""

    yes: int
    no: int
    no_answer: int
    not_asked: int

    @property
    def total(self) -> int:
        return self.yes + self.no + self.no_answer + self.not_asked


class QuestionSummary(Record):
    """A question's answers over a run. docs/formats.md describes each field."""

    question: str
    judges: dict[str, int]  # how many of the current answers each gave
    failures: AnswerCounts
    successes: AnswerCounts
    others: AnswerCounts  # errors, and attempts with no verdict
    doubts: dict[Doubt, int]
    without_trajectory: int
    unfinished: int
    cost_usd: float | None  # also of answers that are no longer current


def sum_up_questions(
    results: Sequence[AttemptResult], paid: Sequence[StoredAnswer]
) -> list[QuestionSummary]:
    """Total the current answers to each question, and the cost of all that were `paid` for."""
    not_asked = Counter(result.why_not_asked for result in results)
    summaries = []
    for question in sorted({answer.question for result in results for answer in result.answers}):
        answers = [answer for result in results if (answer := _answer_to(question, result))]
        summaries.append(
            QuestionSummary(
                question=question,
                judges=Counter(answer.model for answer in answers),
                failures=_count(question, (r for r in results if r.outcome == "unresolved")),
                successes=_count(question, (r for r in results if r.outcome == "resolved")),
                others=_count(question, (r for r in results if not r.is_graded)),
                doubts=dict(Counter(a.doubt for a in answers if a.doubt).most_common()),
                without_trajectory=not_asked["no_trajectory"],
                unfinished=not_asked["unfinished"],
                cost_usd=sum_costs([each.cost_usd for each in paid if each.question == question]),
            )
        )
    return summaries


def _answer_to(question: str, result: AttemptResult | None) -> Answer | None:
    return next((a for a in result.answers if a.question == question), None) if result else None


def _count(question: str, results: Iterable[AttemptResult]) -> AnswerCounts:
    answers = (_answer_to(question, result) for result in results)
    counts = Counter((each.answer or "no_answer") if each else "not_asked" for each in answers)
    return AnswerCounts(**{name: counts[name] for name in AnswerCounts.model_fields})


def answer_columns(
    questions: Iterable[QuestionSummary], result: AttemptResult | None = None
) -> dict[str, Any]:
    """Give an attempt's values in each question's columns, by the columns' names."""
    values = {}
    for each in questions:
        answer = _answer_to(each.question, result)
        for column, field in _COLUMNS.items():
            values[f"{column}: {each.question}"] = getattr(answer, field, None) or None
    return values


def question_blocks(
    questions: Sequence[QuestionSummary], total_cost: float | None
) -> Iterator[Block]:
    """Show how each question was answered among failures and among successes."""
    headers = ("Among", "Yes", "No", "No answer", "Not asked", "Share of yes")
    for each in questions:
        groups = {"Failures": each.failures, "Successes": each.successes, "Not graded": each.others}
        has_failed_checks = "failed_check" in each.doubts
        rows = [
            (
                name,
                counts.yes,
                counts.no,
                counts.no_answer,
                counts.not_asked,
                _share(counts, has_failed_checks),
            )
            for name, counts in groups.items()
            if counts.total
        ]
        yield Heading(each.question)
        yield make_table(headers, rows, numeric=headers[1:])
        yield from _remarks(each)
    shown_cost = sum_costs([each.cost_usd for each in questions])
    if total_cost and (len(questions) > 1 or dollars(total_cost) != dollars(shown_cost)):
        yield Paragraph(f"\nAll questions about this run have cost {dollars(total_cost)}.", "quiet")


def _share(counts: AnswerCounts, has_failed_checks: bool) -> str:
    """Write the share of yes. Failed checks are mostly yeses, so with any it is a range."""
    answered = counts.yes + counts.no
    if not answered:
        return ""
    least = most = f"{counts.yes / answered:.0%}"
    if has_failed_checks:
        asked = answered + counts.no_answer
        least, most = f"{counts.yes / asked:.0%}", f"{(counts.yes + counts.no_answer) / asked:.0%}"
    return least if least == most else f"{least} to {most}"


def _remarks(summary: QuestionSummary) -> Iterator[Paragraph]:
    if summary.doubts:
        doubts = (f"{_DOUBTS[doubt]} ({count})" for doubt, count in summary.doubts.items())
        yield Paragraph(f"No answer: {'; '.join(doubts)}.")
    if summary.doubts.get("failed_check"):
        yield Paragraph("A range runs from each missing answer being no to each being yes.")
    reasons = {"no trajectory": summary.without_trajectory, "not finished": summary.unfinished}
    if any(reasons.values()):
        counted = (f"{reason} ({count})" for reason, count in reasons.items() if count)
        yield Paragraph(f"Cannot be asked: {'; '.join(counted)}.")
    judges = [f"{name} ({pluralize(n, 'attempt')})" for name, n in summary.judges.items()]
    cost = "an unknown cost" if summary.cost_usd is None else dollars(summary.cost_usd)
    yield Paragraph(f"Judged by {' and '.join(judges)}, for {cost}.", "quiet")


def describe_answer(answer: Answer) -> str:
    """Put a question and its answer into words, for an attempt's findings."""
    word = answer.answer.capitalize() if answer.answer else "No answer"
    if answer.doubt in ("cannot_tell", "not_yes_or_no"):
        word += f": {_DOUBTS[answer.doubt]}"
    quote = f'The step has: "{answer.quote}"' if answer.quote else ""
    parts = (answer.question, f"{word}.", answer.reason, quote, f"(judged by {answer.model})")
    return " ".join(filter(None, parts))
