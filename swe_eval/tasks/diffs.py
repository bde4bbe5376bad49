"""Reading a patch with no repository at hand."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

Change = Literal["added", "modified", "deleted"]

_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_NAMES = re.compile(r"^--- ([^\t\n]++).*\n\+\+\+ ([^\t\n]++).*\n@@", re.MULTILINE)
_RENAME = re.compile(r"^rename from (.+)\nrename to (.+)$", re.MULTILINE)
# No path is so long, and unidiff takes quadratic time over such a line.
_LONG_HEADER = re.compile(r"^(?:diff --git |Binary files? ).{2000,}", re.MULTILINE)


class Hunk(NamedTuple):
    start: int  # its first line, before the change
    heading: str
    lines: list[tuple[str, str]]  # each with its sign: "+", "-" or " "


@dataclass
class FileDiff:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)


def sections(patch: bytes) -> list[bytes]:
    """One for each file, if git wrote it."""
    return [section for section in _SECTION.split(patch) if section.strip()]


@lru_cache(maxsize=4)  # a diagnosis asks for the same few again and again
def read_diff(patch: bytes) -> Mapping[str, FileDiff]:
    """The lines of each file whose hunks are well formed."""
    diffs: dict[str, FileDiff] = {}
    for section in sections(mend_patch(patch)):
        text = _LONG_HEADER.sub("", section.decode(errors="replace"))
        with suppress(UnidiffParseError, ValueError):  # a line number of thousands of digits
            for file in PatchSet.from_string(text):
                diff = diffs.setdefault(_unquoted(file.path), FileDiff())
                kinds = {"+": diff.added, "-": diff.removed, " ": diff.context}
                for hunk in file:
                    lines = [
                        (x.line_type, x.value.rstrip("\r\n")) for x in hunk if x.line_type in kinds
                    ]
                    diff.hunks.append(Hunk(hunk.source_start, hunk.section_header, lines))
                    for sign, text in lines:
                        kinds[sign].append(text)
    return diffs


def changes_in(patch: bytes) -> dict[str, Change]:
    """By its headers alone, since `patch --fuzz` accepts hunks that no parser does."""
    changes: dict[str, Change] = {}
    for section in sections(mend_patch(patch)):
        text = section.decode(errors="backslashreplace")
        header, line = text.partition("\n@@")[0], text.partition("\n")[0]
        if renamed := _RENAME.search(header):
            changes |= {_unquoted(renamed[1]): "deleted", _unquoted(renamed[2]): "added"}
        elif names := _NAMES.findall(text):
            for old, new in names:
                if new == "/dev/null":
                    changes[_in_tree(old)] = "deleted"
                else:
                    changes[_in_tree(new)] = "added" if old == "/dev/null" else "modified"
        elif line.startswith("diff --git "):  # empty, binary, or only its mode has changed
            both = line.removeprefix("diff --git ")
            new, gone = "\nnew file mode" in header, "\ndeleted file mode" in header
            path = _in_tree(both[len(both) // 2 + 1 :])
            changes[path] = "added" if new else "deleted" if gone else "modified"
    return changes


def _in_tree(name: str) -> str:
    return re.sub(r"^[abciow.]/", "", _unquoted(name))


def _unquoted(path: str) -> str:
    """git writes an unusual name as a C string."""
    with suppress(UnicodeError):
        if path.startswith('"'):
            name = path.strip('"').encode().decode("unicode_escape").encode("latin-1")
            return name.decode(errors="backslashreplace")
    return path


def mend_patch(patch: bytes) -> bytes:
    """Undo what editors do to a patch, and change nothing in one that git wrote."""
    # git ends its own header lines with LF, also for CRLF files, so CRLF there is a conversion.
    header = re.search(rb"^\+\+\+ [^\n]*\n", patch, re.MULTILINE)
    header = header or re.search(rb"^diff --git [^\n]*\n", patch, re.MULTILINE)  # as of a rename
    if header and header[0].endswith(b"\r\n"):
        patch = patch.replace(b"\r\n", b"\n")
    return patch + b"\n" if patch and not patch.endswith(b"\n") else patch
