"""Why an unresolved attempt failed: the first category whose evidence is there, in sentences."""

import math
import re
from collections.abc import Sequence
from posixpath import splitext

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.changes import (
    apparent_changes,
    changes_are_known,
    is_only_scratch,
    patch_may_be_lost,
    without_setup,
)
from swe_eval.analysis.failure.evidence import describe_tests
from swe_eval.analysis.failure.experiments import describe_proof
from swe_eval.analysis.failure.logs import read_failures
from swe_eval.analysis.failure.quoting import quote_code
from swe_eval.analysis.failure.syntax import syntax_failure
from swe_eval.analysis.failure.tags import tags_of
from swe_eval.analysis.failure.wrong_code import wrong_code_failure
from swe_eval.analysis.findings import PROGRAM_FAILURES, Behaviour, Category, Evidence, Failure
from swe_eval.analysis.mentions import strip_markup
from swe_eval.grading.grade import MAX_MESSAGE_LENGTH, Grade, TestException
from swe_eval.patch.paths import is_source
from swe_eval.trajectory.events import MAIN, StopReason
from swe_eval.trajectory.log import origin_of, replies, stop_of
from swe_eval.trajectory.outputs import calls_with_rejections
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
_READING_TOOLS = ("view", "search", "read", "read_file", "grep", "glob")
_CALL_LIKE = re.compile(r'```|<(function|tool|invoke)|\{ ?"')  # in the text of a reply
_ROUND_LIMIT = 50  # limits on steps are mostly multiples of this

MAX_DETAIL_LENGTH = 300
MAX_LAST_OUTPUT_LENGTH = 600


def classify_failure(
    attempt: AttemptData, grade: Grade, behaviours: Sequence[Behaviour]
) -> Failure:
    """Give an unresolved attempt its category, with the evidence and the tags."""
    changes = without_setup(attempt, grade.changes, [error.path for error in grade.syntax_errors])
    grade = _with_exceptions(attempt, grade.model_copy(update={"changes": changes}))
    rules = (
        _overflow,
        _program_failed,
        _tool_use,
        syntax_failure,
        _budget,
        _unclassified,
        _no_patch,
    )
    failure = next(filter(None, (rule(attempt, grade) for rule in rules)), None)
    failure = failure or wrong_code_failure(attempt, grade)
    tags = tags_of(attempt, behaviours)
    is_semantic = failure.category == "wrong_file" or failure.category.endswith("semantic")
    spoiled = next((tag for tag in tags if tag.kind == "solved_then_broken"), None)
    if is_semantic and spoiled:  # execution has shown which step is to blame
        evidence = [each.model_copy(update={"step": spoiled.step}) for each in failure.evidence]
        failure = failure.model_copy(update={"evidence": evidence})
    step = failure.evidence[0].step if is_semantic else attempt.step_that_changed(*grade.changes)
    details = [*describe_tests(attempt, grade), *describe_proof(attempt)]
    said = failure.evidence[0].detail
    more = [Evidence(step=step, detail=detail) for detail in details if detail not in said]
    stop = stop_of(attempt.events)
    if origin_of(attempt.events) and not stop:
        more.append(
            Evidence(step=attempt.last_step, detail="Its trajectory breaks off unfinished.")
        )
    if not attempt.has_patch and grade.ending != "sandbox_destroyed":
        if changes_are_known(attempt):
            detail = "Its patch is not on record, so what it changed is taken from its commands."
            more.append(Evidence(step=step, detail=detail))
        failure = failure.model_copy(update={"basis": "inferred"})
    if stop and stop.reason in _STOPS_WORTH_NAMING:
        more.append(
            Evidence(
                step=attempt.last_step, detail=f"{stop.reason}: {stop.detail[:MAX_DETAIL_LENGTH]}"
            )
        )
    if attempt.left_out:
        files = join_truncated(f"{path} ({why})" for path, why in attempt.left_out.items())
        more.append(Evidence(step=step, detail=f"Left out of the patch: {files}."))
    found = {"evidence": failure.evidence + more, "tags": tags}
    return failure.model_copy(update=found)


