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
# What `git diff` without --binary writes for a binary file, or `diff -r` with no header at all.
_STUB = re.compile(
    rb"^(?P<header>diff --git .*\n"
    rb"(?:(?:old|new|deleted|copy|rename|(?:dis)?similarity|index) .*\n)*+)?"
    rb"Binary files (?P<names>.*) differ\r?(?:\n|\Z)",
    re.MULTILINE,
)
_PIN = re.compile(
    rb"^@@ .*\n(?=[-+]Subproject commit [0-9a-f]{40})(?:-Subproject .*\n)?"
    rb"(?:\+Subproject commit ([0-9a-f]{40}))?",
    re.MULTILINE,
)


class PinMove(NamedTuple):
    """A section of a patch that moves a submodule to another commit, adds it or removes it."""

    path: str
    commit: str | None  # None: it is removed
    section: bytes


class Stubs(NamedTuple):
    """A patch's "Binary files ... differ" sections, which name a file and hold no content."""

    rest: bytes  # the patch without them
    deleted: list[str]  # which takes no content
    lost: list[str]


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


def split_stubs(patch: bytes) -> Stubs:
    """Take the binary stubs out of a patch."""
    deleted: list[str] = []
    lost: list[str] = []
    for stub in _STUB.finditer(patch):
        if stub["header"]:
            changes = changes_in(stub["header"])
        else:
            changes = _change_between(stub["names"].decode(errors="backslashreplace"))
        if set(changes.values()) == {"deleted"}:
            deleted += changes
        else:
            lost += changes
    if not (deleted or lost):
        return Stubs(patch, [], [])
    rest = _STUB.sub(b"", patch)
    # git refuses a patch of nothing but remarks, such as the "Only in" lines of `diff -r`.
    has_changes = re.search(rb"^(diff --git |@@ )", rest, re.MULTILINE)
    return Stubs(rest if has_changes else b"", deleted, lost)


def _change_between(names: str) -> dict[str, Change]:
    """Read "old/x and new/x", where the name may have " and " in it too."""
    parts = names.split(" and ")
    half = len(parts) // 2
    old, new = (_unquoted(" and ".join(p)).strip("'") for p in (parts[:half], parts[half:]))
    if new == "/dev/null":
        return {old.split("/", 1)[-1]: "deleted"}
    return {new.split("/", 1)[-1]: "modified"}


def pin_moves(patch: bytes) -> list[PinMove]:
    """Find the sections that change which commit a submodule is at."""
    if b"Subproject commit " not in patch:
        return []
    return [
        PinMove(path, pin[1].decode() if pin[1] else None, section)
        for section in sections(patch)
        if (pin := _PIN.search(section)) and not re.search(rb" 100\d+\n", section[: pin.start()])
        for path in changes_in(section)
    ]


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
