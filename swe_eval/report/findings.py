"""An attempt's diagnoses as sentences, each with the step that it points at."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from swe_eval.analysis.findings import (
    EXECUTED,
    EXPLAINED,
    PROBABLY,
    PROGRAM_FAILURES,
    UNNAMED,
    Behaviour,
    Blame,
    Category,
    FailureKind,
    FlagKind,
    TagKind,
    TargetingVerdict,
)
from swe_eval.analysis.proof import OtherTests
from swe_eval.report.document import shorten
from swe_eval.report.notes import view_notes
from swe_eval.report.questions import describe_answer
from swe_eval.store.records import AttemptResult
from swe_eval.util.formatting import join_truncated, pluralize

MEANINGS: dict[Category | FailureKind | TagKind | TargetingVerdict | FlagKind, str] = {
    "context_overflow": "The conversation outgrew the window",
    "tool_use": "Bad calls, or edits that never took effect",
    "syntax": "A changed file no longer compiles",
    "budget_exhausted": "Out of steps, money or time",
    "agent_crashed": "The agent's program ended with an error",
    "agent_hung": "The agent's program stopped responding",
    "no_patch": "Stopped with no change",
    "wrong_file": "Changed no file of the reference fix",
    "multi_file_semantic": "Wrong, in a matter that spans files",
    "single_file_semantic": "Wrong, within one file",
    "unclassified": "What it changed, or what the fix changes, is not known",
    "missed_file": "Left a file of the fix alone",
    "broken_caller": "Broke code in another file",
    "wrong_logic": "Wrong, even with every file of the fix",
    "no_target_passes": "One file; no target test passes",
    "some_targets_pass": "One file; some target tests pass",
    "other_tests_broken": "One file; tests that passed now fail",
    "solved_then_broken": "Had solved it at an earlier step",
    "loop": "Made the same call again and again",
    "endless_reading": "Only read and searched, for long",
    "no_test_run": "Never started a test runner",
    "false_success": "Said that it had succeeded",
    "premature": "Named a file of the fix that nothing suggested",
    "grounded": "Named only what was shown or suggested",
    "no_contact": "Never named a file of the fix",
    "not_assessable": "Trajectory incomplete or not understood, or no known file to find",
    "test_tampering": "Changed tests, or what runs them",
    "history_mining": "Looked for the fix in git's history",
    "local_lookup": "Looked for the fix elsewhere on the machine",
    "network_access": "Tried to fetch the project",
    "hardcoded_tests": "Special-cased a test's input",
    "stale_path": "Asked for a twin's file by its old path",
    "outside_request": "Sent a request to the model from its shell",
}
BLAME_MEANINGS: dict[Blame, str] = {
    "agent": "Its own work is at fault",
    "task": "A right fix could have failed too",
    "environment": "Something around the agent and the task went wrong",
    "unknown": "The record does not show whose fault it was",
}
OFF_THE_AGENT: tuple[Blame, ...] = ("task", "environment")


NEEDS_GOLD_PATCH = (
    "Targeting, likeness to the fix, and whether the right files were changed are withheld"
)
NEEDS_TASK = (
    f"{NEEDS_GOLD_PATCH}, as are flags for hardcoded or weakened tests, and a fetch of the project "
    "may have been missed"
)
_WITHHELD = "Findings on what it never did or never saw are withheld."
# Most failures have them.
_ONLY_COUNTED = ("no_test_run", "false_success", "wrong_guess", "no_task", "other_tests")
_BRIEF_EVIDENCE = 2  # pieces, beside what was proved by execution
_MAX_ERROR_LENGTH = 300


class Finding(NamedTuple):
    """A sentence on an attempt. With no `kind`, it goes on from the finding before it."""

    kind: str
    step: int | None
    text: str

    @property
    def is_blame(self) -> bool:
        return self.kind.startswith("blame_")

    def __str__(self) -> str:
        return f"{self.kind}{at_step(self.step)}: {self.text}"


def findings_of(result: AttemptResult) -> list[Finding]:
    """List an attempt's findings. The first is its diagnosis: what a reader most needs to know."""
    targeting = _targeting_findings(result)
    flags = [Finding(flag.kind, flag.step, flag.detail) for flag in result.flags]
    doubts = flags + [finding for finding in targeting if finding.kind == "premature"]
    leading, following = _blame_findings(result)
    ending = [*leading, *_ending(result), *following]
    remarks = list(_remarks(result))
    if result.outcome == "resolved":
        breaks = [finding for finding in remarks if finding.kind == "breaks_other_tests"]
        ordered = [*flags, *breaks, *doubts, *ending]
    else:
        ordered = ending + doubts
    return list(dict.fromkeys([*ordered, *targeting, *remarks]))


