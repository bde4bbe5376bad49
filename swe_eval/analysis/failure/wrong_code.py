"""Failures of a well-formed patch: in the wrong file, across files, or in the right place."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.failure.syntax import compile_errors
from swe_eval.analysis.findings import Category, Evidence, Failure, FailureKind
from swe_eval.analysis.mentions import same_file
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import FileDiff, read_diff
from swe_eval.patch.paths import is_source
from swe_eval.util.formatting import join_truncated

# What code raises when something that it calls or imports has changed shape.
_INTERFACE_ERRORS = (
    "TypeError",
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
)
_BOOKKEEPING = re.compile(r"(\.lock|-lock\.(json|yaml)|go\.sum|(^|/)CHANGE(S|LOG)\.\w+)$")
_COMMENT = re.compile(r"\s*($|#(?![a-z!])|//(?!go:))")

_NAME = r"(?:async |export |default )*(?:def|class|func(?: \([^()]*\))?|function\*?) +(\w+)"
_DEFINITION = re.compile(rf"\s*{_NAME}")
_NEAR_LINES = 20


class _Break(NamedTuple):
    path: str
    error: str
    tests: int  # 0: it does not compile


def wrong_code_failure(case: AttemptData, grade: Grade) -> Failure:
    sources = case.task.fix_sources
    changed = [path for path, how in grade.changes.items() if _is_code(case, path, how)]
    step = case.step_that_wrote(*changed or grade.changes)
    if not case.task.has_gold_patch:
        detail = (
            f"Changed {join_truncated(changed or grade.changes)}. The task has no gold patch, so "
            "whether those are the right files is withheld."
        )
        evidence = [Evidence(step=step, detail=detail)]
        return Failure(category="unclassified", basis="inferred", evidence=evidence)

    def found(category: Category, kind: FailureKind | None, detail: str, executed: bool) -> Failure:
        evidence = [Evidence(step=step, detail=f"{detail}.")]
        basis = "executed" if executed else "inferred"
        return Failure(category=category, kind=kind, basis=basis, evidence=evidence)

    if not any(path in grade.changes for path in sources):
        names = join_truncated(changed or grade.changes)
        detail = f"Changed {names}; the fix is in {join_truncated(sources)}"
        return found("wrong_file", None, detail + _what_it_knew(case), False)
    if broken := next(_broken_elsewhere(case, grade), None):
        detail = _describe_break(case, changed, broken)
        return found("multi_file_semantic", "broken_caller", detail, case.was_executed)
    needed, proof = _needed(case), case.valid_proof
    kind, tests = _how_tests_went(case, grade)
    others = [path for path in changed if path not in needed]
    also = f", and also changed {join_truncated(others)}" if others else ""
    if len(needed) > 1 or (proof and proof.completed):
        kind, detail = _across_files(case, changed, needed, also)
        # A file that the fix creates may serve only the fix's own way of doing it.
        spans = len(set(needed).intersection(case.task.files_to_find)) > 1 or kind == "missed_file"
        return found("multi_file_semantic", kind, detail + tests, bool(proof) and spans)
    step = case.step_that_wrote(*[path for path in needed if path in changed] or changed)
    detail = _within_file(case, changed, needed[0]) + also * (needed[0] in changed) + tests
    executed = case.was_executed and bool(grade.tests)
    return found("single_file_semantic", kind, detail, executed)


def _is_code(case: AttemptData, path: str, how: str) -> bool:
    return path in case.task.fix_sources or (how != "added" and is_source(path))


def _needed(case: AttemptData) -> list[str]:
    """With no proof, the files in which the fix changes more than comments and records."""
    sources, fix = case.task.fix_sources, read_diff(case.gold_patch)
    if proof := case.valid_proof:
        return [path for path in sources if path in proof.needed] or proof.needed
    idle = {path for path, diff in fix.items() if diff.hunks and not any(_code_of(diff))}
    idle |= set(filter(_BOOKKEEPING.search, sources))
    return [path for path in sources if path not in idle] or sources


def _what_it_knew(case: AttemptData) -> str:
    """A better search helps an agent that never got there, and not one that turned back."""
    if case.has_gaps:
        return ""
    targets = case.task.files_to_find
    edits = [a.step for a in case.actions if any(map(a.writes_to, targets))]
    if edits and any(action.undoes_edits for action in case.actions if action.step >= edits[0]):
        return f", where its edit of step {edits[0]} did not stay"
    for step, path in ((a.step, p) for a in case.actions for p in targets if a.refers_to(p)):
        if len(case.task.fix_sources) > 1:
            return f"; it looked at {path} in step {step} and left it alone"
        return f", which it looked at in step {step} and left alone"
    return ", which none of its commands names" if case.actions and targets else ""


def _broken_elsewhere(case: AttemptData, grade: Grade) -> Iterator[_Break]:
    def is_elsewhere(path: str) -> bool:
        return is_source(path) and not any(same_file(path, p) for p in grade.changes)

    regressed = [test for test in grade.failing if test not in case.task.fail_to_pass]
    errors = [e for e in grade.exceptions if e.exception in _INTERFACE_ERRORS]
    for raised in errors:
        if raised.path and is_elsewhere(raised.path):
            there = {e.test for e in errors if e.path == raised.path}
            # A test goes by its id, its bare name or, if it was never collected, its file.
            there |= {test.rpartition("::")[2] for test in there}
            if tests := sum(bool({t, t.partition("::")[0]} & there) for t in regressed):
                yield _Break(raised.path, f"{raised.exception}: {raised.message}", tests)
    for error in compile_errors(case.test_output) if regressed else ():
        is_ours = error.path.endswith(".go") or not re.match(
            r"/|.*\.py$|.*node_modules", error.path
        )
        if is_ours and is_elsewhere(error.path):
            yield _Break(error.path.lstrip("/"), error.message, 0)


def _describe_break(case: AttemptData, changed: list[str], broken: _Break) -> str:
    tests = "1 test that passed now fails" if broken.tests == 1 else None
    tests = tests or f"{broken.tests} tests that passed now fail"
    effect = f"{tests} there" if broken.tests else "it no longer compiles"
    effect += f" ({broken.error.rstrip('.')})"
    for path, diff in read_diff(case.patch).items():
        before, after = defined_in(diff.removed), defined_in(diff.added)
        for name in (n for n in re.findall(r"\w+", broken.error) if before.get(n) != after.get(n)):
            if name in before:
                deed = "Changed the signature of" if name in after else "Removed or renamed"
                return f"{deed} {name} in {path} and left its caller in {broken.path}; {effect}"
    return f"Changed {join_truncated(changed)} and broke code in {broken.path}; {effect}"


def _across_files(
    case: AttemptData, changed: list[str], needed: list[str], also: str
) -> tuple[FailureKind, str]:
    proof, missed = case.valid_proof, [path for path in needed if path not in changed]
    if not missed:
        which = "that the fix needs" if proof else "of the fix"
        return (
            "wrong_logic",
            f"Changed every file {which} ({join_truncated(needed)}){also}, and still fails",
        )
    detail = (
        f"Changed {join_truncated(changed)}, but not {join_truncated(missed)}, which the reference "
    )
    if not (proof and proof.completed):
        return "missed_file", f"{detail}changes"
    if proof.completed.resolved:
        return "missed_file", f"{detail}needs (with that added, its patch passes)"
    return "wrong_logic", f"{detail}needs (with that added, its patch still fails)"


def _within_file(case: AttemptData, changed: list[str], path: str) -> str:
    if path not in changed:
        names = join_truncated(changed)
        return f"Changed {names}, but not {path}, the one file of the fix that counts"
    if not case.has_patch:
        return f"Changed {path}, the file of the fix"
    own, fix = (read_diff(p).get(path, FileDiff()) for p in (case.patch, case.gold_patch))
    ours, theirs = places_of(own), places_of(fix)
    if not ours or not theirs:
        return f"Changed {path}, the file of the fix, but not as the fix does"
    if not (shared := [place for place in ours if is_near(place, theirs)]):
        return f"Changed {path} at {ours[0]}, while the fix is at {theirs[0]}"
    if missed := [place for place in theirs if not is_near(place, ours)]:
        return f"Changed {path} at {shared[0]}, but not at {missed[0]}, which the fix changes too"
    how = "just as" if _code_of(own) == _code_of(fix) else "but not as"
    return f"Changed {path} at {shared[0]}, {how} the fix does"


def _code_of(diff: FileDiff) -> tuple[str, ...]:
    sides = ([x for x in lines if not _COMMENT.match(x)] for lines in (diff.added, diff.removed))
    return tuple("\n".join(map(str.rstrip, lines)) for lines in sides)


def _how_tests_went(case: AttemptData, grade: Grade) -> tuple[FailureKind | None, str]:
    was_stopped = grade.ending in ("timed_out", "out_of_memory", "out_of_disk")
    if not grade.failing or grade.forged or was_stopped:
        return None, ""
    targets = set(case.task.fail_to_pass)
    still = len(targets.intersection(grade.failing))
    broken = len(grade.failing) - still
    said = f"{len(targets) - still} of {len(targets)} target tests pass"
    if broken:
        return "other_tests_broken", f"; {said}, and it broke {broken} that passed"
    return "no_target_passes" if still == len(targets) else "some_targets_pass", f"; {said}"


class ChangeSite(NamedTuple):
    line: int  # before the change
    scope: str | None  # a hunk's heading may name a function that has already ended

    def __str__(self) -> str:
        return f"line {self.line}" + (f" (near {self.scope})" if self.scope else "")


def defined_in(lines: Iterable[str]) -> dict[str, str]:
    """The first line of each function or class, by its name."""
    return {found[1]: line.strip() for line in lines if (found := _DEFINITION.match(line))}


def places_of(diff: FileDiff) -> list[ChangeSite]:
    """Where each run of changed lines begins, the longest first."""
    runs = sorted(_runs(diff), key=lambda run: -run[0])
    return [place for _, place in runs]


def is_near(one: ChangeSite, others: Iterable[ChangeSite]) -> bool:
    return any(abs(one.line - other.line) <= _NEAR_LINES for other in others)


def _runs(diff: FileDiff) -> Iterator[tuple[int, ChangeSite]]:
    for hunk in diff.hunks:
        line, above, signs = hunk.start, [hunk.heading], "".join(s for s, _ in hunk.lines) + " "
        for number, (sign, text) in enumerate(hunk.lines):
            if sign != " " and signs[number - 1] == " ":
                length = signs.index(" ", number) - number
                first = next((t for _, t in hunk.lines[number:][:length] if t.strip()), text)
                yield length, ChangeSite(line, _scope(above, first))
            if sign != "+":
                line += 1
                above.append(text)


def _scope(above: list[str], changed: str) -> str | None:
    depth = len(changed) - len(changed.lstrip())
    for line in reversed(above):
        if line.strip(" \t)]:") and (indent := len(line) - len(line.lstrip())) < depth:
            if found := _DEFINITION.match(line):
                return found[1]
            depth = indent
    return None
