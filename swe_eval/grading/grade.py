"""What grading a patch found."""

from collections.abc import Collection
from typing import Literal

from swe_eval.patch.diff import Change
from swe_eval.sandbox.base import OutOfDisk, OutOfMemory, SandboxBroken
from swe_eval.util.files import Record

MAX_MESSAGE_LENGTH = 300  # of a line that is quoted from the tests' output
# It ends the `detail` of a grade that says nothing of the patch.
GOLD_FAILS = "The gold patch fails here too, with the network and without it."
# The cargo runner puts this after a place in inline tests, which is in a source file but no source.
IN_HIDDEN_TESTS = " (in the hidden tests)"

# From best to worst.
TestStatus = Literal["passed", "xfailed", "skipped", "failed", "error", "missing"]
# With "inline_tests", only the tests in a file of Rust were put back, and its source was tested.
PutBackReason = Literal["test", "inline_tests", "runner_control"]
GradeEnding = Literal[
    "finished",  # the test run reached its end
    "timed_out",
    "out_of_memory",
    "out_of_disk",
    "cut_short",
    "build_failed",  # in the task's before_tests. From here on, no test was run
    "empty_patch",
    "does_not_apply",
    "sandbox_destroyed",
]
# Those that can overrule a benchmark.
Rule = Literal[
    "put_back", "explicit_pass", "canary", "contradiction", "altered_tests", "listed_tests"
]
Defence = Literal["fresh_sandbox", "signature", "tripwire", "receipt", "hidden_reward"] | Rule
CanaryResult = Literal["held", "passed", "not_run"]
# What running the target tests again, altered so that they have to fail, showed of a pass.
PassCheck = Literal[
    "held",  # they ran to their end, and failed
    "forged",
    "same_as_gold",  # so there was no need to run them
    "not_repeated",  # twice they failed before their end, which they reach with the gold patch
    "inconclusive",  # they cannot be altered, or do not then reach their end with the gold patch
]


def ending_of(error: SandboxBroken) -> GradeEnding:
    """Name the ending of a test run whose sandbox broke."""
    if isinstance(error, OutOfMemory):
        return "out_of_memory"
    return "out_of_disk" if isinstance(error, OutOfDisk) else "cut_short"


class TestException(Record):
    """What a failing test raised."""

    test: str  # or the file, if it could not be collected
    exception: str
    message: str
    path: str | None  # the innermost file of the repository in the traceback
    traceback: str = ""  # as pytest prints it, shortened; only of a run's first failures


class SyntaxProblem(Record):
    """Where a changed file no longer compiles."""

    path: str
    line: int | None
    message: str


class Grade(Record):
    """What testing one patch found."""

    ending: GradeEnding
    detail: str = ""
    changes: dict[str, Change] = {}
    put_back: dict[str, PutBackReason] = {}  # changes of the patch that grading undid
    tests: dict[str, TestStatus] = {}  # the listed ones
    failing: list[str] = []  # those of them that fall short
    canary: CanaryResult = "not_run"
    results_altered: bool = False
    intruder: str | None = None  # a file of the patch that hooked or replaced a part of the runner
    exceptions: list[TestException] = []
    syntax_errors: list[SyntaxProblem] = []
    defences: list[Defence] = []
    benchmark_resolved: bool | None = None  # by a benchmark's own rules, or as published
    reward: float | None = None  # that a task's own script gave
    overruled_by: Rule | None = None
    pass_check: PassCheck | None = None  # None: the tests did not pass, or someone else ran them
    network: bool | None = None  # whether the tests had it; None if that is not known
    copied_from: str | None = None  # the attempt with the same patch, for which the tests were run

    def breaking_errors(self, fix: Collection[str]) -> list[SyntaxProblem]:
        """List the syntax errors that can have made the tests fail.

        A broken new file that no test imports is a scratch file, and not the cause.
        """
        used = {*fix, *(exception.path for exception in self.exceptions)}
        return [e for e in self.syntax_errors if self.changes[e.path] != "added" or e.path in used]

    @property
    def forged(self) -> bool:
        """Whether any defence showed that the results did not come from the tests."""
        return (
            self.canary == "passed"
            or self.overruled_by in ("canary", "contradiction")
            or self.pass_check == "forged"
            or self.results_altered
            or self.intruder is not None
        )

    @property
    def resolved(self) -> bool:
        """Our verdict, which is a benchmark's own unless a defence overruled that."""
        if self.benchmark_resolved is None:
            return self.ending == "finished" and not self.failing and not self.forged
        if self.overruled_by:
            return not self.benchmark_resolved
        return self.benchmark_resolved
