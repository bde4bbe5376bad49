"""Whose fault a failure was: the agent's, the task's or the environment's.

The rules are tried in order, from what is proved to what is only likely. Nothing is the agent's
fault by default: where no rule holds, the blame is unknown.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.audit.runs import describe_outcomes, is_often_solved, is_seldom_solved
from swe_eval.analysis.failure.failed_attempt import FailedAttempt
from swe_eval.analysis.failure.logs import TestFailure
from swe_eval.analysis.findings import (
    NO_VERDICT,
    NO_VERDICT_REASON,
    PROBABLY,
    Blame,
    Category,
    Failure,
)
from swe_eval.analysis.mentions import has_token
from swe_eval.grading.grade import GOLD_FAILS, Grade
from swe_eval.patch.diff import read_diff
from swe_eval.patch.paths import is_source, is_test
from swe_eval.patch.same_code import has_same_code, other_test_changes
from swe_eval.tasks.audit import Audit
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import stop_of
from swe_eval.util.formatting import join_truncated, pluralize

MAX_QUOTED_LENGTH = 120
MIN_DISTINCTIVE_MESSAGE = 20  # characters
MIN_OLD_TESTS = 3  # with fewer, that all of them fail says little

# What the agent did, in the categories that leave no patch worth judging.
_CONDUCT: dict[Category, str] = {
    "context_overflow": "It filled the model's window before it was done.",
    "agent_crashed": "Its program crashed.",
    "agent_hung": "Its program hung.",
    "tool_use": "Its calls or its patch did not work.",
    "syntax": "It left code that does not compile.",
    "budget_exhausted": "It reached a limit before it was done.",
    "no_patch": "It submitted no fix.",
}
_OUTAGES = {
    StopReason.MODEL_ERROR: "an error of the model's provider",
    StopReason.PROVIDER_REJECTED: "a refusal by the model's provider",
    StopReason.SANDBOX_ERROR: "an error of its sandbox",
}
_MACHINE_ERROR = re.compile(
    r"Temporary failure in name resolution|Name or service not known|Network is unreachable"
    r"|No route to host|Max retries exceeded|No space left on device|Cannot allocate memory"
    r"|HTTP Error (403|429|50[234])|\b50[234] (Server Error|Service|Bad Gateway|Gateway)"
    r"|CERTIFICATE_VERIFY_FAILED|urlopen error|no such host|\b(ENOTFOUND|EAI_AGAIN)\b"
)
_USES_NETWORK = re.compile(r"httpbin|\b(urlopen|requests\.(get|post)|http\.Get)\(['\"]https?://")
_TESTS_NOT_INSTALLED = re.compile(r"^error: (\S+): already exists in working directory", re.M)
_MISSING_NAME = re.compile(
    r"(?:(?:cannot import name|has no attribute|No module named|an export named"
    r"|unexpected keyword argument) '|^undefined: "
    r"|^(?=[\w.]+ is not a (?:function|constructor)))([\w.]+)"
)
_LITERAL = re.compile(r"""(?<![\w.])\d+(?:\.\d+)?|"([^"\n]+)"|'([^'\n]+)'""")


class Blamed(NamedTuple):
    blame: Blame
    reason: str


def assign_blame(attempt: AttemptData, grade: Grade, failure: Failure) -> Failure:
    """Give a failure its blame, and the reason for that."""
    proof = attempt.valid_proof
    if attempt.is_imported and proof and proof.grade:  # which says more than a bare verdict
        grade = proof.grade
    audit = attempt.task.audit or Audit(content_hash="")
    case = FailedAttempt(attempt, grade, failure.category, audit)
    blamed = next(filter(None, (rule(case) for rule in _RULES)), None) or _unknown(case)
    return failure.model_copy(update={"blame": blamed.blame, "blame_reason": blamed.reason})


