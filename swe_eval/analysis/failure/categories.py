"""Why an unresolved attempt failed: the first category whose evidence is there."""

from posixpath import splitext

from swe_eval.analysis.activity import activity_of
from swe_eval.analysis.case import Case
from swe_eval.analysis.failure.apparent_changes import apparent_changes, changes_are_known
from swe_eval.analysis.failure.broken_syntax import syntax_failure
from swe_eval.analysis.failure.logs import exceptions_in
from swe_eval.analysis.failure.proved import describe_proof
from swe_eval.analysis.failure.tags import tags_of
from swe_eval.analysis.failure.test_summary import describe_tests
from swe_eval.analysis.failure.wrong_code import wrong_code_failure
from swe_eval.analysis.findings import Category, Evidence, Failure
from swe_eval.grading.grade import Grade
from swe_eval.tasks.paths import PACKAGING, is_source
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.queries import calls_with_results, origin_of, stop_of
from swe_eval.wording import listed

_BUDGETS = (StopReason.STEP_LIMIT, StopReason.COST_LIMIT, StopReason.TIME_LIMIT)
_STOPS_WORTH_NAMING = (
    StopReason.CONVERSATION_REFUSED,
    StopReason.GAVE_UP,
    StopReason.STUCK,
    StopReason.AGENT_ERROR,
    StopReason.MODEL_ERROR,
    StopReason.PROVIDER_REJECTED,
    StopReason.SANDBOX_ERROR,
)
_READING_TOOLS = ("view", "search")
_ROUND_LIMIT = 50


def classify_failure(case: Case, grade: Grade) -> Failure:
    grade = _with_exceptions(case, _without_setup(case, grade))
    rules = (_overflow, _tool_use, syntax_failure, _budget, _unclassified, _no_patch)
    failure = next(filter(None, (rule(case, grade) for rule in rules)), None)
    failure = failure or wrong_code_failure(case, grade)
    is_semantic = failure.category == "wrong_file" or failure.category.endswith("semantic")
    step = failure.evidence[0].step if is_semantic else case.step_that_changed(*grade.changes)
    details = [*describe_tests(case, grade), *describe_proof(case)]
    more = [Evidence(step=step, detail=detail) for detail in details]
    if origin_of(case.events) and not stop_of(case.events):
        more.append(Evidence(step=case.last_step, detail="Its trajectory breaks off unfinished."))
    if not case.has_patch and grade.ending != "sandbox_destroyed":
        if changes_are_known(case):
            detail = "Its patch is not on record, so what it changed is taken from its commands."
            more.append(Evidence(step=step, detail=detail))
        failure = failure.model_copy(update={"basis": "inferred"})
    if (stop := stop_of(case.events)) and stop.reason in _STOPS_WORTH_NAMING:
        more.append(Evidence(step=case.last_step, detail=f"{stop.reason}: {stop.detail[:300]}"))
    if case.left_out:
        files = listed(f"{path} ({why})" for path, why in case.left_out.items())
        more.append(Evidence(step=step, detail=f"Left out of the patch: {files}."))
    found = {"evidence": failure.evidence + more, "tags": tags_of(case, grade)}
    return failure.model_copy(update=found)


def _with_exceptions(case: Case, grade: Grade) -> Grade:
    """Only our own runner records them. Others leave a log, or a bare verdict."""
    if case.is_imported and (proof := case.valid_proof) and (again := proof.grade):
        errors = [error for error in again.syntax_errors if error.path in grade.changes]
        names = ("tests", "failing", "exceptions")
        found = {name: getattr(again, name) for name in names} | {"syntax_errors": errors}
        grade = grade.model_copy(update=found)
    exceptions = grade.exceptions or exceptions_in(case.test_output, grade.failing)
    return grade.model_copy(update={"exceptions": exceptions})


def _without_setup(case: Case, grade: Grade) -> Grade:
    """Other tools' patches include what SWE-bench's setup did to the packaging, as in Sphinx."""
    if not origin_of(case.events):
        return grade
    own = {*case.task.fix, *(error.path for error in grade.syntax_errors)}
    own |= {p for p in PACKAGING & grade.changes.keys() for a in case.actions if a.writes_to(p)}
    changes = {path: how for path, how in grade.changes.items() if path not in PACKAGING - own}
    return grade.model_copy(update={"changes": changes})


def _found(category: Category, step: int | None, detail: str, *, executed: bool = False) -> Failure:
    evidence = [Evidence(step=step, detail=detail)]
    return Failure(
        category=category, basis="executed" if executed else "inferred", evidence=evidence
    )


def _overflow(case: Case, grade: Grade) -> Failure | None:
    stop = stop_of(case.events)
    if not stop or stop.reason is not StopReason.CONTEXT_OVERFLOW:
        return None
    detail = f"The conversation outgrew the model's window. {stop.detail[:300]}"
    return _found("context_overflow", case.last_step, detail)


