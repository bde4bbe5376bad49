"""Running a candidate's tests with and without its fix, to find those that tell the two apart."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from swe_eval.authoring.mine.calendar_ids import made_from_calendar
from swe_eval.authoring.mine.collection import Dropped, Reason
from swe_eval.grading.grade import Grade
from swe_eval.grading.native import TestPlan, last_words
from swe_eval.grading.runners.base import TestRun
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.sandbox.base import BaseSandbox, SandboxBroken
from swe_eval.sandbox.capture import install
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task

# Without the fix, the tests get this many times what they took with it, and this much more.
PATIENCE_FACTOR = 10
PATIENCE_SECONDS = 30


@dataclass
class TestedSide:
    """One tree in one sandbox. Its first run is as fresh as a grader's."""

    sandbox: BaseSandbox
    installed: str
    submitted: str
    seconds: float
    runs: list[TestRun] = field(default_factory=list)


class CandidateTester:
    """Finds a draft's lists of tests, by running them with and without the fix."""

    def __init__(self, environment: Environment, trees: GitObjectStore, repeats: int) -> None:
        self._environment = environment
        self._trees = trees
        self._repeats = repeats
        self._reference = GoldTree.of(environment.task, trees, environment.snapshot)
        self.test_seconds = 0.0
        self.symptoms = TestRun()  # without the fix
        self.flaky: list[str] = []

    def with_test_lists(self, look_around: Callable[[BaseSandbox], None]) -> Task:
        """Give the task with its fail_to_pass and pass_to_pass, or raise Dropped.

        `look_around` is given a sandbox, once the task is known to be good.
        """
        task = self._environment.task
        start = self._environment.snapshot
        seconds = self._environment.test_seconds
        with self._open_side(self._reference.fixed, seconds) as after:
            plan = self._prepare(after, task)
            first = self._run(after, plan)
            self._require_sound(plan.judge(first))
            passing = self._list_lasting_passes(first, plan)
            if not passing:
                raise Dropped(
                    Reason.NONE_PASS, _first_problem(first, plan) or last_words(first.output)
                )
            patience = PATIENCE_FACTOR * first.seconds + PATIENCE_SECONDS
            with self._open_side(start, min(seconds, patience)) as before:
                self.symptoms = self._run(before, self._prepare(before, task))
                targets = [t for t in passing if self.symptoms.statuses.get(t) != "passed"]
                if not targets:
                    problem = _first_problem(first, plan)
                    raise Dropped(Reason.NO_TARGET, problem and f"with the fix too, {problem}")
                task = _with_lists(task, targets, passing)
                self.flaky = sorted(self._find_flaky(after, task) | self._find_flaky(before, task))
            targets = [test for test in targets if test not in self.flaky]
            if not targets:
                raise Dropped(Reason.FLAKY, self.flaky[0])
            look_around(after.sandbox)
        return _with_lists(task, targets, [test for test in passing if test not in self.flaky])

    @contextmanager
    def _open_side(self, submitted: str, seconds: float) -> Iterator[TestedSide]:
        with self._environment.sandbox(network=False) as sandbox:
            yield TestedSide(sandbox, self._environment.snapshot, submitted, seconds)

    def _prepare(self, side: TestedSide, task: Task) -> TestPlan:
        """Put a side's code and the hidden tests into its sandbox."""
        start = self._environment.snapshot
        plan = TestPlan.of(task, self._trees, self._reference, start, side.submitted)
        install(side.sandbox, self._trees, side.installed, plan.tree)
        side.installed = plan.tree
        return plan

    def _run(self, side: TestedSide, plan: TestPlan) -> TestRun:
        try:
            run = plan.run(side.sandbox, side.seconds)
        except SandboxBroken as error:
            raise Dropped(Reason.UNFINISHED, str(error)) from None
        self.test_seconds += run.seconds
        side.runs.append(run)
        if run.timed_out and side.submitted == self._environment.snapshot:
            raise Dropped(Reason.HANGS)
        return run

    def _list_lasting_passes(self, run: TestRun, plan: TestPlan) -> list[str]:
        """List the tests that passed, and that will have the same id on another day."""
        passed = [t for t, status in run.statuses.items() if status == "passed" and "\0" not in t]
        dated = made_from_calendar(passed, self._trees, plan.tree, datetime.now(UTC), run.seconds)
        return [test for test in passed if test not in dated]

    def _find_flaky(self, side: TestedSide, task: Task) -> set[str]:
        """Repeat a side's tests, and give those whose status changes.

        The repeats are of the task as it will be written, and judged as a grader would.
        """
        plan = self._prepare(side, task)
        first = side.runs[0].statuses
        grades = [plan.judge(self._run(side, plan)) for _ in range(self._repeats - 1)]
        if side.submitted != self._environment.snapshot:
            for grade in grades:
                self._require_sound(grade)
        statuses = (pair for grade in grades for pair in grade.tests.items())
        return {test for test, status in statuses if status != first.get(test, "missing")}

    @staticmethod
    def _require_sound(grade: Grade) -> None:
        """Raise Dropped unless a run with the fix finished, and looks like no forgery."""
        if grade.ending != "finished":
            detail = "they outlast --test-seconds" if grade.ending == "timed_out" else grade.detail
            raise Dropped(Reason.UNFINISHED, detail)
        if grade.forged:
            raise Dropped(Reason.TRIPS, grade.intruder or "")


def _with_lists(task: Task, targets: list[str], passing: list[str]) -> Task:
    """Copy a task with these targets, and the other passing tests as pass_to_pass."""
    known = set(targets)
    lists = {"fail_to_pass": targets, "pass_to_pass": [t for t in passing if t not in known]}
    return replace(task, spec=task.spec.model_copy(update=lists))


def _first_problem(run: TestRun, plan: TestPlan) -> str:
    """Describe the first exception that a real test raised, if any."""
    raised = (f"{e.exception}: {e.message}" for e in run.exceptions if not plan.is_canary(e.test))
    return next(raised, "")[:200]
