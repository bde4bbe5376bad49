"""Finding a changed file that no longer compiles."""

import re
from collections.abc import Iterator
from itertools import product

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.failure.compilers import build_error, compile_errors
from swe_eval.analysis.findings import Evidence, Failure
from swe_eval.analysis.mentions import same_file
from swe_eval.grading.grade import Grade, SyntaxProblem
from swe_eval.patch.diff import FileDiff, Hunk, read_diff
from swe_eval.patch.paths import is_source
from swe_eval.util.grammars import first_error, has_grammar, new_error, parse_with_ast

MAX_HUNK_LINES = 2000
MAX_FILE_LENGTH = 1_000_000
# How many lines of context to drop from the start and the end of a hunk, the fewest first.
_TRIMS = sorted(product(range(4), repeat=2), key=sum)
_CONTINUES = re.compile(
    r"^( *)(?:(?:else|try|finally|except\b[^#]*?|case .*|match .*):|el(?=if\b))"
)
_LONG_QUOTE = re.compile(r"(['\"])\1\1")
_SURELY_CODE = re.compile(r"\s*(def|if|for|return|raise|import|self\.\w+ =) ")


def syntax_failure(attempt: AttemptData, grade: Grade) -> Failure | None:
    """Diagnose a changed file that does not compile, from the best evidence that there is."""
    logged = list(_errors_in_changed_files(attempt.test_output, grade))
    targets = attempt.task.fail_to_pass if attempt.task.is_known else grade.tests
    if any(grade.tests.get(test) == "passed" for test in targets):
        logged = [error for error in logged if error.path.endswith(".py")]  # others may only warn
    if errors := [*grade.breaking_errors(attempt.task.fix), *logged]:
        return _as_failure(attempt, errors[0], "no longer compiles", executed=attempt.was_executed)
    if grade.ending == "build_failed" and (said := build_error(attempt.test_output)):
        # As when a changed header breaks another file, or the linker misses a function.
        step = attempt.step_that_changed(*grade.changes)
        evidence = [Evidence(step=step, detail=f"The project no longer builds: {said}.")]
        return Failure(category="syntax", basis="executed", evidence=evidence)
    if attempt.was_executed or attempt.test_output or not _fits_the_tests(attempt, grade):
        return None
    if error := next(_errors_seen_by_agent(attempt, grade), None):
        return _as_failure(attempt, error, "did not compile when the agent last ran it")
    if error := next(_errors_in_diff(attempt, grade), None):
        return _as_failure(attempt, error, "seems, by its diff, not to compile")
    return None


def _as_failure(
    attempt: AttemptData, error: SyntaxProblem, how: str, *, executed: bool = False
) -> Failure:
    step = attempt.step_that_changed(error.path)
    line = f", line {error.line}" if error.line else ""
    proof = attempt.valid_proof
    if proof and proof.ends_in_its_patch:  # go back to the step since which it has been broken
        for number, tree in sorted(proof.edits.items(), reverse=True):
            if error.path not in {each.path for each in tree.syntax_errors}:
                break
            step = number
    evidence = [Evidence(step=step, detail=f"{error.path}{line} {how}: {error.message}.")]
    basis = "executed" if executed else "inferred"
    return Failure(category="syntax", basis=basis, evidence=evidence)


def _errors_in_changed_files(output: str, grade: Grade) -> Iterator[SyntaxProblem]:
    for error in compile_errors(output):
        for path in filter(is_source, grade.changes):  # hidden tests replace the agent's
            if same_file(error.path, path) and not error.path.startswith("/tmp/"):
                yield error.model_copy(update={"path": path})


def _fits_the_tests(attempt: AttemptData, grade: Grade) -> bool:
    """Tell whether the results are those of a file that does not compile.

    Such a file passes no target test, and takes other tests with it.
    """
    targets, failing = set(attempt.task.fail_to_pass), set(grade.failing)
    others = grade.tests.keys() - targets
    no_target_passes = (grade.tests.keys() & targets) <= failing
    return no_target_passes and (not others or not others.isdisjoint(failing))