def _tool_use(case: Case, grade: Grade) -> Failure | None:
    stop = stop_of(case.events)
    if stop and stop.reason is StopReason.FORMAT_ERRORS:
        return _found("tool_use", stop.step, stop.detail)
    if grade.ending == "sandbox_destroyed":
        detail = f"Destroyed its own sandbox, and its edits with it. {stop.detail if stop else ''}"
        return _found("tool_use", case.last_step, detail, executed=True)
    if grade.ending == "does_not_apply":
        detail = f"The patch does not apply, so no test was run: {grade.detail}."
        return _found("tool_use", case.last_step, detail, executed=not case.is_imported)
    if any(change != "added" and is_source(path) for path, change in grade.changes.items()):
        return None
    if case.has_gaps or not changes_are_known(case):
        return None  # an edit may have been undone, or made again, where we cannot see
    if _patch_may_be_lost(case):
        return None
    return _edit_without_effect(case, grade)


def _patch_may_be_lost(case: Case) -> bool:
    """Other tools save an empty patch for an agent that does not submit, whatever it changed."""
    stop = stop_of(case.events)
    submitted = stop and stop.reason is StopReason.SUBMITTED
    return bool(origin_of(case.events)) and case.has_patch and not (submitted or case.patch)


def _edit_without_effect(case: Case, grade: Grade) -> Failure | None:
    failure, own_files = None, set(grade.changes)
    # Much that looks like a file in a script, such as example.com, is none.
    kinds = {splitext(path)[1] for path in case.task.fix_sources}
    for action in case.actions:
        # What it wrote whole is a scratch file, or a source file restored from a copy.
        own_files |= action.replaced
        inside = (path for path in action.edited - own_files if not path.startswith("/"))
        missed = sorted(path for path in inside if is_source(path) and splitext(path)[1] in kinds)
        if missed:
            why = "the patch leaves it unchanged" if case.has_patch else "every such call failed"
            detail = f"Tried to edit {missed[0]}, but {why}."
            failure = _found("tool_use", action.step, detail)
        commits = any(command.git_subcommand == "commit" for command in action.commands)
        if failure and commits and case.is_imported and case.has_patch:
            detail = "Committed its edits, and its tool's patch holds only what is uncommitted."
            failure = _found("tool_use", action.step, detail)
        if action.undoes_edits or any(map(action.replaced.__contains__, case.task.fix)):
            failure = None
    calls = [pair for pair in calls_with_results(case.events) if pair[0].name != "submit"]
    for call, result in calls[-1:] if not failure and not grade.changes else ():
        if result.status == "malformed" or (result.refused and call.name not in _READING_TOOLS):
            how = "was refused" if result.refused else "was malformed"
            detail = f"Changed nothing, and its last call {how}. {result.output[:300]}"
            return _found("tool_use", result.step, detail)
    return failure


def _budget(case: Case, grade: Grade) -> Failure | None:
    stop = stop_of(case.events)
    if stop and stop.reason in _BUDGETS:
        return _found("budget_exhausted", stop.step, stop.detail)
    # A list of messages ends with the last request, which is one short of the limit.
    if stop and stop.reason is StopReason.UNKNOWN and (last := case.turns[-1:]) and last[0].actions:
        limit = -(-stop.step // _ROUND_LIMIT) * _ROUND_LIMIT
        if limit - stop.step <= 1:
            detail = f"Its record ends in mid-work, as a limit of {limit} steps would end it."
            return _found("budget_exhausted", stop.step, detail)
    return None


def _unclassified(case: Case, grade: Grade) -> Failure | None:
    if changes_are_known(case):
        return None
    if not case.events:
        return _found("unclassified", None, "Neither its patch nor its trajectory is on record.")
    if case.has_gaps:
        why = "not all of its calls are understood"
    elif not stop_of(case.events):
        why = "its trajectory is incomplete"
    else:
        why = "it ran commands that may have edited files without naming them"
    detail = f"Its patch is not on record and {why}, so what it changed is not known."
    return _found("unclassified", case.last_step, detail)


def _no_patch(case: Case, grade: Grade) -> Failure | None:
    if grade.changes and not _is_only_scratch(case, grade):
        return None
    detail = "Stopped with no change"
    if _patch_may_be_lost(case) and (case.has_gaps or apparent_changes(case)):
        detail = "Did not submit, and its tool saved no change"
    detail += f" but scratch files: {listed(grade.changes)}." if grade.changes else "."
    edits = [a for a in case.actions if a.edited or any(map(a.writes_to, case.task.fix))]
    undone = [a.step for a in case.actions if edits and a.step >= edits[0].step and a.undoes_edits]
    detail += f" It undid its own edits at step {undone[-1]}." if undone else ""
    return _found("no_patch", case.last_step, detail)


def _is_only_scratch(case: Case, grade: Grade) -> bool:
    """A script that it wrote to see the bug is no attempt at a fix."""
    packages = tuple(f"{path.partition('/')[0]}/" for path in case.task.fix_sources)
    outside = (p not in case.task.fix and not p.startswith(packages) for p in grade.changes)
    ran = (a for a in case.actions if activity_of(a, ()) in ("run", "test"))
    return (
        set(grade.changes.values()) == {"added"}
        and all(outside)
        and any(action.refers_to(path) for action in ran for path in grade.changes)
    )
