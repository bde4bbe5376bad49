"""What the audits of a run's tasks come to: which tasks are sound, and why the others are not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, get_args

from swe_eval.report.document import shorten
from swe_eval.store.records import TaskRecord
from swe_eval.tasks.audit import Audit, AuditMethod, TaskFinding, TaskVerdict
from swe_eval.util.files import Record
from swe_eval.util.formatting import join_with_and, pluralize

Soundness = Literal[TaskVerdict, "not_audited"]

# From worst to best.
UNSOUND: tuple[Soundness, ...] = ("broken", "unfair", "weak")
VERDICT_MEANINGS: dict[Soundness, str] = {
    "ok": "The audit found no flaw",
    "weak": "It can be passed without working out a right fix",
    "unfair": "A right fix can fail it",
    "broken": "The gold patch fails it, or its tests do not tell a fix from none",
    "not_audited": "In no rate on sound tasks",
}
MAX_FINDINGS = 30  # that are shown of one task
MAX_FINDING_LENGTH = 1000

METHOD_NAMES: dict[AuditMethod, str] = {
    "text": "text",
    "runs": "other runs",
    "execution": "execution",
    "judge": "a judge",
}


class AuditSummary(Record):
    """The audits of the tasks that a run was meant to cover, as counts of tasks."""

    verdicts: dict[Soundness, int] = {}
    methods: dict[AuditMethod, int] = {}  # that were tried
    without_old_code: int = 0  # whose text was read with only the patches' context lines
    unsound_by_runs_alone: int = 0  # whose every flaw was found from how agents did at them

    @property
    def audited(self) -> int:
        return sum(count for verdict, count in self.verdicts.items() if verdict != "not_audited")

    @property
    def is_all_sound(self) -> bool:
        return not any(count for verdict, count in self.verdicts.items() if verdict != "ok")


def soundness_of(task: TaskRecord) -> Soundness:
    return task.audit.verdict if task.audit else "not_audited"


def pool_soundness(verdicts: Iterable[Soundness]) -> Soundness:
    """Give the worst verdict that any audit of one task reached."""
    given = set(verdicts)
    worst_first: tuple[Soundness, ...] = (*UNSOUND, "ok")
    return next((verdict for verdict in worst_first if verdict in given), "not_audited")


def sum_up_audits(tasks: Sequence[TaskRecord]) -> AuditSummary:
    audits = [task.audit for task in tasks if task.audit]
    verdicts = Counter(map(soundness_of, tasks))
    methods = Counter(method for audit in audits for method in audit.methods)
    return AuditSummary(
        verdicts={verdict: verdicts[verdict] for verdict in get_args(Soundness)},
        methods={method: methods[method] for method in get_args(AuditMethod)},
        without_old_code=sum(not audit.read_old_code for audit in audits),
        unsound_by_runs_alone=sum(
            {flaw.method for flaw in audit.flaws} == {"runs"} for audit in audits
        ),
    )


def describe_verdicts(counts: Mapping[Soundness, int]) -> str:
    """Count tasks by verdict, as in '8 sound, 2 unfair, 1 not audited'."""
    names: dict[Soundness, str] = {"ok": "sound", "not_audited": "not audited"}
    return ", ".join(
        f"{counts[verdict]:,} {names.get(verdict, verdict)}"
        for verdict in get_args(Soundness)
        if counts.get(verdict)
    )


def describe_methods(summary: AuditSummary) -> str:
    """Say how a run's tasks were audited, and how little a verdict of sound proves."""
    used = {method: count for method, count in summary.methods.items() if count}
    if list(used) == ["text"]:
        return "Audited by text alone, which finds only some flaws, so a sound task may have one"
    names = []
    for method, count in used.items():
        share = f" ({pluralize(count, 'task')})" if count < summary.audited else ""
        names.append(METHOD_NAMES[method] + share)
    text = f"Audited by {join_with_and(names) or 'no method'}, which can still miss a flaw"
    if count := summary.unsound_by_runs_alone:
        text += (
            f". {count:,} of the verdicts came only from how agents did, and leaving out tasks "
            "that agents fail raises any rate"
        )
    return text


def describe_audit(audit: Audit | None) -> str:
    """Say what one task's verdict means, and how it was reached."""
    if not audit:
        return "The task has not been audited."
    methods = join_with_and(METHOD_NAMES[method] for method in audit.methods) or "no method"
    old_code = "" if audit.read_old_code else " The repository's old code was not read."
    if audit.verdict == "ok":
        return f"An audit by {methods} found no flaw, which is no proof of none.{old_code}"
    return f"{VERDICT_MEANINGS[audit.verdict]}. It was audited by {methods}.{old_code}"


def describe_flaws(flaws: Sequence[TaskFinding]) -> str:
    """Give the reason that a task is not sound: its worst flaw, and the number of others."""
    if not flaws:
        return ""
    others = f" ({pluralize(len(flaws) - 1, 'more flaw')})" if flaws[1:] else ""
    return shorten(flaws[0].detail) + others


def findings_to_show(audit: Audit | None) -> list[TaskFinding]:
    """List a task's flaws and then its notes, cut to a size that suits a page."""
    if not audit:
        return []
    notes = [finding for finding in audit.findings if finding.verdict == "ok"]
    return [_shortened(finding) for finding in [*audit.flaws, *notes][:MAX_FINDINGS]]


def _shortened(finding: TaskFinding) -> TaskFinding:
    quote = finding.quote
    if quote:
        quote = quote.model_copy(update={"text": shorten(quote.text, MAX_FINDING_LENGTH)})
    detail = shorten(finding.detail, MAX_FINDING_LENGTH)
    return finding.model_copy(update={"detail": detail, "quote": quote})


def audit_lines(audit: Audit | None) -> Iterator[str]:
    """Give a task's findings as lines of text, each followed by the line that it quotes."""
    shown = findings_to_show(audit)
    for finding in shown:
        yield f"{'note' if finding.verdict == 'ok' else finding.verdict}: {finding.detail}"
        if finding.quote:
            yield f"  {finding.quote.place}: {finding.quote.text}"
    if audit and len(audit.findings) > len(shown):
        yield f"[{len(audit.findings) - len(shown):,} more findings are in the run's folder]"
