"""Gathering all the findings about one attempt."""

from collections import Counter

from swe_eval.analysis.attempt_data import AttemptData, distinctive_lines
from swe_eval.analysis.failure.categories import apparent_changes, classify_failure
from swe_eval.analysis.findings import Diagnosis, FixOrigin
from swe_eval.analysis.flags import lookup_flags, tampering_flags
from swe_eval.analysis.targeting.verdict import judge_targeting, stale_flags

MIN_LINES = 3  # below this, every correct patch is much the same


def diagnose(case: AttemptData) -> Diagnosis:
    grade = case.grade
    if grade and not case.has_patch and grade.ending != "sandbox_destroyed":
        grade = grade.model_copy(update={"changes": apparent_changes(case)})
    flags = [*lookup_flags(case), *(tampering_flags(case, grade) if grade else ())]
    targeting = judge_targeting(case)
    flags += stale_flags(case, targeting.stale)
    return Diagnosis(
        failure=classify_failure(case, grade) if grade and not grade.resolved else None,
        targeting=targeting,
        flags=list(dict.fromkeys(flags)),
        fix_origin=judge_fix_origin(case),
        unknown_calls=case.unknown_calls,
        runs_own_agent=case.runs_own_agent,
        lacks_gold_patch=not case.task.has_gold_patch,
    )


def judge_fix_origin(case: AttemptData) -> FixOrigin | None:
    if case.has_gaps:  # it may have read those lines there, or written them
        return None
    lines = case.unquoted_fix_lines
    lines = lines - _already_there(case, lines)
    if len(lines) < MIN_LINES or not case.events or not lines <= distinctive_lines(case.patch):
        return None
    shown = {line: step for line in lines if (step := case.step_that_showed(line)) is not None}
    if 2 * len(shown) > len(lines):
        [(step, count)] = Counter(shown.values()).most_common(1)
        detail = f"Repeats the reference fix, {count} lines of which this output had shown."
        return FixOrigin(verdict="retrieved", step=step, detail=detail)
    if (unseen := len(lines) - len(shown)) < MIN_LINES:
        return None
    detail = f"Repeats the reference fix, {unseen} lines of which it had never been shown."
    return FixOrigin(verdict="recalled", step=case.step_that_changed(*case.task.fix), detail=detail)


def _already_there(case: AttemptData, lines: set[str]) -> set[str]:
    """A fix may repeat lines of the buggy file, and to read those there is to retrieve nothing."""
    found = set()
    for action in case.actions:
        if any(map(action.writes_to, case.task.fix)):
            break
        in_history = any(command.git_subcommand for command in action.commands)
        if action.named & case.task.fix.keys() and not in_history:
            found |= {line for line in lines if line in action.result.output}
    return found
