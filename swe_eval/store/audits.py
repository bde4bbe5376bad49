"""Where a task's audit is kept between commands: beside the task, or else in the cache."""

import logging
from collections.abc import Iterable
from pathlib import Path

from swe_eval.sandbox.cache import cache_folder
from swe_eval.tasks.audit import Audit, AuditMethod, TaskFinding
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import read_record

log = logging.getLogger(__name__)

_REMEDY = "Delete it, and audit the task again."


def stored_audit(content_hash: str, beside_task: Path | None = None) -> Audit:
    """Read what earlier commands found of this version of a task, which may be nothing."""
    for path in (beside_task, _cached_path(content_hash)):
        if path and path.exists():
            audit = read_record(path, Audit, _REMEDY)
            if audit.content_hash == content_hash:
                return audit
    return Audit(content_hash=content_hash)


def save_audit(task: Task, audit: Audit) -> None:
    """Keep an audit for later commands. A task's folder may be read-only, so it can fall back."""
    if task.audit_path:
        try:
            write_record(task.audit_path, audit)
            return
        except OSError as error:
            log.warning(
                "%s cannot be written (%s), so the audit is kept in the cache.",
                task.audit_path,
                error.strerror,
            )
    write_record(_cached_path(audit.content_hash), audit)


def save_findings(task: Task, method: AuditMethod, findings: Iterable[TaskFinding]) -> None:
    """Replace what one method had found of a task, and keep the rest of its audit."""
    audit = stored_audit(task.content_hash, task.audit_path)
    save_audit(task, audit.with_findings(method, findings))


def _cached_path(content_hash: str) -> Path:
    return cache_folder() / "audits" / f"{content_hash}.json"