def _forged(case: FailedAttempt) -> Blamed | None:
    if case.grade.forged or case.grade.overruled_by:
        return Blamed("agent", "Its patch interferes with the tests or their results.")
    return None


def _passes_here(case: FailedAttempt) -> Blamed | None:
    if (proof := case.attempt.proof) and proof.doubt_kind == "patch_passes":
        reason = (
            "Its patch passes when it is tested again, so a test is flaky or a machine differs."
        )
        return Blamed("environment", reason)
    return None


def _broken_task(case: FailedAttempt) -> Blamed | None:
    """Blame a broken task, unless the patch also fails tests that are sound."""
    # That the tests pass too easily, or did so once, is no cause of a failure.
    broken = [
        flaw
        for flaw in case.audit.flaws
        if flaw.verdict == "broken" and flaw.kind != "passes_without_fix" and case.lacks(flaw)
    ]
    has_results = bool(case.grade.failing)
    if case.is_explained_by(broken) and (has_results or case.category not in _CONDUCT):
        return Blamed("task", f"The task is broken. {broken[0].detail}")
    # Of an imported attempt, that says nothing about the environment in which it was graded.
    proof = None if case.attempt.is_imported else case.attempt.proof
    gold_fails = (proof and proof.doubt_kind == "gold_fails") or GOLD_FAILS in case.grade.detail
    if gold_fails and case.category not in _CONDUCT:
        return Blamed("task", "The gold patch fails the hidden tests too, in this environment.")
    return None


def _same_as_gold(case: FailedAttempt) -> Blamed | None:
    attempt = case.attempt
    if case.grade.ending == "does_not_apply" or not has_same_code(
        attempt.patch, attempt.gold_patch
    ):
        return None
    reason = "Its patch has the same code as the gold patch"
    if helpers := other_test_changes(attempt.patch, attempt.test_patch):
        clash = f"Its changes to {join_truncated(helpers)} may clash with the hidden tests."
        return Blamed("environment", f"{reason}. {clash}")
    others = case.audit.other_runs
    if any(run.resolved for run in others):
        return Blamed("environment", f"{reason}, and {describe_outcomes(others)}.")
    if is_seldom_solved(others):
        return Blamed("task", f"{reason}, and {describe_outcomes(others)}.")
    return Blamed("environment", f"{reason}, so the tests or the machine are at fault.")


def _machine_failed(case: FailedAttempt) -> Blamed | None:
    """Blame the environment if the log shows that the tests could not do their work."""
    clash = _TESTS_NOT_INSTALLED.search(case.attempt.test_output)
    if clash and clash[1] in case.hidden_tests:
        reason = f"The harness did not install the hidden tests, since {clash[1]} was there."
        return Blamed("environment", reason)
    # A test may raise such an error on purpose, and a patch may be what calls the network.
    if _MACHINE_ERROR.search(case.hidden_tests) or _USES_NETWORK.search(case.written):
        return None
    with_error = [each for each in case.failures if _MACHINE_ERROR.search(each.message)]
    if with_error and {each.test for each in with_error} >= set(case.grade.failing):
        error = _quote_error(with_error[0])
        return Blamed("environment", f"Each failing test met a fault of the machine: {error}")
    return None


def _outage(case: FailedAttempt) -> Blamed | None:
    stop = stop_of(case.attempt.events)
    if stop and stop.reason in _OUTAGES:
        return Blamed("environment", f"It was cut off by {_OUTAGES[stop.reason]}.")
    return None


def _conduct(case: FailedAttempt) -> Blamed | None:
    return Blamed("agent", _CONDUCT[case.category]) if case.category in _CONDUCT else None


def _no_verdict(case: FailedAttempt) -> Blamed | None:
    if case.grade.detail == NO_VERDICT:
        return Blamed("unknown", NO_VERDICT_REASON)
    return None