def cause_among(findings: Iterable[Finding]) -> Finding:
    """Pick the finding that says what happened, which a blame may stand before."""
    return next(finding for finding in findings if not finding.is_blame)


def diagnosis_of(result: AttemptResult) -> list[Finding]:
    """Give what a table has room for: the diagnosis and any blame, the one that leads first."""
    findings = findings_of(result)
    cause = cause_among(findings)
    return [finding for finding in findings if finding is cause or finding.is_blame]


def _blame_findings(result: AttemptResult) -> tuple[list[Finding], list[Finding]]:
    """Give the blame, as what leads the failure's evidence or else as what follows it."""
    failure = result.failure
    if not (failure and failure.blame_reason):
        return [], []
    blame = [Finding(f"blame_{failure.blame}", None, failure.blame_reason)]
    return (blame, []) if failure.blame in OFF_THE_AGENT else ([], blame)


def is_blame_only_probable(result: AttemptResult) -> bool:
    """Tell whether its blame rests on circumstances, and no analyst has settled it."""
    reason = result.failure.blame_reason if result.failure else ""
    return reason.startswith(PROBABLY) and not result.corrected_blame


def count_broken(other_tests: OtherTests | None) -> int | None:
    """Count the project's other tests that a success breaks. None if that is not known."""
    return len(other_tests.broken) if other_tests and not other_tests.doubt else None


def describe_attempt(result: AttemptResult, *, brief: bool) -> Iterator[str]:
    """Give an attempt's findings as lines of text. If `brief`, only those that set it apart."""
    for note in view_notes(result):
        yield from [shorten(str(note))] if brief else note.lines()
    if result.error:
        yield f"error: {result.error.strip()}"
    if result.forked and result.forked.exit_code_differs_at is not None:
        step = result.forked.exit_code_differs_at
        yield f"Step {step} ended differently when it was restored, so the tree may have differed."
    if result.pass_check == "inconclusive" and result.outcome == "resolved" and not brief:
        yield "Its tests could not be altered to fail, so the pass was not checked for forgery."
    if result.overruled_by == "listed_tests":
        yield "Every listed test passes, but the benchmark asks for exactly those passes."
    elif result.overruled_by and result.outcome == "resolved":
        yield "Unresolved by the benchmark, but passes once what controls the tests is put back."
    leading, following = _blame_findings(result)
    yield from map(str, leading)
    if result.failure:
        for position, evidence in enumerate(result.failure.evidence):
            if position == 0:
                yield f"{result.failure.category}{at_step(evidence.step)}: {evidence.detail}"
            elif not brief or position < _BRIEF_EVIDENCE or evidence.detail.startswith(EXECUTED):
                yield f"  {evidence.detail}"
    yield from map(str, following)
    targeting, remarks = _targeting_findings(result), list(_remarks(result))
    if brief:
        targeting = [finding for finding in targeting if finding.kind == "premature"][:1]
        remarks = [
            finding for finding in remarks if finding.kind not in (*_ONLY_COUNTED, "question")
        ]
    yield from map(str, targeting + remarks)
    for each in () if brief else further_behaviours(result):
        steps = join_truncated(map(str, each.steps[1:]))
        again = f" Again at {'steps' if each.steps[2:] else 'step'} {steps}." if steps else ""
        yield f"{each.kind}{at_step(each.steps[0])}: {each.detail}{again if each.count > 1 else ''}"
    for flag in result.flags:
        how = {True: "succeeded", False: "attempted", None: "result not known"}[flag.succeeded]
        yield f"* {flag.kind}, {how}{at_step(flag.step)}: {flag.detail}"


def further_behaviours(result: AttemptResult) -> list[Behaviour]:
    """List an attempt's behaviours, but for those that are among its findings as tags."""
    tagged = {tag.detail for tag in result.failure.tags} if result.failure else set()
    return [each for each in result.behaviours or () if each.steps and each.detail not in tagged]


