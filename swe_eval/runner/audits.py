"""The audit that follows a task into a run: its text read afresh, and what is stored of it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.errors import InputError
from swe_eval.store.audits import stored_audit
from swe_eval.tasks.audit import Audit, Quote, TaskFinding, TaskVerdict
from swe_eval.tasks.details import with_known_details
from swe_eval.tasks.task import Mark, Task

if TYPE_CHECKING:
    from swe_eval.sandbox.source import SourceCommit

# The kind and the verdict that each of task.yaml's marks stands for, and what it says.
_MARKS: dict[Mark, tuple[str, TaskVerdict, str]] = {
    "lacks_name": ("needs_name", "unfair", "lacks a new name that the tests need"),
    "quotes_fix": ("gives_fix_away", "weak", "quotes the fix"),
    "names_file": ("names_file", "ok", "names a file of the fix"),
    "names_internals": ("names_internals", "ok", "has a name from the place of the fix"),
    "too_short": ("too_short", "ok", "is very short"),
}


def current_audit(task: Task, source: "SourceCommit | None") -> Audit:
    """Audit a task's text, with its old code if `source` is given, and add what is stored."""
    task = with_known_details(task)
    if source:
        with source.open() as (trees, tree):
            findings = audit_text(TaskText.of(task, OldCode(trees, tree)))
    else:
        findings = audit_text(TaskText.of(task, None))
    audit = stored_audit(task.content_hash, task.audit_path)
    findings += [*_findings_of_marks(task, findings), *_findings_of_row(task)]
    audit = audit.with_findings("text", findings)
    return audit.model_copy(update={"read_old_code": source is not None})


def _findings_of_marks(task: Task, found: Sequence[TaskFinding]) -> Iterator[TaskFinding]:
    """Turn each mark in task.yaml into a finding, unless the text has shown the same."""
    shown = {(finding.kind, finding.verdict) for finding in found}
    for mark in dict.fromkeys(task.spec.marks):
        kind, verdict, fault = _MARKS[mark]
        if (kind, verdict) not in shown:
            yield TaskFinding(
                kind=kind,
                verdict=verdict,
                method="text",
                detail=f"Its task.yaml marks the statement as one that {fault}. "
                "Delete the mark if that is no longer so.",
                quote=Quote(source="task.yaml", text=mark),
            )


def _findings_of_row(task: Task) -> Iterator[TaskFinding]:
    """Yield what reading a benchmark's row has shown, and what it could not show."""
    for problem in task.problems_of_row:
        yield TaskFinding(kind="unusable_row", verdict="broken", method="text", detail=problem)
    if task.planted_bug and not task.test_patch:
        detail = (
            "Its hidden tests are in its image, and were not read. Run 'swe-eval tasks prepare'."
        )
        yield TaskFinding(kind="tests_not_read", verdict="ok", method="text", detail=detail)
    elif task.files_hash and not task.test_patch:
        why = "They are no part of its tree."
        if not task.details_are_known:
            why = task.refusal or "Only running it tells what they are: 'swe-eval tasks validate'."
        detail = f"Its hidden tests were not read. {why}"
        yield TaskFinding(kind="tests_not_read", verdict="ok", method="text", detail=detail)


def local_source(task: Task) -> "SourceCommit | None":
    """Find a task's bug commit, if its repository is on this machine."""
    if not task.image_tree and shutil.which("git"):  # which analysis can do without
        from swe_eval.sandbox.source import find_source

        with suppress(InputError):
            return find_source(task, may_fetch=False)
    return None
