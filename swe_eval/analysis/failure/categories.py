"""Why an unresolved attempt failed: the first category whose evidence is there, in sentences."""

import re
from collections.abc import Iterator
from posixpath import splitext

from swe_eval.analysis.actions import READERS, Action, activity_of, edits_in_place, runs_tests
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.failure.syntax import exceptions_in, syntax_failure
from swe_eval.analysis.failure.tags import tags_of
from swe_eval.analysis.failure.wrong_code import wrong_code_failure
from swe_eval.analysis.findings import EXECUTED, Category, Evidence, Failure, Proof, TestedTree
from swe_eval.analysis.shell import SHELLS, Command
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import Change, read_diff
from swe_eval.patch.paths import PACKAGING, is_source, is_test
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import calls_with_results, origin_of, stop_of
from swe_eval.util.formatting import join_truncated
from swe_eval.util.grammars import GRAMMARS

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

_SCRATCH_FOLDERS = ("/tmp/", "/var/tmp/")
_READ_ONLY_PROGRAMS = (
    *READERS,
    *("ls", "tree", "cd", "pwd", "echo", "printf", "which", "true", "sort", "uniq", "cut", "tr"),
)
_READ_ONLY_GIT = ("status", "diff", "log", "show", "blame", "ls-files")
_FIND_ACTIONS = {"-exec", "-execdir", "-delete"}

MAX_STATES = 8

_MISSING_NAME = re.compile(
    r"(?:(?:cannot import name|has no attribute|No module named|an export named) '|^undefined: "
    r"|^(?=[\w.]+ is not a (?:function|constructor)))([\w.]+)"
)


def classify_failure(case: AttemptData, grade: Grade) -> Failure:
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
        files = join_truncated(f"{path} ({why})" for path, why in case.left_out.items())
        more.append(Evidence(step=step, detail=f"Left out of the patch: {files}."))
    found = {"evidence": failure.evidence + more, "tags": tags_of(case, grade)}
    return failure.model_copy(update=found)


def _with_exceptions(case: AttemptData, grade: Grade) -> Grade:
    """Only our own runner records them. Others leave a log, or a bare verdict."""
    if case.is_imported and (proof := case.valid_proof) and (again := proof.grade):
        errors = [error for error in again.syntax_errors if error.path in grade.changes]
        names = ("tests", "failing", "exceptions")
        found = {name: getattr(again, name) for name in names} | {"syntax_errors": errors}
        grade = grade.model_copy(update=found)
    exceptions = grade.exceptions or exceptions_in(case.test_output, grade.failing)
    return grade.model_copy(update={"exceptions": exceptions})


def _without_setup(case: AttemptData, grade: Grade) -> Grade:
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


def _overflow(case: AttemptData, grade: Grade) -> Failure | None:
    stop = stop_of(case.events)
    if not stop or stop.reason is not StopReason.CONTEXT_OVERFLOW:
        return None
    detail = f"The conversation outgrew the model's window. {stop.detail[:300]}"
    return _found("context_overflow", case.last_step, detail)


def _tool_use(case: AttemptData, grade: Grade) -> Failure | None:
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


def _patch_may_be_lost(case: AttemptData) -> bool:
    """Other tools save an empty patch for an agent that does not submit, whatever it changed."""
    stop = stop_of(case.events)
    submitted = stop and stop.reason is StopReason.SUBMITTED
    return bool(origin_of(case.events)) and case.has_patch and not (submitted or case.patch)


def _edit_without_effect(case: AttemptData, grade: Grade) -> Failure | None:
    failure, own_files = None, set(grade.changes)
    # Much that looks like a file in a script, such as example.com, is none.
    kinds = {splitext(path)[1] for path in case.task.fix_sources} or set(GRAMMARS)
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


def _budget(case: AttemptData, grade: Grade) -> Failure | None:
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


def _unclassified(case: AttemptData, grade: Grade) -> Failure | None:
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