def _errors_seen_by_agent(attempt: AttemptData, grade: Grade) -> Iterator[SyntaxProblem]:
    """Read the errors that the agent was shown since it last changed anything.

    A script may edit unseen, so only the last command that ran code counts.
    """
    for action in reversed(attempt.actions):
        errors = _errors_in_changed_files(action.result.output, grade)
        yield from (error for error in errors if grade.changes[error.path] != "added")
        runs = any(re.match("python|pytest|node|go$|np", c.program) for c in action.commands)
        edits = action.undoes_edits or any(map(action.writes_to, grade.changes))
        if runs or edits or action.unknown_tool:
            return


def _errors_in_diff(attempt: AttemptData, grade: Grade) -> Iterator[SyntaxProblem]:
    for path, diff in read_diff(attempt.patch).items():
        change = grade.changes.get(path)
        is_used = change == "modified" or (change == "added" and path in attempt.task.fix)
        if is_used and is_source(path) and (error := _whole_file_error(path, diff)):
            yield error
        if not path.endswith(".py") or change != "modified":
            continue
        for hunk in diff.hunks:
            if len(hunk.lines) > MAX_HUNK_LINES:
                continue
            if message := hunk_error(hunk):
                yield SyntaxProblem(
                    path=path, line=None, message=f"{message}, after line {hunk.start}"
                )


def _whole_file_error(path: str, diff: FileDiff) -> SyntaxProblem | None:
    """Parse a file that the patch writes anew, so that its diff has all of it."""
    if len(diff.hunks) != 1 or diff.hunks[0].start > 1 or not has_grammar(path):
        return None
    lines = diff.hunks[0].lines
    if not lines or lines[-1][0] == " ":  # more of the file may follow
        return None
    old, new = ("\n".join(text for sign, text in lines if sign != other) for other in "+-")
    if len(old) + len(new) > MAX_FILE_LENGTH:
        return None
    if not path.endswith(".py"):
        error = new_error(path, old.encode(), new.encode())
        return SyntaxProblem(path=path, line=error[0], message=error[1]) if error else None
    if _python_error(old) or not (message := _python_error(new)):
        return None
    if len(diff.added) == 1 and len(diff.removed) > 1 and not diff.context:
        message += f", in the one line that replaces its {len(diff.removed)}"
    return SyntaxProblem(path=path, line=None, message=message)


def hunk_error(hunk: Hunk) -> str | None:
    """Say what is wrong with a hunk's new lines, if its old ones can be parsed on their own."""
    signs = "".join(sign for sign, _ in hunk.lines)
    for head, tail in _TRIMS:
        end = len(signs) - tail
        drops_a_change = any(sign != " " for sign in signs[:head] + signs[end:])
        if drops_a_change:
            continue
        lines = hunk.lines[head:end]
        old = [text for sign, text in lines if sign != "+"]
        new = [text for sign, text in lines if sign != "-"]
        # Such quotes may as well end a string that began above.
        is_code = any(map(_SURELY_CODE.match, old)) and not any(map(_LONG_QUOTE.search, old))
        if is_code and not _fragment_error(old):
            return _fragment_error(new)
    return None


def _fragment_error(lines: list[str]) -> str | None:
    """Say why some lines of Python do not parse, whatever blocks they may be in."""
    code = [
        _CONTINUES.sub(_as_plain_if, line.expandtabs())
        for line in lines
        if line.strip() and not line.lstrip().startswith("#")
    ]
    depths = [len(line) - len(line.lstrip()) for line in code] or [0]
    # Blocks that it may be inside of, and a body for one that it opens at its very end.
    outer = sorted({*range(0, depths[0], 4), *(depth for depth in depths if depth < depths[0])})
    source = "\n".join([*(" " * depth + "if 1:" for depth in outer), *code, ""])
    endings = (" " * (depths[-1] + 1) + "pass", " " * depths[-1] + "def f(): pass")
    error = _python_error(source)
    return error if error and all(_python_error(source + ending) for ending in endings) else None


def _as_plain_if(clause: re.Match[str]) -> str:
    """Turn `else:` and the like into `if 1:`, and `elif` into `if`, since they may stand alone."""
    indent = clause[1]
    return f"{indent}if 1:" if clause[0].endswith(":") else indent


def _python_error(source: str) -> str | None:
    try:
        parse_with_ast(source)
    except IndentationError as error:
        return re.sub(r" (after .*)?on line \d+", "", error.msg)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # The task's Python may be older or newer than ours, and the grammar knows them all.
        return "invalid syntax" if first_error("fragment.py", source.encode()) else None
    return None
