"""All the findings about one attempt."""

from swe_eval.analysis.case import Case
from swe_eval.analysis.failure import classify_failure
from swe_eval.analysis.findings import Diagnosis
from swe_eval.analysis.fix_origin import judge_fix_origin
from swe_eval.analysis.flags.lookup_flags import lookup_flags
from swe_eval.analysis.flags.tampering import tampering_flags
from swe_eval.analysis.targeting import judge_targeting
from swe_eval.analysis.targeting.stale import stale_flags
from swe_eval.grading.grade import Grade
from swe_eval.tasks.diffs import Change


def diagnose(case: Case) -> Diagnosis:
    grade = case.grade
    if grade and not case.has_patch and grade.ending != "sandbox_destroyed":
        grade = grade.model_copy(update={"changes": _apparent_changes(case)})
    flags = [*lookup_flags(case), *(tampering_flags(case, grade) if grade else ())]
    targeting = judge_targeting(case)
    flags += stale_flags(case, targeting.stale)
    return Diagnosis(
        failure=classify_failure(case, grade) if grade and _has_cause(case, grade) else None,
        targeting=targeting,
        flags=list(dict.fromkeys(flags)),
        fix_origin=judge_fix_origin(case),
    )


def _has_cause(case: Case, grade: Grade) -> bool:
    """Whether it failed, and left more than a bare verdict to tell why."""
    has_record = bool(case.events) or case.has_patch or grade.ending != "finished"
    return not grade.resolved and has_record


def _apparent_changes(case: Case) -> dict[str, Change]:
    """With no patch, the files of the repository that the trajectory seems to have written."""
    changes: dict[str, Change] = {}
    for action in case.actions:
        for path in sorted(action.replaced | action.edited) if not action.result.exit_code else ():
            if not path.startswith("/"):
                existed = path in action.edited or path in case.task.fix
                changes.setdefault(path, "modified" if existed else "added")
    return changes
