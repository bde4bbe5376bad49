"""An analyst's notes on an attempt, as they are stored."""

from datetime import datetime
from pathlib import Path

from swe_eval.analysis.findings import Blame, Category, FlagKind, TargetingVerdict
from swe_eval.util.files import (
    FORMAT_VERSION,
    Many,
    Settings,
    read_json,
    require_written_format,
    validate_fields,
)


class AnalystNote(Settings):
    """What a person says of an attempt. It stands beside our diagnosis, and never replaces it."""

    number: int = 0  # among its attempt's notes, from 1
    text: str = ""
    step: int | None = None
    category: Category | None = None
    blame: Blame | None = None
    targeting: TargetingVerdict | None = None
    dismissed_flag: FlagKind | None = None
    author: str | None = None
    time: datetime | None = None


class StoredNotes(Settings):
    """The content of an attempt's notes.json, which a person may also edit."""

    format: int = FORMAT_VERSION
    notes: Many[AnalystNote] = []


def read_notes_file(path: Path) -> StoredNotes:
    """Read an attempt's notes, however the file was saved. It need not exist."""
    if not path.exists():
        return StoredNotes()
    data = read_json(path, "Correct it in an editor: its notes cannot be worked out again.")
    require_written_format(data, path)
    return validate_fields(StoredNotes, data, path)
