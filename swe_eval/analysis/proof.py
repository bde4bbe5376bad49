"""What `analyze --execute` showed of an attempt, as it is stored."""

from collections.abc import Collection
from typing import Literal, Self

from swe_eval.grading.grade import Grade, SyntaxProblem
from swe_eval.util.files import FORMAT_VERSION, Record

DoubtKind = Literal[
    "no_gold_patch",
    "gold_fails",  # where the experiments ran, which may not be where the attempt was graded
    "patch_passes",  # though it is recorded as failing
    "does_not_apply",  # though it did where it was graded
]


class TestedTree(Record):
    """How the hidden tests went on one state of the repository."""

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


class MissingHunk(Record):
    """A run of lines that the gold patch changes, and that an attempt's patch needs to pass."""

    path: str
    line: int  # where it starts, in the file as the gold patch leaves it
    function: str | None = None  # the function or class that it is in, such as "Book.save"
    added: list[str] = []
    removed: list[str] = []
    replaces_own: bool = False  # the agent changed those lines too, in another way


class Proof(Record):
    """What `analyze --execute` learnt by testing parts of the fix, and the steps of an attempt."""

    format: int = FORMAT_VERSION
    base: str  # the image, or the Python, that it ran on
    steps: int
    doubt: str | None = None  # why nothing can be concluded from it
    doubt_kind: DoubtKind | None = None
    grade: Grade | None = None  # of the attempt's patch
    needed: list[str] = []  # files of the fix that pass the tests together, and none can go
    added: list[str] = []  # those of them that the agent left alone
    completed: TestedTree | None = None  # its patch, with the fix's version of those
    edits: dict[int, TestedTree] = {}  # after each step that changed the tree
    ends_in_its_patch: bool | None = None  # None: its steps were not run
    # Put into the agent's tree, these make the tests pass. Empty: not even all of the gold
    # patch's hunks do, so another of the agent's changes is at fault. None: it was not tried.
    missing_hunks: list[MissingHunk] | None = None
    needs_each_hunk: bool = True  # False: the search ran out of test runs, and fewer may do

    @property
    def predates_hunks(self) -> bool:
        """Whether it was stored by a release that did not look for missing hunks."""
        return "missing_hunks" not in self.model_fields_set


class OtherTests(Record):
    """How the project's other tests went with a patch that resolved its task."""

    format: int = FORMAT_VERSION
    base: str  # the image, or the Python, that they ran on
    doubt: str | None = None  # why nothing can be concluded
    compared: int = 0  # tests that the task does not list, and that pass with the gold patch
    broken: list[str] = []  # those of them that fail with this patch
    all_listed: bool = False  # the whole suite ran, and the task lists every test of it
    detail: str = ""  # a sentence that says what ran, and what came of it
