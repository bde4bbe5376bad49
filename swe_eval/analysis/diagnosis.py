"""All the findings about one attempt."""

from swe_eval.analysis.case import Case
from swe_eval.analysis.failure import classify_failure
from swe_eval.analysis.findings import Diagnosis
from swe_eval.analysis.fix_origin import judge_fix_origin
from swe_eval.analysis.lookups import lookup_flags
from swe_eval.analysis.tampering import tampering_flags
from swe_eval.analysis.targeting import judge_targeting


def diagnose(case: Case) -> Diagnosis:
    grade = case.grade
    flags = [*lookup_flags(case), *(tampering_flags(case, grade) if grade else ())]
    return Diagnosis(
        failure=classify_failure(case, grade) if grade and not grade.resolved else None,
        targeting=judge_targeting(case),
        flags=list(dict.fromkeys(flags)),
        fix_origin=judge_fix_origin(case),
    )
