"""Test runs that are experiments, and give no attempt its grade."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

from swe_eval.grading.grade import Grade, GradeEnding, TestStatus
from swe_eval.grading.grader import GRADERS, grade_patch
from swe_eval.sandbox.environment import Environment

# A trial may take this many times as long as the gold patch did, and some seconds more.
_SLOWER, _SPARE_SECONDS = 3, 10


@runtime_checkable
class TrialGrader(Protocol):
    """A grader that can also run experiments. Without these methods, fewer are made."""

    def test_once(
        self, environment: Environment, patch: bytes, seconds: float, altered: Mapping[str, bytes]
    ) -> Grade:
        """Run the listed tests once, and check no pass. `altered` replaces hidden test files."""

    def list_test_files(self, environment: Environment) -> list[str] | None:
        """List the project's files of tests. None: the files to run cannot be chosen."""

    def run_unlisted(
        self, environment: Environment, patch: bytes, files: Sequence[str], seconds: float
    ) -> tuple[GradeEnding, dict[str, TestStatus]]:
        """Run `files` as the gold tree has them, or with none, whatever the task runs.

        Gives how the run ended, and the status of each test that the task does not list.
        """


def trial_grader(environment: Environment) -> TrialGrader | None:
    """Give the task's grader, if it can run experiments."""
    grader = GRADERS.load(environment.task.grading.grader)()
    return grader if isinstance(grader, TrialGrader) else None


def try_patch(environment: Environment, patch: bytes, seconds: float) -> Grade:
    """Test a patch that we made ourselves, so that its pass needs no check."""
    if grader := trial_grader(environment):
        return grader.test_once(environment, patch, seconds, {})
    return grade_patch(replace(environment, test_seconds=seconds), patch)[0]


def trial_seconds(environment: Environment, gold_seconds: float) -> float:
    """Give the time limit for code that may hang, from how long the gold patch's run took."""
    return min(environment.test_seconds, _SLOWER * gold_seconds + _SPARE_SECONDS)
