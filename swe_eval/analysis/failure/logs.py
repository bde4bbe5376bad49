"""Errors as compilers and test runners print them. A log can be forged, so it only explains."""

import re
from collections.abc import Iterator, Sequence

from swe_eval.grading.grade import SyntaxProblem, TestException
from swe_eval.tasks.benchmark import START_MARKER
from swe_eval.tasks.paths import ROOT

MAX_ERRORS = 200
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FILE = r"(?P<file>[\w@./+-]{1,500}"
_COMPILERS = {  # by a word that its output cannot lack
    "Error: ": (
        r'File "(?P<file>[^"\n]{1,500})", line (?P<line>\d+)\n(?:.*\n){0,3}?'
        r"(?:E +)?(?:Syntax|Indentation|Tab)Error: (?P<message>.*)"
    ),
    ".go:": rf'(?:^|"Output":"){_FILE}\.go):(?P<line>\d+):\d+: (?P<message>(?:(?!\\n").)*)',
    "SyntaxError: ": (
        rf"^(?:# )?(?:file://)?{_FILE}\.[cm]?[jt]s):(?P<line>\d+)\n(?:.*\n){{1,3}}?"
        r"(?:# )?SyntaxError: (?P<message>.*)"
    ),
    "SyntaxError: /": rf"SyntaxError: {_FILE}): (?P<message>.{{1,300}}) \((?P<line>\d+):\d+\)$",
    "error TS": rf"^\s*{_FILE})[(:](?P<line>\d+)[,:]\d+(?:\):| -) error (?P<message>TS.*)",
}
_HEADING = re.compile(r"^(?:_+ (\S.*?\S) _+|(?:ERROR|FAIL): (\w+ \([\w.]+\)).*|={4,} .*)$", re.M)
_FRAME = re.compile(r'^(?: *File "([^"\n]+)", line \d+|([\w./-]+\.py):\d+:(?: in | \w+$| $))', re.M)
_RAISED = re.compile(r"^(?:E +)?(?:\w+\.)*(\w*(?:Error|Exception))(?:: (.*))?$", re.MULTILINE)


def compile_errors(log: str) -> list[SyntaxProblem]:
    """Each with its path as it was printed, less the repository's root."""
    text, found = _of_tests(log), list[SyntaxProblem]()
    for word, pattern in _COMPILERS.items():
        for error in re.finditer(pattern, text, re.MULTILINE) if word in text else ():
            path, line = _in_tree(error["file"]), int(error["line"][:9])
            message = error["message"][:300].strip().rstrip(".")
            found.append(SyntaxProblem(path=path, line=line, message=message))
    return list(dict.fromkeys(found))[:MAX_ERRORS]


def exceptions_in(log: str, failing: Sequence[str]) -> list[TestException]:
    """Of pytest, unittest, and Django's and SymPy's runners."""
    ids = {_short(test): test for test in failing}
    found = []
    for title, text in _tracebacks(_of_tests(log)):
        test = ids.get(_short(title)) or title.removeprefix("ERROR collecting ")
        paths = [_in_tree(whole or short) for whole, short in _FRAME.findall(text)]
        inside = [p for p in paths if p[0] not in "/<." and "-packages/" not in p]
        for exception, message in _RAISED.findall(text)[-1:]:
            where = {"test": test, "path": inside[-1] if inside else None}
            found.append(TestException(exception=exception, message=message[:300], **where))
    return found[:MAX_ERRORS]


def _tracebacks(text: str) -> Iterator[tuple[str, str]]:
    parts = _HEADING.split(text.replace("\n_ _ _", "\n"))  # pytest's rule between two frames
    for ruled, labelled, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if title := ruled or labelled:
            yield title, body.partition("\n---------- Captured")[0]


def _short(test: str) -> str:
    """A test's name within its file, which is all that a heading gives."""
    return re.sub(r"^\S+\.py::?", "", test).replace("::", ".")


def _of_tests(log: str) -> str:
    return _COLOUR.sub("", log.partition(START_MARKER)[2] or log).replace("\r\n", "\n")


def _in_tree(path: str) -> str:
    return path.removeprefix(f"{ROOT}/").removeprefix("/app/").removeprefix("./") or "/"
