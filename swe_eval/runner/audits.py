"""The audit that follows a task into a run: its text read afresh, and what is stored of it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.errors import InputError
from swe_eval.sandbox.source import SourceCommit, find_source
from swe_eval.store.audits import stored_audit
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import Audit
from swe_eval.tasks.task import Task


def current_audit(task: Task, source: SourceCommit | None) -> Audit:
    """Audit a task's text, with its old code if `source` is given, and add what is stored."""
    if source:
        with source.open() as (trees, tree):
            findings = audit_text(TaskText.of(task, OldCode(trees, tree)))
    else:
        findings = audit_text(TaskText.of(task, None))
    audit = stored_audit(task.content_hash, task.audit_path).with_findings("text", findings)
    return audit.model_copy(update={"read_old_code": source is not None})


def local_source(task: Task) -> SourceCommit | None:
    """Find a task's bug commit, if its repository is on this machine."""
    if task.repository_folder:
        with suppress(InputError):
            return find_source(task)
    return None


def refresh_audits(run: RunFolder, others: Sequence[Path]) -> None:
    """Bring the audits of a stored run's tasks up to date."""
    for record in run.tasks().values():
        if record.is_known and not (record.audit and record.audit.read_old_code):
            gold_patch, test_patch = run.task_patches(record.id)
            text = TaskText(
                record.problem_statement, gold_patch, test_patch, record.fail_to_pass, []
            )
            audit = record.audit or Audit(content_hash=record.content_hash)
            audit = audit.with_findings("text", audit_text(text))
            run.save_task_record(record.model_copy(update={"audit": audit}))
