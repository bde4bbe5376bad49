"""The audit that follows a task into a run: its text read afresh, and what is stored of it."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from swe_eval.analysis.audit.runs import with_other_runs
from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.errors import InputError
from swe_eval.store.audits import stored_audit
from swe_eval.store.other_runs import read_other_runs
from swe_eval.store.records import TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import Audit, Quote, TaskFinding, TaskVerdict
from swe_eval.tasks.details import with_known_details
from swe_eval.tasks.load import announce, find_tasks
from swe_eval.tasks.task import Mark, Task
from swe_eval.util.files import expand_path
from swe_eval.util.option_names import option
from swe_eval.util.processes import map_on_every_core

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


def refresh_audits(run: RunFolder, others: Sequence[Path]) -> None:
    """Bring the audits of a stored run's tasks up to date, and add what `others` show of them."""
    if run.path.resolve() in (expand_path(path).resolve() for path in others):
        raise InputError(f"{option('others')}: names the run itself. Name other runs of its tasks.")
    records = run.tasks()
    texts = {task_id: _stored_text(run, record) for task_id, record in records.items()}
    at_hand = _unchanged_tasks(records)
    other_runs = read_other_runs(others, texts, at_hand) if others else None
    audits = map_on_every_core(
        lambda task_id: _latest_audit(records[task_id], texts[task_id], at_hand.get(task_id)),
        list(records),
    )
    for (task_id, record), audit in zip(records.items(), audits, strict=True):
        if other_runs:
            audit = with_other_runs(audit, other_runs[task_id], record.fail_to_pass)
            audit = audit.model_copy(update={"has_own_runs": bool(audit.other_runs)})
        if (latest := audit if audit.methods else None) != record.audit:
            run.save_task_record(record.model_copy(update={"audit": latest}))


def _stored_text(run: RunFolder, record: TaskRecord) -> TaskText:
    """Give the text of a task as a run stores it. Its other tests are those that were graded."""
    gold_patch, test_patch = run.task_patches(record.id)
    grades = filter(None, (attempt.grade() for attempt in run.attempts(record.id)))
    graded = {test for grade in grades for test in grade.tests}
    pass_to_pass = sorted(graded.difference(record.fail_to_pass))
    return TaskText(
        record.problem_statement, gold_patch, test_patch, record.fail_to_pass, pass_to_pass
    )


def _unchanged_tasks(records: Mapping[str, TaskRecord]) -> dict[str, Task]:
    """Read the run's tasks that are still on this machine as they were. Nothing is downloaded."""
    tasks = {}
    for source in {record.source for record in records.values()}:
        if not (source and Path(source.path).is_absolute() and Path(source.path).exists()):
            continue
        with suppress(InputError):
            readers = find_tasks(source)
            wanted = [i for i in readers.keys() & records.keys() if records[i].source == source]
            announce(readers[task_id] for task_id in wanted)
            for task_id in wanted:
                with suppress(InputError):
                    tasks[task_id] = readers[task_id]()
    return {i: task for i, task in tasks.items() if task.content_hash == records[i].content_hash}


def _latest_audit(record: TaskRecord, text: TaskText, task: Task | None) -> Audit:
    """Audit a run's task again, and keep what the run has that would otherwise be lost."""
    if not record.is_known:
        return record.audit or Audit(content_hash=record.content_hash)
    if task:
        audit = current_audit(task, local_source(task))
    else:
        audit = stored_audit(record.content_hash)
        if not record.audit:  # one that the run has was made with the whole task, and is kept
            audit = audit.with_findings("text", audit_text(text))
    return audit.completed_by(record.audit)