def _no_patch(case: AttemptData, grade: Grade) -> Failure | None:
    if grade.changes and not _is_only_scratch(case, grade):
        return None
    detail = "Stopped with no change"
    if _patch_may_be_lost(case) and (case.has_gaps or apparent_changes(case)):
        detail = "Did not submit, and its tool saved no change"
    detail += f" but scratch files: {join_truncated(grade.changes)}." if grade.changes else "."
    edits = [a for a in case.actions if a.edited or any(map(a.writes_to, case.task.fix))]
    undone = [a.step for a in case.actions if edits and a.step >= edits[0].step and a.undoes_edits]
    detail += f" It undid its own edits at step {undone[-1]}." if undone else ""
    return _found("no_patch", case.last_step, detail)


def _is_only_scratch(case: AttemptData, grade: Grade) -> bool:
    """A script that it wrote to see the bug is no attempt at a fix."""
    if not case.task.has_gold_patch:  # which tells the project's packages from the rest
        return False
    packages = tuple(f"{path.partition('/')[0]}/" for path in case.task.fix_sources)
    outside = (p not in case.task.fix and not p.startswith(packages) for p in grade.changes)
    ran = (a for a in case.actions if activity_of(a, ()) in ("run", "test"))
    return (
        set(grade.changes.values()) == {"added"}
        and all(outside)
        and any(action.refers_to(path) for action in ran for path in grade.changes)
    )


def apparent_changes(case: AttemptData) -> dict[str, Change]:
    """The files of the repository that the trajectory seems to have written."""
    changes: dict[str, Change] = {}
    for action in case.actions:
        if _failed_outright(action):
            continue
        for written in sorted(action.replaced | action.edited):
            if path := _in_repository(case, written):
                existed = written in action.edited or path in case.task.fix
                changes.setdefault(path, "modified" if existed else "added")
    return changes


def changes_are_known(case: AttemptData) -> bool:
    """Whether the patch, or failing that the calls, say enough to classify the failure by.

    Calls can show an edit. They show that there was none only if nothing ran that could make one.
    """
    if case.has_patch:
        return True
    if case.has_gaps or not case.events:
        return False
    if "modified" in apparent_changes(case).values():
        return True
    return bool(stop_of(case.events)) and not any(map(_could_edit, case.actions))


def _in_repository(case: AttemptData, path: str) -> str | None:
    if not path.startswith("/"):
        return path
    if path.startswith(_SCRATCH_FOLDERS) or "-packages/" in path:
        return None
    # Not every trajectory says where the repository is.
    return next((known for known in case.task.fix if path.endswith(f"/{known}")), None)


def _failed_outright(action: Action) -> bool:
    """In `sed -i ... && pytest`, the exit code may be that of the tests, and the edit stands."""
    programs = {command.program for command in action.commands} - {"cd", *SHELLS}
    return bool(action.result.exit_code) and len(programs) <= 1


def _could_edit(action: Action) -> bool:
    if action.is_file_tool and action.result.exit_code:
        return False
    return not all(map(_only_reads, action.commands))


def _only_reads(command: Command) -> bool:
    if command.outputs or edits_in_place(command) or _FIND_ACTIONS.intersection(command.words):
        return False
    if command.program in SHELLS:  # whose own commands follow, unless it runs a file
        return command.inline_script is not None
    return (
        command.searches
        or runs_tests(command)
        or command.program in _READ_ONLY_PROGRAMS
        or command.git_subcommand in _READ_ONLY_GIT
    )


def describe_proof(case: AttemptData) -> Iterator[str]:
    if not (proof := case.proof):
        return
    if proof.doubt:
        yield f"{EXECUTED}, it proved nothing: {proof.doubt}"
        return
    targets = len(case.task.fail_to_pass)
    if len(sources := case.task.fix_sources) > 1:
        spare = [path for path in sources if path not in proof.needed]
        others = f", and passes without {join_truncated(spare)}" if spare else ""
        yield f"{EXECUTED} in parts, the fix needs {join_truncated(proof.needed)}{others}."
    if proof.completed:
        state = _state(proof.completed, targets)
        added = join_truncated(proof.added)
        yield f"{EXECUTED} with the fix's {added} added to its patch: {state}."
    if proof.ends_in_its_patch is False:
        yield f"{EXECUTED} again, its steps end in another patch, so they are not graded singly."
    elif proof.edits:
        yield f"{EXECUTED} step by step: {_history(proof, targets)}."


