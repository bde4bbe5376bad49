"""What executing a failed attempt again showed. It is stored, and analysis only reads it."""

from collections.abc import Collection
from typing import Self

from swe_eval.files import FORMAT_VERSION, Record
from swe_eval.grading.grade import Grade, SyntaxProblem


class Trial(Record):
    """The hidden tests on one tree."""

    resolved: bool
    targets_passed: int
    others_failed: int
    syntax_errors: list[SyntaxProblem]

    @classmethod
    def of(cls, grade: Grade, targets: list[str], fix: Collection[str]) -> Self:
        return cls(
            resolved=grade.resolved,
            targets_passed=len(set(targets).intersection(grade.tests) - set(grade.failing)),
            others_failed=len(set(grade.failing).difference(targets)),
            syntax_errors=grade.breaking_errors(fix),
        )


class Proof(Record):
    format: int = FORMAT_VERSION
    base: str  # the image, or the Python, that it ran on
    steps: int
    doubt: str | None = None  # why nothing can be concluded from it
    grade: Grade | None = None  # of the attempt's patch
    needed: list[str] = []  # files of the fix that pass the tests together, and none can go
    added: list[str] = []  # those of them that the agent left alone
    completed: Trial | None = None  # its patch, with the fix's version of those
    edits: dict[int, Trial] = {}  # after each step that changed the tree
    ends_in_its_patch: bool | None = None  # None: its steps were not run
