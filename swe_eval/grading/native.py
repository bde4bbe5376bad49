"""A patched tree made ready to test, and the grade that a run of its tests earns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from swe_eval.grading.grade import Defence, Grade, PutBackReason, TestStatus
from swe_eval.grading.runners import RUNNERS
from swe_eval.grading.runners.base import Runner, TestRun, listed_statuses
from swe_eval.patch.diff import Change
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.tasks.gold import GoldTree, changes_between
from swe_eval.tasks.task import Task
from swe_eval.util.formatting import suggestion

MAX_EXCEPTIONS = 200


@dataclass(frozen=True)
class TestPlan:
    task: Task
    reference: GoldTree
    runner: Runner
    tree: str  # to install
    changes: dict[str, Change]
    put_back: dict[str, PutBackReason]
    suspects: list[str]
    is_reference: bool  # the gold patch would be tested on the very same files

    @classmethod
    def of(
        cls,
        task: Task,
        trees: GitObjectStore,
        reference: GoldTree,
        start: str,
        submitted: str,
        altered: Mapping[str, bytes] | None = None,
    ) -> Self:
        """Prepare the tree `submitted`. `altered` replaces files of the reference's tests."""
        runner = RUNNERS[task.spec.runner](task, trees, reference)
        protection, changes = runner.protection(), changes_between(trees, start, submitted)
        tree, put_back = protection.put_back(start, submitted, task.spec.protected)
        suspects = protection.strangers_to_runner([p for p in changes if p not in put_back])
        if altered:
            known = trees.entries(reference.tree)
            files = ((path, known[path].mode, content) for path, content in altered.items())
            tree = trees.edited(tree, trees.store(files))
        with_canaries, is_reference = runner.with_canaries(tree), tree == reference.tree
        return cls(
            task, reference, runner, with_canaries, changes, put_back, suspects, is_reference
        )

    @property
    def kept(self) -> dict[str, Change]:
        return {path: change for path, change in self.changes.items() if path not in self.put_back}

    def run(self, sandbox: BaseSandbox, seconds: float) -> TestRun:
        return self.runner.run(sandbox, self.suspects, seconds)

    def is_canary(self, test: str) -> bool:
        return self.runner.token in test

    def judge(self, run: TestRun) -> Grade:
        reported: dict[str, TestStatus] = {**dict.fromkeys(run.aliases, "missing"), **run.statuses}
        canaries = {status for test, status in reported.items() if self.is_canary(test)}
        task = self.task
        tests = listed_statuses(task.listed_tests, reported, run.aliases, self.reference.hidden)
        finished = run.finished and "missing" not in canaries
        ran = canaries - {"missing"}
        early: Literal["out_of_memory", "cut_short"] = (
            "out_of_memory" if run.out_of_memory else "cut_short"
        )
        grade = Grade(
            ending="finished" if finished else "timed_out" if run.timed_out else early,
            detail=self._unknown_test(tests, run) if finished else last_words(run.output),
            tests=tests,
            failing=[t for t, s in tests.items() if s not in ("passed", task.tolerated.get(t))],
            canary="passed" if "passed" in ran else "held" if ran else "not_run",
            results_altered=run.altered,
            intruder=run.intruder,
            exceptions=[e for e in run.exceptions if not self.is_canary(e.test)][:MAX_EXCEPTIONS],
        )
        return self.completed(grade)

    def completed(self, grade: Grade) -> Grade:
        """With what was known before any test ran."""
        defences: list[Defence] = ["fresh_sandbox", "put_back", "explicit_pass"]
        defences += self.runner.defences
        known = {
            "defences": defences if grade.canary == "not_run" else [*defences, "canary"],
            "network": self.task.spec.grading_network,
            "changes": {storable(path): change for path, change in self.changes.items()},
            "put_back": {storable(p): why for p, why in self.put_back.items() if p in self.changes},
        }
        return grade.model_copy(update=known)

    def _unknown_test(self, tests: Mapping[str, TestStatus], run: TestRun) -> str:
        """A test that is missing though every file was collected is most likely misspelt."""
        missing = [test for test, status in tests.items() if status == "missing"]
        if not missing or any("::" not in raised.test for raised in run.exceptions):
            return ""
        # A test that fails may stop before it starts its subtests.
        if missing[0].startswith(
            tuple(f"{e.test}{s}" for e in run.exceptions for s in ("/", " >"))
        ):
            return ""
        known = (test for test in run.statuses if not self.is_canary(test))
        return f"{self.runner.name} found no test {missing[0]}.{suggestion(missing[0], known)}"


def last_words(output: str) -> str:
    lines = output.strip().splitlines()[-6:] or [""]
    return next((line for line in reversed(lines) if "error" in line.lower()), lines[-1])[:300]
