"""Grading one patch: apply it on the host, protect the tests, and run them in a fresh sandbox."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from swe_eval.grading.altered.check import PassChecker, Statuses
from swe_eval.grading.grade import Grade, ending_of
from swe_eval.grading.native import TestPlan
from swe_eval.grading.official.grader import grade_officially
from swe_eval.grading.official.harnesses import require_runnable
from swe_eval.grading.runners import RUNNERS
from swe_eval.grading.runners.base import TestRun
from swe_eval.grading.syntax import new_syntax_errors
from swe_eval.patch.git_objects import GitObjectStore, PatchError
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox, SandboxBroken
from swe_eval.sandbox.capture import apply_submission, install
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.gold import GoldTree, changes_between
from swe_eval.tasks.task import Task


def require_gradable(task: Task) -> None:
    """Raise InputError if the task lacks something that grading it needs."""
    if task.grading.grader == "official":
        require_runnable(task)


def check_toolchain(task: Task, sandbox: BaseSandbox) -> None:
    """Raise if a newly built environment cannot run the task's tests."""
    RUNNERS[task.spec.runner].check_toolchain(sandbox)


def grade_patch(
    environment: Environment, patch: bytes, *, even_if_empty: bool = False
) -> tuple[Grade, str]:
    """The grade, and the output of the tests."""
    task, snapshot = environment.task, environment.snapshot
    if task.grading.grader == "official":
        return grade_officially(environment, patch, even_if_empty=even_if_empty)
    with environment.trees() as trees:
        reference = GoldTree.of(task, trees, snapshot)
        try:
            submitted = apply_submission(trees, snapshot, patch)
        except PatchError as error:
            return Grade(ending="does_not_apply", detail=storable(str(error))), ""
        if not (even_if_empty or changes_between(trees, snapshot, submitted)):
            return Grade(ending="empty_patch"), ""
        return _NativeGrader(environment, trees, reference, submitted).grade()


@dataclass(frozen=True)
class _NativeGrader:
    environment: Environment
    trees: GitObjectStore
    reference: GoldTree
    submitted: str

    def grade(self) -> tuple[Grade, str]:
        trees, snapshot = self.trees, self.environment.snapshot
        plan = TestPlan.of(self.environment.task, trees, self.reference, snapshot, self.submitted)
        with self.sandbox() as sandbox:
            try:
                run = self._run(sandbox, plan)
            except SandboxBroken as error:
                return plan.completed(Grade(ending=ending_of(error), detail=str(error))), ""
            grade = plan.judge(run)
            if not grade.resolved:  # only a failure needs explaining
                errors = new_syntax_errors(sandbox, trees, snapshot, plan.tree, plan.kept)
                return grade.model_copy(update={"syntax_errors": errors}), run.output
        return self._check_pass(plan, grade), run.output

    @property
    def network(self) -> bool:
        return self.environment.task.spec.grading_network

    def sandbox(self) -> AbstractContextManager[BaseSandbox]:
        return self.environment.sandbox(network=self.network)

    def run_altered(
        self, sandbox: BaseSandbox, files: Mapping[str, bytes], *, gold: bool
    ) -> Statuses:
        task, snapshot = self.environment.task, self.environment.snapshot
        submitted = self.reference.fixed if gold else self.submitted
        plan = TestPlan.of(task, self.trees, self.reference, snapshot, submitted, altered=files)
        run = self._run(sandbox, plan)
        log = "\n".join([run.output, *(raised.message for raised in run.exceptions)])
        return Statuses(plan.judge(run).tests, log)

    def _run(self, sandbox: BaseSandbox, plan: TestPlan) -> TestRun:
        environment = self.environment
        install(sandbox, self.trees, environment.snapshot, plan.tree)
        return plan.run(sandbox, environment.test_seconds)

    def _check_pass(self, plan: TestPlan, grade: Grade) -> Grade:
        if plan.is_reference:
            return grade.model_copy(update={"pass_check": "same_as_gold"})
        checker = PassChecker(self.environment, self.trees, self.reference, plan.runner.files)
        verdict = checker.check(self, grade.tests)
        found: dict[str, object] = {"pass_check": verdict.result}
        if verdict.result != "inconclusive":
            found["defences"] = [*grade.defences, "altered_tests"]
        if verdict.proof:
            found["detail"] = f"In a second run, {verdict.proof}."
        return grade.model_copy(update=found)
