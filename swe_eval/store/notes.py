"""An analyst's notes on an attempt, as they are stored."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from swe_eval.analysis.findings import Blame, Category, FlagKind, TargetingVerdict
from swe_eval.util.files import (
    FORMAT_VERSION,
    MAX_JSON_BYTES,
    Many,
    Settings,
    parse_json,
    read_text,
    require_written_format,
    validate_fields,
)

# The fields of a note that correct a diagnosis.
CORRECTIONS = ("category", "blame", "targeting", "dismissed_flag")

_REMEDY = "Correct it in an editor, since notes cannot be worked out again."


class AnalystNote(Settings):
    """What a person says of an attempt. It stands beside our diagnosis, and never replaces it."""

    number: int = 0  # among its attempt's notes, from 1
    text: str = ""
    step: Annotated[int, Field(ge=0)] | None = None
    category: Category | None = None
    blame: Blame | None = None
    targeting: TargetingVerdict | None = None
    dismissed_flag: FlagKind | None = None
    author: str | None = None
    time: datetime | None = None

    @property
    def has_correction(self) -> bool:
        return any(getattr(self, field) for field in CORRECTIONS)


class StoredNotes(Settings):
    """The content of an attempt's notes.json, which a person may also edit."""

    format: int = FORMAT_VERSION
    # No number is used twice, so that one from an old listing cannot remove another's note.
    last_number: int = 0
    notes: Many[AnalystNote] = []

    def with_notes(self, notes: Sequence[AnalystNote]) -> Self:
        """Replace the notes. One with no number of its own gets the next."""
        last = max([self.last_number, 0, *(note.number for note in notes)])
        numbered: dict[int, AnalystNote] = {}
        for note in notes:
            if note.number < 1 or note.number in numbered:
                last += 1
                numbered[last] = note.model_copy(update={"number": last})
            else:
                numbered[note.number] = note
        return self.model_copy(update={"last_number": last, "notes": list(numbered.values())})


def read_notes_file(path: Path) -> StoredNotes:
    """Read an attempt's notes, however the file was saved. It need not exist."""
    if not path.exists():
        return StoredNotes()
    data = parse_json(read_text(path, MAX_JSON_BYTES).encode(), path, _REMEDY)
    require_written_format(data, path)
    stored = validate_fields(StoredNotes, data, path)
    return stored.with_notes(stored.notes)
