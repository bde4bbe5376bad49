"""What one run of a benchmark's tests gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from swe_eval.grading.grade import Grade, GradeEnding, TestStatus

MAX_LOG_CHARACTERS = 64_000_000
_STATUSES: dict[str, TestStatus] = {
    "PASSED": "passed",
    "XFAIL": "xfailed",
    "SKIPPED": "skipped",
    "FAILED": "failed",
}


def status_named(name: str) -> TestStatus:
    return _STATUSES.get(name, "error")


@dataclass(frozen=True)
class Results:
    ending: GradeEnding
    log: str = ""
    detail: str = ""
    reported: Mapping[str, TestStatus] = field(default_factory=dict)
    tests: Mapping[str, TestStatus] = field(default_factory=dict)  # the listed ones
    failing: list[str] = field(default_factory=list)

    @property
    def resolved(self) -> bool:
        return self.ending == "finished" and not self.failing

    def grade(self) -> Grade:
        return Grade(
            ending=self.ending,
            detail=self.detail,
            tests=dict(self.tests),
            failing=self.failing,
            benchmark_resolved=self.resolved,
        )
