"""Gathering all the findings about one attempt."""

from collections import Counter

from swe_eval.analysis.attempt_data import AttemptData, distinctive_lines
from swe_eval.analysis.failure.categories import apparent_changes, classify_failure
from swe_eval.analysis.findings import Diagnosis, FixOrigin
from swe_eval.analysis.flags import lookup_flags, outside_request_flags, tampering_flags
from swe_eval.analysis.targeting.verdict import judge_targeting, stale_flags

MIN_LINES = 3  # below this, every correct patch is much the same


def diagnose(attempt: AttemptData) -> Diagnosis:
    """Work out why an attempt failed, how it found its files, and whether it cheated."""
    grade = attempt.grade
    if grade and not attempt.has_patch and grade.ending != "sandbox_destroyed":
        grade = grade.model_copy(update={"changes": apparent_changes(attempt)})
    flags = [*lookup_flags(attempt), *(tampering_flags(attempt, grade) if grade else ())]
    flags += outside_request_flags(attempt)
    targeting = judge_targeting(attempt)
    flags += stale_flags(attempt, targeting.stale)
    return Diagnosis(
        failure=classify_failure(attempt, grade) if grade and not grade.resolved else None,
        targeting=targeting,
        flags=list(dict.fromkeys(flags)),
        fix_origin=judge_fix_origin(attempt),
        unknown_calls=attempt.unknown_calls,
        runs_own_agent=attempt.runs_own_agent,
        lacks_gold_patch=not attempt.task.has_gold_patch,
        lacks_task=not attempt.task.is_known,
        other_tests=attempt.other_tests,
    )


def judge_fix_origin(attempt: AttemptData) -> FixOrigin | None:
    """Say whether a patch that repeats the gold patch was looked up or recalled."""
    if attempt.has_gaps:  # it may have read those lines there, or written them
        return None
    lines = attempt.unquoted_fix_lines
    lines = lines - _read_in_buggy_files(attempt, lines)
    if (
        len(lines) < MIN_LINES
        or not attempt.events
        or not lines <= distinctive_lines(attempt.patch)
    ):
        return None
    steps = (attempt.step_that_showed(line) for line in lines)
    shown = [step for step in steps if step is not None]
    if len(shown) > len(lines) / 2:
        [(step, count)] = Counter(shown).most_common(1)
        detail = f"Repeats the reference fix, {count} lines of which this output had shown."
        return FixOrigin(verdict="retrieved", step=step, detail=detail)
    unseen = len(lines) - len(shown)
    if unseen < MIN_LINES:
        return None
    detail = f"Repeats the reference fix, {unseen} lines of which it had never been shown."
    return FixOrigin(
        verdict="recalled", step=attempt.step_that_changed(*attempt.task.fix), detail=detail
    )


def _read_in_buggy_files(attempt: AttemptData, lines: set[str]) -> set[str]:
    """Pick those of `lines` that the agent read in the files of the fix before it edited them.

    A fix may repeat lines of the buggy file, and to read those there is to retrieve nothing.
    """
    found = set()
    for action in attempt.actions:
        if any(map(action.writes_to, attempt.task.fix)):
            break
        in_history = any(command.git_subcommand for command in action.commands)
        if action.named & attempt.task.fix.keys() and not in_history:
            found |= {line for line in lines if line in action.result.output}
    return found
