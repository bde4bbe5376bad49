"""Finding a changed file that no longer compiles, and reading errors from test logs."""

import ast
import re
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import product

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Evidence, Failure
from swe_eval.analysis.mentions import COLOUR, same_file
from swe_eval.grading.grade import Grade, SyntaxProblem, TestException
from swe_eval.patch.diff import Hunk, read_diff
from swe_eval.patch.paths import ROOT, is_source
from swe_eval.tasks.formats.swe_bench import START_MARKER
from swe_eval.util.grammars import first_error

MAX_HUNK_LINES = 2000
_TRIMS = sorted(product(range(4), repeat=2), key=sum)
_CONTINUES = re.compile(
    r"^( *)(?:(?:else|try|finally|except\b[^#]*?|case .*|match .*):|el(?=if\b))"
)
_LONG_QUOTE = re.compile(r"(['\"])\1\1")
_SURELY_CODE = re.compile(r"\s*(def|if|for|return|raise|import|self\.\w+ =) ")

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


def syntax_failure(case: AttemptData, grade: Grade) -> Failure | None:
    logged = list(_in_changed_files(case.test_output, grade))
    if any(grade.tests.get(test) == "passed" for test in case.task.fail_to_pass):
        logged = [error for error in logged if error.path.endswith(".py")]  # others may only warn
    for error in [*grade.breaking_errors(case.task.fix), *logged]:
        return _failure(case, error, "no longer compiles", executed=case.was_executed)
    if case.was_executed or case.test_output or not _fits_the_tests(case, grade):
        return None
    for error in _seen_by_the_agent(case, grade):
        return _failure(case, error, "did not compile when the agent last ran it")
    for error in _in_the_diff(case, grade):
        return _failure(case, error, "seems, by its diff, not to compile")
    return None


def _failure(
    case: AttemptData, error: SyntaxProblem, how: str, *, executed: bool = False
) -> Failure:
    step, line = case.step_that_changed(error.path), f", line {error.line}" if error.line else ""
    if (proof := case.valid_proof) and proof.ends_in_its_patch:
        for number, trial in sorted(proof.edits.items(), reverse=True):
            if error.path not in {each.path for each in trial.syntax_errors}:
                break
            step = number
    evidence = [Evidence(step=step, detail=f"{error.path}{line} {how}: {error.message}.")]
    basis = "executed" if executed else "inferred"
    return Failure(category="syntax", basis=basis, evidence=evidence)


def _in_changed_files(output: str, grade: Grade) -> Iterator[SyntaxProblem]:
    for error in compile_errors(output):
        for path in filter(is_source, grade.changes):  # hidden tests replace the agent's
            if same_file(error.path, path) and not error.path.startswith("/tmp/"):
                yield error.model_copy(update={"path": path})


def _fits_the_tests(case: AttemptData, grade: Grade) -> bool:
    """A file that does not compile passes no target test, and takes other tests with it."""
    targets, failing = set(case.task.fail_to_pass), set(grade.failing)
    others = grade.tests.keys() - targets
    return grade.tests.keys() & targets <= failing and bool(not others or others & failing)


def _seen_by_the_agent(case: AttemptData, grade: Grade) -> Iterator[SyntaxProblem]:
    """A script may edit unseen, so only the last command that ran code counts."""
    for action in reversed(case.actions):
        errors = _in_changed_files(action.result.output, grade)
        yield from (error for error in errors if grade.changes[error.path] != "added")
        runs = any(re.match("python|pytest|node|go$|np", c.program) for c in action.commands)
        if (
            runs
            or action.unknown_tool
            or action.undoes_edits
            or any(map(action.writes_to, grade.changes))
        ):
            return


def _in_the_diff(case: AttemptData, grade: Grade) -> Iterator[SyntaxProblem]:
    for path, diff in read_diff(case.patch).items():
        if not path.endswith(".py") or (grade.changes.get(path) != "modified"):
            continue
        for hunk in diff.hunks:
            if len(hunk.lines) <= MAX_HUNK_LINES and (message := hunk_error(hunk)):
                yield SyntaxProblem(
                    path=path, line=None, message=f"{message}, after line {hunk.start}"
                )


def hunk_error(hunk: Hunk) -> str | None:
    """What is wrong with its new lines, if its old ones can be made to parse on their own."""
    signs = "".join(sign for sign, _ in hunk.lines)
    for head, tail in _TRIMS:
        if f"{signs[:head]}{signs[len(signs) - tail :]}".strip():
            continue
        lines = hunk.lines[head : len(signs) - tail]
        old, new = ([text for sign, text in lines if sign != other] for other in "+-")
        # Such quotes may as well end a string that began above.
        is_code = any(map(_SURELY_CODE.match, old)) and not any(map(_LONG_QUOTE.search, old))
        if is_code and not _fragment_error(old):
            return _fragment_error(new)
    return None


def _fragment_error(lines: list[str]) -> str | None:
    code = [x.expandtabs() for x in lines if x.strip() and not x.lstrip().startswith("#")]
    code = [_CONTINUES.sub(lambda m: m[1] + "if 1:" * m[0].endswith(":"), x) for x in code]
    depths = [len(line) - len(line.lstrip()) for line in code] or [0]
    # Blocks that it may be inside of, and a body for one that it opens at its very end.
    outer = sorted(
        {0, *range(0, depths[0], 4), *(d for d in depths if d < depths[0])} - {depths[0]}
    )
    source = "\n".join([*(" " * depth + "if 1:" for depth in outer), *code, ""])
    endings = ("", " " * (depths[-1] + 1) + "pass", " " * depths[-1] + "def f(): pass")
    errors = [_python_error(source + ending) for ending in endings]
    return errors[0] if all(errors) else None


def _python_error(source: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except IndentationError as error:
        return re.sub(r" (after .*)?on line \d+", "", error.msg)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # The task's Python may be older or newer than ours, and the grammar knows them all.
        return "invalid syntax" if first_error("fragment.py", source.encode()) else None
    return None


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