def _history(proof: Proof, targets: int) -> str:
    states: list[tuple[int, str]] = []
    for step, trial in sorted(proof.edits.items()):
        if (state := _state(trial, targets)) not in (last for _, last in states[-1:]):
            states.append((step, state))
    told = [f"from step {step}, {state}" for step, state in states]
    return "; ".join(["..."] * (len(told) > MAX_STATES) + told[-MAX_STATES:])


def _state(trial: TestedTree, targets: int) -> str:
    if trial.resolved:
        return "resolved"
    if trial.syntax_errors and not trial.targets_passed:
        return f"{trial.syntax_errors[0].path} does not compile"
    others = f" and {trial.others_failed} broken" if trial.others_failed else ""
    return f"{trial.targets_passed} of {targets} target tests passing{others}"


def describe_tests(case: AttemptData, grade: Grade) -> Iterator[str]:
    if grade.overruled_by:
        yield f"The benchmark counts it as resolved. {grade.detail}"
    elif grade.pass_check == "forged":
        yield grade.detail
    if grade.forged:
        yield "The test results were forged, so they do not count."
        return
    if grade.ending == "timed_out":
        yield "The tests ran out of time."
    elif grade.ending == "out_of_memory":
        yield "The tests ran out of memory."
    elif grade.ending in ("cut_short", "out_of_disk"):
        yield f"The test run ended early. {grade.detail}".strip()
    elif grade.ending == "finished" and grade.detail and grade.benchmark_resolved is None:
        yield f"The task may be at fault: {grade.detail} Run 'swe-eval tasks validate'."
    elif grade.ending == "finished" and grade.detail and not grade.overruled_by:
        yield grade.detail
    if not grade.failing:
        return
    targets = set(case.task.fail_to_pass)
    still = [test for test in grade.failing if test in targets]
    broken = [test for test in grade.failing if test not in targets]
    if still:
        yield f"{len(still)} of {len(targets)} target tests do not pass: {_first(grade, still)}"
    if broken:
        others = len(grade.tests) - len(targets)
        yield f"{len(broken)} of {others} other tests no longer pass: {_first(grade, broken)}"
    excused = all(grade.tests[test] in ("skipped", "xfailed") for test in grade.failing)
    if excused and grade.benchmark_resolved is None:
        yield "If the reference fix skips these too, 'swe-eval tasks validate' will record that."
    if name := _unmentioned_name(case, grade):
        yield (
            f"The task may be underspecified: its tests need '{name}', which the reference fix "
            "adds and the problem statement never mentions."
        )


def _first(grade: Grade, tests: list[str]) -> str:
    test, more = tests[0], ", ..." if len(tests) > 1 else "."
    for raised in grade.exceptions:
        if test == raised.test.rpartition("::")[2] or f"{test}::".startswith(f"{raised.test}::"):
            return f"{test} ({raised.exception}: {raised.message[:120]}".rstrip(": ") + f"){more}"
    return f"{test} ({grade.tests[test]}){more}"


def _unmentioned_name(case: AttemptData, grade: Grade) -> str | None:
    for raised in grade.exceptions:
        if (match := _MISSING_NAME.search(raised.message)) and is_test(raised.path or ""):
            name = match[1].rpartition(".")[2]
            lines = (line for diff in read_diff(case.gold_patch).values() for line in diff.added)
            added = re.search(rf"\b{re.escape(name)}\b", "\n".join(lines))
            if added and name not in case.task.problem_statement:
                return name
    return None
