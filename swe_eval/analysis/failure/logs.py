"""Errors as compilers and test runners print them. A log can be forged, so it only explains."""

import re
from collections import deque
from collections.abc import Iterator, Sequence

from swe_eval.analysis.mentions import COLOUR
from swe_eval.grading.grade import SyntaxProblem, TestException
from swe_eval.tasks.benchmark import START_MARKER
from swe_eval.tasks.paths import ROOT

MAX_ERRORS = 200
_FILE = r"(?P<file>[\w@./+-]{1,500}"
_COMPILERS = {  # by a word that its output cannot lack
    "Error: ": (
        r'File "(?P<file>[^"\n]{1,500})", line (?P<line>\d+)\n(?:.*\n){0,3}?'
        r"(?:E +)?(?:Syntax|Indentation|Tab)Error: (?P<message>.*)"
    ),
    ".go:": rf'(?:^|"Output":"){_FILE}\.go):(?P<line>\d+):\d+: (?P<message>(?:(?!\\n").)*)',
    "SyntaxError: ": (
        rf"^(?:# )?(?:file://)?{_FILE}\.[cm]?[jt]s):(?P<line>\d+)\n(?!.*\bthrow )"
        r"(?:.*\n){1,3}?"
        r"(?:# )?SyntaxError: (?P<message>.*)"
    ),
    "SyntaxError: /": rf"SyntaxError: {_FILE}): (?P<message>.{{1,300}}) \((?P<line>\d+):\d+\)$",
    "error TS": rf"^[ \t]*{_FILE})[(:](?P<line>\d+)[,:]\d+(?:\):| -) error (?P<message>TS.*)",
}
# go test also runs some of vet's checks, on code that does compile.
_VET = re.compile(r"\bformat (%|string)| call (has|needs)|^(redundant|suspect) |string of one rune")
_HEADING = re.compile(r"^(?:_+ (\S.*?\S) _+|(?:ERROR|FAIL): (\w+ \([\w.]+\)).*|={4,} .*)$", re.M)
_FRAME = re.compile(r'^(?: *File "([^"\n]+)", line \d+|([\w./-]+\.py):\d+:(?: in | \w+$| $))', re.M)
_RAISED = re.compile(
    r"^(?:E +)?(?:\w+\.)*(\w*(?:Error|Exception))(?:: (.*))?$|^E +(assert .*)", re.MULTILINE
)


def compile_errors(log: str) -> list[SyntaxProblem]:
    """Each with its path as it was printed, less the repository's root."""
    text, found = _of_tests(log), list[SyntaxProblem]()
    for word, pattern in _COMPILERS.items():
        for error in re.finditer(pattern, text, re.MULTILINE) if word in text else ():
            path, line = _in_tree(error["file"]), int(error["line"][:9])
            message = error["message"][:300].strip().rstrip(".")
            if error["file"].startswith("./") and path.endswith(".go"):  # within the package
                above = text[max(error.start() - 5000, 0) : error.start()]
                path = "/".join([*re.findall(r"(?m)(?<=^#) \S+", above)[-1:], path]).replace(
                    " ", "/"
                )
            if not _VET.search(message):
                found.append(SyntaxProblem(path=path, line=line, message=message))
    return list(dict.fromkeys(found))[:MAX_ERRORS]


def exceptions_in(log: str, failing: Sequence[str]) -> list[TestException]:
    """Of pytest, unittest, and Django's and SymPy's runners."""
    ids = {_short(test): test for test in failing}
    text = _of_tests(log)
    blocks = [(ids.get(_short(title), title), body) for title, body in _tracebacks(text)]
    found = [raised for test, body in blocks if (raised := _raised(test, body))]
    if not blocks and (crash := _raised("", text)):  # before any test, as in an import
        found = [crash.model_copy(update={"test": test}) for test in failing[:MAX_ERRORS]]
    return found[:MAX_ERRORS]


def _raised(test: str, text: str) -> TestException | None:
    if not (last := deque(_RAISED.finditer(text), maxlen=1)):
        return None
    paths = [_in_tree(whole or short) for whole, short in _FRAME.findall(text)]
    inside = [path for path in paths if path[0] not in "/<." and "-packages/" not in path]
    return TestException(
        test=test.removeprefix("ERROR collecting "),
        exception=last[0][1] or "AssertionError",
        message=(last[0][2] or last[0][3] or "")[:300],
        path=inside[-1] if inside else None,
    )


def _tracebacks(text: str) -> Iterator[tuple[str, str]]:
    parts = _HEADING.split(text.replace("\n_ _ _", "\n"))  # pytest's rule between two frames
    for ruled, labelled, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if title := ruled or labelled:
            yield title, body.partition("\n---------- Captured")[0]


def _short(test: str) -> str:
    """A test's name within its file, which is all that a heading gives."""
    return re.sub(r"^\S+\.py::?", "", test).replace("::", ".")


def _of_tests(log: str) -> str:
    return COLOUR.sub("", log.partition(START_MARKER)[2] or log).replace("\r\n", "\n")


def _in_tree(path: str) -> str:
    return path.removeprefix(f"{ROOT}/").removeprefix("/app/").removeprefix("./") or "/"
