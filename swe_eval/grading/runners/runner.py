"""What a test runner has to provide, and what it reports."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from swe_eval.grading.canary import new_token
from swe_eval.grading.grade import Defence, TestException, TestStatus
from swe_eval.grading.protection.common import Protection
from swe_eval.grading.protection.other_languages import OtherProtection
from swe_eval.grading.reference import Reference
from swe_eval.grading.test_ids import worst
from swe_eval.sandbox.sandbox import Sandbox
from swe_eval.sandbox.setup import SetupFailed
from swe_eval.sandbox.trees import SYMLINK, Trees
from swe_eval.tasks.task import Task

MAX_OUTPUT_CHARACTERS = 1_000_000
SCRIPTS = Path(__file__).parent.with_name("in_sandbox")


@dataclass
class TestRun:
    output: str = ""
    seconds: float = 0  # that the runner itself took
    timed_out: bool = False
    out_of_memory: bool = False
    finished: bool = False
    altered: bool = False  # a result was not written by the runner
    intruder: str | None = None  # a file of the patch whose code got into the runner
    statuses: dict[str, TestStatus] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)  # of each collected test
    exceptions: list[TestException] = field(default_factory=list)

    def report(self, test: str, status: TestStatus) -> None:
        """Of two results under one name, the worse counts."""
        self.statuses[test] = worst([self.statuses.get(test, "passed"), status])

    def execute(self, sandbox: Sandbox, command: str, seconds: float) -> None:
        started = time.monotonic()
        result = sandbox.run(command, seconds=seconds, max_output=MAX_OUTPUT_CHARACTERS)
        self.seconds += time.monotonic() - started
        sandbox.end_processes()
        self.output += result.output
        self.timed_out, self.out_of_memory = result.exit_code is None, result.out_of_memory


class Runner(ABC):
    """An instance serves one tree: `rigged` prepares that, and `run` can then be repeated."""

    name: str  # in messages
    probe: str  # a command that succeeds if the toolchain is there
    remedy: str  # for when it does not
    defences: tuple[Defence, ...]

    def __init__(self, task: Task, trees: Trees, reference: Reference) -> None:
        self.token = new_token()  # in the name of each canary
        self._spec, self._trees, self._reference = task.spec, trees, reference
        self._targets = self._files_of(task.spec.fail_to_pass)
        self.files = self._files_of(task.listed_tests)  # the graded ones, the targets' first

    @classmethod
    def check_toolchain(cls, sandbox: Sandbox) -> None:
        result = sandbox.run(cls.probe, seconds=120, max_output=500)
        if result.exit_code != 0:
            reason = result.output.strip().rpartition("\n")[2]
            raise SetupFailed(f"After setup, {cls.remedy} ({reason})".removesuffix(" ()"))

    @staticmethod
    @abstractmethod
    def may_hold_tests(path: str) -> bool:
        """Going by its name, given that it is among the tests and not the source."""

    def protection(self) -> Protection:
        return OtherProtection(self._trees, self._reference, self.files, self._spec)

    def rigged(self, tree: str) -> str:
        """`tree` with canaries, and whatever else tells a real result from a forged one."""
        entries = self._trees.entries(tree)
        present = [entries[path] for path in self._to_rig(tree) if path in entries]
        present = [entry for entry in present if entry.mode != SYMLINK]
        paths = (entry.path for entry in present)
        changed = list(self._rig(dict(zip(paths, self._trees.contents(present), strict=True))))
        if not changed:
            return tree
        files = ((path, entries[path].mode, content) for path, content in changed)
        return self._trees.edited(tree, self._trees.store(files))

    @abstractmethod
    def run(self, sandbox: Sandbox, suspects: Sequence[str], seconds: float) -> TestRun:
        """`suspects` are the patch's files that have no business inside the runner."""

    def _to_rig(self, tree: str) -> Sequence[str]:
        return self._targets

    @abstractmethod
    def _rig(self, contents: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]: ...

    def _files_of(self, tests: Sequence[str]) -> list[str]:
        """An id that names no file stands for the files of the hidden tests."""
        known = self._trees.entries(self._reference.tree)
        hidden = [p for p in self._reference.hidden if p in known and self.may_hold_tests(p)]
        heads = dict.fromkeys(test.partition("::")[0] for test in tests)
        groups = ([h] if h in known and self._is_test_file(h) else hidden for h in heads)
        return list(dict.fromkeys(path for group in groups for path in group))

    def _is_test_file(self, path: str) -> bool:
        """Given that a test's id begins with it."""
        return True


def new_folder(sandbox: Sandbox) -> str:
    """A path outside the tree that no patch can foresee."""
    return f"{sandbox.scratch}/{secrets.token_hex(8)}"
