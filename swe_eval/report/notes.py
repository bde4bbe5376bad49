"""Analysts' notes in words, and the counts of a run's diagnoses with their corrections applied."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from swe_eval.analysis.findings import Blame, Category, FlagKind, TargetingVerdict
from swe_eval.report.document import shorten
from swe_eval.store.notes import AnalystNote
from swe_eval.store.records import AttemptResult
from swe_eval.util.files import Record
from swe_eval.util.formatting import pluralize

MAX_CELL_LENGTH = 32_000  # a spreadsheet's cell holds little more


class NoteCounts(Record):
    """How many notes a run has, and its diagnoses as they are with the corrections applied."""

    notes: int = 0
    attempts: int = 0  # that have a note
    corrections: int = 0  # diagnoses to which an analyst gives another value than ours
    corrected_attempts: int = 0
    cleared_successes: int = 0  # that have flags, all of which an analyst has dismissed
    failures: dict[Category, int] = {}
    blame: dict[Blame, int] = {}
    targeting: dict[TargetingVerdict, int] = {}
    flags: dict[FlagKind, int] = {}


class NoteView(NamedTuple):
    """A note as it is shown with its attempt."""

    number: int
    step: int | None
    signature: str  # its author and day, as far as they are known
    corrections: list[str]  # a sentence for each
    text: str

    @property
    def title(self) -> str:
        return f"Analyst's note {self.number}"

    def heading(self, *, with_step: bool = True) -> str:
        at = f" at step {self.step}" if with_step and self.step is not None else ""
        return f"{self.title}{at}" + (f" ({self.signature})" if self.signature else "")

    def lines(self) -> list[str]:
        """Give it for a terminal. The indent keeps its text from passing for a line of ours."""
        body = [*self.corrections, *self.text.splitlines()]
        return [f"{self.heading()}:", *(f"  {line}" for line in body)]

    def __str__(self) -> str:
        return " ".join([f"{self.heading()}:", *self.corrections, *self.text.split()])


def view_notes(result: AttemptResult) -> list[NoteView]:
    """Put an attempt's notes into words, each correction beside our own diagnosis."""
    views = []
    for position, note in enumerate(result.notes):
        day = note.time.date().isoformat() if note.time else ""
        signature = ", ".join(filter(None, [" ".join((note.author or "").split()), day]))
        corrections = list(_describe_corrections(note, result.notes[position + 1 :], result))
        views.append(NoteView(note.number, note.step, signature, corrections, note.text))
    return views


def _describe_corrections(
    note: AnalystNote, later: Sequence[AnalystNote], result: AttemptResult
) -> Iterator[str]:
    for field, ours in _our_diagnoses(result).items():
        if not (theirs := getattr(note, field)):
            continue
        said = f"{field.capitalize()}: {theirs}"
        if newer := [each.number for each in later if getattr(each, field)]:
            yield f"{said} (replaced by note {newer[-1]})."
        elif ours is None:
            yield f"{said} (not applied, since the outcome is now {result.outcome})."
        elif theirs == ours:
            yield f"{said}, as swe-eval says."
        else:
            yield f"{said}, where swe-eval says {ours}."
    if flag := note.dismissed_flag:
        is_gone = flag not in result.dismissed_flags
        yield f"Dismisses the flag {flag}" + (", which it no longer has." if is_gone else ".")


def _our_diagnoses(result: AttemptResult) -> dict[str, str | None]:
    failure = result.failure
    return {
        "category": failure.category if failure else None,
        "blame": failure.blame if failure else None,
        "targeting": result.targeting.verdict,
    }


def _count_corrections(result: AttemptResult) -> int:
    theirs = (result.corrected_category, result.corrected_blame, result.corrected_targeting)
    pairs = zip(theirs, _our_diagnoses(result).values(), strict=True)
    return sum(given not in (None, ours) for given, ours in pairs) + len(result.dismissed_flags)


def sum_up_notes(results: Sequence[AttemptResult]) -> NoteCounts:
    """Count the notes, and count the diagnoses again with each correction in place of ours."""
    noted = [result for result in results if result.notes]
    corrections = [_count_corrections(result) for result in noted]
    failures = Counter(r.corrected_category or r.failure.category for r in results if r.failure)
    blames = Counter(r.corrected_blame or r.failure.blame for r in results if r.failure)
    verdicts = Counter(r.corrected_targeting or r.targeting.verdict for r in results)
    flags = Counter(kind for r in results for kind in {flag.kind for flag in r.standing_flags})
    return NoteCounts(
        notes=sum(len(result.notes) for result in noted),
        attempts=len(noted),
        corrections=sum(corrections),
        corrected_attempts=sum(map(bool, corrections)),
        cleared_successes=sum(
            r.outcome == "resolved" and bool(r.flags) and not r.standing_flags for r in noted
        ),
        failures={category: failures[category] for category in get_args(Category)},
        blame={blame: blames[blame] for blame in get_args(Blame)},
        targeting={verdict: verdicts[verdict] for verdict in get_args(TargetingVerdict)},
        flags={kind: flags[kind] for kind in get_args(FlagKind)},
    )


def note_columns(result: AttemptResult) -> dict[str, Any]:
    """Give an attempt's notes and corrections as cells of the CSV report."""
    return {
        "notes": shorten(" | ".join(map(str, view_notes(result))), MAX_CELL_LENGTH) or None,
        "corrected_category": result.corrected_category,
        "corrected_blame": result.corrected_blame,
        "corrected_targeting": result.corrected_targeting,
        "dismissed_flags": " ".join(result.dismissed_flags),
    }


def describe_note_counts(counts: NoteCounts) -> str:
    """Say how many notes there are, as in '3 notes on 2 attempts, with 1 correction'."""
    text = f"{pluralize(counts.notes, 'note')} on {pluralize(counts.attempts, 'attempt')}"
    if counts.corrections:
        text += f", with {pluralize(counts.corrections, 'correction')}"
    return text