def _with_exceptions(attempt: AttemptData, grade: Grade) -> Grade:
    """Fill in what the failing tests raised, from a proof or from the log.

    Only our own runner records that. Others leave a log, or a bare verdict.
    """
    proof = attempt.valid_proof
    if attempt.is_imported and proof and proof.grade:
        ours = proof.grade
        update = {
            "tests": ours.tests,
            "failing": ours.failing,
            "exceptions": ours.exceptions,
            "syntax_errors": [error for error in ours.syntax_errors if error.path in grade.changes],
        }
        grade = grade.model_copy(update=update)
    exceptions = grade.exceptions or [
        TestException(
            test=failure.test,
            exception=failure.exception,
            message=failure.message.partition("\n")[0][:MAX_MESSAGE_LENGTH],
            path=failure.origin.path if failure.origin else None,
        )
        for failure in read_failures(attempt.test_output, grade.failing)
    ]
    return grade.model_copy(update={"exceptions": exceptions})


def _make_failure(
    category: Category, step: int | None, detail: str, *, executed: bool = False
) -> Failure:
    evidence = [Evidence(step=step, detail=detail)]
    return Failure(
        category=category, basis="executed" if executed else "inferred", evidence=evidence
    )


def _overflow(attempt: AttemptData, grade: Grade) -> Failure | None:
    stop = stop_of(attempt.events)
    if not stop or stop.reason is not StopReason.CONTEXT_OVERFLOW:
        return None
    detail = f"The conversation outgrew the model's window. {stop.detail[:MAX_DETAIL_LENGTH]}"
    return _make_failure("context_overflow", stop.step or None, detail)


def _program_failed(attempt: AttemptData, grade: Grade) -> Failure | None:
    """Diagnose a program that crashed or hung, whose patch is then only as far as it had got."""
    stop = stop_of(attempt.events)
    if not stop or stop.reason not in PROGRAM_FAILURES:
        return None
    category, what = PROGRAM_FAILURES[stop.reason]
    output = " ".join(strip_markup(stop.detail).split())
    if len(output) > MAX_LAST_OUTPUT_LENGTH:  # it begins with how it ended, and ends with why
        head = MAX_LAST_OUTPUT_LENGTH // 4
        output = f"{output[:head]} [...] {output[head - MAX_LAST_OUTPUT_LENGTH :]}"
    detail = f"{what}. {output}" if output else f"{what}, with no output."
    return _make_failure(category, stop.step or None, detail)


def _tool_use(attempt: AttemptData, grade: Grade) -> Failure | None:
    stop = stop_of(attempt.events)
    if stop and stop.reason is StopReason.FORMAT_ERRORS:
        detail = f"{_describe_unusable_reply(attempt)} {stop.detail}".strip()
        return _make_failure("tool_use", stop.step, detail)
    if grade.ending == "sandbox_destroyed":
        detail = f"Destroyed its own sandbox, and its edits with it. {stop.detail if stop else ''}"
        return _make_failure("tool_use", attempt.last_step, detail, executed=True)
    if grade.ending == "does_not_apply":
        detail = f"The patch does not apply, so no test was run: {grade.detail}."
        return _make_failure(
            "tool_use", attempt.last_step, detail, executed=not attempt.is_imported
        )
    if any(change != "added" and is_source(path) for path, change in grade.changes.items()):
        return None
    if attempt.has_gaps or not changes_are_known(attempt):
        return None  # an edit may have been undone, or made again, where we cannot see
    if patch_may_be_lost(attempt) and not _every_edit_was_refused(attempt):
        return None
    return _edit_without_effect(attempt, grade) or _last_call_rejected(attempt, grade)


