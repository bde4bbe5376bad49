"""Reading a patch with no repository at hand.

`parse_diff` is the only reader. It takes anything, since agents and other tools write patches
that git would refuse, and the functions after it pick out what their callers need.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Literal, NamedTuple

Change = Literal["added", "modified", "deleted"]
# "file" is the first line of a file's header, and "header" one of its lines of names or blobs.
LineKind = Literal["file", "header", "hunk", "added", "removed", "same", "note"]

_GIT_HEADER = "diff --git "
_NO_FILE = "/dev/null"
_MAX_CACHED_BYTES = 1024 * 1024
_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d{1,18})(?:,(\d{1,18}))? \+(\d{1,18})(?:,(\d{1,18}))? @@ ?(.*)")
_INDEX = re.compile(r"index ([0-9a-f]{7,40})\.\.")
_FILE_MODE = re.compile(r" 100\d+$")  # of an ordinary file, and not a link or a submodule
# What `git diff` without --binary writes for a binary file, or `diff -r` with no header at all.
_STUB = re.compile(r"Binary files (.*) differ")
_PIN = re.compile(r"Subproject commit ([0-9a-f]{40})")


class DiffLine(NamedTuple):
    kind: LineKind
    text: str  # with its sign, and without its line end
    number: int | None = None  # in the new file, or in the old one if it is removed


class Hunk(NamedTuple):
    start: int  # its first line, before the change
    heading: str
    lines: list[tuple[str, str]]  # each with its sign: "+", "-" or " "


@dataclass
class DiffPart:
    """What a patch says of one file. A part with no path is text that belongs to none."""

    path: str = ""
    change: Change = "modified"
    renamed_from: str | None = None
    old_blob: str | None = None  # the start of its hash, from an `index` line
    has_file_mode: bool = False
    binary: Literal["stub", "content"] | None = None  # a stub names a file, and has no content
    hunks: list[Hunk] = field(default_factory=list)
    is_well_formed: bool = True  # each hunk has as many lines as it says
    lines: list[DiffLine] = field(default_factory=list)
    source: bytearray = field(default_factory=bytearray)  # as it stands in the patch

    @property
    def changes(self) -> dict[str, Change]:
        if self.renamed_from:
            return {self.renamed_from: "deleted", self.path: "added"}
        return {self.path: self.change} if self.path else {}


def parse_diff(patch: bytes) -> list[DiffPart]:
    """Split a patch into parts, and say what each line is. No line is left out.

    The parts must not be changed, since other callers may be given the same.
    """
    return list(_parse_small(patch)) if len(patch) <= _MAX_CACHED_BYTES else _Parser(patch).parse()


@lru_cache(maxsize=4)  # a diagnosis or an audit asks for the same few again and again
def _parse_small(patch: bytes) -> list[DiffPart]:
    return _Parser(patch).parse()


class _Parser:
    def __init__(self, patch: bytes) -> None:
        self._lines = BytesIO(patch).readlines()  # which ends a line at LF alone
        self._parts = [DiffPart()]
        self._in_git_header = False
        self._old_number = self._new_number = 0  # of the next line of the hunk, on each side
        self._old_left = self._new_left = 0

    def parse(self) -> list[DiffPart]:
        index = 0
        while index < len(self._lines):
            if self._has_names_at(index):
                self._read_names(*self._lines[index : index + 2])
                index += 2
            elif count := self._read_hunk_lines(index):
                index += count
            else:
                self._end_hunk()
                self._read_other_line(self._lines[index])
                index += 1
        self._end_hunk()
        return [part for part in self._parts if part.lines]

    @property
    def _part(self) -> DiffPart:
        return self._parts[-1]

    def _add(self, kind: LineKind, raw: bytes) -> None:
        part = self._part
        part.lines.append(DiffLine(kind, raw.decode(errors="replace").rstrip("\r\n")))
        part.source += raw

    def _has_names_at(self, index: int) -> bool:
        """Tell whether a file's `---` and `+++` lines are here, even in a hunk that miscounts."""
        if not self._lines[index].startswith(b"--- ") or index + 2 >= len(self._lines):
            return False
        if self._old_left == self._new_left == 1:  # they end a hunk, which changes "-- " to "++ "
            return False
        new_name, hunk = self._lines[index + 1 : index + 3]
        return new_name.startswith(b"+++ ") and hunk.startswith(b"@@")

    def _read_names(self, old_line: bytes, new_line: bytes) -> None:
        self._end_hunk()
        if not self._in_git_header:
            self._parts.append(DiffPart())
        self._add("header" if self._in_git_header else "file", old_line)
        self._add("header", new_line)
        self._in_git_header = False
        if self._part.renamed_from:
            return
        old, new = (_as_text(line)[len("--- ") :].split("\t")[0] for line in (old_line, new_line))
        if new == _NO_FILE:
            self._part.path, self._part.change = _path_in_tree(old), "deleted"
        else:
            self._part.path = _path_in_tree(new)
            self._part.change = "added" if old == _NO_FILE else "modified"

    def _read_hunk_lines(self, start: int) -> int:
        """Take lines from `start` on for the open hunk, as long as they can be its. Counts them."""
        part, index = self._part, start
        while (self._old_left > 0 or self._new_left > 0) and index < len(self._lines):
            raw = self._lines[index]
            sign, text = chr(raw[0]), raw.decode(errors="replace").rstrip("\r\n")
            if sign in " \n\r":  # editors strip the space of a blank line
                sign, line = " ", DiffLine("same", text, self._new_number)
            elif sign == "+":
                line = DiffLine("added", text, self._new_number)
            elif sign == "-" and not self._has_names_at(index):
                line = DiffLine("removed", text, self._old_number)
            elif sign == "\\":  # "No newline at end of file"
                line = DiffLine("note", text)
            else:
                break
            part.lines.append(line)
            part.source += raw
            index += 1
            if sign != "\\":
                part.hunks[-1].lines.append((sign, text[1:]))
            if sign in " -":
                self._old_number += 1
                self._old_left -= 1
            if sign in " +":
                self._new_number += 1
                self._new_left -= 1
        return index - start

    def _end_hunk(self) -> None:
        if self._old_left or self._new_left:
            self._part.is_well_formed = False
        self._old_left = self._new_left = 0

    def _read_other_line(self, raw: bytes) -> None:
        text = _as_text(raw)
        if text.startswith(_GIT_HEADER):
            # Both names are the same, or a later line gives them. Either may hold spaces.
            names = text.removeprefix(_GIT_HEADER)
            self._parts.append(DiffPart(_path_in_tree(names[len(names) // 2 + 1 :])))
            self._in_git_header = True
            self._add("file", raw)
        elif hunk := _HUNK.match(raw.decode(errors="replace").rstrip("\r\n")):
            numbers = [int(number) for number in hunk.groups("1")[:4]]
            self._old_number, self._old_left, self._new_number, self._new_left = numbers
            self._part.hunks.append(Hunk(self._old_number, hunk[5], []))
            self._in_git_header = False
            self._add("hunk", raw)
        elif text.startswith("@@"):  # a hunk whose numbers cannot be read
            self._part.is_well_formed = False
            self._add("note", raw)
        elif stub := _STUB.fullmatch(text):
            if not self._in_git_header:
                self._parts.append(_read_stub_names(stub[1]))
            self._part.binary = "stub"
            self._add("note", raw)
            self._parts.append(DiffPart())
            self._in_git_header = False
        elif self._in_git_header:
            _read_git_header_line(text, self._part)
            self._add("header" if text.startswith(("index ", "--- ", "+++ ")) else "note", raw)
        else:
            self._add("note", raw)


def _read_git_header_line(text: str, part: DiffPart) -> None:
    if text.startswith("new file mode"):
        part.change = "added"
    elif text.startswith("deleted file mode"):
        part.change = "deleted"
    elif text.startswith("rename from "):
        part.renamed_from = _unquote(text.removeprefix("rename from "))
    elif text.startswith("rename to "):
        part.path = _unquote(text.removeprefix("rename to "))
    elif text == "GIT binary patch":
        part.binary = "content"
    elif index := _INDEX.match(text):
        part.old_blob = index[1]
    if _FILE_MODE.search(text):
        part.has_file_mode = True


def _read_stub_names(names: str) -> DiffPart:
    """Read "old/x and new/x", where the name may have " and " in it too."""
    words = names.split(" and ")
    half = len(words) // 2
    old, new = (_unquote(" and ".join(side)).strip("'") for side in (words[:half], words[half:]))
    if new == _NO_FILE:
        return DiffPart(old.split("/", 1)[-1], "deleted")
    return DiffPart(new.split("/", 1)[-1], "modified")


def _as_text(line: bytes) -> str:
    """Decode a line that may hold a path, in the way that `paths.storable` does."""
    return line.decode(errors="backslashreplace").rstrip("\r\n")


def _path_in_tree(name: str) -> str:
    """Take off a prefix such as "a/", or one that git's diff.mnemonicPrefix gives."""
    return re.sub(r"^[abciow.]/", "", _unquote(name))


def _unquote(path: str) -> str:
    """Decode an unusual name, which git writes as a C string."""
    if path.startswith('"'):
        with suppress(UnicodeError):
            name = path.strip('"').encode().decode("unicode_escape").encode("latin-1")
            return name.decode(errors="backslashreplace")
    return path


@dataclass
class FileDiff:
    """The lines that a patch has of one file, without their signs."""

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)


@lru_cache(maxsize=4)  # a diagnosis asks for the same few again and again
def read_diff(patch: bytes) -> Mapping[str, FileDiff]:
    """Give the lines of each file whose hunks are well formed, by its path."""
    diffs: dict[str, FileDiff] = {}
    for part in parse_diff(patch):
        if not (part.path and part.is_well_formed):
            continue
        diff = diffs.setdefault(part.path, FileDiff())
        diff.hunks += part.hunks
        by_sign = {"+": diff.added, "-": diff.removed, " ": diff.context}
        for hunk in part.hunks:
            for sign, text in hunk.lines:
                by_sign[sign].append(text)
    return diffs


def changes_in(patch: bytes) -> dict[str, Change]:
    """Say how a patch changes each file, even in hunks that only `patch --fuzz` accepts."""
    return {path: change for part in parse_diff(patch) for path, change in part.changes.items()}


class Stubs(NamedTuple):
    """A patch's "Binary files ... differ" sections, which name a file and hold no content."""

    rest: bytes  # the patch without them
    deleted: list[str]  # which takes no content
    lost: list[str]


def split_stubs(patch: bytes) -> Stubs:
    """Take the binary stubs out of a patch."""
    if b"Binary files " not in patch:
        return Stubs(patch, [], [])
    deleted: list[str] = []
    lost: list[str] = []
    others = []
    for part in parse_diff(patch):
        if part.binary != "stub":
            others.append(part)
        elif part.change == "deleted":
            deleted += part.changes
        else:
            lost += part.changes
    if not (deleted or lost):
        return Stubs(patch, [], [])
    # git refuses a patch of nothing but remarks, such as the "Only in" lines of `diff -r`.
    has_changes = any(part.path or part.hunks for part in others)
    rest = b"".join(part.source for part in others)
    return Stubs(rest if has_changes else b"", deleted, lost)


class PinMove(NamedTuple):
    """A section of a patch that moves a submodule to another commit, adds it or removes it."""

    path: str
    commit: str | None  # None: it is removed
    section: bytes


def pin_moves(patch: bytes) -> list[PinMove]:
    """Find the sections that change which commit a submodule is at."""
    if b"Subproject commit " not in patch:
        return []
    moves = []
    for part in parse_diff(patch):
        lines = part.hunks[0].lines if part.hunks and not part.has_file_mode else []
        pins = {sign: pin[1] for sign, text in lines if (pin := _PIN.match(text))}
        if pins and len(pins) == len(lines):
            moves += [PinMove(path, pins.get("+"), bytes(part.source)) for path in part.changes]
    return moves


def sections(patch: bytes) -> list[bytes]:
    """Cut a patch into pieces that git can apply alone: one for each file, if git wrote it."""
    return [section for section in _SECTION.split(patch) if section.strip()]


def mend_patch(patch: bytes) -> bytes:
    """Undo what editors do to a patch, and change nothing in one that git wrote."""
    # git ends its own header lines with LF, also for CRLF files, so CRLF there is a conversion.
    header = re.search(rb"^\+\+\+ [^\n]*\n", patch, re.MULTILINE)
    header = header or re.search(rb"^diff --git [^\n]*\n", patch, re.MULTILINE)  # as of a rename
    if header and header[0].endswith(b"\r\n"):
        patch = patch.replace(b"\r\n", b"\n")
    return patch + b"\n" if patch and not patch.endswith(b"\n") else patch


def is_garbled(patch: bytes) -> bool:
    """Tell whether colours, indents or odd line ends hide a mended patch's headers from git."""
    return b"+++ " in patch and not re.search(rb"^\+\+\+ [^\r\n]*$", patch, re.MULTILINE)
