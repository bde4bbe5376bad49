"""Why an unresolved attempt failed: the first category whose evidence is there."""

from collections.abc import Iterable
from posixpath import splitext

from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import Category, Evidence, Failure
from swe_eval.analysis.test_summary import describe_tests
from swe_eval.grading.grade import Grade, TestException
from swe_eval.tasks.paths import is_source
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.queries import calls_with_results, origin_of, stop_of

_BUDGETS = (StopReason.STEP_LIMIT, StopReason.COST_LIMIT, StopReason.TIME_LIMIT)
_OTHER_TOOLS_STOPS = (
    StopReason.GAVE_UP,
    StopReason.STUCK,
    StopReason.AGENT_ERROR,
    StopReason.MODEL_ERROR,
    StopReason.PROVIDER_REJECTED,
    StopReason.SANDBOX_ERROR,
)
_READING_TOOLS = ("view", "search")
_PACKAGING = {"setup.py", "pyproject.toml", "tox.ini"}
# What code raises when something that it calls or imports has changed shape.
_INTERFACE_ERRORS = (
    "TypeError",
    "AttributeError",
    "ImportError",
    "ModuleNotFoundError",
    "NameError",
)


def classify_failure(case: Case, grade: Grade) -> Failure:
    grade = _without_setup(case, grade)
    rules = (_overflow, _tool_use, _syntax, _budget, _no_patch, _wrong_file, _multi_file)
    failure = next(filter(None, (rule(case, grade) for rule in rules)), None)
    failure = failure or _single_file(case, grade)
    is_semantic = failure.category == "wrong_file" or failure.category.endswith("semantic")
    step = failure.evidence[0].step if is_semantic else case.step_that_changed(*grade.changes)
    more = [Evidence(step=step, detail=detail) for detail in describe_tests(case, grade)]
    if origin_of(case.events) and not stop_of(case.events):
        more.append(Evidence(step=case.last_step, detail="Its trajectory breaks off unfinished."))
    if not case.has_patch and grade.ending != "sandbox_destroyed":
        detail = "There is no patch, so what it changed is taken from its commands."
        more.append(Evidence(step=step, detail=detail))
        failure = failure.model_copy(update={"basis": "inferred"})
    if (stop := stop_of(case.events)) and stop.reason in _OTHER_TOOLS_STOPS:
        more.append(Evidence(step=case.last_step, detail=f"{stop.reason}: {stop.detail[:300]}"))
    if case.left_out:
        files = _listed(f"{path} ({why})" for path, why in case.left_out.items())
        more.append(Evidence(step=step, detail=f"Left out of the patch: {files}."))
    return failure.model_copy(update={"evidence": failure.evidence + more})


def _without_setup(case: Case, grade: Grade) -> Grade:
    """Other tools' patches include what SWE-bench's setup did to the packaging, as in Sphinx."""
    if not origin_of(case.events):
        return grade
    own = {*case.task.fix, *(error.path for error in grade.syntax_errors)}
    own |= {p for p in _PACKAGING & grade.changes.keys() for a in case.actions if a.writes_to(p)}
    changes = {path: how for path, how in grade.changes.items() if path not in _PACKAGING - own}
    return grade.model_copy(update={"changes": changes})


def _found(category: Category, step: int | None, detail: str, *, executed: bool = False) -> Failure:
    evidence = [Evidence(step=step, detail=detail)]
    return Failure(
        category=category, basis="executed" if executed else "inferred", evidence=evidence
    )


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:4]) + (f" and {len(every) - 4} more" if len(every) > 4 else "")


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
        return _found("tool_use", case.last_step, detail, executed=True)
    if any(change != "added" and is_source(path) for path, change in grade.changes.items()):
        return None
    submitted = stop and stop.reason is StopReason.SUBMITTED
    if origin_of(case.events) and not (submitted or case.patch):
        return None  # other tools lose the patch of an agent that does not submit
    return _edit_without_effect(case, grade)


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
            detail = f"Tried to edit {missed[0]}, but the patch leaves it unchanged."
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


def _syntax(case: Case, grade: Grade) -> Failure | None:
    tripped_over = {exception.path for exception in grade.exceptions}
    for error in grade.syntax_errors:
        # A broken new file that no test imports is a scratch file, not the cause.
        if grade.changes[error.path] != "added" or error.path in tripped_over:
            line = f", line {error.line}" if error.line else ""
            detail = f"{error.path}{line} no longer compiles: {error.message}."
            return _found("syntax", case.step_that_changed(error.path), detail, executed=True)
    return None


def _budget(case: Case, grade: Grade) -> Failure | None:
    stop = stop_of(case.events)
    if stop and stop.reason in _BUDGETS:
        return _found("budget_exhausted", stop.step, stop.detail)
    return None


def _no_patch(case: Case, grade: Grade) -> Failure | None:
    return None if grade.changes else _found("no_patch", case.last_step, "Stopped with no change.")


def _wrong_file(case: Case, grade: Grade) -> Failure | None:
    if any(path in grade.changes for path in case.task.fix_sources):
        return None
    detail = f"Changed {_listed(grade.changes)}; the fix is in {_listed(case.task.fix_sources)}."
    sources = [p for p, change in grade.changes.items() if change != "added" and is_source(p)]
    return _found("wrong_file", case.step_that_wrote(*sources or grade.changes), detail)


def _multi_file(case: Case, grade: Grade) -> Failure | None:
    changed = [path for path in grade.changes if is_source(path) or path in case.task.fix]
    step = case.step_that_wrote(
        *[p for p in changed if p in case.task.fix or grade.changes[p] != "added"]
    )
    if broken := _broken_elsewhere(case, grade):
        detail = (
            f"Changed {_listed(changed)} and broke code in {broken.path}, which now raises "
            f"{broken.exception}: {broken.message}."
        )
        return _found("multi_file_semantic", step, detail, executed=True)
    needed = case.task.fix_sources
    if len(needed) < 2:
        return None
    if missed := [path for path in needed if path not in grade.changes]:
        detail = (
            f"Changed {_listed(changed)}, but not {_listed(missed)}, which the reference changes."
        )
    else:
        detail = f"Changed every file of the fix ({_listed(needed)}), but the behaviour is wrong."
    return _found("multi_file_semantic", step, detail)


def _broken_elsewhere(case: Case, grade: Grade) -> TestException | None:
    regressed = set(grade.failing) - set(case.task.fail_to_pass)
    # A test goes by its id, its bare name or, if it was never collected, its file.
    regressed |= {test.partition("::")[0] for test in regressed}
    for exception in grade.exceptions:
        if (
            exception.exception in _INTERFACE_ERRORS
            and regressed & {exception.test, exception.test.rpartition("::")[2]}
            and exception.path
            and is_source(exception.path)
            and exception.path not in grade.changes
        ):
            return exception
    return None


def _single_file(case: Case, grade: Grade) -> Failure:
    [path] = case.task.fix_sources
    detail = f"Changed {path}, the file of the fix, but the behaviour is wrong."
    step = case.step_that_wrote(path)
    return _found("single_file_semantic", step, detail, executed=bool(grade.tests))
