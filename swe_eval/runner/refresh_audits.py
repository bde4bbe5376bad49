"""Bringing the audits in a stored run up to date."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from swe_eval.analysis.audit.runs import with_other_runs
from swe_eval.analysis.audit.task_text import TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.errors import InputError
from swe_eval.runner.audits import current_audit, local_source
from swe_eval.store.audits import stored_audit
from swe_eval.store.other_runs import read_other_runs
from swe_eval.store.records import TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import Audit
from swe_eval.tasks.load import announce, find_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.files import expand_path
from swe_eval.util.option_names import option
from swe_eval.util.processes import map_on_every_core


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
