"""All the findings about one attempt."""

from swe_eval.analysis.case import Case
from swe_eval.analysis.failure import classify_failure
from swe_eval.analysis.failure.apparent_changes import apparent_changes
from swe_eval.analysis.findings import Diagnosis
from swe_eval.analysis.fix_origin import judge_fix_origin
from swe_eval.analysis.flags.lookup_flags import lookup_flags
from swe_eval.analysis.flags.tampering import tampering_flags
from swe_eval.analysis.targeting import judge_targeting
from swe_eval.analysis.targeting.stale import stale_flags


def diagnose(case: Case) -> Diagnosis:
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
    )
