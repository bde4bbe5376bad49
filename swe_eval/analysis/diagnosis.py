"""Gathering all the findings about one attempt."""

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.detect import find_behaviours
from swe_eval.analysis.changes import apparent_changes
from swe_eval.analysis.failure.blame import assign_blame
from swe_eval.analysis.failure.categories import classify_failure
from swe_eval.analysis.findings import Diagnosis
from swe_eval.analysis.flags import lookup_flags, outside_request_flags, tampering_flags
from swe_eval.analysis.targeting.knowledge import judge_fix_origin
from swe_eval.analysis.targeting.verdict import judge_targeting, stale_flags
from swe_eval.analysis.timeline import make_timeline


def diagnose(attempt: AttemptData) -> Diagnosis:
    """Work out how an attempt behaved, why it failed, how it found its files, and if it cheated."""
    grade = attempt.grade
    if grade and not attempt.has_patch and grade.ending != "sandbox_destroyed":
        grade = grade.model_copy(update={"changes": apparent_changes(attempt)})
    flags = [*lookup_flags(attempt), *(tampering_flags(attempt, grade) if grade else ())]
    flags += outside_request_flags(attempt)
    targeting = judge_targeting(attempt)
    flags += stale_flags(attempt, targeting.stale)
    behaviours, untold = find_behaviours(attempt) if attempt.turns else (None, [])
    failure = None
    if grade and not grade.resolved:
        failure = assign_blame(attempt, grade, classify_failure(attempt, grade, behaviours or ()))
    return Diagnosis(
        failure=failure,
        targeting=targeting,
        flags=list(dict.fromkeys(flags)),
        fix_origin=judge_fix_origin(attempt),
        unknown_calls=attempt.unknown_calls,
        runs_own_agent=attempt.runs_own_agent,
        lacks_gold_patch=not attempt.task.has_gold_patch,
        lacks_task=not attempt.task.is_known,
        other_tests=attempt.other_tests,
        behaviours=behaviours,
        untold_behaviours=untold,
        timeline=make_timeline(attempt, targeting),
    )
