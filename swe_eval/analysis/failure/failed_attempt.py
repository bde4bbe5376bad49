"""What the rules of blame ask of a failed attempt, its log and its task's audit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from swe_eval.analysis.actions import activity_of
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.failure.logs import TestFailure, failures_of
from swe_eval.analysis.findings import Category
from swe_eval.analysis.mentions import has_token
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import read_diff
from swe_eval.patch.paths import PACKAGING, is_source
from swe_eval.tasks.audit import Audit, TaskFinding

_NOTHING_RAISED = re.compile(r"(?i)did not (?:raise|warn|throw)|not (?:raised|triggered)")


@dataclass(frozen=True)
class FailedAttempt:
    """An unresolved attempt, with its grade, its category and the audit of its task."""

    attempt: AttemptData
    grade: Grade
    category: Category
    audit: Audit

    @cached_property
    def failures(self) -> list[TestFailure]:
        return failures_of(self.grade, self.attempt.test_output)

    @cached_property
    def written(self) -> str:
        """The lines that its patch adds to the source."""
        diffs = read_diff(self.attempt.patch).items()
        return "\n".join(line for path, diff in diffs if is_source(path) for line in diff.added)

    @cached_property
    def hidden_tests(self) -> str:
        return self.attempt.test_patch.decode(errors="replace")

    @cached_property
    def old_tests_failing(self) -> list[str]:
        """The failing tests that the test patch does not touch, so that they are not of the fix."""
        words = set(re.findall(r"\w+", self.hidden_tests))

        def is_touched(test: str) -> bool:
            function, _, parameters = test.partition("[")
            name = re.split(r"[ /]", function.rpartition("::")[2])[0]  # also of unittest and Go
            values = re.findall(r"\w+", parameters)
            return name in words or (bool(values) and words.issuperset(values))

        return [test for test in self.grade.failing if not is_touched(test)]

    @cached_property
    def passed_its_own_check(self) -> bool:
        """Whether it ran code after its last edit, and the last that it ran went through."""
        attempt = self.attempt
        sources = [path for path in self.grade.changes.keys() - PACKAGING if is_source(path)]
        kept = [path for path in sources if self.grade.changes[path] != "added"] or sources
        edits = [action.step for action in attempt.actions if any(map(action.writes_to, kept))]
        runs = [action for action in attempt.actions if activity_of(action, ()) in ("run", "test")]
        if attempt.has_gaps or not (edits and runs):
            return False
        return runs[-1].step >= edits[-1] and runs[-1].result.exit_code == 0

    def lacks(self, finding: TaskFinding) -> bool:
        """Tell whether the patch may fail for want of what a finding says the tests need."""
        if finding.needs and has_token(self.written, finding.needs):
            return False
        failing = self.grade.failing
        return not (failing and finding.tests) or not set(finding.tests).isdisjoint(failing)

    def is_explained_by(self, findings: Sequence[TaskFinding]) -> bool:
        """Tell whether these findings bear on every failing test, as far as that is known."""
        if not findings:
            return False
        affected = {test for finding in findings for test in finding.tests}
        return not all(each.tests for each in findings) or affected >= set(self.grade.failing)

    def log_bears_out(self, finding: TaskFinding) -> bool:
        """Tell whether a test failed at what a finding says it needs, if there is a log."""
        if not (self.failures and finding.needs):
            return True
        word = max(re.findall(r"\w+", finding.needs), key=len, default="")
        return any(
            word in failure.message
            # A test that got no error at all never came to check its wording.
            or (word in failure.assertion and not _NOTHING_RAISED.search(failure.message))
            for failure in self.failures
        )

    @cached_property
    def doubts(self) -> list[TaskFinding]:
        """What the failing tests need, or may need, that the statement and the patch lack."""
        needs = (each for each in self.audit.findings if each.needs or each.verdict == "unfair")
        return [finding for finding in needs if self.lacks(finding)]
