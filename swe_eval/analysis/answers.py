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
    "not_all_seen",  # the steps could not all be put before it
    "not_recorded",  # it answered, but some of the attempt's steps are not in the trajectory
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

    @property
    def is_unusable(self) -> bool:
        """Whether the judge failed, as opposed to answering or saying why it cannot."""
        return self.doubt in ("failed_check", "unreadable", "not_all_seen")

    def describe(self) -> str:
        """Say what the answer is, with its evidence."""
        if not self.answer:
            return f"no answer ({(self.doubt or 'unknown').replace('_', ' ')})"
        return f'{self.answer} at step {self.step}, "{self.quote}"' if self.step else self.answer


class StoredAnswer(Answer):
    """An answer, with what tells whether it is still current and need not be paid for again."""

    trajectory: str  # a digest of the steps that it is about
    request: str  # a digest of the question and the judge's settings
    dropped: bool = False  # the user took its question out of the reports
    window: int | None = None  # the judge's, in tokens, as its profile or litellm gave it

    def is_final(self, window: int | None) -> bool:
        """Tell whether it stands if the same is asked again, of that judge with this `window`."""
        if self.doubt == "not_all_seen":
            return window == self.window
        return self.doubt != "unfinished"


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
    """Pick the latest answer to each question that is about the trajectory as it is now.

    A judge's failure does not replace a yes or a no that was paid for earlier.
    """
    if not stored:
        return []
    trajectory = digest_steps(events)
    latest: dict[str, StoredAnswer] = {}
    for each in stored:
        if each.trajectory != trajectory or each.dropped or each.doubt == "unfinished":
            continue
        earlier = latest.get(each.question)
        if not (each.is_unusable and earlier and earlier.answer):
            latest[each.question] = each
    shown = set(Answer.model_fields)
    return [Answer(**latest[question].model_dump(include=shown)) for question in sorted(latest)]