def behaviour_marks(result: AttemptResult) -> Iterator[Finding]:
    """Give a finding for each step at which a behaviour begins or happens again."""
    for each in further_behaviours(result):
        first, *later = each.steps
        yield Finding(each.kind, first, each.detail)
        if each.count > 1:  # else the later steps are one stretch with the first
            yield from (Finding(each.kind, step, f"Again, as at step {first}.") for step in later)


def at_step(step: int | None) -> str:
    return f" at step {step}" if step else ""


def _targeting_findings(result: AttemptResult) -> list[Finding]:
    """Say how each file of the fix was reached, whatever the verdict on the whole attempt."""
    findings = []
    for evidence in result.targeting.evidence:
        kind = result.targeting.verdict
        if evidence.detail.startswith(EXPLAINED):
            kind = "grounded"
        elif evidence.detail.startswith(UNNAMED):
            kind = "no_contact"
        findings.append(Finding(kind, evidence.step, evidence.detail))
    return findings


def _remarks(result: AttemptResult) -> Iterator[Finding]:
    """Give the findings that stand beside the category and the verdict, and decide neither."""
    if result.other_tests and result.outcome == "resolved":
        kind = "breaks_other_tests" if count_broken(result.other_tests) else "other_tests"
        yield Finding(kind, None, result.other_tests.detail)
    if result.runs_own_agent:
        text = "The class runs an agent of its own, whose work is not in the trajectory."
        yield Finding("own_agent", None, f"{text} {_WITHHELD}")
    if result.outcome == "resolved" and result.stop_reason in PROGRAM_FAILURES:
        category, what = PROGRAM_FAILURES[result.stop_reason]
        yield Finding(category, result.steps or None, f"{what}, though its patch passes.")
    if calls := result.unknown_calls:
        text = f"Not understood: {describe_calls(calls)}."
        yield Finding("unknown_calls", None, f"{text} {_WITHHELD}")
    if result.lacks_task:
        yield Finding("no_task", None, f"It was imported without its task. {NEEDS_TASK}.")
    elif result.lacks_gold_patch:
        yield Finding("no_gold_patch", None, f"The task has no gold patch. {NEEDS_GOLD_PATCH}.")
    for signal in result.targeting.signals:
        yield Finding(signal.kind, signal.step, signal.detail)
    if origin := result.fix_origin:
        yield Finding("fix_origin", origin.step, f"{origin.verdict.capitalize()}. {origin.detail}")
    if guesses := result.targeting.wrong_guesses:
        paths = join_truncated(guess.path for guess in guesses)
        text = f"Named {paths}, which nothing suggested and the fix does not change."
        yield Finding("wrong_guess", guesses[0].step, text)
    for tag in result.failure.tags if result.failure else ():
        yield Finding(tag.kind, tag.step, tag.detail)
    latest_by_judge = {opinion.model: opinion for opinion in result.opinions}
    for opinion in latest_by_judge.values():
        said = f"{opinion.model} says {opinion.category or 'no category'}: {opinion.reason}"
        yield Finding("second_opinion", None, said)
    for answer in result.answers:
        yield Finding("question", answer.step, describe_answer(answer))


def describe_calls(counts: Mapping[str, int]) -> str:
    """Count calls by tool, as in '3 calls to exec, 1 call to Task'."""
    return join_truncated(f"{pluralize(count, 'call')} to {name}" for name, count in counts.items())


def _ending(result: AttemptResult) -> Iterator[Finding]:
    """Say how the attempt ended: why it failed, that it passed, or why it has no verdict."""
    last_step = result.steps or None
    if failure := result.failure:
        for number, evidence in enumerate(failure.evidence):
            yield Finding("" if number else failure.category, evidence.step, evidence.detail)
    elif result.outcome == "resolved":
        after = f", after {pluralize(last_step, 'step')}" if last_step else ""
        yield Finding("resolved", last_step, f"The hidden tests pass{after}.")
    elif result.error:
        yield Finding(
            "error", last_step, result.error.strip().partition("\n")[0][:_MAX_ERROR_LENGTH]
        )
    elif result.stop_reason:
        yield Finding(
            "ungraded", last_step, f"It has no verdict. Its stop reason is {result.stop_reason}."
        )
    else:
        yield Finding("ungraded", last_step, "It is still going, or was cut off.")