def _describe_unusable_reply(attempt: AttemptData) -> str:
    """Quote the main agent's last reply, where it tried to make a call."""
    own = [reply for reply in replies(attempt.events) if reply.conversation == MAIN]
    if not own:
        return ""
    reply = own[-1]
    results = (r for _, r in calls_with_rejections(attempt.events) if r.step == reply.step)
    result = next(results, None)
    if result and result.status != "malformed":  # the reply that was refused is not on record
        return ""
    if result:
        call = next(call for call in reply.calls if call.id == result.call_id)
        written = quote_code(f"{call.name} {call.arguments}", MAX_DETAIL_LENGTH // 2)
        return f"Its last call was malformed: {written}, answered with {quote_code(result.output)}."
    text = " ".join(strip_markup(reply.text).split())
    if not text:
        return "Its last reply was empty."
    call_like = _CALL_LIKE.search(text)
    quoted = quote_code(text, MAX_DETAIL_LENGTH // 2, call_like.start() if call_like else 0)
    return f"Its last reply had no usable call: {quoted}."


def _every_edit_was_refused(attempt: AttemptData) -> bool:
    """Tell whether it edited only with an editor, which turned it down each time."""
    edits = [action for action in attempt.actions if action.edited or action.replaced]
    return bool(edits) and all(edit.is_file_tool and edit.result.exit_code for edit in edits)


def _edit_without_effect(attempt: AttemptData, grade: Grade) -> Failure | None:
    """Diagnose an edit of a source file that is not in the patch, and was not undone."""
    failure = None
    all_refused = _every_edit_was_refused(attempt)
    own_files = set(grade.changes)
    # Much that looks like a file in a script, such as example.com, is none.
    suffixes = {splitext(path)[1] for path in attempt.task.fix_sources} or set(GRAMMARS)
    for action in attempt.actions:
        # What it wrote whole is a scratch file, or a source file restored from a copy.
        own_files |= action.replaced
        inside = (path for path in action.edited - own_files if not path.startswith("/"))
        missed = sorted(
            path for path in inside if is_source(path) and splitext(path)[1] in suffixes
        )
        if missed:
            why = "the patch leaves it unchanged" if attempt.has_patch else "every such call failed"
            detail = f"Tried to edit {missed[0]}, but {why}."
            failure = _make_failure("tool_use", action.step, detail)
        commits = any(command.git_subcommand == "commit" for command in action.commands)
        if failure and commits and attempt.is_imported and attempt.has_patch and not all_refused:
            detail = "Committed its edits, and its tool's patch holds only what is uncommitted."
            failure = _make_failure("tool_use", action.step, detail)
        if action.undoes_edits or not action.replaced.isdisjoint(attempt.task.fix):
            failure = None
    return failure


def _last_call_rejected(attempt: AttemptData, grade: Grade) -> Failure | None:
    """Diagnose an attempt that changed nothing, and ended on a call that did not go through."""
    calls = [
        (call, result)
        for call, result in calls_with_rejections(attempt.events)
        if call.name != "submit" and result.conversation == MAIN
    ]
    if grade.changes or not calls:
        return None
    call, result = calls[-1]
    if result.status == "malformed" or (result.refused and call.name.lower() not in _READING_TOOLS):
        how = "was refused" if result.refused else "was malformed"
        detail = f"Changed nothing, and its last call {how}. {result.output[:MAX_DETAIL_LENGTH]}"
        return _make_failure("tool_use", result.step, detail)
    return None


def _budget(attempt: AttemptData, grade: Grade) -> Failure | None:
    stop = stop_of(attempt.events)
    if stop and stop.reason in _BUDGETS:
        return _make_failure("budget_exhausted", stop.step, stop.detail)
    # A list of messages ends with the last request, which is one short of the limit.
    ends_in_an_action = attempt.turns and attempt.turns[-1].actions
    if stop and stop.reason is StopReason.UNKNOWN and ends_in_an_action:
        limit = math.ceil(stop.step / _ROUND_LIMIT) * _ROUND_LIMIT
        if limit - stop.step <= 1:
            detail = f"Its record ends in mid-work, as a limit of {limit} steps would end it."
            return _make_failure("budget_exhausted", stop.step, detail)
    return None


def _unclassified(attempt: AttemptData, grade: Grade) -> Failure | None:
    if changes_are_known(attempt):
        return None
    if not attempt.events:
        return _make_failure(
            "unclassified", None, "Neither its patch nor its trajectory is on record."
        )
    if attempt.has_gaps:
        why = "not all of its calls are understood"
    elif not stop_of(attempt.events):
        why = "its trajectory is incomplete"
    else:
        why = "it ran commands that may have edited files without naming them"
    detail = f"Its patch is not on record and {why}, so what it changed is not known."
    return _make_failure("unclassified", attempt.last_step, detail)


def _no_patch(attempt: AttemptData, grade: Grade) -> Failure | None:
    if grade.changes and not is_only_scratch(attempt, grade.changes):
        return None
    detail = "Stopped with no change"
    if patch_may_be_lost(attempt) and (attempt.has_gaps or apparent_changes(attempt)):
        detail = "Did not submit, and its tool saved no change"
    detail += f" but scratch files: {join_truncated(grade.changes)}." if grade.changes else "."
    edits = [a for a in attempt.actions if a.edited or any(map(a.writes_to, attempt.task.fix))]
    undone = [
        a.step for a in attempt.actions if edits and a.step >= edits[0].step and a.undoes_edits
    ]
    if undone:
        detail += f" It undid its own edits at step {undone[-1]}."
    return _make_failure("no_patch", attempt.last_step, detail)
