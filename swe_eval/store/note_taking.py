"""Adding, listing and removing an analyst's notes. None of it waits for a batch or for analysis."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, get_args

from swe_eval.analysis.findings import Blame, Category, FlagKind, TargetingVerdict
from swe_eval.errors import InputError
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.notes import CORRECTIONS, AnalystNote
from swe_eval.store.records import AttemptResult
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import AnyPath
from swe_eval.util.formatting import pluralize, suggestion
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact_api_keys

MAX_TEXT_LENGTH = 10_000
MAX_NAME_LENGTH = 100


def add_note(
    run: AnyPath,
    task: str,
    text: str = "",
    *,
    attempt: int = 1,
    step: int | None = None,
    category: str | None = None,
    blame: str | None = None,
    targeting: str | None = None,
    dismiss_flag: str | None = None,
    by: str | None = None,
) -> AnalystNote:
    """Record a note on an attempt, or a correction of its diagnosis, and give what was stored.

    A correction is shown beside the diagnosis, which stays as it is. `by` names the author.
    """
    author = " ".join(_check_text(by or "", option("by"), MAX_NAME_LENGTH).split())
    note = AnalystNote(
        text=_check_text(text, "The note", MAX_TEXT_LENGTH),
        category=_choose("category", category, get_args(Category)),
        blame=_choose("blame", blame, get_args(Blame)),
        targeting=_choose("targeting", targeting, get_args(TargetingVerdict)),
        dismissed_flag=_choose("dismiss_flag", dismiss_flag, get_args(FlagKind)),
        author=author or None,
        time=datetime.now(UTC).replace(microsecond=0),
    )
    if not (note.text or note.has_correction):
        raise InputError(
            f"The note is empty. Give its text, or a correction such as {option('blame', 'task')}."
        )
    folder = RunFolder.open(run)
    record, stored = folder.find(task, attempt)
    with stored.locking_notes():
        folder.find(task, attempt)  # a batch may have discarded it while we waited
        result = result_of(folder, record, stored)
        _check_correction(note, result)
        if step is not None:
            _check_step(step, result)
        stored.save_notes([*result.notes, note.model_copy(update={"step": step})])
        return stored.notes()[-1]


def read_notes(
    run: AnyPath, task: str | None = None, *, attempt: int | None = None
) -> list[AttemptResult]:
    """List the attempts that have notes: in a whole run, or only those at one `task`."""
    folder = RunFolder.open(run)
    if task is None:
        tasks = folder.tasks()
    elif attempt is None and task in folder.task_ids():
        tasks = {task: folder.task(task)}
    else:  # find says what is wrong with the task or the number
        tasks = {task: folder.find(task, attempt or 0)[0]}
    results = (
        result_of(folder, record, stored)
        for task_id, record in tasks.items()
        for stored in folder.attempts(task_id)
        if attempt in (None, stored.number) and stored.notes_path.exists()
    )
    return [result for result in results if result.notes]


def remove_note(run: AnyPath, task: str, number: int, *, attempt: int = 1) -> AnalystNote:
    """Remove one of an attempt's notes, with any correction that it makes, and give it."""
    _, stored = RunFolder.open(run).find(task, attempt)
    with stored.locking_notes():
        removed = _find_note(stored, number)
        stored.save_notes([note for note in stored.notes() if note.number != number])
    return removed


def withdraw_correction(run: AnyPath, task: str, number: int, *, attempt: int = 1) -> AnalystNote:
    """Take the correction out of a note, and keep its text. Gives the note as it was."""
    _, stored = RunFolder.open(run).find(task, attempt)
    with stored.locking_notes():
        old = _find_note(stored, number)
        if not old.has_correction:
            raise InputError(
                f"Note {number} of {task} #{attempt} corrects nothing, so there is nothing to "
                "withdraw. You can remove the note."
            )
        plain = old.model_copy(update=dict.fromkeys(CORRECTIONS))
        notes = (plain if note.number == number else note for note in stored.notes())
        stored.save_notes([note for note in notes if note is not plain or note.text])
    return old


def _find_note(attempt: AttemptFolder, number: int) -> AnalystNote:
    notes = {note.number: note for note in attempt.notes()}
    if number not in notes:
        has = ", ".join(map(str, notes)) or "none"
        raise InputError(
            f"{attempt.task_id} #{attempt.number} has no note {number!r}. It has {has}."
        )
    return notes[number]


def _check_text(text: object, name: str, limit: int) -> str:
    """Give text as it is to be stored, or raise InputError."""
    if not isinstance(text, str):
        raise InputError(f"{name} must be text. Put it in quotes.")
    if len(text) > limit:
        raise InputError(
            f"{name} has {len(text):,} characters, and the limit is {limit:,}. Shorten it."
        )
    if re.search("[\ud800-\udfff]", text):  # which is how Python passes on such bytes
        raise InputError(f"{name} has bytes that are not UTF-8. Convert it, or type it again.")
    return redact_api_keys(text.replace("\r\n", "\n").strip())


def _choose(name: str, given: object, choices: Iterable[str]) -> Any:
    """Give the choice that was typed, also as a page writes it, with spaces."""
    if given is None:
        return None
    word = re.sub(r"[\s-]+", "_", str(given)[:MAX_NAME_LENGTH].strip().lower())
    if word not in choices:
        raise InputError(
            f"{option(name)}: there is no {word!r}.{suggestion(word, choices)} "
            f"Choose from: {', '.join(choices)}."
        )
    return word


def _check_correction(note: AnalystNote, result: AttemptResult) -> None:
    """Raise InputError if the attempt lacks the diagnosis that the note corrects."""
    name = f"{result.task_id} #{result.attempt}"
    if (note.category or note.blame) and not result.failure:
        field = "category" if note.category else "blame"
        raise InputError(
            f"{option(field)}: only an unresolved attempt has one, and the outcome of {name} is "
            f"{result.outcome}. Leave it out, and say what you found in the note's text."
        )
    flags = dict.fromkeys(flag.kind for flag in result.flags)
    if note.dismissed_flag and note.dismissed_flag not in flags:
        raise InputError(
            f"{option('dismiss_flag')}: {name} has no flag {note.dismissed_flag}. "
            f"It has {', '.join(flags) or 'none'}."
        )


def _check_step(step: object, result: AttemptResult) -> None:
    if type(step) is not int or not (result.steps and 0 <= step <= result.steps):
        remedy = "Name one of them, or 0 for the prompt" if result.steps else "Leave it out"
        raise InputError(
            f"{option('step', step)}: {result.task_id} #{result.attempt} has "
            f"{pluralize(result.steps, 'step')}. {remedy}."
        )