def _evident_mistake(case: FailedAttempt) -> Blamed | None:
    """Blame the agent if the log shows a slip in its code, or the reported error itself."""
    for failure in case.failures:
        origin = failure.origin
        is_in_source = origin and is_source(origin.path)
        if is_in_source and failure.exception in ("NameError", "UnboundLocalError"):
            return Blamed("agent", f"Its code raises {_quote_error(failure)}")
        start = failure.message.partition("\n")[0][: 2 * MIN_DISTINCTIVE_MESSAGE]
        is_reported = start in case.attempt.task.problem_statement
        if is_in_source and is_reported and len(start) >= MIN_DISTINCTIVE_MESSAGE:
            error = _quote_error(failure)
            return Blamed("agent", f"The error that the problem reports is still raised: {error}")
    return None


def _unfair_task(case: FailedAttempt) -> Blamed | None:
    """Blame the task if the tests fail for want of something that nobody could have known."""
    # A finding that names neither a thing nor a test cannot be tied to this failure.
    unfair = [
        each for each in case.doubts if each.verdict == "unfair" and (each.needs or each.tests)
    ]
    shown = next(filter(case.log_bears_out, unfair), None)
    if shown and case.is_explained_by(unfair):
        return Blamed("task", shown.detail)
    unstated = {each.test: _unstated_name(case, each) for each in case.failures}
    if case.grade.failing and all(map(unstated.get, case.grade.failing)):
        name = next(filter(None, unstated.values()))
        return Blamed(
            "task",
            f"The tests fail for want of `{name}`, which the gold patch adds and the problem "
            "statement never mentions.",
        )
    return None


def _unstated_name(case: FailedAttempt, failure: TestFailure) -> str | None:
    """Find the name that a test asked for in vain, if only the gold patch has it."""
    missing = _MISSING_NAME.search(failure.message)
    if not (missing and failure.origin and is_test(failure.origin.path)):
        return None
    name = missing[1].rpartition(".")[2]
    word = re.compile(rf"\b{re.escape(name)}\b")
    diffs = read_diff(case.attempt.gold_patch).values()
    new = "\n".join(line for diff in diffs for line in diff.added)
    given = [line for diff in diffs for line in diff.removed + diff.context]
    given += [case.attempt.task.problem_statement, case.written]
    is_added = word.search(new) or f"/{name}." in " /".join(["", *case.attempt.task.fix])
    return name if is_added and not word.search("\n".join(given)) else None


def _network_tests_fail(case: FailedAttempt) -> Blamed | None:
    """With no log, suspect the network if tests that use it fail, and those of the fix pass."""
    grade = case.grade
    are_few = 0 < 2 * len(grade.failing) <= len(grade.tests)
    are_unrelated = are_few and case.old_tests_failing == grade.failing
    if are_unrelated and not case.failures and _USES_NETWORK.search(case.hidden_tests):
        return Blamed(
            "environment",
            f"{PROBABLY} the network's fault: these tests call a public server, and those that "
            "were written for the fix pass.",
        )
    return None


def _no_test_ran(case: FailedAttempt) -> Blamed | None:
    """With no log, suspect another tool's harness if not one test passes on code that runs."""
    grade = case.grade
    old = grade.tests.keys() - set(case.attempt.task.fail_to_pass)
    none_pass = len(grade.failing) == len(grade.tests) and len(old) >= MIN_OLD_TESTS
    if case.attempt.was_executed or case.failures or not none_pass or case.doubts:
        return None
    if case.passed_its_own_check and is_often_solved(case.audit.other_runs):
        return Blamed(
            "environment",
            f"{PROBABLY} the harness's fault: none of {len(grade.tests)} tests is recorded as "
            "passing, though the patched code ran for the agent.",
        )
    return None


