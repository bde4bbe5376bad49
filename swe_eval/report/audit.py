"""The report of `tasks audit`."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from swe_eval.report.document import Block, Document, Facts, LabelledText, Notes, Paragraph, shorten
from swe_eval.report.soundness import METHOD_NAMES, VERDICT_MEANINGS
from swe_eval.store.audits import AuditedTask, AuditReport
from swe_eval.tasks.audit import AuditMethod, TaskFinding, TaskVerdict
from swe_eval.util.formatting import dollars, format_counts, pluralize
from swe_eval.util.option_names import option

AUDIT_COLUMNS = (
    "task_id",
    "verdict",
    "kind",
    "finding_verdict",
    "method",
    "detail",
    "quote",
    "place",
)
MAX_TASKS_WITH_NOTES = 20  # with more tasks than this, notes are only counted
MAX_QUOTE_LENGTH = 500


def audit_rows(report: AuditReport) -> list[dict[str, object]]:
    """Give a row of the CSV report for each finding, and for each task that has none."""
    rows = []
    for task in report.tasks:
        of_task: dict[str, object] = {"task_id": task.task_id, "verdict": task.verdict}
        own = [_columns_of(finding) for finding in task.findings]
        own += [{"kind": "not_checked", "detail": error} for error in task.errors]
        rows += [dict.fromkeys(AUDIT_COLUMNS) | of_task | each for each in own or [{}]]
    return rows


def _columns_of(finding: TaskFinding) -> dict[str, object]:
    return {
        "kind": finding.kind,
        "finding_verdict": finding.verdict,
        "method": finding.method,
        "detail": finding.detail,
        "quote": finding.quote.text if finding.quote else None,
        "place": finding.quote.place if finding.quote else None,
    }


def audit_document(report: AuditReport) -> Document:
    """List each task that has something to say of it, the worst last, and then the totals."""
    with_notes = len(report.tasks) <= MAX_TASKS_WITH_NOTES
    ranked = sorted(report.tasks, key=lambda task: get_args(TaskVerdict).index(task.verdict))
    blocks: list[Block] = []
    for task in ranked:
        if lines := list(_describe_task(task, with_notes)):
            blocks.append(Notes(f"{task.task_id}: {task.verdict}", lines))
    blocks.append(Facts("Tasks", list(_sum_up(report, with_notes))))
    if advice := _suggest_methods(report):
        blocks.append(Paragraph(advice, "quiet"))
    return Document("Audit", blocks)


def _describe_task(task: AuditedTask, with_notes: bool) -> Iterator[str]:
    for finding in sorted(task.findings, key=lambda finding: finding.verdict == "ok"):
        is_note = finding.verdict == "ok"
        if is_note and not with_notes:
            continue
        yield f"{'note, ' if is_note else ''}{finding.kind}: {finding.detail}"
        if quote := finding.quote:
            yield f"    {quote.place}: {shorten(quote.text, MAX_QUOTE_LENGTH)}"
    yield from task.errors


def _sum_up(report: AuditReport, with_notes: bool) -> Iterator[LabelledText]:
    tasks = report.tasks
    verdicts = Counter(task.verdict for task in tasks)
    for verdict in get_args(TaskVerdict):
        if verdicts[verdict] or verdict == "ok":
            share = f"{verdicts[verdict]} of {len(tasks)}"
            yield LabelledText(verdict, f"{share}. {VERDICT_MEANINGS[verdict]}")
    kinds = ({f.kind for f in task.findings if f.verdict == "ok"} for task in tasks)
    notes = Counter(kind for own in kinds for kind in sorted(own))
    if notes and not with_notes:
        counts = format_counts(dict(notes.most_common()))
        how = f"{option('ids', 'ID')} or {option('format', 'json')}"
        yield LabelledText("Notes", f"{counts}. They change no verdict; {how} shows them")
    yield LabelledText("Audited", _describe_methods(tasks))
    if incomplete := sum(bool(task.errors) for task in tasks):
        yield LabelledText("Incomplete", f"{pluralize(incomplete, 'task')}, for the reasons above")
    if report.judge_cost_usd is not None:
        yield LabelledText("Judge", dollars(report.judge_cost_usd))


def _describe_methods(tasks: list[AuditedTask]) -> str:
    counts = Counter(method for task in tasks for method in task.methods)
    said = ", ".join(f"{counts[m]} by {name}" for m, name in METHOD_NAMES.items() if counts[m])
    if without := sum(not task.read_old_code for task in tasks):
        said += f". For {without}, the repository is not at hand, so only the patches were read"
    return said


def _suggest_methods(report: AuditReport) -> str | None:
    options: dict[AuditMethod, str] = {
        "runs": option("others", "RUN"),
        "execution": option("execute", True),
        "judge": option("judge", "MODEL"),
    }
    tried = {method for task in report.tasks for method in task.methods}
    untried = [name for method, name in options.items() if method not in tried]
    return f"An ok is no proof. To look further, add: {', '.join(untried)}." if untried else None
