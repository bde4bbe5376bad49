"""A changed file that no longer compiles, by the best evidence that there is."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import product

from swe_eval.analysis.case import Case
from swe_eval.analysis.failure.logs import compile_errors
from swe_eval.analysis.findings import Evidence, Failure
from swe_eval.analysis.mentions import same_file
from swe_eval.grading.grade import Grade, SyntaxProblem
from swe_eval.grading.grammars import first_error
from swe_eval.tasks.diffs import Hunk, read_diff
from swe_eval.tasks.paths import is_source

MAX_HUNK_LINES = 2000
_TRIMS = sorted(product(range(4), repeat=2), key=sum)
_CONTINUES = re.compile(
    r"^( *)(?:(?:else|try|finally|except\b[^#]*?|case .*|match .*):|el(?=if\b))"
)
_LONG_QUOTE = re.compile(r"(['\"])\1\1")
_SURELY_CODE = re.compile(r"\s*(def|if|for|return|raise|import|self\.\w+ =) ")


def syntax_failure(case: Case, grade: Grade) -> Failure | None:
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


def _failure(case: Case, error: SyntaxProblem, how: str, *, executed: bool = False) -> Failure:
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


def _fits_the_tests(case: Case, grade: Grade) -> bool:
    """A file that does not compile passes no target test, and takes other tests with it."""
    targets, failing = set(case.task.fail_to_pass), set(grade.failing)
    others = grade.tests.keys() - targets
    return grade.tests.keys() & targets <= failing and bool(not others or others & failing)


def _seen_by_the_agent(case: Case, grade: Grade) -> Iterator[SyntaxProblem]:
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


def _in_the_diff(case: Case, grade: Grade) -> Iterator[SyntaxProblem]:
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
