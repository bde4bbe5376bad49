"""A judge's stored answers to users' own questions about an attempt, and which are current."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

import orjson

from swe_eval.trajectory.events import Event, Notice, Reply, ToolResult
from swe_eval.util.files import FORMAT_VERSION, Record

# Why an answer is neither yes nor no.
Doubt = Literal[
    "cannot_tell",  # the judge said so
    "not_yes_or_no",  # the judge said that of the question
    "failed_check",  # the step or the quotation that it gave is not in the trajectory
    "unreadable",  # it did not answer in the form that was asked for
    "not_all_seen",  # it found nothing, but was not shown every step
    "unfinished",  # something was paid for, and then the command stopped or the provider failed
]


class Answer(Record):
    """A judge's answer to one yes/no question about one attempt."""

    question: str
    model: str
    answer: Literal["yes", "no"] | None  # None: there is none that can be counted
    step: int | None = None  # set only if the attempt has that step, and `quote` is in it
    quote: str = ""
    reason: str = ""
    cost_usd: float | None = None
    doubt: Doubt | None = None


class StoredAnswer(Answer):
    """An answer, with what tells whether it is still current and need not be paid for again."""

    trajectory: str  # a digest of the steps that it is about
    request: str  # a digest of what the judge was sent
    dropped: bool = False  # the user took its question out of the reports


class Answers(Record):
    """The file of all the answers that were bought about an attempt, the latest last."""

    format: int = FORMAT_VERSION
    answers: list[StoredAnswer] = []


def digest_steps(events: Iterable[Event]) -> str:
    """Digest what was said and done in a trajectory, leaving out costs, times and ids."""
    digest = hashlib.sha256()
    for event in events:
        match event:
            case Reply():
                calls = [(call.name, call.arguments) for call in event.calls]
                digest.update(orjson.dumps([event.step, event.text, event.reasoning, calls]))
            case ToolResult():
                digest.update(orjson.dumps([event.step, event.output]))
            case Notice():
                digest.update(orjson.dumps([event.step, event.text]))
    return digest.hexdigest()[:16]


def current_answers(stored: Sequence[StoredAnswer], events: Sequence[Event]) -> list[Answer]:
    """Pick the latest answer to each question that is about the trajectory as it is now."""
    if not stored:
        return []
    trajectory = digest_steps(events)
    latest = {
        each.question: each
        for each in stored
        if each.trajectory == trajectory and not each.dropped and each.doubt != "unfinished"
    }
    shown = set(Answer.model_fields)
    return [Answer(**each.model_dump(include=shown)) for each in latest.values()]
