"""Reading Python's tracebacks, as the interpreter and pytest print them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from swe_eval.patch.paths import ROOT

MAX_MESSAGE_LINES = 200
MAX_CODE_LINES = 12

_PYTHON_FRAME = re.compile(r' *File "([^"]{1,500})", line (\d{1,9})(?:, in (\S+))?')
_SHORT_FRAME = re.compile(r"(\S{1,500}):(\d{1,9}): in (\S+)$")
_LONG_FRAME_END = re.compile(r"(\S{1,500}\.\w+):(\d{1,9}):(?: \w*)?$")
_FUNCTION = re.compile(r"\s+(?:async )?def (\w+)")
_EXCEPTION = re.compile(r"((?:[\w<>]+\.){0,20}_?[A-Za-z]\w*)(?::(?: (.*))?)?$")
_UNDERLINE = re.compile(r"[\s^~]*$")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
TRACEBACK = "Traceback (most recent call last):"
_UNITTEST_IMPORT = "Failed to import test module"


@dataclass
class Frame:
    """One call in a traceback."""

    path: str  # from the repository's root, if it is in there
    line: int | None = None
    function: str = ""
    code: str = ""  # which may be only one line of a longer statement

    @property
    def is_in_project(self) -> bool:
        is_installed = "-packages/" in self.path or "node_modules/" in self.path
        return not (self.path.startswith(("/", "<", "../")) or is_installed)


@dataclass
class Raised:
    """An exception, with the calls that led to it, the outermost first."""

    exception: str = ""  # without its module
    message: str = ""  # which may have several lines
    frames: list[Frame] = field(default_factory=list)


def relative_path(path: str) -> str:
    """Take the repository's root off a path that a log prints."""
    return path.removeprefix(f"{ROOT}/").removeprefix("/app/").removeprefix("./") or "/"


def read_chain(lines: Iterable[str]) -> list[Raised]:
    """Read an exception, after those that were being handled when it was raised."""
    parts: list[list[str]] = [[]]
    for line in lines:
        if line.startswith(_CHAINED):
            parts.append([])
        elif _UNITTEST_IMPORT in line:  # the real error follows, as the message of this one
            parts[-1] = []
        else:
            parts[-1].append(line)
    chain = (_read_pytests(part) or _read_pythons(part) for part in parts)
    return [raised for raised in chain if raised]


def _read_pythons(lines: list[str]) -> Raised | None:
    frames: list[Frame] = []
    for number, line in enumerate(lines):
        if frame := _PYTHON_FRAME.match(line):
            frames.append(Frame(relative_path(frame[1]), int(frame[2]), frame[3] or ""))
        elif frames and line.startswith("    "):
            _add_code(frames[-1], line)
        elif frames and (found := _EXCEPTION.match(line)):
            message = [found[2] or "", *lines[number + 1 : number + MAX_MESSAGE_LINES]]
            return Raised(found[1].rpartition(".")[2], "\n".join(message).strip(), frames)
    return None


def _read_pytests(lines: list[str]) -> Raised | None:
    """Read pytest's short or long style. The long one gives a frame's place after its code."""
    frames: list[Frame] = []
    said: list[str] = []
    unplaced = Frame("")
    showing: Frame | None = None  # whose code the indented lines are
    for line in lines:
        if line == "E" or line.startswith("E  "):
            said.append(line[1:])
            showing = None
        elif short := _SHORT_FRAME.match(line):
            showing = Frame(relative_path(short[1]), int(short[2]), short[3])
            frames.append(showing)
        elif end := _LONG_FRAME_END.match(line):
            unplaced.path, unplaced.line = relative_path(end[1]), int(end[2])
            frames.append(unplaced)
            unplaced, showing = Frame(""), None
        elif line.startswith(">  "):
            showing = unplaced
            _add_code(showing, line[1:])
        elif showing and line.startswith("    "):
            _add_code(showing, line)
        elif not unplaced.function and (function := _FUNCTION.match(line)):
            unplaced.function = function[1]
        else:
            showing = None
    if not said or not (frames or lines[0].startswith(("E  ", "file "))):
        return None
    indent = len(said[0]) - len(said[0].lstrip())
    if _PYTHON_FRAME.match(said[0]):  # a syntax error, which begins with its place
        indent -= 2
    said = [line[min(indent, len(line) - len(line.lstrip())) :] for line in said]
    if _PYTHON_FRAME.match(said[0]) and (inner := _read_pythons(said)):
        return Raised(inner.exception, inner.message, frames + inner.frames)
    first, rest = said[0], said[1:MAX_MESSAGE_LINES]
    if found := _EXCEPTION.match(first):
        exception, first = found[1].rpartition(".")[2], found[2] or ""
    else:
        exception = "AssertionError" if first.startswith("assert ") else "Error"
    return Raised(exception, "\n".join([first, *rest]).strip(), frames)


def _add_code(frame: Frame, line: str) -> None:
    if not _UNDERLINE.match(line) and frame.code.count("\n") < MAX_CODE_LINES:
        frame.code = f"{frame.code}\n{line.strip()}".lstrip()