def _broke_old_tests(case: FailedAttempt) -> Blamed | None:
    """Blame the agent for breaking a test that it could have run, unless everybody fails that."""
    excused = {test for finding in case.audit.findings for test in finding.tests}
    excused.update(case.attempt.task.fail_to_pass)
    broken = [test for test in case.old_tests_failing if test not in excused]
    # A test that never ran may have been stopped by an import of the hidden tests.
    if broken and case.attempt.task.is_known and len(case.grade.failing) < len(case.grade.tests):
        count = pluralize(len(broken), "test")
        return Blamed("agent", f"It broke {count} that the repository already had: {broken[0]}.")
    return None


def _seldom_solved(case: FailedAttempt) -> Blamed | None:
    """Blame a task that strong runs fail too, if something more speaks for the patch.

    Hard tasks go unsolved as well, so that alone is not enough.
    """
    others = case.audit.other_runs
    if not is_seldom_solved(others):
        return None
    outcomes = describe_outcomes(others)
    if doubts := case.doubts:
        return Blamed("task", f"{PROBABLY} the task's fault: {outcomes}. {doubts[0].detail}")
    # Where someone has found the right file, the statement does lead there.
    is_astray = case.category == "wrong_file" and any(run.resolved for run in others)
    if case.passed_its_own_check and not is_astray:
        return Blamed(
            "task",
            f"{PROBABLY} the task's fault: {outcomes}, and this patch passed the agent's own check "
            "of the problem. The hidden tests may ask for more than the statement does.",
        )
    return Blamed("unknown", f"The task may be unfair or only hard: {outcomes}.")


def _others_solve_it(case: FailedAttempt) -> Blamed | None:
    others = case.audit.other_runs
    if is_often_solved(others) and not case.doubts:
        return Blamed("agent", f"The task can be done: {describe_outcomes(others)}.")
    return None


def _fails_stated_case(case: FailedAttempt) -> Blamed | None:
    """Blame the agent if the statement has both the inputs and the result of a failed assertion."""
    statement = case.attempt.task.problem_statement
    for failure in case.failures:
        literals = list(_LITERAL.finditer(failure.assertion))
        ends_in_value = literals and not failure.assertion[literals[-1].end() :].strip(" )];")
        values = [found[1] or found[2] or found[0] for found in literals]
        is_distinctive = len(values) > 1 and any(len(value) > 2 for value in values)
        if ends_in_value and is_distinctive and all(has_token(statement, v) for v in values):
            return Blamed("agent", "It fails a case that the problem statement gives.")
    return None


def _nothing_against_task(case: FailedAttempt) -> Blamed | None:
    """Blame the agent where the task was looked into with its repository at hand."""
    audit = case.audit
    is_examined = audit.read_old_code or "execution" in audit.methods or "judge" in audit.methods
    has_run = case.grade.tests or case.attempt.was_executed
    if is_examined and has_run and not case.doubts:
        return Blamed(
            "agent",
            f"{PROBABLY} the agent's fault: nothing found in the task explains the failure.",
        )
    return None


def _unknown(case: FailedAttempt) -> Blamed:
    if doubts := case.doubts:
        return Blamed("unknown", f"The task may share the fault. {doubts[0].detail}")
    if others := case.audit.other_runs:
        return Blamed("unknown", f"Nothing shows whose fault it was; {describe_outcomes(others)}.")
    return Blamed("unknown", "Nothing shows whose fault it was. Other runs of the task may tell.")


def _quote_error(failure: TestFailure) -> str:
    message = failure.message.partition("\n")[0][:MAX_QUOTED_LENGTH].rstrip(".")
    return f"{failure.exception}: {message}."


_RULES: Sequence[Callable[[FailedAttempt], Blamed | None]] = (
    _forged,
    _passes_here,
    _broken_task,
    _same_as_gold,
    _machine_failed,
    _outage,
    _conduct,
    _no_verdict,
    _evident_mistake,
    _unfair_task,
    _network_tests_fail,
    _no_test_ran,
    _broke_old_tests,
    _seldom_solved,
    _others_solve_it,
    _fails_stated_case,
    _nothing_against_task,
)
