"""What an audit finds wrong with a task, and the verdict that follows from it."""

from collections.abc import Iterable
from typing import Literal, Self, get_args

from pydantic import computed_field

from swe_eval.util.files import FORMAT_VERSION, Record

# From best to worst. A task that is `ok` is called sound.
TaskVerdict = Literal[
    "ok",
    "weak",  # it can be passed without working out a right fix
    "unfair",  # a right fix can fail it
    "broken",  # the gold patch fails it, or its tests do not tell a fix from none
]
AuditMethod = Literal["text", "runs", "execution", "judge"]


class Quote(Record):
    """The line that shows a finding, word for word."""

    source: str  # "problem statement", "gold patch", "test patch", "test list", or a run's name
    text: str
    path: str | None = None  # the file of a patch that the line is in
    line: int | None = None  # its number in that file, or in the statement

    @property
    def place(self) -> str:
        """Where the line is, as in "test patch, tests/test_x.py:12"."""
        if self.path:
            return f"{self.source}, {self.path}" + (f":{self.line}" if self.line else "")
        return self.source + (f", line {self.line}" if self.line else "")


class TaskFinding(Record):
    """One thing that is wrong with a task, or worth knowing of it."""

    kind: str  # docs/auditing.md lists them
    verdict: TaskVerdict  # what it makes the task. "ok": it is only a note
    method: AuditMethod
    detail: str  # a sentence that can stand alone
    quote: Quote | None = None
    needs: str | None = None  # the name or text that the tests need, and the statement lacks
    tests: list[str] = []  # the listed tests that it bears on. Empty: that is not known


class OtherRun(Record):
    """How a task went in a run that was named with --with."""

    name: str
    attempts: int
    resolved: int
    resolve_rate: float  # of the whole run, which says how much its failure here means
    with_test_results: int = 0  # failed attempts of which the failing tests are on record
    always_failing: list[str] | None = None  # in every one of those. None: there is none
    fails_like_gold: bool = False  # a patch that equals the gold one is recorded as failing


class Audit(Record):
    """All that is known against one version of a task."""

    format: int = FORMAT_VERSION
    content_hash: str
    methods: list[AuditMethod] = []  # that were tried. The others may have found more
    read_old_code: bool = False  # False: the text method had only the patches' context lines
    findings: list[TaskFinding] = []
    wrong_fixes_tried: int = 0  # damaged gold patches that its tests were run on
    other_runs: list[OtherRun] = []
    has_own_runs: bool = False  # they were named for the run that keeps this copy, and so stay
    judge_question: str | None = None  # a digest, by which a reading is not paid for twice

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> TaskVerdict:
        return worst_verdict(self.findings)

    @property
    def flaws(self) -> list[TaskFinding]:
        """The findings that are more than notes, the worst first."""
        flaws = [finding for finding in self.findings if finding.verdict != "ok"]
        return sorted(flaws, key=lambda flaw: -get_args(TaskVerdict).index(flaw.verdict))

    def found_by(self, method: AuditMethod) -> list[TaskFinding]:
        return [finding for finding in self.findings if finding.method == method]

    def with_findings(self, method: AuditMethod, findings: Iterable[TaskFinding]) -> Self:
        """Give a copy in which `findings` replace what that method had found."""
        order = get_args(AuditMethod)
        kept = [finding for finding in self.findings if finding.method != method]
        update = {
            "methods": [each for each in order if each == method or each in self.methods],
            "findings": sorted([*kept, *findings], key=lambda each: order.index(each.method)),
        }
        return self.model_copy(update=update)

    def completed_by(self, earlier: "Audit | None") -> Self:
        """Give a copy that also has what a run's `earlier` audit of the same task knows better.

        That is each method which this one lacks, a reading that had the old code at hand, and the
        other runs that were named for that run.
        """
        if not earlier or earlier.content_hash != self.content_hash:
            return self
        kept = {method for method in earlier.methods if method not in self.methods}
        update: dict[str, object] = {}
        if earlier.read_old_code and not self.read_old_code:
            kept.add("text")
            update["read_old_code"] = True
        if "execution" in kept:
            update["wrong_fixes_tried"] = earlier.wrong_fixes_tried
        if earlier.has_own_runs:
            kept.add("runs")
        if "runs" in kept:
            update |= {"other_runs": earlier.other_runs, "has_own_runs": earlier.has_own_runs}
        audit = self.model_copy(update=update)
        for method in kept:
            audit = audit.with_findings(method, earlier.found_by(method))
        return audit


def worst_verdict(findings: Iterable[TaskFinding]) -> TaskVerdict:
    verdicts: list[TaskVerdict] = ["ok", *(finding.verdict for finding in findings)]
    return max(verdicts, key=get_args(TaskVerdict).index)
