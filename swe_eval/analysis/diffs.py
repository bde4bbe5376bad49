"""The lines that a patch adds and removes."""

from contextlib import suppress
from dataclasses import dataclass, field

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from swe_eval.tasks.paths import is_source

MIN_DISTINCTIVE_LENGTH = 12


@dataclass
class FileDiff:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)


def read_diff(patch: bytes) -> dict[str, FileDiff]:
    try:
        files = PatchSet.from_string(patch.decode(errors="replace"))
    except UnidiffParseError:
        return {}
    diffs: dict[str, FileDiff] = {}
    for file in files:
        diff = diffs.setdefault(_unquoted(file.path), FileDiff())
        for line in (line for hunk in file for line in hunk):
            kind = (
                diff.added if line.is_added else diff.removed if line.is_removed else diff.context
            )
            kind.append(line.value.rstrip("\r\n"))
    return diffs


def _unquoted(path: str) -> str:
    """git writes an unusual name as a C string."""
    with suppress(UnicodeError):
        if path.startswith('"'):
            name = path.strip('"').encode().decode("unicode_escape").encode("latin-1")
            return name.decode(errors="backslashreplace")
    return path


def distinctive_lines(patch: bytes) -> set[str]:
    """New source lines, without those that are short, imports, or were only moved."""
    diffs = [diff for path, diff in read_diff(patch).items() if is_source(path)]
    old = {line.strip() for diff in diffs for line in diff.removed + diff.context}
    new = {line.strip() for diff in diffs for line in diff.added} - old
    new = {line for line in new if not line.startswith(("import ", "from "))}
    return {line for line in new if len(line) >= MIN_DISTINCTIVE_LENGTH}
