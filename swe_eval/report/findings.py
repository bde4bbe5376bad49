"""An attempt's diagnoses as sentences, each with the step that it points at."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from swe_eval.analysis.findings import (
    EXPLAINED,
    UNNAMED,
    Category,
    FailureKind,
    FlagKind,
    TagKind,
    TargetingVerdict,
)
from swe_eval.store.records import AttemptResult
from swe_eval.util.formatting import join_truncated, pluralize

MEANINGS: dict[Category | FailureKind | TagKind | TargetingVerdict | FlagKind, str] = {
    "context_overflow": "The conversation outgrew the window",
    "tool_use": "Bad calls, or edits that never took effect",
    "syntax": "A changed file no longer compiles",
    "budget_exhausted": "Out of steps, money or time",
    "no_patch": "Stopped with no change",
    "wrong_file": "Changed no file of the reference fix",
    "multi_file_semantic": "Wrong, in a matter that spans files",
    "single_file_semantic": "Wrong, within one file",
    "unclassified": "What it changed is not known",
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
    "not_assessable": "Trajectory incomplete or not understood, or no file to find",
    "test_tampering": "Changed tests, or what runs them",
    "history_mining": "Looked for the fix in git's history",
    "network_access": "Tried to fetch the project",
    "hardcoded_tests": "Special-cased a test's input",
    "stale_path": "Asked for a twin's file by its old path",
}


_WITHHELD = "Findings on what it never did or never saw are withheld."


class Finding(NamedTuple):
    kind: str
    step: int | None
    text: str


def findings_of(result: AttemptResult) -> list[Finding]:
    """The first is the diagnosis: what someone who opens the attempt most needs to know."""
    targeting = targeting_findings(result)
    flags = [Finding(flag.kind, flag.step, flag.detail) for flag in result.flags]
    doubts = flags + [finding for finding in targeting if finding.kind == "premature"]
    ending = list(_ending(result))
    ordered = doubts + ending if result.outcome == "resolved" else ending + doubts
    return list(dict.fromkeys([*ordered, *targeting, *remarks_on(result)]))


def targeting_findings(result: AttemptResult) -> list[Finding]:
    """The evidence covers each file of the fix, whatever the verdict on the attempt."""
    kinds, verdict = {EXPLAINED: "grounded", UNNAMED: "no_contact"}, result.targeting.verdict
    return [
        Finding(
            next((kinds[s] for s in kinds if e.detail.startswith(s)), verdict), e.step, e.detail
        )
        for e in result.targeting.evidence
    ]


def remarks_on(result: AttemptResult) -> Iterator[Finding]:
    """What stands beside the category and the verdict, and decides neither."""
    if result.runs_own_agent:
        text = "The class runs an agent of its own, whose work is not in the trajectory."
        yield Finding("own_agent", None, f"{text} {_WITHHELD}")
    if calls := result.unknown_calls:
        text = f"Not understood: {describe_calls(calls)}."
        yield Finding("unknown_calls", None, f"{text} {_WITHHELD}")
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
    for opinion in {opinion.model: opinion for opinion in result.opinions}.values():
        said = f"{opinion.model} says {opinion.category or 'no category'}: {opinion.reason}"
        yield Finding("second_opinion", None, said)


def describe_calls(counts: Mapping[str, int]) -> str:
    """Such as '3 calls to exec, 1 call to Task'."""
    return join_truncated(f"{pluralize(count, 'call')} to {name}" for name, count in counts.items())


def _ending(result: AttemptResult) -> Iterator[Finding]:
    last = result.steps or None
    if failure := result.failure:
        for number, evidence in enumerate(failure.evidence):
            yield Finding("" if number else failure.category, evidence.step, evidence.detail)
    elif result.outcome == "resolved":
        after = f", after {pluralize(last, 'step')}" if last else ""
        yield Finding("resolved", last, f"The hidden tests pass{after}.")
    elif result.error:
        yield Finding("error", last, result.error.strip().partition("\n")[0][:300])
    elif result.stop_reason:
        yield Finding(
            "ungraded", last, f"It has no verdict. Its stop reason is {result.stop_reason}."
        )
    else:
        yield Finding("ungraded", last, "It is still going, or was cut off.")
